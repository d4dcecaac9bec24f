"""When a run is at the optimum.

The test is on the gap, the objective less its least value, which no change of units affects: it must be under
tol² of the objective. Newton's decrement measures the gap. Any other solver's gradient only estimates it, so a
passing estimate is confirmed against a reference run of the best method, whose answer is not used otherwise.
"""

import math
from collections.abc import Callable
from typing import Any

from ..kernels.simd import Array
from ..objectives.base import Objective, Point

PERFECT = 1e-10  # a fit this close, relative to the null model, counts as having this objective
NEARLY = 1e-10  # the relative gap at which a step that is still long means that there may be no optimum


class ConvergenceTest:
    separated = False
    reference: Any = None  # the finished reference solver

    def __init__(
        self, objective: Objective, tol: float | None, run_reference: Callable[[Array], Any] | None = None
    ) -> None:
        self.objective, self.tol, self._run_reference = objective, tol, run_reference
        self._recheck_below = math.inf

    def allowed(self, value: float) -> float:
        return (self.tol or 0.0) ** 2 * max(self.objective.gap_scale(value), PERFECT * self.objective.null)

    def accepts(self, point: Point, gap: float, step: Array, trusted: bool, stalled: bool = False) -> bool:
        """Whether to stop at `point`, from which `step` is expected to gain `gap`."""
        objective, value = self.objective, point.value
        if self.tol is None:
            return False
        if 0 <= value < objective.separation_floor:
            self.separated = True
            return True
        if stalled and objective.is_quadratic:  # no objective is below zero
            gap = min(gap, objective.exact_value(point.theta))
        allowed = max(self.allowed(value), self.rounding(value) if stalled else 0.0)
        if self._run_reference is None and not trusted:  # unconfirmed, it must leave room for a weak direction
            return gap <= max(self.allowed(value) * min(1.0, self.tol / 10), stalled * self.rounding(value, 1e-9))
        if self._run_reference is None or (trusted and not stalled and not self.is_runaway(point, gap, step)):
            return gap <= allowed
        if not (stalled or (gap <= self._recheck_below and (gap <= allowed or self.is_runaway(point, gap, step)))):
            return False
        self._recheck_below = gap / 4
        return self._confirms(point)

    def is_worth_a_test(self, before: float, after: float) -> bool:
        """No step gains more than the gap."""
        return abs(before - after) <= self.allowed(after) + self.objective.noise(after)

    def epochs_between_tests(self, epochs: int) -> int:
        """A test costs a pass or more, so they come a quarter of the run apart."""
        return 1 + epochs // 4

    def is_runaway(self, point: Point, gap: float, step: Array) -> bool:
        return gap <= NEARLY * point.value and self.objective.moves_scores_far(step)

    def rounding(self, value: float, share: float = 1.0) -> float:
        """A gap that float64 cannot resolve, with a `share` of the part that is relative to the value."""
        value, null = max(self.objective.gap_scale(value), 0.0), self.objective.null
        return share * (1e-11 * value + 1e-14 * math.sqrt(value * null)) + 1e-23 * null

    def _confirms(self, point: Point) -> bool:
        assert self._run_reference is not None
        if self.reference is None:
            self.reference = self._run_reference(point.theta)
        objective = self.objective
        value = objective.exact_value(point.theta) if objective.is_quadratic else point.value
        best = self.reference.values()[objective.target if len(self.reference.values()) > 1 else 0]
        self.separated = self.reference.convergence.separated
        allowed = max(self.allowed(value), self.rounding(value), 10 * NEARLY * value * self.separated)
        noise = 0.0 if objective.is_quadratic else objective.noise(value)
        return bool((self.reference.converged or self.separated) and value - best <= allowed + noise)
