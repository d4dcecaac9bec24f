"""Each smooth family of a distribution, against the reference, statsmodels and SciPy."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_same, run_python, theta

import fastgd
from fastgd import reference
from fastgd.kernels.passes import write_curvatures
from fastgd.model.options import Options
from fastgd.reference.losses import loss_curvatures, loss_slopes, loss_values

LOG = sm.families.links.Log()
MODELS = {
    "gamma": ({"loss": "gamma"}, sm.families.Gamma(LOG)),
    "tweedie": ({"loss": "tweedie", "power": 1.3}, sm.families.Tweedie(LOG, 1.3)),
    "negative_binomial": ({"loss": "negative_binomial", "theta": 2.5}, sm.families.NegativeBinomial(alpha=0.4)),
    "binomial": ({"loss": "binomial"}, sm.families.Binomial()),
}
each_model = pytest.mark.parametrize("name", MODELS)


def draw(name, z, rng):
    if name == "binomial":
        return rng.binomial(8, 1 / (1 + np.exp(-z))) / 8
    if name == "tweedie":
        return np.exp(z) * rng.gamma(rng.poisson(2, len(z)), 0.5)
    mean = np.exp(z) * rng.gamma(2.5, 0.4, len(z))
    return mean if name == "gamma" else rng.poisson(mean).astype(float)


def sample(name, rng, n=200):
    X = rng.standard_normal((n, 3))
    return X, draw(name, 0.3 + X @ [0.6, -0.4, 0.0], rng), MODELS[name][0]


def parameter_of(family):
    return next(iter(family.parameters.values()), 0.0)


@each_model
def test_the_kernel_the_family_and_the_reference_agree(name, rng):
    family = Options(**MODELS[name][0]).family
    z = 3 * rng.standard_normal(100)
    y = draw(name, z / 2, rng)

    def textbook(function, step=0.0):
        return function(name, y[:, None], z[:, None] + step, parameter_of(family)).ravel()

    for function, derivative in (loss_values, loss_slopes), (loss_slopes, loss_curvatures):
        difference = (textbook(function, 1e-5) - textbook(function, -1e-5)) / 2e-5
        assert_allclose(textbook(derivative), difference, rtol=1e-7, atol=1e-8)
    work, curvatures = np.array([z, z]), np.empty((1, 100))
    write_curvatures(family.kernel(0), y, work, curvatures)
    assert_allclose(work[0], textbook(loss_slopes), rtol=1e-12, atol=1e-14)
    assert_allclose(curvatures[0], textbook(loss_curvatures), rtol=1e-12)
    assert_allclose(family.deviances(y, z), 2 * textbook(loss_values), rtol=1e-11, atol=1e-13)
    mean, known = family.mean(z), MODELS[name][1]
    assert_allclose(family.link(mean), z, atol=1e-9)
    assert_allclose(family.variance(mean), known.variance(mean), rtol=1e-9)
    assert_allclose(family.fisher_weights(z), known.weights(mean), rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "precision", "density"),
    [
        ({}, 4.0, lambda y: stats.norm.logpdf(y, y, 0.5)),
        ({"loss": "poisson"}, 1.0, lambda y: stats.poisson.logpmf(y, y)),
        ({"loss": "gamma"}, 3.0, lambda y: stats.gamma.logpdf(y, 3, scale=y / 3)),
        ({"loss": "negative_binomial", "theta": 2}, 1.0, lambda y: stats.nbinom.logpmf(y, 2, 2 / (2 + y))),
        ({"loss": "binomial"}, 8.0, lambda y: stats.binom.logpmf(8 * y, 8, y)),
    ],
)
def test_saturated_densities(options, precision, density):
    y = np.arange(options.get("loss") == "gamma", 9.0) / (8 if options.get("loss") == "binomial" else 1)
    assert_allclose(Options(**options).family.saturated_log_density(y, precision), density(y), atol=1e-12)


@each_model
def test_raw_columns_match_statsmodels(name, rng):
    X, y, loss = sample(name, rng)
    weights = rng.integers(1, 5, len(y))
    known = sm.GLM(y, sm.add_constant(X, prepend=False), MODELS[name][1], var_weights=weights).fit(tol=1e-14)
    unit = np.array([1e-6, 1, 1e6])
    result = fastgd.fit(X * unit + [0, 2000, 0], y, sample_weight=weights, **loss)
    assert_allclose(result.coef * unit, known.params[:3], atol=1e-7)
    assert 2 * result.objective * weights.sum() == pytest.approx(known.deviance, rel=1e-10)


@each_model
@pytest.mark.parametrize("penalty", [{}, {"alpha": 0.05, "l1_ratio": 0.7}, {"fit_intercept": False, "alpha": 0.1}])
def test_every_solver_reaches_the_reference(name, penalty, rng):
    X, y, loss = sample(name, rng)
    known = reference.fit(X, y, max_iter=12, **loss, **penalty)
    for solver in "newton", "lbfgs", "gd":
        assert_same(fastgd.fit(X, y, solver=solver, **loss, **penalty), known, 1e-6)


@pytest.mark.parametrize("name", ["gamma", "tweedie", "negative_binomial"])
@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize(("level", "slope"), [(1e-30, 0.5), (1e15, 0.5), (1e3, 6.0)])
def test_targets_of_any_size_and_range(name, solver, level, slope, rng):
    X = rng.standard_normal((400, 2))
    y = level * np.exp(X @ [slope, 1]) * rng.gamma(2.5, 0.4, 400)
    loss = MODELS[name][0]
    result = fastgd.fit(X, y, solver=solver, **loss)
    assert result.converged
    A = sm.add_constant(X, prepend=False)
    at = name, y[:, None], A @ theta(result)[:, None], parameter_of(result.family)
    step = np.linalg.solve(A.T @ (A * loss_curvatures(*at)[:, 0]), A.T @ loss_slopes(*at))
    assert np.abs(step).max() < 1e-6


@pytest.mark.parametrize(("power", "limit"), [(1, "poisson"), (1 + 1e-7, "poisson"), (2 - 1e-7, "gamma"), (2, "gamma")])
def test_tweedie_at_and_near_its_limits(power, limit, rng):
    X, y, _ = sample("gamma", rng)
    assert_same(fastgd.fit(X, y, loss="tweedie", power=power), fastgd.fit(X, y, loss=limit), 1e-6)


def test_a_huge_theta_is_poisson(rng):
    X, y, loss = sample("negative_binomial", rng)
    poisson = fastgd.fit(X, y, loss="poisson")
    for size in 1e14, np.inf:
        result = fastgd.fit(X, y, **loss | {"theta": size})
        assert_same(result, poisson, 1e-7)
        assert result.objective == pytest.approx(poisson.objective, rel=1e-12)


def test_proportions_with_trials_are_the_trials_one_by_one(rng):
    X, y, loss = sample("binomial", rng)
    outcomes = (np.arange(8) < 8 * y[:, None]).ravel()
    one_by_one = fastgd.fit(X.repeat(8, axis=0), outcomes, loss="log_loss", alpha=0.01)
    assert_same(fastgd.fit(X, y, sample_weight=np.full(200, 8), alpha=0.01, **loss), one_by_one, 1e-7)


@pytest.mark.parametrize("name", ["tweedie", "negative_binomial", "binomial"])
def test_a_group_of_zeros_is_separation(name, rng):
    X, y, loss = sample(name, rng)
    X[:, 2] = np.arange(200) < 10
    y[:10] = 0
    with pytest.warns(fastgd.ConvergenceWarning, match="separat"):
        result = fastgd.fit(X, y, **loss)
    assert_allclose(result.coef[:2], fastgd.fit(X[10:, :2], y[10:], **loss).coef, atol=1e-6)


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "binomial"])
def test_a_perfect_fit_with_a_zero_is_separation(loss):
    with pytest.warns(fastgd.ConvergenceWarning, match="separat"):
        fastgd.fit(np.eye(3)[:, 1:], [0.5, 0.3, 0.0], loss=loss)


def test_separable_proportions():
    with pytest.warns(fastgd.ConvergenceWarning, match="separat"):
        fastgd.fit([1, 2, 3, 4], [0, 0, 1, 1], loss="binomial", sample_weight=[5, 6, 7, 8])


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"loss": "gamma"}, [1, 2, 0], "0 in row 2; loss='tweedie'"),
        ({"loss": "gamma"}, [1, -2, 3], "-2 in row 1; use loss='squared_error'"),
        ({"loss": "tweedie"}, [0, -2, 3], "-2 in row 1; use loss='squared_error'"),
        ({"loss": "tweedie", "power": 2}, [1, 0, 3], "row 1; loss='tweedie' with a power under 2"),
        ({"loss": "tweedie"}, [0, 0, 0], "zero in every row"),
        ({"loss": "negative_binomial"}, [0, 1, -1], "row 2"),
        ({"loss": "binomial"}, [0, 1, 3], "3 in row 2; divide successes by trials"),
        ({"loss": "binomial"}, [-1, 1, 1], "row 0; use loss='log_loss'"),
        ({"loss": "binomial"}, [1, 1, 1], "1 in every row"),
        ({"loss": "tweedie", "power": 2.01}, [1, 2, 3], "from 1 to 2"),
        ({"loss": "tweedie", "power": 0.99}, [1, 2, 3], "from 1 to 2"),
        ({"loss": "gamma", "power": 1.2}, [1, 2, 3], "power needs loss='tweedie'"),
        ({"loss": "negative_binomial", "theta": 0}, [1, 2, 3], "positive"),
        ({"theta": 1}, [1, 2, 3], "theta needs loss='negative_binomial'"),
    ],
)
def test_refusals(options, y, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit([1, 2, 4], y, **options)


def test_the_families_load_no_compiler():
    assert run_python("import sys, fastgd.model.families; print('numba' in sys.modules)") == "False"
