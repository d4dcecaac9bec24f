"""Iterative fits of wide data under a plain ridge, whose optimum lies in the span of the rows."""

import functools
import math

import numpy as np

from ..data.matrices import DenseMatrix, frozen
from ..data.rows import Rows
from ..kernels import passes
from ..kernels.simd import Array
from ..limits import fits_in_memory
from ..linalg.loss_sums import combine_rows
from ..linalg.preconditioners import PerScore, Preconditioner, RowDiagonal, inner
from ..linalg.wide import RowProducts, factor_row_products, row_space
from ..tuning import LARGEST_HESSIAN
from .base import Point
from .curvature import Curvature
from .problem import Problem
from .rotation import Basis, ColumnRotation, RotatedObjective, Rotation

_FEW_ROWS = 128
_WORST_ROW_CONDITION = 1e6  # of the rows' products, whose rounding reaches the scores


class RowFactor(Rotation):
    """The factor F of the rows' products stands in for them. The basis [X - shift, constant]ᵀ·F⁻ᵀ is never formed."""

    def __init__(self, given: Problem, rows: Rows, products: RowProducts) -> None:
        self.given = rows
        self.factor, self.shift, self.level, _ = products
        self.rows = rows.with_columns(DenseMatrix(self.factor.lower / self.factor.scale[:, None]))
        super().__init__(given, self.rows, given.penalty.select(np.arange(rows.X.n)))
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

    def objective(self, problem: Problem, target: int) -> RotatedObjective:
        return _FactorObjective(problem, target, self)


class _FactorObjective(RotatedObjective):
    rotation: RowFactor

    def __init__(self, problem: Problem, target: int, rotation: RowFactor) -> None:
        super().__init__(problem, target, rotation)
        self.free = self._per_parameter(1.0)  # steps move every column, even one that only dropped rows have

    @functools.cached_property
    def curvature(self) -> Curvature:
        return _RowCurvature(self)

    def balanced(self, theta: Array) -> Array:
        """Also less the constant column, whose work the intercept does for nothing."""
        if self.problem.has_intercept:
            lift, lines = np.append(self.rotation.lift, 0.0), theta.reshape(self.shape)
            theta = (lines - np.outer(np.einsum("ij,j->i", lines, lift), lift / inner(lift, lift))).ravel()
        return super().balanced(theta)


class _RowCurvature(Curvature):
    """In the rows' scores the loss is exactly diagonal, however its curvature differs between them."""

    def __init__(self, objective: _FactorObjective) -> None:
        super().__init__(objective.problem, objective.shift[:-1], objective.spread, objective.free)
        self.rotation = objective.rotation
        self.loss = objective.loss
        self.y = frozen(self.rotation.rows.Y[objective.target] - objective.shift[-1])

    def diagonal(self, point: Point) -> Preconditioner:
        rotation, rows, ridge = self.rotation, self.rotation.rows, float(self.penalty.l2[0])
        work, each_row = np.empty((2 * self.k, rows.X.n)), np.empty((self.k, rows.X.n))
        work[: self.k] = rows.scores(point.theta.reshape(self.k, -1), self.shift).T
        passes.write_curvatures(self.loss, self.y, work, each_row)
        weights = rows.weights_or_ones()
        each_row = np.where(weights > 0, each_row, 0.0) * weights / self.problem.moments.total
        each_row += ridge * rotation.inverse_diagonal
        gain = self.problem.has_intercept / (ridge * inner(rotation.lift, rotation.lift))
        return PerScore([RowDiagonal(rotation.factor, line, rotation.lift, self.shift, gain) for line in each_row])


def _seconds_on_wide_data(rows: Rows, condition: float) -> tuple[float, float, float]:
    """Rough times of a fit on X, on a `RowFactor` and on a QR factor. `condition` is X's variance over the penalty."""
    X, n = rows.X, rows.X.n
    epochs = min(10 * math.sqrt(1 + condition / n), math.inf if rows.description.classes is None else 60)
    epoch = X.seconds() + (0.0 if X.is_dense else 4e-8 * X.p + 1e-4)
    # A square factor preconditions badly.
    by_products = X.row_products_seconds() + 2.5e-8 * n * n if X.p > 1.25 * n else math.inf
    return epochs * epoch, by_products, by_products + n * X.p * (1.5e-10 * n + 3e-8)


def into_row_space(problem: Problem, ridge: float) -> Rotation | None:
    """Of wide data, n columns are enough. None where L-BFGS does as well on X itself."""
    rows, moments = problem.source, problem.moments
    assert isinstance(rows, Rows)
    X, variance = rows.X, moments.variance[: rows.X.p]
    if X.n > min(X.p, LARGEST_HESSIAN - 1) or not fits_in_memory(6 * X.n * X.n):
        return None
    as_given, by_products, by_qr = _seconds_on_wide_data(rows, float(variance.sum()) / ridge)
    is_needed = X.is_dense and (X.n <= _FEW_ROWS or variance.max() > 100 * np.median(variance))
    if is_needed or by_products < as_given:
        products = factor_row_products(rows, moments, problem.has_intercept)
        if products and products.amplification < _WORST_ROW_CONDITION:
            return RowFactor(problem, rows, products)
    if not (is_needed or by_qr < as_given) or not fits_in_memory(4 * X.n * X.p):
        return None
    shift, columns = moments.mean[: X.p] * problem.has_intercept, np.arange(X.p)
    Q, Z = row_space((X.dense() - shift).T)
    rotated = rows.with_columns(DenseMatrix(np.ascontiguousarray(Z)))
    return Basis(problem, ColumnRotation(columns, columns[:0], shift, Q), rotated)
