"""The objective and its derivatives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .losses import Array, loss_curvatures, loss_slopes, loss_values


@dataclass
class Problem:
    """Parameters are a (p + 1, k) array with the intercepts in its last row. The penalty's parts may be (p, 1)."""

    X: Array
    Y: Array
    weights: Array | None  # with a mean of one
    loss: str
    parameter: float
    l1: Array | float
    l2: Array | float
    fit_intercept: bool
    lower: Array | float = -np.inf
    upper: Array | float = np.inf
    offset: Array | None = None  # (n, 1) or (n, k)

    def scores(self, theta: Array, rows: Any = slice(None)) -> Array:
        scores = self.X[rows] @ theta[:-1] + theta[-1]
        return scores if self.offset is None else scores + self.offset[rows]

    def objective(self, theta: Array) -> float:
        w = theta[:-1]
        losses = loss_values(self.loss, self.Y, self.scores(theta), self.parameter).sum(axis=1)
        return np.average(losses, weights=self.weights) + (self.l1 * np.abs(w) + self.l2 / 2 * w**2).sum()

    def gradient(self, theta: Array, rows: Any = slice(None)) -> Array:
        """Of all but the L1 part, on a batch."""
        X = self.X[rows]
        slopes = loss_slopes(self.loss, self.Y[rows], self.scores(theta, rows), self.parameter)
        if self.weights is not None:
            slopes *= self.weights[rows, None]
        gradient = np.empty_like(theta)
        gradient[:-1] = X.T @ slopes / len(slopes) + self.l2 * theta[:-1]
        gradient[-1] = slopes.sum(axis=0) / len(slopes) if self.fit_intercept else 0
        return gradient

    def hessian(self, theta: Array) -> Array:
        A = np.column_stack([self.X, np.full(len(self.X), float(self.fit_intercept))])
        curvatures = loss_curvatures(self.loss, self.Y, self.scores(theta), self.parameter) / len(A)
        if self.weights is not None:
            curvatures = curvatures * self.weights[:, None, None]
        hessian = np.einsum("ni,nab,nj->iajb", A, curvatures, A, optimize=True).reshape(theta.size, -1)
        return hessian + np.diag(self.for_each_parameter(self.l2, theta))

    @staticmethod
    def for_each_parameter(values: Array | float, theta: Array, intercept: float = 0.0) -> Array:
        out = np.full(theta.shape, intercept)
        out[:-1] = values
        return out.ravel()

    @property
    def has_kinks(self) -> bool:
        return bool(np.any(self.l1) or np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    def prox(self, w: Array, step: Array | float) -> Array:
        return np.clip(soft_threshold(w, step * self.l1), self.lower, self.upper)


def soft_threshold(w: Array, threshold: Array | float) -> Array:
    return np.sign(w) * np.maximum(np.abs(w) - threshold, 0)
