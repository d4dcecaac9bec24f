"""A table's normal equations, factored so as to reveal their rank.

The levels and the intercept come first. The numeric columns are then taken less their regression on those (Frisch
and Waugh, 1933), from the products where these have digits enough, and otherwise from a QR factor of the rows.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from ..data.matrices import DenseMatrix, frozen
from ..data.rows import NO_OFFSET, Rows, Source
from ..kernels import categories, normal_equations
from ..kernels.losses import SquaredError
from ..kernels.normal_equations import EPSILON
from ..kernels.passes import GRADIENT
from ..kernels.simd import Array
from .categories import ROUNDING, Elimination
from .category_products import centre_of, take_products
from .least_squares import Factor, Pivoted
from .loss_sums import loss_sums
from .moments import Moments
from .preconditioners import factor_in_place
from .qr import r_factor_of_rows, triangle

TOLERANCE = 1e-10  # of conjugate gradients
_WORST_GROWTH = 1e7  # of rounding in the numeric columns' products, past which the rows are read again
_SCORE_ROUNDING = 32  # of a column less its regression, in roundings of the column's spread
_SLAB = 1 << 20  # residuals held at a time


def _solve_with(factor: Factor, gradient: Array) -> Array:
    """Zero outside the factor's basis."""
    basis, scale = factor.basis[: factor.rank], factor.scale[: factor.rank]
    x, out = gradient[basis] / scale, np.zeros(len(gradient))
    normal_equations.substitute(factor.L, factor.rank, x)
    out[basis] = x / scale
    return out


def whitened(factor: Factor, lines: Array) -> Array:
    """Lines whose products are those of `lines` under the factor's inverse."""
    out = np.ascontiguousarray(lines[:, factor.basis[: factor.rank]] / factor.scale[: factor.rank])
    for line in out:
        normal_equations.substitute_forward(factor.L, factor.rank, line)
    return out


def _pivoted(matrix: Array, diagonal: Array, columns: Array, least: float) -> Factor:
    """Of these columns. One is dependent if less than `least` of its `diagonal` is left."""
    size, scale = len(columns), np.sqrt(diagonal[columns])
    A = matrix[columns[:, None], columns] / scale / scale[:, None]
    L, order, pivots = np.zeros((size, size)), np.arange(size), A.diagonal().copy()
    rank, burst = 0, 1 + 10**8 // (1 + size * size)
    for most in range(burst, size + burst, burst):
        rank = categories.pivoted_cholesky(A, rank, min(most, size), least, order, pivots, L)
    return Factor(L[order], rank, columns[order], scale[order])


class TableFactor:
    """For the mean of the rows' products plus diag(l2). Its parameters are those of columns less `centre`.

    Attributes
    ----------
    levels, numbers : Factor
        Of the small categories and the intercept, and of the numeric columns' residuals.
    lines : ndarray
        For each numeric column and then each target, the parameters whose scores make it its own residual.
    slopes, squares : ndarray
        For each target, its coefficients on the numeric columns and twice its objective.
    dependences : ndarray
        For each aliased numeric column, the combination of the numeric columns' residuals that vanishes.
    growth : float
        How much the solution magnifies rounding in the products.
    """

    def __init__(self, source: Source, moments: Moments, l2: Array, has_intercept: bool) -> None:
        self.p = p = source.description.p
        self.total = moments.total
        self.has_intercept = has_intercept
        self.l2 = np.append(l2, 0.0)
        self.centre = centre_of(source, moments, has_intercept)
        products = source.reduce(take_products, self.centre)
        self.slots = products.slots
        n_jobs = source.n_jobs if isinstance(source, Rows) else None
        free = np.append(np.ones(p, bool), has_intercept)
        self.elimination = inner = Elimination(products, self.total * self.l2, free, TOLERANCE, n_jobs)

        lines = slice(inner.middle.start, len(inner.dense) - 1)
        is_level = inner.coding.is_free[inner.dense]
        is_level[lines] = False
        least = min(max(EPSILON * moments.count, 1e-12), 1e-9)  # each row may add its rounding to a sum
        self.levels = _pivoted(inner.matrix, inner.diagonal, np.flatnonzero(is_level), least)
        self.lines = np.array([self._parameters(self.residual(j)) for j in range(lines.start, lines.stop)])
        self.lines = self.lines.reshape(-1, p + 1)
        explained = whitened(self.levels, inner.matrix[lines])
        left = (inner.matrix[lines, lines] - np.einsum("ik,jk->ij", explained, explained)) / self.total
        self.spread = np.sqrt(inner.diagonal[lines] / self.total)
        rounding = source.description.column_rounding()[self.slots.places]
        if not self._factor_products(left, rounding):
            self._factor_rows(source, rounding)

    @property
    def rank(self) -> int:
        """With the intercept. For three or more large categories it is an upper bound."""
        large = self.elimination.coding.is_free[self.elimination.middle.start : self.elimination.widest.stop]
        return int(large.sum()) + self.levels.rank + self.numbers.rank

    def residual(self, j: int) -> Array:
        """Dense column j less its regression on the levels, as a combination of the dense columns."""
        combination = -_solve_with(self.levels, self.elimination.matrix[j])
        combination[j] += 1.0
        return combination

    def _parameters(self, dense: Array) -> Array:
        inner = np.zeros(self.elimination.coding.size)
        inner[self.elimination.dense] = dense
        return self.elimination.coding.to_parameters(self.elimination.complete(inner))

    def _factor_products(self, left: Array, rounding: Array) -> bool:
        """False if the products have too few digits left."""
        q = len(rounding)
        scale = self.spread[:q]
        if not scale.all():
            return False
        L = np.tril(left[:q, :q] / scale / scale[:, None])
        if not factor_in_place(L, q):
            return False
        self.growth = normal_equations.amplification(L, q, np.empty(q))
        noise = rounding**2 * (1 + (self.centre[self.slots.places] / scale) ** 2)
        self.numbers = Factor(L, q, np.arange(q), scale)
        self.slopes = np.array([_solve_with(self.numbers, line[:q]) for line in left[q:]]).reshape(len(left) - q, q)
        self.squares = left.diagonal()[q:] - np.einsum("aj,aj->a", self.slopes, left[q:, :q])
        self.dependences = np.empty((0, q))
        return self.growth < _WORST_GROWTH and self.growth * noise.sum() < 0.1

    def _factor_rows(self, source: Source, rounding: Array) -> None:
        q = len(rounding)
        gradients = source.reduce(_line_gradients, self.lines, self.centre) / self.total + self.l2 * self.lines
        for line, gradient, spread in zip(self.lines, gradients, self.spread):
            line -= self.solve_levels(gradient, 1e-6, spread**2 / 1e4)
        R = source.reduce(_residual_factor, self.lines, self.centre).R / math.sqrt(self.total)
        if self.l2.any():
            R = triangle(np.vstack([R, (np.sqrt(self.l2) * self.lines).T]))
        size = np.hypot(self.centre[self.slots.places], _SCORE_ROUNDING * self.spread[:q])
        pivoted = Pivoted(np.ascontiguousarray(R.T), q, np.append(size, np.zeros(len(self.lines) - q)), rounding)
        solution = pivoted.basic_solution()
        assert solution.factor is not None
        self.numbers = solution.factor
        self.slopes = solution.theta[:, :q]
        self.squares = solution.squares
        self.growth = math.inf
        self.dependences = np.zeros((q - pivoted.rank, q))
        self.dependences[:, pivoted.basis] = np.hstack(
            [-pivoted.A[pivoted.rank : q, : pivoted.rank], np.eye(q - pivoted.rank)]
        )

    def solve_levels(self, gradient: Array, tolerance: float = TOLERANCE, size: float = 0.0) -> Array:
        """With the numeric columns held still. `size` is the mean square of what the gradient was summed from."""
        solve_dense = functools.partial(_solve_with, self.levels)
        return self.elimination.solve(self.total * gradient, solve_dense, tolerance, ROUNDING * self.total * size)

    def solve(self, gradient: Array, tolerance: float = TOLERANCE, size: float = 0.0) -> Array:
        lines = self.lines[: len(self.slots.places)]
        slopes = _solve_with(self.numbers, np.einsum("ij,j->i", lines, gradient))
        return self.solve_levels(gradient, tolerance, size) + np.einsum("i,ij->j", slopes, lines)


def squared_error_sums(rows: Rows, theta: Array, centre: Array) -> Array:
    """For each target and its line of theta: the summed loss, and then its gradient."""
    p = rows.X.p
    shifts = (np.append(centre[:p], centre[p + a]) for a in range(len(theta)))
    rows = rows.with_response(offset=NO_OFFSET)
    return np.array(
        [
            loss_sums(rows, SquaredError(), a, shift, theta[a : a + 1], GRADIENT)[: p + 2]
            for a, shift in enumerate(shifts)
        ]
    )


def _line_gradients(rows: Rows, lines: Array, centre: Array) -> Array:
    """The products of the columns with each line's residual."""
    q, p = len(lines) - len(rows.Y), rows.X.p
    no_target = rows.with_response(Y=frozen(np.zeros((1, rows.X.n))))
    numbers = [squared_error_sums(no_target, lines[j : j + 1], np.append(centre[:p], 0.0)) for j in range(q)]
    targets = [-squared_error_sums(rows, -lines[q:], centre)] if len(rows.Y) else []
    return np.vstack(numbers + targets)[:, 1:]


@dataclass
class _Triangle:
    R: Array

    def __add__(self, other: _Triangle) -> _Triangle:
        return _Triangle(triangle(np.vstack([self.R, other.R])))


def _residual_factor(rows: Rows, lines: Array, centre: Array) -> _Triangle:
    m, p = len(lines), rows.X.p
    total, step = _Triangle(np.zeros((m, m))), max(_SLAB // m, 8 * m)
    for start in range(0, rows.X.n, step):
        part = rows.take(slice(start, start + step))
        residuals = part.X.scores(lines, centre[:p], rows.n_jobs)
        residuals[:, m - len(part.Y) :] += part.Y.T - centre[p:]
        last = frozen(np.ascontiguousarray(residuals.T[-1:]))  # the pass wants a target
        part = replace(part.with_response(Y=last), X=DenseMatrix(residuals[:, :-1]))
        total += _Triangle(r_factor_of_rows(part, np.zeros(m), np.zeros(m)))
    return total
