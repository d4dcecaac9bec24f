"""The iteration that Newton's method, L-BFGS and line-search descent share: a direction, a step, a test."""

import math

import numpy as np

from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import Preconditioner, inner
from ..objectives.base import Objective, Point
from .base import Checkpoint, Objectives
from .convergence import PERFECT, ConvergenceTest, Iterative
from .line_search import search, search_proximal
from .proximal import proximal_step
from .status import Status

_PATIENCE = 10  # steps without a visible gain, and more in a slow run, after which rounding has had the last word


class Descent(Iterative):
    """A subclass chooses the directions, and when to take second derivatives.

    With kinks, a whole Hessian gives proximal Newton steps (Lee, Sun and Saunders, 2014), which may cross them.
    Other steps keep to one face, as in OWL-QN (Andrew and Gao, 2007).
    """

    flatness = 0.9  # the share of the slope that a step may leave
    damping = 0.0
    is_singular = False

    def __init__(self, objective: Objective, convergence: ConvergenceTest, start: Array, saved: Checkpoint) -> None:
        super().__init__(objective, convergence)
        saved = self.restore_counts(saved)
        self.step_length = saved.get("step_length", 1.0)
        self.curvature_order = saved.get("curvature_order", -1)
        self.curvature_epoch = saved.get("curvature_epoch", 0)
        self._reset_patience()
        self.restore(saved)
        if "point" in saved:
            self._take_curvature(objective.evaluate(saved["curvature_point"], self.curvature_order))
            is_fresh = self.curvature_epoch == self.epochs
            self.point = objective.evaluate(saved["point"], self.curvature_order if is_fresh else GRADIENT)
        else:
            self._arrive(objective.evaluate(start, self.order_due(self.epochs)))
        self._last_gain_at = self.point.value
        self._aim()

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        """A downhill direction among the parameters in `mask`, and an estimate of the gap."""
        raise NotImplementedError

    def order_due(self, epoch: int) -> int:
        """The second derivatives to take at this epoch's point."""
        return GRADIENT

    def first_step(self) -> float:
        return 1.0

    def learn(self, before: Point, after: Point) -> None:
        """Note a step that was taken."""

    def forget(self) -> bool:
        """Drop what earlier steps taught, and return whether there was anything."""
        return False

    def memory(self) -> Checkpoint:
        """What earlier steps taught."""
        return {}

    def restore(self, saved: Checkpoint) -> None:
        """Take back what `memory` gave."""

    def trusts_gap(self) -> bool:
        return False

    def point_to_test(self) -> Point:
        return self.point

    def test(self) -> Status:
        return self.convergence.verdict(self.point_to_test(), self.gap, self.direction, self.trusts_gap(), self.stalled)

    def affordable_order(self, epoch: int, allowance: float) -> int:
        """Take a better or a fresher preconditioner once the epochs so far have cost as much as it will.

        One lasts longer while the objective has hardly moved.
        """
        cost = self.objective.cost
        orders = (HESSIAN,) if self.objective.penalty.has_kinks else (HESSIAN, BLOCKS)
        cheapest = DIAGONAL if cost(DIAGONAL) < 1 else GRADIENT
        order = next((order for order in orders if cost(order) <= allowance), cheapest)
        lifetime = max(cost(order) + 1, min(epoch / 3, 20), 2)
        if self.curvature_order >= 0 and self.point.value >= 0.99 * self._curvature_point.value:
            lifetime *= 2.5
        is_stale = not self.objective.is_quadratic and epoch - self.curvature_epoch >= lifetime
        return order if order > self.curvature_order or is_stale else GRADIENT

    def _reset_patience(self) -> None:
        self.stalled = False
        self._idle = 0
        self._least_gap = math.inf

    def _take_curvature(self, point: Point) -> None:
        self._curvature_point = point
        self.is_proximal = self.objective.penalty.has_kinks and point.order == HESSIAN
        if self.is_proximal:
            self._hessian = self.objective.hessian(point)
            np.einsum("ii->i", self._hessian)[:] *= 1 + self.damping
        else:
            self.preconditioner: Preconditioner = self.objective.preconditioner(point, self.damping)
            self.is_singular = self.preconditioner.damping > self.damping

    def _arrive(self, point: Point) -> None:
        self.point = point
        if point.order or self.curvature_order < 0:
            if point.order >= BLOCKS:
                self.forget()
            self._take_curvature(point)
            self.curvature_order = point.order
            self.curvature_epoch = self.epochs

    def _choose_direction(self) -> None:
        objective, point = self.objective, self.point
        if self.is_proximal:
            enough = 1e-20 * max(point.value, PERFECT * objective.null)
            self.direction, self.gap = proximal_step(self._hessian, point, objective.penalty, enough)
            self.slope = -self.gap
            return
        violation = objective.violation(point)
        mask = objective.movable(point, violation)
        self.direction, self.gap = self.find_direction(violation, mask)
        if mask is not None:  # a coefficient leaves a kink only downhill
            self.direction[objective.penalty.is_at_kink(point.theta) & (self.direction * violation >= 0)] = 0.0
        self.slope = inner(violation, self.direction)

    @np.errstate(all="ignore")
    def _aim(self) -> None:
        self._choose_direction()
        if not self.slope < 0 and self.forget():
            self._choose_direction()
        self.stalled = self.stalled or not self.slope < 0 or self._idle > _PATIENCE + self.epochs // 8
        self.status = self.test()
        can_do_better = GRADIENT < self.curvature_order < HESSIAN and self.objective.cost(HESSIAN) < math.inf
        if self.status is Status.STALLED and can_do_better:
            self._reset_patience()
            self._arrive(self.objective.evaluate(self.point.theta, HESSIAN))
            self._aim()

    def advance(self, epochs: int, steps: int) -> Objectives:
        if self.stalled:  # and with no test, or the run would be over
            self.epochs += 1
            self.steps += 1
            return [self.point.value]
        order = self.order_due(self.epochs + 1)
        line = self.point, self.direction, self.slope
        if self.is_proximal:
            found = search_proximal(self.objective, *line, order)
        else:
            found = search(self.objective, *line, self.first_step(), self.flatness, order, False)
        self.epochs += 1
        self.steps += 1
        if found is None:
            self.stalled = not self.forget()
        else:
            after, self.step_length = found
            self._note_progress(after.value)
            if not self.is_proximal:
                self.learn(self.point, after)
            self._arrive(after)
        self._aim()
        return [self.point.value]

    def _note_progress(self, value: float) -> None:
        has_gained = self._last_gain_at - value > self.objective.noise(value)  # small gains add up
        if has_gained:
            self._last_gain_at = value
        self._idle = 0 if has_gained or self.gap < 0.9 * self._least_gap else self._idle + 1
        self._least_gap = min(self.gap, self._least_gap)

    def parameters(self) -> Array:
        return self.objective.to_user(self.point.theta)

    def values(self) -> list[float]:
        objective = self.objective
        return [objective.exact_value(self.point.theta) if objective.is_quadratic else self.point.value]

    def save(self) -> Checkpoint:
        if self.is_finished:
            return super().save()
        place = {
            "point": self.point.theta,
            "step_length": self.step_length,
            "curvature_point": self._curvature_point.theta,
            "curvature_order": self.curvature_order,
            "curvature_epoch": self.curvature_epoch,
        }
        return super().save() | place | self.memory()
