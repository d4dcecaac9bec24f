"""L-BFGS on top of a preconditioner, which starts as the diagonal and is upgraded when that would pay.

Under L1 it works one orthant at a time. On a quadratic its exact steps make it conjugate gradients.
"""

import math

import numpy as np

from ..kernels import quasi_newton
from ..kernels.passes import GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Point
from .base import Saved
from .descent import Descent


class LBFGS(Descent):
    name = "lbfgs"

    def restore(self, saved: Saved) -> None:
        size = len(self.objective.free)
        depth = 20 if size < 20_000 else 3 if self.objective.is_quadratic and not self.objective.l1 else 8
        self._steps, self._changes, self._curvatures = (
            saved[name].astype(float).reshape(shape) if name in saved else np.empty(shape)
            for name, shape in (("moves", (depth, size)), ("changes", (depth, size)), ("bends", depth))
        )
        self._count, self._softest = saved.get("count", 0), saved.get("softest", 0.0)

    def memory(self) -> Saved:
        unused = slice(self._count, None)
        self._steps[unused] = self._changes[unused] = self._curvatures[unused] = 0.0
        arrays = {"moves": self._steps.copy(), "changes": self._changes.copy(), "bends": self._curvatures.copy()}
        return arrays | {"count": self._count, "softest": self._softest}

    def order_due(self, epoch: int) -> int:
        return self.affordable_order(epoch, max(epoch, 3))

    def first_step(self) -> float:
        if self._count or self.curvature_order != GRADIENT:
            return 1.0
        return min(1.0, 1 / math.sqrt(inner(self.direction, self.direction)))

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        depth, direction, stretch = len(self._curvatures), -gradient, 1.0
        slots = (self._count - 1 - np.arange(min(self._count, depth))) % depth
        memory = self._steps, self._changes, self._curvatures, slots
        shares = np.empty(depth)
        if self._count:
            quasi_newton.peel(*memory, direction, shares)
            change = self._changes[slots[0]]
            stretch = self._curvatures[slots[0]] / inner(change, self.preconditioner.solve(change, mask))
        direction = self.preconditioner.solve(direction, mask) * (stretch := stretch if 0 < stretch < math.inf else 1.0)
        if self._count:
            quasi_newton.restore(*memory, direction, shares)
        # What is left of the gradient may lie along the softest direction met so far.
        self._softest = max(self._softest, stretch)
        return direction, -inner(gradient, direction) / 2 * self._softest / stretch

    def learn(self, before: Point, after: Point) -> None:
        step, change = after.theta - before.theta, after.gradient - before.gradient
        if self.objective.l1:
            change *= step != 0
        if (curvature := inner(step, change)) > 0:
            slot = self._count % len(self._curvatures)
            self._steps[slot], self._changes[slot], self._curvatures[slot] = step, change, curvature
            self._count += 1

    def forget(self) -> bool:
        had_any, self._count, self._softest = self._count > 0, 0, 0.0
        return had_any

    def trusts_gap(self) -> bool:
        gradient, l2 = self.objective.pseudo_gradient(self.point), self.objective.l2
        is_bounded = inner(gradient, gradient) <= 2e-9 * l2 * self.objective.gap_scale(
            self.point.value
        )  # strong convexity
        return is_bounded or (
            self.curvature_order == HESSIAN and not self.is_singular and not self.objective.is_quadratic
        )
