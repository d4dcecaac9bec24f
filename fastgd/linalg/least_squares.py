"""The direct solution of squared error with an optional L2 penalty.

Cholesky on centred, scaled moments comes first. Where its error bound is too large the solution is refined against
the rows in double-double arithmetic, and where it cannot tell the rank a pivoted QR factor takes its place.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.matrices import SMALL
from ..data.rows import Rows, Source
from ..kernels import normal_equations, pivoting, residuals
from ..kernels.simd import LANES, Array
from ..kernels.threads import Spans, over_rows
from ..tuning import FEW_COLUMNS
from .cholesky_qr import PartlyPivoted, partly_pivoted
from .moments import Moments, r_factor_of_moments
from .preconditioners import factor_in_place
from .qr import r_factor_of_rows, triangle

ENOUGH = 5e-11  # the relative error on scaled columns that is left unrefined
EVERY_DIGIT = 1e-20
_MOST_REFINEMENTS = 10


class Factor(NamedTuple):
    """See `kernels.normal_equations`."""

    L: Array
    rank: int
    basis: Array
    scale: Array


@dataclass
class Solution:
    theta: Array  # (k, p + 1)
    squares: Array  # twice each target's objective
    rank: int
    factor: Factor | None
    error: float = 0.0  # an estimate, relative, on scaled columns


class _DoubleDouble:
    def __init__(self, parts: Array) -> None:
        self.parts = parts

    def __iadd__(self, other: _DoubleDouble) -> _DoubleDouble:
        self.parts[0], lost = residuals.two_sum(self.parts[0], other.parts[0])
        self.parts[1] += other.parts[1] + lost
        return self

    def __add__(self, other: _DoubleDouble) -> _DoubleDouble:
        return _DoubleDouble(self.parts.copy()).__iadd__(other)


def _residual_sums(rows: Rows, theta: Array, shift: Array) -> _DoubleDouble:
    X, k, p = rows.X, len(theta), rows.X.p
    if not X.is_dense:
        total = _DoubleDouble(np.zeros((2, k, p + 2)))
        for part in rows.slabs():
            total += _residual_sums(part, theta, shift)
        return total
    origin = np.zeros(p)

    def task(spans: Spans) -> _DoubleDouble:
        block, lanes, out = X.block(1), np.zeros((k, p + 2, 2 * LANES)), np.empty((2, k, p + 2))
        work = np.empty((3, block.shape[1]))
        for first, last in spans:
            residuals.residual_sums(X.layout, rows.Y, rows.weights, origin, theta, first, last, block, work, lanes)
        residuals.gather_lanes(lanes, shift, out)
        return _DoubleDouble(out)

    return over_rows(task, X.n, 3 * X.seconds(k), rows.n_jobs)


def solve(source: Source, moments: Moments, l2: Array, intercept: bool) -> Solution:
    """From full moments."""
    p, k = source.description.p, source.description.n_targets
    L, basis, scale = np.zeros((p, p)), np.empty(p, np.intp), np.empty(p)
    rank = normal_equations.scale_gram(moments.table, moments.shift, intercept, l2, L, basis, scale)
    factor = Factor(L, rank, basis, scale)
    solution = Solution(np.zeros((k, p + 1)), np.empty(k), rank, factor, math.inf)
    if factor_in_place(factor.L, rank):
        solution.error = normal_equations.solve_moments(
            moments.table, moments.shift, intercept, *factor, np.empty(p), solution.theta, solution.squares
        )
        if source.description.rounding is not None and _may_be_rounding(factor, moments, source.description.rounding):
            solution.error = math.inf
    is_rough = solution.error > ENOUGH or min(solution.squares.tolist()) < 0
    if solution.error < math.inf and not (is_rough and moments.r_factor is not None):
        _refine(source, moments, l2, intercept, solution, is_rough)
        return solution

    pivoted = _pivoted(source, moments, l2, intercept)
    solution = pivoted.basic_solution()
    _refine(source, moments, l2, intercept, solution, solution.error > ENOUGH)
    pivoted.shorten(solution.theta)
    return solution


def _pivoted(source: Source, moments: Moments, l2: Array, intercept: bool) -> Pivoted:
    description, r_factor = source.description, moments.r_factor
    if r_factor is None and isinstance(source, Rows):
        is_plain = description.p > FEW_COLUMNS and description.rounding is None and not l2.any()
        if is_plain and (begun := partly_pivoted(source, moments, intercept)):
            return Pivoted(begun.lines, description.p, moments.mean * intercept, begun=begun)
        r_factor = r_factor_of_rows(source, moments.shift, moments.shifted_mean)
    r_factor = r_factor_of_moments(moments) if r_factor is None else r_factor
    return pivot_r_factor(r_factor, moments, l2, description.column_rounding(), intercept)


def _may_be_rounding(factor: Factor, moments: Moments, rounding: Array) -> bool:
    """Whether the weakest combination of the columns could be no more than the rounding of a type like float32."""
    columns = factor.basis[: factor.rank]
    noise = rounding[columns] ** 2 * (moments.variance + moments.mean**2)[columns] / factor.scale[: factor.rank] ** 2
    return normal_equations.amplification(factor.L, factor.rank, np.empty(len(factor.L))) * noise.sum() > 0.1


def _remove_rounding(lines: Array, mean: Array, rounding: Array) -> None:
    """Make exact the dependences among these columns that hold to within their rounding. `mean` was taken off them."""
    size = np.sqrt(np.einsum("ij,ij->i", lines, lines) + mean * mean)
    noise = np.maximum(rounding, pivoting.RANK_TOLERANCE) * np.where(size > 0, size, 1.0)
    axes, strengths, _ = np.linalg.svd(lines / noise[:, None], full_matrices=False)
    weak = axes[:, strengths < np.abs(axes).sum(axis=0) / 2]  # each value may be off by half a unit
    lines -= (noise[:, None] * weak) @ (weak.T @ (lines / noise[:, None]))


def _refine(source: Source, moments: Moments, l2: Array, intercept: bool, solution: Solution, is_rough: bool) -> None:
    """Small problems get every digit, since it costs them next to nothing."""
    is_small = isinstance(source, Rows) and source.X.n * source.X.p <= SMALL
    if not source.repeatable or not (is_rough or is_small):
        return
    assert solution.factor is not None
    contraction, before, x = solution.error, math.inf, np.empty(source.description.p)
    for _ in range(_MOST_REFINEMENTS):
        sums = source.reduce(_residual_sums, solution.theta, moments.shift * intercept).parts
        change = normal_equations.correct(
            sums, moments.table, moments.shift, intercept, l2, *solution.factor, x, solution.theta, solution.squares
        )
        solution.error = change * min(contraction, 1.0)
        if solution.error < (EVERY_DIGIT if is_small else ENOUGH) or change > before / 2:
            break
        before = change


def _bursts(first: int, last: int, work_each: int) -> Iterator[tuple[int, int]]:
    step = max(1, 50_000_000 // max(work_each, 1))
    return ((start, min(start + step, last)) for start in range(first, last, step))


class Pivoted:
    """A pivoted QR factorisation of A, as `kernels.pivoting` describes it."""

    def __init__(
        self, A: Array, p: int, mean: Array, rounding: Array | None = None, begun: PartlyPivoted | None = None
    ) -> None:
        if rounding is not None and rounding.max(initial=0.0) > normal_equations.EPSILON:
            _remove_rounding(A[:p], mean[:p], rounding)
        self.A = A
        self.mean = mean
        self.basis = np.empty(p, np.intp)
        self.scale = np.empty(p)
        self.rank = begun.done if begun else 0
        self._least_error = 8 * normal_equations.EPSILON * begun.condition if begun else 0.0
        pivoting.scale_columns(A, mean[begun.order] if begun else mean, self.basis, self.scale)
        if begun:
            self.basis[:] = begun.order
        for _, most in _bursts(self.rank, min(p, A.shape[1]), A.size):
            self.rank = pivoting.reflect_columns(A, self.rank, most, self.basis, self.scale, np.empty(p))
        for first, last in _bursts(self.rank, len(A), self.rank**2):
            pivoting.express_in_basis(A, self.rank, self.scale, first, last)

    def basic_solution(self) -> Solution:
        p, rank = len(self.basis), self.rank
        theta, squares = np.empty((len(self.A) - p, p + 1)), np.empty(len(self.A) - p)
        pivoting.basic_solution(self.A, rank, self.basis, self.mean, theta, squares)
        error = pivoting.error_estimate(self.A, rank, self.basis, self.scale, theta, squares, np.empty(p))
        return Solution(
            theta, squares, rank, Factor(self.A, rank, self.basis, self.scale), max(error, self._least_error)
        )

    def shorten(self, theta: Array) -> None:
        p, rank = len(self.basis), self.rank
        if rank < p:
            K = np.zeros((rank, rank))
            for first, last in _bursts(rank, p, rank**2):
                pivoting.add_dependences(self.A, rank, first, last, K)
            pivoting.shorten(self.A, rank, self.basis, self.mean, K, np.empty(p), theta)


def pivot_r_factor(r_factor: Array, moments: Moments, l2: Array, rounding: Array, intercept: bool) -> Pivoted:
    """From the centred moments' R factor, with a row for the means if there is no intercept, and p for a ridge."""
    mean, p = moments.mean, len(l2)
    lines = [r_factor / math.sqrt(moments.total)] + ([] if intercept else [mean[None]])
    A = triangle(np.vstack([*lines, np.sqrt(l2)[:, None] * np.eye(p, len(mean))])) if l2.any() else np.vstack(lines)
    return Pivoted(np.ascontiguousarray(A.T), p, mean * intercept, rounding)
