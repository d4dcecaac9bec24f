"""Gradient descent that picks its own steps."""

import math

import numpy as np

from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Point
from .base import Checkpoint
from .descent import Descent
from .line_search import EXACT

_MEMORY = ("last_direction", "last_gradient", "last_decrement")


class SteepestDescent(Descent):
    """Straight down the gradient, to the lowest point on that line (Cauchy, 1847)."""

    name = "gd"
    method = "steepest_descent"
    flatness = EXACT

    def first_step(self) -> float:
        return self.step_length if self.steps else min(1.0, 1 / math.sqrt(-self.slope))

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        return -gradient, self.step_length * inner(gradient, gradient) / 2

    def point_to_test(self) -> Point:
        """These steps are in the user's parameters, and the test is in centred ones."""
        if self.convergence.objective is self.objective:
            return self.point
        return self.point._replace(theta=self.convergence.objective.from_user(self.parameters()))


class ConjugateGradient(Descent):
    """Descent on centred, scaled columns, with Polak and Ribière's (1969) momentum.

    If that is slow, the columns are also decorrelated, all but their weakest directions.
    """

    name = "gd"
    method = "conjugate_gradient"
    budget = 20_000
    flatness = 0.1
    damping = 1e-7

    def restore(self, saved: Checkpoint) -> None:
        self._last = tuple(saved[name] for name in _MEMORY) if _MEMORY[0] in saved else None

    def memory(self) -> Checkpoint:
        return dict(zip(_MEMORY, self._last or ()))

    def order_due(self, epoch: int) -> int:
        return self.affordable_order(epoch, (epoch - 20) / 2)

    def first_step(self) -> float:
        return self.step_length if self._last else 1.0

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        downhill = -self.preconditioner.solve(gradient, mask)
        self._gradient = gradient
        self._decrement = -inner(gradient, downhill)
        if self._last and self.curvature_epoch != self.epochs:
            direction, last_gradient, last_decrement = self._last
            momentum = (self._decrement + inner(last_gradient, downhill)) / last_decrement
            downhill += max(momentum, 0.0) * (direction if mask is None else direction * mask)
        return downhill, self._decrement / 2

    def learn(self, before: Point, after: Point) -> None:
        penalty = self.objective.penalty
        at_kink = penalty.is_at_kink
        is_same_face = not penalty.has_kinks or np.array_equal(at_kink(before.theta), at_kink(after.theta))
        self._last = (self.direction, self._gradient, self._decrement) if is_same_face else None

    def forget(self) -> bool:
        had_any = self._last is not None
        self._last = None
        return had_any
