"""Kinks on many columns: solve on the few that are off theirs, then look for others that should join them."""

import math
from dataclasses import replace

import numpy as np

from .. import tuning
from ..data.rows import Rows
from ..kernels.passes import DIAGONAL
from ..kernels.simd import Array
from ..linalg.costs import Shape
from ..objectives.glm import LinearObjective
from ..objectives.quadratic import make_objective
from .base import Checkpoint, Objectives
from .convergence import ConvergenceTest, Iterative
from .lbfgs import LBFGS
from .newton import Newton
from .status import Status

_FIRST_COLUMNS = 100
_CHEAP_FACTOR = 600  # parameters, whose Hessian is worth having however few the rows
_TRIAL_EPOCHS = 100  # on all the columns


class WorkingSet(Iterative):
    """After Johnson and Guestrin (2015). Only coefficients that are held at zero are left out."""

    name = "newton"
    method = "working_set"
    budget = 200
    objective: LinearObjective

    def __init__(
        self, objective: LinearObjective, convergence: ConvergenceTest, start: Array, saved: Checkpoint
    ) -> None:
        super().__init__(objective, convergence)
        moments = objective.problem.moments
        # Their products cost about as much as the two passes that a further round would.
        affordable = math.sqrt(40 * moments.entries / moments.count) / objective.k
        if not objective.problem.description.layout.is_dense:  # selecting sparse columns costs many passes
            affordable = math.inf
        self._may_take_all = affordable == math.inf
        self._first_columns = int(max(_FIRST_COLUMNS, min(affordable, moments.count / 4)))
        self.restore_counts(saved)
        self._rank_columns(start)

    def _rank_columns(self, theta: Array) -> None:
        """By how near each is to leaving zero, on its own scale."""
        objective, penalty = self.objective, self.objective.problem.penalty
        self.point = objective.evaluate(theta, DIAGONAL)
        gain = objective.curvature.centred_diagonal(*objective.curvature.diagonal_sums(self.point)).gain[:, :-1]
        gradient = self.point.gradient.reshape(objective.shape)[:, :-1]
        pull = penalty.pull(gradient)
        self._in_use = theta.reshape(objective.shape)[:, :-1].any(axis=0)
        self._promise = np.where(gain.any(axis=0), ((pull - penalty.l1) * np.sqrt(gain)).max(axis=0), -np.inf)
        self._gap = _gain_of(self._promise[~self._in_use])

    def advance(self, epochs: int, steps: int) -> Objectives:
        in_use = int(self._in_use.sum())
        wanted = int((self._promise[~self._in_use] > 0).sum())
        count = min(self.objective.p, in_use + min(max(in_use, self._first_columns), 2 * wanted + in_use // 8 + 10))
        is_trial = self._may_take_all and count > max(self.objective.p / 4, tuning.LARGEST_HESSIAN)
        if is_trial:
            count = self.objective.p
            self._may_take_all = False
        columns = np.sort(np.argpartition(np.where(self._in_use, -np.inf, -self._promise), count - 1)[:count])
        tol = rough = self.convergence.tol or 1e-8
        # While many columns are still to join, a rough answer says as much about which.
        if wanted > in_use // 50 and count < self.objective.p:
            rough = max(tol, 0.01 * min(1.0, math.sqrt(self._gap / max(self.point.value, 1e-300))))
        kept, parameters = np.append(columns, -1), self.parameters()
        inner = self._solve_on(columns, parameters[:, kept], rough, tol)
        inner.finish(_TRIAL_EPOCHS if is_trial else None)
        parameters[:, kept] = inner.parameters()
        self.name = inner.name
        self._rank_columns(self.objective.from_user(parameters))
        self.epochs += 1
        self.steps += 1
        if _gain_of(np.delete(self._promise, columns)) <= self.convergence.allowed(self.point.value):
            self._gap = 0.0
            has_tried = inner.status is Status.CONVERGED or not is_trial
            if has_tried and inner.convergence.tol == tol and self.convergence.tol is not None:
                self.status = inner.status if inner.is_finished else Status.STALLED
                self.convergence.is_proof = inner.convergence.is_proof
        return [self.point.value]

    def _solve_on(self, columns: Array, start: Array, rough: float, exact: float) -> Iterative:
        whole, problem = self.objective, self.objective.problem
        assert isinstance(problem.source, Rows)
        rows = problem.source.select(columns).of_target(whole.target)
        # L-BFGS turns to the Hessian itself once that would pay, which on sparse rows is seldom.
        most = tuning.UNASKED_HESSIAN_COST if rows.X.is_dense else tuning.NEWTON_COST_WITH_KINKS
        cost = Shape.of(rows).cost()
        is_newton = cost <= most or (cost == math.inf and start.size <= _CHEAP_FACTOR)
        full = len(columns) <= tuning.FEW_COLUMNS or (is_newton and whole.is_quadratic)
        part = make_objective(replace(problem, families=[whole.family]).on(rows, problem.penalty.select(columns), full))
        tol = exact if full and whole.is_quadratic else rough  # from moments, an exact answer costs no more
        return (Newton if is_newton else LBFGS)(part, ConvergenceTest(part, tol), part.from_user(start), {})

    def parameters(self) -> Array:
        return self.objective.to_user(self.point.theta)

    def values(self) -> list[float]:
        return [self.point.value]


def _gain_of(promise: Array) -> float:
    return float((np.maximum(promise, 0.0) ** 2).sum()) / 2
