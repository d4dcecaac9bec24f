import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import assert_same, problem

import fastgd
from fastgd import GDClassifier, GDRegressor


def feed(model, X, y, sizes, **more):
    for part in np.split(np.arange(len(y)), np.cumsum(sizes)):
        if len(part):
            model.partial_fit(X[part], y[part], **more)
    return model


@parametrize_with_checks([GDRegressor(), GDClassifier(), GDRegressor(loss="gamma"), GDClassifier(loss="hinge")])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_grid_search_in_a_pipeline_with_text_labels():
    X, y = load_wine(return_X_y=True, as_frame=True)
    grid = GridSearchCV(
        make_pipeline(StandardScaler(), GDClassifier()), {"gdclassifier__alpha": [1e-3, 100]}, n_jobs=2, cv=3
    )
    grid.fit(X, y.map(dict(enumerate("abc"))))
    assert grid.best_params_ == {"gdclassifier__alpha": 1e-3}
    assert pickle.loads(pickle.dumps(grid)).predict(X[:1]).tolist() == ["a"]


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5}])
def test_class_weight(class_weight):
    X, y = load_breast_cancer(return_X_y=True)
    total = len(y) if class_weight == "balanced" else len(y) + 4 * (y == 0).sum()
    theirs = LogisticRegression(alpha=1e-4 * total, class_weight=class_weight, solver="newton-cholesky", tol=1e-12).fit(
        X, y
    )
    assert_allclose(
        GDClassifier(class_weight=class_weight).fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-6
    )


def test_frames_warm_starts_and_translations():
    X, y, _ = problem(100, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = GDRegressor(learning_rate=0.1, max_iter=2, tol=None, warm_start=True).fit(frame, y).fit(frame, y)
    assert_same(model.result_, fastgd.fit(X, y, learning_rate=0.1, max_iter=4, tol=None))
    assert_allclose(model.predict(frame[list("cab")]), model.predict(X))
    assert model.feature_names_in_.tolist() == list("abc")
    with pytest.raises(TypeError, match="l1_ratio"):
        GDRegressor(penalty="l1")
    with pytest.raises(ValueError, match="decay=power_t"):
        GDRegressor(learning_rate="invscaling").fit(X, y)


def test_early_stopping_keeps_the_epoch_before_overfitting():
    X, y, _ = problem(1060, 50)
    settings = {"solver": "gd", "learning_rate": 0.05, "max_iter": 5000, "random_state": 0}
    early = GDRegressor(early_stopping=True, validation_fraction=0.25, **settings).fit(X[:60], y[:60])
    assert early.n_iter_ < 500
    assert (
        early.score(X[60:], y[60:]) > GDRegressor(tol=None, **settings).fit(X[:60], y[:60]).score(X[60:], y[60:]) + 0.5
    )


@pytest.mark.parametrize(("solver", "tolerance"), [("auto", 1e-9), ("sgd", 2e-3)])
@pytest.mark.parametrize("sizes", [[1] * 1500, [1, 9, 90, 400, 500], [20] * 70])
def test_partial_fit_on_raw_columns(solver, tolerance, sizes, rng):
    X = rng.standard_normal((1500, 3))
    X[:20, 1] = 0.5
    scales = np.array([1e-3, 1, 1e4])
    model = feed(GDRegressor(solver=solver), (X + 100) * scales, X @ [1, -2, 3] + 4, sizes)
    assert_allclose(model.coef_ * scales, [1, -2, 3], atol=tolerance * (20 if len(sizes) == 5 else 5))
    before = model.coef_.copy()
    assert_array_equal(model.partial_fit(X[:5], np.ones(5), sample_weight=np.zeros(5)).coef_, before)
    with pytest.raises(ValueError, match="row 0"):
        model.partial_fit(X[:1], [np.nan])
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("kind", ["huber", "poisson", "binary", "softmax"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_partial_fit_comes_near_the_optimum_in_one_pass(kind, form):
    X, y, loss = problem(6000, 4, kind)
    X, more = X * [1, 1000, 0.1, 1] + [0, 0, 0, 500], {"classes": np.unique(y)} if loss["loss"] == "log_loss" else {}
    model = feed((GDClassifier if more else GDRegressor)(**loss), form(X), y, [1, 1, 8] + [100] * 59, **more)
    parts = fastgd.fit(
        X, y, coef_init=model.coef_, intercept_init=model.intercept_, learning_rate=1e-30, max_iter=1, tol=None, **loss
    )
    assert parts.objective < 1.01 * fastgd.fit(X, y, **loss).objective


@pytest.mark.parametrize(
    "rule", [{}, {"decay": 0.3, "average": True, "alpha": 0.1}, {"batch_size": 8, "momentum": 0.5}]
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_chunks_under_a_numeric_rate_are_one_cyclic_epoch(rule, form):
    X, y, _ = problem(103, 4)
    model = feed(GDRegressor(learning_rate=0.02, **rule), form(X), y, [1, 2, 30, 17])
    assert_same(
        model.result_, fastgd.reference.fit(X, y, learning_rate=0.02, sampling="cyclic", max_iter=1, **rule), 1e-12
    )


@pytest.mark.parametrize(
    "model",
    [
        GDRegressor(),
        GDRegressor(loss="huber", solver="sgd"),
        GDRegressor(learning_rate=0.01, momentum=0.5, average=True),
    ],
)
def test_a_pickled_estimator_resumes_exactly(model):
    X, y, _ = problem(200, 3)
    model = feed(clone(model), X[:100], y[:100], [7])
    twin = pickle.loads(pickle.dumps(model))
    assert_array_equal(feed(twin, X[100:], y[100:], [30]).coef_, feed(model, X[100:], y[100:], [30]).coef_)


def test_partial_fit_goes_on_from_fit():
    X, y, _ = problem(200, 3)
    assert_same(GDRegressor().fit(X[:150], y[:150]).partial_fit(X[150:], y[150:]).result_, fastgd.fit(X, y))


@pytest.mark.filterwarnings("ignore:.*predictions are missing")
def test_score_takes_the_rows_as_fit_does():
    X = pd.DataFrame({"x": [3.0, 1, 4, np.nan, 6, 5]})
    for model, y in (
        (GDRegressor(missing="drop"), 2 * X["x"]),
        (GDClassifier(missing="drop"), (X["x"] > 3).map({True: "a", False: "b"})),
    ):
        assert model.fit(X, y).score(X, y) == pytest.approx(1)


def test_a_batch_that_diverges_changes_nothing():
    X, y, _ = problem(60, 2)
    calm, shaken = (GDRegressor(loss="huber", learning_rate=0.01).partial_fit(X[:30], y[:30]) for _ in range(2))
    with pytest.raises(fastgd.DivergenceError):
        shaken.partial_fit(X * 1e120, y)
    assert_array_equal(shaken.partial_fit(X[30:], y[30:]).coef_, calm.partial_fit(X[30:], y[30:]).coef_)
