"""Orthonormal changes of basis, for columns that scaling alone cannot condition.

An L2 penalty does not mind a rotation, and its optimum lies in the span of the rows. Each holds a copy of X.
"""

from dataclasses import replace

import numpy as np

from .data.matrices import DenseMatrix
from .data.rows import Rows
from .kernels.normal_equations import amplification
from .kernels.vectors import Array
from .least_squares import pivot_root
from .linear import LinearObjective
from .moments import Moments, survey
from .options import Options
from .preconditioners import Cholesky
from .qr import root_of_rows
from .wide import row_space

_WORST_CONDITION = 1e11  # of a Gram matrix that Newton's method can work with


class Rotation:
    """The rows as Z = (X - shift)·Q."""

    def __init__(self, rows: Rows, moments: Moments, shift: Array, Q: Array, Z: Array) -> None:
        self.shift, self.Q, about = shift, Q, replace(rows.about, p=Z.shape[1], schema=None)
        self.rows = replace(rows, X=DenseMatrix(np.ascontiguousarray(Z)), about=about)
        self.moments = replace(survey(self.rows, False), typical=moments.typical)


def into_row_space(rows: Rows, moments: Moments, intercept: bool) -> Rotation:
    """Of wide data, n columns are enough."""
    shift = moments.mean[: rows.X.p] * intercept
    return Rotation(rows, moments, shift, *row_space((rows.X.dense() - shift).T))


def apart(rows: Rows, moments: Moments, intercept: bool) -> Rotation | None:
    """All but orthogonal columns, if these are so nearly dependent that their products lose the difference."""
    p, mean = rows.X.p, moments.mean[: rows.X.p]
    gram = moments.covariance[:p, :p] + (0 if intercept else np.outer(mean, mean))
    if not len(varying := np.flatnonzero(moments.variance[:p] if intercept else gram.diagonal())):
        return None
    factor = Cholesky(gram[varying][:, varying])
    if not factor.damping and factor.amplification() < _WORST_CONDITION:
        return None
    pivoted = pivot_root(root_of_rows(rows, moments.shift, moments.offset), moments, p, 0.0, intercept)
    rank, basis = pivoted.rank, pivoted.basis
    if amplification(pivoted.A, rank, np.empty(p)) < _WORST_CONDITION:  # exactly dependent, which does no harm
        return None
    lines = np.tril(pivoted.A[:rank, :rank]) * pivoted.scale[:rank, None]
    Q = row_space(np.vstack([lines, pivoted.A[rank:p, :rank] @ lines])[np.argsort(basis)])[0]
    return Rotation(
        rows, moments, mean * intercept, Q, np.vstack([(slab - mean * intercept) @ Q for _, slab in rows.X.slabs()])
    )


class RotatedObjective(LinearObjective):
    def __init__(self, rotation: Rotation, options: Options, target: int, delta: float) -> None:
        super().__init__(rotation.rows, rotation.moments, options, target, delta)
        self.rotation = rotation

    def _unrotated(self, rotated: Array) -> Array:
        coef = rotated[:, :-1] @ self.rotation.Q.T
        return np.column_stack([coef, rotated[:, -1] - coef @ self.rotation.shift])

    def to_user(self, theta: Array) -> Array:
        return self._unrotated(super().to_user(theta))

    def jacobian(self) -> Array:
        return self._unrotated(super().jacobian())

    def from_user(self, parameters: Array) -> Array:
        coef, rotation = parameters[:, :-1], self.rotation
        return super().from_user(np.column_stack([coef @ rotation.Q, parameters[:, -1] + coef @ rotation.shift]))
