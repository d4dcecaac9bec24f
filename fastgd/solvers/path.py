"""A problem's optima under falling multiples of its penalty.

A fast route goes as far as it can vouch for its answers. `solve` takes any alpha at which it stops.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..kernels.simd import Array
from ..linalg.path_passes import squared_losses, summed_losses
from ..model.options import Options
from ..objectives.problem import Problem
from ..tuning import FEW_COLUMNS
from .path_moments import follow_moments
from .path_newton import Continuation
from .path_row_space import RowSpace
from .path_screening import Run, follow_screened, is_worth_screening
from .solve import Attempt, solve
from .status import Status

_TOLERANCES = 1e-8, 1e-7  # as a fit's: by Newton's method on few columns, and by a working set on many
FEW_PARAMETERS = 1500  # whose Hessian is worth having, however few or sparse the rows
_DEAREST_HESSIAN = 150  # in passes, since one serves several alphas

type Tick = Callable[[int], None]  # told of each few alphas that are done


class Points(NamedTuple):
    """A line of each for every alpha."""

    parameters: Array  # (alphas, outputs, p + 1)
    losses: Array  # (alphas, targets): the mean, without the penalty; NaN where the route had no need of it
    converged: Array

    @staticmethod
    def joined(parts: list[Points]) -> Points:
        return parts[0] if len(parts) == 1 else Points(*map(np.concatenate, zip(*parts)))


def at_alpha(problem: Problem, alpha: float) -> Problem:
    return replace(problem, penalty=problem.penalty.scaled(alpha))


def is_from_moments(problem: Problem) -> bool:
    return problem.moments.full and problem.family.is_quadratic


def chooses_method(options: Options) -> bool:
    """Whether the options ask only for the optimum, and leave open how to reach it."""
    return options.solver == "auto" and options.tol is not None and not (options.max_iter or options.max_steps)


def trace_path(problem: Problem, options: Options, alphas: Array, start: Array, tick: Tick) -> Points:
    """`start` (outputs, p + 1) should be near the first optimum."""
    is_fast = chooses_method(options) and problem.family.is_smooth
    parts: list[Points] = []
    done = 0
    if is_fast and (space := RowSpace.of(problem)) and (done := space.count_reached(alphas)):
        parts.append(_trace_in_row_space(space, options, alphas[:done], tick))
    patience = 1
    while done < len(alphas):
        start = parts[-1].parameters[-1] if parts else start
        positive = alphas[done:][alphas[done:] > 0]
        if is_fast and len(positive) and (points := _follow(problem, options, positive, start, tick)):
            parts.append(points)
            done += len(points.converged)
            patience = 1
        for alpha in alphas[done : done + patience].tolist():
            parts.append(_solve(problem, options, alpha, parts[-1].parameters[-1] if parts else start))
            done += 1
            tick(1)
        patience *= 2  # or a route that keeps failing would be paid for at every alpha
    return Points.joined(parts)


def _trace_in_row_space(space: RowSpace, options: Options, alphas: Array, tick: Tick) -> Points:
    description = space.problem.description
    points = trace_path(space.problem, options, alphas, np.zeros((description.n_outputs, description.p + 1)), tick)
    return Points(*space.unrotated(alphas, points.parameters, points.losses), points.converged)


def _solve(problem: Problem, options: Options, alpha: float, start: Array) -> Points:
    problem = at_alpha(problem, alpha)
    outcome = solve(Attempt(problem, replace(options, alpha=alpha, progress=False), start))
    parameters = outcome.solver.parameters()
    if outcome.status is Status.DIVERGED:
        raise ValueError(f"the run diverged at alpha={alpha:g}; use a smaller learning_rate, or 'auto'")
    penalties = problem.penalty.values(parameters[:, :-1])
    losses = outcome.values - penalties.reshape(len(outcome.values), -1).sum(axis=1)
    return Points(parameters[None], losses[None], np.array([outcome.status is Status.CONVERGED]))


def _follow(problem: Problem, options: Options, alphas: Array, start: Array, tick: Tick) -> Points | None:
    """The optima at as many of the first alphas as the fast route gives for every target."""
    tol = _TOLERANCES[problem.description.p > FEW_COLUMNS] if isinstance(options.tol, str) else options.tol or 0.0
    route = functools.partial(_follow_all_columns, tol)
    if not is_from_moments(problem) and is_worth_screening(problem):
        route = functools.partial(follow_screened, route)
    targets = []
    for target, own_start in enumerate(np.split(start, len(problem.families))):
        runs = []
        for run in route(problem, target, alphas, own_start):
            runs.append(run)
            tick(len(run.parameters) if target == 0 else 0)
        alphas = alphas[: sum(len(run.parameters) for run in runs)]
        if not len(alphas):
            return None
        targets.append(Run.joined(runs))
    count = len(alphas)
    parameters = np.concatenate([run.parameters[:count] for run in targets], axis=1)
    losses = np.column_stack([run.losses[:count] for run in targets])
    return Points(parameters, losses, np.ones(count, bool))


def _follow_all_columns(tol: float, problem: Problem, target: int, alphas: Array, start: Array) -> Iterator[Run]:
    if is_from_moments(problem):
        for parameters in follow_moments(problem, target, alphas, start):
            yield Run(parameters, np.full(len(parameters), np.nan))
    elif start.size <= FEW_PARAMETERS or (problem.shape.layout.is_dense and problem.shape.cost() < _DEAREST_HESSIAN):
        for parameters, loss in Continuation(problem, target, tol).follow(alphas, start):
            yield Run(parameters[None], np.array([loss]))


def mean_losses(problem: Problem, parameters: Array) -> Array:
    """(models, targets), from the moments wherever they can tell."""
    losses = np.full((len(parameters), len(problem.families)), np.nan)
    if is_from_moments(problem):
        losses = squared_losses(problem.moments, parameters)
    if (is_unknown := np.isnan(losses).any(axis=1)).any():
        sums = problem.source.reduce(summed_losses, problem.families, parameters[is_unknown])
        losses[is_unknown] = sums / problem.moments.total
    return losses
