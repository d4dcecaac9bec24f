"""L1 on many columns: solve on a few, then let in those whose pull exceeds their penalty (Dantzig and Wolfe, 1960)."""

from dataclasses import replace

import numpy as np

from ...kernels.simd import Array
from ...objectives.glm import LinearObjective
from ..base import Checkpoint
from .base import Goal, Inner, KinkedSolver
from .duality import Saddle

_FIRST_COLUMNS = 100
_CONTENDER = 0.9  # of its penalty: the pull that keeps a zero coefficient in the set


def can_rest_at_zero(objective: LinearObjective) -> Array:
    penalty = objective.problem.penalty
    return (penalty.l1 > 0) & (penalty.lower <= 0) & (penalty.upper >= 0)


class ColumnGeneration(KinkedSolver):
    name = "interior_point"
    method = "column_generation"
    budget = 100

    def __init__(self, saddle: Saddle, goal: Goal, theta: Array, solve_on: Inner, saved: Checkpoint) -> None:
        super().__init__(saddle.objective, goal, theta)
        self.restore_counts(saved)
        self.saddle = saddle
        self._solve_on = solve_on
        self._needed = ~can_rest_at_zero(self.objective)
        self._chosen = self._needed | (theta[:-1] != 0)
        self._value = np.inf
        multipliers = saddle.low + (saddle.at > saddle.scores(theta))
        if self.objective.problem.has_intercept:
            multipliers -= np.average(multipliers, weights=saddle.shares)
        self._admit(saddle.pull(multipliers))

    def _admit(self, pull: Array) -> bool:
        """Add the most promising columns, and return whether there were any."""
        gains = np.where(self._chosen, 0.0, self.saddle.gains(self.theta, pull)[:-1])
        count = min(np.count_nonzero(gains), max(_FIRST_COLUMNS, np.count_nonzero(self.theta) // 2))
        self._chosen[np.argsort(-gains)[:count]] = True
        return bool(count)

    def iterate(self) -> float:
        whole, problem = self.objective, self.objective.problem
        self._chosen[0] |= not self._chosen.any()
        columns = np.flatnonzero(self._chosen)
        kept = np.append(columns, -1)
        rows = self.saddle.rows.select(columns).of_target(whole.target)
        part = LinearObjective(
            replace(problem, families=[whole.family]).on(rows, problem.penalty.select(columns), False)
        )
        parameters = LinearObjective.to_user(whole, self.theta)
        solver = self._solve_on(Saddle(part, rows), self.goal, part.from_user(parameters[:, kept]))
        solver.run_out()
        self.name = solver.name
        assert solver.certificate is not None
        parameters[:, kept] = part.to_user(solver.certificate.theta)
        self.theta = LinearObjective.from_user(whole, parameters)
        found = self.saddle.certify(self.theta, solver.certificate.multipliers)
        self.keep(found)
        if found.value < self._value * (1 - 1e-6):  # or else dropping columns could cycle
            is_contender = np.abs(found.pull[:-1]) >= _CONTENDER * problem.penalty.l1
            self._chosen &= self._needed | (self.theta[:-1] != 0) | is_contender
        self._value = found.value
        self._admit(found.pull)
        self.is_spent = self.is_proven or np.count_nonzero(self._chosen[columns]) == np.count_nonzero(self._chosen)
        return found.value
