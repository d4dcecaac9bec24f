"""Fits on codes against the same fits on the indicator matrix, by each of the three routes."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import fastgd
from fastgd import tuning
from fastgd.data import tables
from fastgd.linalg import category_graph
from tests.support import assert_same, theta

N = 1500
ROUTES = {"dense block": (1000, 1000), "elimination": (10, 1000), "conjugate gradients": (10, 10)}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    """Small tables take the routes of large ones."""
    monkeypatch.setattr(tables, "SMALL", 0)
    monkeypatch.setattr(tuning, "ELIMINATED_LEVELS", ROUTES[request.param][0])
    monkeypatch.setattr(tuning, "LARGE_LEVELS", ROUTES[request.param][1])
    return request.param


def frame(**columns):
    return pd.DataFrame({name: pd.Categorical(v) if v.dtype.kind == "i" else v for name, v in columns.items()})


def table(kind, seed=0):
    """A frame, and scores to make targets from."""
    rng = np.random.default_rng(seed)
    person, firm, year = (rng.integers(0, levels, N) for levels in (70, 20, 4))
    x = rng.standard_normal(N)
    columns = {
        "crossed": {"firm": firm, "square": 5 + x * x, "year": year},
        "nested": {"town": person // 5, "state": person // 25},
        "disconnected": {"firm": person // 10 * 3 + firm % 3, "year": year},
        "absorbed": {"schooling": np.sin(person), "firm": firm, "sum": x + np.cos(firm), "constant": np.full(N, 3.0)},
        "single rows": {"firm": np.where(np.arange(N) < 30, -1 - np.arange(N), firm)},
        "three large": {"firm": firm, "job": rng.integers(0, 15, N)},
    }[kind]
    return frame(x=x, person=person, **columns), 0.5 * x + 0.4 * np.sin(1.7 * person) + 0.2 * np.cos(firm)


def indicators(X, fitted):
    """The columns that the fit has coefficients for."""
    columns = {}
    for name, column in X.items():
        if column.dtype == "category":
            columns |= {f"{name}[{level}]": column == level for level in column.cat.categories}
        else:
            columns[name] = column
    return np.column_stack([columns[name] for name in fitted.feature_names]).astype(float)


def fit_both(X, y, **options):
    ours = fastgd.fit(X, y, **options)
    return ours, fastgd.fit(indicators(X, ours), y, **options)


def target(loss, z, rng):
    if loss == "log_loss":
        return (z + rng.logistic(size=N) > 0).astype(float)
    if loss == "softmax":
        return np.digitize(z + rng.logistic(size=N), [-0.7, 0.7])
    return rng.poisson(np.exp(1.5 + z)) + 0.5 if loss == "poisson" else z + rng.standard_t(4, N)


KINDS = ["crossed", "nested", "disconnected", "absorbed", "single rows", "three large"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("option", ["plain", "weights", "ridge", "no intercept"])
def test_least_squares(route, kind, option, rng):
    X, z = table(kind)
    options = {
        "weights": {"sample_weight": rng.random(N) * (rng.random(N) < 0.8)},
        "ridge": {"alpha": 1e-3},
        "no intercept": {"fit_intercept": False},
    }.get(option, {})
    ours, theirs = fit_both(X, z[:, None] + rng.standard_normal((N, 2)), **options)
    assert ours.converged and ours.solver == "lstsq" and ours.description.categories
    assert_same(ours, theirs)
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-12)
    assert ours.rank == theirs.rank


def assert_same_errors(ours, theirs):
    mine, full = ours.summary(), theirs.summary()
    assert mine.attrs["df_resid"] == full.attrs["df_resid"]
    given = mine["std_err"].notna().to_numpy()
    np.testing.assert_allclose(mine["std_err"][given], full["std_err"][given], rtol=1e-6)
    is_small = ~mine.index.str.match("person|firm|town|job")
    np.testing.assert_array_equal(given[is_small], full["std_err"].notna()[is_small])
    renamed = dict(zip(theirs.feature_names, ours.feature_names))
    assert list(ours.aliased) == [renamed.get(name, name) for name in theirs.aliased]


@pytest.mark.parametrize("kind", KINDS[:-1])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_standard_errors(route, kind, loss, rng):
    X, z = table(kind)
    ours, theirs = fit_both(X, target(loss, z, rng), loss=loss, sample_weight=0.5 + rng.random(N))
    assert_same_errors(pickle.loads(pickle.dumps(ours)), theirs)


def test_clustered_errors(route, rng):
    X, z = table("disconnected")
    assert_same_errors(*fit_both(X, z + rng.standard_normal(N), cluster=rng.integers(0, 200, N)))


@pytest.mark.parametrize("route", ["conjugate gradients"], indirect=True)
def test_three_large_categories_get_conservative_freedom(route, rng):
    age, cohort = rng.integers(0, 20, (2, N))
    X = frame(
        x=rng.standard_normal(N), age=age, cohort=cohort, year=age + cohort
    )  # one more dependence than pairs show
    ours, theirs = fit_both(X, X["x"] + np.sin(age) + rng.standard_normal(N))
    assert ours.rank == theirs.rank + 1
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-12)
    assert ours.coef[0] == pytest.approx(theirs.coef[0], rel=1e-10)
    assert len(ours.aliased) == len(theirs.aliased)
    assert "conservative" in str(ours.summary())


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "log_loss", "softmax"])
@pytest.mark.parametrize(
    "penalty",
    [{}, {"alpha": 1e-3}, {"alpha": 2e-3, "l1_ratio": 0.9}, {"alpha": 1e-3, "standardize": True, "bounds": (0, None)}],
    ids=["none", "ridge", "elastic net", "bounds"],
)
def test_losses_and_penalties(route, loss, penalty, rng):
    X, z = table("nested" if loss == "softmax" else "disconnected")
    X = X if loss != "softmax" else X.assign(person=pd.Categorical(X["person"].cat.codes // 3))
    options = {"loss": "log_loss" if loss == "softmax" else loss, "sample_weight": 0.5 + rng.random(N)}
    options |= {"offset": rng.standard_normal((N, 3) if loss == "softmax" else N) / 4}
    y = target(loss, z, rng)
    ours = fastgd.fit(X, y, **options, **penalty)
    if "standardize" in penalty:  # which leaves indicators as they are
        factors = [X[name].var(ddof=0) if name in X else 1.0 for name in ours.feature_names]
        factors[0] = np.cov(X["x"], aweights=options["sample_weight"], ddof=0)
        penalty = penalty | {"standardize": False, "penalty_factor": np.array(factors, float)}
    theirs = fastgd.fit(indicators(X, ours), y, **options, **penalty)
    assert ours.converged
    assert ours.objective == pytest.approx(theirs.objective, rel=1e-10)
    assert np.ravel(ours.coef[..., 0]) == pytest.approx(np.ravel(theirs.coef[..., 0]), abs=1e-5)


def test_some_categories_penalised(route, rng):
    X, z = table("crossed")
    y = z + rng.standard_normal(N)
    for name in ("person", "firm", "x"):
        ours = fastgd.fit(X, y, alpha=0.01, penalty_factor={name: 0})
        factors = [float(not feature.startswith(name)) for feature in ours.feature_names]
        assert_same(ours, fastgd.fit(indicators(X, ours), y, alpha=0.01, penalty_factor=factors))


@pytest.mark.parametrize(
    ("solver", "loss"),
    [*itertools.product(["newton", "lbfgs", "gd"], ["squared_error", "log_loss"]), ("sgd", "squared_error")],
)
def test_solvers(route, solver, loss, rng):
    X, z = table("crossed")
    y = target(loss, z, rng)
    ours = fastgd.fit(X, y, loss=loss, alpha=1e-3, solver=solver, **({"random_state": 0} if solver == "sgd" else {}))
    best = fastgd.fit(indicators(X, ours), y, loss=loss, alpha=1e-3)
    assert ours.converged
    assert ours.objective == pytest.approx(best.objective, rel=1e-4 if solver == "sgd" else 1e-10)


@pytest.mark.parametrize("route", ["elimination"], indirect=True)
def test_textbook_sgd_takes_the_same_steps(route, rng):
    X, z = table("crossed")
    options = {"solver": "sgd", "learning_rate": 0.01, "max_iter": 2, "tol": None, "sampling": "cyclic", "alpha": 1e-3}
    assert_same(*fit_both(X, z + rng.standard_normal(N), **options), 1e-11)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("kind", ["disconnected", "absorbed"])
def test_streams_and_dask(route, loss, kind, rng):
    import dask.dataframe as dd

    X, z = table(kind)
    y = pd.Series(target(loss, z, rng))
    whole = fastgd.fit(X, y, loss=loss)
    chunks = [(X[start : start + 400], y[start : start + 400]) for start in range(0, N, 400)]
    parted = dd.from_pandas(X.assign(y=y), npartitions=3)
    fits = [fastgd.fit_stream(chunks, loss=loss), fastgd.fit(parted[list(X)], parted["y"], loss=loss)]
    for fitted in fits + ([fastgd.fit_stream(iter(chunks))] if loss == "squared_error" else []):
        assert fitted.objective == pytest.approx(whole.objective, rel=1e-11)
        np.testing.assert_allclose(fitted.predict(X), whole.predict(X), atol=1e-6)
        assert fitted.summary().attrs["df_resid"] == whole.summary().attrs["df_resid"]


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_powers_of_a_year_beside_categories(route, loss, rng):
    X, z = table("crossed")
    year = rng.integers(1990, 2020, N).astype(float)
    y = target(loss, z + 0.3 * np.sin(year / 5), rng)
    raw = fastgd.fit(X.assign(**{f"t{k}": year**k for k in (1, 2, 3, 4)}), y, loss=loss)
    centred = fastgd.fit(X.assign(**{f"t{k}": (year - 2005) ** k for k in (1, 2, 3, 4)}), y, loss=loss)
    assert raw.converged
    assert raw.objective == pytest.approx(centred.objective, rel=1e-8)
    assert raw.coef[-1] == pytest.approx(centred.coef[-1], rel=1e-5)


@pytest.mark.parametrize("size", [1e-3, 1e-6, 1e-9])
def test_a_column_that_a_category_all_but_absorbs(route, size, rng):
    X, z = table("crossed")
    level, rest = np.sin(X["person"].cat.codes.to_numpy(float)), rng.standard_normal(N)
    near = level + size * rest
    y = z + rest + rng.standard_normal(N)
    ours, exact = fastgd.fit(X.assign(near=near), y), fastgd.fit(X.assign(near=near - level), y)
    assert ours.coef[-1] == pytest.approx(exact.coef[-1], rel=1e-6)
    assert ours.summary()["std_err"]["near"] == pytest.approx(exact.summary()["std_err"]["near"], rel=1e-6)


def test_a_perfect_fit_and_a_rare_light_reference(route):
    X, z = table("single rows")
    weights = np.where(X["firm"].cat.codes == 0, 1e-9, 1.0)
    y = 1e6 + 2 * X["x"] + X["firm"].cat.codes
    fitted = fastgd.fit(X, y, sample_weight=weights)
    assert fitted.objective < 1e-18
    np.testing.assert_allclose(fitted.predict(X), y, rtol=0, atol=1e-5)


def test_a_separated_level_is_named(route, rng):
    X, z = table("crossed")
    for level in (0, 7):  # the reference, and another
        y = np.where(X["firm"] == level, 0.0, target("log_loss", z, rng))
        with pytest.warns(fastgd.ConvergenceWarning, match="firm"):
            assert not fastgd.fit(X, y, loss="log_loss").converged


@pytest.mark.parametrize("route", ["conjugate gradients"], indirect=True)
def test_conjugate_gradients_that_run_out_say_so(route, monkeypatch, rng):
    monkeypatch.setattr(category_graph.FurtherLevels, "most_steps", lambda self: 1)
    X, z = table("crossed")
    with pytest.warns(fastgd.ConvergenceWarning):
        assert not fastgd.fit(X, z + rng.standard_normal(N)).converged


def test_a_million_levels(rng):
    levels = 10**6
    person = np.arange(levels).repeat(2)
    X = frame(x=rng.standard_normal(2 * levels), person=person, firm=rng.integers(0, 2000, 2 * levels))
    firm = X["firm"].cat.codes.to_numpy()
    y = 2 * X["x"].to_numpy() + np.sin(person) + np.cos(firm) + rng.standard_normal(2 * levels)
    fastgd.fit(X[:20_000], y[:20_000])
    tracemalloc.start()
    fitted = fastgd.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * levels
    assert fitted.rank == levels + 2000 - 1
    residual = y - fitted.predict(X)  # the normal equations
    assert np.abs(np.bincount(person, residual)).max() < 1e-9
    assert np.abs(np.bincount(firm, residual)).max() < 1e-7
    assert abs(residual @ X["x"]) < 1e-5
    assert theta(fitted)[0] == pytest.approx(2, abs=0.005)
