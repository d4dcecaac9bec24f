"""The iteration that Newton's method, L-BFGS and line-search descent share: a direction, a step, a test."""

import math

import numpy as np

from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import Preconditioner, inner
from ..objectives.base import Objective, Point
from .base import Objectives, Saved, Solver
from .convergence import PERFECT, ConvergenceTest
from .line_search import search
from .proximal import lasso_step

_PATIENCE = 10  # steps without a visible gain, and more in a slow run, after which rounding has had the last word


class Descent(Solver):
    flatness = 0.9
    damping = 0.0
    is_singular = False

    def __init__(self, objective: Objective, convergence: ConvergenceTest, start: Array, saved: Saved) -> None:
        self.objective, self.convergence = objective, convergence
        saved = self.restore_counts(saved)
        self.step_length, self._least_gap, self._idle = saved.get("step_length", 1.0), math.inf, 0
        self.curvature_order, self.curvature_epoch = saved.get("metric_order", -1), saved.get("metric_epoch", 0)
        self.stalled = False
        self.restore(saved)
        if "theta" in saved:
            self._take_curvature(objective.evaluate(saved["metric_theta"], self.curvature_order))
            self.point = objective.evaluate(
                saved["theta"], self.curvature_order if self.curvature_epoch == self.epochs else GRADIENT
            )
        else:
            self._arrive(objective.evaluate(start, self.order_due(self.epochs)))
        self._last_gain_at = self.point.value
        self._aim()

    def restore(self, saved: Saved) -> None:
        """Take back what `save` added."""

    def order_due(self, epoch: int) -> int:
        """The second derivatives to take at this epoch's point."""
        return GRADIENT

    def affordable_order(self, epoch: int, allowance: float) -> int:
        """Take a better or a fresher metric once the epochs so far have cost as much as it will.

        One lasts longer while the objective has hardly moved.
        """
        cost = self.objective.cost
        orders = (HESSIAN, DIAGONAL) if self.objective.l1 else (HESSIAN, BLOCKS, DIAGONAL)
        order = next(
            (order for order in orders if cost(order) <= allowance or order == DIAGONAL and cost(order) < 1), GRADIENT
        )
        age, lifetime = epoch - self.curvature_epoch, max(cost(order) + 1, min(epoch / 3, 20), 2)
        has_moved = self.curvature_order < 0 or self.point.value < 0.99 * self._curvature_value
        is_stale = not self.objective.is_quadratic and age >= lifetime * (1 if has_moved else 2.5)
        return order if order > self.curvature_order or is_stale else GRADIENT

    def _take_curvature(self, point: Point) -> None:
        """Under L1 a whole Hessian gives proximal steps, which may cross zero; others keep to an orthant."""
        self.crosses_zero, self._curvature_theta = bool(self.objective.l1) and point.order == HESSIAN, point.theta
        self._curvature_value = point.value
        if self.crosses_zero:
            self._hessian = self.objective.hessian(point)
            np.einsum("ii->i", self._hessian)[:] *= 1 + self.damping
        else:
            self.preconditioner: Preconditioner = self.objective.preconditioner(point, self.damping)
            self.is_singular = self.preconditioner.damping > self.damping

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        """A downhill direction among the parameters in `mask`, and an estimate of the gap."""
        raise NotImplementedError

    def first_step(self) -> float:
        return 1.0

    def learn(self, before: Point, after: Point) -> None:
        """Note a step that was taken."""

    def forget(self) -> bool:
        """Drop what earlier steps taught, and return whether there was anything."""
        return False

    def trusts_gap(self) -> bool:
        return False

    def _arrive(self, point: Point) -> None:
        self.point = point
        if point.order or self.curvature_order < 0:
            if point.order >= BLOCKS:
                self.forget()
            self._take_curvature(point)
            self.curvature_order, self.curvature_epoch = point.order, self.epochs

    @np.errstate(all="ignore")
    def _aim(self) -> None:
        objective, point = self.objective, self.point
        gradient, mask = objective.pseudo_gradient(point), None
        if self.crosses_zero:
            enough, l1 = 1e-20 * max(point.value, PERFECT * objective.null), objective.l1 * objective.penalised
            self.direction, self.gap = lasso_step(self._hessian, point.gradient, point.theta, l1, enough)
        else:
            mask = objective.movable(point, gradient)
            self.direction, self.gap = self.find_direction(gradient, mask)
        if mask is not None:  # a coefficient leaves zero only downhill
            self.direction[(point.theta == 0) & (objective.penalised > 0) & (self.direction * gradient >= 0)] = 0.0
        self.slope = -self.gap if self.crosses_zero else inner(gradient, self.direction)
        if not self.slope < 0 and self.forget():
            return self._aim()
        self.stalled = self.stalled or not self.slope < 0 or self._idle > _PATIENCE + self.epochs // 8
        self.test()
        can_do_better = GRADIENT < self.curvature_order < HESSIAN and objective.cost(HESSIAN) < math.inf
        if self.stalled and can_do_better and self.finished and not (self.converged or self.convergence.separated):
            self.stalled, self._idle, self._least_gap = False, 0, math.inf
            self._arrive(objective.evaluate(point.theta, HESSIAN))
            self._aim()

    def point_to_judge(self) -> Point:
        return self.point

    def test(self) -> None:
        accepted = self.convergence.accepts(
            self.point_to_judge(), self.gap, self.direction, self.trusts_gap(), self.stalled
        )
        self.converged = accepted and not self.convergence.separated
        self.finished = accepted or (self.stalled and self.convergence.tol is not None)

    def advance(self, epochs: int, steps: int) -> Objectives:
        before, found = self.point, None
        if not self.stalled:
            order = self.order_due(self.epochs + 1)
            found = search(
                self.objective,
                before,
                self.direction,
                self.slope,
                self.first_step(),
                self.flatness,
                order,
                self.crosses_zero,
            )
        self.epochs, self.steps = self.epochs + 1, self.steps + 1
        if found is not None:
            after, self.step_length = found
            has_gained = self._last_gain_at - after.value > self.objective.noise(after.value)  # small gains add up
            self._last_gain_at = after.value if has_gained else self._last_gain_at
            self._idle = 0 if has_gained or self.gap < 0.9 * self._least_gap else self._idle + 1
            self._least_gap = min(self.gap, self._least_gap)
            if not self.crosses_zero:
                self.learn(before, after)
            self._arrive(after)
            self._aim()
        elif not self.stalled:
            self.stalled = not self.forget()
            self._aim()
        return [self.point.value]

    def parameters(self) -> Array:
        return self.objective.to_user(self.point.theta)

    def values(self) -> list[float]:
        objective = self.objective
        return [objective.exact_value(self.point.theta) if objective.is_quadratic else self.point.value]

    def save(self) -> Saved:
        saved = super().save()
        if not self.finished:
            saved |= {"theta": self.point.theta, "metric_theta": self._curvature_theta, "step_length": self.step_length}
            saved |= {"metric_order": self.curvature_order, "metric_epoch": self.curvature_epoch} | self.memory()
        return saved

    def memory(self) -> Saved:
        """What `restore` needs."""
        return {}
