import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import problem

import fastgd


def assert_each_equals_fit(result, X, y, keys, sample_weight=None, **options):
    for key in np.unique(keys):
        own = keys == key
        one = fastgd.fit(X[own], y[own], sample_weight=None if sample_weight is None else sample_weight[own], **options)
        assert_allclose(result.coef.loc[key], one.coef, rtol=1e-9, atol=1e-9)
        assert result.intercept[key] == pytest.approx(one.intercept, rel=1e-9, abs=1e-9)
        assert result.summary()["n_rows"][key] == one.n_rows
        if "loss" not in options and one.n_rows > 1:
            assert result.summary()["r_squared"][key] == pytest.approx(one.summary().attrs["r_squared"], abs=1e-9)


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.3}, {"fit_intercept": False}, {"sample_weight": np.arange(20_000) % 3}]
)
def test_each_group_is_its_own_fit(options, rng):
    X, y, _ = problem(20_000, 3)
    keys = rng.geometric(0.1, len(y)) * 7
    keys[np.flatnonzero(np.arange(len(y)) % 3 == 0)] = 7
    X[keys == 14] += 1e8
    X[keys == 21, 1] = X[keys == 21, 0] + 1e-7 * X[keys == 21, 1]
    assert_each_equals_fit(fastgd.fit_groups(X, y, keys, **options), X, y, keys, **options)


def test_degenerate_groups_are_flagged_and_spoil_no_other():
    X, y, _ = problem(62, 2)
    keys = np.repeat(["constant", "fine", "short", "twins", "weightless"], [20, 20, 2, 10, 10])
    X[:20, 0], X[42:52, 1] = 0.1, 2 * X[42:52, 0]
    result = fastgd.fit_groups(X, y, keys, sample_weight=keys != "weightless")
    assert result.summary()["status"].tolist() == ["rank deficient", "ok", "too few rows", "rank deficient", "no rows"]
    assert result.summary()["rank"].tolist() == [1, 2, 1, 1, 0]
    assert_each_equals_fit(result, X[:52], y[:52], keys[:52])
    with pytest.warns(UserWarning, match="the group new is unseen"):
        assert np.isnan(result.predict(X[:3], ["fine", "new", "weightless"])).tolist() == [False, True, True]


def test_keys_in_several_columns_of_any_type(rng, tmp_path):
    X, y, _ = problem(300, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(
        shop=rng.choice(["x", "y"], 300), day=rng.choice([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], 300)
    )
    frame["hour"] = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(2, size=300), "h")
    frame["month"], frame["band"] = pd.Period("2020-01", "M"), pd.cut(np.ones(300), [0, 2])
    names = ["shop", "day", "hour", "month", "band"]
    result = fastgd.fit_groups(frame, y, names)
    assert (result.coef.index.names, result.coef.shape) == (names, (8, 2))
    for key, part in frame.groupby(names):
        assert_allclose(result.coef.loc[key], fastgd.fit(part[["a", "b"]], y[part.index]).coef)
    result.save(tmp_path / "groups.json")
    loaded = fastgd.load(tmp_path / "groups.json")
    assert_array_equal(loaded.predict(frame[["b", "a"]], frame[names[::-1]]), result.predict(frame, names))


def test_groups_of_one_class_and_bad_input():
    X, y, _ = problem(300, 2, "poisson")
    keys = np.arange(300) % 3
    with pytest.warns(fastgd.ConvergenceWarning, match="1 of 3 groups"):
        assert fastgd.fit_groups(X, (y > 0) & (keys > 0), keys, loss="log_loss").summary()["status"].tolist() == [
            "one class",
            "ok",
            "ok",
        ]
    with pytest.raises(ValueError, match="missing key in row 0"):
        fastgd.fit_groups(X, y, np.where(keys, keys, np.nan))
    X[250, 1] = np.nan
    with pytest.raises(ValueError, match="column 1 .* row 250"):
        fastgd.fit_groups(X, y, keys)


@pytest.mark.parametrize("keys", [[-100, 3, 100], [0, 1, 7], [-(2**63), 0, 2**63 - 1]])
def test_integer_keys_keep_their_values_and_type(keys):
    X, y, _ = problem(300, 2)
    keys = np.array(keys, np.int8 if keys[0] > -128 else np.int64)
    groups = keys[::-1][np.arange(300) % 3]
    coef = fastgd.fit_groups(X, y, groups).coef
    assert (coef.index.tolist(), coef.index.dtype) == (keys.tolist(), keys.dtype)
    assert_allclose(coef, [fastgd.fit(X[groups == key], y[groups == key]).coef for key in keys])


@pytest.mark.parametrize("kind", ["squared_error", "huber", "poisson", "binary", "softmax"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": 0.05, "standardize": True, "sample_weight": np.arange(900) % 4},
        {"alpha": 0.03, "l1_ratio": 0.7, "penalty_factor": [1, 0, 2]},
        {"bounds": (0, [1, 1, 0.1]), "fit_intercept": False},
    ],
)
def test_every_smooth_loss_and_penalty_is_compiled(kind, options, monkeypatch):
    X, y, loss = problem(900, 3, kind)
    X, keys = X * [1, 100, 1] + [0, 0, 3], np.arange(900) % 5
    with monkeypatch.context() as patch:
        patch.delattr("fastgd.api.groups.fit_source")
        result = fastgd.fit_groups(X, y, keys, **loss, **options)
    for key in range(5):
        own = {name: value[keys == key] if name == "sample_weight" else value for name, value in options.items()}
        one = fastgd.fit(X[keys == key], y[keys == key], tol=1e-11, **loss, **own)
        predict = "predict" if one.classes is None else "predict_proba"  # softmax's coefficients need not be unique
        assert_allclose(getattr(result, predict)(X, np.full(900, key)), getattr(one, predict)(X), rtol=1e-8, atol=1e-8)


def test_hard_groups_get_what_fit_gives():
    X, y, loss = problem(500, 2, "binary")
    keys = np.repeat(["collinear", "fine", "partly separable", "separable", "wild"], 100)
    X[:100, 1], y[300:400] = 3 * X[:100, 0], X[300:400, 0] > 0
    X[200:300, 1] = (y[200:300] == 1) & (np.arange(100) < 20)
    X[400, 0], y[400] = 1e15 * np.sign(fastgd.fit(X[401:], y[401:], **loss).coef[0]), 1
    with pytest.warns(fastgd.ConvergenceWarning, match="2 of 5 groups"):
        result = fastgd.fit_groups(X, y, keys, **loss)
    assert result.summary()["status"].tolist() == ["rank deficient", "ok", "not converged", "not converged", "ok"]
    assert_array_equal(result.predict(X[300:400], keys[300:400]), y[300:400])
    for own in slice(100), slice(400, 500):
        assert_allclose(result.coef.loc[keys[own][0]], fastgd.fit(X[own], y[own], **loss).coef, rtol=1e-7)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("squared_error", {}),
        ("squared_error", {"weight_type": "frequency", "fit_intercept": False}),
        ("squared_error", {"cov_type": "HC1"}),
        ("poisson", {"offset": np.arange(300) % 3 / 4}),
        ("binary", {"weight_type": "frequency"}),
        ("binary", {"cov_type": "HC1"}),
    ],
)
def test_standard_errors_are_those_of_fit(kind, options, tmp_path):
    X, y, loss = problem(300, 3, kind)
    keys, options = np.arange(300) // 100, options | loss | {"sample_weight": np.arange(300) % 4}
    X[:100, 2], X[100:200, 2] = 1.5 * X[:100, 1], 0.0
    fastgd.fit_groups(X, y, keys, **options).save(tmp_path / "groups.json")
    errors = fastgd.load(tmp_path / "groups.json").std_err
    assert errors.isna().sum(axis=1).tolist() == [2, 1, 0]
    for key in range(3):
        own = {name: value[keys == key] if np.ndim(value) else value for name, value in options.items()}
        assert_allclose(
            errors.loc[key], fastgd.fit(X[keys == key], y[keys == key], **own).summary()["std_err"][:3], rtol=1e-6
        )


def test_a_loss_without_errors_gets_none_in_groups(rng):
    X, y = rng.normal(size=(200, 2)), rng.integers(0, 2, 200)
    assert np.isnan(fastgd.fit_groups(X, y, np.arange(200) % 2, loss="squared_hinge").std_err.to_numpy()).all()
