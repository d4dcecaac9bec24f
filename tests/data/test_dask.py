import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from support import assert_same, problem

import fastgd

UNEVEN = (100, 0, 450, 1, 49)


@pytest.fixture(scope="module")
def client():
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=scheduler
    ) as client:
        yield client


@pytest.mark.parametrize("kind", ["squared_error", "huber", "softmax"])
def test_uneven_empty_and_misaligned_partitions(client, kind, rng):
    X, y, loss = problem(600, 4, kind)
    X, weights = X + [1e6, 0, 0, 0], rng.random(600)
    spread = da.from_array(X, chunks=(UNEVEN, (3, 1)))
    result, whole = (
        fastgd.fit(spread, da.from_array(y, chunks=250), sample_weight=weights, **loss),
        fastgd.fit(X, y, sample_weight=weights, **loss),
    )
    assert_same(result, whole)
    assert isinstance(result.predict(spread), da.Array)
    assert_allclose(result.predict(spread).compute(), whole.predict(X), atol=1e-8)


def test_unknown_lengths_and_frames_with_text(client, rng):
    X, y, _ = problem(600, 2)
    spread, targets = da.from_array(X, chunks=100), da.from_array(y, chunks=100)
    assert_same(fastgd.fit(spread[targets > 2], targets[targets > 2]), fastgd.fit(X[y > 2], y[y > 2]))
    frame = pd.DataFrame(
        {"a": X[:, 0], "kind": np.sort(rng.choice(list("uvw"), 600)), "y": np.where(y > 2, "hi", "lo")}
    )
    parts = dd.from_pandas(frame, npartitions=5)
    parts, frame = parts[parts["a"] > -0.5], frame[frame["a"] > -0.5]
    model, whole = (fastgd.GDClassifier().fit(table[["a", "kind"]], table["y"]) for table in (parts, frame))
    assert_same(model.result_, whole.result_)
    assert_allclose(model.predict_proba(parts).compute(), whole.predict_proba(frame), atol=1e-9)
    assert model.predict(parts).compute().tolist() == whole.predict(frame).tolist()


def test_squared_error_reads_each_partition_once(client, tmp_path):
    X, y, _ = problem(600, 3)

    def read(start):
        with open(tmp_path / "reads", "a") as log:
            log.write("x")
        return np.column_stack([X, y])[start : start + 200]

    table = da.concatenate([da.from_delayed(dask.delayed(read)(start), (200, 4), float) for start in (0, 200, 400)])
    assert_same(fastgd.fit(table[:, :3], table[:, 3]), fastgd.fit(X, y))
    assert (tmp_path / "reads").read_text() == "xxx"


def test_what_cannot_be_done_is_named(client):
    X, y, _ = problem(600, 3)
    with pytest.raises(ValueError, match="cannot be distributed.*'newton'"):
        fastgd.fit(da.from_array(X), y, solver="sgd")
    X[550, 1] = np.nan
    with pytest.raises(ValueError, match="partition 3: X, column 1"):
        fastgd.fit(da.from_array(X, chunks=(UNEVEN, 3)), y)


def test_a_worker_lost_mid_fit(client):
    X, y, loss = problem(600, 3, "softmax")
    before = set(client.nthreads())

    def kill_one(so_far):
        if so_far.n_iter == 1:
            client.restart_workers([min(before)])

    assert_same(fastgd.fit(da.from_array(X, chunks=(100, 3)), y, callback=kill_one, **loss), fastgd.fit(X, y, **loss))
    assert set(client.nthreads()) != before


@pytest.mark.filterwarnings("ignore:.*predictions are missing")
def test_unknown_categories_and_missing_labels(client):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4] * 2, "kind": list("aabbbaab"), "y": [0, 1, 0, 1, 1, 0, 1, 0]})
    parts = dd.from_pandas(frame, npartitions=3)
    assert_same(
        fastgd.fit(parts[["kind"]].astype({"kind": "category"}), parts["y"]), fastgd.fit(frame[["kind"]], frame["y"])
    )
    holed = dd.from_pandas(pd.DataFrame({"x": [1, 2, np.nan, 4]}), npartitions=2)
    assert (
        fastgd.fit(frame[["x"]], frame["y"].map({0: "no", 1: "yes"}), loss="log_loss").predict(holed).compute()[2]
        is None
    )
    with pytest.raises(ValueError, match="cannot hold a missing"):
        fastgd.fit(frame[["x"]], frame["y"], loss="log_loss").predict(holed).compute()


def test_nearly_collinear_columns_are_parted_on_the_workers(client, rng):
    year = rng.uniform(1990, 2020, 600)
    y = rng.poisson(np.exp(((year - 2005) / 15) ** 4))
    result = fastgd.fit(da.from_array(np.vander(year, 5)[:, :-1], chunks=(UNEVEN, 4)), y, loss="poisson")
    centred = fastgd.fit(np.vander(year - 2005, 5)[:, :-1], y, loss="poisson")
    assert result.objective == pytest.approx(centred.objective, rel=1e-7)
