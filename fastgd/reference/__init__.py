"""The textbook rules in plain numpy: to learn from, and to check the fast code against.

It takes dense arrays and does no checking, stopping test or tuning: a run uses its whole budget.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .descent import batches, descend
from .losses import Array
from .problem import Problem
from .second_order import least_squares, newton

__all__ = ["Problem", "Result", "fit"]

_LOSSES_OF_LABELS = ("log_loss", "hinge", "squared_hinge")


@dataclass
class Result:
    coef: Array
    intercept: Array | float
    objective: float
    n_steps: int
    classes: Array | None = None


def fit(
    X: ArrayLike, y: ArrayLike, *, loss: str = "squared_error", huber_delta: float | None = None, power: float = 1.5,
    quantile: float = 0.5, theta: float | None = None, alpha: float = 0.0, l1_ratio: float = 0.0,
    standardize: bool = False, penalty_factor: ArrayLike | None = None, bounds: tuple[Any, Any] | None = None,
    fit_intercept: bool = True, sample_weight: ArrayLike | None = None, offset: ArrayLike | None = None,
    solver: str = "auto", batch_size: int | None = None, sampling: Any = None, max_iter: int | None = None,
    max_steps: int | None = None, tol: Any = None, coef_init: ArrayLike | None = None,
    intercept_init: ArrayLike | None = None, random_state: Any = None, n_jobs: int | None = None,
    learning_rate: Any = "auto", **rule: Any,
) -> Result:  # fmt: skip
    """`fastgd.fit` by the textbook. `tol` and `n_jobs` are accepted so that one call suits both, and have no effect.

    `rule` holds the other options of the update, such as `momentum`.
    """
    y = np.asarray(y)
    X = np.asarray(X, float).reshape(len(y), -1)
    parameter = {"huber": huber_delta, "tweedie": power, "quantile": quantile, "negative_binomial": theta}.get(
        loss, 0.0
    )
    if parameter is None:
        raise ValueError(f"the reference needs {'huber_delta' if loss == 'huber' else 'theta'}")
    offset = None if offset is None else np.asarray(offset, float).reshape(len(y), -1)
    weights = None if sample_weight is None else np.asarray(sample_weight, float)
    replays = not (sampling is None or isinstance(sampling, str))
    if weights is not None:  # a weight of zero drops the row
        kept = weights > 0
        sampling = (np.cumsum(kept) - 1)[np.asarray(sampling)[kept[sampling]]] if replays else sampling
        X, y, weights = X[kept], y[kept], weights[kept] / weights[kept].mean()
        offset = None if offset is None else offset[kept]
    classes = np.unique(y) if loss in _LOSSES_OF_LABELS else None
    if classes is None:
        Y = np.asarray(y, float).reshape(len(y), -1)
    else:
        Y = (y[:, None] == (classes[1:] if len(classes) == 2 else classes)).astype(float)

    factor, unit = _column(penalty_factor, 1.0), _deviations(X, weights) if standardize else 1.0
    l1, l2 = alpha * l1_ratio * factor * unit, alpha * (1 - l1_ratio) * factor * unit**2
    lower, upper = map(_column, bounds or (None, None), (-np.inf, np.inf))
    problem = Problem(X, Y, weights, loss, parameter, l1, l2, fit_intercept, lower, upper, offset)
    point = np.zeros((X.shape[1] + 1, Y.shape[1]))
    point[:-1] = np.clip(0 if coef_init is None else np.atleast_2d(coef_init).T, lower, upper)
    point[-1] = 0 if intercept_init is None else intercept_init

    if solver == "auto":
        solver = _solver_for(problem, learning_rate, is_stochastic=bool(batch_size) or sampling is not None)
    if solver == "lstsq":
        point, n_steps = least_squares(problem), 1
    elif solver == "newton":
        n_steps = min(filter(None, [max_iter, max_steps]), default=30)
        point = newton(problem, point, n_steps)
    elif solver not in ("gd", "sgd") or learning_rate == "auto":
        raise ValueError("the reference has 'lstsq', 'newton', and 'gd' and 'sgd' with a numeric rate or 'line_search'")
    else:
        epochs = 1 if replays else max_iter or max_steps or 1000
        schedule: Any = (slice(None) for _ in range(epochs))
        if solver == "sgd":
            order = np.asarray(sampling) if replays else sampling or "shuffle"
            schedule = batches(len(X), batch_size or 1, order, epochs, random_state)
        point, n_steps = descend(problem, point, islice(schedule, max_steps), learning_rate, **rule)
    is_flat = y.ndim == 1 and point.shape[1] == 1
    coef, intercept = (point[:-1, 0], float(point[-1, 0])) if is_flat else (point[:-1].T, point[-1])
    return Result(coef, intercept, float(problem.objective(point)), n_steps, classes)


def _column(values: ArrayLike | None, default: float) -> Array | float:
    return default if values is None else np.asarray(values, float).reshape(-1, 1)


def _deviations(X: Array, weights: Array | None) -> Array:
    """One for a constant column."""
    variance = np.average((X - np.average(X, axis=0, weights=weights)) ** 2, axis=0, weights=weights)
    return np.where(np.ptp(X, axis=0) > 0, np.sqrt(variance), 1.0)[:, None]


def _solver_for(problem: Problem, learning_rate: Any, is_stochastic: bool) -> str:
    if is_stochastic:
        return "sgd"
    if learning_rate != "auto":
        return "gd"
    return "lstsq" if problem.loss == "squared_error" and not problem.has_kinks else "newton"
