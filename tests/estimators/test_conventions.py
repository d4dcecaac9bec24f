"""Where the estimators meet the rest of scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV, cross_val_score, permutation_test_score
from support import assert_same, problem

import fastgd
from fastgd import GDClassifier, GDRegressor


def test_rows_are_matched_by_position(rng):
    table = pd.DataFrame({"x": np.arange(100.0), "y": 2 * np.arange(100.0)}).sample(frac=1, random_state=0)
    X, y = table[["x"]].reset_index(drop=True), table["y"]
    model = GDRegressor().fit(X, y, sample_weight=y + 1)
    assert (model.coef_[0], model.score(X, y)) == pytest.approx((2, 1))
    assert GDRegressor().partial_fit(X, y).coef_ == pytest.approx([2])
    assert permutation_test_score(GDRegressor(), X, y, n_permutations=3)[2] == 0.25


def test_classes_are_balanced_on_the_rows_kept():
    X, y = np.ones((200, 1)), np.repeat([0, 1], 100)
    X[:90] = np.nan
    model = GDClassifier(class_weight="balanced", missing="drop").fit(X, y)
    assert_allclose(model.predict_proba([[1.0]]), [[0.5, 0.5]])


@pytest.mark.filterwarnings("ignore:.*unseen level")
def test_a_rare_level_spoils_no_search(rng):
    X = pd.DataFrame({"x": rng.standard_normal(200), "g": ["rare"] + ["a", "b"] * 99 + ["scarce"]})
    y = 3 * X["x"] + rng.standard_normal(200)
    assert GridSearchCV(GDRegressor(), {"alpha": [100, 1e-3]}).fit(X, y).best_params_ == {"alpha": 1e-3}
    assert CalibratedClassifierCV(GDClassifier()).fit(X, y > 0).score(X, y > 0) > 0.85


def test_a_gap_in_predict_is_refused_for_frames_as_for_arrays():
    X, y, _ = problem(30, 2)
    model = GDRegressor().fit(pd.DataFrame(X), y)
    X[3, 1] = np.nan
    for holed in X, pd.DataFrame(X):
        with pytest.raises(ValueError, match="missing='fill'"):
            model.predict(holed)


def test_selectors(rng):
    X = rng.standard_normal((300, 6))
    y = X @ [10, 1, 1, 0, 0, 0] + 0.1 * rng.standard_normal(300)
    lasso = GDRegressor(alpha=0.1, l1_ratio=1)
    assert SelectFromModel(lasso).fit(X, y).get_support().tolist() == [True] * 3 + [False] * 3
    frame = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(g=np.array(list("abc"))[np.digitize(X[:, 0], [-1, 1])])
    with pytest.raises(ValueError, match="importance_getter='feature_importances_'"):
        SelectFromModel(lasso).fit_transform(frame, y)
    chosen = SelectFromModel(lasso, threshold=0.5, importance_getter="feature_importances_").fit(frame, y)
    assert chosen.get_feature_names_out().tolist() == ["x0", "x1", "g"]
    with pytest.raises(ValueError, match="importance_getter|could not convert string|pass a DataFrame"):
        RFE(lasso).fit(frame, y)


@pytest.mark.parametrize(
    ("loss", "theirs"), [("poisson", linear_model.PoissonRegressor), ("gamma", linear_model.GammaRegressor)]
)
def test_score_is_d_squared(loss, theirs, rng):
    X, y, _ = problem(200, 2, "poisson")
    y, weights = y + 0.5, rng.random(100)
    ours, theirs = (model.fit(X[:100], y[:100]) for model in (GDRegressor(loss=loss), theirs(alpha=0, tol=1e-12)))
    assert ours.score(X[100:], y[100:], weights) == pytest.approx(theirs.score(X[100:], y[100:], weights), abs=1e-6)


def test_named_columns_travel_through_cross_validation(rng):
    X, y, loss = problem(300, 2, "poisson")
    exposure, weights = rng.random(300), rng.random(300)
    frame = pd.DataFrame({"a": X[:, 0], "t": exposure, "b": X[:, 1], "w": weights})
    named = GDRegressor(offset="t", weight_column="w", **loss)
    given = GDRegressor(**loss).fit(X[100:], y[100:], weights[100:], offset=exposure[100:])
    assert_same(named.fit(frame[100:], y[100:]).result_, given.result_)
    assert cross_val_score(named, frame, y, cv=3)[0] == pytest.approx(
        given.score(X[:100], y[:100], weights[:100], exposure[:100])
    )
    rate = fastgd.fit(X[:, :0], y, offset=exposure, **loss)
    assert named.set_params(alpha=1e12, weight_column=None).fit(frame, y).score(frame, y) == pytest.approx(0, abs=1e-9)
    assert named.intercept_ == pytest.approx(rate.intercept)
    with pytest.raises(TypeError, match="pass an array to fit"):
        GDRegressor(offset=exposure).fit(X, y)


def test_alpha_by_cross_validation():
    X, y, _ = problem(100, 5)
    model = GDRegressor(alpha="cv", l1_ratio=1, cv=4).fit(X, y)
    assert model.alpha_ == fastgd.fit_path(X, y, cv=4).best_alpha
    assert_same(model.result_, fastgd.fit(X, y, alpha=model.alpha_, l1_ratio=1))
    assert GDRegressor(alpha=0.5, cv=4).fit(X, y).result_.cv is None


def test_the_translation_of_sgd_with_weights(rng):
    X, y, _ = problem(60, 3)
    weights, settings = 3 * rng.random(60), {"max_iter": 2, "tol": None}
    theirs = linear_model.SGDRegressor(alpha=0.1, learning_rate="constant", eta0=0.01, shuffle=False, **settings)
    ours = GDRegressor(alpha=0.1 / weights.mean(), learning_rate=0.01 * weights.mean(), sampling="cyclic", **settings)
    assert_allclose(ours.fit(X, y, weights).coef_, theirs.fit(X, y, sample_weight=weights).coef_, rtol=1e-9)
