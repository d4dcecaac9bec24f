"""The length of a step along a direction (Nocedal and Wright, 2006, chapter 3; Hager and Zhang, 2005)."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Objective, Point

EXACT = 1e-10
_SUFFICIENT = 1e-4
_CAREFUL = 0.1  # flatness
_CAREFUL_TRIALS = 20
_MOST_TRIALS = 60  # after which the caller hears that nothing is lower, or gets the lowest


class _Trial(NamedTuple):
    step: float
    slope: float


@np.errstate(all="ignore")
def search(
    objective: Objective, start: Point, direction: Array, slope: float, step: float, flatness: float,
    order: int, is_proximal: bool, patience: int = 3,
) -> tuple[Point, float] | None:  # fmt: skip
    """A lower point and the step to it, where the slope has shrunk by `flatness` (the strong Wolfe conditions).

    Once rounding hides the change in value, the slopes decide. A coefficient stops at a kink, unless the direction
    `is_proximal` and so already allows for it; such a step is at most 1. With kinks no point may be flat, so the
    lowest will do after `patience` trials. None if nothing is lower.
    """
    noise, has_kinks = objective.noise(start.value), objective.penalty.has_kinks
    previous = low = _Trial(0.0, slope)
    high = _Trial(math.inf, math.nan)
    best = None
    for trial in range(_MOST_TRIALS):
        point, here = _probe(objective, start, direction, step, order, is_proximal)
        if objective.is_quadratic and not has_kinks:
            if objective.is_flat_along(direction, (here - slope) / step) and abs(step * slope) <= noise:
                return None  # rounding in the gradient would lead ever farther along an aliased direction
            if here > slope and (share := slope / (slope - here)) < 4:
                return _interpolate(start, point, share, step * slope), share * step
        rise = point.value - start.value
        has_fallen = rise <= _SUFFICIENT * step * slope or (rise <= noise and here <= -0.8 * slope)
        is_lower = has_fallen and math.isfinite(here)
        if is_lower and (best is None or point.value <= best[0].value + noise):
            best = point, step
            if abs(here) <= -flatness * slope or (is_proximal and trial == 0) or (has_kinks and trial > patience):
                break
        if is_lower and here < 0:
            previous, low = low, _Trial(step, here)
        else:
            high = _Trial(step, here)
        if high.step == math.inf:
            step = _farther(previous, low, 1e6 if objective.is_quadratic else 10) if trial < 4 else 10 * low.step
        elif high.step - low.step <= 1e-13 * high.step:
            break
        else:
            step = _between(low, high, is_lower, by_secant=trial % 4 < 3)  # now and then not, in case it creeps
    return best


def search_proximal(
    objective: Objective, start: Point, direction: Array, slope: float, order: int
) -> tuple[Point, float] | None:
    """For a proximal Newton step. Where rows lie on a straight part of the loss, the model is far off either way.

    A step that is too long is cut back with care, and one that leaves the slope as it was goes on along its face.
    """
    found = search(objective, start, direction, slope, 1.0, _CAREFUL, order, True, _CAREFUL_TRIALS)
    if found is None or found[1] < 1:
        return found
    point = found[0]
    onward = np.where(objective.penalty.is_at_kink(point.theta), 0.0, direction)
    left = inner(objective.violation(point), onward)
    if not left < 0.9 * slope:
        return found
    return search(objective, point, onward, left, 1.0, _CAREFUL, order, False, _CAREFUL_TRIALS) or found


def _probe(
    objective: Objective, start: Point, direction: Array, step: float, order: int, is_proximal: bool
) -> tuple[Point, float]:
    """The point at this step, and the slope with which the line arrives there."""
    penalty, theta = objective.penalty, start.theta + step * direction
    if is_proximal:
        theta = penalty.project(theta)
    elif penalty.has_kinks:
        stopped = np.clip(theta, *penalty.face(start.theta))
        direction = np.where(stopped == theta, direction, 0.0)
        theta = stopped
    point = objective.evaluate(theta, order)
    gradient = point.gradient + penalty.l1 * np.sign(theta) if penalty.has_l1 else point.gradient
    return point, inner(gradient, direction)


def _farther(previous: _Trial, low: _Trial, most: float) -> float:
    reach = math.inf
    if low.slope > previous.slope:
        reach = (low.step - previous.step) * low.slope / (previous.slope - low.slope)
    return low.step + min(reach, most * low.step)


def _between(low: _Trial, high: _Trial, last_was_lower: bool, by_secant: bool) -> float:
    if by_secant and high.slope > 0:
        margin = 0.0 if last_was_lower else 0.1
        share = min(max(low.slope / (low.slope - high.slope), margin), 1 - margin)
    else:
        share = 0.5 if low.step else 0.1
    return low.step + share * (high.step - low.step)


def _interpolate(start: Point, trial: Point, share: float, first_order: float) -> Point:
    """A quadratic's gradient is linear along the line, so its minimum costs no second evaluation."""
    theta = start.theta + share * (trial.theta - start.theta)
    gradient = start.gradient + share * (trial.gradient - start.gradient)
    if share > 0.1:  # worked back from the trial's value, so that errors do not add up over the steps
        value = trial.value + first_order * (1 - share) ** 2 / (2 * share)
    else:
        value = start.value + share * first_order / 2
    return Point(theta, max(value, 0.0), gradient, trial.order, trial.second)
