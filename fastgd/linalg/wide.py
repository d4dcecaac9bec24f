"""Data with more columns than rows, through n × n matrices and never a p × p one."""

import math
from typing import NamedTuple

import numpy as np

from ..data.matrices import Matrix, frozen
from ..data.rows import Rows
from ..data.sparse import SparseMatrix
from ..kernels import normal_equations, passes
from ..kernels.layouts import RowMajor
from ..kernels.simd import Array, padded
from ..kernels.threads import Spans, over_rows
from .least_squares import Pivoted, Solution
from .loss_sums import combine_rows
from .moments import Moments
from .preconditioners import Cholesky, inner
from .qr import triangle

_PANEL = 256  # columns
_FARTHEST = 1e13  # squared offsets over variances, past which the means' rounding shows in the products


def row_space(lines: Array) -> tuple[Array, Array]:
    """Orthonormal Q (p, n) and Z (n, n) with lines = Q·Zᵀ. Longest first, the short lines keep their digits."""
    from scipy.linalg import qr

    order = np.argsort(-np.einsum("ij,ij->i", lines, lines))
    Q, R, pivots = qr(lines[order], mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
    return Q[np.argsort(order)], R.T[np.argsort(pivots)]


def solve_wide(rows: Rows, moments: Moments, strengths: Array | float, intercept: bool) -> Solution:
    """Least squares, by the Cholesky factor of the rows' products where that is safe and otherwise by QR.

    L2 `strengths` that differ must all be positive. The columns are then scaled to make them equal.
    """
    l2 = float(np.max(strengths))
    scales = np.sqrt(l2 / np.asarray(strengths)) if np.ptp(strengths) else None
    if moments.count < rows.X.n:
        rows = rows.take(np.flatnonzero(rows.weights))
    p, mean = rows.X.p, moments.mean * intercept
    roots = np.sqrt(rows.weights_or_ones() / moments.total)[:, None]

    def centred(values: Array) -> Array:
        """Weighted, and with an intercept projected off the weights' direction."""
        return roots * (values - intercept * (roots * roots * values).sum(axis=0))

    targets = centred(rows.Y.T - mean[p:])
    found = _by_row_products(rows, moments, l2, scales, intercept, roots, targets)
    if found is None:
        lines = centred(rows.X.dense() - mean[:p]).T
        stretch = 1.0 if scales is None else scales[:, None]
        if not l2:
            pivoted = Pivoted(np.ascontiguousarray(np.vstack([lines, targets.T])), p, mean, rows.description.rounding)
            solution = pivoted.basic_solution()
            pivoted.shorten(solution.theta)
            return Solution(solution.theta, solution.squares, solution.rank, None)
        Q, Z = row_space(stretch * lines)
        n, k = targets.shape
        reduced = np.vstack([np.hstack([Z, targets]), math.sqrt(l2) * np.eye(n, n + k)])
        solution = Pivoted(np.ascontiguousarray(triangle(reduced).T), n, np.zeros(n + k)).basic_solution()
        found = stretch * (Q @ solution.theta[:, :n].T), solution.squares
    coef, squares = found
    return Solution(np.column_stack([coef.T, mean[p:] - mean[:p] @ coef]), squares, rows.X.n - intercept, None)


class RowProducts(NamedTuple):
    """The factor of A·Aᵀ + level + a ridge, for the rows A less `shift`.

    Centring leaves one null direction. The level, which is a constant column's part in the products, fills it.
    """

    factor: Cholesky
    shift: Array
    level: float
    amplification: float


def factor_row_products(
    rows: Rows, moments: Moments, intercept: bool, ridge: Array | float = 0.0, scales: Array | None = None
) -> RowProducts | None:
    """Of the columns times any `scales`; None where they are singular. Sparse rows are not centred."""
    X, stretch = rows.X, 1.0 if scales is None else scales
    spread = float((moments.variance[: X.p] * stretch**2).sum())
    shift = X.affordable_shift(moments.mean[: X.p], moments.variance[: X.p]) * intercept
    if inner(shift * stretch, shift * stretch) > _FARTHEST * spread:
        return None
    shifted = X.shifted(shift)
    if isinstance(shifted, SparseMatrix) and scales is None:
        K = shifted.row_products()
    else:
        K = _dense_row_products(X, shift, scales, rows.n_jobs)
    K += (level := intercept * spread / X.n)
    np.einsum("ii->i", K)[:] += ridge
    if not K.diagonal().all() or (factor := Cholesky(K)).damping:
        return None
    return RowProducts(factor, shift, level, factor.amplification())


def _dense_row_products(X: Matrix, shift: Array, scales: Array | None, n_jobs: int | None) -> Array:
    """The tiles that take the products of columns, on blocks whose lines are pieces of rows."""
    n = X.n

    def task(spans: Spans) -> Array:
        G, block = np.zeros((passes.product_width(n),) * 2), passes.scratch(n, _PANEL)
        in_cache = RowMajor(frozen(block.ravel()), 1, 1)
        for first, last in spans:
            for start in range(first, last, _PANEL):
                part = slice(start, min(start + _PANEL, last))
                count = part.stop - start
                np.subtract(X.select(part).dense(), shift[part], out=block[:n, :count])
                if scales is not None:
                    block[:n, :count] *= scales[part]
                block[:n, count : padded(count)] = 0.0
                passes.add_block_products(in_cache, block, padded(count), G)
        return G

    upper, K = over_rows(task, X.p, X.pass_seconds(X.p, X.entries, 1, 1), n_jobs, n * n * 1e-9), np.empty((n, n))
    normal_equations.mirror(upper[None], K[None])
    return K


def _by_row_products(
    rows: Rows, moments: Moments, l2: float, scales: Array | None, intercept: bool, roots: Array, targets: Array
) -> tuple[Array, Array] | None:
    """Coefficients Aᵀu with (A·Aᵀ + l2 / weights)·u = y, for the centred A and y; and twice the objective."""
    p, shares = rows.X.p, roots[:, 0] ** 2
    found = factor_row_products(rows, moments, intercept, l2 / shares, scales)
    if found is None or (growth := found.amplification) > 1e11:
        return None
    mean, shortfall = found.shift, (targets / roots).T
    squared_scales = 1.0 if scales is None else scales**2
    dual, theta = np.zeros(shortfall.shape), np.zeros((len(shortfall), p + 1))
    for _ in range(1 if growth < 1e3 else 2 if growth < 1e8 else 5):
        step = np.array([found.factor.solve(line) for line in shortfall])
        step -= intercept * step.sum(axis=1, keepdims=True) * shares
        dual += step
        theta[:, :p] += squared_scales * combine_rows(rows, step, mean)
        residuals = (targets / roots - rows.X.scores(theta, mean, rows.n_jobs)).T
        residuals -= intercept * (residuals * shares).sum(axis=1, keepdims=True)
        shortfall = residuals - l2 * dual / shares
    return theta[:, :p].T, (residuals**2 * shares).sum(axis=1) + l2 * (theta[:, :p] ** 2 / squared_scales).sum(axis=1)
