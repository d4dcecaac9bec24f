import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import assert_same, problem, run_python

import fastgd


def chunked(cuts, *arrays):
    return list(zip(*(np.split(array, cuts) for array in arrays)))


@given(
    st.lists(st.integers(0, 300), max_size=12).map(sorted),
    st.sampled_from([{}, {"alpha": 0.1}, {"alpha": 0.1, "l1_ratio": 0.8}]),
)
def test_any_chunking_gives_the_in_memory_fit_in_one_pass(cuts, penalty):
    X, y, _ = problem(300, 4)
    X, y, weights = X + [1e9, 0, -1e9, 5], y + 1e9, np.arange(300) % 3
    streamed, whole = (
        fastgd.fit_stream(iter(chunked(cuts, X, y, weights)), **penalty),
        fastgd.fit(X, y, sample_weight=weights, **penalty),
    )
    assert_same(streamed, whole)
    assert streamed.objective == pytest.approx(whole.objective, rel=1e-9)
    assert streamed.n_rows == 200


def test_dependent_and_nearly_dependent_columns():
    X, y, _ = problem(300, 3)
    twins = np.column_stack([X, X[:, 0] + 7])
    assert_same(fastgd.fit_stream(iter(chunked([100], twins, y))), fastgd.fit(twins, y))
    twins[:, 3] += 1e-10 * np.sin(np.arange(300))
    assert_same(fastgd.fit_stream(lambda: chunked([100], twins, y)), fastgd.fit(twins, y))
    with pytest.warns(fastgd.ConvergenceWarning, match="one pass"):
        assert not fastgd.fit_stream(iter(chunked([100], twins, y))).converged


@pytest.mark.parametrize("kind", ["huber", "poisson", "binary", "softmax"])
def test_other_losses_take_a_few_passes(kind):
    X, y, loss = problem(400, 3, kind)
    X, y, passes = X[np.argsort(y)], np.sort(y), []
    result = fastgd.fit_stream(lambda: passes.append(1) or chunked([0, 50, 380], X, y), **loss)
    assert_same(result, fastgd.fit(X, y, **loss))
    assert len(passes) <= 9 + (kind == "huber")  # its standard errors are a sandwich, which takes a pass
    once = iter(chunked([50], X, y))
    with pytest.raises(ValueError, match="several passes"):
        fastgd.fit_stream(once, **loss)
    assert len(list(once)) == 2


def test_chunks_are_matched_by_name_or_refused_by_number(rng):
    X = pd.DataFrame({"a": rng.random(60), "b": rng.random(60), "kind": ["u", "v"] * 20 + ["v"] * 20})
    y = rng.random(60)
    first, second = (X[:40], y[:40]), (X[40:][["kind", "b", "a"]], y[40:])
    assert_same(fastgd.fit_stream([first, second]), fastgd.fit(X, y))
    for odd, message in (
        (X[40:].drop(columns="b"), "lacks"),
        (X[40:].assign(c=1), "'c'"),
        (X[40:].assign(a=np.nan), "missing"),
    ):
        with pytest.raises(ValueError, match=f"chunk 1: .*{message}"):
            fastgd.fit_stream([first, (odd, y[40:])])
    once = iter([(X[["a"]], y > 0.5)])
    with pytest.raises(ValueError, match="afresh"):
        fastgd.fit_stream(lambda: once, loss="log_loss")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_data_five_times_the_memory_cap(tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).random((100_000, 20)))
    code = f"""
import resource, numpy as np, fastgd
X = np.load({str(tmp_path / "X.npy")!r}, mmap_mode="r")
fastgd.fit_stream([(X, X[:, 0] + X[:, 1] ** 2)] * 2)
cap = 1024 * int(next(line for line in open("/proc/self/status") if line.startswith("VmData")).split()[1]) + 100_000_000
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
result = fastgd.fit_stream((X + k, 3 * (X[:, 0] + k) + np.sin(99 * X[:, 1])) for k in range(5 * cap // X.nbytes + 1))
print(result.n_rows * 160 / cap, result.coef[0])
"""
    ratio, slope = map(float, run_python(code).split())
    assert ratio >= 5
    assert_allclose(slope, 3, atol=0.02)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_a_level_that_no_fitted_row_has_is_unseen(loss, rng):
    X = pd.DataFrame({"x": rng.random(40), "kind": pd.Categorical(["a"] + ["b", "c", "e"] * 13, list("abcde"))})
    y = np.append(np.nan, rng.poisson(3, 39))
    streamed, whole = (
        fastgd.fit_stream([(X[:9], y[:9]), (X[9:], y[9:])], missing="drop", loss=loss),
        fastgd.fit(X, y, missing="drop", loss=loss),
    )
    assert streamed.feature_names == whole.feature_names == ["x", "kind[c]", "kind[e]"]
    assert_allclose(streamed.summary(), whole.summary())


@pytest.mark.parametrize(("n", "kind", "passes"), [(40, "squared_error", 1), (40, "binary", 1), (400, "binary", None)])
def test_a_short_wide_stream_is_gathered_even_from_a_reused_buffer(n, kind, passes):
    X, y, loss = problem(n, 200, kind)
    X, y, opened = X[np.argsort(y)], np.sort(y), []

    def chunks():
        opened.append(1)
        buffer = np.empty((10, 200))
        for start in range(0, n, 10):
            buffer[:] = X[start : start + 10]
            yield buffer, y[start : start + 10], None if start else np.full(10, 2.0)

    whole = fastgd.fit(X, y, sample_weight=np.where(np.arange(n) < 10, 2, 1), alpha=0.1, **loss)
    assert_same(fastgd.fit_stream(chunks, alpha=0.1, **loss), whole, 1e-5)
    assert len(opened) == passes if passes else len(opened) > 1
