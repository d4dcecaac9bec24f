"""L1 on many columns: solve on the few that matter, then look for others that should join them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..data.rows import Rows
from ..kernels.passes import DIAGONAL
from ..kernels.simd import Array
from ..objectives.glm import LinearObjective
from .base import Objectives, Saved, Solver
from .convergence import ConvergenceTest

_FIRST_COLUMNS = 100


class WorkingSet(Solver):
    budget = 200
    name = "newton"

    def __init__(
        self,
        objective: LinearObjective,
        convergence: ConvergenceTest,
        start: Array,
        saved: Saved,
        solve: Callable[[Rows, Array, float, float], Solver],
    ) -> None:
        """`solve(rows, start, rough, exact)` returns a solver that has finished to one of those two tolerances."""
        self.objective, self.convergence, self._solve = objective, convergence, solve
        # Their products cost about as much as the two passes that a further round would.
        affordable = math.sqrt(40 * objective.moments.entries / objective.moments.count) / objective.k
        self._first_columns = int(max(_FIRST_COLUMNS, min(affordable, objective.moments.count / 4)))
        self.restore_counts(saved)
        self._rank_columns(start)

    def _rank_columns(self, theta: Array) -> None:
        """Rank the columns by how near each is to leaving zero, on its own scale."""
        objective = self.objective
        self.point = point = objective.evaluate(theta, DIAGONAL)
        gain = objective.centred_diagonal(*objective.diagonal_sums(point)).gain[:, :-1]
        self._in_use = theta.reshape(objective.shape)[:, :-1].any(axis=0)
        excess = (np.abs(point.gradient.reshape(objective.shape)[:, :-1]) - objective.l1) * np.sqrt(gain)
        self._promise = np.where(gain.any(axis=0), excess.max(axis=0), -np.inf)
        self._gap = float((np.maximum(self._promise[~self._in_use], 0.0) ** 2).sum()) / 2

    def advance(self, epochs: int, steps: int) -> Objectives:
        objective, rows, tol = self.objective, self.objective.source, self.convergence.tol or 1e-8
        assert isinstance(rows, Rows)
        in_use, wanted = int(self._in_use.sum()), int((self._promise[~self._in_use] > 0).sum())
        count = min(objective.p, in_use + min(max(in_use, self._first_columns), 2 * wanted + in_use // 8 + 10))
        columns = np.sort(np.argpartition(np.where(self._in_use, -np.inf, -self._promise), count - 1)[:count])
        part = rows.select(columns)
        part = replace(
            part, Y=rows.Y[objective.target : objective.target + 1], description=replace(part.description, n_targets=1)
        )
        kept, parameters = np.append(columns, -1), self.parameters()
        # While many columns are still to join, a rough answer says as much about which.
        inner_tol = (
            max(tol, 0.01 * min(1.0, (self._gap / max(self.point.value, 1e-300)) ** 0.5))
            if wanted > in_use // 50
            else tol
        )
        solver = self._solve(part, parameters[:, kept], inner_tol, tol)
        parameters[:, kept], self.name = solver.parameters(), solver.name
        self._rank_columns(objective.from_user(parameters))
        self.epochs, self.steps = self.epochs + 1, self.steps + 1
        outside = np.delete(self._promise, columns)
        is_complete = float((np.maximum(outside, 0.0) ** 2).sum()) / 2 <= self.convergence.allowed(self.point.value)
        self.finished = is_complete and solver.convergence.tol == tol and self.convergence.tol is not None
        self.converged = self.finished and solver.converged
        self._gap = 0.0 if is_complete else self._gap
        return [self.point.value]

    def parameters(self) -> Array:
        return self.objective.to_user(self.point.theta)

    def values(self) -> list[float]:
        return [self.point.value]
