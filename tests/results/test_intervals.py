"""Intervals for predictions, and scores."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from results.test_errors import with_ones
from support import problem

import fastgd


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}])
def test_least_squares_matches_statsmodels(options):
    X, y, _ = problem(60, 20)
    theirs = sm.OLS(y, with_ones(X)).fit(use_t=True, **options).get_prediction().summary_frame(0.1)
    result = fastgd.fit(X, y, **options)
    assert_allclose(result.predict_interval(X, 0.9), theirs[["mean", "mean_ci_lower", "mean_ci_upper"]])
    assert_allclose(result.predict_interval(X, 0.9, "observation"), theirs[["mean", "obs_ci_lower", "obs_ci_upper"]])


@pytest.mark.parametrize(("kind", "family"), [("poisson", sm.families.Poisson), ("binary", sm.families.Binomial)])
def test_glms_with_an_offset_match_statsmodels(kind, family, rng):
    X, y, loss = problem(80, 2, kind)
    offset = rng.normal(0, 0.3, 80)
    theirs = sm.GLM(y, with_ones(X), family(), offset=offset).fit(tol=1e-13)
    expected = theirs.get_prediction(with_ones(X), offset=offset).summary_frame()
    result = fastgd.fit(X, y, offset=offset, dispersion=1, **loss)
    assert_allclose(result.predict_interval(X, offset=offset), expected.drop(columns="mean_se"), rtol=1e-6)
    assert_allclose(result.decision_function(X, offset=offset), with_ones(X) @ theirs.params + offset, atol=1e-7)
    assert result.summary().attrs["null_deviance"] == pytest.approx(theirs.null_deviance, rel=1e-7)


def test_a_timestamp_costs_no_digits():
    X, y, _ = problem(60, 1)
    X = np.round(100 * X)
    for options in {}, {"cov_type": "HC1"}:
        far, near = (fastgd.fit(X + shift, y, **options).predict_interval(X + shift) for shift in (1.7e9, 0))
        assert_allclose(far, near, rtol=1e-6)


def test_the_scale_of_weights_changes_no_interval(rng):
    X, y, _ = problem(60, 2)
    weights = rng.uniform(1, 3, 60)
    light, heavy = (fastgd.fit(X, y, sample_weight=scale * weights) for scale in (1, 1000))
    assert_allclose(light.predict_interval(X, kind="observation"), heavy.predict_interval(X, kind="observation"))


@pytest.mark.parametrize("n", [60, 12_000])
def test_only_rows_that_keep_a_dependence_get_an_interval(n):
    X, y, _ = problem(n, 1)
    X = pd.DataFrame({"x": X[:, 0], "g": list("abc") * (n // 3), "size": [1.0, 4.0, 9.0] * (n // 3)})
    new = X[:3].assign(size=[1.0, 4.0, 10.0]).set_axis(list("pqr"))
    with pytest.warns(UserWarning, match="1 of 3 intervals are missing"):
        found = fastgd.fit(X, y).predict_interval(new)
    assert_allclose(found[:2], fastgd.fit(X[["x", "g"]], y).predict_interval(new)[:2])
    assert found.loc["r"].isna().tolist() == [False, True, True]


def test_several_targets():
    X, y, _ = problem(40, 2)
    Y = pd.DataFrame({"a": y, "b": y**2})
    assert_allclose(fastgd.fit(X, Y).predict_interval(X)["b"], fastgd.fit(X, y**2).predict_interval(X))


@pytest.mark.parametrize(
    ("kind", "options", "request_", "message"),
    [
        ("squared_error", {"alpha": 1}, {}, "penalised"),
        ("softmax", {}, {}, "more than two classes"),
        ("poisson", {}, {"kind": "observation"}, "use 'mean'"),
        ("squared_error", {}, {"kind": "both"}, "'mean' or 'observation'"),
        ("squared_error", {}, {"level": 95}, "between 0 and 1"),
    ],
)
def test_intervals_that_cannot_be_given(kind, options, request_, message):
    X, y, loss = problem(60, 2, kind)
    with pytest.raises(ValueError, match=message):
        fastgd.fit(X, y, **loss, **options).predict_interval(X, **request_)


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(60) % 9}, {"loss": "poisson"}, {"alpha": "cv"}])
def test_all_of_it_survives_saving(options, tmp_path):
    X, y, _ = problem(60, 3, "poisson")
    X = X[:, [0, 1, 2, 2]]
    result = fastgd.fit(X, y, **options)
    result.save(tmp_path / "model.json")
    for again in fastgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result)):
        assert (again.aliased, again.alpha, str(again.summary())) == (
            result.aliased,
            result.alpha,
            str(result.summary()),
        )
        assert again.summary().attrs == result.summary().attrs
        if result.cv is None:
            assert_array_equal(again.cov, result.cov)
            assert_array_equal(again.predict_interval(X), result.predict_interval(X))
        else:
            pd.testing.assert_frame_equal(again.cv, result.cv)


@pytest.mark.parametrize(("limit", "is_kept"), [(4, True), (3, False)])
def test_a_large_covariance_is_not_saved(limit, is_kept, monkeypatch):
    monkeypatch.setattr("fastgd.results.storage.inference.MOST_COVERED", limit)
    result = fastgd.fit(*problem(60, 3)[:2])
    again = pickle.loads(pickle.dumps(result))
    assert (again.cov is not None) == is_kept
    assert_array_equal(again.summary(), result.summary())
