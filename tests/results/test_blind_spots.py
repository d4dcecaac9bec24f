"""Where residuals say nothing of a coefficient, its error must not pass for certainty."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fastgd


@pytest.fixture(params=[(200, 0), (20_000, 0), (20_000, 2000)], ids=["small", "codes", "years"])
def table(request, rng):
    n, origin = request.param
    X = pd.DataFrame({"x": rng.normal(origin, size=n), "town": rng.choice(list("bcdef"), n)})
    return X, X["x"] - origin + rng.normal(size=n)


@pytest.mark.parametrize("level", ["a", "z"])
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3", "cluster"])
def test_a_level_of_one_row_is_as_uncertain_as_one_row(table, kind, level):
    X, y = table
    X.loc[0, "town"] = level
    options = {"cluster": np.arange(len(y)) % 50} if kind == "cluster" else {"cov_type": kind}
    result = fastgd.fit(X, y, **options)
    assert 0.8 < result.summary().loc["town[z]" if level == "z" else "town[b]", "std_err"] < 1.6
    interval = result.predict_interval(X[:1]).iloc[0]
    assert 3 < interval["high"] - interval["low"] < 6.5
    if kind == "HC1":
        matrix = sm.add_constant(pd.get_dummies(X, drop_first=True, dtype=float))
        expected = sm.OLS(y, matrix).fit(cov_type="HC1").bse["x"]
        assert result.summary().loc["x", "std_err"] == pytest.approx(expected, rel=1e-7)


def test_levels_within_clusters_get_no_errors(table, tmp_path):
    X, y = table
    fastgd.fit(X, y, cluster=X["town"]).save(tmp_path / "model.json")
    result = fastgd.load(tmp_path / "model.json")
    assert result.summary()["std_err"].dropna().index.tolist() == ["x"]
    assert "within one cluster" in str(result.summary())
    with pytest.raises(ValueError, match="within one cluster"):
        result.predict_interval(X)


def test_an_unseen_level_gets_a_prediction_but_no_interval(table):
    result = fastgd.fit(*table)
    with pytest.warns(UserWarning, match="unseen level"):
        intervals = result.predict_interval(pd.DataFrame({"x": [0.0, 0.0], "town": ["b", "new"]}))
    assert intervals.notna().to_numpy().tolist() == [[True, True, True], [True, False, False]]


def test_a_separated_column_is_named_beside_separated_levels(table):
    X, y = table
    X.loc[:3, "town"], X.loc[4:9, "x"] = "z", np.nan
    with pytest.warns(fastgd.ConvergenceWarning, match=r"by x\[missing\], town\[z\],"):
        fastgd.fit(X, (y > 0) & (X.index > 9), loss="log_loss", missing="fill")
