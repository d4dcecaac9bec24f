"""Losses with a logit link."""

import math
from dataclasses import dataclass

import numpy as np

from .base import Family, NullModel, Target, log_gamma, refuse_targets, times_log
lazy from ...kernels import losses
lazy from ...kernels.simd import Array


@dataclass(frozen=True)
class _Logit(Family):
    link_name = "log-odds"
    is_canonical = True

    def curvature(self, scores: Array) -> Array:
        shares = np.exp(scores) / (np.exp(scores).sum() + (len(scores) == 1))
        return np.diag(shares) - np.outer(shares, shares)

    def deviances(self, y: Array, scores: Array | float) -> Array:
        cross_entropy = y * np.logaddexp(0, -scores) + (1 - y) * np.logaddexp(0, scores)
        return 2 * np.maximum(cross_entropy - _entropy(y), 0.0)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def fisher_weights(self, scores: Array) -> Array:
        odds = np.exp(-np.abs(scores))
        return odds / (1 + odds) ** 2


def _entropy(share: Array) -> Array:
    return -times_log(share, share) - times_log(1 - share, 1 - share)


@dataclass(frozen=True)
class LogLoss(_Logit):
    """Logistic regression for two classes, and softmax for more."""

    name = "log_loss"
    takes_labels = True
    has_probabilities = True
    unit_dispersion = "always"
    is_relative = True
    separation = "the classes are separable, wholly or in part (perfect separation)"

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Logistic() if n_classes == 2 else losses.Softmax(n_classes)

    def link(self, mean: Array) -> Array:
        """From the share of each class."""
        logs = np.log(mean)
        return logs[1:] - logs[0] if len(mean) == 2 else logs - logs.mean()

    def probabilities(self, scores: Array) -> Array:
        if scores.shape[1] == 1:
            out = np.empty((len(scores), 2))
            odds = np.exp(np.minimum(scores[:, 0], 700.0))
            np.multiply(odds, np.reciprocal(1 + odds, out=out[:, 0]), out=out[:, 1])
            return out
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)

    def null_model(self, target: Target) -> NullModel:
        shares = target.class_shares
        assert shares is not None
        floor = math.log(2) * max(target.lightest_share, 1e-12)  # below it, no row can be on the wrong side
        return NullModel(self.link(shares), -float(shares @ np.log(shares)), separation_floor=floor)

    def typical_curvature(self, mean: float) -> float:
        return 0.25

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array:
        return np.zeros_like(y)


@dataclass(frozen=True)
class Binomial(_Logit):
    """Half the binomial deviance. y is the proportion of successes, and the weights are the numbers of trials."""

    name = "binomial"
    lowest_target = 0.0
    is_scored_by_deviance = True
    weights_are_trials = True
    separation = "some proportions of 0 or 1 are perfectly separated from the rest (separation)"

    def kernel(self, n_classes: int) -> losses.Loss:
        return losses.Binomial()

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    def mean(self, scores: Array) -> Array:
        odds = np.exp(np.minimum(scores, 700.0))
        return odds / (1 + odds)

    def check_targets(self, y: Array) -> None:
        complaint = f"loss={self.name!r} needs proportions from 0 to 1"
        refuse_targets(y, y < 0, complaint, "use loss='log_loss' for labels, or 'squared_error'")
        remedy = "divide successes by trials and pass the trials as sample_weight, or use loss='poisson' for counts"
        refuse_targets(y, y > 1, complaint, remedy)

    def check_mean(self, mean: float) -> None:
        if not 0 < mean < 1:
            raise ValueError(
                f"y is {mean:g} in every row, so loss={self.name!r} has no optimum; it needs successes and failures"
            )

    def null_model(self, target: Target) -> NullModel:
        mean = np.array([target.mean])
        if not 0 < target.mean < 1:
            return NullModel(np.zeros(1), math.log(2))
        entropy = float(_entropy(mean)[0])
        extremity = target.variance / float(self.variance(mean)[0])  # one where each y is 0 or 1
        floor = 1e-12 * entropy if extremity > 1 - 1e-9 else 0.0
        return NullModel(self.link(mean), entropy * (extremity or 1.0), 2e-15 * entropy, floor)

    def typical_curvature(self, mean: float) -> float:
        return mean * (1 - mean) or 0.25

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array:
        ways = log_gamma(precision + 1) - log_gamma(precision * y + 1) - log_gamma(precision * (1 - y) + 1)
        return ways - precision * _entropy(y)
