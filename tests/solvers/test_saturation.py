"""Separated rows and wild ones, at any size and from any source."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support import assert_same, problem

import fastgd


@pytest.mark.parametrize("loss", ["log_loss", "poisson"])
@pytest.mark.parametrize("level", [0, 7])
@pytest.mark.parametrize("n_levels", [20, 600])
def test_a_separated_level_is_named(n_levels, level, loss, rng):
    codes = np.repeat(np.arange(n_levels), 10)
    y = np.tile([0, 1, 0, 1, 1, 0, 1, 0, 0, 1.0], n_levels) * (codes != level)
    X = pd.DataFrame({"g": pd.Categorical(codes), "x": rng.normal(size=len(y))})
    for fit in (
        lambda: fastgd.fit(X, y, loss=loss),
        lambda: fastgd.fit_stream([(X[:95], y[:95]), (X[95:], y[95:])], loss=loss),
    ):
        with pytest.warns(fastgd.ConvergenceWarning, match=rf"separation\) by g\[{level}\],"):
            assert not fit().converged


def test_separation_in_sparse_data_too_wide_for_a_hessian(rng):
    X = sparse.random_array((20_000, 2000), density=0.01, rng=rng, format="csr")
    y = rng.random(20_000) < 0.5
    assert fastgd.fit(X, y, loss="log_loss").converged
    y[X[:, [5]].nonzero()[0]] = False
    with pytest.warns(fastgd.ConvergenceWarning, match=r"separation\) by x5,"):
        assert not fastgd.fit(X, y, loss="log_loss").converged


def test_a_level_that_lacks_one_of_three_classes(rng):
    codes = np.repeat(np.arange(300), 12)
    y = np.where(codes == 4, 1 + np.arange(3600) % 2, np.arange(3600) % 3)
    with pytest.warns(fastgd.ConvergenceWarning, match=r"separation\) by g\[4\],"):
        fastgd.fit(pd.DataFrame({"g": pd.Categorical(codes)}), y, loss="log_loss")


@pytest.mark.parametrize("options", [{}, {"alpha": 1e-6}, {"solver": "lbfgs"}, {"solver": "gd"}, {"solver": "sgd"}])
@pytest.mark.parametrize("wild", [[2.0**31], [1e12], [1e17], [1e20, 1e9]])
def test_a_wild_row_on_the_right_side_has_no_say(wild, options, rng):
    x = rng.standard_normal(500)
    y = x + rng.logistic(size=500) > 0
    clean = fastgd.fit(x, y, loss="log_loss")
    x, y, options = (
        np.append(x, wild),
        np.append(y, [True] * len(wild)),
        options | {"loss": "log_loss", "random_state": 0},
    )
    result = fastgd.fit(x, y, **options)
    assert (result.converged, result.n_rows) == (True, len(y))
    assert_same(result, clean, 0.02 if options.get("solver") == "sgd" else 1e-5)
    assert_same(fastgd.fit(x, y, callback=lambda so_far: False, **options), result, 0)


def test_wild_rows_in_a_stream_in_counts_and_on_the_wrong_side():
    X, y, loss = problem(300, 2, "poisson")
    clean = fastgd.fit(X, y, **loss)
    wild = np.array([[-1e20 * np.sign(clean.coef[0]), 0]])
    assert_same(fastgd.fit_stream([(X, y), (wild, [0.0])], **loss), clean, 1e-7)
    X, y, loss = problem(300, 2, "binary")
    wild = [1e20 * np.sign(fastgd.fit(X, y, **loss).coef[0]), 0]
    against = fastgd.fit(np.vstack([X, wild]), np.append(y, 0), **loss)
    assert against.objective == pytest.approx(fastgd.fit(X[:, 1], y, **loss).objective * 300 / 301)


@pytest.mark.parametrize("penalty", [{"alpha": 0.1, "penalty_factor": [0, 1, 1]}, {"bounds": (0, None)}])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_column_that_the_penalty_leaves_free_can_separate(is_whole, penalty):
    X, y, loss = problem(80, 3, "binary")
    X[:, 0] = np.abs(X[:, 0]) * (2 * y - 1) if is_whole else y * (np.arange(80) < 20)
    with pytest.warns(fastgd.ConvergenceWarning, match=r"separation\)"):
        assert not fastgd.fit(X, y, **loss, **penalty).converged
