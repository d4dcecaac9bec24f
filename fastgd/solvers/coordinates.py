"""The coordinates in which tuning-free sgd takes its steps."""

import math

import numpy as np

from ..kernels.conditioned import Coefficients, Frame
from ..kernels.passes import BLOCKS
from ..kernels.vectors import Array, aligned_zeros
from ..linear import LinearObjective
from ..loss_sums import kernel_width
from ..objective import Point

FOLDS = 12.0  # rate × steps × least curvature that an epoch aims for; any more only adds noise


def pad(values: Array, width: int) -> Array:
    out = aligned_zeros(len(values), width) if values.ndim == 2 else aligned_zeros(1, width)[0]
    out[..., : values.shape[-1]] = values
    return out


class Coordinates:
    """The frame for one anchor: u = T⁻¹w for columns (x - centre)·T, where T is the identity unless whitened."""

    def __init__(self, objective: LinearObjective, point: Point, epoch_steps: int, batch: int) -> None:
        self.objective, p = objective, objective.p
        self.T: Array | None = None
        self.weakest, self.strongest = 0.0, math.nan
        share = min(1.0, 2 / objective.k)  # the classes' curvatures are pooled
        sums, squares = (share * part.sum(axis=0, keepdims=True) for part in objective.diagonal_sums(point))
        is_sparse = objective.source.about.sparse
        metric = objective.centred_diagonal(sums, squares)
        self.centre, gain, self.l2 = metric.centre[0, :p], metric.gain[0], np.full(p, objective.l2)
        if point.order == BLOCKS and (free := np.flatnonzero(gain[:p])).size:
            scale, pooled = np.sqrt(gain[free]), share * objective.curvature_blocks(point).sum(axis=0)
            matrix = (pooled[:p, :p] - np.outer(self.centre, sums[0, :p]) + np.diag(self.l2))[np.ix_(free, free)]
            bends, axes = np.linalg.eigh(matrix * scale * scale[:, None])
            self.weakest, self.strongest = max(min(bends[0], 1.0), 0.0), max(bends[-1], 1.0)
            is_slow = epoch_steps * self.weakest < FOLDS * ((p + 1) / batch + self.strongest)
            if is_slow and not objective.l1:
                T = scale[:, None] * axes / np.sqrt(np.maximum(bends, 0.0) + 1e-12)
                lengths, turn = np.linalg.eigh(T.T @ T) if objective.l2 else (np.zeros(len(T)), np.eye(len(T)))
                self.T, self.l2 = np.zeros((p, len(T))), objective.l2 * np.maximum(lengths, 0.0)  # L2 stays diagonal
                self.T[free], self.inverse = T @ turn, np.zeros((len(T), p))
                self.inverse[:, free] = turn.T @ (np.sqrt(np.maximum(bends, 0.0) + 1e-12)[:, None] * axes.T / scale)
                gain, self.weakest, self.strongest = np.append(np.ones(len(T)), gain[p]), 1.0, 1.0
        if is_sparse and self.T is None:  # centring would fill the rows
            self.centre, self.weakest, self.strongest = np.zeros(p), 0.0, math.nan
            gain = objective.centred_diagonal(0 * sums, squares).gain[0]
        self.size, self.width = len(gain) - 1, kernel_width(len(gain) - 1)
        self.shift = objective.shift[:p] + self.centre
        shift = pad(self.shift if self.T is None and not is_sparse else self.shift[:0], self.width)
        penalties = pad(np.full(self.size, objective.l1), self.width), pad(self.l2, self.width)
        self.frame = Frame(shift, pad(gain[:-1], self.width), float(gain[-1]), float(objective.shift[p]), *penalties)

    def coefficients(self, theta: Array) -> Coefficients:
        w, b = theta.reshape(self.objective.shape)[:, :-1], theta.reshape(self.objective.shape)[:, -1]
        return Coefficients(
            pad(w if self.T is None else w @ self.inverse.T, self.width), b + np.einsum("ij,j->i", w, self.centre)
        )

    def drift(self, point: Point, anchor: Coefficients) -> Coefficients:
        """The gradient of the loss alone."""
        gradient = point.gradient.reshape(self.objective.shape)
        slopes = gradient[:, :-1] - np.outer(gradient[:, -1], self.centre)
        slopes = (slopes if self.T is None else slopes @ self.T) - self.l2 * anchor.w[:, : self.size]
        return Coefficients(pad(slopes, self.width), gradient[:, -1].copy())

    def theta(self, here: Coefficients, anchor: Coefficients, anchor_theta: Array) -> Array:
        w = here.w[:, : self.size]
        if self.T is not None:
            w = anchor_theta.reshape(self.objective.shape)[:, :-1] + (w - anchor.w[:, : self.size]) @ self.T.T
        return np.column_stack([w, here.b - np.einsum("ij,j->i", w, self.centre)]).ravel()
