"""Losses of the residual."""

import math
from dataclasses import dataclass, replace
from typing import Self
lazy import statistics

import numpy as np

from .base import Family, Kink, NullModel, Target
lazy from ...kernels import losses
lazy from ...kernels.simd import Array

_DELTA_PER_MEDIAN = 1.345 / 0.6745  # 95% as efficient as least squares when the noise is normal
_BIN_BITS = 47  # of the mantissa that a bin ignores, which leaves 32 bins to an octave
_FIRST_BIN = int(np.float64(2.0**-32).view(np.int64)) >> _BIN_BITS
_WIDEST = 15.0  # of the logarithms that the histogram tells apart
_SIDE = 32 * 36  # bins, which reach to 16
_EDGES = ((_FIRST_BIN + np.arange(1, _SIDE + 1)) << _BIN_BITS).view(np.float64)
_EDGES = np.concatenate([-_EDGES[::-1], [0.0], _EDGES])


@dataclass(frozen=True)
class SquaredError(Family):
    name = "squared_error"
    is_quadratic = True
    is_canonical = True
    has_scale = True

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.SquaredError()

    def deviances(self, y: Array, scores: Array | float) -> Array:
        return (y - scores) ** 2

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array:
        return np.broadcast_to(np.log(precision / math.tau) / 2, y.shape)


@dataclass(frozen=True)
class Huber(Family):
    """Huber (1964). A threshold of None is 1.345 robust standard deviations of the fit's own residuals."""

    huber_delta: float | None = None

    name = "huber"
    is_robust = True
    nuisance_tolerance = 0.01  # the threshold is a convention, and each round costs passes

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Huber(float(self.huber_delta or 0.0))

    def null_model(self, target: Target) -> NullModel:
        squared = super().null_model(target)
        linear = (self.huber_delta or math.inf) * math.sqrt(2 * squared.loss)
        # However small the threshold, the residuals' rounding follows y's spread.
        return squared._replace(loss=min(squared.loss, max(linear, 1e-6 * squared.loss)))

    def gap_scale(self, value: float, null_loss: float) -> float:
        """An outlier adds nearly a constant, which must not excuse a poor fit of the rest."""
        return min(value, 2 * null_loss)

    def first_guess(self, target: Target) -> Self:
        return replace(self, huber_delta=math.sqrt(target.spread) or abs(target.mean) or 1.0)

    @np.errstate(divide="ignore")
    def nuisance_sums(self, y: Array, scores: Array, weights: Array | None) -> Array:
        """A histogram, which adds up where medians would not, of log(|residual| / the median that suits the threshold).

        The bins narrow towards zero, so that the estimate's error vanishes as it settles.
        """
        assert self.huber_delta is not None
        logs = np.abs(scores - y)
        logs *= _DELTA_PER_MEDIAN / self.huber_delta
        np.log(logs, out=logs)
        bins = np.abs(logs).clip(2.0**-32, _WIDEST).view(np.int64)
        bins >>= _BIN_BITS
        bins -= _FIRST_BIN
        bins ^= logs.view(np.int64) >> 63  # -1 - bin, below zero
        bins += _SIDE
        return np.bincount(bins, weights, 2 * _SIDE).astype(float)

    def re_estimated(self, sums: Array) -> Self:
        assert self.huber_delta is not None
        median = sums.cumsum().searchsorted((0.5 - 1e-9) * sums.sum())
        return replace(self, huber_delta=self.huber_delta * math.exp(_EDGES[median : median + 2].mean()))

    def deviances(self, y: Array, scores: Array | float) -> Array:
        slopes, _ = self.sandwich_terms(y - scores, 0.0)
        return slopes * (2 * (scores - y) - slopes)

    def sandwich_terms(self, residuals: Array, bandwidth: float) -> tuple[Array, Array]:
        assert self.huber_delta is not None
        return -residuals.clip(-self.huber_delta, self.huber_delta), 1.0 * (np.abs(residuals) <= self.huber_delta)


@dataclass(frozen=True)
class Quantile(Family):
    """The pinball loss (Koenker and Bassett, 1978)."""

    quantile: float = 0.5

    name = "quantile"
    is_smooth = False
    is_robust = True
    is_scored_by_deviance = True
    proven_gap = 1e-9

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Pinball(float(self.quantile))

    def smoothed(self, width: float) -> Family:
        return _RoundedQuantile(self.quantile, width)

    def null_model(self, target: Target) -> NullModel:
        """As if y were logistic."""
        scale = self.score_scale(target) * math.sqrt(3) / math.pi
        below = self.quantile
        above = 1 - below
        entropy = -below * math.log(below) - above * math.log(above)
        return NullModel(np.array([scale * math.log(below / above)]), scale * entropy)

    def gap_scale(self, value: float, null_loss: float) -> float:
        """An outlier adds a constant, which must not excuse a poor fit of the rest."""
        return min(value, 2 * null_loss)

    def score_scale(self, target: Target) -> float:
        return math.sqrt(2 * super().null_model(target).loss)

    def kink(self, y: Array) -> Kink:
        return Kink(y, np.full(len(y), self.quantile - 1.0))

    def deviances(self, y: Array, scores: Array | float) -> Array:
        return 2 * (y - scores) * (self.quantile - (y < scores))

    def sandwich_terms(self, residuals: Array, bandwidth: float) -> tuple[Array, Array]:
        """With Powell's (1991) kernel estimate of the density at the quantile."""
        scaled = (residuals / bandwidth).clip(-30.0, 30.0)
        return (scaled < -1e-9) - self.quantile, np.exp(-(scaled**2) / 2) / (bandwidth * math.sqrt(math.tau))

    def bandwidth(self, spread: float, n: float) -> float:
        """Hall and Sheather's (1988), halved until it fits between 0 and 1."""
        normal = statistics.NormalDist()
        z = normal.inv_cdf(self.quantile)
        reach = (normal.inv_cdf(0.975) ** 2 * 1.5 * normal.pdf(z) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
        while reach >= min(self.quantile, 1 - self.quantile):
            reach /= 2
        spread = max(spread, 1e-100)  # where the fit is exact
        return spread * (normal.inv_cdf(self.quantile + reach) - normal.inv_cdf(self.quantile - reach))


@dataclass(frozen=True)
class _RoundedQuantile(Quantile):
    width: float = 1.0

    is_smooth = True

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.RoundedPinball(float(self.quantile), float(self.width))

    def typical_curvature(self, mean: float) -> float:
        return 0.5 / self.width
