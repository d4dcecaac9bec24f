"""Gradient descent that picks its own steps."""

import math

import numpy as np

from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Point
from .base import Saved
from .descent import Descent
from .line_search import EXACT


class Steepest(Descent):
    """Straight down the gradient, to the lowest point on that line."""

    name = "gd"
    flatness = EXACT

    def first_step(self) -> float:
        return self.step_length if self.steps else min(1.0, 1 / math.sqrt(-self.slope))

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        return -gradient, self.step_length * inner(gradient, gradient) / 2

    def point_to_judge(self) -> Point:
        """These steps are in the user's parameters, and the test is in centred ones."""
        if self.convergence.objective is self.objective:
            return self.point
        return self.point._replace(theta=self.convergence.objective.from_user(self.parameters()))


class Conjugate(Descent):
    """Descent on centred, scaled columns, with the momentum that makes each step conjugate to the last.

    If that is slow, the columns are also decorrelated, all but their weakest directions.
    """

    name = "gd"
    budget = 20_000
    flatness = 0.1
    damping = 1e-7

    def restore(self, saved: Saved) -> None:
        names = ("last_direction", "last_gradient", "last_energy")
        self._last = tuple(saved[name] for name in names) if names[0] in saved else None

    def memory(self) -> Saved:
        return dict(zip(("last_direction", "last_gradient", "last_energy"), self._last or ()))

    def order_due(self, epoch: int) -> int:
        return self.affordable_order(epoch, (epoch - 20) / 2)

    def first_step(self) -> float:
        return self.step_length if self._last else 1.0

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        downhill = -self.preconditioner.solve(gradient, mask)
        self._gradient, self._energy = gradient, -inner(gradient, downhill)
        if self._last and self.curvature_epoch != self.epochs:
            direction, last_gradient, last_energy = self._last
            momentum = (self._energy + inner(last_gradient, downhill)) / last_energy  # Polak-Ribière
            downhill += max(momentum, 0.0) * (direction if mask is None else direction * mask)
        return downhill, self._energy / 2

    def learn(self, before: Point, after: Point) -> None:
        is_same_face = not self.objective.l1 or np.array_equal(before.theta == 0, after.theta == 0)
        self._last = (self.direction, self._gradient, self._energy) if is_same_face else None

    def forget(self) -> bool:
        had_any, self._last = self._last is not None, None
        return had_any
