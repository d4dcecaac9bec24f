"""Rows that are fitted to perfection, where the loss is nearly flat: outliers, and separated rows.

A saturated row is *separated* if some change of the coefficients moves it further while leaving every unsaturated
row's score as it is (Albert and Anderson, 1984). There is then no optimum.
"""

import functools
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
class _Masks:
    """Finds saturated rows, in memory or on a worker."""

    family: Family
    parameters: Array  # (outputs, p + 1), in the user's units
    least: float
    known: Array | None = None  # of rows in memory, once they have been seen

    def __call__(self, rows: Rows) -> Array:
        """(outputs, n): whether each row is saturated in each score."""
        if self.known is not None:
            return self.known
        k, n = rows.description.n_scores, rows.X.n
        loss, origin, masks = rows.description.kernel_loss(self.family), np.zeros(rows.X.p + 1), []
        for y, theta in zip(rows.Y, np.split(self.parameters, len(rows.Y))):
            work, curvatures = np.empty((2 * k, n)), np.empty((k, n))
            work[:k] = rows.scores(theta.copy(), origin).T
            passes.write_curvatures(loss, y, work, curvatures)
            masks.append(np.maximum(np.abs(work[:k]), curvatures) < self.least)
        return np.vstack(masks)

    def count(self, rows: Rows) -> Array:
        return np.count_nonzero(self(rows) & (rows.weights > 0) if len(rows.weights) else self(rows), axis=1)

    def left_out(self, rows: Rows) -> Rows:
        return _weighted(rows, ~self(rows).all(axis=0))

    def scores_as_targets(self, output: int, columns: Array, rows: Rows) -> Rows:
        """The part of one score that those columns give, on the rows that are not saturated in it."""
        part = _weighted(rows, ~self(rows)[output]).select(columns)
        theta = self.parameters[output, np.append(columns, -1)]
        scores = part.X.scores(theta[None], np.zeros(part.X.p), rows.n_jobs)
        part = part.with_response(Y=frozen(scores.reshape(1, -1)), offset=NO_OFFSET)
        return replace(part, description=part.description.of_one_quantity())


def _weighted(rows: Rows, kept: Array) -> Rows:
    return rows.with_response(weights=frozen(rows.weights_or_ones() * kept))


def _unmoved(direction: Array, rows: Rows) -> Rows:
    moves = rows.X.scores(direction[None], np.zeros(rows.X.p), rows.n_jobs)
    return _weighted(rows, np.abs(moves[:, 0]) < 0.01)


class Saturation:
    """Of a problem's rows, at these parameters."""

    def __init__(self, problem: Problem, parameters: Array) -> None:
        self.problem = problem
        self.parameters = parameters
        typical = problem.family.typical_curvature(float(problem.moments.mean[problem.description.p :].min()))
        self._masks = _Masks(problem.family, parameters, _FLAT * typical)
        if isinstance(problem.source, Rows):
            self._masks.known = self._masks(problem.source)
        self._counts = problem.source.reduce(self._masks.count)

    @functools.cached_property
    def without_outliers(self) -> Problem | None:
        """The problem less its saturated rows, if they swamp some column that varies without them."""
        problem, moments, p = self.problem, self.problem.moments, self.problem.description.p
        if not 0 < self._counts.min() < moments.count:
            return None
        tame = problem.on(mapped(problem.source, self._masks.left_out), problem.penalty, full=False)
        variance = tame.moments.variance[:p]
        if not ((variance > 0) & (moments.variance[:p] > _SWAMPED * variance)).any():
            return None
        weights = tame.moments.class_weights
        if not all(weights.values() if weights else tame.moments.mean[p:]):
            return None  # the rest are of one kind, so it is separation
        return replace(tame, penalty=problem.penalty.scaled(moments.total / tame.moments.total))

    def separations(self, least_squares: Callable[[Source, bool], tuple[Array, Moments]]) -> list[Separation]:
        """Scores are fitted again from the unsaturated rows alone. What that leaves of the coefficients runs off."""
        problem, found = self.problem, []
        penalty = problem.penalty
        for output in np.flatnonzero(self._counts).tolist():
            bound_ahead = np.where(self.parameters[output, :-1] > 0, penalty.upper, penalty.lower)
            columns = np.flatnonzero((penalty.l1 == 0) & (penalty.l2 == 0) & np.isinf(bound_ahead))
            if not len(columns):
                continue
            kept = np.append(columns, -1)
            direction = np.zeros(self.parameters.shape[1])
            direction[kept] = self.parameters[output, kept]
            if self._counts[output] < problem.moments.count:
                description = selected(problem.description.of_one_quantity(), columns)
                change = functools.partial(self._masks.scores_as_targets, output, columns)
                fitted, moments = least_squares(mapped(problem.source, change, description), problem.has_intercept)
                direction[kept] -= fitted[0]
                reach = np.abs(direction[columns]) * np.sqrt(moments.variance[:-1])
                direction[columns[(reach > 0) & (reach < 1e-6)]] = 0.0  # rounding, which a wild value would magnify
            rest = problem.on(mapped(problem.source, functools.partial(_unmoved, direction)), problem.penalty, False)
            if rest.moments.count < problem.moments.count and self._is_downhill(output, direction):
                found.append(Separation(output, direction, rest))
        return found

    def _is_downhill(self, output: int, direction: Array) -> bool:
        k = self.problem.description.n_scores
        objective = LinearObjective(self.problem, output // k).as_given()
        here = np.split(self.parameters, len(self.problem.families))[output // k]
        there = here.copy()
        there[output % k] += direction
        return objective.exact_value(there.ravel()) <= objective.exact_value(here.ravel()) + 1e-9 * objective.null
