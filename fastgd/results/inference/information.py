"""Each target's optimum and the Hessian there, from what its solver left wherever that will do."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ... import tuning
from ...data.rows import Rows, mapped
from ...kernels.passes import HESSIAN
from ...kernels.simd import Array
from ...linalg.least_squares import pivot_r_factor
from ...linalg.moments import Moments, take_moments
from ...model.families import Family, SquaredError
from ...objectives.base import Point
from ...objectives.collinearity import find_rotation
from ...objectives.glm import LinearObjective
from ...objectives.problem import Problem
from ...objectives.quadratic import make_objective
from ...objectives.rotation import Basis, RotatedObjective
from ...solvers.base import Solver
from ...solvers.convergence import ConvergenceTest, Iterative
from ...solvers.lstsq import Direct
from ...solvers.newton import Newton
from ...solvers.saturation import Separation
from ...solvers.status import Status
from .inverse import Columns, Hessian, Inverse, dependences, invert_factor
from .terms import Fitted
lazy from ...linalg.category_inverse import invert_table
lazy from ...linalg.category_least_squares import TableSolution
lazy from . import tables

NOT_CONVERGED = "the fit did not converge, or was not tested"
_SEPARABLE = "the rows are separable, so no coefficient is finite"
_TOO_WIDE = "there are no more rows than parameters"
_UNASKED = "there are too many columns to form their covariance unasked; pass cov_type"
_TOO_MANY = "there are too many columns to form their covariance"
_TOLERANCE = 1e-5  # it leaves a million rows' optimum a hundredth of a standard error away
_MANY_ROWS = 20_000  # for which another two passes would be felt
SMALL_MOMENTS = 64  # columns whose products are not worth letting go of


class Unavailable(Exception):
    """Why a target has no errors, and what is known to be aliased all the same."""

    def __init__(self, reason: str, aliased: Array | None = None) -> None:
        self.reason = reason
        self.aliased = aliased


@dataclass
class Optimum:
    problem: Problem  # without any separated rows
    parameters: Array  # (scores, p + 1)
    value: float
    invert: Callable[[], Inverse]  # it holds no rows
    bandwidth: float = 0.0


def polish(objective: LinearObjective, theta: Array) -> Newton:
    """Ends with the Hessian at the optimum, which from the optimum takes one pass."""
    solver = Newton(objective, ConvergenceTest(objective, _TOLERANCE), theta, {})
    solver.finish()
    return solver


def n_parameters(problem: Problem) -> int:
    """Of one target, as `Covariance` counts them."""
    return max(problem.description.n_scores - 1, 1) * (problem.description.p + 1)


def _columns(problem: Problem) -> Columns:
    description, moments = problem.description, problem.moments
    kept = moments.diagonal() if description.p > SMALL_MOMENTS else moments
    return Columns(kept, description.p, description.rounding, problem.has_intercept)


def inverter_of(solver: Solver, is_classical: bool) -> Callable[[], Inverse] | None:
    """If it is a direct solve that left a factor, which all the targets share."""
    if not isinstance(solver, Direct) or (solution := solver.solution) is None:
        return None
    problem = solver.problem
    if solution.factor is not None:
        return functools.partial(invert_factor, solution.factor, _columns(problem))
    if (categories := problem.description.categories) and isinstance(solution, TableSolution) and solution.inverse:
        return functools.partial(tables.invert, solution.inverse, _columns(problem), categories, 1.0, is_classical)
    return None


def find_optimum(
    problem: Problem, target: int, solver: Solver, separations: list[Separation], *, is_classical: bool, is_asked: bool
) -> Optimum:
    """`solver` is this target's, or a direct solve of them all. Errors that `is_asked` for are worth any cost."""
    exact, family, k = solver.most_exact, problem.family, problem.description.n_scores
    own = target if isinstance(exact, Direct) else 0
    parameters, value = exact.parameters()[own : own + k], exact.values()[own]
    if invert := inverter_of(exact, is_classical):
        return Optimum(problem, parameters, value, invert)

    objective, point, is_exact = _at_hand(exact)
    everything = np.ones(n_parameters(problem), bool)
    if objective is not None and value < objective.separation_floor:
        raise Unavailable(_SEPARABLE, everything)
    rank = exact.solution.rank if isinstance(exact, Direct) and exact.solution else 0
    if rank and rank + problem.has_intercept >= problem.moments.count:
        raise Unavailable(_TOO_WIDE, everything & (rank < problem.description.p))
    runs_off = _running_off(problem, separations) if separations else None
    if separations and k == 1:  # under softmax a separated row still tells the other classes apart
        problem, objective, point, is_exact = separations[0].rest, None, None, False
        if not problem.moments.count:
            raise Unavailable(_SEPARABLE, everything)

    is_by_table = k == 1 and bool(problem.description.categories) and (problem.shape.has_large_category or not point)
    if point is None:
        _refuse_costly(problem, is_asked or is_by_table, runs_off)
    if family.is_smooth and not is_exact and not (separations and k > 1):
        objective = objective or _objective(problem, target)
        polished = polish(objective, objective.balanced(objective.from_user(parameters)))
        if polished.status is not Status.CONVERGED:
            raise Unavailable(NOT_CONVERGED, runs_off)
        point, parameters, value = polished.point, polished.parameters(), polished.values()[0]

    fitted = Fitted.of(problem, target, parameters)
    if not family.is_smooth:
        spread = problem.source.reduce(fitted.distribution).spread()
        fitted.bandwidth = fitted.family.bandwidth(spread, problem.moments.count)
    is_expected = is_classical and not family.is_canonical
    if is_by_table:
        invert = _table_inverter(problem, fitted, is_expected, is_classical)
    else:
        objective = objective or _objective(problem, target)
        theta = objective.from_user(parameters) if point is None else point.theta
        # A smooth robust loss's compiled Hessian has a trace of curvature in the tails: a part in a thousand at most.
        will_do = point is not None and not is_asked and problem.moments.count > _MANY_ROWS
        if is_expected or (family.is_robust and not will_do):
            own_terms = replace(fitted, theta=theta.reshape(objective.shape), shift=objective.shift)
            matrix = weighted_products(objective.problem, own_terms.reweighing(is_expected))
        else:
            matrix = _matrix(objective, point or objective.evaluate(theta, HESSIAN))
        invert = _hessian(problem, objective, matrix, runs_off if k > 1 else None).invert
    return Optimum(problem, parameters, value, functools.cache(invert), fitted.bandwidth)


def _at_hand(solver: Solver) -> tuple[LinearObjective | None, Point | None, bool]:
    """The solver's objective; its last point, if that is the optimum and has the Hessian; and whether it is that."""
    if not isinstance(solver, Iterative) or not isinstance(objective := solver.convergence.objective, LinearObjective):
        return None, None, isinstance(solver, Direct)
    point = getattr(solver, "point", None)
    is_exact = solver.status is Status.CONVERGED and (solver.convergence.tol or math.inf) <= _TOLERANCE
    has_hessian = point is not None and point.order == HESSIAN and solver.objective is objective
    return objective, point if is_exact and has_hessian else None, is_exact


def _refuse_costly(problem: Problem, is_worth_it: bool, aliased: Array | None) -> None:
    cost = problem.shape.solving_cost(HESSIAN, has_kinks=False)
    if cost == math.inf:
        raise Unavailable(_TOO_MANY, aliased)
    if cost > tuning.UNASKED_HESSIAN_COST and problem.source.in_memory and not (is_worth_it or problem.moments.full):
        raise Unavailable(_UNASKED, aliased)


def _table_inverter(problem: Problem, fitted: Fitted, is_expected: bool, is_classical: bool) -> Callable[[], Inverse]:
    weighted = problem
    if not problem.family.is_quadratic:
        weighted = problem.on(mapped(problem.source, fitted.reweighing(is_expected)), problem.penalty, full=False)
    table = invert_table(weighted.source, weighted.moments, problem.has_intercept)
    if table is None:
        raise Unavailable(_TOO_MANY)
    arguments = _columns(weighted), problem.description.categories, weighted.moments.total / problem.moments.total
    return functools.partial(tables.invert, table, *arguments, is_classical)


def _objective(problem: Problem, target: int) -> LinearObjective:
    rotation = find_rotation(problem)
    return rotation.objective(rotation.problem, target) if rotation else make_objective(problem, target)


def _running_off(problem: Problem, separations: list[Separation]) -> Array:
    """The parameters that have a part in some direction of separation."""
    description = problem.description
    deviations = np.append(np.sqrt(problem.moments.variance[: description.p]), 1.0)
    moves = np.zeros((description.n_scores, description.p + 1))
    for separation in separations:
        moves[separation.output % description.n_scores] = separation.direction * deviations
    reach = np.abs(moves[1:] - moves[0] if len(moves) > 1 else moves).ravel()
    return reach > 1e-4 * reach.max()


def _matrix(objective: LinearObjective, point: Point) -> Array:
    """Softmax is taken against its first class, whose parameters are then left out."""
    blocks, k, m = objective.curvature.blocks(point), objective.k, objective.p + 1
    if k == 1:
        return blocks[0]
    a, b = np.triu_indices(k)
    matrix = np.empty((k, k, m, m))
    matrix[a, b] = matrix[b, a] = blocks * np.where(a == b, 1.0, -1.0)[:, None, None]
    return matrix[1:, 1:].transpose(0, 2, 1, 3).reshape((k - 1) * m, (k - 1) * m)


def weighted_products(problem: Problem, reweigh: Callable[[Rows], Rows]) -> Array:
    """Of [x - shift, 1], for an objective's shift, over the problem's own total weight."""
    families: list[Family] = [SquaredError()] * len(problem.families)
    squares = LinearObjective(replace(problem, source=mapped(problem.source, reweigh), families=families))
    return _matrix(squares, squares.evaluate_in_full(np.zeros(squares.p + 1), HESSIAN))


def _hessian(problem: Problem, objective: LinearObjective, matrix: Array, runs_off: Array | None) -> Hessian:
    free = objective.free[: objective.p + 1] > 0
    hessian = Hessian(matrix, free, objective.spread, objective.shift[:-1], _columns(problem), runs_off)
    if isinstance(objective, RotatedObjective):
        hessian.jacobian = objective.jacobian()
        if objective.p < problem.description.p:
            assert isinstance(objective.rotation, Basis)
            hessian.dropped = _dependences_among(problem, objective.rotation.rotation.columns)
    return hessian


def _moments_of_columns(rows: Rows, columns: Array) -> Moments:
    return take_moments(rows.select(columns), full=True, with_r_factor=True)


def _dependences_among(problem: Problem, columns: Array) -> Array:
    moments = problem.source.reduce(_moments_of_columns, columns)
    assert moments.r_factor is not None
    rounding = problem.description.column_rounding()[columns]
    pivoted = pivot_r_factor(moments.r_factor, moments, np.zeros(len(columns)), rounding, problem.has_intercept)
    factor = pivoted.basic_solution().factor
    assert factor is not None
    among = dependences(factor, pivoted.mean[: len(columns)])
    null = np.zeros((len(among), problem.description.p + 1))
    null[:, np.append(columns, -1)] = among
    return null
