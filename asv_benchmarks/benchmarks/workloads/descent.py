"""Gradient descent, and learning a batch at a time."""

from functools import partial
from itertools import cycle

import numpy as np
from scipy import sparse

import fastgd

from .. import contenders as by
from .. import datasets
from ..contenders import ours, peer, reference
from ..datasets import correlated
from ..workload import SKLEARN, Workload

HUBER = {"loss": "huber", "huber_delta": 1.0}
RIDGE = {"alpha": 1e-5}


def textbook(data, model=None, baselines=None, **options):
    options |= {"tol": None} | (model or {})
    return Workload(data, ours(**options), (baselines or {}) | {"reference": reference(**options)}, model or {})


def shuffled_sgd(data, rate, alpha=0.0):
    settings = {"penalty": "l2" if alpha else None, "alpha": alpha, "learning_rate": "constant", "eta0": rate}
    theirs = peer(SKLEARN + "SGDRegressor", max_iter=5, tol=None, random_state=0, **settings)
    options = {"solver": "sgd", "learning_rate": rate, "max_iter": 5, "tol": None, "random_state": 0, "alpha": alpha}
    return Workload(data, ours(**options), {"SGDRegressor": theirs}, {"alpha": alpha})


def one_row(method):
    def sgd_regressor():
        from sklearn.linear_model import SGDRegressor

        return SGDRegressor(random_state=0)

    theirs = {"SGDRegressor": by.row_by_row(sgd_regressor, method)}
    return Workload(partial(correlated, 1000, 10), by.row_by_row(lambda: fastgd.GDRegressor(), method), theirs)


def hashed(n_batches=40, rows=1000, per_row=50, p=1 << 20):
    """Batches of unit rows whose values lie evenly among the columns, with labels."""
    n_batches, rows, p = (2, 100, 1 << 12) if datasets.SMALL else (n_batches, rows, p)
    rng = np.random.default_rng(0)
    n = n_batches * rows
    starts = np.arange(0, n * per_row + 1, per_row, dtype=np.int32)
    X = sparse.csr_array(
        (np.full(n * per_row, per_row**-0.5), rng.integers(p, size=n * per_row, dtype=np.int32), starts), (n, p)
    )
    X.sum_duplicates()
    y = (X @ rng.standard_normal(p) * 3 + rng.logistic(size=n) > 0).astype(int)
    return ([(X[start : start + rows], y[start : start + rows]) for start in range(0, n, rows)],)


def next_batch(make):
    """One call of `partial_fit`, on a model that has had each batch once."""

    def prepare(batches):
        model = make()
        for X, y in batches:
            model.partial_fit(X, y, classes=[0, 1])
        upcoming = cycle(batches)
        return lambda: model.partial_fit(*next(upcoming))

    return prepare


def hashed_stream():
    def sgd_classifier():
        from sklearn.linear_model import SGDClassifier

        return SGDClassifier("log_loss", random_state=0)

    def log_loss(model, batches):
        scores = np.concatenate([(2 * y - 1) * model.decision_function(X) for X, y in batches])
        return np.logaddexp(0, -scores).mean() + model.alpha / 2 * (model.coef_**2).sum()

    theirs = {"SGDClassifier": next_batch(sgd_classifier)}
    return Workload(hashed, next_batch(lambda: fastgd.GDClassifier()), theirs, objective=log_loss)


WORKLOADS = {
    "gd, bakery, 10000 epochs": Workload(
        datasets.bakery,
        ours(learning_rate=1e-5, max_iter=10_000, tol=None),
        {"triple loop": by.triple_loop(1e-5, 10_000)},
    ),
    "gd, 1000 epochs, 150 x 4": textbook(partial(correlated, 150, 4), learning_rate=0.01, max_iter=1000),
    "gd, 1000 epochs, 100k x 20": textbook(partial(correlated, 100_000, 20), learning_rate=0.01, max_iter=1000),
    "sgd, 5 epochs, 1M x 10": shuffled_sgd(partial(correlated, 1_000_000, 10), 1e-4),
    "sgd, 5 epochs, 1M x 100": shuffled_sgd(partial(correlated, 1_000_000, 100), 1e-4),
    "sgd, 5 epochs, 10k x 20": shuffled_sgd(partial(correlated, 10_000, 20), 1e-3),
    "sgd, 5 epochs, 50k x 1000": shuffled_sgd(partial(correlated, 50_000, 1000), 1e-4),
    "sgd, batches of 32, 100k x 20": textbook(
        partial(correlated, 100_000, 20), learning_rate=0.01, batch_size=32, max_iter=5, random_state=0
    ),
    "adam, batches of 32, 100k x 20": textbook(
        partial(correlated, 100_000, 20),
        optimizer="adam",
        learning_rate=1e-3,
        batch_size=32,
        max_iter=5,
        random_state=0,
    ),
    "sgd at its defaults, flights": Workload(
        datasets.flights, ours(solver="sgd", random_state=0), {"scaler + SGDRegressor": by.scaled_sgd}
    ),
    "huber gd, 20 epochs, 1M x 10": textbook(partial(correlated, 1_000_000, 10), HUBER, learning_rate=0.3, max_iter=20),
    "huber gd, 20 epochs, 1M x 100": textbook(
        partial(correlated, 1_000_000, 100), HUBER, learning_rate=0.3, max_iter=20
    ),
    "sparse sgd, 5 epochs": shuffled_sgd(datasets.skewed_sparse, 1e-3, **RIDGE),
    "partial_fit, 1000 rows of 50 values in 2^20 columns": hashed_stream(),
    "1000 one-row partial_fit calls": one_row("partial_fit"),
    "1000 one-row predict calls": one_row("predict"),
}
