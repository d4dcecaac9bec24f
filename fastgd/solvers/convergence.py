"""When a run is at the optimum.

The test is on the gap, the objective less its least value, which no change of units affects: it must be under
tol² of the objective. Newton's decrement measures the gap. Any other solver's gradient only estimates it, so a
passing estimate is confirmed against a reference run of the best method, whose answer is not used otherwise.
"""

import math
from collections.abc import Callable

from ..kernels.simd import Array
from ..linalg.preconditioners import Preconditioner, inner
from ..objectives.base import Objective, Point
from .base import Solver
from .status import Status

PERFECT = 1e-10  # a fit this close, relative to the null model, counts as having this objective
NEARLY = 1e-10  # the relative gap at which a step that is still long means that there may be no optimum


class ConvergenceTest:
    reference: Solver | None = None  # once it has run
    is_proof = False  # the last pass was by a trusted gap, with no row's curvature in doubt

    def __init__(
        self, objective: Objective, tol: float | None, run_reference: Callable[[Array], Solver] | None = None
    ) -> None:
        self.objective = objective
        self.tol = tol
        self._run_reference = run_reference
        self._recheck_below = math.inf
        self._has_run_away = False

    def allowed(self, value: float) -> float:
        return (self.tol or 0.0) ** 2 * max(self.objective.gap_scale(value), PERFECT * self.objective.null)

    def rounding(self, value: float, share: float = 1.0) -> float:
        """A gap that float64 cannot resolve, with a `share` of the part that is relative to the value."""
        value = max(self.objective.gap_scale(value), 0.0)
        null = self.objective.null
        return share * (1e-11 * value + 1e-14 * math.sqrt(value * null)) + 1e-21 * null  # ε² over the least damping

    def verdict(self, point: Point, gap: float, step: Array, trusted: bool, stalled: bool = False) -> Status:
        """On `point`, from which `step` is expected to gain `gap`."""
        objective, value = self.objective, point.value
        if self.tol is None:
            return Status.RUNNING
        if 0 <= value < objective.separation_floor:
            return Status.SEPARATED
        if stalled and objective.is_quadratic:  # no objective is below zero
            gap = min(gap, objective.exact_value(point.theta))
        allowed = max(self.allowed(value), self.rounding(value) if stalled else 0.0)
        otherwise = Status.STALLED if stalled else Status.RUNNING
        is_runaway = self.is_runaway(point, gap, step)
        self._has_run_away |= is_runaway  # it stops showing once the Hessian needs damping
        is_doubtful = stalled or self._has_run_away or (gap <= allowed and objective.moves_scores_far(step))
        self.is_proof = trusted and not is_doubtful
        if self._run_reference is None and not trusted:  # unconfirmed, it must leave room for a weak direction
            allowed = max(self.allowed(value) * min(1.0, self.tol / 10), stalled * self.rounding(value, 1e-9))
        if self._run_reference is None or self.is_proof:
            return Status.CONVERGED if gap <= allowed else otherwise
        if not (stalled or (gap <= self._recheck_below and (gap <= allowed or is_runaway))):
            return otherwise
        self._recheck_below = gap / 4
        self.reference = self.reference or self._run_reference(point.theta)
        return self.reference.status if self._is_as_good_as(self.reference, point) else otherwise

    def verdict_by_gradient(self, point: Point, preconditioner: Preconditioner, trusted: bool = False) -> Status:
        """For a solver that has no estimate of the gap of its own."""
        violation = self.objective.violation(point)
        step = preconditioner.solve(violation, self.objective.movable(point, violation))
        return self.verdict(point, inner(violation, step) / 2, step, trusted)

    def is_worth_a_test(self, before: float, after: float) -> bool:
        """No step gains more than the gap."""
        return abs(before - after) <= self.allowed(after) + self.objective.noise(after)

    def epochs_between_tests(self, epochs: int) -> int:
        """A test costs a pass or more, so they come a quarter of the run apart."""
        return 1 + epochs // 4

    def is_runaway(self, point: Point, gap: float, step: Array) -> bool:
        return gap <= NEARLY * point.value and self.objective.moves_scores_far(step)

    def _is_as_good_as(self, reference: Solver, point: Point) -> bool:
        objective = self.objective
        if reference.status not in (Status.CONVERGED, Status.SEPARATED):
            return False
        value = objective.exact_value(point.theta) if objective.is_quadratic else point.value
        values = reference.values()
        allowed = max(self.allowed(value), self.rounding(value))
        if reference.status is Status.SEPARATED:
            allowed = max(allowed, 10 * NEARLY * value)
        noise = 0.0 if objective.is_quadratic else objective.noise(value)
        return value - values[objective.target if len(values) > 1 else 0] <= allowed + noise


class Iterative(Solver):
    """A solver of one objective, which a convergence test stops."""

    def __init__(self, objective: Objective, convergence: ConvergenceTest) -> None:
        self.objective = objective
        self.convergence = convergence

    @property
    def most_exact(self) -> Solver:
        return self.convergence.reference or self

    @property
    def may_be_saturated(self) -> bool:
        if (reference := self.convergence.reference) is not None:
            return reference.may_be_saturated
        return self.status is not Status.CONVERGED or not self.convergence.is_proof
