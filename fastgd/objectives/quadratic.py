"""Squared error from its moments, with no further pass over the rows."""

import functools

import numpy as np

from ..kernels import gd
from ..kernels.passes import DIAGONAL, GRADIENT
from ..kernels.simd import LANES, Array
from ..linalg.loss_sums import LossSums, kernel_width
from ..linalg.preconditioners import Cholesky, Preconditioner, inner
from .base import NO_CURVATURE, Point
from .glm import LinearObjective
from .problem import Problem


class QuadraticObjective(LinearObjective):
    @property
    def _columns(self) -> Array:
        """Of the moments: X's, and this target's."""
        columns = np.arange(self.p + 1)
        columns[-1] += self.target
        return columns

    @property
    def _means(self) -> Array:
        """Of those columns, less our shift."""
        moments, columns = self.problem.moments, self._columns
        return (moments.shift[columns] - self.shift) + moments.shifted_mean[columns]

    @functools.cached_property
    def model(self) -> gd.Moments:
        p, width = self.p, kernel_width(self.p)
        covariance, y = self.problem.moments.covariance, p + self.target
        lines = np.zeros((p + 2, width))
        lines[:p, :p] = covariance[:p, :p]
        lines[p, :p] = covariance[y, :p]
        lines[p + 1, : p + 1] = self._means
        y_mean = float(lines[p + 1, p])
        lines[p + 1, p] = 1.0
        strips = np.ascontiguousarray(lines[:p].reshape(p, width // LANES, LANES).transpose(1, 0, 2))
        cross, means = lines[p].copy(), lines[p + 1].copy()
        return gd.Moments(strips, cross, means, y_mean, float(covariance[y, y]), np.zeros((2, width)))

    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        lines = np.zeros((2, len(self.model.mean)))
        lines[0, : self.p + 1] = theta
        loss = gd.evaluate(self.model, lines[:1], lines[1:])
        second = self.curvature.from_moments(order) if order > GRADIENT else NO_CURVATURE
        return self._point(theta, order, LossSums(loss, lines[1:, : self.p + 1], second))

    def has_cancelled(self, theta: Array, value: float) -> bool:
        """Near a perfect fit, a value from the moments is a small difference of large terms."""
        return value < 1e-4 * (self.null + inner(self.spread[:-1] * theta[:-1], theta[:-1]))

    def measures_gap(self, point: Point, preconditioner: Preconditioner) -> bool:
        """Whether the decrement under this preconditioner is the gap itself, to a few digits."""
        is_sound = isinstance(preconditioner, Cholesky) and preconditioner.is_sound
        return is_sound and not self.has_cancelled(point.theta, point.value)

    def exact_value(self, theta: Array) -> float:
        value, moments = self.evaluate(theta).value, self.problem.moments
        if not self.has_cancelled(theta, value):
            return value
        if moments.r_factor is None:
            return super().exact_value(theta) if self.problem.source.repeatable else value
        line = np.append(theta[:-1], -1.0)
        residual = moments.r_factor[:, self._columns] @ line
        level = self._means @ line + theta[-1]
        return float(residual @ residual / moments.total + level * level) / 2 + self.penalty.value(theta)

    def cost(self, order: int) -> float:
        return 0.5 if order == DIAGONAL else self.p / 100

    def noise(self, value: float) -> float:
        return 1e-14 * (value + self.null)


def make_objective(problem: Problem, target: int = 0) -> LinearObjective:
    """From the moments where they suffice."""
    kind = QuadraticObjective if problem.moments.full and problem.family.is_quadratic else LinearObjective
    return kind(problem, target)
