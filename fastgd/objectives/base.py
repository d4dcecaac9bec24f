"""A function with derivatives. Full-batch solvers see this, never the data."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.passes import GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import Cholesky, Identity, Preconditioner
from ..model.penalty import Penalty

NO_CURVATURE = np.empty((0, 0, 0))


class Point(NamedTuple):
    theta: Array  # flat
    value: float
    gradient: Array  # of all that is smooth
    order: int = GRADIENT
    second: Array = NO_CURVATURE  # the second derivatives that `order` asked for


class Objective:
    """What a solver may ask of the function that it minimises."""

    shape: tuple[int, int]
    penalty: Penalty  # on the flat parameters
    free: Array  # one where a parameter may move, and zero where not
    null = 0.0  # the scale of the objective: about its value with no columns
    separation_floor = 0.0  # a value that only separable classes can get under
    convexity = 0.0  # the least curvature that the penalty guarantees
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
        return Cholesky(self.hessian(point), damping) if point.order == HESSIAN else Identity()

    def cost(self, order: int) -> float:
        """Of making a preconditioner of this order, in gradient evaluations; infinite if it is out of reach."""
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

    def is_flat_along(self, direction: Array, curvature: float) -> bool:
        """Whether this second derivative along `direction` is no more than rounding."""
        return False

    def to_user(self, theta: Array) -> Array:
        return theta.reshape(self.shape).copy()

    def from_user(self, parameters: Array) -> Array:
        return parameters.ravel().copy()

    def violation(self, point: Point) -> Array:
        """The subgradient nearest to zero."""
        return self.penalty.violation(point.theta, point.gradient)

    def movable(self, point: Point, violation: Array) -> Array | None:
        """All but the parameters that a kink holds; None where there are no kinks."""
        return (violation != 0) | ~self.penalty.is_at_kink(point.theta) if self.penalty.has_kinks else None
