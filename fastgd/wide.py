"""Dense data with more columns than rows, through n × n matrices and never a p × p one."""

import math
from collections.abc import Iterator

import numpy as np

from .data.rows import Rows
from .kernels.normal_equations import EPSILON
from .kernels.vectors import Array
from .least_squares import Pivoted, Solution
from .moments import Moments, triangle
from .preconditioners import Cholesky


def row_space(lines: Array) -> tuple[Array, Array]:
    """Orthonormal Q (p, n) and Z (n, n) with lines = Q·Zᵀ. Longest first, the short lines keep their digits."""
    from scipy.linalg import qr

    order = np.argsort(-np.einsum("ij,ij->i", lines, lines))
    Q, R, pivots = qr(lines[order], mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
    return Q[np.argsort(order)], R.T[np.argsort(pivots)]


def solve_wide(rows: Rows, moments: Moments, l2: float, intercept: bool) -> Solution:
    """Least squares, by the Cholesky factor of the rows' products where that is safe and otherwise by QR."""
    if moments.count < rows.X.n:
        rows = rows.take(np.flatnonzero(rows.weights))
    p, mean = rows.X.p, moments.mean * intercept
    roots = np.sqrt(rows.weights_or_ones() / moments.total)[:, None]

    def centred(values: Array) -> Array:
        """Weighted, and with an intercept projected off the weights' direction."""
        return roots * (values - intercept * (roots * roots * values).sum(axis=0))

    targets = centred(rows.Y.T - mean[p:])
    found = _by_row_products(rows, moments, l2, intercept, roots, targets)
    if found is None:
        lines = centred(rows.X.dense() - mean[:p]).T
        if not l2:
            pivoted = Pivoted(np.ascontiguousarray(np.vstack([lines, targets.T])), p, mean)
            solution = pivoted.basic_solution()
            pivoted.shorten(solution.theta)
            return Solution(solution.theta, solution.squares, solution.rank, None)
        (Q, Z), (n, k) = row_space(lines), targets.shape
        reduced = np.vstack([np.hstack([Z, targets]), math.sqrt(l2) * np.eye(n, n + k)])
        solution = Pivoted(np.ascontiguousarray(triangle(reduced).T), n, np.zeros(n + k)).basic_solution()
        found = Q @ solution.theta[:, :n].T, solution.squares
    coef, squares = found
    return Solution(np.column_stack([coef.T, mean[p:] - mean[:p] @ coef]), squares, rows.X.n - intercept, None)


def _by_row_products(
    rows: Rows, moments: Moments, l2: float, intercept: bool, roots: Array, targets: Array
) -> tuple[Array, Array] | None:
    """Coefficients Aᵀu with (A·Aᵀ + l2)·u = targets, for A the weighted, centred rows; and twice the objective."""
    (n, k), p = targets.shape, rows.X.p
    mean, spread = moments.mean[:p] * intercept, moments.variance[:p].sum()
    offset, width = float(np.einsum("i,i", mean, mean)), max(512, (1 << 20) // n)
    if spread < (1e5 * EPSILON) ** 2 * offset:
        return None

    def panels() -> Iterator[tuple[slice, Array]]:
        """Columns near zero are left where they lie, and centred by `project` alone."""
        for start in range(0, p, width):
            part = slice(start, start + width)
            panel = rows.X.select(part).dense()
            yield part, panel - mean[part] if offset > 10 * spread else panel.astype(float, copy=False)

    def project(values: Array) -> Array:
        return values - roots * (roots * values).sum(axis=0) if intercept else values

    K = np.zeros((n, n))
    for _, panel in panels():
        K += panel @ panel.T
    K = project(roots * project(roots * K).T)
    K += K.diagonal().mean() * roots * roots.T * intercept  # centring leaves one null direction
    np.einsum("ii->i", K)[:] += l2
    if not K.diagonal().all() or (factor := Cholesky(K)).damping or (growth := factor.amplification()) > 1e11:
        return None
    dual, coef, shortfall = np.zeros((n, k)), np.zeros((p, k)), targets
    for _ in range(1 if growth < 1e3 else 2 if growth < 1e8 else 5):
        step = project(np.column_stack([factor.solve(column) for column in shortfall.T]))
        fitted, pull = np.zeros((n, k)), roots * step
        for part, panel in panels():
            change = panel.T @ pull
            coef[part], fitted = coef[part] + change, fitted + panel @ change
        dual, shortfall = dual + step, shortfall - l2 * step - project(roots * fitted)
    return coef, ((l2 * dual + shortfall) ** 2).sum(axis=0) + l2 * (coef**2).sum(axis=0)
