"""Held-out losses are those of explicit refits on each fold."""

import warnings

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import model_selection
from support import KINDS, assert_same, problem

import fastgd
from fastgd.api.fit import make_source
from fastgd.model.options import Options
from fastgd.solvers.folds import Dealt

ALPHAS = [0.2, 0.03, 0.002]


def row_losses(fitted, X, y):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of levels that a fold has not seen
        if fitted.loss == "log_loss":
            return -np.log(fitted.predict_proba(X)[np.arange(len(y)), y])
        mean = fitted.predict(X)
    if fitted.loss == "poisson":
        return special.xlogy(y, y / mean) - y + mean
    return special.huber(fitted.huber_delta or np.inf, mean - y)


def assert_equals_refits(X, y, cv, splits, weights=None, alphas=ALPHAS, **options):
    options = {"l1_ratio": 1} | options
    path = fastgd.fit_path(X, y, alphas, cv=cv, sample_weight=weights, **options)
    weights = np.ones(len(y)) if weights is None else weights
    rows = X.iloc if isinstance(X, pd.DataFrame) else X
    means = np.empty((len(alphas), len(splits)))
    for k, (train, test) in enumerate(splits):
        for a, alpha in enumerate(alphas):
            fitted = fastgd.fit(rows[train], y[train], alpha=alpha, sample_weight=weights[train], **options)
            means[a, k] = np.average(row_losses(fitted, rows[test], y[test]), weights=weights[test])
    table = path.summary()
    expected = np.average(means, axis=1, weights=[weights[test].sum() for _, test in splits])
    np.testing.assert_allclose(table["cv_loss"], expected, rtol=1e-6)
    np.testing.assert_allclose(table["cv_std_err"], means.std(axis=1, ddof=1) / len(splits) ** 0.5, rtol=1e-4)


def in_thirds(n):
    labels = np.random.default_rng(1).integers(3, size=n)
    return labels, list(model_selection.PredefinedSplit(labels).split())


@pytest.mark.parametrize("l1_ratio", [0.0, 0.7])
@pytest.mark.parametrize("kind", KINDS)
def test_equals_refits(kind, l1_ratio, rng):
    X, y, options = problem(120, 5, kind)
    X = X * np.geomspace(0.5, 20, 5) + 4
    assert_equals_refits(X, y, *in_thirds(120), l1_ratio=l1_ratio, **options)
    options |= {"standardize": True, "bounds": (-0.1, None), "penalty_factor": [1, 0, 2, 1, 1]}
    assert_equals_refits(X, y, *in_thirds(120), rng.integers(0, 4, 120), l1_ratio=l1_ratio, **options)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize(("form", "kind"), [(np.asarray, "squared_error"), (sparse.csr_array, "binary")])
def test_equals_refits_of_wide_data(form, kind, l1_ratio, standardize):
    X, y, options = problem(45, 300, kind)
    X[np.abs(X) < 0.4] = 0
    assert_equals_refits(form(X), y, *in_thirds(45), l1_ratio=l1_ratio, standardize=standardize, **options)


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(4),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(3, test_size=0.3, random_state=0),
    ],
)
def test_splitters_and_lists(splitter, kind, rng):
    X, y, options = problem(100, 4, kind)
    splits = list(splitter.split(X))
    assert_equals_refits(X, y, splitter, splits, **options)
    resampled = [(rng.choice(train, len(train)), test) for train, test in splits]
    assert_equals_refits(X, y, iter(resampled), resampled, **options)


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
@pytest.mark.parametrize("extra", [{}, {"l1_ratio": 0}, {"penalty_factor": {"town": 0}}])
def test_levels_scales_and_filled_means_come_from_each_training_part(kind, extra, rng):
    numbers, y, options = problem(150, 2, kind)
    X = pd.DataFrame({"size": 9 * numbers[:, 0] + 30, "age": numbers[:, 1], "town": rng.choice(list("bcde"), 150)})
    X.loc[rng.random(150) < 0.2, "size"] = np.nan
    X.loc[3, "age"] = np.nan
    labels, splits = in_thirds(150)
    for fold, town in enumerate("az"):
        X.loc[np.flatnonzero(labels == fold)[:8], "town"] = town
    assert_equals_refits(X, y, labels, splits, missing="fill", standardize=True, **options, **extra)


def test_a_nearly_perfect_fit_keeps_its_held_out_loss(rng):
    X = rng.normal(size=(90, 4))
    y = X @ [1.0, 2, 3, 4] + 1e-7 * rng.normal(size=90)
    assert_equals_refits(X, y, *in_thirds(90), alphas=[1e-3, 1e-7, 1e-10])


def test_labels_and_indices_count_dropped_rows():
    X, y, _ = problem(90, 3)
    labels, splits = in_thirds(90)
    y[::7] = np.nan
    kept = ~np.isnan(y)
    expected = fastgd.fit_path(X[kept], y[kept], ALPHAS, cv=labels[kept]).cv_loss
    for cv in (labels, splits, model_selection.PredefinedSplit(labels)):
        np.testing.assert_allclose(fastgd.fit_path(X, y, ALPHAS, cv=cv, missing="drop").cv_loss, expected)


def test_clusters_stay_whole(rng):
    """Each cluster has its own column and effect, which help only if a cluster is split between folds."""
    keys = np.repeat(np.arange(20), 10)
    X, y = np.eye(20)[keys], rng.normal(size=20)[keys]
    assert fastgd.fit_path(X, y, [1e-4], cv=5).cv_loss[0] < 0.01
    for cv in (5, model_selection.GroupKFold(4)):
        assert fastgd.fit_path(X, y, [1e-4], cv=cv, cluster=keys).cv_loss[0] > 0.2


@pytest.mark.parametrize("kind", ["squared_error", "binary"])
def test_fit_takes_the_best_alpha_repeatably(kind):
    X, y, options = problem(3000, 40, kind)
    options["l1_ratio"] = 1
    path = fastgd.fit_path(X, y, cv=5, n_jobs=1, **options)
    fitted = fastgd.fit(X, y, alpha="cv", n_jobs=3, **options)
    pd.testing.assert_frame_equal(fitted.cv, path.summary(), check_exact=True)
    assert fitted.alpha == path.best_alpha == fitted.cv["cv_loss"].idxmin()
    assert_same(fitted, fastgd.fit(X, y, alpha=fitted.alpha, **options), 1e-7)
    best = fitted.cv.loc[fitted.alpha]
    assert path.alpha_1se == fitted.cv.index[fitted.cv["cv_loss"] <= best["cv_loss"] + best["cv_std_err"]].max()


def test_a_named_solver_makes_the_final_fit():
    X, y, _ = problem(200, 4)
    fitted = fastgd.fit(X, y, alpha="cv", solver="lbfgs")
    assert (fitted.solver, fitted.alpha) == ("lbfgs", fastgd.fit(X, y, alpha="cv").alpha)


def test_random_folds_share_out_a_rare_class():
    X, _, _ = problem(200, 2)
    for seed in range(8):
        y = np.isin(np.arange(200), [seed, 50 + seed])
        assert fastgd.fit_path(X, y, [0.1], cv=2, loss="log_loss", random_state=seed).converged.all()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_grid_grows_until_the_best_is_inside(l1_ratio, rng):
    X = rng.normal(size=(300, 3))
    y = X.sum(axis=1) + 1e-5 * rng.normal(size=300)
    assert fastgd.fit(X, y, alpha="cv", l1_ratio=l1_ratio).cv["cv_loss"].min() < 1e-10
    y += rng.normal(size=300)
    raw = fastgd.fit(X * [1e6, 1, 1e-2], y, alpha="cv", l1_ratio=l1_ratio)
    assert raw.cv["cv_loss"].min() < 0.6
    assert len(fastgd.fit_path(X, y, ALPHAS[:1], cv=3).alphas) == 1


def test_an_estimated_threshold_is_fixed_once(rng):
    X = rng.normal(size=(400, 5))
    y = 10 * X[:, 0] + rng.normal(size=400)
    y[:10] += 1e4
    fitted = fastgd.fit(X, y, loss="huber", alpha="cv", l1_ratio=1)
    assert fitted.huber_delta == pytest.approx(1.345, rel=0.2)
    fixed = fastgd.fit(X, y, loss="huber", huber_delta=fitted.huber_delta, alpha="cv", l1_ratio=1)
    pd.testing.assert_frame_equal(fitted.cv, fixed.cv)


def test_one_pass_over_a_stream_and_dask():
    X, y, _ = problem(600, 8)
    chunks = [(X[k : k + 100], y[k : k + 100]) for k in range(0, 600, 100)]
    streamed = fastgd.fit_stream(iter(chunks), alpha="cv", l1_ratio=1, standardize=True)
    assert_same(streamed, fastgd.fit(X, y, alpha=streamed.alpha, l1_ratio=1, standardize=True))
    assert streamed.cv["cv_loss"].min() == pytest.approx(streamed.objective, rel=0.05)
    lazy = dask.array.from_array(X, (100, 8)), dask.array.from_array(y, 100)
    pd.testing.assert_frame_equal(fastgd.fit_path(*lazy, cv=5, standardize=True).summary(), streamed.cv)


def test_a_stream_has_the_losses_of_its_folds_in_memory():
    X, y, _ = problem(600, 8)
    chunks = [(X[k : k + 200], y[k : k + 200]) for k in range(0, 600, 200)]
    labels = np.concatenate([Dealt(5, 0).labels(make_source(*chunk, Options())) for chunk in chunks])
    assert np.bincount(labels).tolist() == [120] * 5
    expected = fastgd.fit(X, y, alpha="cv", cv=labels).cv
    pd.testing.assert_frame_equal(fastgd.fit_stream(iter(chunks), alpha="cv").cv, expected, rtol=1e-9)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_a_wide_stream_is_read_once(solver):
    X, y, _ = problem(40, 400)
    streamed = fastgd.fit_stream(iter([(X[:20], y[:20]), (X[20:], y[20:])]), alpha="cv", solver=solver)
    assert_same(streamed, fastgd.fit(X, y, alpha="cv"), 1e-6)


def test_a_stream_may_outgrow_its_first_levels(monkeypatch, rng):
    monkeypatch.setattr("fastgd.data.stream.LARGEST_HESSIAN", 4)
    X = pd.DataFrame({"town": np.append(rng.choice(list("ab"), 100), rng.choice(list("abcdef"), 100))})
    y = (X["town"] == "e") + rng.normal(0, 0.3, 200)
    streamed = fastgd.fit_stream([(X[:100], y[:100]), (X[100:], y[100:])], alpha="cv")
    assert_same(streamed, fastgd.fit(X, y, alpha=streamed.alpha))


def test_independent_labels_keep_their_own_intercepts():
    X, y, _ = problem(200, 3)
    Y = np.column_stack([y > 1, y > 3]).astype(int)
    chosen = fastgd.GDClassifier(alpha="cv", l1_ratio=1).fit(X, Y)
    expected = fastgd.GDClassifier(alpha=chosen.alpha_, l1_ratio=1).fit(X, Y)
    np.testing.assert_allclose(chosen.intercept_, expected.intercept_, rtol=1e-6)


def test_each_group_chooses_its_alpha(rng):
    X = pd.DataFrame({"size": rng.normal(size=120), "town": rng.choice(list("abcd"), 120)})
    y = X["size"] + (X["town"] > "b") + rng.normal(0, 0.3, 120)
    groups = fastgd.fit_groups(X, y, np.arange(120) // 60, alpha="cv", l1_ratio=1)
    np.testing.assert_allclose(np.asarray(groups.coef)[1], fastgd.fit(X[60:], y[60:], alpha="cv", l1_ratio=1).coef)


def test_a_stream_of_labels():
    X, y, options = problem(300, 3, "binary")
    streamed = fastgd.fit_stream([(X[:150], y[:150]), (X[150:], y[150:])], alpha="cv", cv=2, **options)
    assert_same(streamed, fastgd.fit(X, y, alpha=streamed.alpha, **options), 1e-7)
    assert streamed.cv["cv_loss"].min() == pytest.approx(streamed.objective, rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 1}, "cv must be"),
        ({"cv": 31}, "a fold with no rows"),
        ({"cv": [0, 1]}, "each of the 30 rows"),
        ({"cv": np.zeros(30)}, "only one fold label"),
        ({"cv": np.arange(30) % 3, "sample_weight": np.arange(30) % 3}, "fold 0 of cv has no held-out rows"),
        ({"cv": [(range(30), [])]}, "no held-out rows"),
        ({"cv": [([], range(30))]}, "no training rows"),
        ({"cv": [(range(20), [30])]}, "from 0 to 29"),
        ({"cv": 3, "alpha": 0.1}, "cv needs alpha='cv'"),
        ({"alpha": "auto"}, "alpha must be"),
    ],
)
def test_bad_folds_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fastgd.fit(*problem(30, 2)[:2], **{"alpha": "cv"} | options)


def test_bad_rows_are_named():
    X, y, _ = problem(30, 2)
    with pytest.raises(ValueError, match="no training rows of the class True"):
        fastgd.fit(X, np.arange(30) == 4, loss="log_loss", alpha="cv")
    X[17, 1] = np.nan
    with pytest.raises(ValueError, match="column 1 .* row 17"):
        fastgd.fit(X, y, alpha="cv")
