"""Losses for classification."""

import math
from dataclasses import dataclass

import numpy as np

from ...kernels import losses
from ...kernels.simd import Array
from .base import Family, NullModel, Target


@dataclass(frozen=True)
class LogLoss(Family):
    """Logistic regression for two classes, and softmax for more."""

    name = "log_loss"
    link_name = "log-odds"
    takes_labels = True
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

    def curvature(self, scores: Array) -> Array:
        shares = np.exp(scores) / (np.exp(scores).sum() + (len(scores) == 1))
        return np.diag(shares) - np.outer(shares, shares)

    def typical_curvature(self, mean: float) -> float:
        return 0.25
