"""The textbook rules in plain numpy: to learn from, and to check the fast code against.

It takes dense arrays and does no checking, stopping test or tuning: a run uses its whole budget.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

Array = Any


@dataclass
class Result:
    coef: Array
    intercept: Any
    objective: float
    n_steps: int
    classes: Array = None


def loss_values(loss: str, Y: Array, Z: Array, delta: float) -> Array:
    """The loss of each row and target at the scores Z."""
    if loss == "squared_error":
        return (Z - Y) ** 2 / 2
    if loss == "huber":
        size = np.abs(Z - Y)
        return np.where(size <= delta, size**2 / 2, delta * (size - delta / 2))
    if loss == "poisson":  # half the deviance
        return Y * (np.log(np.where(Y > 0, Y, 1)) - Z) + np.exp(Z) - Y
    if Z.shape[1] == 1:
        return np.logaddexp(0, Z) - Y * Z
    return Y * (np.logaddexp.reduce(Z, axis=1, keepdims=True) - Z)


def loss_slopes(loss: str, Y: Array, Z: Array, delta: float) -> Array:
    """Its derivative in each score."""
    if loss == "squared_error":
        return Z - Y
    if loss == "huber":
        return np.clip(Z - Y, -delta, delta)
    if loss == "poisson":
        return np.exp(Z) - Y
    total = np.logaddexp(0, Z) if Z.shape[1] == 1 else np.logaddexp.reduce(Z, axis=1, keepdims=True)
    return np.exp(Z - total) - Y


def loss_curvatures(loss: str, Y: Array, Z: Array, delta: float) -> Array:
    """Its second derivatives, (n, k, k)."""
    mean, identity = loss_slopes(loss, Y, Z, delta) + Y, np.eye(Z.shape[1])
    if loss == "log_loss":
        return mean[:, :, None] * (identity - mean[:, None, :])
    curvature = mean if loss == "poisson" else np.abs(Z - Y) <= delta if loss == "huber" else np.ones_like(Z)
    return curvature[:, :, None] * identity


@dataclass
class Problem:
    """Parameters are a (p + 1, k) array with the intercepts in its last row."""

    X: Array
    Y: Array
    weights: Array  # with a mean of one, or None
    loss: str
    delta: float
    l1: float
    l2: float
    fit_intercept: bool

    def objective(self, theta: Array) -> float:
        w = theta[:-1]
        losses = loss_values(self.loss, self.Y, self.X @ w + theta[-1], self.delta).sum(axis=1)
        return np.average(losses, weights=self.weights) + self.l1 * np.abs(w).sum() + self.l2 / 2 * (w**2).sum()

    def gradient(self, theta: Array, rows: Any = slice(None)) -> Array:
        """Of all but the L1 part, on a batch."""
        X, w = self.X[rows], theta[:-1]
        slopes = loss_slopes(self.loss, self.Y[rows], X @ w + theta[-1], self.delta)
        if self.weights is not None:
            slopes *= self.weights[rows, None]
        gradient = np.empty_like(theta)
        gradient[:-1] = X.T @ slopes / len(X) + self.l2 * w
        gradient[-1] = slopes.sum(axis=0) / len(X) if self.fit_intercept else 0
        return gradient

    def design(self) -> Array:
        return np.column_stack([self.X, np.full(len(self.X), float(self.fit_intercept))])

    def hessian(self, theta: Array) -> Array:
        A, k = self.design(), theta.shape[1]
        curvatures = loss_curvatures(self.loss, self.Y, A @ theta, self.delta) / len(A)
        if self.weights is not None:
            curvatures = curvatures * self.weights[:, None, None]
        hessian = np.einsum("ni,nab,nj->iajb", A, curvatures, A, optimize=True).reshape(theta.size, -1)
        return hessian + self.l2 * np.diag(np.arange(theta.size) < theta.size - k)

    def exact_step(self, theta: Array, direction: Array) -> float:
        """Bisect for the step at which the slope along `direction` is zero."""

        def is_downhill(step: float) -> bool:
            with np.errstate(all="ignore"):
                return bool((self.gradient(theta + step * direction) * direction).sum() < 0)

        low, high = 0.0, 1.0
        while is_downhill(high) and high < 1e30:
            low, high = high, 2 * high
        while low < (middle := (low + high) / 2) < high and high > 1e-100:
            low, high = (middle, high) if is_downhill(middle) else (low, middle)
        return low


def soft_threshold(w: Array, threshold: Any) -> Array:
    return np.sign(w) * np.maximum(np.abs(w) - threshold, 0)


def batches(n: int, batch_size: int, sampling: Any, epochs: int, random_state: Any) -> Iterator[Array]:
    generator = np.random.default_rng(random_state)
    for _ in range(epochs):
        if not isinstance(sampling, str):
            order = sampling
        elif sampling == "cyclic":
            order = np.arange(n)
        else:
            order = generator.permutation(n) if sampling == "shuffle" else generator.integers(n, size=n)
        for start in range(0, len(order), batch_size):
            yield order[start : start + batch_size]


def descend(
    problem: Problem, theta: Array, schedule: Any, rate: Any, decay: float, momentum: float, average: bool
) -> tuple[Array, int]:
    """One update for each batch of rows in `schedule`."""
    velocity, total, t = np.zeros_like(theta), np.zeros_like(theta), 0
    for t, rows in enumerate(schedule, 1):
        gradient = problem.gradient(theta, rows)
        step = problem.exact_step(theta, -gradient) if rate == "line_search" else rate / t**decay
        moved = theta - step * gradient
        if momentum:
            moved += momentum * velocity
        if problem.l1:
            moved[:-1] = soft_threshold(moved[:-1], step * problem.l1)
        if momentum:
            velocity = moved - theta
        if average:
            total += moved
        theta = moved
    return total / t if average else theta, t


def newton(problem: Problem, theta: Array, iterations: int) -> Array:
    """Minimise the quadratic model, then halve the step until the objective falls."""
    for _ in range(iterations):
        gradient, hessian, target = problem.gradient(theta).ravel(), problem.hessian(theta), theta.flatten()
        if problem.l1:  # coordinate descent
            thresholds = problem.l1 * (np.arange(theta.size) < theta[:-1].size)
            for j in np.tile(np.flatnonzero(hessian.diagonal()), 200):
                slope = gradient[j] + hessian[j] @ (target - theta.ravel())
                target[j] = soft_threshold(target[j] - slope / hessian[j, j], thresholds[j] / hessian[j, j])
        else:
            scale = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
            target -= scale * np.linalg.lstsq(hessian * scale * scale[:, None], scale * gradient, rcond=1e-14)[0]
        if problem.loss == "log_loss" and theta.shape[1] > 1:  # what is common to all classes changes nothing
            intercepts = target[-theta.shape[1] :]
            intercepts -= intercepts.mean()
        step, before = target.reshape(theta.shape) - theta, problem.objective(theta)
        with np.errstate(all="ignore"):
            while not problem.objective(theta + step) <= before * (1 + 1e-14):
                step /= 2
        theta = theta + step
    return theta


def least_squares(problem: Problem) -> Array:
    """Centre, weigh, append a row for each penalised coefficient, and take the shortest solution."""
    X, Y, (n, p) = problem.X, problem.Y, problem.X.shape
    x_mean, y_mean = (np.average(part, axis=0, weights=problem.weights) * problem.fit_intercept for part in (X, Y))
    roots = np.sqrt((np.ones(n) if problem.weights is None else problem.weights) / n)[:, None]
    A = np.vstack([roots * (X - x_mean), np.sqrt(problem.l2) * np.eye(p)])
    w = np.linalg.lstsq(A, np.vstack([roots * (Y - y_mean), np.zeros((p, Y.shape[1]))]), rcond=1e-14)[0]
    return np.vstack([w, y_mean - x_mean @ w])


def fit(
    X: Array, y: Array, *, loss: str = "squared_error", huber_delta: float | None = None, alpha: float = 0.0,
    l1_ratio: float = 0.0, fit_intercept: bool = True, sample_weight: Array = None, solver: str = "auto",
    learning_rate: Any = "auto", decay: float = 0.0, momentum: float = 0.0, average: bool = False,
    batch_size: int | None = None, sampling: Any = None, max_iter: int | None = None, max_steps: int | None = None,
    tol: Any = None, coef_init: Array = None, intercept_init: Any = None, random_state: Any = None,
    n_jobs: int | None = None,
) -> Result:  # fmt: skip
    """`fastgd.fit` by the textbook. `tol` and `n_jobs` are accepted so that one call suits both, and have no effect."""
    X, y, classes = np.asarray(X, float).reshape(len(X), -1), np.asarray(y), None
    if loss == "huber" and huber_delta is None:
        raise ValueError("the reference needs huber_delta")
    weights = None if sample_weight is None else np.asarray(sample_weight, float)
    replays = not (sampling is None or isinstance(sampling, str))
    if weights is not None:  # a weight of zero drops the row
        kept = weights > 0
        sampling = (np.cumsum(kept) - 1)[np.asarray(sampling)[kept[sampling]]] if replays else sampling
        X, y, weights = X[kept], y[kept], weights[kept] / weights[kept].mean()
    if loss == "log_loss":
        classes = np.unique(y)
        Y = (y[:, None] == (classes[1:] if len(classes) == 2 else classes)).astype(float)
    else:
        Y = np.asarray(y, float).reshape(len(y), -1)
    problem = Problem(X, Y, weights, loss, huber_delta or 0.0, alpha * l1_ratio, alpha * (1 - l1_ratio), fit_intercept)

    theta, n_steps = np.zeros((X.shape[1] + 1, Y.shape[1])), 1
    theta[:-1] = 0 if coef_init is None else np.atleast_2d(coef_init).T
    theta[-1] = 0 if intercept_init is None else intercept_init
    if solver == "auto":
        is_direct = loss == "squared_error" and not problem.l1
        solver = (
            "sgd"
            if batch_size or sampling is not None
            else "gd"
            if learning_rate != "auto"
            else "lstsq"
            if is_direct
            else "newton"
        )
    if solver == "lstsq":
        theta = least_squares(problem)
    elif solver == "newton":
        n_steps = min(max_iter or max_steps or 30, max_steps or max_iter or 30)
        theta = newton(problem, theta, n_steps)
    elif solver not in ("gd", "sgd") or learning_rate == "auto":
        raise ValueError("the reference has 'lstsq', 'newton', and 'gd' and 'sgd' with a numeric rate or 'line_search'")
    else:
        epochs = 1 if replays else max_iter or max_steps or 1000
        if solver == "gd":
            schedule: Any = (slice(None) for _ in range(epochs))
        else:
            schedule = batches(
                len(X),
                batch_size or 1,
                np.asarray(sampling) if replays else sampling or "shuffle",
                epochs,
                random_state,
            )
        theta, n_steps = descend(problem, theta, islice(schedule, max_steps), learning_rate, decay, momentum, average)
    is_flat = y.ndim == 1 and theta.shape[1] == 1
    coef, intercept = (theta[:-1, 0], float(theta[-1, 0])) if is_flat else (theta[:-1].T, theta[-1])
    return Result(coef, intercept, float(problem.objective(theta)), n_steps, classes)
