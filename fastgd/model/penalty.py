"""The elastic net, with a strength and bounds for each coefficient."""

import functools
from dataclasses import dataclass

import numpy as np

lazy from ..kernels.simd import Array


@dataclass(frozen=True, eq=False)
class Penalty:
    """sum(l1·|w| + l2/2·w²), subject to lower <= w <= upper. Each field has an entry for each coefficient.

    It is smooth but for *kinks*: zero under L1, and the bounds. The arrays are shared, and must not be written to.
    """

    l1: Array
    l2: Array
    lower: Array
    upper: Array

    @staticmethod
    def uniform(p: int, l1: float = 0.0, l2: float = 0.0) -> Penalty:
        return _uniform(p, l1, l2) if p <= 1000 else _uniform.__wrapped__(p, l1, l2)

    @functools.cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @functools.cached_property
    def has_l2(self) -> bool:
        return bool(self.l2.any())

    @functools.cached_property
    def has_bounds(self) -> bool:
        return bool(np.isfinite(self.lower).any() or np.isfinite(self.upper).any())

    @functools.cached_property
    def has_kinks(self) -> bool:
        return self.has_l1 or self.has_bounds

    @functools.cached_property
    def is_absent(self) -> bool:
        return not (self.has_l2 or self.has_kinks)

    @functools.cached_property
    def ridge(self) -> float | None:
        """The L2 strength, if all the coefficients share it. Rotating the columns then leaves the L2 part as it is."""
        first = float(self.l2[0]) if len(self.l2) else 0.0
        return first if (self.l2 == first).all() else None

    @functools.cached_property
    def unpenalised(self) -> Array:
        """Which coefficients nothing holds back."""
        return (self.l1 == 0) & (self.l2 == 0) & np.isinf(self.lower) & np.isinf(self.upper)

    def select(self, columns: Array) -> Penalty:
        return Penalty(self.l1[columns], self.l2[columns], self.lower[columns], self.upper[columns])

    def scaled(self, factor: float) -> Penalty:
        """At `factor` times the strength, within the same bounds."""
        return Penalty(factor * self.l1, factor * self.l2, self.lower, self.upper)

    def on_parameters(self, k: int) -> Penalty:
        """For k rows of coefficients laid end to end, each followed by a free intercept."""
        if k not in self._on_parameters:
            lines = np.empty((4, k, len(self.l1) + 1))
            lines[:, :, -1] = [[0.0], [0.0], [-np.inf], [np.inf]]
            for line, values in zip(lines, (self.l1, self.l2, self.lower, self.upper)):
                line[:, :-1] = values
            self._on_parameters[k] = Penalty(*lines.reshape(4, -1))
        return self._on_parameters[k]

    @functools.cached_property
    def _on_parameters(self) -> dict[int, Penalty]:
        return {}

    def value(self, w: Array) -> float:
        """By einsum, since BLAS would start its threads, and they go on spinning through the next pass."""
        ridge = np.einsum("i,i,i", self.l2, w, w) / 2 if self.has_l2 else 0.0
        return float(ridge + (np.einsum("i,i", self.l1, np.abs(w)) if self.has_l1 else 0.0))

    def values(self, lines: Array) -> Array:
        """`value` along the last axis."""
        ridge = np.einsum("...i,...i,i->...", lines, lines, self.l2) / 2 if self.has_l2 else np.zeros(lines.shape[:-1])
        return ridge + np.einsum("...i,i->...", np.abs(lines), self.l1) if self.has_l1 else ridge

    def project(self, w: Array) -> Array:
        return np.clip(w, self.lower, self.upper) if self.has_bounds else w

    def violation(self, w: Array, gradient: Array) -> Array:
        """The subgradient nearest to zero, given the gradient of all that is smooth. It vanishes at the optimum."""
        if not self.has_kinks:
            return gradient
        leftwards = gradient + np.where(w > 0, self.l1, -self.l1)
        rightwards = gradient + np.where(w < 0, -self.l1, self.l1)
        if self.has_bounds:
            leftwards[w <= self.lower] = -np.inf
            rightwards[w >= self.upper] = np.inf
        return np.minimum(np.maximum(leftwards, 0.0), rightwards)

    def pull(self, gradient: Array) -> Array:
        """How hard a gradient (..., p) draws each coefficient from zero, in a direction that the bounds allow."""
        if not self.has_bounds:
            return np.abs(gradient)
        return np.maximum(np.where(self.lower < 0, gradient, -1e100), np.where(self.upper > 0, -gradient, -1e100))

    def is_at_kink(self, w: Array) -> Array:
        at_zero = (w == 0) & (self.l1 > 0)
        return at_zero | (w <= self.lower) | (w >= self.upper) if self.has_bounds else at_zero

    def face(self, w: Array) -> tuple[Array, Array]:
        """How far down and up each coefficient can go before it meets its next kink."""
        low = np.where((w > 0) & (self.l1 > 0), np.maximum(self.lower, 0.0), self.lower)
        high = np.where((w < 0) & (self.l1 > 0), np.minimum(self.upper, 0.0), self.upper)
        return low, high


@functools.lru_cache(16)
def _uniform(p: int, l1: float, l2: float) -> Penalty:
    """Kept, since building one takes a tenth of a small fit's time."""
    return Penalty(*(np.full(p, value, float) for value in (l1, l2, -np.inf, np.inf)))
