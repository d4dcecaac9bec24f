"""Learning a batch at a time."""

import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support import assert_same, problem

import fastgd
from fastgd import GDClassifier, GDRegressor, reference

LEARNERS = {
    "moments": GDRegressor(),
    "newton": GDRegressor(loss="huber"),
    "leader": GDRegressor(loss="huber", solver="sgd"),
    "textbook": GDRegressor(learning_rate=0.01, optimizer="adam", batch_size=8, average=True),
}
each_learner = pytest.mark.parametrize("model", LEARNERS.values(), ids=LEARNERS)


def feed(model, X, y, size=100, **columns):
    classes = {"classes": np.unique(y)} if isinstance(model, GDClassifier) else {}
    for start in range(0, len(y), size):
        part = slice(start, start + size)
        model.partial_fit(X[part], y[part], **classes, **{name: values[part] for name, values in columns.items()})
    return model


@pytest.mark.parametrize("kind", ["targets", "classes"])
def test_predictions_follow_the_coefficients(kind, rng):
    X, Y = rng.standard_normal((300, 300)), rng.standard_normal((300, 3))
    if kind == "targets":
        model = GDRegressor(learning_rate=1e-3).partial_fit(X, Y)
        scores = model.predict(X)
    else:
        model = GDClassifier(learning_rate=1e-3).partial_fit(X, Y.argmax(axis=1), classes=[0, 1, 2])
        scores = model.decision_function(X)
    assert_allclose(scores, X @ model.coef_.T + model.intercept_, atol=1e-12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_batches_after_a_wide_fit_are_exact(form):
    X, y, _ = problem(1150, 200)
    model = GDRegressor(alpha=1e-3).fit(form(X[:150]), y[:150]).partial_fit(form(X[150:]), y[150:])
    assert_same(model.result_, fastgd.fit(X, y, alpha=1e-3), 1e-7)


@pytest.mark.parametrize("method", [{}, {"batch_size": 4, "optimizer": "adam", "random_state": 0}])
def test_a_warm_start_goes_on_with_the_decay(method):
    X, y, _ = problem(100, 3)
    options = method | {"learning_rate": 0.1, "decay": 0.5, "tol": None}
    model = GDRegressor(warm_start=True, max_iter=2, **options).fit(X, y).fit(X, y)
    assert_same(model.result_, fastgd.fit(X, y, max_iter=4, **options), 1e-12)
    assert model.n_iter_ == 2


@pytest.mark.parametrize(
    "rule",
    [
        {"optimizer": "nesterov", "momentum": 0.5, "batch_size": 8},
        {"optimizer": "adagrad"},
        {"optimizer": "rmsprop", "alpha": 0.1, "l1_ratio": 0.5},
        {"optimizer": "adam", "batch_size": 32, "decay": 0.1},
        {"alpha": 0.1, "l1_ratio": 0.5},
        {"alpha": 0.1, "penalty_factor": np.arange(40) % 3, "bounds": (0.01, 0.05)},
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_batches_under_a_numeric_rate_are_one_cyclic_epoch(rule, form, rng):
    X, y, loss = problem(103, 40, "poisson")
    X *= rng.random(X.shape) < 0.05
    offset = rng.standard_normal(103)
    model = feed(GDRegressor(learning_rate=0.02, **loss, **rule), form(X), y, 7, offset=offset)
    plain = reference.fit(X, y, learning_rate=0.02, sampling="cyclic", max_iter=1, offset=offset, **loss, **rule)
    assert_same(model.result_, plain)


@each_learner
def test_a_pickle_is_plain_and_holds_no_rows(model):
    X, y, _ = problem(2400, 3)  # whole batches of 8
    model = feed(clone(model), X, y, 240)
    content = pickle.dumps(model)
    assert not [text for _, text, _ in pickletools.genops(content) if str(text).startswith("fastgd.")]
    assert sum(value.tobytes() in content for value in (*X[:, 0], *y)) <= 4  # a median, say
    assert_array_equal(pickle.loads(content).predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ["huber", "poisson", "binary", "softmax"])
def test_newton_pickled_after_every_batch_still_nears_the_optimum(kind):
    X, y, loss = problem(3000, 3, kind)
    is_labelled = loss["loss"] == "log_loss"
    model = (GDClassifier if is_labelled else GDRegressor)(alpha=1e-4, **loss)
    for part in np.split(np.arange(3000), 30):
        model.partial_fit(X[part], y[part], **({"classes": np.unique(y)} if is_labelled else {}))
        model = pickle.loads(pickle.dumps(model))
    best = fastgd.fit(X, y, alpha=1e-4, **loss)
    assert_allclose(model.result_.coef, best.coef, atol=0.03 * np.abs(best.coef).max())


@pytest.mark.parametrize("name", sorted(LEARNERS.keys() - {"newton"}))
def test_a_pickle_goes_on_exactly(name):
    X, y, _ = problem(3500, 3)
    model = feed(clone(LEARNERS[name]), X[:2300], y[:2300], 230)
    content = pickle.dumps(model)
    model.predict(X)  # reading the model changes nothing
    assert_array_equal(feed(pickle.loads(content), X[2300:], y[2300:]).coef_, feed(model, X[2300:], y[2300:]).coef_)


@each_learner
def test_the_callers_arrays_may_be_reused(model):
    X, y, _ = problem(90, 3)
    reusing, buffer, targets = clone(model), np.empty((30, 3)), np.empty(30)
    for start in range(0, 90, 30):
        buffer[:], targets[:] = X[start : start + 30], y[start : start + 30]
        reusing.partial_fit(buffer, targets)
    buffer[:] = 0
    assert_array_equal(reusing.coef_, feed(clone(model), X, y, 30).coef_)


def table(n, rng):
    """The level that sorts first, another, and the first gap all come late."""
    levels = np.where(np.arange(n) < n // 3, rng.choice(["b", "d"], n), rng.choice(list("abcd"), n))
    frame = pd.DataFrame({"x": rng.standard_normal(n) + 3, "g": levels})
    y = frame["x"] + frame["g"].map({"a": 2, "b": 0, "c": -1, "d": 1}) + rng.standard_normal(n)
    frame.loc[(frame.index > n // 2) & (rng.random(n) < 0.1), "x"] = np.nan
    return frame, y.to_numpy()


@pytest.mark.parametrize(
    ("name", "tolerance", "alpha"),
    [
        ("moments", 1e-9, 0.0),
        ("moments", 1e-9, 0.01),
        ("newton", 0.03, 0.0),
        ("newton", 0.03, 0.01),
        ("leader", 0.25, 0.01),
    ],
)
def test_levels_and_gaps_that_come_late(name, tolerance, alpha, rng):
    frame, y = table(7500, rng)
    model = clone(LEARNERS[name]).set_params(alpha=alpha, missing="fill")
    whole = clone(model).set_params(solver="auto").fit(frame, y)
    feed(model, frame, y, 250)
    assert model.result_.feature_names == whole.result_.feature_names
    assert_allclose(model.predict(frame), whole.predict(frame), atol=tolerance)


def test_late_levels_under_a_numeric_rate(rng):
    frame, y = table(300, rng)
    options = {"learning_rate": 0.01, "batch_size": 8, "momentum": 0.5, "alpha": 0.01, "missing": "drop"}
    whole = fastgd.fit(frame, y, sampling="cyclic", max_iter=1, tol=None, **options)
    assert_same(feed(GDRegressor(**options), frame, y, 30).result_, whole)


@pytest.mark.parametrize("size", [1, 37, 500])
def test_half_life_is_exact_for_squared_error(size, rng):
    X, y, _ = problem(500, 3)
    weights = rng.random(500)
    expected = fastgd.fit(X, y, alpha=0.1, sample_weight=weights * 0.5 ** (np.arange(500)[::-1] / 40))
    model = GDRegressor(alpha=0.1, half_life=40)
    assert_same(feed(model, X, y, size, sample_weight=weights).result_, expected)
    model.fit(X[:200], y[:200], weights[:200])
    assert_same(feed(model, X[200:], y[200:], size, sample_weight=weights[200:]).result_, expected)


def test_half_life_withholds_errors_and_is_checked():
    X, y, _ = problem(50, 3)
    for learn in ("fit", "partial_fit"):
        assert "half_life" in str(getattr(GDRegressor(half_life=10), learn)(X, y).result_.summary())
        for bad in (0, -1, "1 day", np.nan):
            with pytest.raises(ValueError, match="half_life must be"):
                getattr(GDRegressor(half_life=bad), learn)(X, y)
    with pytest.raises(ValueError, match="learning_rate='auto'"):
        GDRegressor(half_life=10, learning_rate=0.1).partial_fit(X, y)


def test_a_new_rate_keeps_the_velocity():
    X, y, _ = problem(60, 3)
    options = {"momentum": 0.9, "sampling": "cyclic", "max_iter": 1, "tol": None}
    model = GDRegressor(learning_rate=0.01, **options).partial_fit(X[:30], y[:30])
    model.set_params(learning_rate=0.002).partial_fit(X[30:], y[30:])
    first = fastgd.fit(X[:30], y[:30], learning_rate=0.01, **options)
    assert_same(model.result_, fastgd.fit(X[30:], y[30:], resume=first, learning_rate=0.002, max_iter=1))


@pytest.mark.parametrize("solver", ["auto", "sgd"])
@pytest.mark.parametrize("kind", ["binary", "huber"])
def test_a_few_more_rows_hardly_move_a_fit(solver, kind):
    X, y, loss = problem(4020, 4, kind)
    X = X * [1, 1000, 0.1, 1] + [0, 0, 0, 500]
    model = (GDClassifier if kind == "binary" else GDRegressor)(solver=solver, random_state=0, **loss)
    before = model.fit(X[:4000], y[:4000]).result_.decision_function(X)
    for i in range(4000, 4020):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert 0 < np.std(model.result_.decision_function(X) - before) < 0.05
