"""Which levels get a coefficient, how they are matched, and what an unseen one predicts."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_same, run_python

import fastgd
from fastgd.data.levels import natural_order

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}
libraries = pytest.mark.parametrize("table", LIBRARIES.values(), ids=LIBRARIES)


@libraries
@pytest.mark.parametrize("names", ["abc", "zbc"])
def test_ridge_treats_all_levels_alike(table, names):
    X = table({"g": [name for name in names for _ in range(2)]})
    result = fastgd.fit(X, [1, 2, 3, 4, 9, 11], alpha=0.5)
    assert result.feature_names == [f"g[{name}]" for name in sorted(names)]
    assert_allclose(result.predict(X)[::2], [3.6, 4.4, 7.0])


def test_only_penalised_or_bounded_columns_keep_their_first_level():
    X = pd.DataFrame({"g": list("ababab"), "h": list("uuvvuv")})
    y = [1.0, 2, 3, 5, 2, 4]
    assert fastgd.fit(X, y, alpha=1, penalty_factor={"g": 0}).feature_names == ["g[b]", "h[u]", "h[v]"]
    assert fastgd.fit(X, y, bounds={"g": (-0.1, 0.1)}).feature_names == ["g[a]", "g[b]", "h[v]"]


def test_with_no_intercept_only_the_first_category_keeps_all_its_levels(rng):
    X = pd.DataFrame({"g": rng.choice(list("abc"), 40), "h": rng.choice(list("uv"), 40)})
    y = rng.random(40)
    result = fastgd.fit(X, y, fit_intercept=False)
    assert result.feature_names == ["g[a]", "g[b]", "g[c]", "h[v]"]
    assert result.rank == 4
    assert_allclose(result.predict(X), fastgd.fit(X, y).predict(X))


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
@pytest.mark.parametrize("names", ["ab", "ba"])
def test_lasso_takes_the_middle_of_an_open_shift(names, solver):
    X = pd.DataFrame({"g": [names[0]] * 3 + [names[1]]})
    result = fastgd.fit(X, [0, 0, 0, 8], alpha=0.375, l1_ratio=1, solver=solver)
    assert_allclose(np.sort(result.coef), [-3, 3], atol=1e-5)
    with pytest.warns(UserWarning, match="unseen level 'c'"):
        assert_allclose(result.predict(pd.DataFrame({"g": [*names, "c"]})), [0.5, 6.5, 3.5], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"bounds": (-0.5, 4)}])
def test_spelling_and_order_do_not_move_a_lasso(options, rng):
    X = pd.DataFrame({"g": rng.choice(list("abcd"), 200), "h": rng.choice(list("uv"), 200)})
    y = 5 + X["g"].map({"a": -2, "b": -1, "c": 1, "d": 3}) + 2 * (X["h"] == "v") + rng.normal(0, 0.1, 200)
    first = fastgd.fit(X, y, alpha=0.01, l1_ratio=1, **options)
    second = fastgd.fit(X.replace({"a": "z", "u": "w"})[["h", "g"]], y, alpha=0.01, l1_ratio=1, **options)
    assert_allclose(first.coef, second.coef[[5, 2, 3, 4, 1, 0]], atol=1e-5)
    loss = np.mean((first.predict(X) - y) ** 2) / 2
    assert loss + 0.01 * np.abs(first.coef).sum() == pytest.approx(first.objective)


@libraries
@pytest.mark.parametrize("copies", [1, 20_000])
def test_an_unseen_level_gets_the_mean_effect(table, copies, tmp_path):
    result = fastgd.fit(table({"g": list("aaabbc")}), [1, 1, 1, 4, 4, 10])
    result.save(tmp_path / "model.json")
    for model in result, fastgd.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(result)):
        with pytest.warns(UserWarning, match="'g' has the unseen level 'd'") as caught:
            assert_allclose(model.predict(table({"g": list("dac") * copies})), [3.5, 1, 10] * copies)
        assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:.*unseen level")
def test_the_mean_effect_is_weighted_and_a_penalised_one_is_zero():
    X = pd.DataFrame({"g": list("abc")})
    new = pd.DataFrame({"g": ["d"]})
    assert_allclose(fastgd.fit(X, [1, 4, 10], sample_weight=[3, 2, 1]).predict(new), [3.5])
    ridge = fastgd.fit(X, [1, 4, 10], sample_weight=[3, 2, 1], alpha=1)
    assert_allclose(ridge.predict(new), [ridge.intercept])


def test_text_matches_exactly_once_it_is_composed():
    result = fastgd.fit(pd.DataFrame({"g": ["Web 2", "Web 2", "caf\u00e9", "cafe\u0301"]}), [0, 0, 3, 5])
    assert result.feature_names == ["g[caf\u00e9]"]
    with pytest.warns(UserWarning, match="unseen level 'Web 2.0' in 1 row"):
        assert_allclose(result.predict(pd.DataFrame({"g": ["Web 2.0", "cafe\u0301", "Web 2"]})), [2, 4, 0], atol=1e-12)


@pytest.mark.parametrize("codes", [[3, 10], [3.0, 10.0], ["3", "10.0"], pd.Categorical([3, 10], [10, 7, 3])])
def test_levels_that_are_numbers_match_in_any_type(codes):
    result = fastgd.fit(pd.DataFrame({"g": pd.Categorical([3, 10, 3, 10])}), [1, 5, 1, 5])
    assert_allclose(result.predict(pd.DataFrame({"g": codes})), [1, 5])


@libraries
def test_text_levels_sort_naturally(table):
    X = table({"g": ["w10", "w2", "w1b", "w02"] * 3})
    assert fastgd.fit(X, np.arange(12), alpha=1).feature_names == ["g[w1b]", "g[w02]", "g[w2]", "g[w10]"]


@given(st.lists(st.integers(0, 10**19), unique=True))
def test_natural_order_is_that_of_the_numbers(numbers):
    assert [numbers[k] for k in natural_order([f"id{number}x" for number in numbers])] == sorted(numbers)


def test_a_null_in_an_arrow_dictionary_is_a_gap():
    y = [1, 1, 10, 10, 20, 20, 99, 99]
    text = pa.array([*"aabbcc", None, None])
    chunks = pa.chunked_array([text[:3].dictionary_encode(), text[3:].dictionary_encode()])
    for column in text.dictionary_encode(), text.dictionary_encode("encode"), chunks:
        result = fastgd.fit(pa.table({"g": column}), y, missing="drop")
        assert result.n_rows == 6
        assert_allclose(result.coef, [9, 19])


def test_every_type_of_polars_and_arrow_column(rng):
    n = 60
    gap = rng.random(n) < 0.1
    X = pd.DataFrame(
        {
            "small": pd.array(rng.integers(0, 9, n), "Int8"),
            "single": pd.array(rng.random(n), "Float32"),
            "flag": pd.array(rng.random(n) < 0.5, "boolean"),
            "text": rng.choice(["x", "y"], n),
            "kind": pd.Categorical(rng.choice(["p", "q"], n)),
        }
    )
    X = X.apply(lambda column: column.mask(rng.permutation(gap)))
    y = rng.random(n)
    expected = fastgd.fit(X[5:], y[5:], missing="drop")
    for table in pl.from_pandas(X), pa.table(X).select(list(X)):
        result = fastgd.fit(table[5:], y[5:], missing="drop")
        assert result.feature_names == expected.feature_names
        assert_same(result, expected)


def test_an_enum_keeps_its_order_and_a_nested_column_is_refused_only_if_used():
    X = pl.DataFrame({"g": pl.Series(list("abab"), dtype=pl.Enum(["c", "b", "a"]))})
    nested = X.with_columns(v=pl.Series([[1, 2]] * 4, dtype=pl.Array(pl.Int64, 2)))
    result = fastgd.fit(X, [1, 3, 1, 3])
    assert result.feature_names == ["g[a]"]
    assert_allclose(result.predict(nested), [1, 3, 1, 3])
    with pytest.raises(ValueError, match="'v' holds lists"):
        fastgd.fit(nested, [1, 3, 1, 3])


def test_polars_and_arrow_need_no_pandas():
    code = """
import sys, polars as pl, fastgd
X = pl.DataFrame({"x": [1.0, None, 3, 4, 6, 2], "g": list("ababab"), "w": [1, 2, 1, 1, 2, 1]})
for y, loss in (pl.Series([1, 3, None, 2, 2, 1]), "squared_error"), (pl.Series(list("uvuuvv")), "log_loss"):
    fastgd.fit(X, y, sample_weight="w", missing="fill", loss=loss, alpha=1).predict(X)
print(sorted({"pandas", "pyarrow", "scipy.sparse"} & set(sys.modules)))
import io, pyarrow.csv
X = pyarrow.csv.read_csv(io.BytesIO(X.write_csv().encode()))
fastgd.fit(X, X["w"], missing="fill").predict(X)
print("pandas" in sys.modules)
"""
    assert run_python(code).split() == ["[]", "False"]


@pytest.mark.parametrize("make", [lambda y, order: pd.Categorical(y, order, ordered=True), None])
@pytest.mark.parametrize("order", [["low", "high"], ["low", "mid", "high"]])
def test_classes_follow_an_ordered_target(make, order, rng):
    x = rng.standard_normal(90)
    numbers = np.digitize(x + rng.logistic(size=90), [-0.5, 0.5][: len(order) - 1])
    labels = np.array(order)[numbers]
    declared = ["none", *order]
    y = pd.Series(make(labels, declared)) if make else pl.Series(labels, dtype=pl.Enum(declared))
    result = fastgd.fit(x, y, loss="log_loss")
    streamed = fastgd.fit_stream([(x[:1], y[:1]), (x[1:], y[1:])], loss="log_loss")
    assert result.classes.tolist() == streamed.classes.tolist() == order
    assert_same(result, fastgd.fit(x, numbers, loss="log_loss"))
    assert_same(streamed, result, 1e-6)
    assert fastgd.GDClassifier().fit(x[:, None], y).classes_.tolist() == sorted(order)


def test_polars_keys_beside_a_null_are_not_rounded():
    keys = pl.Series("key", [2**53, 2**53 + 1] * 2 + [None])
    X = pl.DataFrame({"x": [0.0, 0, 1, 1, 2], "key": keys})
    y = [0, 0, 1, 2, 9]
    for models in fastgd.fit_groups(X, y, "key", missing="drop"), fastgd.fit_groups(X[["x"]], y, keys, missing="drop"):
        assert_array_equal(models.groups, [2**53, 2**53 + 1])
        assert_allclose(models.coef["x"], [1, 2])
        assert_allclose(models.predict(X[:4], "key"), y[:4], atol=1e-12)


def test_a_million_levels_are_read_where_they_lie():
    from fastgd.data.inputs import prepare
    from fastgd.model.options import Options

    column = pd.Categorical(np.arange(2_000_000) // 2)
    X = pd.DataFrame({"id": column}, copy=False)
    rows, _ = prepare(X, np.zeros(len(X)), None, Options())
    assert np.shares_memory(rows.X.parts[0].values, X["id"].array.codes)
    assert rows.description.schema.feature_name(999_998) == "id[999999]"
