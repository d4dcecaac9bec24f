"""Quantiles and support vector machines, against linear programming and scikit-learn, by every route."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.linear_model import QuantileRegressor
from sklearn.svm import SVC, LinearSVC
from support import assert_same, problem, theta

import fastgd
from fastgd import reference
from fastgd.model.options import Options
from fastgd.reference.losses import loss_values
from fastgd.solvers import nonsmooth
from fastgd.solvers.nonsmooth.screening import Screening

LOSSES = {"quantile": {"loss": "quantile", "quantile": 0.8}, "hinge": {"loss": "hinge"}}
each_loss = pytest.mark.parametrize("name", LOSSES)


def sample(name, n, p, seed=0):
    X, y, _ = problem(n, p, "binary" if name == "hinge" else "squared_error", seed)
    return X, y, LOSSES[name]


def linear_programme(X, y, loss, quantile=0.5, alpha=0.0, sample_weight=None, offset=0.0, bounds=(None, None), **more):
    """The least objective under L1. The variables are w, b, bounds on |w|, and each row's loss."""
    n, p = X.shape
    weights = np.ones(n) if sample_weight is None else sample_weight
    A = sparse.hstack([sparse.csr_array(X), np.full((n, 1), 1.0 * more.get("fit_intercept", True))])
    slopes = (quantile, quantile - 1) if loss == "quantile" else (2.0 * y - 1, 0.0)
    kinks = (y if loss == "quantile" else 2.0 * y - 1) - offset
    blocks = [[-A.multiply(np.reshape(slope, (-1, 1))), None, -sparse.eye(n)] for slope in slopes]
    blocks += [[sign * sparse.eye(p, p + 1), -sparse.eye(p), None] for sign in (1, -1)]
    limits = np.concatenate([*(-slope * kinks for slope in slopes), np.zeros(2 * p)])
    costs = np.concatenate([np.zeros(p + 1), alpha * more.get("penalty_factor", np.ones(p)), weights / weights.sum()])
    ranges = [bounds] * p + [(None, None)] * (1 + p + n)
    return optimize.linprog(costs, sparse.block_array(blocks), limits, bounds=ranges).fun


def objective(result, X, y, alpha=0.0, l1_ratio=0.0, **_):
    losses = loss_values(result.loss, y[:, None], (X @ result.coef + result.intercept)[:, None], 0.8)
    return losses.mean() + alpha * (
        l1_ratio * np.abs(result.coef).sum() + (1 - l1_ratio) / 2 * result.coef @ result.coef
    )


@each_loss
@given(seed=st.integers(0, 10_000))
def test_any_mix_of_options_reaches_the_linear_programme(name, seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([12, 60, 200])
    p = rng.choice([1, 4, 20])
    X, y, loss = sample(name, n, p, seed)
    y[:2] = 0, 1
    choices = [
        {"alpha": 10 ** rng.uniform(-3, 0), "l1_ratio": 1, "penalty_factor": rng.integers(3, size=p) + 1.0 * (p == 1)},
        {"sample_weight": np.append([1, 1], rng.integers(4, size=n - 2))},
        {"offset": rng.standard_normal(n)},
        {"bounds": [(0, None), (-0.1, 0.2), (0.3, 1)][rng.integers(3)]},
        {"fit_intercept": False},
    ]
    options = loss | {key: value for choice in choices if rng.random() < 0.4 for key, value in choice.items()}
    if rng.random() < 0.4:  # ties
        X, y = X.round(), y.round()
    result = fastgd.fit(sparse.csr_array(X) if rng.random() < 0.3 else X, y, **options)
    assert result.converged
    assert result.objective == pytest.approx(linear_programme(X, y, **options), rel=1e-9, abs=1e-11)


def test_quantile_regressor_with_its_exact_zeros():
    X, y, loss = sample("quantile", 200, 8)
    known = QuantileRegressor(quantile=0.8, alpha=0.03).fit(X, y)
    result = fastgd.fit(X, y, alpha=0.03, l1_ratio=1, **loss)
    assert_allclose(theta(result), [*known.coef_, known.intercept_], atol=1e-9)
    assert 0 < np.count_nonzero(known.coef_) < 8
    assert ((result.coef == 0) == (known.coef_ == 0)).all()


def test_support_vector_machines(rng):
    X, y, _ = sample("hinge", 150, 4)
    weights = rng.uniform(0.5, 2, 150)
    options = {"alpha": 1 / weights.sum(), "sample_weight": weights}
    known = SVC(kernel="linear", tol=1e-10).fit(X, y, weights)
    assert_allclose(theta(fastgd.fit(X, y, loss="hinge", **options)), [*known.coef_[0], *known.intercept_], atol=1e-5)
    known = LinearSVC(fit_intercept=False, dual=False, tol=1e-12).fit(X, y, weights)
    for solver in "auto", "lbfgs", "gd":
        result = fastgd.fit(X, y, loss="squared_hinge", fit_intercept=False, solver=solver, **options)
        assert_allclose(result.coef, known.coef_[0], atol=1e-6)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_each_class_is_fitted_against_the_rest(loss, rng):
    X, y, _ = problem(120, 3, "softmax")
    offset = rng.standard_normal((120, 3))
    result = fastgd.fit(X, y, loss=loss, alpha=0.01, offset=offset)
    alone = [fastgd.fit(X, y == a, loss=loss, alpha=0.01, offset=offset[:, a]) for a in range(3)]
    assert_allclose(theta(result), [theta(one) for one in alone], atol=1e-7)
    assert result.objective == pytest.approx(sum(one.objective for one in alone))
    chunks = [(X[part], y[part]) for part in (y == 0, y > 0)]
    assert_same(fastgd.fit_stream(chunks, loss=loss, alpha=0.01), fastgd.fit(X, y, loss=loss, alpha=0.01), 1e-7)
    with pytest.raises(ValueError, match="log_loss"):
        fastgd.fit(X, y, loss=loss).predict_proba(X)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_separable_classes_have_an_optimum(loss):
    X, y, _ = sample("hinge", 100, 3)
    assert fastgd.fit(X, X[:, 0] > 0, loss=loss).objective < 1e-12
    X[:, 2] = (np.arange(100) < 30) & (y == 1)
    assert fastgd.fit(X, y, loss=loss).converged


def test_raw_columns_outliers_and_several_targets():
    X, y, loss = sample("quantile", 300, 3)
    y[0] = 100
    plain = fastgd.fit(X, y, **loss)
    unit = np.array([1e-8, 1, 1e8])
    Y = np.column_stack([np.append(1e30, y[1:]), 1e-9 * y])
    result = fastgd.fit(X * unit + [0, 2000, 0], Y, **loss)
    assert_allclose(result.coef * unit, np.outer([1, 1e-9], plain.coef), rtol=1e-8)


@pytest.mark.parametrize("truth", [[2.0, -3.0, 1e6], [0.0, 0.0, 0.0]])
def test_an_exact_fit(truth, rng):
    X = rng.standard_normal((50, 2))
    assert_allclose(theta(fastgd.fit(X, X @ truth[:2] + truth[2], loss="quantile")), truth, atol=1e-9, rtol=0)


@each_loss
def test_a_weak_l1_penalty_on_rows_that_can_be_fitted_exactly(name):
    X, y, loss = sample(name, 10, 20)
    weak, firm = (fastgd.fit(X, y, alpha=alpha, l1_ratio=1, **loss) for alpha in (1e-8, 1e-4))
    assert np.abs(weak.coef).sum() == pytest.approx(np.abs(firm.coef).sum(), rel=1e-4)


def test_a_jump_far_larger_than_the_spread_of_most_targets(rng):
    x = 1.0 * (rng.random(1000) < 0.15)
    result = fastgd.fit(x, 1e-6 * x + 1e-12 * rng.standard_normal(1000), loss="quantile", alpha=1e-8, l1_ratio=1)
    assert result.coef[0] == pytest.approx(1e-6, rel=1e-5)


def test_weights_are_repeats_even_where_the_optimum_is_not_unique():
    X, y = np.array([0.0, 0, 0, 1, 1]), np.array([1.0, 2, 7, 3, 9])
    counts = np.array([2, 1, 3, 2, 2])
    weighted = fastgd.fit(X, y, sample_weight=counts, loss="quantile")
    assert_same(weighted, fastgd.fit(X.repeat(counts), y.repeat(counts), loss="quantile"), 1e-6)


@pytest.mark.parametrize("levels", [[6], [300, 4], [250, 200]])
def test_tables(levels, rng):
    X, y, loss = sample("quantile", 1500, 2)
    frame = pd.DataFrame(X, columns=["u", "v"])
    for k, count in enumerate(levels):
        frame[f"g{k}"] = pd.Categorical(rng.integers(count, size=1500))
    known = linear_programme(pd.get_dummies(frame).to_numpy(float), y, **loss)
    assert fastgd.fit(frame, y, **loss).objective == pytest.approx(known, rel=1e-9)


@each_loss
@pytest.mark.parametrize("shape", ["plain", "tied", "rare level", "heavy tails", "penalised"])
def test_screening_changes_nothing(name, shape, rng, monkeypatch):
    X, y, loss = sample(name, 14_000, 3)
    if shape == "tied":
        X, y = X.round(), y.round()
    elif shape == "rare level":
        X[:, 2] = np.arange(14_000) < 3
    elif shape == "heavy tails":
        X[:, 2] = np.exp(3 * X[:, 2])
    elif shape == "penalised":
        loss = loss | {"alpha": 0.02, "l1_ratio": 0.8, "sample_weight": rng.integers(1, 4, len(y))}
    screened = fastgd.fit(X, y, **loss)
    assert screened.checkpoint[0]["method"] == Screening.method
    monkeypatch.setattr(nonsmooth, "_SCREENED", np.inf)
    assert screened.objective == pytest.approx(fastgd.fit(X, y, **loss).objective, rel=1e-11)


@each_loss
@pytest.mark.parametrize("n", [200, 6000])
def test_streams(name, n):
    X, y, loss = sample(name, n, 3)
    chunks = list(zip(np.array_split(X, 4), np.array_split(y, 4)))
    assert_same(fastgd.fit_stream(chunks, **loss), fastgd.fit(X, y, **loss), 1e-7)


@each_loss
def test_l1_on_more_columns_than_rows(name):
    X, y, loss = sample(name, 40, 600)
    result = fastgd.fit(X, y, alpha=0.05, l1_ratio=1, **loss)
    assert result.objective == pytest.approx(linear_programme(X, y, alpha=0.05, **loss), rel=1e-9)
    assert np.count_nonzero(result.coef) <= 40


@each_loss
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "more",
    [{}, {"l1_ratio": 0.3}, {"bounds": (-0.05, 0.1)}, {"fit_intercept": False}, {"penalty_factor": np.arange(30.0)}],
)
def test_ascent_agrees_with_the_interior_point(name, form, more, rng, monkeypatch):
    X, y, loss = sample(name, 100, 30)
    X[X < 0.5] = 0
    options = loss | more | {"alpha": 0.1, "sample_weight": rng.integers(3, size=100)}
    known = fastgd.fit(X, y, **options)
    monkeypatch.setattr(nonsmooth, "_on_all_columns", nonsmooth.DualAscent)
    result = fastgd.fit(form(X), y, **options)
    assert result.solver == "dual_ascent"
    assert result.objective == pytest.approx(known.objective, rel=Options(**loss).family.proven_gap)


@pytest.mark.parametrize(("spread", "solver"), [(0, "dual_ascent"), (4, "interior_point")])
def test_ascent_hands_over_where_the_columns_are_badly_scaled(spread, solver, rng):
    X = sparse.random_array((1500, 700), density=0.01, rng=rng, format="csr")
    y = 1.0 * (X @ rng.standard_normal(700) + rng.standard_normal(1500) > 0)
    X = X @ sparse.diags_array(10 ** rng.uniform(0, spread, 700))
    result = fastgd.fit(X, y, loss="hinge", alpha=1e-3)
    assert result.solver == solver
    assert result.objective == pytest.approx(objective(result, X, y, alpha=1e-3), rel=1e-12)


@each_loss
def test_a_capped_run_warns_and_resumes(name):
    X, y, loss = sample(name, 200, 3)
    with pytest.warns(fastgd.ConvergenceWarning, match="max_iter"):
        result = fastgd.fit(X, y, max_iter=2, **loss)
    assert result.objective == pytest.approx(objective(result, X, y))
    for _ in range(15):
        result = fastgd.fit(X, y, resume=result, max_iter=2, tol=None)
    assert result.n_iter == 32
    assert_same(result, fastgd.fit(X, y, **loss), 1e-7)


@pytest.mark.parametrize(
    ("loss", "steps"), [("quantile", {"solver": "gd"}), ("hinge", {"solver": "sgd", "sampling": "cyclic"})]
)
def test_a_numeric_rate_takes_textbook_steps(loss, steps):
    X, y, _ = problem(60, 3, "squared_error" if loss == "quantile" else "softmax")
    options = steps | {"loss": loss, "learning_rate": 0.03, "alpha": 0.1, "max_iter": 4, "tol": None}
    assert_same(fastgd.fit(X, y, **options), reference.fit(X, y, **options))


@pytest.mark.parametrize("solver", ["newton", "lbfgs", "gd", "sgd"])
def test_a_solver_that_needs_smoothness_says_what_works(solver):
    with pytest.raises(ValueError, match="solver='auto'"):
        fastgd.fit([1, 2, 3], [1, 2, 4], loss="quantile", solver=solver)


@pytest.mark.parametrize("quantile", [0, 1, -0.1, "median"])
def test_a_quantile_lies_strictly_between_zero_and_one(quantile):
    with pytest.raises(ValueError, match="between 0 and 1"):
        fastgd.fit([1, 2, 3], [1, 2, 4], loss="quantile", quantile=quantile)
