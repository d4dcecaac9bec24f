"""Robust and clustered errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from results.test_errors import GLMS, ROUTES, glm_data, table_of, with_ones
from support import problem

import fastgd


def sandwich(X, slopes, curvatures, keys=None):
    """With no correction for a small sample."""
    Z = with_ones(X)
    gradients = pd.DataFrame(Z * slopes[:, None]).groupby(np.arange(len(Z)) if keys is None else keys).sum().to_numpy()
    bread = np.linalg.inv(Z.T * curvatures @ Z)
    return bread @ gradients.T @ gradients @ bread


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
def test_least_squares_matches_statsmodels(cov_type, route, rng):
    X, y, _ = problem(101, 3)
    X, weights = X + [0, 0, 50], rng.uniform(0.2, 3, 101)
    theirs = sm.WLS(y, with_ones(X), weights).fit(cov_type=cov_type, use_t=True)
    summary = ROUTES[route](X, y, sample_weight=weights, cov_type=cov_type).summary()
    assert_allclose(summary, table_of(theirs), rtol=1e-5)
    assert (summary.attrs["f_statistic"], summary.attrs["f_p_value"]) == pytest.approx(
        (theirs.fvalue, theirs.f_pvalue), 1e-4
    )
    assert summary.attrs["cov_type"] == cov_type


@pytest.mark.parametrize("kind", ["squared_error", "binary", "huber"])
@pytest.mark.parametrize("cov_type", ["HC1", "HC3"])
def test_a_frequency_is_that_many_rows(cov_type, kind, rng):
    X, y, loss = problem(80, 2, kind)
    counts = rng.integers(0, 4, 80)
    weighted = fastgd.fit(X, y, sample_weight=counts, weight_type="frequency", cov_type=cov_type, **loss)
    repeated = fastgd.fit(X.repeat(counts, axis=0), y.repeat(counts), cov_type=cov_type, **loss)
    assert_allclose(weighted.summary(), repeated.summary(), rtol=1e-5)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "log_loss"])
def test_each_glm_matches_statsmodels(loss):
    (X, y), (options, family, _) = glm_data(loss), GLMS[loss]
    theirs = sm.GLM(y, with_ones(X), family).fit(tol=1e-13, cov_type="HC0")
    assert_allclose(fastgd.fit(X, y, loss=loss, cov_type="HC0", **options).summary(), table_of(theirs), rtol=2e-5)


def test_weighted_labels_get_a_sandwich(rng):
    X, y, loss = problem(150, 2, "binary")
    weights = rng.uniform(0.2, 3, 150)
    result = fastgd.fit(X, y, sample_weight=weights, **loss)
    chance = result.predict_proba(X)[:, 1]
    expected = sandwich(X, weights * (chance - y), weights * chance * (1 - chance)) * 150 / 147
    assert_allclose(result.cov, expected, rtol=1e-6)
    assert result.summary().attrs["cov_type"] == "HC1"


@pytest.mark.parametrize(("n", "tolerance"), [(200, 1e-6), (20_001, 1e-3)])
def test_huber_gets_a_sandwich(n, tolerance):
    X, y, loss = problem(n, 1, "huber")
    result = fastgd.fit(X, y, **loss)
    residuals = y - result.predict(X)
    expected = sandwich(X, residuals.clip(-0.8, 0.8), abs(residuals) <= 0.8) * n / (n - 2)
    assert_allclose(result.cov, expected, atol=tolerance * expected.max())


def test_softmax():
    X, y, loss = problem(200, 2, "softmax")
    theirs = sm.MNLogit(y, with_ones(X)).fit(disp=False, tol=1e-12, cov_type="HC0")
    assert_allclose(fastgd.fit(X, y, cov_type="HC0", **loss).cov, theirs.cov_params(), rtol=1e-5)
    with pytest.raises(ValueError, match="leverages.*'HC1'"):
        fastgd.fit(X, y, cov_type="HC3", **loss)


def test_a_row_with_a_column_to_itself_adds_nothing():
    X, y, _ = problem(40, 2)
    result = fastgd.fit(np.column_stack([X, np.arange(40) == 0]), y, cov_type="HC3")
    assert_allclose(result.cov[:2, :2], fastgd.fit(X[1:], y[1:], cov_type="HC3").cov[:2, :2])


def test_one_pass_is_not_enough():
    X, y, _ = problem(40, 2)
    with pytest.raises(ValueError, match="afresh"):
        fastgd.fit_stream(iter([(X, y)]), cov_type="HC1")


@pytest.mark.parametrize("route", ["dense", "sparse", "dask", "lbfgs"])
@pytest.mark.parametrize("ways", [1, 2])
def test_clusters_match_statsmodels(ways, route, rng):
    X, y, _ = problem(403, 2)
    keys = np.column_stack([rng.integers(-5, 20, 403), rng.integers(0, 25, 403) * 10**12])
    X, y, weights = X + np.sin(keys), y + np.cos(keys).sum(axis=1), rng.uniform(0.2, 3, 403)
    weights[keys[:, 0] == 3] = 0.0
    kept = weights > 0
    cells = pd.MultiIndex.from_arrays(keys[kept].T).factorize()[0]
    model = sm.WLS(y[kept], with_ones(X[kept]), weights[kept])

    def theirs(groups, **options):
        return model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(groups)[0], **options}, use_t=True)

    result = ROUTES[route](X, y, sample_weight=weights, cluster=keys if ways == 2 else keys[:, 0])
    if ways == 1:
        assert_allclose(result.summary(), table_of(theirs(keys[kept, 0])), rtol=1e-5)
    else:
        first, second, both = (theirs(k, use_correction=False).cov_params() for k in (*keys[kept].T, cells))
        assert_allclose(result.cov, (first + second - both) * 24 / 23 * (kept.sum() - 1) / (kept.sum() - 3), rtol=1e-5)
    assert result.summary().attrs["n_clusters"] == [24, [24, 25]][ways - 1]
    assert "only 24 clusters" in str(result.summary())


def test_two_way_errors_have_no_negative_variance():
    X, y, _ = problem(36, 6)
    keys, Z = np.transpose(np.divmod(np.arange(36), 6)), with_ones(X)
    result = fastgd.fit(X, y, cluster=keys)
    parts = [sandwich(X, y - result.predict(X), 1.0, way) for way in (*keys.T, None)]
    values, vectors = np.linalg.eigh(parts[0] + parts[1] - parts[2])
    assert values[0] < 0
    assert_allclose(result.cov, vectors * values.clip(0) @ vectors.T * 6 / 5 * 35 / (36 - Z.shape[1]), atol=1e-12)


@pytest.mark.parametrize("kind", ["poisson", "softmax"])
def test_clusters_of_one_row_give_hc1(kind):
    X, y, loss = problem(150, 2, kind)
    assert_allclose(fastgd.fit(X, y, cluster=np.arange(150), **loss).cov, fastgd.fit(X, y, cov_type="HC1", **loss).cov)


@pytest.mark.parametrize("spell", [str, float, lambda k: pd.Timestamp(2020, 1, 1 + k)], ids=["text", "float", "date"])
def test_a_cluster_may_span_chunks(spell, rng):
    X, y, loss = problem(120, 2, "poisson")
    keys = rng.integers(0, 28, 120)
    frame = pd.DataFrame(X).assign(firm=[spell(k) for k in keys])
    chunks = [(frame[start : start + 40], y[start : start + 40]) for start in (0, 40, 80)]
    expected = sm.GLM(y, with_ones(X), sm.families.Poisson()).fit(
        tol=1e-13, cov_type="cluster", cov_kwds={"groups": keys}
    )
    for result in fastgd.fit_stream(chunks, cluster="firm", **loss), fastgd.fit(frame, y, cluster="firm", **loss):
        assert_allclose(result.cov, expected.cov_params(), rtol=1e-6)


def test_one_cluster_gives_no_errors():
    assert "one cluster" in fastgd.fit(*problem(40, 2)[:2], cluster=np.zeros(40)).summary().attrs["withheld"]


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("n_levels", [8, 300, 1100])
def test_a_category_of_any_size_and_its_nesting_in_clusters(n_levels, loss, rng):
    n = 9000
    person, year = rng.permutation(n) % n_levels, rng.integers(0, 4, n)
    X = pd.DataFrame({"x": 500 + rng.normal(size=n), "year": pd.Categorical(year), "person": pd.Categorical(person)})
    y = 1 + rng.poisson(np.exp(0.3 * (X["x"] - 500) + np.sin(person)))
    plain = fastgd.fit(X, y, loss=loss)
    mean = plain.predict(X)
    curvature = mean if loss == "poisson" else np.ones(n)
    columns = pd.DataFrame(np.column_stack([X["x"], np.eye(4)[year, 1:]]))
    totals = columns.mul(curvature, axis=0).groupby(person).transform("sum")
    within = (columns - totals.div(np.bincount(person, curvature)[person], axis=0)).to_numpy()
    bread, rank = np.linalg.inv(within.T * curvature @ within), 4 + n_levels

    def errors(keys, factor):
        sums = pd.DataFrame(within * (y - mean)[:, None]).groupby(keys).sum().to_numpy()
        return np.sqrt(factor * np.diag(bread @ sums.T @ sums @ bread))

    def ours(**options):
        return fastgd.fit(X, y, loss=loss, **options).summary()["std_err"].iloc[:4]

    dispersion = ((y - mean) ** 2 / curvature).sum() / (n - rank)
    assert_allclose(plain.summary()["std_err"].iloc[:4], np.sqrt(dispersion * np.diag(bread)), rtol=1e-6)
    assert_allclose(ours(cov_type="HC1"), errors(np.arange(n), n / (n - rank)), rtol=1e-6)
    nesting, crossing = person // 2, rng.integers(0, 7, n)
    count = n_levels // 2
    assert_allclose(ours(cluster=nesting), errors(nesting, count / (count - 1) * (n - 1) / (n - 5)), rtol=1e-6)
    assert_allclose(ours(cluster=crossing), errors(crossing, 7 / 6 * (n - 1) / (n - rank)), rtol=1e-6)
    assert len(str(plain.summary()).splitlines()) < 30


@pytest.mark.parametrize(
    ("effects", "cluster", "expected"),
    [
        (["firm"], None, [0.019363718929954764, 0.042771876198016055]),
        (["firm"], "firm", [0.015108266998570095, 0.05247240439197664]),
        (["firm", "year"], "firm", [0.01147547751653438, 0.04788372755702981]),
        (["firm"], ["firm", "year"], [0.011641512426982028, 0.04335995924803864]),
    ],
)
def test_grunfelds_firms_match_pyfixest(effects, cluster, expected):
    """The answers are those of pyfixest 0.60's feols("invest ~ value + capital | effects")."""
    table = sm.datasets.grunfeld.load_pandas().data.astype({"year": "category"})
    options = {"cov_type": "HC1"} if cluster is None else {"cluster": table[cluster]}
    result = fastgd.fit(table[["value", "capital", *effects]], table["invest"], **options)
    assert_allclose(result.summary()["std_err"][:2], expected, rtol=1e-9)
    known = result.summary()["std_err"].notna()
    assert np.linalg.eigvalsh(result.cov[np.ix_(known, known)])[0] > -1e-9


def test_quantile_errors_are_near_statsmodels_on_engels_households():
    table = sm.datasets.engel.load_pandas().data
    theirs = sm.QuantReg(table["foodexp"], with_ones(table["income"])).fit(0.5, kernel="gau")
    result = fastgd.fit(table[["income"]], table["foodexp"], loss="quantile")
    residuals = table["foodexp"].to_numpy() - result.predict(table)
    width = theirs.bandwidth
    density = np.exp(-((residuals / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))
    expected = sandwich(table[["income"]].to_numpy(), np.full(len(table), 0.5), density)
    assert_allclose(result.summary()["std_err"], np.sqrt(expected.diagonal()), rtol=0.03)
