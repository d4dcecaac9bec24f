"""Paths of a smooth loss by prediction and correction (Park and Hastie, 2007), keeping a Hessian while it serves."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..kernels.passes import GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..model.penalty import Penalty
from ..objectives.base import Point
from ..objectives.glm import LinearObjective
from ..objectives.problem import Problem
from .convergence import PERFECT, ConvergenceTest
from .newton import Newton
from .proximal import QuadraticModel, is_trusted
from .status import Status

_FRESH_PASSES = 2  # that an alpha takes under a fresh Hessian; any more are the price of keeping an old one
_SLOW = 0.2  # share of the gap left by a step, from which a Hessian no longer serves
# The least share of the gap that the last step, which no pass confirms, is taken to leave.
_FRESH_RATE = 1e-4
_STALE_RATE = 3e-3
_MOST_PASSES = 25


class _Optimum(NamedTuple):
    alpha: float
    theta: Array
    slope: Array  # of the loss
    value: float


class _Step(NamedTuple):
    """To the model's optimum."""

    end: Array
    change: Array
    slope_change: Array  # as the model has it

    def extrapolated(self, earlier: _Step, penalty: Penalty) -> Array:
        """The mix of two steps' ends from which the next step should be least (Anderson, 1965), on this one's face."""
        difference = self.slope_change - earlier.slope_change
        energy = inner(self.change - earlier.change, difference)
        if not energy > 0:
            return self.end
        back = inner(self.change, difference) / energy * (self.end - earlier.end)
        return np.clip(self.end - np.where(penalty.is_at_kink(self.end), 0.0, back), *penalty.face(self.end))


class Continuation:
    """One target's optima under falling multiples of a problem's penalty."""

    def __init__(self, problem: Problem, target: int, tol: float) -> None:
        self._problem = problem
        self._target = target
        self._tol = tol
        penalty = problem.penalty
        without_l2 = Penalty(penalty.l1, np.zeros(len(penalty.l2)), penalty.lower, penalty.upper)
        self._bare = LinearObjective(replace(problem, penalty=without_l2), target)
        self._hessian_cost = min(self._bare.cost(HESSIAN), 50.0)
        self._extra_passes = 0
        self._trail: list[_Optimum] = []  # the latest three

    def follow(self, alphas: Array, start: Array) -> Iterator[tuple[Array, float]]:
        """Each optimum (k, p + 1) with its loss. They stop before the first that is in doubt."""
        theta = self._bare.balanced(self._bare.from_user(start))
        for alpha in alphas.tolist():
            objective = LinearObjective(
                replace(self._problem, penalty=self._problem.penalty.scaled(alpha)), self._target
            )
            test = ConvergenceTest(objective, self._tol)
            with np.errstate(all="ignore"):  # a poor prediction may overflow, and then fails the tests of the value
                guess = self._predict(objective, alpha) if self._trail else theta
                found = self._correct(objective, test, guess, alpha) or self._by_newton(objective, test, theta, alpha)
            if found is None or not is_trusted(self._model.pivot, self._problem.penalty):
                return
            self._trail = [*self._trail[-2:], found]
            theta = found.theta
            yield objective.to_user(theta), found.value - objective.penalty.value(theta)

    def _take_hessian(self, point: Point) -> None:
        self._model = QuadraticModel(self._bare.hessian(point), len(point.theta))
        self._extra_passes = 0

    def _predict(self, objective: LinearObjective, alpha: float) -> Array:
        """The model's optimum, allowing for its error in the slope, which changes smoothly from step to step."""
        last, model = self._trail[-1], self._model
        errors = [
            (after.slope - before.slope - model.times(after.theta - before.theta))
            / math.log(before.alpha / after.alpha)
            for before, after in itertools.pairwise(self._trail)
        ]
        slope = last.slope
        if errors:
            slope = slope + math.log(last.alpha / alpha) * (2 * errors[-1] - errors[0])
        return model.step(objective.penalty, last.theta, slope, 1e-12 * objective.null)[0]

    def _correct(
        self, objective: LinearObjective, test: ConvergenceTest, theta: Array, alpha: float
    ) -> _Optimum | None:
        """By full steps. None if one of them fails to lower the objective."""
        penalty = objective.penalty
        is_due = not self._trail or self._extra_passes >= self._hessian_cost
        highest = last_gap = math.inf
        last_step = None
        for passes in range(1, _MOST_PASSES):
            point = objective.evaluate(theta, HESSIAN if is_due else GRADIENT)
            if not point.value < highest:
                return None
            if is_due:
                self._take_hessian(point)
                last_step = None
            slope = point.gradient - penalty.l2 * theta
            enough = 1e-20 * max(point.value, PERFECT * objective.null)
            moved, gap = self._model.step(penalty, theta, slope, enough)
            rate = gap / last_gap if passes > 1 else 1.0
            if gap * (_FRESH_RATE if is_due else max(rate, _STALE_RATE)) <= test.allowed(point.value):
                if test.is_runaway(point, gap, moved - theta):
                    return None
                return _Optimum(alpha, moved, self._model.slope, point.value - gap)
            self._extra_passes += passes >= _FRESH_PASSES
            is_due = passes > 1 and rate > _SLOW
            highest = point.value + objective.noise(point.value)
            step = _Step(moved, moved - theta, self._model.slope - slope)
            theta = step.extrapolated(last_step, penalty) if last_step else moved
            last_step = step
            last_gap = gap
        return None

    def _by_newton(
        self, objective: LinearObjective, test: ConvergenceTest, start: Array, alpha: float
    ) -> _Optimum | None:
        """With a line search, where the path turns too sharply for full steps."""
        solver = Newton(objective, test, start, {})
        solver.finish()
        if solver.status is not Status.CONVERGED or solver.may_be_saturated:
            return None
        point = solver.point
        self._take_hessian(point)
        slope = point.gradient - objective.penalty.l2 * point.theta
        self._model.step(objective.penalty, point.theta, slope, 1e-12 * objective.null)  # for its pivot
        return _Optimum(alpha, point.theta, slope, point.value)
