"""Every loss, penalty and layout against tightly converged outside solvers."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_iris
from support import KINDS, assert_same, objective, problem, theta

import fastgd
from fastgd import reference

PENALTIES = {
    "none": {},
    "ridge": {"alpha": 0.02},
    "lasso": {"alpha": 0.02, "l1_ratio": 1.0},
    "net": {"alpha": 0.02, "l1_ratio": 0.5},
}
SCALES = np.array([1, 1000, 1e-3, 30, 1, 1])


@functools.cache
def solved(kind, penalty):
    """Raw columns, and SciPy's optimum: L-BFGS-B on scaled ones, each coefficient split into two signed parts."""
    X, y, loss = problem(300, 6, kind)
    X = X * (np.random.default_rng(1).random(X.shape) < 0.6) * SCALES + [0, 0, 0, 0, 500, 0]
    alpha, ratio = PENALTIES[penalty].get("alpha", 0), PENALTIES[penalty].get("l1_ratio", 0)
    Y, mean, spread = (
        np.eye(3)[y] if kind == "softmax" else y[:, None],
        X.mean(axis=0),
        X.std(axis=0) + 0.01 * bool(alpha),
    )
    smooth = reference.Problem((X - mean) / spread, Y, None, loss["loss"], 0.8, 0, 0, True)
    units = np.append(1 / spread, 0)[:, None]

    def split_objective(parts):
        up, down = parts.reshape(2, 7, -1)
        w = (up - down) * units
        slope = smooth.gradient(up - down) + alpha * (1 - ratio) * w * units
        value = smooth.objective(up - down) + alpha * (
            ratio * ((up + down) * units).sum() + (1 - ratio) / 2 * (w**2).sum()
        )
        return value, np.ravel([alpha * ratio * units + slope, alpha * ratio * units - slope])

    start = np.zeros(14 * Y.shape[1])
    best = optimize.minimize(
        split_objective, start, jac=True, bounds=[(0, None)] * len(start), options={"ftol": 0, "gtol": 1e-12}
    )
    return X, y, loss | PENALTIES[penalty], best.fun


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs", "gd", "sgd"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("kind", KINDS)
def test_reaches_the_optimum(kind, penalty, form, solver):
    X, y, options, best = solved(kind, penalty)
    result = fastgd.fit(form(X), y, solver=solver, random_state=0, **options)
    reached = objective(X, y, result.coef, result.intercept, **options)
    assert result.converged
    assert result.objective == pytest.approx(reached, rel=1e-10)
    assert reached <= best * (1 + (1e-3 if solver == "sgd" else 1e-9))
    if options.get("l1_ratio"):
        assert not result.coef[..., 2].any(), "the tiny column's coefficient must be exactly zero"


def test_penalties_mean_what_scikit_learns_do():
    X, y = load_breast_cancer(return_X_y=True)
    theirs = linear_model.LogisticRegression(alpha=1e-3 * len(y), solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(fastgd.fit(X, y, loss="log_loss", alpha=1e-3).predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    X, y, _ = problem(200, 8)
    theirs = linear_model.ElasticNet(alpha=0.2, l1_ratio=0.7, tol=1e-14).fit(X, y)
    assert_allclose(fastgd.fit(X, y, alpha=0.2, l1_ratio=0.7).coef, theirs.coef_, atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs", "gd", "sgd"])
def test_separable_classes(solver, rng):
    X = rng.standard_normal((500, 3))
    y = np.where(X @ [1, -2, 3] > 0, "yes", "no")
    with pytest.warns(fastgd.ConvergenceWarning, match="perfect separation"):
        result = fastgd.fit(X, y, loss="log_loss", solver=solver, random_state=0)
    assert (result.predict(X) == y).all()
    assert not result.converged
    assert_allclose(result.predict_proba(X * 1e6).sum(axis=1), 1)


def test_partly_separable_data_is_named(rng):
    with pytest.warns(fastgd.ConvergenceWarning, match="perfect separation"):
        fastgd.fit(*load_iris(return_X_y=True), loss="log_loss")
    X, y, _ = problem(300, 2, "poisson")
    with pytest.warns(fastgd.ConvergenceWarning, match="separation"):
        fastgd.fit(np.column_stack([X, (y == 0) & (X[:, 0] > 1)]), y, loss="poisson")


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "gd"])
@pytest.mark.parametrize("wild", [1e4, 1e7])
def test_one_wild_value_is_neither_separation_nor_the_optimum(solver, wild):
    X, y, loss = problem(400, 2, "binary")
    clean = fastgd.fit(X, y, **loss)
    result = fastgd.fit(np.vstack([X, [wild * np.sign(clean.coef[0]), 0]]), np.append(y, 1), solver=solver, **loss)
    assert_same(result, clean, 1e-5)


@pytest.mark.parametrize("kind", ["poisson", "binary", "softmax"])
def test_extreme_starting_scores(kind):
    X, y, loss = problem(200, 2, kind)
    start = np.array([[1000.0, -1000], [0, 0], [-1000, 0]])
    start = start if kind == "softmax" else start[0] / (30 if kind == "poisson" else 1)
    assert_same(fastgd.fit(X, y, alpha=0.01, coef_init=start, **loss), fastgd.fit(X, y, alpha=0.01, **loss), 1e-6)


def test_labels_of_any_type():
    X, y, _ = problem(200, 2, "softmax")
    numbered = fastgd.fit(X, y, loss="log_loss")
    assert_allclose(numbered.predict_proba(X), special.softmax(X @ numbered.coef.T + numbered.intercept, axis=1))
    for labels in np.array(["a", "b", "c"]), np.array([-1.5, 0.25, 7]), np.array(["a", "b", "c"], object):
        result = fastgd.fit(X, labels[y], loss="log_loss")
        assert result.classes.tolist() == labels.tolist()
        assert result.predict(X).tolist() == labels[numbered.predict(X)].tolist()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_huber_shrugs_off_outliers_in_any_units(unit, rng):
    X = rng.standard_normal((2000, 2))
    y = X @ [1, -2] + 0.1 * rng.standard_normal(2000)
    y[:100] += 1e5
    result = fastgd.fit(X, y * unit, loss="huber")
    assert_allclose(result.coef / unit, [1, -2], atol=0.01)
    assert result.huber_delta / unit == pytest.approx(0.1345, rel=0.15)


@pytest.mark.parametrize("solver", ["auto", "gd", "sgd"])
@pytest.mark.parametrize("wild", [1e6, 1e12, 1e37])
def test_huber_ignores_a_fill_value(solver, wild, rng):
    X = rng.standard_normal((100, 3))
    y = X @ [1, -2, 3] + 4 + 0.1 * rng.standard_normal(100)
    y[0] = wild
    assert_allclose(theta(fastgd.fit(X, y, loss="huber", solver=solver, random_state=0)), [1, -2, 3, 4], atol=0.05)


@pytest.mark.parametrize("solver", ["newton", "gd", "sgd"])
def test_poisson_far_from_its_optimum(solver):
    X, y, loss = problem(100, 3, "poisson")
    options = loss | {"solver": solver, "random_state": 0}
    assert_same(fastgd.fit(X, y, coef_init=[1e3] * 3, **options), fastgd.fit(X, y, **loss), 0.02)
    large = fastgd.fit(np.column_stack([X, np.ones(100)]), y * 1e6, fit_intercept=False, **options)
    assert_allclose(large.coef, theta(fastgd.fit(X, y * 1e6, **loss)), atol=0.02)


def test_a_perfect_fit_on_a_singular_hessian_converges():
    X, y, _ = problem(60, 200)
    assert fastgd.fit(sparse.csr_array(X), y, solver="newton").objective < 1e-20


def test_a_start_that_saturates_every_row():
    X, y, loss = problem(500, 2, "binary")
    options = loss | {"fit_intercept": False}
    assert_same(fastgd.fit(X + 1000, y, coef_init=[1, 1], **options), fastgd.fit(X + 1000, y, **options), 1e-6)


def test_a_dropped_row_may_hold_any_target():
    X, y, loss = problem(60, 3, "huber")
    options = loss | {"solver": "lbfgs", "sample_weight": np.arange(60) > 0}
    for settings in options, options | {"loss": "squared_error", "huber_delta": None}:
        sparse_X = sparse.hstack([X, sparse.csr_array((60, 500))])
        assert_same(fastgd.fit(sparse_X, np.append(1e200, y[1:]), **settings), fastgd.fit(sparse_X, y, **settings))
