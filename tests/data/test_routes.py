"""Offsets, named columns, filled gaps and late levels give one model, however the rows arrive."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import KINDS, assert_same, problem, theta

import fastgd
from fastgd.data.inputs import prepare
from fastgd.data.recoding import refilling
from fastgd.linalg.moments import take_moments
from fastgd.model.options import Options

CUTS = [0, 4, 4, 30, 100, 240]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def chunks_of(X, y):
    return [(X[first:last], y[first:last]) for first, last in zip(CUTS, CUTS[1:])]


def from_polars(X, y, **options):
    return fastgd.fit(pl.from_pandas(X), pl.from_pandas(y), **options)


def from_list(X, y, **options):
    return fastgd.fit_stream(chunks_of(X, y), **options)


def from_iterator(X, y, **options):
    if "loss" in options:
        pytest.skip("only squared error takes one pass")
    return fastgd.fit_stream(iter(chunks_of(X, y)), **options)


def from_dask(X, y, **options):
    table = dd.from_pandas(X.assign(y=y), npartitions=4)
    return fastgd.fit(table[list(X)], table["y"], **options)


def from_batches(X, y, **options):
    if "loss" in options:
        pytest.skip("only squared error is exact a batch at a time")
    model = fastgd.GDRegressor(**options)
    for batch in chunks_of(X, y):
        if len(batch[0]):
            model.partial_fit(*batch)
    return model.result_


SOURCES = [fastgd.fit, from_polars, from_list, from_iterator, from_dask]
models = pytest.mark.parametrize("model", [{}, {"alpha": 0.1}, {"loss": "poisson"}], ids=["exact", "ridge", "poisson"])


def claims(n=240):
    """The first level in order, `b2`, comes last."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(40, 10, n), "area": np.repeat(["c", "b10", "c", "d", "b10", "b2"], n // 6)})
    X["log_years"] = np.log(rng.uniform(0.5, 4, n))
    X["weight"] = rng.integers(0, 4, n)
    return X, pd.Series(rng.poisson(np.exp(X["log_years"] + 0.02 * X["age"] - 0.5 * (X["area"] == "c"))), name="y")


@pytest.mark.parametrize("fit", SOURCES)
@pytest.mark.parametrize(("model", "family"), [({}, sm.families.Gaussian), ({"loss": "poisson"}, sm.families.Poisson)])
def test_named_weights_and_offset_match_statsmodels(fit, model, family):
    X, y = claims()
    result = fit(X, y, sample_weight="weight", offset="log_years", **model)
    assert result.feature_names == ["age", "area[b10]", "area[c]", "area[d]"]
    design = np.column_stack([X["age"], *(X["area"] == level for level in ["b10", "c", "d"]), np.ones(len(X))])
    theirs = sm.GLM(y, design, family(), offset=X["log_years"], freq_weights=X["weight"]).fit(tol=1e-12)
    assert_allclose(theta(result), theirs.params, atol=1e-6)
    assert_allclose(result.predict(X), theirs.fittedvalues, atol=1e-5)
    assert_allclose(result.predict(X[["age", "area"]], offset=0), theirs.predict(design, offset=0), atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        *((kind, np.asarray) for kind in KINDS),
        ("squared_error", sparse.csr_array),
        ("softmax", lambda X: da.from_array(X, (70, 3))),
    ],
)
def test_an_offset_that_is_a_column_moves_its_coefficient(kind, wrap, tmp_path):
    X, y, loss = problem(200, 3, kind)
    plain = fastgd.fit(X, y, **loss)
    slopes = np.array([0.5, -0.75, 0.25]) if kind == "softmax" else 0.5
    offset = np.multiply.outer(X[:, 0], slopes)
    fastgd.fit(wrap(X), y, offset=offset, **loss).save(tmp_path / "model.json")
    result = fastgd.load(tmp_path / "model.json")
    assert_allclose(result.coef[..., 0], plain.coef[..., 0] - slopes, atol=1e-5)
    assert_allclose(result.predict(wrap(X), offset=offset), plain.predict(X), atol=1e-4)
    with pytest.raises(ValueError, match="fitted with an offset.*offset=0"):
        result.predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"offset": "years"}, "offset names the column 'years', which X lacks"),
        ({"sample_weight": "area"}, "sample_weight names the column 'area', which holds text"),
        ({"offset": np.zeros(3)}, "240 rows but offset has 3"),
        ({"offset": np.zeros((240, 2))}, "offset has 2 columns"),
        ({"offset": np.zeros((240, 2)), "loss": "poisson"}, "offset has 2 columns"),
        ({"offset": "log_years", "loss": "log_loss"}, "a column for each of the .* classes"),
        ({"offset": np.append(np.zeros(239), -np.inf)}, "offset has a missing or infinite value in row 239"),
    ],
)
def test_a_bad_offset_or_name_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit(*claims(), **options)


def test_names_need_a_frame_and_streams_need_names():
    X, y = claims()
    with pytest.raises(TypeError, match="must be a DataFrame"):
        fastgd.fit(X["age"].to_numpy(), y, offset="log_years")
    with pytest.raises(ValueError, match="name of a column"):
        from_list(X, y, offset=X["log_years"])


def test_no_columns_give_the_intercept_only_model():
    X, y = claims()
    assert fastgd.fit(np.empty((240, 0)), y).predict(np.empty((2, 0))) == pytest.approx([y.mean()] * 2)
    assert fastgd.fit(X[[]], y > 2, loss="log_loss").predict_proba(X[:1])[0, 1] == pytest.approx((y > 2).mean())
    for fit in fastgd.fit, from_list, from_dask:
        rate = fit(X[["log_years"]], y, offset="log_years", loss="poisson")
        assert np.exp(rate.intercept) == pytest.approx(y.sum() / np.exp(X["log_years"]).sum())
    with pytest.raises(ValueError, match="no columns"):
        fastgd.GDRegressor().fit(X[[]], y)


def with_gaps():
    """`age` is far from zero, and has only gaps in the first chunk; `size` has its first in the last."""
    X, y = claims()
    X = pd.DataFrame({"age": X["age"] + 1e6, "size": X["log_years"], "whole": X["weight"], "area": X["area"]})
    X.loc[[0, 1, 2, 3, 50, 51, 200], "age"] = np.nan
    X.loc[150:170, "size"] = np.nan
    X.loc[60:70, "area"] = None
    return X, y.mask(y.index.isin([5, 155]))


@pytest.mark.parametrize("fit", [*SOURCES, from_batches])
@models
def test_fill_equals_means_and_flags_made_by_hand(fit, model, tmp_path):
    X, y = with_gaps()
    means = X[y.notna()].mean(numeric_only=True)

    def by_hand(X):
        filled = X.fillna({**means, "area": "missing"})
        filled["area"] = pd.Categorical(filled["area"], ["b2", "b10", "c", "d", "missing"])
        filled.insert(1, "age[missing]", X["age"].isna())
        filled.insert(3, "size[missing]", X["size"].isna())
        return filled

    expected = fastgd.fit(by_hand(X), y, missing="drop", **model)
    fit(X, y, missing="fill", **model).save(tmp_path / "model.json")
    result = fastgd.load(tmp_path / "model.json")
    assert result.feature_names == expected.feature_names
    assert_allclose(result.coef, expected.coef, atol=1e-6)
    new = X.assign(whole=X["whole"].mask(X.index < 9))
    assert_allclose(result.predict(new), expected.predict(by_hand(new)), atol=1e-6)
    assert fit is from_batches or result.n_dropped == 2


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: da.from_array(X, (70, 3))])
def test_fill_on_arrays_takes_weighted_means(wrap, rng):
    X, y, _ = problem(200, 3)
    X[::7, 1] = np.nan
    weights = rng.random(200)
    result = fastgd.fit(wrap(X), y, sample_weight=weights, missing="fill", alpha=0.1)
    assert result.feature_names == ["x0", "x1", "x1[missing]", "x2"]
    gaps = np.isnan(X[:, 1])
    filled = np.insert(np.nan_to_num(X, nan=np.average(X[~gaps, 1], weights=weights[~gaps])), 2, gaps, axis=1)
    expected = fastgd.fit(filled, y, sample_weight=weights, alpha=0.1)
    assert_same(result, expected)
    assert_allclose(result.predict(wrap(X)), expected.predict(filled))
    with pytest.raises(TypeError, match="for sparse X there is missing='drop'"):
        fastgd.fit(sparse.csr_array(X), y, missing="fill")


def test_fill_never_fills_a_weight_and_tells_a_gap_from_the_word_missing():
    X = pd.DataFrame({"g": ["a", "missing", None, "a"], "w": [1, 1, 1, np.nan]})
    result = fastgd.fit(X, [1, 2, 4, 99], sample_weight="w", missing="fill")
    assert result.feature_names == ["g[missing]", "g[[missing]]"]
    assert_allclose(result.predict(X), [1, 2, 4, 1])


@pytest.mark.parametrize("full", [True, False])
def test_rows_and_moments_can_be_refilled_from_a_part(full):
    X, y = with_gaps()
    rows, _ = prepare(X, y.fillna(0), None, Options(missing="fill"))
    recoding = refilling(rows.description, take_moments(rows.take(slice(0, 160)), False).mean)
    refilled = recoding.rows(rows)
    assert_allclose(refilled.X.dense()[0, 0], X["age"][:160].mean(), rtol=1e-14)
    moments = take_moments(rows, full).recoded(recoding)
    assert_allclose(moments.mean, take_moments(refilled, full).mean)
    assert_allclose(moments.covariance, take_moments(refilled, full).covariance, atol=1e-8)
    parameters = np.ones((1, rows.X.p + 1))
    origin = np.zeros(rows.X.p)
    assert_allclose(rows.scores(recoding.undo(parameters), origin), refilled.scores(parameters, origin), rtol=1e-14)


@pytest.mark.parametrize("fit", [from_list, from_iterator, from_dask, from_batches])
@pytest.mark.parametrize("declared", [None, ["a", "d", "b2", "c", "b10", "e"]])
@models
def test_late_and_unused_levels(fit, declared, model):
    X, y = claims()
    X = X[["age", "area"]].assign(area=pd.Categorical(X["area"], declared) if declared else X["area"])
    result = fit(X, y, **model)
    expected = fastgd.fit(X, y, **model)
    assert result.feature_names == expected.feature_names
    assert_same(result, expected, 1e-6)
    new = pd.DataFrame({"age": [30], "area": ["a"]})
    with pytest.warns(UserWarning, match="unseen level 'a'"):
        assert_allclose(result.predict(new), expected.predict(new), rtol=1e-6)


def test_late_levels_too_many_for_a_square_matrix(rng):
    X = pd.DataFrame({"x": rng.random(40_000), "id": pd.Categorical(np.arange(40_000) // 2)})
    y = 3 * X["x"] + np.sin(np.arange(40_000) // 2)
    chunks = [(X[rows].assign(id=X["id"][rows].cat.remove_unused_categories()), y[rows]) for rows in np.s_[:9, 9:]]
    assert fastgd.fit_stream(chunks).coef[0] == pytest.approx(3, abs=1e-3)


def test_targets_are_matched_by_name():
    X = pd.DataFrame({"x": [0.0, 1, 2]})
    Y = pd.DataFrame({"a": X["x"], "b": -X["x"]})
    batches = fastgd.GDRegressor().partial_fit(X, Y).partial_fit(X, Y[["b", "a"]])
    resumed = fastgd.fit(X, Y[["b", "a"]], resume=fastgd.fit(X, Y, solver="lbfgs"))
    for result in fastgd.fit_stream([(X, Y), (X, Y[["b", "a"]])]), batches.result_, resumed:
        assert_allclose(result.coef, [[1], [-1]], atol=1e-6)
    with pytest.raises(ValueError, match="chunk 1: y has the columns"):
        fastgd.fit_stream([(X, Y), (X, Y.rename(columns={"b": "c"}))])


def test_an_index_that_may_have_been_reset_is_refused_but_estimators_go_by_position():
    table = pd.DataFrame({"x": np.arange(100.0), "y": 2 * np.arange(100.0)}).sample(frac=1, random_state=0)
    for X, y in (table[["x"]].reset_index(drop=True), table["y"]), (table[["x"]], table["y"].reset_index(drop=True)):
        with pytest.raises(ValueError, match=r"reset; pass y.loc\[X.index\].*y.to_numpy\(\)"):
            fastgd.fit(X, y)
        assert fastgd.GDRegressor().fit(X, y).coef_ == pytest.approx([2])
    with pytest.raises(ValueError, match="offset.to_numpy"):
        fastgd.fit(table[["x"]], table["y"], offset=table["x"].sort_index())


@pytest.mark.parametrize("n_parts", [2, 3])
def test_dask_targets_are_matched_by_label(n_parts):
    X = pd.DataFrame({"x": np.arange(90.0)}, np.arange(90) + 1000)
    y = (2 * X["x"]).sample(frac=1, random_state=0)

    def spread(table, n_parts):
        return dd.from_pandas(table, npartitions=n_parts, sort=False)

    assert fastgd.fit(spread(X, 3), spread(y, n_parts)).coef == pytest.approx([2])
    assert fastgd.fit(spread(X, 3), y).coef == pytest.approx([2])
    assert fastgd.GDRegressor().fit(spread(X.loc[y.index].reset_index(drop=True), 3), spread(y, n_parts)).coef_ == (
        pytest.approx([2])
    )
    with pytest.raises(ValueError, match="may have been reset"):
        fastgd.fit(spread(X.reset_index(drop=True), 3), spread(y.set_axis(y.index - 1000), n_parts))


@pytest.mark.parametrize("kind", ["binary", "huber"])
def test_some_columns_of_parquet_files(kind, tmp_path):
    X, y, loss = problem(400, 12, kind)
    table = pd.DataFrame(X, columns=list("abcdefghijkl")).assign(y=y)
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    files = dd.read_parquet(tmp_path)
    expected = fastgd.fit(table[["a", "b"]], y, **loss)
    for target in files["y"], y, table["y"]:
        result = fastgd.fit(files[["a", "b"]], target, **loss)
        assert_same(result, expected, 1e-6)
    assert_allclose(result.predict(files[["a", "b"]]).compute(), expected.predict(table), atol=1e-6)


SHARES = {
    "array": lambda X, y: fastgd.fit(X, y),
    "sparse": lambda X, y: fastgd.fit(sparse.csr_array(X), y),
    "mixed frame": lambda X, y: fastgd.fit(pd.DataFrame(X).astype({0: float}), y),
    "nullable": lambda X, y: fastgd.fit(pd.DataFrame(X).astype("Float32"), y),
    "polars": lambda X, y: fastgd.fit(pl.DataFrame(X), y),
    "dropped rows": lambda X, y: fastgd.fit(X, np.append(np.nan, y[1:]), missing="drop"),
    "filled": lambda X, y: fastgd.fit(X, y, missing="fill"),
    "stream": lambda X, y: fastgd.fit_stream(iter([(X[:9].astype(float), y[:9]), (X[9:], y[9:])])),
    "dask": lambda X, y: fastgd.fit(da.from_array(X, (70, 3)), y),
    "batches": lambda X, y: fastgd.GDRegressor().partial_fit(X[:9], y[:9]).partial_fit(X[9:], y[9:]).result_,
}


@pytest.mark.parametrize("fit", SHARES.values(), ids=SHARES)
def test_rounding_is_that_of_the_type_given(fit, rng):
    X = rng.dirichlet([1, 1, 1], 200).astype(np.float32)
    result = fit(X, X[:, 0] + rng.normal(0, 0.1, 200))
    assert result.predict(np.full((1, 3), 0.333)) == pytest.approx([0.33], abs=0.03)
    assert result.rank == 2


@pytest.mark.parametrize("n", [50, 40_000])
@pytest.mark.parametrize("kind", ["poisson", "binary", "softmax"])
def test_predictions_follow_the_coefficients_in_any_layout(kind, n, rng):
    X, y, loss = problem(300, 4, kind)
    result = fastgd.fit(X, y + 3 * (X[:, 0] > 0) * (kind == "softmax"), alpha=0.1, **loss)
    result.parameters = np.asfortranarray(result.parameters)
    new = rng.standard_normal((n, 4))
    offset = rng.standard_normal((n, len(result.parameters)))
    scores = new @ result.parameters[:, :-1].T + result.parameters[:, -1] + offset
    new[[3, n - 1], 2] = np.nan
    for form in new, np.asfortranarray(new), sparse.csr_array(new), pl.DataFrame(new):
        with pytest.warns(UserWarning, match=f"2 of {n:,} predictions are missing: column 2"):
            predicted = result.predict(form, offset=offset)
        assert_array_equal(np.flatnonzero(np.isnan(predicted)), [3, n - 1])
        expected = {"poisson": np.exp(scores[:, 0]), "binary": scores[:, 0] > 0, "softmax": scores.argmax(axis=1)}[kind]
        assert_allclose(predicted[4:-1], expected[4:-1])


def test_a_penalty_that_comes_later_gives_every_level_a_coefficient():
    X, y = claims()
    model = fastgd.GDRegressor().fit(X[:200], y[:200]).set_params(alpha=0.1).partial_fit(X[200:], y[200:])
    assert_same(model.result_, fastgd.fit(X, y, alpha=0.1))
    with pytest.raises(ValueError, match="every level of column 'area'"):
        fastgd.fit(X, y, alpha=0.1, resume=fastgd.fit(X, y, solver="lbfgs"))


@pytest.mark.parametrize("fit", SOURCES[1:4] + [from_dask])
@pytest.mark.parametrize("cluster", ["firm", ["firm", "year"]])
def test_named_clusters_are_merged_by_key(fit, cluster, rng):
    X, y = claims()
    X = X[["age"]].assign(firm=rng.choice(list("abcdefghijklmno"), 240), year=rng.integers(2000, 2012, 240))
    X.loc[7, "firm"] = None
    X = X if "year" in cluster else X.drop(columns="year")
    if fit is from_iterator:
        with pytest.raises(ValueError, match="second pass"):
            fit(X, y, cluster=cluster)
        return
    expected = fastgd.fit(X[["age"]].drop(index=7), y.drop(index=7), cluster=X[cluster].drop(index=7).to_numpy())
    assert_allclose(fit(X, y, cluster=cluster, missing="drop").summary(), expected.summary())
    with pytest.raises(ValueError, match="cluster has a missing value"):
        fit(X, y, cluster=cluster)


@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_several_labels_a_row_are_separate_fits(wrap, rng):
    X = rng.standard_normal((100, 2))
    Y = X @ rng.standard_normal((2, 3)) + rng.logistic(size=(100, 3)) > 0
    model = fastgd.GDClassifier().fit(X, wrap(Y))
    expected = np.column_stack([fastgd.GDClassifier().fit(X, y).predict_proba(X)[:, 1] for y in Y.T])
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    assert_array_equal(model.predict(X), expected > 0.5)
    with pytest.raises(ValueError, match="y is 2 in row 0 of column 0"):
        fastgd.GDClassifier().fit(X, wrap(Y * 0 + 2))


@pytest.mark.parametrize("fit", [from_iterator, from_batches])
def test_text_whose_first_chunk_is_all_gaps(fit):
    X, y = claims()
    X = X.assign(area=X["area"].astype(object).mask(X.index < 4, None))
    assert_same(fit(X, y, missing="fill"), fastgd.fit(X, y, missing="fill"))


def test_two_arrays_of_clusters_on_dask_and_an_array_chunk_of_another_width():
    X, y = claims()
    X = X[["age", "weight"]]
    keys = [np.arange(240) % 11, np.arange(240) % 13]
    assert_allclose(from_dask(X, y, cluster=keys).summary(), fastgd.fit(X, y, cluster=keys).summary())
    with pytest.raises(ValueError, match="chunk 1: X has 1 columns, but the model has 2"):
        fastgd.fit_stream([(X, y), (X["age"].to_numpy(), y)])
