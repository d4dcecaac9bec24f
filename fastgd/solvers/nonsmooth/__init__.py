"""Losses with a kink, solved to a proven optimum: which method suits a problem."""

import functools
import math
from dataclasses import replace

import numpy as np

from ... import tuning
from ...data.matrices import frozen
from ...data.rows import Description, Rows, mapped
from ...kernels.passes import HESSIAN
from ...kernels.simd import Array
from ...limits import fits_in_memory
from ...model.options import Options
from ...objectives.glm import LinearObjective
from ..base import Checkpoint, SideBySide, Solver
from .base import Goal, KinkedSolver
from .columns import ColumnGeneration, can_rest_at_zero
from .duality import Saddle
from .interior import InteriorPoint
from .screening import Screening, rows_to_keep
lazy from .dual import DualAscent

_SCREENED = 8  # times the rows that would be kept, from which screening pays
_MOST_COLUMNS = 3 * tuning.LARGEST_HESSIAN  # for an interior point, where nothing else would reach the optimum


def nonsmooth_solver(objective: LinearObjective, options: Options, start: Array | None, saved: Checkpoint) -> Solver:
    """`start` is in the user's units."""
    theta = objective.null_model() if start is None else objective.start_at(start)
    goal = Goal.of(options.tol, objective)
    if objective.k == 1:
        return _for_one_score(objective, goal, theta, saved)
    each = zip(theta.reshape(objective.shape), saved.get("classes", [saved] * objective.k))
    solvers = [_for_one_score(_against_rest(objective, a), goal, *own) for a, own in enumerate(each)]
    return _EachAgainstRest(objective, solvers)


def _for_one_score(objective: LinearObjective, goal: Goal, theta: Array, saved: Checkpoint) -> KinkedSolver:
    source, n = objective.problem.source, objective.problem.moments.count
    is_tall = n > _SCREENED * rows_to_keep(n, objective.p) and objective.cost(HESSIAN) <= tuning.UNASKED_HESSIAN_COST
    if is_tall or not isinstance(source, Rows):
        return Screening(objective, goal, theta, _on_all_columns, saved)
    if _has_columns_to_spare(objective):
        return ColumnGeneration(Saddle(objective, source), goal, theta, _on_all_columns, saved)
    return _on_all_columns(Saddle(objective, source), goal, theta, saved)


def _has_columns_to_spare(objective: LinearObjective) -> bool:
    if np.count_nonzero(can_rest_at_zero(objective)) <= 2 * tuning.FEW_COLUMNS:
        return False
    if objective.cost(HESSIAN) <= tuning.UNASKED_HESSIAN_COST:
        return objective.p > objective.problem.moments.count
    return objective.problem.description.layout.is_dense or not _suits_ascent(objective)


def _suits_ascent(objective: LinearObjective) -> bool:
    """Without L2 the problem is a linear programme, whose last digits come very slowly."""
    return int(np.count_nonzero(objective.penalty.l2)) > objective.p / 2


def _on_all_columns(saddle: Saddle, goal: Goal, theta: Array, saved: Checkpoint | None = None) -> KinkedSolver:
    objective = saddle.objective
    cost = objective.cost(HESSIAN)
    if cost == math.inf and (objective.p > _MOST_COLUMNS or not fits_in_memory(6 * objective.p**2)):
        return DualAscent(saddle, goal, theta, saved)
    is_cheap = cost <= tuning.UNASKED_HESSIAN_COST or (saddle.rows.X.is_dense and cost < math.inf)
    if is_cheap or not _suits_ascent(objective) or (saved or {}).get("method") == InteriorPoint.method:
        return InteriorPoint(saddle, goal, theta, saved)
    # An epoch of ascent costs about ten passes, and an interior-point fit about twenty Hessians.
    return _Relay(DualAscent(saddle, goal, theta, saved), int(min(cost, DualAscent.budget / 2)))


class _Relay(KinkedSolver):
    """Ascent is far the quicker on well-scaled columns. If it is not done in time, an interior point takes over."""

    def __init__(self, first: DualAscent, handover: int) -> None:
        super().__init__(first.objective, first.goal, first.theta)
        self.budget = first.budget
        self.name = first.name
        self.method = first.method
        self.epochs = self.steps = first.epochs
        self._runner: DualAscent | InteriorPoint = first
        self._handover = handover

    def iterate(self) -> float:
        if isinstance(self._runner, DualAscent) and self.epochs >= self._handover:
            self._runner = InteriorPoint(self._runner.saddle, self.goal, self.objective.null_model())
        runner = self._runner
        value = runner.iterate()
        self.name = self.method = runner.name
        self.theta = runner.theta
        self.is_spent = runner.is_spent
        if runner.certificate:
            self.keep(runner.certificate)
        return value

    def state(self) -> Checkpoint:
        return self._runner.state()


def _one_class(number: int, description: Description, rows: Rows) -> Rows:
    offset = rows.response.offset
    rows = rows.with_response(Y=frozen(np.equal(rows.Y, number).astype(float)), offset=offset[number : number + 1])
    return replace(rows, description=description)


def _against_rest(objective: LinearObjective, number: int) -> LinearObjective:
    """The two-class problem, in the same parameters."""
    problem = objective.problem
    shares = problem.target(0).class_shares
    assert shares is not None
    own = float(shares[number]) * problem.moments.total
    description = replace(problem.description, classes=np.arange(2))
    source = mapped(problem.source, functools.partial(_one_class, number, description), description)
    moments = replace(problem.moments, class_weights={0: problem.moments.total - own, 1: own})
    return LinearObjective(replace(problem, source=source, moments=moments))


class _EachAgainstRest(SideBySide):
    """To the rest of the package it is one solver of one target."""

    def __init__(self, objective: LinearObjective, solvers: list[KinkedSolver]) -> None:
        super().__init__(list(solvers))
        self.objective = objective
        self.method = solvers[0].method
        self._classes = solvers

    def parameters(self) -> Array:
        return self.objective.to_user(np.concatenate([solver.answer for solver in self._classes]))

    def values(self) -> list[float]:
        return [sum(super().values())]

    def save(self) -> Checkpoint:
        return super().save() | {"classes": [solver.save() for solver in self._classes]}

    @property
    def members(self) -> list[Solver]:
        return [self]
