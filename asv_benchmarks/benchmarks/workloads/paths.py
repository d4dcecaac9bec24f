"""Penalty paths and cross-validation, and one large L1 fit. Every contender gets the same alphas and folds."""

import functools

import numpy as np

import fastgd

from ..datasets import SMALL, correlated
from ..second_environment import Elsewhere
from ..workload import Workload

SHAPES = {"100k x 100": (100_000, 100), "10k x 1000": (10_000, 1000), "500 x 20000": (500, 20_000)}
FOLDS = 5


def planted(n, p, binary=False):
    """Twenty true non-zeros, and 100 alphas down to 1e-3 of the largest, or 1e-2 for labels and for wide data."""
    X, _ = correlated(n, p)
    rng = np.random.default_rng(1)
    z = X[:, rng.choice(X.shape[1], 20, replace=False)] @ rng.standard_normal(20) / np.sqrt(20)
    y = (2 * z + rng.logistic(size=len(z)) > 0).astype(float) if binary else 1 + z + rng.standard_normal(len(z))
    top = np.abs((y - y.mean()) @ X).max() / len(y)
    return X, y, np.geomspace(top, top * (1e-2 if binary or p > n else 1e-3), 100)


def path_objective(fits, X, y, alphas, binary=False):
    """Summed over the alphas, of (alphas, coef, intercept). A peer that stops early keeps its last model."""
    _, coef, intercept = fits
    places = np.minimum(np.arange(len(alphas)), len(coef) - 1)
    z = X @ coef[places].T + intercept[places]
    losses = np.logaddexp(0, z) - y[:, None] * z if binary else (z - y[:, None]) ** 2 / 2
    return float(losses.mean(axis=0).sum() + alphas @ np.abs(coef[places]).sum(axis=1))


def chosen_objective(fit, X, y, alphas):
    """How far (alpha, coef, intercept) is above the optimum at its own alpha, as a ratio."""
    alpha, coef, intercept = fit
    value = path_objective((None, coef[None], np.array([intercept])), X, y, np.array([alpha]))
    return value / fastgd.fit(X, y, alpha=alpha, l1_ratio=1).objective


def our_path(X, y, alphas, **options):
    def fit():
        path = fastgd.fit_path(X, y, alphas, **options)
        return path.alphas, path.coef, path.intercept

    return fit


def our_choice(X, y, alphas):
    def fit():
        path = fastgd.fit_path(X, y, alphas, cv=FOLDS)
        best = path.at(path.best_alpha)
        return path.best_alpha, best.coef, best.intercept

    return fit


def lasso_path(X, y, alphas):
    from sklearn.linear_model import lasso_path

    def fit():
        mean = X.mean(axis=0)
        centred = np.subtract(X, mean, order="F" if X.shape[1] > len(X) else "C")
        gram = centred.T @ centred if X.shape[1] <= len(X) else False
        target = y - y.mean()
        products = {"Xy": target @ centred, "check_input": False} if gram is not False else {}
        coef = lasso_path(centred, target, alphas=alphas, precompute=gram, copy_X=False, **products)[1].T
        return alphas, coef, y.mean() - coef @ mean

    return fit


def lasso_cv(X, y, alphas):
    from sklearn.linear_model import LassoCV

    def fit():
        model = LassoCV(alphas=alphas, cv=FOLDS, n_jobs=-1).fit(X, y)
        return model.alpha_, model.coef_, model.intercept_

    return fit


def adelie(X, y, alphas, binary=False, folds=0):
    import os

    import adelie
    import numpy as np

    X = np.asfortranarray(X)  # its own order, and not timed
    family = adelie.glm.binomial if binary else adelie.glm.gaussian
    settings = {"early_exit": False, "n_threads": os.cpu_count(), "progress_bar": False}

    def fit():
        state = adelie.grpnet(X, family(y), lmda_path=alphas, **settings)
        return state.lmdas, state.betas.toarray(), state.intercepts

    def choose():
        search = adelie.cv_grpnet(X, family(y), min_ratio=alphas[-1] / alphas[0], n_folds=folds, seed=0, **settings)
        state = adelie.grpnet(X, family(y), lmda_path=search.lmdas[: search.best_idx + 1], **settings)
        return state.lmdas[-1], state.betas[-1].toarray()[0], state.intercepts[-1]

    return choose if folds else fit


def our_ridge(X, y):
    def fit():
        fitted = fastgd.fit(X, y, alpha="cv")
        return fitted.alpha, fitted.coef, fitted.intercept

    return fit


def ridge_cv(X, y):
    from sklearn.linear_model import RidgeCV

    def fit():
        model = RidgeCV(len(y) * np.geomspace(1e-4, 1e3, 50)).fit(X, y)
        return model.alpha_ / len(y), model.coef_, model.intercept_

    return fit


def ridge_objective(fit, X, y):
    """As `chosen_objective`."""
    alpha, coef, intercept = fit
    value = np.mean((X @ coef + intercept - y) ** 2) / 2 + alpha * (coef @ coef) / 2
    return value / fastgd.fit(X, y, alpha=alpha).objective


def text():
    """Sixty Zipf-distributed words a row, as TF-IDF with rows of unit length, and noisy labels."""
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    n, p = (2000, 500) if SMALL else (200_000, 50_000)
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, p + 1)
    words = rng.choice(p, 60 * n, p=shares / shares.sum()).astype(np.int32)
    counts = sparse.csr_array((np.ones(60 * n), words, np.arange(0, 60 * n + 1, 60, dtype=np.int32)), (n, p))
    counts.sum_duplicates()
    X = sparse.csr_array(TfidfTransformer().fit_transform(counts))
    return X, (3 * X @ rng.standard_normal(p) + rng.logistic(size=n) > 0).astype(float)


def our_text(X, y):
    def fit():
        fitted = fastgd.fit(X, y, loss="log_loss", alpha=1 / len(y), l1_ratio=1)
        return None, fitted.coef[None], np.array([fitted.intercept])

    return fit


def l1_logistic(solver, X, y):
    from sklearn.linear_model import LogisticRegression

    def fit():
        model = LogisticRegression(l1_ratio=1, solver=solver, random_state=0).fit(X, y)
        return None, model.coef_, model.intercept_

    return fit


def text_objective(fits, X, y):
    return path_objective(fits, X, y, np.array([1 / len(y)]), binary=True)


TEXT_PEERS = {solver: functools.partial(l1_logistic, solver) for solver in ("liblinear", "newton-cd")}
WORKLOADS = {"L1 logistic, text": Workload(text, our_text, TEXT_PEERS, objective=text_objective)}
for label, shape in SHAPES.items():
    WORKLOADS[f"lasso path, {label}"] = Workload(
        functools.partial(planted, *shape),
        our_path,
        {"lasso_path": lasso_path, "adelie": Elsewhere(adelie)},
        objective=path_objective,
    )
    WORKLOADS[f"lasso with folds, {label}"] = Workload(
        functools.partial(planted, *shape),
        our_choice,
        {"LassoCV": lasso_cv, "adelie": Elsewhere(adelie, lambda *data: {"folds": FOLDS})},
        objective=chosen_objective,
    )
    WORKLOADS[f"logistic lasso path, {label}"] = Workload(
        functools.partial(planted, *shape, binary=True),
        functools.partial(our_path, loss="log_loss"),
        {"adelie": Elsewhere(adelie, lambda *data: {"binary": True})},
        objective=functools.partial(path_objective, binary=True),
    )
for label in ("100k x 100", "500 x 20000"):
    WORKLOADS[f"ridge with folds, {label}"] = Workload(
        lambda shape=SHAPES[label]: planted(*shape)[:2], our_ridge, {"RidgeCV": ridge_cv}, objective=ridge_objective
    )
