"""Rank, where columns are dependent but for their rounding."""

import numpy as np
import pytest
from scipy import sparse

import fastgd

ROUTES = {
    "direct": lambda X, y: fastgd.fit(X, y),
    "sparse": lambda X, y: fastgd.fit(sparse.csr_array(X), y),
    "stream": lambda X, y: fastgd.fit_stream(iter([(X[:99], y[:99]), (X[99:], y[99:])])),
    "lbfgs": lambda X, y: fastgd.fit(X, y, solver="lbfgs"),
    "huber": lambda X, y: fastgd.fit(X, y, loss="huber"),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("n", "p"), [(200, 3), (2000, 20)])
def test_float32_shares_sum_to_one(n, p, route, rng):
    X = rng.random((n, p), np.float32)
    X /= X.sum(axis=1, keepdims=True)
    result = ROUTES[route](X, X[:, 0] + 0.05 * rng.standard_normal(n))
    assert result.predict(np.full((1, p), 0.999 / p)) == pytest.approx(1 / p, abs=0.01)
    assert result.rank in (p - 1, None)


def test_float32_columns_that_differ_by_more_than_their_rounding_keep_their_rank(rng):
    x, difference = rng.standard_normal((2, 500))
    X = np.column_stack([x, x + 1e-5 * difference, 2000 + rng.integers(20, size=500)]).astype(np.float32)
    result = fastgd.fit(X, difference)
    assert result.rank == 3
    assert result.coef[1] == pytest.approx(1e5, rel=0.01)


@pytest.mark.parametrize("solver", ["lbfgs", "gd"])
def test_an_exact_fit_on_aliased_columns_stays_put(solver):
    level = np.arange(40) % 10
    for seed in range(100):
        rng = np.random.default_rng(seed)
        X = np.column_stack([np.eye(10)[level, 1:], rng.normal(size=(10, 2))[level]])
        assert fastgd.fit(X, rng.normal(size=10)[level], solver=solver).objective < 1e-20


@pytest.mark.parametrize("p", [128, 129, 200])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_copies", [1, 30])
def test_a_few_dependent_columns_among_many(n_copies, intercept, p, rng):
    X = rng.standard_normal((600, p)) + 3
    X[:, :n_copies] = 2 * X[:, -n_copies:]
    X[:, 40], X[:, 41], X[:, 44] = X[:, 42] - X[:, 43], 0.0, X[:, 45] + 1e-7 * X[:, 44]
    y, weights = X[:, 50] + rng.standard_normal(600), np.arange(600) % 3
    result = fastgd.fit(X, y, sample_weight=weights, fit_intercept=intercept)
    expected = fastgd.reference.fit(X, y, sample_weight=weights, fit_intercept=intercept)
    assert result.rank == p - n_copies - 2
    assert len(result.aliased) == 2 * n_copies + 4
    assert result.objective == pytest.approx(expected.objective, rel=1e-7)
    identified = slice(46, -n_copies)
    np.testing.assert_allclose(result.coef[identified], expected.coef[identified], atol=1e-6)
