"""Losses with a log link."""

from dataclasses import dataclass

import numpy as np

from ...kernels import losses
from ...kernels.simd import Array
from .base import Family, NullModel, Target, refuse_targets


@dataclass(frozen=True)
class Poisson(Family):
    """Half the Poisson deviance (Nelder and Wedderburn, 1972)."""

    name = "poisson"
    link_name = "log"
    lowest_target = 0.0
    separation = "some zero counts are perfectly separated from the rest (separation)"

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Poisson()

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, 709.0))

    def check_targets(self, y: Array) -> None:
        refuse_targets(y, y < 0, f"loss={self.name!r} cannot take a negative y", "use loss='squared_error'")

    def check_mean(self, mean: float) -> None:
        if not mean:
            raise ValueError(
                f"y is zero in every row, so loss={self.name!r} has no optimum; it needs some positive counts"
            )

    def null_model(self, target: Target) -> NullModel:
        squared = super().null_model(target)
        if target.mean <= 0:
            return squared
        score = np.log([target.mean])
        return NullModel(score, squared.loss / target.mean, 2e-15 * target.mean * (1 + abs(score[0])))

    def curvature(self, scores: Array) -> Array:
        return np.exp(scores)[None]

    def typical_curvature(self, mean: float) -> float:
        return max(mean, 1e-3)
