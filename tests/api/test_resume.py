import numpy as np
import pandas as pd
import pytest

import fastgd


@pytest.fixture
def table(rng):
    frame = pd.DataFrame({"a": rng.normal(size=200), "b": rng.normal(size=200)})
    return frame, frame["a"] - 2 * frame["b"] + rng.normal(size=200)


def test_an_estimated_threshold_follows_the_rows(table):
    X, y = table
    resumed = fastgd.fit(X, 100 * y, resume=fastgd.fit(X, y, loss="huber"))
    afresh = fastgd.fit(X, 100 * y, loss="huber")
    assert resumed.huber_delta == afresh.huber_delta
    np.testing.assert_allclose(resumed.coef, afresh.coef, rtol=1e-6)


def test_named_weights_and_clusters_carry_over(table, rng, tmp_path):
    X, y = table
    X = X.assign(w=rng.uniform(1, 9, 200), shop=rng.integers(0, 20, 200))
    first = fastgd.fit(X, y, sample_weight="w", cluster="shop")
    first.save(tmp_path / "model.json")
    resumed = fastgd.fit(X, y, resume=fastgd.load(tmp_path / "model.json"))
    pd.testing.assert_frame_equal(resumed.summary(), first.summary())


def test_chunks_in_another_order_are_refused(table):
    X, y = table
    first = fastgd.fit(X, y, solver="gd", learning_rate=0.1, max_iter=2, tol=None)
    with pytest.raises(ValueError, match="in its order"):
        fastgd.fit_stream([(X[["b", "a"]], y)], resume=first, max_iter=1)
