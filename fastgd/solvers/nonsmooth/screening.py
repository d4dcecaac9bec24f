"""Many rows: only those near their kinks are in doubt, and the rest add a linear term (Portnoy and Koenker, 1997).

Passes over all the rows keep nothing for each, so they serve streams and Dask as well.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ...data.rows import Rows
from ...kernels.passes import HESSIAN, Response
from ...kernels.simd import Array
from ...limits import require_memory
from ...linalg.preconditioners import inner
from ...objectives.glm import LinearObjective
from ..base import Checkpoint
from ..convergence import ConvergenceTest
from ..lbfgs import LBFGS
from ..newton import Newton
from .base import Goal, Inner, KinkedSolver
from .duality import Kinks, Linear, Saddle, pull_of

_OCTAVES = 40  # of distance from the kink, about the smoothing's width


def rows_to_keep(n: int, p: int) -> int:
    """Enough for a smoothed fit to be right about the others."""
    return int(1000 + 10 * p + 1.5 * math.sqrt(n * p))


def _residuals(rows: Rows, kinks: Kinks, thetas: Array) -> tuple[Array, Array, Array]:
    """(len(thetas), n) residuals, and each row's least multiplier and share."""
    at, low, shares = kinks.of(rows)
    residuals = at - rows.X.scores(thetas, kinks.shift, rows.n_jobs).T
    return np.where(shares > 0, residuals, np.inf), low, shares


def _count_by_distance(rows: Rows, kinks: Kinks, theta: Array, least: float) -> Array:
    """Rows nearer than `least`, then nearer than twice that, and so on; and last the rest."""
    octaves = np.frexp((np.abs(_residuals(rows, kinks, theta[None])[0][0]) / least).clip(0.5, 2.0**_OCTAVES))[1]
    return np.bincount(octaves, minlength=_OCTAVES + 2).cumsum()


@dataclass
class _Split:
    """Rows in doubt, and sums for the others."""

    near: Rows
    loss: float  # at the first of the points
    pull: Array

    def __add__(self, other: _Split) -> _Split:
        top, bottom = self.near, other.near
        remedy = "too many rows tie at the optimum; use a smooth loss, or solver='gd' and a numeric learning_rate"
        require_memory(4 * (top.X.entries + bottom.X.entries), "the rows that decide this fit", remedy)
        response = Response(*map(np.hstack, zip(top.response, bottom.response)))
        near = Rows(top.X.stacked(bottom.X), response, top.description, top.n_jobs)
        return _Split(near, self.loss + other.loss, self.pull + other.pull)


def _split(rows: Rows, kinks: Kinks, thetas: Array, band: float) -> _Split:
    """A row is in doubt if it is within `band` of its kink at the first point, or beyond it at another."""
    residuals, low, shares = _residuals(rows, kinks, thetas)
    is_above = residuals > 0
    is_near = (np.abs(residuals[0]) < band) | (is_above != is_above[0]).any(axis=0)
    amounts = shares * (low + is_above[0])
    amounts[is_near] = 0.0
    near = rows.take(np.flatnonzero(is_near))
    loss = inner(amounts, np.where(amounts == 0, 0.0, residuals[0]))
    return _Split(near.with_response(weights=near.weights_or_ones()), loss, pull_of(rows, kinks.shift, amounts))


class Screening(KinkedSolver):
    """Newton's method on ever less smoothed losses finds the rows in doubt, and another method solves for those.

    Its proof holds for all the rows once none of the others is found to have changed sides.
    """

    name = "interior_point"
    method = "screening"
    budget = 100

    def __init__(
        self, objective: LinearObjective, goal: Goal, theta: Array, solve_on: Inner, saved: Checkpoint
    ) -> None:
        super().__init__(objective, goal, theta)
        self._solve_on = solve_on
        self._kinks = Kinks.for_objective(objective)
        self._wanted = rows_to_keep(objective.problem.moments.count, objective.p)
        self._width = self.resume(saved).get("width", self.scale)
        self._counts = np.zeros(0)
        self._thetas = [theta]
        self._split: _Split | None = None
        if objective.problem.moments.count <= 4 * self._wanted:
            self._band = math.inf
            self._split = self._gather()

    def _gather(self) -> _Split:
        return self.objective.problem.source.reduce(_split, self._kinks, np.array(self._thetas), self._band)

    def iterate(self) -> float:
        if self._split is None:
            self._narrow()
        if self._split is not None:
            self._solve(self._split)
        return self.values()[0]

    def state(self) -> Checkpoint:
        return {"width": self._width}

    def _narrow(self) -> None:
        objective, problem = self.objective, self.objective.problem
        self._width /= 8
        families = [objective.family.smoothed(self._width)] * len(problem.families)
        smooth = LinearObjective(replace(problem, families=families), objective.target)
        test = ConvergenceTest(smooth, 0.03 * self._width / self.scale)
        pilot = (Newton if smooth.cost(HESSIAN) < math.inf else LBFGS)(smooth, test, self.theta, {})
        pilot.finish(8 if isinstance(pilot, Newton) else 50)
        self.theta = pilot.point.theta
        counts = problem.source.reduce(_count_by_distance, self._kinks, self.theta, 2 * self._width)
        # Rows that tie at the kink stay near it however narrow the band.
        are_tied = len(self._counts) and 0.8 * self._counts[0] < counts[0] < 0.5 * counts[-1]
        self._counts = counts
        if counts[0] <= self._wanted or are_tied or self._width < 1e-8 * self.scale:
            self._thetas = [self.theta]
            self._band = 2 * self._width * 2.0 ** int(np.count_nonzero(counts[1:] <= self._wanted))
            self._split = self._gather()

    def _solve(self, split: _Split) -> None:
        rows = split.near.take(slice(None))  # rebuilt, since it may have come from another process
        rest = Linear(split.loss + inner(split.pull, self._thetas[0]), split.pull)
        is_whole = rows.X.n == self.objective.problem.moments.count
        solver = self._solve_on(Saddle(self.objective, rows, rest), self.goal, self._thetas[0])
        solver.run_out(solver.budget if is_whole else solver.budget // 5)
        self.name = solver.name
        if not is_whole:
            self._thetas.append(solver.answer)
            if not solver.is_proven:  # too few rows may leave no optimum
                self._band *= 4
            self._split = self._gather()
        if is_whole or solver.is_proven:
            self.theta = solver.answer
            if self._split is not None and self._split.near.X.n == rows.X.n:
                self.certificate = solver.certificate
                self.is_spent = True
