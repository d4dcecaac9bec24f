"""Rows that are fitted to perfection, where the loss is all but flat: outliers, and separated rows.

A saturated row is *separated* if some change of the coefficients moves it further while leaving every unsaturated
row's score as it is (Albert and Anderson, 1984). There is then no optimum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.matrices import frozen
from ..data.rows import NO_OFFSET, Rows, Source, mapped
from ..kernels import passes
from ..kernels.simd import Array
from ..linalg.moments import Moments
from ..model.families import Family
from ..objectives.glm import LinearObjective
from ..objectives.problem import Problem
from ..objectives.rotation import selected

_FLAT = 1e-5  # a slope and a curvature, relative to a typical row's
_SWAMPED = 1e4  # the growth in a column's variance that makes saturated rows outliers


class Separation(NamedTuple):
    output: int  # the row of coefficients
    direction: Array  # (p + 1,), in which they run off
    rest: Problem  # on the rows whose scores it leaves as they are


@dataclass
class _Saturation:
    """Finds saturated rows, in memory or on a worker."""

    family: Family
    parameters: Array  # (outputs, p + 1), in the user's units
    least: float

    def __call__(self, rows: Rows) -> Array:
        """(outputs, n): whether each row is saturated in each score."""
        k, n = rows.description.n_scores, rows.X.n
        loss, origin, masks = rows.description.kernel_loss(self.family), np.zeros(rows.X.p + 1), []
        for y, theta in zip(rows.Y, np.split(self.parameters, len(rows.Y))):
            work, curvatures = np.empty((2 * k, n)), np.empty((k, n))
            work[:k] = rows.scores(theta.copy(), origin).T
            passes.write_curvatures(loss, y, work, curvatures)
            masks.append(np.maximum(np.abs(work[:k]), curvatures) < self.least)
        return np.vstack(masks)

    def count(self, rows: Rows) -> Array:
        return (self(rows) & (rows.weights_or_ones() > 0)).sum(axis=1)

    def left_out(self, rows: Rows) -> Rows:
        return _weighted(rows, ~self(rows).all(axis=0))


def _weighted(rows: Rows, kept: Array) -> Rows:
    return rows.with_response(weights=frozen(rows.weights_or_ones() * kept))


def _saturation(problem: Problem, parameters: Array) -> _Saturation:
    typical = problem.family.typical_curvature(float(problem.moments.mean[problem.description.p :].min()))
    return _Saturation(problem.family, parameters, _FLAT * typical)


def without_outliers(problem: Problem, parameters: Array) -> Problem | None:
    """The problem less its saturated rows, if they swamp some column that varies without them."""
    saturation, moments, p = _saturation(problem, parameters), problem.moments, problem.description.p
    if not 0 < problem.source.reduce(saturation.count).min() < moments.count:
        return None
    tame = problem.on(mapped(problem.source, saturation.left_out), problem.penalty, moments.full)
    variance = tame.moments.variance[:p]
    if not ((variance > 0) & (moments.variance[:p] > _SWAMPED * variance)).any():
        return None
    weights = tame.moments.class_weights
    if not all(weights.values() if weights else tame.moments.mean[p:]):
        return None  # the rest are of one kind, so it is separation
    return replace(tame, penalty=problem.penalty.scaled(moments.total / tame.moments.total))


@dataclass
class _ScoresAsTargets:
    """The part of one score that the unpenalised columns give, on the rows that are not saturated in it."""

    saturation: _Saturation
    output: int
    columns: Array

    def __call__(self, rows: Rows) -> Rows:
        part = _weighted(rows, ~self.saturation(rows)[self.output]).select(self.columns)
        theta = self.saturation.parameters[self.output, np.append(self.columns, -1)]
        scores = part.X.scores(theta[None], np.zeros(part.X.p), rows.n_jobs)
        part = part.with_response(Y=frozen(scores.reshape(1, -1)), offset=NO_OFFSET)
        return replace(part, description=part.description.of_one_quantity())


@dataclass
class _Unmoved:
    direction: Array

    def __call__(self, rows: Rows) -> Rows:
        moves = rows.X.scores(self.direction[None], np.zeros(rows.X.p), rows.n_jobs)
        return _weighted(rows, np.abs(moves[:, 0]) < 0.01)


def find_separations(
    problem: Problem, parameters: Array, least_squares: Callable[[Source, bool], tuple[Array, Moments]]
) -> list[Separation]:
    """Scores are fitted again from the unsaturated rows alone. What that leaves of the coefficients is a direction."""
    columns = np.flatnonzero((problem.penalty.l1 == 0) & (problem.penalty.l2 == 0))
    if not len(columns):
        return []
    kept, found = np.append(columns, -1), []
    saturation = _saturation(problem, parameters)
    for output, count in enumerate(problem.source.reduce(saturation.count).tolist()):
        if not count:
            continue
        direction = np.zeros(parameters.shape[1])
        direction[kept] = parameters[output, kept]
        if count < problem.moments.count:
            description = selected(problem.description.of_one_quantity(), columns)
            scores = mapped(problem.source, _ScoresAsTargets(saturation, output, columns), description)
            fitted, moments = least_squares(scores, problem.has_intercept)
            direction[kept] -= fitted[0]
            reach = np.abs(direction[columns]) * np.sqrt(moments.variance[:-1])
            direction[columns[(reach > 0) & (reach < 1e-6)]] = 0.0  # rounding, which a wild value would magnify
        rest = problem.on(mapped(problem.source, _Unmoved(direction)), problem.penalty, full=False)
        if rest.moments.count < problem.moments.count and _is_downhill(problem, parameters, output, direction):
            found.append(Separation(output, direction, rest))
    return found


def _is_downhill(problem: Problem, parameters: Array, output: int, direction: Array) -> bool:
    k = problem.description.n_scores
    objective = LinearObjective(problem, output // k).as_given()
    here = np.split(parameters, len(problem.families))[output // k]
    there = here.copy()
    there[output % k] += direction
    return objective.exact_value(there.ravel()) <= objective.exact_value(here.ravel()) + 1e-9 * objective.null
