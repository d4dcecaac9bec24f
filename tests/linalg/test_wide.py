"""More columns than rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import KINDS, assert_same, objective, problem

import fastgd
from fastgd import reference

FORMS = {
    "plain": np.asarray,
    "offset, F order": lambda X: np.asfortranarray(X + 1e4),
    "float32": lambda X: X.astype(np.float32),
    "uneven": lambda X: X * np.geomspace(1e-2, 1e2, X.shape[1]),
    "repeated rows": lambda X: X[np.arange(len(X)) // 2],
    "sparse": lambda X: sparse.csr_array(X * (X > 1.5) + 50 * (np.arange(X.shape[1]) == 0)),
}


def gap_bound(X, y, result, weights, alpha, has_intercept):
    """By strong convexity, and relative to the objective; and the intercept's slope."""
    X = X.toarray() if sparse.issparse(X) else X.astype(float)
    coef = np.atleast_2d(result.coef).T
    Y = y[:, None] if coef.shape[1] == 1 else np.eye(coef.shape[1])[y]
    slopes = reference.losses.loss_slopes(result.loss, Y, X @ coef + result.intercept, result.huber_delta)
    slopes *= weights[:, None] / weights.sum()
    gradient = (X - has_intercept * X.mean(axis=0)).T @ slopes + alpha * coef
    return (gradient**2).sum() / (2 * alpha * result.objective), has_intercept * np.abs(slopes.sum(axis=0)).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("form", "intercept"), [*((form, True) for form in FORMS), ("plain", False)])
def test_weighted_ridge_reaches_the_optimum(kind, form, intercept, rng):
    X, y, loss = problem(141, 803, kind)
    X, weights = FORMS[form](X), rng.uniform(0.1, 3, 141) * (np.arange(141) % 20 > 0)
    options = loss | {"alpha": 0.01, "sample_weight": weights}
    result = fastgd.fit(X, y, fit_intercept=intercept, **options)
    assert max(gap_bound(X, y, result, weights, 0.01, intercept)) < 1e-6
    assert result.objective == pytest.approx(objective(X, y, result.coef, result.intercept, **options), rel=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_shortest_exact_fit(intercept, rng):
    X, Y = rng.standard_normal((70, 531)) + 30, rng.standard_normal((70, 2))
    centred = [part - intercept * part.mean(axis=0) for part in (X, Y)]
    result = fastgd.fit(X, Y, fit_intercept=intercept)
    assert_allclose(result.coef.T, np.linalg.lstsq(*centred, rcond=1e-10)[0], atol=1e-12)
    assert_allclose(result.predict(X), Y, atol=1e-10)


@pytest.mark.parametrize("solver", ["lbfgs", "gd", "sgd"])
def test_starts_and_resumes_in_the_span_of_the_rows(solver):
    X, y, loss = problem(140, 800, "poisson")
    options = loss | {"alpha": 0.01, "solver": solver, "random_state": 0}
    best = fastgd.fit(X + 3, y, alpha=0.01, **loss)
    assert fastgd.fit(X + 3, y, coef_init=best.coef, intercept_init=best.intercept, **options).n_iter <= 6
    two, five = (fastgd.fit(X + 3, y, max_iter=count, tol=None, **options) for count in (2, 5))
    assert_same(fastgd.fit(X + 3, y, resume=two, max_iter=3), five)


def test_a_slow_run_is_not_taken_for_a_stalled_one(monkeypatch):
    """A stream leaves L-BFGS on the columns as given, where it needs hundreds of epochs."""
    X, y, loss = problem(150, 2500, "poisson")
    monkeypatch.setattr("fastgd.data.stream._MOST_GATHERED", 0)
    result = fastgd.fit_stream([(X, y)], alpha=1e-4, **loss)
    assert result.converged and result.n_iter > 200


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.9])
def test_wide_data_needs_no_square_matrix(kind, l1_ratio, rng):
    dense, y, loss = problem(60, 6000, kind)
    scattered = sparse.csr_array(
        (rng.standard_normal(30_000), (np.arange(30_000) % 60, rng.integers(1_000_000, size=30_000))), (60, 1_000_000)
    )
    for X in dense, dense * np.geomspace(1e-2, 1e2, 6000), scattered:
        tracemalloc.start()
        result = fastgd.fit(X, y, alpha=0.02, l1_ratio=l1_ratio, **loss)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * X.shape[1] * (60 if X is scattered else 600)
        slopes = reference.losses.loss_slopes(
            loss["loss"], y[:, None], (X @ result.coef + result.intercept)[:, None], 0
        )[:, 0]
        gradient = X.T @ slopes / 60 + 0.02 * (1 - l1_ratio) * result.coef
        excess = np.where(
            result.coef,
            gradient + 0.02 * l1_ratio * np.sign(result.coef),
            np.maximum(np.abs(gradient) - 0.02 * l1_ratio, 0),
        )
        assert np.abs(excess).max() < 1e-5


@pytest.mark.parametrize("kind", ["squared_error", "huber", "poisson", "binary"])
def test_wide_sparse_ridge_on_raw_scales(kind, rng):
    X, y, loss = problem(90, 3000, kind)
    X *= (rng.random(X.shape) < 0.03) * 10 ** rng.uniform(0, 4, 3000)
    dense = fastgd.fit(X, y, alpha=0.01, **loss)
    assert fastgd.fit(sparse.csr_array(X), y, alpha=0.01, **loss).objective == pytest.approx(dense.objective, rel=1e-8)


def test_the_objective_of_a_run_stopped_within_an_epoch(rng):
    X, y, loss = problem(60, 130, "huber")
    X *= 10 ** rng.uniform(-1, 1, 130)
    result = fastgd.fit(X, y, solver="sgd", alpha=1.0, max_steps=47, tol=None, random_state=0, **loss)
    assert result.objective == pytest.approx(
        objective(X, y, result.coef, result.intercept, alpha=1.0, **loss), rel=1e-10
    )
