"""Many small models."""

from functools import partial

import numpy as np

import fastgd

from .. import datasets
from ..workload import Workload

WINDOW = 250


def _frame(X, y, **more):
    import polars as pl

    names = [f"x{j}" for j in range(X.shape[1])]
    return pl.DataFrame({**dict(zip(names, X.T.copy())), "y": y, **more}), names


def polars_groups(X, y, keys, function="lin_reg"):
    import polars_ds as pds

    frame, names = _frame(X, y, key=keys)
    fit = getattr(pds, function)
    return lambda: frame.group_by("key").agg(fit(*names, target="y", add_bias=True).alias("theta"))


def polars_rolling(X, y):
    import polars_ds as pds

    frame, names = _frame(X, y)
    return lambda: frame.select(pds.rolling_lin_reg(*names, target="y", window_size=WINDOW, add_bias=True).alias("fit"))


def _scores(theta, X):
    return np.einsum("ij,ij->i", X, theta[:, :-1]) + theta[:, -1]


def _group_scores(fitted, X, keys):
    theta = fitted.parameters[:, 0] if hasattr(fitted, "coef") else np.array(fitted.sort("key")["theta"].to_list())
    return _scores(theta.reshape(len(theta), -1)[keys], X)


def squared_error(fitted, X, y, keys):
    return np.mean((_group_scores(fitted, X, keys) - y) ** 2) / 2


def log_loss(fitted, X, y, keys):
    scores = _group_scores(fitted, X, keys)
    return np.mean(np.logaddexp(0, scores) - y * scores)


def window_error(fitted, X, y):
    """Of the windows that tile the series."""
    ends = slice(WINDOW - 1, None, WINDOW)
    is_ours = hasattr(fitted, "coef")
    theta = fitted.parameters[ends, 0] if is_ours else np.array(fitted["fit"].struct["coeffs"][ends].to_list())
    return np.mean((_scores(np.repeat(theta, WINDOW, axis=0), X) - y) ** 2) / 2


def logistic_groups():
    X, y = datasets.correlated(400_000, 4, "binary")
    return X, y, np.arange(len(y)) % (len(y) // 200)


WORKLOADS = {
    "10000 groups, 1M x 5": Workload(
        datasets.grouped,
        lambda *data: lambda: fastgd.fit_groups(*data),
        {"polars-ds": polars_groups},
        objective=squared_error,
    ),
    "2000 logistic groups of 200 x 4": Workload(
        logistic_groups,
        lambda *data: lambda: fastgd.fit_groups(*data, loss="log_loss"),
        {"polars-ds": partial(polars_groups, function="logistic_reg")},
        objective=log_loss,
    ),
    "rolling, 1M x 4, window 250": Workload(
        partial(datasets.correlated, 1_000_000, 4),
        lambda X, y: lambda: fastgd.fit_rolling(X, y, WINDOW),
        {"polars-ds": polars_rolling},
        objective=window_error,
    ),
}
