"""Classical standard errors: weights, dispersion and the statistics of a fit."""

import gc
import weakref

import dask.array as da
import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from support import problem

import fastgd

STEPS = np.arange(8.0)
LINE = np.array([1, 3, 2, 5, 4, 7, 5, 8.0])
WEIGHTS = np.array([1, 2, 3, 4, 4, 3, 2, 1.0])
COUNTS = np.array([10, 300, 20, 500, 40, 700, 50, 800.0])


def in_chunks(X, y, sample_weight=None, **options):
    parts = [X, y] if sample_weight is None else [X, y, sample_weight]
    return fastgd.fit_stream([tuple(part[start::3] for part in parts) for start in range(3)], **options)


def by_dask(X, y, **options):
    return fastgd.fit(da.from_array(X, (len(X) // 2, -1)), y, **options)


ROUTES = {
    "dense": fastgd.fit,
    "sparse": lambda X, y, **options: fastgd.fit(sparse.csr_array(X), y, **options),
    "stream": in_chunks,
    "dask": by_dask,
    "lbfgs": lambda X, y, **options: fastgd.fit(X, y, solver="lbfgs", **options),
    "gd": lambda X, y, **options: fastgd.fit(X, y, solver="gd", **options),
}


def with_ones(X):
    return sm.add_constant(X, prepend=False)


def table_of(theirs):
    return np.column_stack([theirs.params, theirs.bse, theirs.tvalues, theirs.pvalues, theirs.conf_int()])


_LOG = sm.families.links.Log()
GLMS = {
    "poisson": ({}, sm.families.Poisson(), "X2"),
    "gamma": ({}, sm.families.Gamma(_LOG), "X2"),
    "tweedie": ({"power": 1.3}, sm.families.Tweedie(_LOG, var_power=1.3), "X2"),
    "negative_binomial": ({"theta": 2.0}, sm.families.NegativeBinomial(alpha=0.5), 1.0),
    "log_loss": ({}, sm.families.Binomial(), 1.0),
}


def glm_data(loss):
    X, y, _ = problem(120, 3, "binary" if loss == "log_loss" else "poisson")
    return X * [1, 100, 1] + [0, 0, 50], y + 0.5 if loss == "gamma" else y


def slope_error(result):
    return result.summary()["std_err"].iloc[0]


@pytest.mark.parametrize("route", ROUTES)
def test_the_scale_of_relative_weights_changes_nothing(route):
    fit = ROUTES[route]
    for scale in 1, 1000, 0.05, 0.4:  # the last sums to the number of rows
        assert slope_error(fit(STEPS[:, None], LINE, sample_weight=scale * WEIGHTS)) == pytest.approx(
            0.238916, abs=1e-6
        )
    repeated = fit(STEPS[:, None], LINE, sample_weight=WEIGHTS, weight_type="frequency")
    assert slope_error(repeated) == pytest.approx(0.137938, abs=1e-6)


@pytest.mark.parametrize("route", ROUTES)
def test_overdispersed_counts_get_honest_errors(route):
    honest, textbook = (ROUTES[route](STEPS[:, None], COUNTS, loss="poisson", dispersion=d) for d in (None, 1))
    assert slope_error(honest) == pytest.approx(0.1626, abs=5e-5)
    assert slope_error(textbook) == pytest.approx(0.0097, abs=5e-5)
    assert ("t" in honest.summary(), "z" in textbook.summary()) == (True, True)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("route", ["dense", "stream"])
def test_weighted_least_squares_matches_statsmodels(route, intercept, rng):
    X, y, _ = problem(90, 3)
    weights = rng.uniform(0.1, 5, 90)
    theirs = sm.WLS(y, with_ones(X) if intercept else X, weights).fit()
    result = ROUTES[route](X, y, sample_weight=weights, fit_intercept=intercept)
    summary = result.summary()
    assert_allclose(summary, table_of(theirs), rtol=1e-8)
    assert_allclose(result.summary(level=0.8)[["ci_low", "ci_high"]], theirs.conf_int(0.2), rtol=1e-9)
    assert_allclose(result.cov, theirs.cov_params(), rtol=1e-8)
    names = {"r_squared": "rsquared", "adj_r_squared": "rsquared_adj", "f_statistic": "fvalue", "f_p_value": "f_pvalue"}
    names |= {"dispersion": "scale", "df_resid": "df_resid", "deviance": "ssr", "log_likelihood": "llf"}
    for ours, name in (names | {"aic": "aic", "bic": "bic"}).items():
        assert summary.attrs[ours] == pytest.approx(getattr(theirs, name), rel=1e-8), ours


@pytest.mark.parametrize("loss", GLMS)
def test_each_glm_matches_statsmodels_under_frequencies(loss, rng):
    (X, y), (options, family, scale), counts = glm_data(loss), GLMS[loss], rng.integers(0, 4, 120)
    model = sm.GLM(y.repeat(counts), with_ones(X).repeat(counts, axis=0), family)
    theirs = model.fit(tol=1e-13, scale=scale, use_t=scale == "X2")
    summary = fastgd.fit(X, y, loss=loss, sample_weight=counts, weight_type="frequency", **options).summary()
    assert_allclose(summary, table_of(theirs), rtol=2e-5)
    for ours, name in {"dispersion": "scale", "deviance": "deviance", "null_deviance": "null_deviance"}.items():
        assert summary.attrs[ours] == pytest.approx(getattr(theirs, name), rel=1e-6), ours
    if loss == "tweedie":
        assert "aic" not in summary.attrs
    else:
        likelihood = theirs.llf if loss == "gamma" else model.loglike(theirs.params, 1.0)
        assert summary.attrs["log_likelihood"] == pytest.approx(likelihood, rel=1e-7)
        assert summary.attrs["bic"] == pytest.approx(4 * np.log(counts.sum()) - 2 * likelihood, rel=1e-7)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "negative_binomial"])
def test_relative_weights_are_precisions(loss, rng):
    (X, y), (options, family, _), weights = glm_data(loss), GLMS[loss], rng.uniform(0.2, 3, 120)
    theirs = sm.GLM(y, with_ones(X), family, var_weights=weights).fit(tol=1e-13, scale="X2", use_t=True)
    for scale in 1, 300:
        summary = fastgd.fit(X, y, loss=loss, sample_weight=scale * weights, **options).summary()
        assert_allclose(summary, table_of(theirs), rtol=2e-5)
        if loss == "gamma":
            assert summary.attrs["log_likelihood"] == pytest.approx(theirs.llf, rel=1e-6)


@pytest.mark.parametrize("loss", ["log_loss", "negative_binomial"])
def test_equal_relative_weights_are_no_weights(loss):
    (X, y), options = glm_data(loss), GLMS[loss][0]
    weighted = fastgd.fit(X, y, loss=loss, sample_weight=np.full(120, 0.3), **options).summary()
    assert_allclose(weighted, fastgd.fit(X, y, loss=loss, **options).summary(), rtol=1e-6)
    assert (weighted.attrs["cov_type"], weighted.attrs["dispersion"]) == ("classical", 1)


def test_a_fixed_dispersion_takes_the_weights_as_given(rng):
    X, y, _ = problem(40, 2)
    weights = rng.uniform(1, 9, 40)
    result = fastgd.fit(X, y, sample_weight=weights, dispersion=2.0)
    assert_allclose(result.cov, 2 * np.linalg.inv(with_ones(X).T * weights @ with_ones(X)))
    assert "z" in result.summary()


def test_binomial_weights_are_trials(rng):
    X, trials = rng.standard_normal((60, 2)), rng.integers(1, 30, 60)
    hits = rng.binomial(trials, 1 / (1 + np.exp(-X[:, 0])))
    model = sm.GLM(np.column_stack([hits, trials - hits]), with_ones(X), sm.families.Binomial())
    theirs = model.fit(tol=1e-13)
    textbook = fastgd.fit(X, hits / trials, loss="binomial", sample_weight=trials, dispersion=1).summary()
    assert_allclose(textbook, table_of(theirs), rtol=1e-5)
    assert textbook.attrs["aic"] == pytest.approx(theirs.aic)
    quasi = fastgd.fit(X, hits / trials, loss="binomial", sample_weight=trials).summary()
    assert_allclose(quasi["std_err"], theirs.bse * np.sqrt(theirs.pearson_chi2 / 57), rtol=1e-6)


def test_an_estimated_theta_counts_as_a_parameter(rng):
    X = rng.standard_normal((300, 2))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + X[:, 0] / 2)))
    theirs = sm.NegativeBinomial(y, with_ones(X)).fit(method="newton", start_params=[0.5, 0, 1, 0.5], disp=False)
    result = fastgd.fit(X, y, loss="negative_binomial")
    assert result.theta == pytest.approx(1 / theirs.params[-1], rel=1e-5)
    assert result.summary().attrs["aic"] == pytest.approx(theirs.aic, rel=1e-8)


def test_many_counts_are_tallied_without_loss(rng):
    X, y, loss = problem(20_000, 1, "poisson")
    theirs = sm.GLM(y, with_ones(X), sm.families.Poisson()).fit()
    attrs = fastgd.fit(X, y, **loss).summary().attrs
    assert (attrs["log_likelihood"], attrs["null_deviance"]) == pytest.approx((theirs.llf, theirs.null_deviance))


@pytest.mark.parametrize("route", ["dense", "stream"])
def test_softmax_is_taken_against_the_first_class(route):
    X, y, loss = problem(200, 2, "softmax")
    theirs = sm.MNLogit(y, with_ones(X)).fit(disp=False, tol=1e-12)
    result = ROUTES[route](X, y, **loss)
    summary = result.summary()
    assert summary.index.get_level_values(0).unique().tolist() == ["1", "2"]
    assert_allclose(summary[["coef", "std_err"]].T, [theirs.params.T.ravel(), theirs.bse.T.ravel()], rtol=1e-6)
    assert_allclose(result.cov, theirs.cov_params(), rtol=1e-5)
    assert (summary.attrs["aic"], summary.attrs["null_deviance"]) == pytest.approx((theirs.aic, -2 * theirs.llnull))
    assert "reference class, 0" in str(summary)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_each_of_several_targets_has_its_own_errors(loss):
    X, y, _ = problem(80, 2, "poisson")
    Y = np.column_stack([y, y[::-1] ** 2])
    for options in {}, {"cov_type": "HC1"}:
        both = fastgd.fit(X, Y, loss=loss, **options)
        for target in range(2):
            alone = fastgd.fit(X, Y[:, target], loss=loss, **options)
            assert_allclose(both.summary().loc[f"y{target}"], alone.summary(), rtol=1e-6)
            assert_allclose(both.cov[target], alone.cov, rtol=1e-6)
            assert both.summary().attrs["aic"][target] == pytest.approx(alone.summary().attrs["aic"])


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
def test_sgd_is_summarised_at_the_optimum(kind):
    X, y, loss = problem(5000, 4, kind)
    exact = fastgd.fit(X, y, **loss).summary()
    rough = fastgd.fit(X, y, solver="sgd", tol=0.1, random_state=0, **loss)
    assert_allclose(rough.summary()["std_err"], exact["std_err"], rtol=1e-4)
    assert (np.abs(rough.summary()["coef"] - exact["coef"]) < 0.15 * exact["std_err"]).all()
    is_moved = not np.array_equal(rough.summary()["coef"].iloc[:-1], rough.coef)
    assert ("stopped short" in str(rough.summary())) == is_moved


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"alpha": 0.1}, "penalised"),
        ({"alpha": 0.1, "cov_type": "HC1"}, "penalised"),
        ({"learning_rate": 0.01, "max_iter": 2, "tol": None}, "converge"),
    ],
)
def test_misleading_errors_are_withheld(options, reason):
    result = fastgd.fit(*problem(50, 2)[:2], **options)
    assert result.summary()["std_err"].isna().all()
    assert result.cov is None
    assert reason in result.summary().attrs["withheld"]


def test_an_exact_fit_has_no_freedom():
    summary = fastgd.fit([[0.0], [1.0]], [1.0, 3.0]).summary()
    assert "no more rows" in summary.attrs["withheld"]
    assert_allclose(summary["coef"], [2, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dispersion": 0}, "positive"),
        ({"weight_type": "analytic"}, "'relative', 'frequency'"),
        ({"cov_type": "HC1", "dispersion": 1}, "only classical"),
        ({"cov_type": "HC3", "cluster": np.arange(50)}, "cluster cannot"),
        ({"cov_type": "classical", "cluster": np.arange(50)}, "cluster cannot"),
        ({"cov_type": "classical", "loss": "huber"}, "do not hold"),
    ],
)
def test_options_that_cannot_be_honoured(options, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit(*problem(50, 2)[:2], **options)


def test_several_labels_a_row():
    X, y, loss = problem(80, 2, "binary")
    Y = np.column_stack([y, np.arange(80) % 3 == 0])
    both, alone = fastgd.GDClassifier(alpha=0).fit(X, Y).result_, fastgd.fit(X, Y[:, 1], **loss)
    assert_allclose(both.summary().loc["y1"], alone.summary(), rtol=1e-6)
    assert_allclose(both.predict_interval(X)["y1"], alone.predict_interval(X), rtol=1e-6)
    assert both.summary().attrs["null_deviance"][1] == pytest.approx(alone.summary().attrs["null_deviance"])
    assert str(both).splitlines()[1].startswith("log-odds(y1) = ")


@pytest.mark.parametrize("options", [{}, {"loss": "poisson"}, {"cov_type": "HC1"}])
def test_errors_that_are_put_off_hold_no_rows(options):
    X, y, _ = problem(60, 2, "poisson")
    expected, result = fastgd.fit(X.copy(), y, **options).summary(), fastgd.fit(X, y, **options)
    watcher = weakref.ref(X)
    del X
    gc.collect()
    assert watcher() is None
    assert result.summary().equals(expected)


def test_each_label_keeps_its_own_intercept_under_a_lasso():
    X, y, _ = problem(80, 2, "binary")
    Y, model = np.column_stack([y, np.arange(80) % 9 == 0]), fastgd.GDClassifier(alpha=0.01, l1_ratio=1)
    both = model.fit(X, Y).intercept_
    assert both[1] == pytest.approx(model.fit(X, Y[:, 1]).intercept_[0], rel=1e-6)
