"""Where each epoch of SVRG starts.

Where epochs gain little, momentum carries over from one to the next, and restarts once it overshoots (O'Donoghue
and Candès, 2015). An epoch that gains nothing is taken back, and later ones step shorter.
"""

import math
from collections.abc import Callable

from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Point
from ..objectives.glm import LinearObjective
from .base import Checkpoint


class Anchor:
    def __init__(
        self, objective: LinearObjective, evaluate: Callable[[Array], Point], point: Point, saved: Checkpoint
    ) -> None:
        self.point = point
        self.step_scale = saved.get("step_scale", 1.0)
        self._objective = objective
        self._evaluate = evaluate
        self._streak = saved.get("streak", 0)  # of epochs with momentum
        self._last_end = saved.get("last_end", point.theta)
        self._last_gain = saved.get("last_gain", math.inf)

    def move(self, end: Array) -> None:
        """To where an epoch ended, beyond it, or part of the way: the first that is no worse."""
        before = self.point
        has_leapt = bool(self._streak) and self._try(self._leap(end))
        has_gained = has_leapt or self._try(end)
        if has_gained:
            self.step_scale = min(1.0, 1.25 * self.step_scale)
        else:
            has_moved = any(self._try(before.theta + share * (end - before.theta)) for share in (0.3, 0.03))
            self.step_scale = max(self.step_scale / (2 if has_moved else 10), 1e-15)
        gain = before.value - self.point.value
        is_slow = has_gained and not self._streak and gain > 0.3 * self._last_gain
        self._streak = self._streak + 1 if has_leapt or is_slow else 0
        self._last_end = end
        self._last_gain = gain

    def _leap(self, end: Array) -> Array:
        """It stops at the penalty's kinks."""
        penalty = self._objective.penalty
        leap = end + self._streak / (self._streak + 3) * (end - self._last_end)
        if penalty.has_l1:
            leap[(leap * end <= 0) & (penalty.l1 > 0)] = 0.0
        return penalty.project(leap)

    def _try(self, theta: Array) -> bool:
        objective, before = self._objective, self.point
        point = self._evaluate(theta)
        rise = point.value - before.value
        if abs(rise) <= objective.noise(before.value):  # lost in rounding, so go by the slopes
            rise = inner(objective.violation(point) + objective.violation(before), theta - before.theta)
        if rise <= 0:
            self.point = point
        return self.point is point

    def save(self) -> Checkpoint:
        return {
            "point": self.point.theta,
            "step_scale": self.step_scale,
            "streak": self._streak,
            "last_end": self._last_end,
            "last_gain": self._last_gain,
        }
