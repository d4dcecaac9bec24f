"""A generalised inverse of the mean Hessian, in the user's units, and the parameters that it leaves open.

It is kept as a root, in which large offsets and near collinearity cost half as many digits as in the matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack

from ...kernels.normal_equations import EPSILON, substitute_forward
from ...kernels.simd import Array
from ...linalg.least_squares import Factor
from ...linalg.moments import Moments
from ...linalg.preconditioners import Cholesky
from .record import Covariance

QR_NOISE = 1e-12  # in a dependence among scaled columns, as found from the rows
GRAM_NOISE = 1e-10  # and as found from their products
_LEAST_PIVOT = 1e-12  # squared, on a unit diagonal; solvers rotate columns that come within ten times this
_MOST_SUBSTITUTED = 500  # columns; LAPACK is little quicker until then, and its threads spin through the next pass
_ROW_SLACK = 1e3  # how much less exactly a new row need obey a dependence


class Columns(NamedTuple):
    """What is known of X's columns without the rows."""

    moments: Moments
    p: int
    rounding: Array | None
    has_intercept: bool

    @property
    def centre(self) -> Array:
        return self.moments.mean[: self.p] * self.has_intercept

    def noise(self, floor: float) -> Array:
        """How far each column may be from an exact dependence, in its own units."""
        variance = self.moments.variance[: self.p]
        size = np.sqrt(variance + self.moments.mean[: self.p] ** 2)
        rounding = EPSILON if self.rounding is None else self.rounding
        return 4 * rounding * size + floor * (np.sqrt(variance) if self.has_intercept else size)


@dataclass
class Inverse:
    root: Array  # the inverse is rootᵀ·root
    aliased: Array
    rank: int
    null: Array | None = None  # as in `Covariance`
    covered: Array | None = None
    condition: float = np.inf  # roughly, of the products of the centred and scaled columns
    is_rank_exact: bool = True
    lines: Callable[[], Array] | None = None  # a table's rows of the inverse, for the parameters that it covers

    def covariance(self, root: Array, n: float | None) -> Covariance:
        """With this root, whose columns are those of ours."""
        covariance = Covariance(np.full(len(self.aliased), np.nan), self.aliased, self.rank, n, root, self.covered)
        covariance.errors[covariance.positions] = np.sqrt(np.einsum("ij,ij->j", root, root))
        covariance.errors[self.aliased] = np.nan
        covariance.null = self.null
        covariance.is_rank_exact = self.is_rank_exact
        return covariance


def _examined(root: Array, null: Array, noise: Array, condition: float, curvature: float = 1.0) -> Inverse:
    """A parameter is aliased if its part in a dependence is more than the columns' noise could give it.

    `null` has a line for each dependence, and `noise` an entry for each parameter.
    """
    slack = np.abs(null) @ noise
    reach = np.sqrt(curvature * np.einsum("ij,ij->j", root, root))
    aliased = (np.abs(null) > np.outer(slack, reach)).any(axis=0)
    # A column of zeros has no noise, and any value in it is new.
    scaled = null / np.maximum(_ROW_SLACK * slack, 1e-100)[:, None] if len(null) else None
    return Inverse(root, aliased, len(root), scaled, condition=condition)


def _lower_inverse(lower: Array) -> Array:
    lower = np.ascontiguousarray(np.tril(lower))
    if len(lower) > _MOST_SUBSTITUTED:
        return np.linalg.inv(lower.T).T  # LU has nothing to pivot in an upper triangle
    columns = np.eye(len(lower))
    for column in columns:
        substitute_forward(lower, len(lower), column)
    return columns.T


def _largest_variance(root: Array) -> float:
    return float(np.einsum("ij,ij->j", root, root).max(initial=1.0))


def dependences(factor: Factor, centre: Array) -> Array:
    """A line (p + 1,) for each column outside the factor's basis: a change of the parameters that moves no score."""
    L, rank, basis, _ = factor
    p = len(basis)
    on_basis = L[rank:p, :rank]
    # Only a pivoted factor lists the other columns; a Cholesky factor leaves out just the constant ones.
    others = basis[rank:] if on_basis.any() else np.setdiff1d(np.arange(p), basis[:rank])
    null = np.zeros((p - rank, p + 1))
    null[:, basis[:rank]] = -on_basis
    null[np.arange(p - rank), others] = 1.0
    null[:, p] = -null[:, :p] @ centre
    return null


def invert_factor(factor: Factor, columns: Columns) -> Inverse:
    """From the factor that solved least squares."""
    L, rank, basis, scale = factor
    p, centre = columns.p, columns.centre
    scaled = _lower_inverse(L[:rank, :rank])
    root = np.zeros((rank + columns.has_intercept, p + 1))
    root[:rank, basis[:rank]] = scaled / scale[:rank]
    root[:, p] = -root[:, :p] @ centre
    root[rank:, p] = 1.0
    noise = np.append(columns.noise(QR_NOISE), 0.0)
    return _examined(root, dependences(factor, centre), noise, _largest_variance(scaled))


@dataclass
class Hessian:
    """A mean Hessian in an objective's own parameters, with the way from those to the user's."""

    matrix: Array
    free: Array  # a mask, for one score
    spread: Array  # each parameter's mean squared column, for one score
    shift: Array  # what was taken off the columns
    columns: Columns  # the user's
    runs_off: Array | None = None  # parameters that are separated, though rows that they move are still here
    jacobian: Array | None = None  # where columns were rotated: a row for each parameter
    dropped: Array | None = None  # the `dependences` that the rotation left out

    def _to_user(self, lines: Array) -> Array:
        n_scores = len(self.matrix) // len(self.free)
        by_score = lines.reshape(len(lines) * n_scores, len(self.free))
        if self.jacobian is not None:
            by_score = by_score @ self.jacobian
        else:
            by_score[:, -1] -= by_score[:, :-1] @ self.shift
        return by_score.reshape(len(lines), n_scores * by_score.shape[1])

    def invert(self) -> Inverse:
        n_scores = len(self.matrix) // len(self.free)
        diagonal = self.matrix.diagonal()
        used = np.flatnonzero(np.tile(self.free, n_scores) & (diagonal > 0))
        scale = np.sqrt(diagonal[used])
        scaled_root, scaled_null = _root_and_null(self.matrix[np.ix_(used, used)] / scale / scale[:, None])
        root = np.zeros((len(scaled_root), len(diagonal)))
        root[:, used] = scaled_root / scale

        exists = np.append(np.ones(len(self.shift), bool), self.columns.has_intercept)
        flat = np.setdiff1d(np.flatnonzero(np.tile(exists, n_scores)), used)
        null = np.zeros((len(flat) + len(scaled_null), len(diagonal)))
        null[np.arange(len(flat)), flat] = 1.0
        null[len(flat) :, used] = scaled_null / scale
        null = self._to_user(null)
        if self.dropped is not None:
            null = np.vstack([null, np.kron(np.eye(n_scores), self.dropped)])

        is_rotated = self.jacobian is not None
        noise = np.append(self.columns.noise(QR_NOISE if is_rotated else GRAM_NOISE), 0.0)
        curvature = np.median(diagonal[used] / np.tile(self.spread, n_scores)[used]) if len(used) else 1.0
        condition = np.inf if is_rotated else _largest_variance(scaled_root)
        inverse = _examined(self._to_user(root), null, np.tile(noise, n_scores), condition, float(curvature))
        if self.runs_off is not None:
            inverse.aliased |= self.runs_off
        return inverse


def _root_and_null(matrix: Array) -> tuple[Array, Array]:
    """Of a matrix with a unit diagonal, by a Cholesky factor that is pivoted if need be (Higham, 1990)."""
    size = len(matrix)
    if not size:
        return matrix, matrix
    if (factor := Cholesky(matrix)).is_sound:
        return _lower_inverse(factor.lower) * factor.scale, np.empty((0, size))
    lower, pivots, rank, _ = lapack.dpstrf(matrix, tol=_LEAST_PIVOT + 8 * size * EPSILON, lower=1)
    basis, others = np.split(pivots - 1, [rank])
    root, null = np.zeros((rank, size)), np.zeros((size - rank, size))
    root[:, basis] = _lower_inverse(lower[:rank, :rank])
    null[:, basis] = -lower[rank:, :rank] @ root[:, basis]
    null[np.arange(size - rank), others] = 1.0
    return root, null
