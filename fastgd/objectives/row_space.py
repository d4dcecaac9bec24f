"""Iterative fits of wide data under an L2 penalty, whose optimum lies in the span of the rows."""

import math

import numpy as np

from ..data.matrices import DenseMatrix, frozen
from ..data.rows import Rows
from ..errors import fits_in_memory
from ..kernels import passes
from ..kernels.simd import Array
from ..linalg.loss_sums import LARGEST_HESSIAN, combine_rows
from ..linalg.moments import Moments
from ..linalg.preconditioners import PerScore, Preconditioner, RowDiagonal, inner
from ..linalg.wide import RowProducts, factor_row_products, row_space
from ..model.options import Options
from .base import Point
from .rotation import Basis, ColumnRotation, RotatedObjective, Rotation

_FEW_ROWS = 128
_WORST_ROW_CONDITION = 1e6  # of the rows' products, whose rounding reaches the scores


class RowFactor(Rotation):
    """The factor F of the rows' products stands in for them. The basis [X - shift, constant]ᵀ·F⁻ᵀ is never formed."""

    def __init__(self, rows: Rows, moments: Moments, products: RowProducts) -> None:
        self.given, (self.factor, self.shift, self.level, _) = rows, products
        self.rows = rows.with_columns(DenseMatrix(self.factor.lower / self.factor.scale[:, None]))
        super().__init__(self.rows, moments)
        self.lift = self.factor.forward(np.ones(rows.X.n))
        # Of the products, roughly: each pivot allows for the earlier rows only.
        self.inverse_diagonal = 2 * np.mean(self.factor.lower.diagonal() ** -2.0) * self.factor.scale**2

    def rotated(self, parameters: Array) -> Array:
        slopes = np.column_stack([parameters[:, :-1], np.zeros(len(parameters))])
        coef = [self.factor.forward(z) for z in self.given.X.scores(slopes, self.shift, self.given.n_jobs).T]
        return np.column_stack([coef, parameters[:, -1] + np.einsum("ij,j->i", parameters[:, :-1], self.shift)])

    def unrotated(self, parameters: Array) -> Array:
        amounts = np.array([self.factor.backward(line) for line in parameters[:, :-1]])
        coef = combine_rows(self.given, amounts, self.shift)
        intercept = parameters[:, -1] + self.level * amounts.sum(axis=1) - np.einsum("ij,j->i", coef, self.shift)
        return np.column_stack([coef, intercept])

    def objective(self, options: Options, target: int, delta: float) -> RotatedObjective:
        return _FactorObjective(self, options, target, delta)


class _FactorObjective(RotatedObjective):
    rotation: RowFactor

    def __init__(self, rotation: RowFactor, options: Options, target: int, delta: float) -> None:
        super().__init__(rotation, options, target, delta)
        self.free = self._mask(1.0, self.has_intercept)  # steps move every column, even one that only dropped rows have

    def balanced(self, theta: Array) -> Array:
        """Also less the constant column, whose work the intercept does for nothing."""
        if self.has_intercept:
            lift, lines = np.append(self.rotation.lift, 0.0), theta.reshape(self.shape)
            theta = (lines - np.outer(np.einsum("ij,j->i", lines, lift), lift / inner(lift, lift))).ravel()
        return super().balanced(theta)

    def diagonal_preconditioner(self, point: Point) -> Preconditioner:
        rotation, k, n = self.rotation, self.k, self.p
        rows, work, curvatures = rotation.rows, np.empty((2 * k, n)), np.empty((k, n))
        work[:k] = rows.X.scores(point.theta.reshape(self.shape), self.shift, rows.n_jobs).T
        passes.write_curvatures(self.loss, frozen(rows.Y[self.target] - self.shift[n]), work, curvatures)
        curvatures = np.where((weights := rows.weights_or_ones()) > 0, curvatures, 0.0) * weights / self.moments.total
        curvatures += self.l2 * rotation.inverse_diagonal
        gain = self.has_intercept / (self.l2 * inner(rotation.lift, rotation.lift))
        return PerScore(
            [RowDiagonal(rotation.factor, line, rotation.lift, self.shift[:n], gain) for line in curvatures]
        )


def _seconds_on_wide_data(rows: Rows, lipschitz: float) -> tuple[float, float, float]:
    """Rough times of a fit on X, on a `RowFactor` and on a QR factor. `stiffness` is X's variance over the penalty."""
    X, n = rows.X, rows.X.n
    epochs = min(10 * math.sqrt(1 + lipschitz / n), math.inf if rows.description.classes is None else 60)
    products, epoch = X.seconds() * n / 25, X.seconds()
    if X.sparse:
        counts = np.bincount(X.layout.columns[: X.entries].view(np.int32)).astype(float)
        products, epoch = 5e-9 * inner(counts, counts), epoch + 4e-8 * X.p + 1e-4
    by_products = products + 2.5e-8 * n * n if X.p > 1.25 * n else math.inf  # a square factor preconditions badly
    return epochs * epoch, by_products, by_products + n * X.p * (1.5e-10 * n + 3e-8)


def into_row_space(rows: Rows, moments: Moments, intercept: bool, ridge: float) -> Rotation | None:
    """Of wide data, n columns are enough. None where L-BFGS does as well on X itself."""
    X, variance = rows.X, moments.variance[: rows.X.p]
    if X.n > min(X.p, LARGEST_HESSIAN - 1) or not fits_in_memory(6 * X.n * X.n):
        return None
    as_given, by_products, by_qr = _seconds_on_wide_data(rows, float(variance.sum()) / ridge)
    is_needed = not X.sparse and (X.n <= _FEW_ROWS or variance.max() > 100 * np.median(variance))
    products = factor_row_products(rows, moments, intercept) if is_needed or by_products < as_given else None
    if products and products.amplification < _WORST_ROW_CONDITION:
        return RowFactor(rows, moments, products)
    if not (is_needed or by_qr < as_given) or not fits_in_memory(4 * X.n * X.p):
        return None
    shift = moments.mean[: X.p] * intercept
    (Q, Z), columns = row_space((X.dense() - shift).T), np.arange(X.p)
    return Basis(
        rows,
        moments,
        ColumnRotation(columns, columns[:0], shift, Q),
        rows.with_columns(DenseMatrix(np.ascontiguousarray(Z))),
    )
