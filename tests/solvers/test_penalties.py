"""`standardize`, `penalty_factor` and `bounds`, against the conditions that define an optimum."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, special
from support import KINDS, assert_same, problem

import fastgd


def violation(X, y, fitted, loss="squared_error", huber_delta=None, alpha=0.0, l1_ratio=0.0, **options):
    """The largest breach of the optimality conditions, for columns in their own standard deviations."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    shares = options.get("sample_weight", np.ones(len(X)))
    shares = shares / shares.sum()
    coef = np.atleast_2d(fitted.coef)
    z = X @ coef.T + fitted.intercept
    if loss == "log_loss" and len(coef) > 1:
        slopes = special.softmax(z, axis=1) - np.eye(len(coef))[y]
    else:
        slopes = {"log_loss": special.expit, "poisson": np.exp}.get(loss, np.asarray)(z) - y[:, None]
    if huber_delta:
        slopes = np.clip(slopes, -huber_delta, huber_delta)
    has_intercept = options.get("fit_intercept", True)
    deviation = np.sqrt(shares @ (X - shares @ X) ** 2)
    deviation[deviation < 1e-13] = 1.0
    scale = deviation if options.get("standardize") else 1.0
    strength = alpha * np.asarray(options.get("penalty_factor", 1.0))
    lower, upper = options.get("bounds", (None, None))
    lower = -np.inf if lower is None else lower
    upper = np.inf if upper is None else upper
    assert ((lower <= coef) & (coef <= upper)).all()
    gradient = (slopes.T * shares) @ (X - has_intercept * (shares @ X)) + strength * (1 - l1_ratio) * scale**2 * coef
    l1 = strength * l1_ratio * scale
    going_up = np.where(coef < upper, gradient + np.where(coef < 0, -l1, l1), 0.0)
    going_down = np.where(coef > lower, -gradient + np.where(coef > 0, -l1, l1), 0.0)
    breach = (-np.minimum(going_up, going_down) / deviation).max()
    return max(breach, has_intercept * np.abs(shares @ slopes).max())


def uneven(p, seed=0):
    """Options under which some columns are free, some bounded, one fixed and one kept from zero."""
    rng = np.random.default_rng(seed)
    factors = rng.uniform(0.2, 3, p)
    factors[[0, 3]] = 0
    lower = np.where(rng.random(p) < 0.4, 0.0, -np.inf)
    upper = np.where(rng.random(p) < 0.4, 0.1, np.inf)
    lower[:3] = -np.inf, 0.05, 0.07
    upper[:3] = np.inf, 0.05, 1.0
    return {"standardize": True, "penalty_factor": factors, "bounds": (lower, upper)}


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs", "gd"])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.6])
@pytest.mark.parametrize("kind", KINDS)
def test_every_solver_meets_the_conditions(kind, l1_ratio, solver, rng):
    X, y, options = problem(200, 8, kind)
    X = X * np.geomspace(0.1, 30, 8) + 5
    options |= {"alpha": 0.03, "l1_ratio": l1_ratio, "sample_weight": rng.uniform(0, 2, 200)}
    for extra in (uneven(8), uneven(8) | {"bounds": (None, None)}, {"bounds": (0, None), "fit_intercept": False}):
        fitted = fastgd.fit(X, y, solver=solver, **options, **extra)
        assert fitted.converged
        assert violation(X, y, fitted, **options, **extra) < 2e-6


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(
    ("form", "kind"), [(np.asarray, "squared_error"), (np.asarray, "softmax"), (sparse.csr_array, "binary")]
)
def test_wide_data_meets_the_conditions(form, kind, l1_ratio):
    X, y, options = problem(60, 300, kind)
    X[np.abs(X) < 0.5] = 0
    options |= {"alpha": 0.05, "l1_ratio": l1_ratio}
    for extra in (uneven(300), {"standardize": True}):
        fitted = fastgd.fit(form(X), y, **options, **extra)
        assert fitted.converged
        assert violation(X, y, fitted, **options, **extra) < 2e-6


@pytest.mark.parametrize("kind", ["squared_error", "huber", "binary"])
@pytest.mark.parametrize("columns", ["copies", "near copies", "wide", "random walks"])
def test_a_weak_l1_penalty_converges(columns, kind, rng):
    X, y, options = problem(100, 40 if "copies" in columns else 300, kind)
    if "copies" in columns:
        X = np.hstack([X, X + (0 if columns == "copies" else 1e-7) * rng.standard_normal(X.shape), X])
    X = X.cumsum(axis=1) if columns == "random walks" else X
    options |= {"alpha": 1e-5, "l1_ratio": 1}
    assert violation(X, y, fastgd.fit(X, y, **options), **options) < 1e-8


@pytest.mark.parametrize("seed", range(4))
def test_huber_under_l1_crosses_the_flats_of_rare_levels(seed):
    rng = np.random.default_rng(seed)
    shares = np.arange(1, 61) ** -1.4
    X = np.eye(60)[rng.choice(60, 600, p=shares / shares.sum())]
    y = X @ rng.normal(0, 2000, 60) + rng.normal(0, 1000, 600)
    options = {"loss": "huber", "huber_delta": 200, "alpha": 1e-5, "l1_ratio": 1}
    assert violation(X, y, fastgd.fit(X, y, **options), **options) < 1e-6


def test_l1_on_many_sparse_columns(rng):
    """Enough are wanted at once for the working set to try them all."""
    X = sparse.random_array((20_000, 6000), density=0.002, format="csr", rng=rng)
    y = X @ rng.standard_normal(6000) + rng.logistic(size=20_000) > 0
    fitted = fastgd.fit(X, y, loss="log_loss", alpha=2e-5, l1_ratio=1)
    gradient = (special.expit(X @ fitted.coef + fitted.intercept) - y) @ X / 20_000
    is_used = fitted.coef != 0
    np.testing.assert_allclose(gradient[is_used], -2e-5 * np.sign(fitted.coef[is_used]), rtol=1e-3)
    assert np.abs(gradient[~is_used]).max() < 2.002e-5


@pytest.mark.parametrize("shape", [(50, 10), (300, 200), (40, 200)])
def test_non_negative_least_squares(shape):
    X, y, _ = problem(*shape)
    X = np.abs(X)
    fitted = fastgd.fit(X, y, bounds=(0, None), fit_intercept=False)
    coef, distance = optimize.nnls(X, y)
    assert fitted.objective == pytest.approx(distance**2 / 2 / len(y), rel=1e-10, abs=1e-20)
    np.testing.assert_allclose(X @ fitted.coef, X @ coef, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_standardize_makes_units_irrelevant(l1_ratio):
    X, y, _ = problem(100, 5)
    X[:, 4] = 3.0
    units = np.array([1e-6, 1.0, 1e3, 1e8, 1.0])
    options = {"alpha": 0.1, "l1_ratio": l1_ratio}
    plain = fastgd.fit(X / np.append(X[:, :4].std(axis=0), 1), y, **options)
    fitted = fastgd.fit(X * units, y, standardize=True, **options)
    assert fitted.objective == pytest.approx(plain.objective, rel=1e-12)
    np.testing.assert_allclose((fitted.coef * units)[:4] * X[:, :4].std(axis=0), plain.coef[:4], atol=1e-10)


@pytest.fixture
def frame(rng):
    X = pd.DataFrame({"size": rng.normal(0, 9, 90), "town": rng.choice(list("abc"), 90), "age": rng.normal(0, 1, 90)})
    return X, X["size"] / 9 - X["age"] + (X["town"] == "b") + rng.normal(0, 0.3, 90)


def test_names_and_positions_agree_and_cover_levels(frame):
    by_name = fastgd.fit(*frame, alpha=0.1, penalty_factor={"town": 4}, bounds={"age": (-0.5, None)})
    by_position = fastgd.fit(*frame, alpha=0.1, penalty_factor=[1, 4, 1], bounds=([-np.inf, -np.inf, -0.5], None))
    shuffled = pd.Series({"town": 4, "age": 1, "size": 1})
    assert_same(by_name, by_position)
    assert_same(by_name, fastgd.fit(*frame, alpha=0.1, penalty_factor=shuffled, bounds={"age": (-0.5, None)}))
    assert by_name.coef[-1] == -0.5
    crushed = fastgd.fit(*frame, alpha=1e-3, l1_ratio=1, penalty_factor={"town": 1e6})
    assert [name.startswith("town") for name in crushed.feature_names] == (crushed.coef == 0).tolist()


def test_standardize_leaves_levels_alone(frame):
    X, y = frame
    scaled = X.assign(size=X["size"] / X["size"].std(ddof=0), age=X["age"] / X["age"].std(ddof=0))
    expected = fastgd.fit(scaled, y, alpha=0.3).objective
    assert fastgd.fit(X, y, alpha=0.3, standardize=True).objective == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factor": {"sise": 2}}, "names 'sise'.*did you mean 'size'"),
        ({"bounds": {"intercept": (0, 1)}}, "names 'intercept'"),
        ({"penalty_factor": [1, 2]}, "2 values, but X has 3 columns"),
        ({"bounds": ([0] * 4, None)}, "4 values, but X has 3 columns"),
        ({"bounds": {"age": (1, 0)}}, "'age' are crossed"),
        ({"bounds": (np.inf, None)}, "crossed"),
        ({"bounds": (np.nan, 1)}, "bounds must be"),
        ({"bounds": [(0, 1)] * 3}, "bounds must be"),
        ({"penalty_factor": [1, -1, 1]}, "penalty_factor must be"),
        ({"penalty_factor": {"age": np.inf}}, "penalty_factor must be"),
        ({"bounds": (0, None), "solver": "lstsq"}, "bounds"),
    ],
)
def test_bad_options_are_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit(*frame, alpha=0.1, **options)
