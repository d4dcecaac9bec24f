"""Orthonormal changes of basis, for columns that scaling alone cannot condition, or that outnumber the rows.

An L2 penalty does not mind a rotation, and its optimum lies in the span of the rows.
"""

from dataclasses import replace

import numpy as np

from .data.matrices import DenseMatrix, frozen
from .data.rows import Rows
from .kernels import passes
from .kernels.normal_equations import amplification
from .kernels.vectors import Array
from .least_squares import pivot_root
from .linear import LinearObjective
from .loss_sums import combine_rows
from .moments import Moments, survey
from .objective import Point
from .options import Options
from .preconditioners import Cholesky, Metric, PerScore, RowDiagonal, inner
from .qr import root_of_rows
from .wide import factor_row_products, row_space

_WORST_CONDITION = 1e11  # of a Gram matrix that Newton's method can work with
_WORST_ROW_CONDITION = 1e6  # of the rows' products, whose rounding reaches the scores


class Rotation:
    """The rows in another basis, as Z. Parameters are (k, columns + 1) on either side."""

    def __init__(self, rows: Rows, moments: Moments, shift: Array, Z: Array) -> None:
        self.shift, about = shift, replace(rows.about, p=Z.shape[1], schema=None)
        self.rows = replace(rows, X=DenseMatrix(np.ascontiguousarray(Z)), about=about)
        self.moments = replace(survey(self.rows, False), typical=moments.typical)

    def rotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def unrotated(self, parameters: Array) -> Array:
        raise NotImplementedError


class Basis(Rotation):
    """Z = (X - shift)·Q. It holds as much as a copy of X."""

    def __init__(self, rows: Rows, moments: Moments, shift: Array, Q: Array, Z: Array) -> None:
        super().__init__(rows, moments, shift, Z)
        self.Q = Q

    def rotated(self, parameters: Array) -> Array:
        coef = parameters[:, :-1]
        return np.column_stack([coef @ self.Q, parameters[:, -1] + coef @ self.shift])

    def unrotated(self, parameters: Array) -> Array:
        coef = parameters[:, :-1] @ self.Q.T
        return np.column_stack([coef, parameters[:, -1] - coef @ self.shift])


class RowFactor(Rotation):
    """Z is the factor of `factor_row_products`. Q is never formed: it is the centred rows and a constant, times Z⁻ᵀ."""

    def __init__(self, rows: Rows, moments: Moments, shift: Array, factor: Cholesky, level: float) -> None:
        super().__init__(rows, moments, shift, factor.lower / factor.scale[:, None])
        self.given, self.factor, self.level = rows, factor, level
        self.lift = factor.forward(np.ones(rows.X.n))
        # Of the products, roughly: each pivot allows for the earlier rows only.
        self.inverse_diagonal = 2 * np.mean(factor.lower.diagonal() ** -2.0) * factor.scale**2

    def rotated(self, parameters: Array) -> Array:
        slopes = np.column_stack([parameters[:, :-1], np.zeros(len(parameters))])
        coef = [self.factor.forward(z) for z in self.given.X.scores(slopes, self.shift, self.given.n_jobs).T]
        return np.column_stack([coef, parameters[:, -1] + np.einsum("ij,j->i", parameters[:, :-1], self.shift)])

    def unrotated(self, parameters: Array) -> Array:
        amounts = np.array([self.factor.backward(line) for line in parameters[:, :-1]])
        coef = combine_rows(self.given, amounts, self.shift)
        intercept = parameters[:, -1] + self.level * amounts.sum(axis=1) - np.einsum("ij,j->i", coef, self.shift)
        return np.column_stack([coef, intercept])


def into_row_space(rows: Rows, moments: Moments, intercept: bool, at_any_price: bool) -> Rotation | None:
    """Of wide data, n columns are enough. Where the rows' products lose too much, a slow QR factor is the price."""
    shift, found = moments.mean[: rows.X.p] * intercept, factor_row_products(rows, moments, intercept)
    if found is not None and found[2] < _WORST_ROW_CONDITION:
        return RowFactor(rows, moments, shift, *found[:2])
    return Basis(rows, moments, shift, *row_space((rows.X.dense() - shift).T)) if at_any_price else None


def apart(rows: Rows, moments: Moments, intercept: bool, ridge: float) -> Rotation | None:
    """All but orthogonal columns, if these are so nearly dependent that their products lose the difference.

    `ridge` is what the penalty adds to the diagonal of those products.
    """
    p, mean = rows.X.p, moments.mean[: rows.X.p]
    gram = moments.covariance[:p, :p] + (0 if intercept else np.outer(mean, mean))
    if not len(varying := np.flatnonzero(moments.variance[:p] if intercept else gram.diagonal())):
        return None
    if gram.trace() < ridge * _WORST_CONDITION / 1e3:
        return None
    factor = Cholesky(gram if len(varying) == p else gram[varying][:, varying])
    if not factor.damping and factor.amplification() < _WORST_CONDITION:
        return None
    pivoted = pivot_root(root_of_rows(rows, moments.shift, moments.offset), moments, p, 0.0, intercept)
    rank, basis = pivoted.rank, pivoted.basis
    if amplification(pivoted.A, rank, np.empty(p)) < _WORST_CONDITION:  # exactly dependent, which does no harm
        return None
    lines = np.tril(pivoted.A[:rank, :rank]) * pivoted.scale[:rank, None]
    Q = row_space(np.vstack([lines, pivoted.A[rank:p, :rank] @ lines])[np.argsort(basis)])[0]
    Z = rows.X.scores(np.ascontiguousarray(np.column_stack([Q.T, np.zeros(rank)])), mean * intercept, rows.n_jobs)
    return Basis(rows, moments, mean * intercept, Q, Z)


class RotatedObjective(LinearObjective):
    def __init__(self, rotation: Rotation, options: Options, target: int, delta: float) -> None:
        super().__init__(rotation.rows, rotation.moments, options, target, delta)
        self.rotation = rotation

    def to_user(self, theta: Array) -> Array:
        return self.rotation.unrotated(super().to_user(theta))

    def jacobian(self) -> Array:
        return self.rotation.unrotated(super().jacobian())

    def from_user(self, parameters: Array) -> Array:
        return super().from_user(self.rotation.rotated(parameters))

    def diagonal_metric(self, point: Point) -> Metric:
        rotation, rows, k, n = self.rotation, self.rotation.rows, self.k, self.p
        if not isinstance(rotation, RowFactor):
            return super().diagonal_metric(point)
        work, bends = np.empty((2 * k, n)), np.empty((k, n))
        work[:k] = rows.X.scores(point.theta.reshape(self.shape), self.shift, rows.n_jobs).T
        passes.write_curvatures(self.loss, frozen(rows.Y[self.target] - self.shift[n]), work, bends)
        bends = np.where((weights := rows.weights_or_ones()) > 0, bends, 0.0) * weights / self.moments.total
        bends += self.l2 * rotation.inverse_diagonal
        gain = self.has_intercept / (self.l2 * inner(rotation.lift, rotation.lift))
        return PerScore([RowDiagonal(rotation.factor, line, rotation.lift, self.shift[:n], gain) for line in bends])
