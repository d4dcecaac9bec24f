"""Dense data with more columns than rows, through n × n matrices and never a p × p one."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .data.matrices import DenseMatrix
from .data.rows import Rows
from .kernels.normal_equations import EPSILON
from .kernels.vectors import Array
from .least_squares import Pivoted, Solution
from .moments import Moments, survey, triangle
from .objective import LinearObjective
from .options import Options


def _row_space(lines: Array) -> tuple[Array, Array]:
    """Orthonormal Q (p, n) and Z (n, n) with lines = Q·Zᵀ. Taking the longest lines first keeps the short ones' digits."""
    from scipy.linalg import qr

    order = np.argsort(-np.einsum("ij,ij->i", lines, lines))
    Q, R, pivots = qr(lines[order], mode="economic", pivoting=True, overwrite_a=True, check_finite=False)
    return Q[np.argsort(order)], R.T[np.argsort(pivots)]


class Rotation:
    """An L2 penalty does not mind a rotation, and its optimum lies in the span of the rows: n columns are enough."""

    def __init__(self, rows: Rows, moments: Moments, intercept: bool) -> None:
        self.shift = moments.mean[: rows.X.p] * intercept
        self.Q, Z = _row_space((rows.X.dense() - self.shift).T)
        self.rows = replace(
            rows, X=DenseMatrix(np.ascontiguousarray(Z)), about=replace(rows.about, p=len(Z), schema=None)
        )
        self.moments = survey(self.rows, False)


class RotatedObjective(LinearObjective):
    def __init__(self, rotation: Rotation, options: Options, target: int, delta: float) -> None:
        super().__init__(rotation.rows, rotation.moments, options, target, delta)
        self.rotation = rotation

    def to_user(self, theta: Array) -> Array:
        rotated = super().to_user(theta)
        coef = rotated[:, :-1] @ self.rotation.Q.T
        return np.column_stack([coef, rotated[:, -1] - coef @ self.rotation.shift])

    def from_user(self, parameters: Array) -> Array:
        coef = parameters[:, :-1]
        return super().from_user(
            np.column_stack([coef @ self.rotation.Q, parameters[:, -1] + coef @ self.rotation.shift])
        )


def solve_wide(rows: Rows, moments: Moments, l2: float, intercept: bool) -> Solution:
    """Least squares, by the Cholesky factor of the rows' products where that is safe and otherwise by QR."""
    from scipy.linalg import blas, lapack

    if moments.count < rows.X.n:
        rows = rows.take(np.flatnonzero(rows.weights))
    n, p, k = rows.X.n, rows.X.p, len(rows.Y)
    shift, offset = (moments.shift, moments.offset) if intercept else (np.zeros(p + k), np.zeros(p + k))
    mean, roots = shift + offset, np.sqrt(rows.weights_or_ones() / moments.total)[:, None]
    targets, width = roots * (rows.Y.T - shift[p:] - offset[p:]), max(256, (1 << 19) // n)

    def panels() -> Iterator[tuple[slice, Array]]:
        for start in range(0, p, width):
            part = slice(start, min(start + width, p))
            panel = np.subtract(rows.X.select(part).dense(), shift[part], order="C")
            panel -= offset[part]
            yield part, np.multiply(panel, roots, out=panel)

    def finish(coef: Array, squares: Array, rank: int) -> Solution:
        return Solution(np.column_stack([coef.T, mean[p:] - mean[:p] @ coef]), squares, rank, None)

    K = np.zeros((n, n), order="F")
    for _, panel in panels():
        K = blas.dsyrk(1.0, panel.T, 1.0, K, trans=1, overwrite_c=True)
    size = np.trace(K) / n
    K += l2 * np.eye(n) + (size * roots * roots.T if intercept else 0)  # centring leaves one null direction
    upper, failed = lapack.dpotrf(K)
    inverse_condition = 0.0 if failed else lapack.dpocon(upper, np.abs(np.triu(K)).sum(axis=0).max())[0]
    if inverse_condition > 1e-9 and size > (1e5 * EPSILON) ** 2 * (mean[:p] @ mean[:p]) / n:
        dual, coef, shortfall = np.zeros((n, k)), np.zeros((p, k)), targets
        for _ in range(1 if inverse_condition > 1e-4 else 3):
            step = lapack.dpotrs(upper, shortfall)[0]
            dual, shortfall = dual + step, shortfall - l2 * step
            for part, panel in panels():
                change = panel.T @ step
                coef[part], shortfall = coef[part] + change, shortfall - panel @ change
        return finish(coef, ((l2 * dual + shortfall) ** 2).sum(axis=0) + l2 * (coef**2).sum(axis=0), n - intercept)

    A = np.vstack([panel.T for _, panel in panels()] + [targets.T])
    if not l2:
        pivoted = Pivoted(np.ascontiguousarray(A), p, mean)
        solution = pivoted.basic_solution()
        pivoted.shorten(solution.theta)
        return Solution(solution.theta, solution.squares, solution.rank, None)
    Q, Z = _row_space(A[:p])
    reduced = np.vstack([np.hstack([Z, targets]), math.sqrt(l2) * np.eye(n, n + k)])
    solution = Pivoted(np.ascontiguousarray(triangle(reduced).T), n, np.zeros(n + k)).basic_solution()
    return finish(Q @ solution.theta[:, :n].T, solution.squares, solution.rank)
