"""Where a path starts, and the alphas that it takes when the user gives only their number."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.rows import Rows, mapped
from ..kernels.simd import Array
from ..model.options import Options
from ..model.penalty import Penalty
from ..objectives.problem import Problem
from ..objectives.quadratic import make_objective
from .path import is_from_moments
from .solve import Attempt, solve
from .status import Status

_DEPTH = 1e-3  # the last alpha over the first, under L1
_SHALLOW_DEPTH = 1e-2  # where the fit soon interpolates or separates the rows
_RIDGE_MARGINS = 1e2, 1e-3  # of alpha, beyond the greatest and the least curvature


class Origin(NamedTuple):
    """The fit under an infinite penalty."""

    problem: Problem  # with any nuisance parameter estimated there
    parameters: Array  # (outputs, p + 1)
    has_optimum: bool  # if the free columns separate the rows, they do so at every alpha


class Span(NamedTuple):
    top: float
    bottom: float
    floor: float  # where the bottom would be if the column of the smallest scale had set it


def _selected(columns: Array, rows: Rows) -> Rows:
    return rows.select(columns)


def find_origin(problem: Problem) -> Origin:
    penalty, p = problem.penalty, problem.description.p
    is_free = (penalty.l1 == 0) & (penalty.l2 == 0)
    if is_free.all():
        raise ValueError("penalty_factor is 0 for every column, so alpha has no effect; penalise one at least")
    rest = penalty.project(np.zeros(p))
    parameters = np.zeros((problem.description.n_outputs, p + 1))
    is_used = is_free | (rest != 0)
    if problem.family.is_quadratic and not is_used.any():
        parameters[:, -1] = problem.moments.mean[p:] if problem.has_intercept else 0.0
        return Origin(problem, parameters, True)
    pinned = Penalty(np.zeros(p), np.zeros(p), *np.where(is_free, [penalty.lower, penalty.upper], rest))
    part, columns = replace(problem, penalty=pinned), np.arange(p)
    if not is_from_moments(problem):
        columns = np.flatnonzero(is_used) if is_used.any() else columns[:1]
        description = replace(problem.description, p=len(columns), schema=None, rounding=None, categories=())
        source = mapped(problem.source, functools.partial(_selected, columns), description)
        part = problem.on(source, pinned.select(columns), full=False)
    bounds = (part.penalty.lower, part.penalty.upper) if part.penalty.has_bounds else None
    options = Options(loss=problem.family.name, fit_intercept=problem.has_intercept, bounds=bounds, progress=False)
    options = replace(options, **problem.family.parameters)  # type: ignore[arg-type]
    outcome = solve(Attempt(part, options))
    parameters[:, np.append(columns, p)] = outcome.solver.parameters()
    return Origin(
        replace(problem, families=outcome.problem.families), parameters, outcome.status is not Status.SEPARATED
    )


def find_span(origin: Origin) -> Span:
    problem, p = origin.problem, origin.problem.description.p
    penalty, moments = problem.penalty, problem.moments
    spread = moments.variance[:p] if problem.has_intercept else moments.variance[:p] + moments.mean[:p] ** 2
    counts = (spread > 0) & ((penalty.l1 > 0) | (penalty.l2 > 0))
    if not counts.any():
        return Span(1.0, _DEPTH, _DEPTH)
    if not penalty.has_l1:
        curvature = max(problem.family.typical_curvature(mean) for mean in moments.mean[p:].tolist())
        strengths = curvature * spread[counts] / penalty.l2[counts]
        bottom = _RIDGE_MARGINS[1] * strengths.min() * max(1.0, len(strengths) / moments.count)
        return Span(_RIDGE_MARGINS[0] * strengths.sum(), bottom, bottom)
    pull = np.maximum(_greatest_pull(origin)[counts], 0.0)
    depth = _SHALLOW_DEPTH if problem.family.takes_labels or p > moments.count else _DEPTH
    top = (1 + 1e-12) * (pull / penalty.l1[counts]).max()  # or rounding might let a coefficient in
    if not top:
        return Span(1.0, depth, depth)
    scales = np.sqrt(spread[counts])
    return Span(top, depth * top, depth * (pull / scales).max() * (scales / penalty.l1[counts]).min())


def _greatest_pull(origin: Origin) -> Array:
    """On each column, over the targets and classes."""
    problem, p = origin.problem, origin.problem.description.p
    if is_from_moments(problem):
        mean, covariance = problem.moments.mean, problem.moments.covariance
        used = np.flatnonzero(origin.parameters[:, :p].any(axis=0))
        coef = origin.parameters[:, used]
        gradient = np.einsum("ai,ij->aj", coef, covariance[used, :p]) - covariance[p:, :p]
        if not problem.has_intercept:
            gradient += np.outer(coef @ mean[used] - mean[p:], mean[:p])
        return problem.penalty.pull(gradient).max(axis=0)
    pulls = []
    for target, parameters in enumerate(np.split(origin.parameters, len(problem.families))):
        objective = make_objective(replace(problem, penalty=problem.penalty.scaled(0.0)), target)
        gradient = objective.evaluate(objective.from_user(parameters)).gradient.reshape(objective.shape)
        pulls.append(problem.penalty.pull(gradient[:, :p]).max(axis=0))
    return np.max(pulls, axis=0)
