"""Every point of a path is the fit at its alpha."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import enet_path
from support import KINDS, assert_same, problem

import fastgd


def assert_points_are_fits(X, y, path, every=1, unique=True, **options):
    for k in range(len(path.alphas) - 1, -1, -every):
        fitted = fastgd.fit(X, y, alpha=path.alphas[k], **{"l1_ratio": 1} | options)
        assert path.objectives[k] == pytest.approx(fitted.objective, rel=1e-10)
        if unique:
            np.testing.assert_allclose(path.coef[k], fitted.coef, atol=1e-5 * (1 + np.abs(fitted.coef).max()))
            np.testing.assert_allclose(path.intercept[k], fitted.intercept, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("kind", KINDS)
def test_points_are_fits(kind, l1_ratio, rng):
    X, y, options = problem(150, 6, kind)
    X = X * np.geomspace(0.3, 30, 6) + 2
    options["l1_ratio"] = l1_ratio
    uneven = {"standardize": True, "penalty_factor": [0, 1, 2, 1, 1, 1], "bounds": {"x1": (0.01, 1), "x2": (None, 0)}}
    for extra in ({}, {"fit_intercept": False, "sample_weight": rng.uniform(0, 2, 150)}, uneven):
        assert_points_are_fits(X, y, fastgd.fit_path(X, y, 25, **options, **extra), 4, **options, **extra)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    ("form", "kind"), [(np.asarray, "squared_error"), (np.asarray, "softmax"), (sparse.csr_array, "binary")]
)
def test_points_are_fits_of_wide_data(form, kind, l1_ratio):
    X, y, options = problem(40, 500, kind)
    X[np.abs(X) < 0.4] = 0
    X[1] = X[0]
    options["l1_ratio"] = l1_ratio
    for extra in ({}, {"standardize": True}, {"bounds": (0, None), "penalty_factor": {"x7": 0}}):
        path = fastgd.fit_path(form(X), y, 20, **options, **extra)
        assert_points_are_fits(X, y, path, 9, kind != "softmax", **options, **extra)


@pytest.mark.parametrize("p", [47, 48, 131])
def test_ridge_on_columns_of_any_scale(p):
    X, y, _ = problem(300, p)
    for scales in (1.0, np.geomspace(1e-4, 1e6, p)):
        assert_points_are_fits(X * scales, y, fastgd.fit_path(X * scales, y, 12, l1_ratio=0), l1_ratio=0)


def test_agrees_with_scikit_learn():
    X, y, _ = problem(200, 30)
    X -= X.mean(axis=0)
    alphas, coef, _ = enet_path(X, y - y.mean(), l1_ratio=0.7, tol=1e-14)
    path = fastgd.fit_path(X, y, l1_ratio=0.7)
    np.testing.assert_allclose(path.alphas, alphas, rtol=1e-10)
    np.testing.assert_allclose(path.coef, coef.T, atol=1e-7)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("extra", [{}, {"penalty_factor": [0, 3, 1, 1], "standardize": True}, {"bounds": (0, None)}])
def test_the_grid_starts_where_the_first_column_enters(kind, extra):
    X, y, options = problem(120, 4, kind, seed=1)
    options |= extra
    path = fastgd.fit_path(X + 3, y, 5, **options)
    penalised = np.flatnonzero(extra.get("penalty_factor", np.ones(4)))
    assert not path.coef[0][..., penalised].any()
    assert fastgd.fit(X + 3, y, alpha=0.9999 * path.alphas[0], l1_ratio=1, **options).coef[..., penalised].any()


def test_the_ridge_grid_covers_the_change():
    X, y, _ = problem(200, 5)
    X *= np.geomspace(1e-2, 1e3, 5)
    path, free = fastgd.fit_path(X, y, l1_ratio=0), fastgd.fit(X, y)
    assert np.abs(path.coef[0] / free.coef).max() < 0.03
    np.testing.assert_allclose(path.coef[-1], free.coef, rtol=0.01)


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
@pytest.mark.parametrize("noise", [0.0, 1e-9, 1e-5])
def test_copies_of_columns(kind, noise, rng):
    X, y, options = problem(200, 20, kind)
    X = np.hstack([X, X + noise * rng.standard_normal(X.shape), -X, np.ones((200, 1))])
    path = fastgd.fit_path(X, y, np.geomspace(0.3, 1e-6, 20), **options)
    assert_points_are_fits(X, y, path, 3, unique=False, **options)


def test_several_targets_an_offset_and_a_named_solver(rng):
    X, y, _ = problem(100, 5)
    Y = np.column_stack([y, 100 * X[:, 0] + y])
    assert_points_are_fits(X, Y, fastgd.fit_path(X, Y, 6))
    assert_points_are_fits(X, y, fastgd.fit_path(X, y, 6, solver="lbfgs"))
    options = {"loss": "poisson", "offset": rng.normal(size=100)}
    assert_points_are_fits(X, np.abs(y), fastgd.fit_path(X, np.abs(y), 6, **options), **options)


def test_a_nearly_perfect_fit_keeps_its_objective():
    X, _, _ = problem(100, 5)
    y = X @ np.arange(5.0)
    path = fastgd.fit_path(X, y, [1e-6, 1e-9, 1e-12], l1_ratio=0)
    np.testing.assert_allclose(path.objectives[-1], 15e-12, rtol=1e-9)


def test_given_alphas_are_sorted_and_may_reach_zero():
    X, y, _ = problem(100, 5)
    path = fastgd.fit_path(np.column_stack([X, X[:, 0]]), y, [0.01, 0, 1.0])
    assert path.alphas.tolist() == [1.0, 0.01, 0.0]
    assert_same(path.at(0), fastgd.fit(np.column_stack([X, X[:, 0]]), y))


def test_a_point_with_no_optimum_says_so():
    X, y, options = problem(80, 3, "binary")
    with pytest.warns(fastgd.ConvergenceWarning, match="1 of its 2 alphas"):
        path = fastgd.fit_path(X, X[:, 0] > 0, [0.1, 0.0], **options)
    assert path.summary()["converged"].tolist() == [True, False]
    assert not path.at(0).converged
    with pytest.warns(fastgd.ConvergenceWarning, match="separate"):
        assert not fastgd.fit_path(X, X[:, 0] > 0, 3, penalty_factor=[0, 1, 1], **options).converged.any()


def test_at_saving_and_pickling(tmp_path, rng):
    X = pd.DataFrame({"size": rng.normal(size=90), "town": rng.choice(list("abcd"), 90)})
    y = X["size"] + X["town"].map({"a": 0, "b": 1, "c": 2, "d": 4}) + rng.normal(size=90)
    path = fastgd.fit_path(X, y, 10, cv=3, bounds={"size": (None, 0.5)})
    assert_points_are_fits(X, y, path, bounds={"size": (None, 0.5)})
    between = fastgd.fit(X, y, alpha=0.0123, l1_ratio=1, bounds={"size": (None, 0.5)})
    assert_same(path.at(0.0123), between)
    path.save(tmp_path / "path.json")
    for copy in (fastgd.load(tmp_path / "path.json"), pickle.loads(pickle.dumps(path))):
        pd.testing.assert_frame_equal(copy.summary(), path.summary())
        best = copy.at(copy.best_alpha)
        assert best.alpha == path.best_alpha
        np.testing.assert_array_equal(best.predict(X), path.at(path.best_alpha).predict(X))
        with pytest.raises(ValueError, match="not on this path"):
            copy.at(0.0123)


def test_at_notices_that_the_data_has_changed():
    X, y, _ = problem(100, 5)
    path = fastgd.fit_path(X, y, 5)
    X *= 2
    with pytest.raises(ValueError, match="has changed"):
        path.at(0.0123)


def test_progress(capsys):
    fastgd.fit_path(*problem(50, 3)[:2], [0.1, 0.01], cv=2, progress=True)
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alphas": 0}, "number of alphas"),
        ({"alphas": 0.1}, "a count, or a list"),
        ({"alphas": [1, -1]}, "zero or more"),
        ({"alpha": 0.1}, "takes alphas"),
        ({"callback": print}, "cannot honour callback"),
        ({"penalty_factor": [0, 0, 0]}, "0 for every column"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fastgd.fit_path(*problem(50, 3)[:2], **options)
