"""Coefficients that the data cannot identify are named, and the others keep their errors."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from results.test_errors import ROUTES
from support import problem

import fastgd

KINDS = ["squared_error", "poisson", "binary"]


def assert_rest_match(result, reduced, names, reduced_names=None, rtol=1e-5):
    """`reduced` is a fit of full rank with the same scores."""
    ours, theirs = result.summary(), reduced.summary()
    assert_allclose(ours.loc[names], theirs.loc[reduced_names or names], rtol=rtol, atol=1e-12)
    assert ours.loc[result.aliased].isna().all(axis=None)
    assert ours.attrs["df_resid"] == theirs.attrs["df_resid"]


@pytest.mark.parametrize(("kind", "route"), [*itertools.product(KINDS[:2], ROUTES), ("binary", "dense")])
def test_a_sum_of_columns_a_constant_and_zeros(kind, route):
    X, y, loss = problem(90, 4, kind)
    X *= [1, 1e3, 1e-3, 1]
    wide = np.column_stack([X, X[:, 0] + X[:, 1], np.zeros(90)])
    for options in {}, {"cov_type": "HC1"}:
        result, reduced = ROUTES[route](wide, y, **loss, **options), fastgd.fit(X, y, **loss, **options)
        assert result.aliased == ["x0", "x1", "x4", "x5"]
        assert_rest_match(result, reduced, ["x2", "x3", "intercept"], rtol=1e-4)
    assert reduced.aliased == []
    assert ROUTES[route](np.column_stack([X, np.full(90, 7.0)]), y, **loss).aliased == ["x4", "intercept"]


@pytest.mark.parametrize("kind", KINDS)
def test_without_an_intercept_a_constant_is_a_column(kind):
    X, y, loss = problem(90, 2, kind)
    result = fastgd.fit(np.column_stack([X, np.ones(90), 2 * X[:, 1]]), y, fit_intercept=False, **loss)
    assert result.aliased == ["x1", "x3"]
    assert_rest_match(result, fastgd.fit(X, y, **loss), ["x0", "x2"], ["x0", "intercept"])


@pytest.mark.parametrize("people", [12, 600])
@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_schooling_beside_a_category_for_the_person(loss, people, rng):
    person = np.arange(people).repeat(8)
    X = pd.DataFrame({"tenure": rng.normal(size=len(person)), "schooling": rng.integers(8, 20, people)[person]})
    X["person"] = pd.Categorical(person)
    y = 1 + rng.poisson(np.exp(1 + 0.3 * X["tenure"]))
    result = fastgd.fit(X, y, loss=loss)
    assert result.aliased[0] == "schooling"
    assert "tenure" not in result.aliased
    assert_rest_match(result, fastgd.fit(X.drop(columns="schooling"), y, loss=loss), ["tenure"])
    for text in str(result), str(result.summary()):
        assert "schooling not estimable" in " ".join(text.split())
        assert len(text.splitlines()) < 30
    assert np.isfinite(result.coef).all()


@pytest.mark.parametrize("kind", KINDS)
def test_shares_that_sum_to_one_in_float32(kind, rng):
    X, y, loss = problem(200, 1, kind)
    columns = np.column_stack([X, rng.dirichlet([1, 1, 1], 200)]).astype(np.float32)
    result = fastgd.fit(columns, y, **loss)
    assert result.aliased == ["x1", "x2", "x3", "intercept"]
    assert_rest_match(result, fastgd.fit(columns[:, :3], y, **loss), ["x0"], rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}])
@pytest.mark.parametrize("kind", KINDS)
def test_nearly_collinear_columns_are_not_aliased_but_a_copy_is(kind, options, rng):
    X, y, loss = problem(300, 2, kind)
    year = rng.integers(1990, 2025, 300).astype(float)
    powers = np.column_stack([X[:, 0], year**3, year**2, year])
    centred = fastgd.fit(np.column_stack([X[:, 0], np.vander(year - 2007, 4)[:, :3]]), y, **loss, **options)
    raw = fastgd.fit(powers, y, **loss, **options)
    assert raw.aliased == []
    assert_rest_match(raw, centred, ["x0", "x1"], rtol=1e-4)
    copied = fastgd.fit(np.column_stack([powers, 2 * year]), y, **loss, **options)
    assert copied.aliased == ["x3", "x4"]
    assert_rest_match(copied, centred, ["x0", "x1"], rtol=1e-4)


def test_an_aliased_softmax():
    X, y, loss = problem(200, 2, "softmax")
    result = fastgd.fit(X[:, [0, 1, 1]], y, **loss)
    assert result.aliased == ["x1", "x2"]
    assert_allclose(result.summary().xs("x0", level=1), fastgd.fit(X, y, **loss).summary().xs("x0", level=1), rtol=1e-5)


def test_wide_data_identify_nothing():
    for p in 20, 200:
        result = fastgd.fit(*problem(10, p)[:2])
        assert result.aliased == [*result.feature_names, "intercept"]
        assert "no more rows" in result.summary().attrs["withheld"]


def test_a_penalty_identifies_every_coefficient():
    X, y, _ = problem(50, 1)
    assert fastgd.fit(X[:, [0, 0]], y, alpha=0.1).aliased == []


@pytest.mark.parametrize("options", [{}, {"solver": "lbfgs"}, {"cov_type": "HC1"}])
@pytest.mark.parametrize("kind", ["poisson", "binary"])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_separated_level(level, kind, options):
    X, y, loss = problem(200, 1, kind)
    X = pd.DataFrame({"x": X[:, 0], "g": list("abcd") * 50})
    kept = (X["g"] != level).to_numpy()
    with pytest.warns(fastgd.ConvergenceWarning, match="separa"):
        result = fastgd.fit(X, y * kept, **loss, **options)
    assert not result.converged
    names = ["x"] if level == "a" else ["x", "g[b]", "g[d]", "intercept"]
    assert result.aliased == [name for name in result.summary().index if name not in names]
    assert_rest_match(result, fastgd.fit(X[kept], y[kept], **loss, **options), names, rtol=1e-3)


@pytest.mark.parametrize("route", ["sparse", "stream", "dask"])
def test_a_separated_column_on_other_routes(route):
    X, y, loss = problem(200, 2, "poisson")
    flag = np.arange(200) % 7 == 0
    with pytest.warns(fastgd.ConvergenceWarning, match="separa"):
        result = ROUTES[route](np.column_stack([X, flag]), y * ~flag, **loss)
    assert result.aliased == ["x2"]
    assert_rest_match(result, fastgd.fit(X[~flag], y[~flag], **loss), ["x0", "x1", "intercept"], rtol=1e-3)


def test_a_level_that_lacks_one_class():
    X, y, loss = problem(300, 1, "softmax")
    flag = np.arange(300) % 5 == 0
    with pytest.warns(fastgd.ConvergenceWarning, match="separa"):
        result = fastgd.fit(np.column_stack([X, flag]), np.where(flag, y % 2, y), **loss)
    errors = result.summary()["std_err"]
    assert errors.index[errors.isna()].tolist() == [("2", "x1")]
    assert errors.max() < 1


def test_classes_that_are_wholly_separable():
    x = np.arange(20.0)
    with pytest.warns(fastgd.ConvergenceWarning, match="separa"):
        result = fastgd.fit(x, x > 9, loss="log_loss")
    assert result.aliased == ["x0", "intercept"]
    assert "separable" in result.summary().attrs["withheld"]
