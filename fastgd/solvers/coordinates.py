"""The coordinates in which tuning-free sgd takes its steps."""

import math

import numpy as np

from ..data.matrices import DenseMatrix, Matrix
from ..kernels.conditioned import Frame, make_frame, pad
from ..kernels.passes import BLOCKS
from ..kernels.simd import Array
from ..objectives.base import Point
from ..objectives.glm import LinearObjective

FOLDS = 12.0  # rate × steps × least curvature that an epoch aims for; any more only adds noise


def whitening_seconds(p: int) -> float:
    """Roughly, for the two eigendecompositions, which Ctrl-C cannot stop."""
    return p * p * (1.4e-7 + p * 1e-10) if p <= 2048 else math.inf


class Coordinates:
    """The frame for one anchor: u = T⁻¹w for columns (x - centre)·T, where T is the identity unless whitened.

    A point in the frame is a padded line for each score, with the intercept after the `size` coefficients.
    """

    def __init__(self, objective: LinearObjective, point: Point, epoch_steps: int, batch: int) -> None:
        self.shape, p = objective.shape, objective.p
        self.T: Array | None = None
        self.weakest, self.strongest = 0.0, math.nan
        share = min(1.0, 2 / objective.k)  # the classes' curvatures are pooled
        sums, squares = objective.curvature.diagonal_sums(point)
        if objective.k > 1:
            sums, squares = share * sums.sum(axis=0, keepdims=True), share * squares.sum(axis=0, keepdims=True)
        preconditioner = objective.curvature.centred_diagonal(sums, squares)
        self.centre, gain = preconditioner.centre[0], preconditioner.gain[0]
        l2: Array | float = objective.problem.penalty.l2
        if point.order == BLOCKS and (free := gain[:p].nonzero()[0]).size:
            matrix = share * objective.curvature.blocks(point).sum(axis=0) - self.centre[:, None] * sums
            matrix.ravel()[:: p + 2] += objective.penalty.l2[: p + 1]
            scale = np.sqrt(gain[free])
            curvatures, axes = np.linalg.eigh(matrix[free[:, None], free] * scale * scale[:, None])
            self.weakest, self.strongest = max(min(float(curvatures[0]), 1.0), 0.0), max(float(curvatures[-1]), 1.0)
            if (
                epoch_steps * self.weakest < FOLDS * ((p + 1) / batch + self.strongest)
                and not objective.penalty.has_kinks
            ):
                l2 = self._whiten(free, scale, np.sqrt(np.maximum(curvatures, 0.0) + 1e-12), axes, objective.convexity)
                gain, self.weakest, self.strongest = np.array([1.0] * len(free) + [gain[p]]), 1.0, 1.0
        is_uncentred = (
            not objective.problem.description.layout.is_dense and self.T is None
        )  # centring would fill the rows
        if is_uncentred:
            self.centre, self.weakest, self.strongest = np.zeros(p + 1), 0.0, math.nan
            gain = objective.curvature.centred_diagonal(0 * sums, squares).gain[0]
        self.size, self.shift = len(gain) - 1, objective.shift[:p] + self.centre[:p]
        shift = self.shift if self.T is None and not is_uncentred else 0.0
        self.frame: Frame = make_frame(shift, gain[:-1], gain[-1], objective.shift[p], objective.problem.penalty.l1, l2)
        self.width, self._l2 = len(self.frame.gain), self.frame.l2[: self.size + 1].copy()

    def _whiten(self, free: Array, scale: Array, roots: Array, axes: Array, l2: float) -> Array | float:
        """Set T and the maps of whole points, which centre as well. Returns the L2 penalty on u, which is diagonal."""
        T, inverse, lengths = scale[:, None] * axes / roots, axes * roots / scale[:, None], np.zeros(len(free))
        if l2:
            lengths, eigenvectors = np.linalg.eigh(T.T @ T)
            T, inverse = T @ eigenvectors, inverse @ eigenvectors
        self._out_of, self._into = np.zeros((2, len(self.centre), len(free) + 1))
        self._out_of[free, :-1], self._out_of[-1, :-1] = T, -self.centre[free] @ T
        self._into[free, :-1], self._into[:, -1] = inverse, self.centre
        self._out_of[-1, -1] = self._into[-1, -1] = 1.0
        self.T = self._out_of[:-1, :-1]
        return l2 * np.maximum(lengths, 0.0)

    def whitened(self, X: Matrix) -> Matrix:
        return DenseMatrix((X.dense() - self.shift) @ self.T)

    def point(self, theta: Array) -> Array:
        if self.T is not None:
            return pad(theta.reshape(self.shape) @ self._into, self.width)
        lines = pad(theta.reshape(self.shape), self.width)
        lines[:, self.size] += np.einsum("ij,j->i", theta.reshape(self.shape), self.centre)
        return lines

    def full_gradient(self, gradient: Array, at: Array) -> Array:
        """Of the loss alone, from the objective's gradient at that point of the frame."""
        slopes = gradient.reshape(self.shape)
        slopes = slopes - slopes[:, -1:] * self.centre if self.T is None else slopes @ self._out_of
        return pad(slopes - self._l2 * at[:, : self.size + 1], self.width)

    def theta(self, here: Array, anchor: Array, anchor_theta: Array) -> Array:
        if self.T is not None:
            return anchor_theta + ((here - anchor)[:, : self.size + 1] @ self._out_of.T).ravel()
        theta = here[:, : self.size + 1].copy()
        theta[:, -1] -= np.einsum("ij,j->i", theta, self.centre)
        return theta.ravel()
