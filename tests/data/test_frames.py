"""DataFrames."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support import assert_same

import fastgd


def table(n=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"size": rng.random(n), "town": rng.choice(["Oslo", "Köln", "東京"], n), "new": rng.random(n) < 0.5}
    )
    X["rooms"] = pd.array(rng.integers(1, 6, n), "Int64")
    X["grade"] = pd.Categorical(rng.choice([3, 1], n), [3, 2, 1])
    return X, (2 * X["size"] + (X["town"] == "Oslo") + rng.standard_normal(n)).rename("price")


@pytest.mark.parametrize("n", [200, 20_000])
def test_columns_of_every_kind(n):
    X, y = table(n)
    result = fastgd.fit(X, y)
    assert result.feature_names == ["size", "town[Oslo]", "town[東京]", "new", "rooms", "grade[1]"]
    dummies = np.column_stack(
        [X["size"], X["town"] == "Oslo", X["town"] == "東京", X["new"], X["rooms"], X["grade"] == 1]
    ).astype(float)
    assert_same(result, fastgd.reference.fit(dummies, y))
    assert_allclose(result.predict(X[X.columns[::-1]].assign(extra="x")), dummies @ result.coef + result.intercept)
    assert len(fastgd.fit(X[["town"]], y, fit_intercept=False).coef) == 3


def test_thousands_of_levels_are_fitted(rng):
    X = pd.DataFrame({"shop": pd.Categorical(rng.integers(3000, size=30_000)), "x": rng.random(30_000)})
    y = np.sin(X["shop"].to_numpy(float)) + X["x"]
    assert_allclose(fastgd.fit(X, y).predict(X), y, atol=1e-6)


def test_polars():
    X, y = table()
    X = X[["size", "town", "new"]]
    frame = pl.DataFrame({name: X[name].tolist() for name in X})
    result = fastgd.fit(frame, pl.Series(y.to_numpy()))
    assert_same(result, fastgd.fit(X, y))
    assert_allclose(result.predict(frame.with_columns(pl.col("town").cast(pl.Categorical))), result.predict(X))


def test_targets_and_weights_match_by_label():
    X, y = table()
    X, y = X.set_axis(X.index + 1000), y.set_axis(y.index + 1000)
    weights = X["size"] + 1
    assert_same(
        fastgd.fit(X, y[::-1], sample_weight=weights.sample(frac=1, random_state=0)),
        fastgd.fit(X, y, sample_weight=weights),
    )
    with pytest.raises(ValueError, match="index labels of y"):
        fastgd.fit(X, y.set_axis(y.index + 1))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([str(k % 7) if k % 50 else "?" for k in range(200)], "'bad' .*'\\?'.*to_numeric"),
        ([f"name {k}" for k in range(200)], "'bad' .*200 distinct"),
        (pd.date_range("2020-01-01", periods=200), "'bad' .*dates"),
        (["2020-01-01", "2020-02-01"] * 100, "'bad' .*dates"),
        (["a", None] * 100, "'bad' has a missing value .* row 1"),
        ([1.0, np.nan] * 100, "'bad' has a missing value .* row 1"),
    ],
)
def test_unusable_columns_are_named(column, message):
    X, y = table()
    with pytest.raises(ValueError, match=message):
        fastgd.fit(X.assign(bad=column), y)


def test_dropped_rows_are_counted_and_take_their_levels_with_them():
    X, y = table()
    X.loc[0, ["size", "town"]], X.loc[1, "rooms"] = [np.nan, "Accra"], pd.NA
    result = fastgd.fit(X, y, missing="drop")
    assert_same(result, fastgd.fit(X[2:], y[2:]))
    assert "2 dropped" in str(result)


def test_incomplete_rows_get_missing_predictions_under_one_warning():
    X, y = table()
    new = X[:4].copy()
    new.loc[0, "size"], new.loc[1, "town"] = np.nan, "Lima"
    for result in fastgd.fit(X, y), fastgd.fit(X, np.where(y > 1, "dear", "cheap"), loss="log_loss"):
        with pytest.warns(
            UserWarning, match="1 of 4 .*'size' has a missing.*'town' has the unseen level 'Lima'"
        ) as caught:
            assert pd.isna(result.predict(new)).tolist() == [True, False, False, False]
        assert len(caught) == 1
        with pytest.raises(ValueError, match="lacks the column 'town'"):
            result.predict(new.drop(columns="town"))


def test_a_series_labelled_by_the_columns_is_one_row():
    table = pd.DataFrame({"size": [1, 2, 3, 5.0, 4], "kind": list("ababb"), "y": [1, 2, 3, 4, 9]})
    result = fastgd.fit(table[["size", "kind"]], table["y"])
    assert_allclose(result.predict(table.iloc[3]), result.predict(table)[[3]])
