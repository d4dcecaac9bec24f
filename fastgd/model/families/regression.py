"""Losses of the residual."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...kernels import losses
from ...kernels.simd import Array
from .base import Family, NullModel, Target

_DELTA_PER_MEDIAN = 1.345 / 0.6745  # 95% as efficient as least squares when the noise is normal
_SMALLEST = 2.0**-20  # residual, in thresholds, that the histogram tells apart
_OCTAVES = 40
_BIN_BITS = 47  # of the mantissa that a bin ignores, which leaves 32 bins to an octave
_FIRST_BIN = int(np.float64(_SMALLEST).view(np.int64)) >> _BIN_BITS


@dataclass(frozen=True)
class SquaredError(Family):
    name = "squared_error"
    is_quadratic = True

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.SquaredError()


@dataclass(frozen=True)
class Huber(Family):
    """Huber (1964). A threshold of None is 1.345 robust standard deviations of the fit's own residuals."""

    huber_delta: float | None = None

    name = "huber"
    is_robust = True

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Huber(float(self.huber_delta or 0.0))

    def null_model(self, target: Target) -> NullModel:
        squared = super().null_model(target)
        linear = (self.huber_delta or math.inf) * math.sqrt(2 * squared.loss)
        return squared._replace(loss=min(squared.loss, linear))

    def gap_scale(self, value: float, null_loss: float) -> float:
        """An outlier adds all but a constant, which must not excuse a poor fit of the rest."""
        return min(value, 2 * null_loss)

    def first_guess(self, target: Target) -> Self:
        return replace(self, huber_delta=math.sqrt(target.spread) or abs(target.mean) or 1.0)

    def nuisance_sums(self, y: Array, scores: Array, weights: Array | None) -> Array:
        """The weight of the residuals' sizes in logarithmic bins, which add up where medians would not; then a typical score."""
        sizes = np.abs(scores - y)
        np.minimum(sizes, _SMALLEST * 2**_OCTAVES * (self.huber_delta or 0.0), out=sizes)
        sizes /= self.huber_delta
        bins = np.maximum((sizes.view(np.int64) >> _BIN_BITS) - _FIRST_BIN, 0)
        histogram = np.bincount(bins, weights, 32 * _OCTAVES + 1)
        sample = slice(None, None, 1 + len(y) // 1000)
        magnitude = np.median(np.abs(scores[sample])) if len(y) else 0.0
        return np.append(histogram, magnitude * histogram.sum())

    def re_estimated(self, sums: Array) -> tuple[Self, bool]:
        assert self.huber_delta is not None
        below = sums[:-1].cumsum()
        k = int(below.searchsorted((0.5 - 1e-9) * below[-1]))
        low, high = ((_FIRST_BIN + k + np.arange(2)) << _BIN_BITS).view(np.float64)
        median = self.huber_delta * float(high - (high - low) * (below[k] - 0.5 * below[-1]) / sums[k])
        least = 1e-12 * sums[-1] / below[-1]  # where most rows are fitted exactly
        delta = max(_DELTA_PER_MEDIAN * median, least)
        has_settled = abs(delta - self.huber_delta) < 0.01 * delta or (k == 0 and not least)
        return replace(self, huber_delta=delta), has_settled
