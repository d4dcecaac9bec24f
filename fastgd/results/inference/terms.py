"""Each row's derivatives at the optimum, in memory or on a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...data.matrices import frozen
from ...data.rows import NO_OFFSET, Rows
from ...kernels import passes
from ...kernels.simd import Array
from ...model.families import Family
from ...objectives.problem import Problem

_POINTS = 1024  # that stand for the residuals' distribution


class Terms(NamedTuple):
    """Each is (scores, n), and without the weights."""

    slopes: Array
    curvatures: Array


@dataclass
class Fitted:
    """One target's model, for the columns and the target less `shift`: large offsets then cancel first."""

    family: Family
    target: int
    theta: Array  # (scores, p + 1)
    shift: Array  # (p + 1,)
    bandwidth: float = 0.0  # over which a kink in the loss is smoothed

    @staticmethod
    def of(problem: Problem, target: int, parameters: Array) -> Fitted:
        """From parameters in the user's units."""
        description, moments, family = problem.description, problem.moments, problem.families[target]
        p = description.p
        shift = np.zeros(p + 1)
        if problem.has_intercept:
            shift[:p] = description.layout.affordable_shift(moments.mean[:p], moments.variance[:p])
        return Fitted(family, target, shifted(parameters, shift), shift)

    def scores(self, rows: Rows) -> Array:
        """(n, scores); zero where the weight is, since such a row may hold anything."""
        scores = rows.scores(self.theta, self.shift)
        if len(rows.weights):
            scores[rows.weights == 0] = 0.0
        return scores

    def residuals(self, rows: Rows) -> Array:
        return (rows.Y[self.target] - self.shift[-1]) - self.scores(rows)[:, 0]

    def terms(self, rows: Rows) -> Terms:
        if self.family.is_robust:
            slopes, curvatures = self.family.sandwich_terms(self.residuals(rows), self.bandwidth)
            return Terms(slopes[None], curvatures[None])
        k = len(self.theta)
        work, curvatures = np.empty((2 * k, rows.X.n)), np.empty((k, rows.X.n))
        work[:k] = self.scores(rows).T
        y = frozen(rows.Y[self.target] - self.shift[-1])
        passes.write_curvatures(rows.description.kernel_loss(self.family), y, work, curvatures)
        return Terms(work[:k], curvatures)

    def reweighing(self, is_expected: bool) -> Callable[[Rows], Rows]:
        """Makes rows on which squared error has this model's Hessian, or that Hessian's expectation."""
        return self._weighted_by_information if is_expected else self._weighted_by_curvature

    def _weighted_by_curvature(self, rows: Rows) -> Rows:
        return reweighted(rows, self.terms(rows).curvatures[0])

    def _weighted_by_information(self, rows: Rows) -> Rows:
        return reweighted(rows, self.family.fisher_weights(self.scores(rows)[:, 0]))

    def distribution(self, rows: Rows) -> Distribution:
        weights = rows.weights_or_ones()
        if not (total := float(weights.sum())):
            return Distribution(np.zeros(_POINTS), 0.0, 0.0, 0.0)
        residuals = self.residuals(rows)
        weighted = weights * residuals
        squares = float(np.einsum("i,i", weighted, residuals))
        return Distribution(_quantiles(residuals, weights), total, float(weighted.sum()), squares)


def shifted(lines: Array, shift: Array) -> Array:
    """Parameters (k, p + 1) that give the same scores to the columns less `shift`."""
    moved = lines.copy()
    moved[:, -1] += np.einsum("ij,j->i", lines[:, :-1], shift[: lines.shape[1] - 1])
    return moved


def reweighted(rows: Rows, factors: Array) -> Rows:
    return rows.with_response(weights=frozen(rows.weights_or_ones() * factors), offset=NO_OFFSET)


def _quantiles(values: Array, weights: Array) -> Array:
    order = np.argsort(values)
    below = weights[order].cumsum()
    return values[order[below.searchsorted((np.arange(_POINTS) + 0.5) / _POINTS * below[-1])]]


@dataclass
class Distribution:
    """Of weighted residuals, in a form that merges across chunks."""

    points: Array  # evenly spaced quantiles
    weight: float
    total: float
    squares: float

    def __add__(self, other: Distribution) -> Distribution:
        weights = np.repeat([self.weight, other.weight], _POINTS)
        points = _quantiles(np.append(self.points, other.points), weights)
        return Distribution(points, self.weight + other.weight, self.total + other.total, self.squares + other.squares)

    def spread(self) -> float:
        """The standard deviation, or less if the quartiles say so (Silverman, 1986). Tied quartiles say nothing."""
        deviation = np.sqrt(max(self.squares / self.weight - (self.total / self.weight) ** 2, 0.0))
        low, high = np.quantile(self.points, [0.25, 0.75])
        return float(min(deviation, (high - low) / 1.34) if high - low > 1e-9 * deviation else deviation)
