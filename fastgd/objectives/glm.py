"""A linear model's objective, by passes over the rows."""

import copy
import functools
import math
from typing import Self

import numpy as np

from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, VALUE
from ..kernels.simd import Array
from ..linalg.loss_sums import LossSums, loss_sums
from ..linalg.preconditioners import Preconditioner
from .base import Objective, Point
from .curvature import Curvature
from .problem import Problem
lazy from .tables import TableCurvature


class LinearObjective(Objective):
    """One target's objective.

    Its parameters are the user's coefficients, and the intercept of columns and target less `shift`: large offsets
    then cancel before anything is multiplied.
    """

    def __init__(self, problem: Problem, target: int = 0) -> None:
        description, moments = problem.description, problem.moments
        self.problem = problem
        self.target = target
        self.family = problem.families[target]
        self.is_quadratic = self.family.is_quadratic
        self.loss = description.kernel_loss(self.family)
        self.p = p = description.p
        self.k = description.n_scores
        self.shape = self.k, p + 1
        self.penalty = problem.penalty.on_parameters(self.k)
        self.convexity = problem.penalty.ridge or 0.0

        mean, variance = moments.mean[:p], moments.variance[:p]
        measured = problem.target(target)
        self.shift = np.zeros(p + 1)
        if problem.has_intercept:
            self.shift[:p] = description.layout.affordable_shift(mean, variance)
            self.shift[p] = 0.0 if self.family.link_name else measured.mean
        self.spread = np.ones(p + 1)
        self.spread[:p] = variance if problem.has_intercept else variance + mean * mean
        self.free = self._per_parameter(self.spread[:p] > 0)

        self._null_model = self.family.null_model(measured)
        self.null = self._null_model.loss
        self._may_saturate = bool(self.family.link_name) and problem.has_intercept and not description.has_offset
        if problem.penalty.is_absent and not description.has_offset:
            self.separation_floor = self._null_model.separation_floor

    @functools.cached_property
    def curvature(self) -> Curvature:
        if self.problem.description.categories and self.problem.shape.has_large_category:
            return TableCurvature(copy.copy(self))  # a copy, since a cycle would keep the rows alive
        return Curvature(self.problem, self.shift[:-1], self.spread, self.free)

    def _per_parameter(self, columns: Array | float) -> Array:
        mask = np.empty(self.shape)
        mask[:, :-1] = columns
        mask[:, -1] = self.problem.has_intercept
        return mask.ravel()

    def as_given(self) -> Self:
        """The same function of the user's own parameters, for the textbook rules."""
        plain = object.__new__(type(self))
        plain.__dict__ = {name: value for name, value in vars(self).items() if name not in ("curvature", "model")}
        plain.shift = np.zeros(self.p + 1)
        plain.free = self._per_parameter(1.0)
        return plain

    def to_user(self, theta: Array) -> Array:
        parameters = theta.reshape(self.shape).copy()
        parameters[:, -1] += self.shift[-1] - np.einsum("ij,j->i", parameters[:, :-1], self.shift[:-1])
        return parameters

    def from_user(self, parameters: Array) -> Array:
        theta = parameters.copy()
        theta[:, -1] -= self.shift[-1] - np.einsum("ij,j->i", theta[:, :-1], self.shift[:-1])
        return self.penalty.project(theta.ravel() * self.free)

    def jacobian(self) -> Array:
        """Of `to_user`, for one score: a row for each of our parameters."""
        matrix = np.eye(self.p + 1)
        matrix[:-1, -1] = -self.shift[:-1]
        return matrix

    def null_model(self) -> Array:
        """The intercept-only fit, or as near to it as the bounds allow."""
        theta = np.zeros(self.shape)
        if self.problem.has_intercept:
            theta[:, -1] = self._null_model.scores - self.problem.moments.mean_offset
        return self.penalty.project(theta.ravel())

    def balanced(self, theta: Array) -> Array:
        """Less what is common to all of softmax's classes, which only adds to an L2 penalty and no step removes."""
        lines = theta.reshape(self.shape)
        return (lines - lines.mean(axis=0)).ravel() if self.curvature.keeps_zero_sum else theta

    def start_at(self, parameters: Array) -> Array:
        """A user's start. One at which exp(z) is astronomical is drawn towards the null model."""
        theta = self.balanced(self.from_user(parameters))
        for _ in range(1100 if self.family.link_name else 0):  # halvings that take any float to zero
            if self.exact_value(theta) < 1e12 * (self.null + 1):
                break
            theta = (theta + self.null_model()) / 2
        return theta

    def _sums(self, theta: Array, order: int) -> LossSums:
        lines = theta.reshape(self.shape)
        sums = self.problem.source.reduce(loss_sums, self.loss, self.target, self.shift, lines, order)
        return LossSums.unpack(sums / self.problem.moments.total, self.shape, order)

    def _point(self, theta: Array, order: int, sums: LossSums) -> Point:
        gradient = sums.gradient.ravel()
        if self.penalty.has_l2:
            gradient = gradient + self.penalty.l2 * theta
        return Point(theta, sums.value + self.penalty.value(theta), gradient * self.free, order, sums.second)

    @np.errstate(all="ignore")  # a trial step may overflow; callers test the value
    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        if (known := self._known_curvature(theta, order)) is not None:
            return self.evaluate(theta)._replace(order=order, second=known)
        if order >= BLOCKS and self.curvature.defers(order):
            return self.evaluate(theta)._replace(order=order)
        return self.evaluate_in_full(theta, order)

    def evaluate_in_full(self, theta: Array, order: int) -> Point:
        """By one pass, with the second derivatives as arrays."""
        sums = self._sums(theta, order)
        if order and (least := self.least_curvature(sums.value)):
            self.curvature.add_floor(sums.second, order, least)
        return self._point(theta, order, sums)

    def least_curvature(self, loss: float) -> float:
        """Far worse than the null model, every row may lie where its loss is straight."""
        return 1e-3 * min(self.null, 1.0) if self._may_saturate and loss > 10 * self.null else 0.0

    def _known_curvature(self, theta: Array, order: int) -> Array | None:
        """Where every row has the same curvature, the moments give the second derivatives."""
        if self.is_quadratic and order == DIAGONAL:
            return self.curvature.from_moments(order)
        if order < BLOCKS or not self.problem.moments.full or self.problem.description.has_offset:
            return None
        lines = theta.reshape(self.shape)
        each_row = None if lines[:, :-1].any() else self.family.curvature(lines[:, -1])
        return None if each_row is None else self.curvature.from_moments(order, each_row)

    @np.errstate(all="ignore")
    def exact_value(self, theta: Array) -> float:
        return self._sums(theta, VALUE).value + self.penalty.value(theta)

    def hessian(self, point: Point) -> Array:
        return self.curvature.hessian(point)

    def preconditioner(self, point: Point, damping: float = 0.0) -> Preconditioner:
        return self.curvature.preconditioner(point, damping)

    def cost(self, order: int) -> float:
        return self.problem.shape.solving_cost(order, self.penalty.has_kinks)

    def noise(self, value: float) -> float:
        return super().noise(value) + self._null_model.noise

    def gap_scale(self, value: float) -> float:
        return self.family.gap_scale(value, self.null)

    def _score_variance(self, step: Array) -> float:
        """That the step would add if the columns were uncorrelated."""
        return float(np.einsum("ij,j->", step.reshape(self.shape) ** 2, self.spread))

    def moves_scores_far(self, step: Array) -> bool:
        moments = self.problem.moments
        return bool(self.family.link_name) and self._score_variance(step) * moments.total > 0.01 * moments.lightest

    def is_flat_along(self, direction: Array, curvature: float) -> bool:
        return not curvature > 1e-15 * self._score_variance(direction) and math.isfinite(curvature)
