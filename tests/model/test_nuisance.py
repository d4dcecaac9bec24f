"""Huber's threshold and the negative binomial's size, where the data settles them."""

import math

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import assert_same, problem, theta

import fastgd


def chunks(X, y, cuts):
    return list(zip(np.split(X, cuts), np.split(y, cuts)))


def test_huber_with_a_fifth_of_the_rows_far_off(rng):
    X = rng.standard_normal((500, 2))
    y = X @ [1e6, -1] + rng.standard_normal(500)
    y[:100] += 1e7
    result = fastgd.fit(X, y, loss="huber")
    assert result.converged
    assert result.huber_delta == pytest.approx(np.median(np.abs(y - result.predict(X))) * 1.345 / 0.6745, rel=0.02)
    assert result.huber_delta == pytest.approx(2.0, rel=0.1)  # its value for infinitely many such rows
    assert_allclose(result.coef, [1e6, -1], atol=0.15, rtol=0)


@pytest.mark.parametrize("n", [5, 6, 9, 14, 40])
def test_huber_settles_on_few_rows(n):
    for seed in range(25):
        X, y, _ = problem(n, 2, seed=seed)
        assert fastgd.fit(X, y, loss="huber", alpha=0.01 * (seed % 2)).converged


@pytest.mark.parametrize("outlier", [0.0, 30.0, 1e9])
def test_huber_ignores_order_chunks_and_how_repeats_are_given(outlier, rng):
    X, y, _ = problem(3000, 3)
    y[:200] += outlier
    counts = rng.integers(4, size=3000)
    rows = rng.permutation(np.arange(3000).repeat(counts))
    weighted = fastgd.fit(X, y, sample_weight=counts, loss="huber")
    for other in (
        fastgd.fit(X[rows], y[rows], loss="huber"),
        fastgd.fit_stream(chunks(X[rows], y[rows], [7, 2500]), loss="huber"),
    ):
        assert other.huber_delta == pytest.approx(weighted.huber_delta, rel=1e-6)
        assert_same(other, weighted, 1e-7)


@pytest.mark.parametrize("spoilt", [0, 10])
@pytest.mark.parametrize("truth", [[2.0, -3.0, 1e6], [0.0, 0.0, 0.0], [0.0, 0.0, 5.0]])
def test_huber_on_an_exact_fit(truth, spoilt, rng):
    X = rng.standard_normal((100, 2))
    y = X @ truth[:2] + truth[2]
    y[:spoilt] += rng.exponential(5, spoilt)
    result = fastgd.fit(X, y, loss="huber")
    assert result.converged
    assert_allclose(theta(result), truth, atol=1e-8, rtol=0)


def overdispersed(n, size, level, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2))
    return X, rng.poisson(level * np.exp(X @ [0.5, -0.3]) * rng.gamma(size, 1 / size, n)).astype(float)


@pytest.mark.parametrize(("size", "level"), [(0.02, 5), (0.5, 0.2), (2, 10), (300, 500), (3, 1e9)])
def test_theta_maximises_the_likelihood(size, level):
    X, y = overdispersed(1000, size, level)
    result = fastgd.fit(X, y, loss="negative_binomial")
    assert result.converged
    mean = result.predict(X)

    def misfit(log_size):
        return -stats.nbinom.logpmf(y, math.exp(log_size), 1 / (1 + mean / math.exp(log_size))).sum()

    best = optimize.minimize_scalar(misfit, bounds=(-8, 12), options={"xatol": 1e-8}).x
    assert result.family.theta == pytest.approx(math.exp(best), rel=1e-3 if level > 1e6 else 1e-5)
    assert_same(result, fastgd.fit(X, y, loss="negative_binomial", theta=result.family.theta), 1e-7)


def test_theta_matches_statsmodels():
    X, y = overdispersed(400, 1.5, 4)
    known = sm.NegativeBinomial(y, sm.add_constant(X, prepend=False)).fit(method="newton", disp=0, tol=1e-12)
    result = fastgd.fit(X, y, loss="negative_binomial")
    assert_allclose([*theta(result), 1 / result.family.theta], known.params, rtol=1e-7)


def test_no_overdispersion_gives_the_poisson_fit(rng):
    X = rng.standard_normal((300, 2))
    for y in rng.binomial(6, 1 / (1 + np.exp(-X[:, 0]))), np.full(300, 3), np.exp(X[:, 0]):
        result = fastgd.fit(X, y, loss="negative_binomial")
        assert result.converged
        assert result.family.theta == math.inf
        assert_same(result, fastgd.fit(X, y, loss="poisson"), 1e-7)


def test_theta_is_finite_just_where_poisson_counts_happen_to_be_overdispersed():
    seen = set()
    for seed in range(30):
        X, y, loss = problem(200, 2, "poisson", seed)
        is_overdispersed = ((y - fastgd.fit(X, y, **loss).predict(X)) ** 2 - y).sum() > 0
        result = fastgd.fit(X, y, loss="negative_binomial")
        assert result.converged
        assert math.isfinite(result.family.theta) == is_overdispersed
        seen.add(is_overdispersed)
    assert len(seen) == 2


def test_theta_with_weights_chunks_and_several_targets(rng):
    X, y = overdispersed(300, 2, 5)
    counts = rng.integers(3, size=300)
    rows = np.arange(300).repeat(counts)
    weighted = fastgd.fit(X, y, sample_weight=counts * 1e-3, loss="negative_binomial")
    assert_same(fastgd.fit_stream(chunks(X[rows], y[rows], [5, 90]), loss="negative_binomial"), weighted, 1e-7)
    both = fastgd.fit(X[rows], np.column_stack([y[rows], y[rows] > 2]), loss="negative_binomial")
    assert [family.theta for family in both.families] == [pytest.approx(weighted.family.theta), math.inf]
