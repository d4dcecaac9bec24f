"""The direct solution of squared error on a table, with an optional L2 penalty."""

import math
from dataclasses import dataclass

import numpy as np

from ..data.rows import Source
from ..kernels.normal_equations import EPSILON, amplification
from ..kernels.simd import Array
from .category_factor import TableFactor, squared_error_sums
from .category_inverse import TableInverse
from .least_squares import ENOUGH, Solution
from .moments import Moments

_CONTRACTION = 1e-3  # asked of conjugate gradients in a step of refinement
_MOST_REFINEMENTS = 10


@dataclass
class TableSolution(Solution):
    inverse: TableInverse | None = None


def solve_table(source: Source, moments: Moments, l2: Array, has_intercept: bool) -> TableSolution:
    """The source must be repeatable."""
    factor = TableFactor(source, moments, l2, has_intercept)
    inverse = TableInverse(factor)
    p, q = factor.p, len(factor.slots.places)
    theta = np.einsum("aj,jp->ap", factor.slopes, factor.lines[:q]) - factor.lines[q:]
    inverse.shorten(theta)
    solution = TableSolution(theta, factor.squares, factor.rank - has_intercept, None, _error(factor), inverse)
    if solution.error > ENOUGH:
        _refine(source, factor, solution)
    theta[:, -1] += factor.centre[p:] - np.einsum("ap,p->a", theta[:, :-1], factor.centre[:p])
    return solution


def _error(factor: TableFactor) -> float:
    """An estimate for the solution from the products alone; infinite where only the rows can tell."""
    levels = factor.levels
    spread = factor.spread[len(factor.slots.places) :]
    if factor.elimination.further is not None or (factor.squares < 1e-5 * spread**2).any():
        return math.inf
    return 8 * EPSILON * max(factor.growth, amplification(levels.L, levels.rank, np.empty(levels.rank)))


def _refine(source: Source, factor: TableFactor, solution: TableSolution) -> None:
    spread = factor.spread[len(factor.slots.places) :]
    before = math.inf
    for _ in range(_MOST_REFINEMENTS):
        sums = source.reduce(squared_error_sums, solution.theta, factor.centre) / factor.total
        change = 0.0  # in the scores, as a share of the target's spread
        for a, theta in enumerate(solution.theta):
            gradient = sums[a, 1:] + factor.l2 * theta
            step = factor.solve(gradient, _CONTRACTION, spread[a] ** 2)
            gain = abs(float(np.einsum("i,i", gradient, step)))
            solution.squares[a] = max(2 * sums[a, 0] + np.einsum("i,i,i", factor.l2, theta, theta) - gain, 0.0)
            theta -= step
            change = max(change, math.sqrt(gain) / spread[a] if spread[a] else 0.0)
        solution.error = change * _CONTRACTION
        if solution.error < ENOUGH / 10 or change > before / 2:
            break
        before = change
    further = factor.elimination.further
    if further is not None and not further.has_converged:
        solution.error = math.inf
