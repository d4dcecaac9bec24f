"""The compiled losses. Each is a class with `terms`, which a `Family` names."""

from typing import Any, NamedTuple

from .elementary import exp, log, log1p, log_ratio
from .jit import inlined, polymorphic
from .simd import Array, Lanes, clip, if_less, load_like, magnitude, square_root, store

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
        slope = clip(residual, -self.delta, self.delta)
        size = magnitude(residual)
        # The tails are straight; a trace of curvature keeps the Hessian regular when few rows lie inside.
        return slope * (residual - 0.5 * slope), slope, if_less(self.delta, size, 1e-3 * self.delta / size, 1.0)


class Pinball(NamedTuple):
    """At the kink the subgradient is zero."""

    quantile: float

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        slope = if_less(z, y, -self.quantile, if_less(y, z, 1.0 - self.quantile, 0.0))
        return slope * (z - y), slope, 0.0 * slope


@inlined
def _rounded_ramp(u: Lanes, width: float) -> Terms:
    """A hyperbola over max(0, u) (Chen and Harker, 1993), and its derivatives."""
    length = square_root(u * u + width * width)
    value = if_less(u, 0.0, 0.5 * width * width / (length - u), 0.5 * (length + u))
    narrowness = width / length
    return value, value / length, 0.5 * narrowness * narrowness / length


class RoundedPinball(NamedTuple):
    quantile: float
    width: float

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        value, slope, second = _rounded_ramp(z - y, self.width)
        least = self.width * square_root(self.quantile * (1.0 - self.quantile))
        return value - self.quantile * (z - y) - least, slope - self.quantile, second


class Poisson(NamedTuple):
    """Half the deviance, so that a perfect fit scores zero."""

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        mean = exp(z)
        return y * (log(y) - z) + (mean - y), mean - y, mean

    def steepness(self) -> float:
        return 1.0


class Gamma(NamedTuple):
    def terms(self, y: Lanes, z: Lanes) -> Terms:
        log_excess = log(y) - z
        ratio = exp(log_excess)
        return (ratio - 1.0) - log_excess, 1.0 - ratio, ratio

    def steepness(self) -> float:
        return 1.0


class Tweedie(NamedTuple):
    power: float  # strictly between 1 and 2

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        up = 2.0 - self.power
        down = self.power - 1.0
        rising = exp(up * z)
        falling = y * exp(-down * z)
        at_y = if_less(0.0, y, exp(up * log(y)), 0.0)
        value = (rising - at_y) * (1.0 / up) + (falling - at_y) * (1.0 / down)
        return value, rising - falling, up * rising + down * falling

    def steepness(self) -> float:
        return 1.0


class NegativeBinomial(NamedTuple):
    """The deviance is arranged so that nothing cancels, whichever of y and theta is the larger."""

    theta: float

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        theta = self.theta
        inside = clip(z, -350.0, 350.0)  # beyond, the loss is straight and the products would overflow
        mean = exp(inside)
        share = theta / (mean + theta)
        slope = share * (mean - y)
        of_y = if_less(0.0, y, y * log_ratio(y, mean * (y + theta) / (mean + theta), -slope), 0.0)
        value = of_y + theta * log_ratio(mean + theta, y + theta, mean - y)
        return value + slope * (z - inside), slope, share * share * mean * (y + theta) * (1.0 / theta)

    def steepness(self) -> float:
        return 1.0


class Binomial(NamedTuple):
    """y is a proportion. Half the deviance, which for 0 and 1 is the logistic loss."""

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        odds = exp(-magnitude(z))
        likelier = 1.0 / (1.0 + odds)
        rarer = odds * likelier
        against = if_less(z, 0.0, y, 1.0 - y)  # the share of the outcome that the score makes rarer
        entropy = -(y * log(y) + (1.0 - y) * log1p(-y))
        value = (against * magnitude(z) + log1p(odds)) - entropy
        return value, if_less(z, 0.0, rarer - against, against - rarer), rarer * likelier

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
        k = self.n_classes
        line = work.shape[1]
        top = true = load_like(work, i, y)
        for a in range(1, k):
            z = load_like(work, a * line + i, y)
            top = if_less(top, z, z, top)
            true = if_less(magnitude(y - a), 0.5, z, true)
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


class Hinge(NamedTuple):
    """y is 0 or 1. A row on the margin has the slope of one inside it."""

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        sign = 2.0 * y - 1.0
        shortfall = 1.0 - sign * z
        return if_less(shortfall, 0.0, 0.0, shortfall), if_less(shortfall, 0.0, 0.0, -sign), 0.0 * sign


class RoundedHinge(NamedTuple):
    width: float

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        sign = 2.0 * y - 1.0
        value, slope, second = _rounded_ramp(1.0 - sign * z, self.width)
        return value, -sign * slope, second


class SquaredHinge(NamedTuple):
    """y is 0 or 1."""

    def terms(self, y: Lanes, z: Lanes) -> Terms:
        sign = 2.0 * y - 1.0
        shortfall = 1.0 - sign * z
        error = if_less(shortfall, 0.0, 0.0, shortfall)
        return error * error, -2.0 * sign * error, if_less(shortfall, 0.0, 0.0, 2.0)


class OneAgainstRest(NamedTuple):
    """The sum of a two-class loss over the classes. y is the number of a class."""

    binary: Loss
    n_classes: int

    def n_scores(self) -> int:
        return self.n_classes

    def differentiate(self, y: Lanes, work: Array, i: int) -> Lanes:
        line = work.shape[1]
        total = 0.0 * y
        for a in range(self.n_classes):
            is_own = if_less(magnitude(y - a), 0.5, 1.0, 0.0)
            value, slope, second = terms(self.binary, is_own, load_like(work, a * line + i, y))
            store(work, a * line + i, slope)
            store(work, (self.n_classes + a) * line + i, second)
            total += value
        return total

    def curvature(self, work: Array, i: int, a: int, b: int, like: Lanes) -> Lanes:
        return load_like(work, (self.n_classes + a) * work.shape[1] + i, like) * (1.0 if a == b else 0.0)
