"""The coordinates in which tuning-free sgd takes its steps."""

import math

import numpy as np

from ..data.matrices import Matrix
from ..kernels.conditioned import Scaling
from ..kernels.passes import BLOCKS
from ..kernels.simd import Array, aligned_zeros, padded
from ..objectives.base import Point
from ..objectives.glm import LinearObjective
from .svrg_whitening import Spectral, Triangular, Whitening

_FOLDS = 12.0  # rate × steps × least curvature that an epoch aims for; any more only adds noise
_FOLDS_UNDER_FIXED_PENALTY = 3.0  # a penalty whose gradient is the anchor's all epoch is overshot past 4


class Coordinates:
    """For one anchor: centred columns that are scaled or, where an epoch would gain too little so, whitened.

    A point here is a padded line for each score, with the intercept after the `size` coefficients.
    `weakest` and `strongest` are the extreme curvatures, or zero and NaN where they are unknown.
    """

    def __init__(self, objective: LinearObjective, point: Point, epoch_steps: int, batch: int, is_spectral: bool):
        self._objective = objective
        self.whitening: Whitening | None = None
        self.weakest = 0.0
        self.strongest = math.nan
        self.folds = _FOLDS

        share = min(1.0, 2 / objective.k)  # the classes' curvatures are pooled
        sums, squares = (share * part.sum(axis=0, keepdims=True) for part in objective.curvature.diagonal_sums(point))
        diagonal = objective.curvature.centred_diagonal(sums, squares)
        self._centre = diagonal.centre[0]
        gain = diagonal.gain[0]
        self._columns = gain[:-1].nonzero()[0]
        if point.order == BLOCKS and len(self._columns):
            hessian = share * objective.curvature.blocks(point).sum(axis=0) - self._centre[:, None] * sums
            whitening = self._factor(hessian, gain, is_spectral)
            self.weakest = min(max(whitening.weakest, 0.0), 1.0)
            self.strongest = max(whitening.strongest, 1.0)
            is_slow = epoch_steps * self.weakest < _FOLDS * (len(gain) / batch + self.strongest)
            if is_slow and not objective.penalty.has_kinks:
                self.whitening = whitening

        if self.whitening:
            gain = np.append(np.ones(len(self._columns)), gain[-1])
            self.weakest = self.strongest = 1.0
            if objective.penalty.has_l2 and not self.whitening.is_penalty_diagonal:
                self.folds = _FOLDS_UNDER_FIXED_PENALTY
        elif not objective.problem.description.layout.is_dense:  # centring would fill the rows
            self._centre = np.zeros(len(gain))
            self.weakest = 0.0
            self.strongest = math.nan
            gain = objective.curvature.centred_diagonal(0 * sums, squares).gain[0]
        self.size = len(gain) - 1
        self.width = padded(len(gain))
        self._shift = (objective.shift + self._centre)[:-1]
        self.scaling = self._scaling(gain)

    def _factor(self, hessian: Array, gain: Array, is_spectral: bool) -> Whitening:
        columns = self._columns
        l2 = self._objective.problem.penalty.l2[columns]
        scale = np.sqrt(gain[columns])
        matrix = hessian.take(columns, axis=0).take(columns, axis=1)
        np.einsum("ii->i", matrix)[:] += l2
        matrix *= scale
        matrix *= scale[:, None]
        return (Spectral if is_spectral else Triangular)(matrix, scale, l2)

    def _scaling(self, gain: Array) -> Scaling:
        objective = self._objective
        penalty = objective.problem.penalty
        lines = aligned_zeros(6, self.width)
        shift, gains, l1, l2, lower, upper = lines[:, : self.size]
        gains[:] = gain[:-1]
        l2[:] = self.whitening.l2 if self.whitening else penalty.l2
        if objective.problem.description.layout.is_dense and not self.whitening:
            shift[:] = self._shift
        if penalty.has_l1:
            l1[:] = penalty.l1
        if penalty.has_bounds:
            lines[-2:] = [[-np.inf], [np.inf]]  # vectors reach into the padding, where a point keeps its intercept
            lower[:] = penalty.lower
            upper[:] = penalty.upper
        y_shift = float(objective.shift[-1])
        return Scaling._make([*lines, float(gain[-1]), y_shift, penalty.has_l1, bool(l2.any()), penalty.has_bounds])

    def whitened(self, X: Matrix, n_jobs: int | None) -> Matrix:
        assert self.whitening
        return self.whitening.rows(X, self._columns, self._shift, n_jobs)

    def join(self, coefficients: Array, intercepts: Array) -> Array:
        lines = aligned_zeros(len(coefficients), self.width)
        lines[:, : self.size] = coefficients
        lines[:, self.size] = intercepts
        return lines

    def point(self, theta: Array) -> Array:
        lines = theta.reshape(self._objective.shape)
        coefficients = self.whitening.whiten(lines[:, self._columns]) if self.whitening else lines[:, :-1]
        return self.join(coefficients, lines[:, -1] + np.einsum("ij,j->i", lines, self._centre))

    def full_gradient(self, gradient: Array, at: Array) -> Array:
        """The objective's gradient at that point, less the part of the penalty that each step applies itself."""
        lines = gradient.reshape(self._objective.shape)
        slopes = (lines - lines[:, -1:] * self._centre)[:, :-1]
        if self.whitening:
            slopes = self.whitening.gradient(slopes[:, self._columns])
        return self.join(slopes - self.scaling.l2[: self.size] * at[:, : self.size], lines[:, -1])

    def theta(self, here: Array, origin: Array, origin_theta: Array) -> Array:
        """The objective's parameters at `here`. A whitened point is mapped as a move, which keeps more digits."""
        if not self.whitening:
            theta = here[:, : self.size + 1].copy()
            theta[:, -1] -= np.einsum("ij,j->i", theta, self._centre)
            return theta.ravel()
        change = here - origin
        move = np.zeros(self._objective.shape)
        move[:, self._columns] = self.whitening.unwhiten(change[:, : self.size])
        move[:, -1] = change[:, self.size] - np.einsum("ij,j->i", move, self._centre)
        return origin_theta + move.ravel()
