"""Support vector machines (Cortes and Vapnik, 1995). Past two classes, each is fitted against the rest."""

from dataclasses import dataclass

import numpy as np

from .base import Family, Kink, NullModel, Target
lazy from ...kernels import losses
lazy from ...kernels.simd import Array


@dataclass(frozen=True)
class _Margin(Family):
    link_name = "margin"
    takes_labels = True
    has_errors = False

    def binary_kernel(self) -> losses.Loss:
        raise NotImplementedError

    def kernel(self, n_classes: int) -> losses.Loss:
        return self.binary_kernel() if n_classes == 2 else losses.OneAgainstRest(self.binary_kernel(), n_classes)


def _scored_shares(shares: Array) -> Array:
    """Of the classes that have a score."""
    return shares[1:] if len(shares) == 2 else shares


@dataclass(frozen=True)
class Hinge(_Margin):
    name = "hinge"
    is_smooth = False
    proven_gap = 1e-6

    def binary_kernel(self) -> losses.Loss:
        return losses.Hinge()

    def smoothed(self, width: float) -> Family:
        return _RoundedHinge(width)

    def link(self, mean: Array) -> Array:
        """From the share of each class."""
        return np.sign(2 * _scored_shares(mean) - 1)

    def null_model(self, target: Target) -> NullModel:
        assert target.class_shares is not None
        shares = _scored_shares(target.class_shares)
        return NullModel(self.link(target.class_shares), 2 * float(np.minimum(shares, 1 - shares).sum()))

    def kink(self, y: Array) -> Kink:
        return Kink(2 * y - 1, y - 1)

    def deviances(self, y: Array, scores: Array | float) -> Array:
        return 2 * np.maximum(1 - (2 * y - 1) * scores, 0.0)


@dataclass(frozen=True)
class _RoundedHinge(Hinge):
    width: float = 1.0

    is_smooth = True

    def binary_kernel(self) -> losses.Loss:
        return losses.RoundedHinge(float(self.width))

    def typical_curvature(self, mean: float) -> float:
        return 0.5 / self.width


@dataclass(frozen=True)
class SquaredHinge(_Margin):
    name = "squared_hinge"

    def binary_kernel(self) -> losses.Loss:
        return losses.SquaredHinge()

    def link(self, mean: Array) -> Array:
        """From the share of each class."""
        return 2 * _scored_shares(mean) - 1

    def null_model(self, target: Target) -> NullModel:
        assert target.class_shares is not None
        scores = self.link(target.class_shares)
        return NullModel(scores, float((1 - scores * scores).sum()))

    def curvature(self, scores: Array) -> Array | None:
        return 2 * np.eye(len(scores)) if (np.abs(scores) <= 1).all() else None

    def typical_curvature(self, mean: float) -> float:
        return 2.0

    def deviances(self, y: Array, scores: Array | float) -> Array:
        return 2 * np.maximum(1 - (2 * y - 1) * scores, 0.0) ** 2
