"""The held-out loss in a run's history."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_same, objective, problem

import fastgd
from fastgd import GDRegressor


@pytest.mark.parametrize(
    "method",
    [{"learning_rate": 0.1}, {"learning_rate": 0.01, "batch_size": 4}, {"solver": "sgd"}, {"solver": "newton"}],
)
@pytest.mark.parametrize("kind", ["squared_error", "softmax"])
def test_each_epoch_has_its_held_out_loss(method, kind):
    X, y, loss = problem(150, 3, kind)
    options = method | loss | {"alpha": 0.1, "tol": None, "random_state": 0}
    result = fastgd.fit(X[:100], y[:100], max_iter=3, validation=(X[100:], y[100:]), **options)
    stages = [fastgd.fit(X[:100], y[:100], max_iter=count, **options) for count in (1, 2, 3)]
    assert_allclose(
        result.history["validation"], [objective(X[100:], y[100:], one.coef, one.intercept, **loss) for one in stages]
    )
    assert_same(result, stages[-1], 1e-12)
    assert "validation" not in stages[0].history


def test_the_column_is_saved_and_resumed(tmp_path):
    X, y, _ = problem(150, 3)
    options = {"learning_rate": 0.01, "sampling": "cyclic", "tol": None, "validation": (X[100:], y[100:])}
    whole = fastgd.fit(X[:100], y[:100], max_steps=400, **options).history
    fastgd.fit(X[:100], y[:100], max_steps=150, **options).save(tmp_path / "model.json")
    first = fastgd.load(tmp_path / "model.json")
    assert_allclose(fastgd.fit(X[:100], y[:100], resume=first, max_steps=250, **options).history, whole)
    unvalidated = fastgd.fit(X[:100], y[:100], resume=first, max_steps=250).history
    assert unvalidated["validation"].isna().tolist() == [False, True, True, True]


@pytest.mark.filterwarnings("ignore:.*unseen level")
@pytest.mark.parametrize("level", ["b", "unseen"])
def test_a_frame_is_scored_as_predict_scores_it(level, rng):
    frame = pd.DataFrame(
        {"x": rng.standard_normal(60), "g": list("bcd") * 20, "w": rng.random(60), "o": rng.random(60)}
    )
    y = frame["x"] + 3 * (frame["g"] == "c") + rng.standard_normal(60)
    held_out = frame[40:].assign(g=[level, "c"] * 10)[["o", "w", "g", "x"]]
    result = fastgd.fit(frame[:40], y[:40], sample_weight="w", offset="o", validation=(held_out, y[40:]))
    squares = (result.predict(held_out) - y[40:]) ** 2
    assert result.history["validation"].item() == pytest.approx(np.average(squares, weights=held_out["w"]) / 2)


def test_rows_that_cannot_be_scored_are_refused():
    X, y, loss = problem(50, 3, "binary")
    for held_out, message in [
        ((X[:, :2], y), "2 columns"),
        ((X * np.nan, y), "missing value"),
        ((X, y + 1), "label 2"),
        ((X[:0], y[:0]), "no rows"),
        (X, "a pair"),
    ]:
        with pytest.raises(ValueError, match=f"validation .*{message}"):
            fastgd.fit(X, y, validation=held_out, **loss)
    with pytest.raises(ValueError, match="name a column"):
        fastgd.fit(X, y, validation=(X, y), offset=X[:, 0], **loss)
    with pytest.raises(ValueError, match="no epochs"):
        GDRegressor(validation=(X, y)).partial_fit(X, y)


def test_early_stopping_records_the_column_and_takes_given_rows():
    X, y, _ = problem(160, 50)
    settings = {"early_stopping": True, "learning_rate": 0.05, "max_iter": 5000, "random_state": 0}
    split = GDRegressor(**settings).fit(X[:60], y[:60]).result_
    assert (split.n_rows, split.history["validation"].notna().all()) == (54, True)
    given = GDRegressor(validation=(X[60:], y[60:]), **settings).fit(X[:60], y[:60]).result_
    assert given.n_rows == 60
    assert given.n_iter < 5000
    assert given.history["validation"].min() == pytest.approx(objective(X[60:], y[60:], given.coef, given.intercept))


def test_early_stopping_holds_out_whole_clusters():
    X, y, _ = problem(70, 2)
    model = GDRegressor(early_stopping=True, validation_fraction=0.15, random_state=0, tol=None)
    assert model.fit(X, y, cluster=np.arange(70) % 10).result_.n_rows == 56


def test_early_stopping_on_a_kinked_loss_needs_a_numeric_rate():
    X, y, _ = problem(70, 2)
    with pytest.raises(ValueError, match="numeric learning_rate"):
        GDRegressor(early_stopping=True, loss="quantile").fit(X, y)
