import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import fastgd
from fastgd import fit_rolling


def assert_each_equals_fit(result, X, y, window, ends, sample_weight=None, **options):
    for end in ends:
        part = slice(end + 1 - window if window else 0, end + 1)
        one = fastgd.fit(
            X[part], y[part], sample_weight=None if sample_weight is None else sample_weight[part], **options
        )
        scale = np.abs(one.coef).max() + 1e-6
        assert_allclose(result.coef.iloc[end], one.coef.ravel(), rtol=1e-8, atol=1e-8 * scale)
        assert_allclose(
            result.intercept.iloc[end], one.intercept, rtol=1e-8, atol=1e-8 * scale * np.nanmax(np.abs(X[part]))
        )
        if one.n_rows > 4:
            assert_allclose(
                result.std_err.iloc[end],
                one.summary()["std_err"].drop("intercept", level=-1 if y.ndim > 1 else None, errors="ignore"),
                rtol=1e-6,
                atol=1e-10,
            )
        assert result.n_rows[end] == one.n_rows


@pytest.mark.parametrize("window", [1, 2, 7, 50, None])
@pytest.mark.parametrize(
    "options",
    [{}, {"alpha": 0.3, "standardize": True}, {"fit_intercept": False}, {"sample_weight": 1.0 + np.arange(130) % 3}],
)
def test_each_window_is_its_own_fit(window, options):
    X, y, _ = problem(130, 3)
    result, first = fit_rolling(X * [1, 100, 1] + 5, y, window, **options), (window or 1) - 1
    assert np.isnan(result.coef.iloc[:first]).all(axis=None)
    assert_each_equals_fit(result, X * [1, 100, 1] + 5, y, window, range(first, 130), **options)


def test_a_huge_value_leaves_no_trace_and_a_drifting_mean_does_no_harm():
    X, y, _ = problem(60_000, 2)
    X[:, 0] += 1e3 * np.arange(len(y))
    X[1010, 1], y[2020] = 1e15, -1e15
    result = fit_rolling(X, y, 100)
    assert_each_equals_fit(result, X, y, 100, [1009, 1050, 1109, 1110, 1150, 2120, 2199, 2200, 59_999])
    assert_array_equal(fit_rolling(X, y, 100, n_jobs=1).coef, result.coef)


@pytest.mark.parametrize("window", [40, None])
def test_rank_deficient_windows_and_several_targets(window):
    X, y, _ = problem(200, 3)
    X[:100, 2], X[120:180, 0] = 2 * X[:100, 1], 4.0
    Y = np.column_stack([y, X[:, 1]])
    result = fit_rolling(X, Y, window)
    assert_each_equals_fit(result, X, Y, window, range(39, 200, 7))
    expected = ["rank deficient", "ok", "rank deficient" if window else "ok"]
    assert result.summary()["status"].iloc[[99, 100, 179]].tolist() == expected


def test_incomplete_rows_keep_their_places_and_a_frame_its_labels():
    X, y, _ = problem(60, 2)
    X[[5, 20, 21], 0], y[30:42] = np.nan, np.nan
    frame = pd.DataFrame(X, pd.date_range("2020-01-01", periods=60, name="day"), ["a", "b"])
    with pytest.raises(ValueError, match="'a' has a missing value .* 2020-01-06"):
        fit_rolling(frame, y, 10)
    result = fit_rolling(frame, y, 10, missing="drop")
    assert result.coef.index.equals(frame.index)
    assert_each_equals_fit(result, X, y, 10, [*range(9, 39), *range(42, 60)], missing="drop")
    assert result.summary()["status"].iloc[[8, 37, 40]].tolist() == ["no rows", "too few rows", "no rows"]


def test_float32_shares_sum_to_one(rng):
    X = rng.dirichlet([1, 1, 1], 300).astype(np.float32)
    result = fit_rolling(X, X[:, 0] + 0.01 * rng.standard_normal(300), 100)
    assert_allclose(result.coef.iloc[99:], np.tile([2 / 3, -1 / 3, -1 / 3], (201, 1)), atol=0.03)


@pytest.mark.parametrize(
    ("window", "options", "message"),
    [
        (0, {}, "window"),
        (2.5, {}, "window"),
        (31, {}, "only 30"),
        (5, {"loss": "huber"}, "loss"),
        (5, {"alpha": 1, "l1_ratio": 1}, "l1_ratio"),
    ],
)
def test_what_cannot_be_done_is_named(window, options, message):
    with pytest.raises(ValueError, match=message):
        fit_rolling(*problem(30, 2)[:2], window, **options)
