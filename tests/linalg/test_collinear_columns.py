"""Columns that are dependent, or all but so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from support import exact_least_squares, problem, theta

import fastgd
from fastgd.data.inputs import prepare
from fastgd.linalg.qr import r_factor_of_rows
from fastgd.model.options import Options

SOURCES = {
    "dense": fastgd.fit,
    "sparse": lambda X, y, **options: fastgd.fit(sparse.csr_array(X), y, **options),
    "stream": lambda X, y, **options: fastgd.fit_stream([(X[:700], y[:700]), (X[700:], y[700:])], **options),
}


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(40_003, 1), (9001, 6), (2999, 33), (1300, 270)])
def test_reflections_keep_the_products(shape, form, rng):
    X, y, _ = problem(*shape)
    X[:, -1], weights = X[:, 0], rng.random(len(y)) * (rng.random(len(y)) < 0.9)
    shift, offset = rng.standard_normal((2, X.shape[1] + 1))
    rows = prepare(form(X), y, weights, Options())[0]
    R, Z = r_factor_of_rows(rows, shift, offset), np.column_stack([X, y]) - shift - offset
    assert not np.tril(R, -1).any()
    assert_allclose(R.T @ R, (Z.T * rows.weights) @ Z, rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-130, 1, 1e130])
def test_many_copies_of_a_column_share_its_coefficient(unit):
    X, y, _ = problem(3000, 2)
    alone, copied = fastgd.fit(X, y), fastgd.fit(X[:, [0] * 30 + [1]] * unit, y)
    assert copied.rank == 2
    assert_allclose(copied.coef * unit, [alone.coef[0] / 30] * 30 + [alone.coef[1]], rtol=1e-10)


@pytest.mark.parametrize("degree", [2, 3, 4])
@pytest.mark.parametrize("n", [200, 9000])
def test_sparse_powers_of_a_year_get_their_digits(degree, n, rng):
    year = rng.integers(1990, 2021, n)
    X, y = np.vander(year, degree + 1)[:, :-1].astype(float), np.sin(year / 5) + rng.integers(3, size=n)
    assert_allclose(theta(fastgd.fit(sparse.csr_array(X), y)), exact_least_squares(X, y), rtol=1e-8)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("levels", [5, 140])
@pytest.mark.parametrize("kind", ["squared_error", "huber", "poisson", "binary"])
def test_a_quartic_in_the_year_beside_indicators(kind, levels, source, rng):
    year, indicators = rng.uniform(1990, 2020, 4000), np.eye(levels)[rng.integers(levels, size=4000), 1:]
    counts, loss = rng.poisson(np.exp(((year - 2005) / 15) ** 4)), problem(1, 1, kind)[2]
    y = (counts > 1 if kind == "binary" else counts).astype(float)
    raw, centred = (np.hstack([np.vander(x, 5)[:, :-1], indicators]) for x in (year, (year - 2005) / 15))
    result, best = SOURCES[source](raw, y, **loss), fastgd.fit(centred, y, **loss)
    assert result.objective == pytest.approx(best.objective, rel=1e-7)
    assert_allclose(result.coef[4:], best.coef[4:], atol=1e-4)


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "gd", "sgd"])
@pytest.mark.parametrize("kind", ["squared_error", "huber", "poisson", "binary"])
def test_a_quartic_in_the_calendar_year(kind, solver, rng):
    year = rng.uniform(1990, 2020, 300)
    counts, loss = rng.poisson(np.exp(((year - 2005) / 15) ** 4)), problem(1, 1, kind)[2]
    y = counts > 1 if kind == "binary" else counts
    raw = fastgd.fit(np.vander(year, 5)[:, :-1], y, solver=solver, random_state=0, **loss)
    centred = fastgd.fit(np.vander(year - 2005, 5)[:, :-1], y, **loss)
    assert raw.objective == pytest.approx(centred.objective, rel=1e-3 if solver == "sgd" else 1e-6)
    if solver != "sgd" and kind != "huber":
        assert raw.summary()["std_err"].iloc[0] == pytest.approx(centred.summary()["std_err"].iloc[0], rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-4}, {"alpha": 1e-4, "loss": "log_loss"}])
def test_a_weak_direction_among_many_sparse_columns(options, rng):
    start, length = 1.7e9 + 3e8 * rng.random(3000), rng.uniform(0, 10, 3000)
    X = sparse.hstack(
        [sparse.random(3000, 1000, density=0.002, random_state=0), np.column_stack([start, start + length])]
    )
    y = length + rng.standard_normal(3000)
    result = fastgd.fit(X, y > 5 if "loss" in options else y, **options)
    assert result.coef[-1] > 0.9


@pytest.mark.parametrize(
    ("kind", "solver"), [("squared_error", "lbfgs"), ("squared_error", "gd"), ("huber", "auto"), ("binary", "auto")]
)
def test_a_near_copy_among_many_centred_columns(kind, solver):
    X, y, loss = problem(2000, 132, kind)
    close = X.copy()
    close[:, 1] = X[:, 0] + 1e-9 * X[:, 1]
    assert fastgd.fit(close, y, solver=solver, **loss).objective == pytest.approx(fastgd.fit(X, y, **loss).objective)


@pytest.mark.parametrize("source", ["sparse", "stream"])
def test_indicators_in_place_of_the_intercept(source, rng):
    year, indicators = rng.integers(1990, 2025, 3000), np.eye(150)[rng.integers(150, size=3000)]
    y, options = rng.poisson(np.exp(1 + ((year - 2007) / 20) ** 3)), {"loss": "poisson", "fit_intercept": False}
    raw, centred = (np.hstack([indicators, np.vander(x, 4)[:, :-1]]) for x in (year, year - 2007))
    assert SOURCES[source](raw, y, **options).objective == pytest.approx(fastgd.fit(centred, y, **options).objective)
