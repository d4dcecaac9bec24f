"""L-BFGS on top of a preconditioner, which starts as the diagonal and is upgraded when that would pay."""

import math

import numpy as np

from ..kernels import quasi_newton
from ..kernels.passes import GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Point
from .base import Checkpoint
from .descent import Descent

_MEMORY = ("past_steps", "gradient_changes", "curvatures")


class LBFGS(Descent):
    """Liu and Nocedal (1989). On a quadratic its exact steps make it conjugate gradients."""

    name = method = "lbfgs"

    def _depth(self) -> int:
        """Of the memory. With many parameters, going through it rivals a pass over sparse rows."""
        if len(self.objective.free) < 20_000:
            return 20
        return 3 if self.objective.is_quadratic and not self.objective.penalty.has_kinks else 8

    def restore(self, saved: Checkpoint) -> None:
        self._steps, self._changes = np.empty((2, self._depth(), len(self.objective.free)))
        self._curvatures = np.empty(len(self._steps))
        self._count = saved.get("count", 0)
        self._softest = saved.get("softest", 0.0)
        for name, ring in zip(_MEMORY, self._rings() if self._count else ()):
            ring[: self._count] = saved[name][: self._count]

    def _rings(self) -> tuple[Array, Array, Array]:
        return self._steps, self._changes, self._curvatures

    def memory(self) -> Checkpoint:
        rings = {name: ring[: self._count].copy() for name, ring in zip(_MEMORY, self._rings())}
        return rings | {"count": self._count, "softest": self._softest}

    def order_due(self, epoch: int) -> int:
        return self.affordable_order(epoch, max(epoch, 3))

    def first_step(self) -> float:
        if self._count or self.curvature_order != GRADIENT:
            return 1.0
        return min(1.0, 1 / math.sqrt(inner(self.direction, self.direction)))

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        depth = len(self._curvatures)
        slots = (self._count - 1 - np.arange(min(self._count, depth))) % depth
        direction, shares = -gradient, np.empty(depth)
        stretch = 1.0
        if self._count:
            quasi_newton.peel(*self._rings(), slots, direction, shares)
            change = self._changes[slots[0]]
            stretch = self._curvatures[slots[0]] / inner(change, self.preconditioner.solve(change, mask))
            stretch = stretch if 0 < stretch < math.inf else 1.0
        direction = stretch * self.preconditioner.solve(direction, mask)
        if self._count:
            quasi_newton.restore(*self._rings(), slots, direction, shares)
        # What is left of the gradient may lie along the softest direction met so far.
        self._softest = max(self._softest, stretch)
        return direction, -inner(gradient, direction) / 2 * self._softest / stretch

    def learn(self, before: Point, after: Point) -> None:
        step, change = after.theta - before.theta, after.gradient - before.gradient
        if self.objective.penalty.has_kinks:
            change *= step != 0
        if (curvature := inner(step, change)) > 0:
            slot = self._count % len(self._curvatures)
            self._steps[slot], self._changes[slot], self._curvatures[slot] = step, change, curvature
            self._count += 1

    def forget(self) -> bool:
        had_any = self._count > 0
        self._count = 0
        self._softest = 0.0
        return had_any

    def trusts_gap(self) -> bool:
        objective = self.objective
        gradient = objective.violation(self.point)
        if inner(gradient, gradient) <= 2e-9 * objective.convexity * objective.gap_scale(self.point.value):
            return True  # strong convexity bounds the gap
        return self.curvature_order == HESSIAN and not self.is_singular and not objective.is_quadratic
