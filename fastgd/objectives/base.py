"""A function with derivatives. Full-batch solvers see this, never the data."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..kernels.passes import GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg import preconditioners
from ..linalg.preconditioners import Preconditioner


class Point(NamedTuple):
    theta: Array  # flat
    value: float
    gradient: Array  # of all but the L1 part
    order: int = GRADIENT
    second: Any = None  # the second derivatives that `order` asked for


class Objective:
    """What a solver may ask of the function that it minimises."""

    shape: tuple[int, int]
    penalised: Array  # flat masks of ones and zeros
    free: Array
    l1 = 0.0
    l2 = 0.0
    null = 0.0  # the scale of the objective: about its value with no columns
    separation_floor = 0.0  # a value that only separable classes can get under
    is_quadratic = False
    target = 0

    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        raise NotImplementedError

    def exact_value(self, theta: Array) -> float:
        return self.evaluate(theta).value

    def hessian(self, point: Point) -> Array:
        return point.second

    def preconditioner(self, point: Point, damping: float = 0.0) -> Preconditioner:
        """From whatever second derivatives the point has."""
        return (
            preconditioners.Cholesky(self.hessian(point), damping)
            if point.order == HESSIAN
            else preconditioners.Identity()
        )

    def cost(self, order: int) -> float:
        """Of making a metric of this order, in gradient evaluations; infinite if it is out of reach."""
        return math.inf

    def noise(self, value: float) -> float:
        """How far rounding may move the value."""
        return 1e-14 * (abs(value) + math.sqrt(abs(value) * self.null))

    def gap_scale(self, value: float) -> float:
        """What the gap is measured against."""
        return value

    def moves_scores_far(self, step: Array) -> bool:
        """Whether the step may change some row's curvature so much that the quadratic model is void."""
        return False

    def to_user(self, theta: Array) -> Array:
        return theta.reshape(self.shape).copy()

    def from_user(self, parameters: Array) -> Array:
        return parameters.ravel().copy()

    def movable(self, point: Point, pseudo_gradient: Array) -> Array | None:
        """Under L1, all but the coefficients that the penalty holds at zero."""
        return (point.theta != 0) | (pseudo_gradient != 0) | (self.penalised == 0) if self.l1 else None

    def pseudo_gradient(self, point: Point) -> Array:
        """The subgradient nearest to zero."""
        if not self.l1:
            return point.gradient
        l1, gradient = self.l1 * self.penalised, point.gradient
        return np.where(point.theta == 0, gradient - np.clip(gradient, -l1, l1), gradient + l1 * np.sign(point.theta))
