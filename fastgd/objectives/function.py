"""A user's own function as an objective, with any derivatives that are not given taken by differences."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import real_array
from ..kernels.normal_equations import EPSILON
from ..kernels.passes import GRADIENT
from ..kernels.simd import Array
from ..model.penalty import Penalty
from .base import Objective, Point

type Function = Callable[[Array], ArrayLike]

_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_NEAR = 1e-3  # relative: a minimum is one if f rises this far from it
_MOST_PROBED = 200  # variables
_DECADES = 40  # that a step may grow by, in search of any change in f


class Probe(NamedTuple):
    """What a walk along one variable found."""

    step: float  # to the lowest point, or zero if nothing is lower
    blind: float  # how far f stays level, if it does rise in the end


class FunctionObjective(Objective):
    """The parameters are x / `scale`."""

    def __init__(self, f: Function, grad: Function | None, hess: Function | None, start: Array, scale: Array) -> None:
        self._f, self._grad, self._hess = f, grad, hess
        self.scale = scale
        self.shape = 1, len(start)
        self.free = np.ones(len(start))
        self.penalty = Penalty.uniform(len(start))
        self.epsilon = _SINGLE_EPSILON  # until f returns a value that float32 cannot hold
        self._typical = np.where(start != 0, np.minimum(np.abs(start / scale), 1.0), 1.0)
        self.start = self.evaluate(start / scale)
        self.null = abs(self.start.value) or 1.0

    def rescaled(self, start: Array, scale: Array) -> FunctionObjective:
        return FunctionObjective(self._f, self._grad, self._hess, start, scale)

    def to_user(self, theta: Array) -> Array:
        return (theta * self.scale)[None]

    def from_user(self, parameters: Array) -> Array:
        return parameters.ravel() / self.scale

    def reach(self, theta: Array) -> Array:
        """A natural length for each parameter."""
        return np.maximum(np.abs(theta), self._typical)

    def _call(self, function: Function, name: str, theta: Array, shape: tuple[int, ...]) -> Array:
        try:
            with np.errstate(all="ignore"):
                values = real_array(function(theta * self.scale), f"what {name} returns")
        except OverflowError:
            return np.full(shape, np.inf)
        if values.size != math.prod(shape):
            wanted = f"shape {shape}" if shape else "one number"
            raise ValueError(f"{name} must return {wanted}, not shape {values.shape}")
        return values.astype(float).reshape(shape)

    @np.errstate(over="ignore")
    def exact_value(self, theta: Array) -> float:
        value = float(self._call(self._f, "f", theta, ()))
        if math.isfinite(value) and value != float(np.float32(value)):
            self.epsilon = EPSILON
        return value

    def noise(self, value: float) -> float:
        return max(1e-14, 2 * self.epsilon) * abs(value)

    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        value = self.exact_value(theta)
        gradient = self._gradient(theta, value) if math.isfinite(value) else np.full(len(theta), np.nan)
        return Point(theta, value, gradient, order)

    def _gradient(self, theta: Array, value: float | None = None) -> Array:
        if self._grad is not None:
            return self._call(self._grad, "grad", theta, theta.shape) * self.scale
        value = self.exact_value(theta) if value is None else value
        return np.array([self._slope(theta, j, value) for j in range(len(theta))])

    def _beside(self, theta: Array, j: int, step: float) -> Array:
        moved = theta.copy()
        moved[j] += step
        return moved

    def _difference(self, theta: Array, j: int, step: float, value: float) -> tuple[float, float]:
        """A central difference, and the change in f that it rests on."""
        above, below = self._beside(theta, j, step), self._beside(theta, j, -step)
        rise, fall = self.exact_value(above) - value, value - self.exact_value(below)
        return (rise + fall) / (above[j] - below[j]), abs(rise) + abs(fall)

    @np.errstate(all="ignore")
    def _slope(self, theta: Array, j: int, value: float) -> float:
        """The step shrinks to stay in f's domain, or grows until f's rounding is small beside its change."""
        step = EPSILON ** (1 / 3) * max(abs(theta[j]), self._typical[j])
        slope, change = self._difference(theta, j, step, value)
        if not math.isfinite(slope):
            shorter = (self._difference(theta, j, share * step, value)[0] for share in (1e-3, 1e-6))
            return next(filter(math.isfinite, shorter), math.nan)
        for _ in range(_DECADES):
            if change > self.epsilon ** (2 / 3) * abs(value):
                break
            step *= 10
            longer, change = self._difference(theta, j, step, value)
            if not math.isfinite(longer):
                break
            slope = longer
        else:
            return slope
        if step < 1e-4 * max(abs(theta[j]), self._typical[j]) or not math.isfinite(change):
            return slope
        return (4 * self._difference(theta, j, step / 2, value)[0] - slope) / 3  # Richardson's extrapolation

    @np.errstate(all="ignore")
    def hessian(self, point: Point) -> Array:
        theta = point.theta
        if self._hess is not None:
            return self._call(self._hess, "hess", theta, (len(theta),) * 2) * self.scale * self.scale[:, None]
        lines = []
        for j, step in enumerate(self.epsilon ** (1 / 3 if self._grad else 1 / 4) * self.reach(theta)):
            for shrink in (1.0, 1e-3, 1e-6):
                above, below = self._beside(theta, j, shrink * step), self._beside(theta, j, -shrink * step)
                if np.isfinite(line := (self._gradient(above) - self._gradient(below)) / (above[j] - below[j])).all():
                    break
            lines.append(line)
        return (np.array(lines) + np.transpose(lines)) / 2

    def is_saddle(self, theta: Array) -> bool:
        """Whether f falls on both sides along its most concave direction."""
        reach = self.reach(theta)
        matrix = self.hessian(Point(theta, 0.0, theta)) * reach * reach[:, None]
        if not np.isfinite(matrix).all() or (found := np.linalg.eigh(matrix))[0][0] >= -1e-6 * np.abs(matrix).max():
            return False
        here, step = self.exact_value(theta), 1e-2 * reach * found[1][:, 0]
        return max(self.exact_value(theta + step), self.exact_value(theta - step)) < here - self.noise(here)

    @np.errstate(all="ignore")
    def probe(self, theta: Array) -> dict[int, Probe]:
        """A small gradient may only mean large units, so walk along the variables: of many, the most promising."""
        point, steps = self.evaluate(theta), _NEAR * self.reach(theta)
        variables = np.arange(len(theta))
        if len(theta) > _MOST_PROBED:
            gain = np.abs(point.gradient**2 * steps / (self.evaluate(theta + steps).gradient - point.gradient))
            variables = np.argsort(-gain)[:_MOST_PROBED]
        walks = {j: [self._walk(point, j, side * steps[j]) for side in (1, -1)] for j in variables.tolist()}
        return {j: max(both, key=lambda walk: (abs(walk.step), walk.blind)) for j, both in walks.items()}

    def _walk(self, point: Point, j: int, step: float) -> Probe:
        lowest, best, level = point.value, 0.0, 0.0
        for _ in range(_DECADES):
            value = self.exact_value(self._beside(point.theta, j, step))
            rounding = 4 * self.epsilon * abs(lowest)
            if not value <= lowest + rounding:
                return Probe(best, level)
            if value < lowest - rounding:
                lowest, best = value, step
            level = abs(step)
            step *= 10
        return Probe(best, 0.0)
