"""The compiled losses. Each is a class with `terms`, which a `Family` names."""

from typing import Any, NamedTuple

from .elementary import exp, log, log1p
from .jit import polymorphic
from .simd import Array, Lanes, clip, if_less, load_like, magnitude, store

Loss = Any
Terms = tuple[Lanes, Lanes, Lanes]


@polymorphic
def terms(loss: Loss, y: Lanes, z: Lanes) -> Terms:
    """The loss at score z, and its first and second derivatives in z."""
    return y, y, y


@polymorphic
def n_scores(loss: Loss) -> int:
    return 1


@polymorphic
def steepness(loss: Loss) -> float:
    """How fast the curvature can grow: at most by exp(steepness) for a unit change of score."""
    return 0.0


@polymorphic
def differentiate(loss: Loss, y: Lanes, work: Array, i: int) -> Lanes:
    """Return the loss at the scores work[:k, i], replace those by slopes, and ready work[k:2k, i] for `curvature`."""
    value, slope, second = terms(loss, y, load_like(work, i, y))
    store(work, i, slope)
    store(work, work.shape[1] + i, second)
    return value


@polymorphic
def curvature(loss: Loss, work: Array, i: int, a: int, b: int, like: Lanes) -> Lanes:
    """The size of the second derivative in scores a and b, which is negative where they differ."""
    return load_like(work, work.shape[1] + i, like)


class SquaredError(NamedTuple):
    def terms(self, y: Lanes, z: Lanes) -> Terms:
        residual = z - y
        return 0.5 * residual * residual, residual, clip(residual, 1.0, 1.0)


class Huber(NamedTuple):
    delta: float

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        residual = z - y
        slope, size = clip(residual, -self.delta, self.delta), magnitude(residual)
        # The tails are straight; a trace of curvature keeps the Hessian regular when few rows lie inside.
        return slope * (residual - 0.5 * slope), slope, if_less(self.delta, size, 1e-3 * self.delta / size, 1.0)


class Poisson(NamedTuple):
    """Half the deviance, so that a perfect fit scores zero."""

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        mean = exp(z)
        return y * (log(y) - z) + (mean - y), mean - y, mean

    def steepness(self) -> float:
        return 1.0


class Logistic(NamedTuple):
    """y is 0 or 1."""

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        sign = 1.0 - 2.0 * y
        error = sign * z
        odds = exp(-magnitude(z))
        likelier = 1.0 / (1.0 + odds)
        rarer = odds * likelier
        value = if_less(error, 0.0, 0.0, error) + log1p(odds)
        return value, sign * if_less(error, 0.0, rarer, likelier), rarer * likelier

    def steepness(self) -> float:
        return 1.0


class Softmax(NamedTuple):
    """y is the number of a class."""

    n_classes: int

    def n_scores(self) -> int:
        return self.n_classes

    def steepness(self) -> float:
        return 1.0

    def differentiate(self, y: Lanes, work: Array, i: int) -> Lanes:
        k, line = self.n_classes, work.shape[1]
        top = true = load_like(work, i, y)
        for a in range(1, k):
            z = load_like(work, a * line + i, y)
            top, true = if_less(top, z, z, top), if_less(magnitude(y - a), 0.5, z, true)
        others = 0.0 * y  # summed apart from the true class, so that a near-certain row keeps its digits
        for a in range(k):
            odds = exp(load_like(work, a * line + i, y) - top)
            store(work, (k + a) * line + i, odds)
            others += if_less(magnitude(y - a), 0.5, 0.0, odds)
        excess = others + if_less(true, top, exp(true - top) - 1.0, 0.0)
        share = 1.0 / (1.0 + excess)
        for a in range(k):
            probability = share * load_like(work, (k + a) * line + i, y)
            store(work, (k + a) * line + i, probability)
            store(work, a * line + i, if_less(magnitude(y - a), 0.5, -share * others, probability))
        return (top - true) + log1p(excess)

    def curvature(self, work: Array, i: int, a: int, b: int, like: Lanes) -> Lanes:
        first = load_like(work, (self.n_classes + a) * work.shape[1] + i, like)
        second = load_like(work, (self.n_classes + b) * work.shape[1] + i, like)
        return first * (1.0 - second if a == b else second)
