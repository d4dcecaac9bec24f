"""Losses with a log link: half the deviance of each distribution (McCullagh and Nelder, 1989)."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .base import Family, NullModel, Target, log_gamma, refuse_targets, times_log
lazy from ...kernels import losses
lazy from ...kernels.losses_theta import add_theta_sums
lazy from ...kernels.simd import Array

_LONGEST_STEP = 2.0  # in log theta


@dataclass(frozen=True)
class _LogLink(Family):
    """A subclass gives its kernel, its variance and its deviances."""

    link_name = "log"
    lowest_target = 0.0
    is_scored_by_deviance = True
    separation = "some zero counts are perfectly separated from the rest (separation)"

    def link(self, mean: Array) -> Array:
        return np.log(mean)

    def mean(self, scores: Array) -> Array:
        return np.exp(np.minimum(scores, 709.0))

    def check_targets(self, y: Array) -> None:
        refuse_targets(y, y < 0, f"loss={self.name!r} cannot take a negative y", "use loss='squared_error'")

    def check_mean(self, mean: float) -> None:
        if not mean:
            raise ValueError(
                f"y is zero in every row, so loss={self.name!r} has no optimum; it needs some positive values"
            )

    def null_model(self, target: Target) -> NullModel:
        if target.mean <= 0:
            return super().null_model(target)
        score = np.log([target.mean])
        curvature = float(self.fisher_weights(score)[0])
        log_variance = math.log1p(target.spread / target.mean**2) or 1.0  # of log y, if that is normal
        return NullModel(score, curvature * log_variance / 2, 2e-15 * curvature * (1 + abs(score[0])))

    def typical_curvature(self, mean: float) -> float:
        return float(self.fisher_weights(np.log([mean if mean > 0 else 1.0]))[0])

    def fisher_weights(self, scores: Array) -> Array:
        mean = self.mean(scores.clip(-300.0, 300.0))
        return mean * mean / self.variance(mean)


@dataclass(frozen=True)
class Poisson(_LogLink):
    name = "poisson"
    is_canonical = True

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Poisson()

    def null_model(self, target: Target) -> NullModel:
        """Pearson's statistic stands in for the deviance."""
        return super().null_model(target)._replace(loss=Family.null_model(self, target).loss / (target.mean or 1.0))

    def curvature(self, scores: Array) -> Array:
        return np.exp(scores)[None]

    def typical_curvature(self, mean: float) -> float:
        return max(mean, 1e-3)

    def deviances(self, y: Array, scores: Array | float) -> Array:
        return 2 * np.maximum(times_log(y, y) - y * scores + (np.exp(scores) - y), 0.0)

    def variance(self, mean: Array) -> Array:
        return mean

    def fisher_weights(self, scores: Array) -> Array:
        return self.mean(scores)

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array:
        return times_log(y, y) - y - log_gamma(y + 1)


@dataclass(frozen=True)
class Gamma(_LogLink):
    name = "gamma"
    has_scale = True
    separation = ""

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Gamma()

    def check_targets(self, y: Array) -> None:
        _refuse_all_but_positive(y, f"loss={self.name!r}")

    def deviances(self, y: Array, scores: Array | float) -> Array:
        log_excess = np.log(y) - scores
        return 2 * (np.expm1(log_excess) - log_excess)

    def variance(self, mean: Array) -> Array:
        return mean * mean

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array:
        return precision * (np.log(precision) - 1) - log_gamma(precision) - np.log(y)


def _refuse_all_but_positive(y: Array, subject: str) -> None:
    refuse_targets(y, y < 0, f"{subject} cannot take a negative y", "use loss='squared_error'")
    refuse_targets(y, y == 0, f"{subject} needs a positive y", "loss='tweedie' with a power under 2 allows zeros")


@dataclass(frozen=True)
class Tweedie(_LogLink):
    """The variance is the mean to a power, from Poisson's 1 to Gamma's 2 (Jørgensen, 1987)."""

    power: float = 1.5

    name = "tweedie"
    has_scale = True
    separation = "some zeros are perfectly separated from the rest (separation)"

    @property
    def _limit(self) -> Family | None:
        return {1.0: Poisson(), 2.0: Gamma()}.get(self.power)

    def kernel(self, n_classes: int) -> losses.Loss:
        return self._limit.kernel(n_classes) if self._limit else losses.Tweedie(float(self.power))

    def check_targets(self, y: Array) -> None:
        if self.power == 2:
            _refuse_all_but_positive(y, "power=2")
        super().check_targets(y)

    def null_model(self, target: Target) -> NullModel:
        """Near either limit the deviance is a difference of large terms."""
        null = super().null_model(target)
        return null if self._limit else null._replace(noise=null.noise / ((self.power - 1) * (2 - self.power)))

    def deviances(self, y: Array, scores: Array | float) -> Array:
        if self._limit:
            return self._limit.deviances(y, scores)
        up = 2 - self.power
        down = self.power - 1
        at_y = y**up
        return 2 * np.maximum((np.exp(up * scores) - at_y) / up + (y * np.exp(-down * scores) - at_y) / down, 0.0)

    def variance(self, mean: Array) -> Array:
        return mean**self.power


@dataclass(frozen=True)
class NegativeBinomial(_LogLink):
    """The variance is mean + mean² / theta. A theta of None is found by maximum likelihood (Lawless, 1987)."""

    theta: float | None = None

    name = "negative_binomial"
    unit_dispersion = "without_relative_weights"

    @property
    def _size(self) -> float:
        """Infinite, which is Poisson's, for no overdispersion."""
        return float(self.theta or math.inf)

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Poisson() if self._size == math.inf else losses.NegativeBinomial(self._size)

    def first_guess(self, target: Target) -> Self:
        mean = target.mean or 1.0
        return replace(self, theta=mean * mean / max(target.variance - mean, 0.1 * mean))

    def nuisance_sums(self, y: Array, scores: Array, weights: Array | None) -> Array:
        sums = np.zeros(4)
        columns = [
            np.ascontiguousarray(part).view() for part in (y, scores, np.ones(len(y)) if weights is None else weights)
        ]
        for column in columns:
            column.setflags(write=False)  # a writable one would compile anew
        add_theta_sums(*columns, min(self._size, 1e100), 0, len(y), sums)
        return sums

    def re_estimated(self, sums: Array) -> Self:
        """By a step of Newton's method on log theta or, from infinity, by the method of moments."""
        slope, second, excess, squares = sums.tolist()
        theta = self._size
        if theta == math.inf:
            return replace(self, theta=squares / excess) if excess > 1e-12 * squares else self
        curvature = -(slope + theta * second)
        step = math.copysign(_LONGEST_STEP, slope)
        if curvature * _LONGEST_STEP > abs(slope):
            step = slope / curvature
        if step > 0.5 and excess <= 0:  # Poisson's is a maximum, and no other lies near
            return replace(self, theta=math.inf)
        return replace(self, theta=theta * math.exp(step))

    def deviances(self, y: Array, scores: Array | float) -> Array:
        theta = self._size
        if theta == math.inf:
            return Poisson().deviances(y, scores)
        mean = np.exp(scores)
        shared = _log_ratio(mean + theta, y + theta, mean - y)
        own = _log_ratio(np.where(y > 0, y, 1.0) * (mean + theta), mean * (y + theta), theta * (y - mean))
        return 2 * np.maximum(y * own + theta * shared, 0.0)

    def variance(self, mean: Array) -> Array:
        return mean + mean * mean / self._size

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array:
        theta = self._size
        if theta == math.inf:
            return Poisson().saturated_log_density(y, precision)
        ways = log_gamma(y + theta) - math.lgamma(theta) - log_gamma(y + 1)
        return ways + times_log(y, y / (y + theta)) - theta * np.log1p(y / theta)


def _log_ratio(a: Array, b: Array, difference: Array) -> Array:
    """log(a / b), to all the digits of a - b."""
    return np.copysign(np.log1p(np.abs(difference) / np.minimum(a, b)), difference)
