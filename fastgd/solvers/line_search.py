"""The length of a step along a direction."""

import math

import numpy as np

from ..kernels.passes import GRADIENT
from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from ..objectives.base import Objective, Point

EXACT = 1e-10
_SUFFICIENT = 1e-4
_MOST_TRIALS = 60


@np.errstate(all="ignore")
def search(
    objective: Objective, start: Point, direction: Array, slope: float, step: float, flatness: float,
    order: int = GRADIENT, crosses_zero: bool = False,
) -> tuple[Point, float] | None:  # fmt: skip
    """A lower point and the step to it, where the slope has shrunk by `flatness` (the strong Wolfe conditions).

    Once rounding hides the change in value, the slopes decide. Under L1 a coefficient stops at zero, unless the
    direction already allows for its crossing (`crosses_zero`); such a step is at most 1. None if nothing is lower.
    """
    noise = objective.noise(start.value)
    low, low_slope, high, high_slope, best = 0.0, slope, math.inf, math.nan, None
    for trial in range(_MOST_TRIALS):
        theta, moving = start.theta + step * direction, direction
        if objective.l1 and not crosses_zero:
            stopped = (theta * start.theta < 0) & (objective.penalised > 0)
            theta, moving = np.where(stopped, 0.0, theta), np.where(stopped, 0.0, direction)
        point = objective.evaluate(theta, order)
        here = inner(point.gradient, moving)
        if objective.l1:
            here += objective.l1 * inner(np.sign(theta) * objective.penalised, moving)
        if objective.is_quadratic and not objective.l1 and here > slope and (share := slope / (slope - here)) < 4:
            return _interpolate(start, point, share, step * slope), share * step
        rise = point.value - start.value
        is_lower = math.isfinite(here) and (
            rise <= _SUFFICIENT * step * slope or (rise <= noise and here <= -0.8 * slope)
        )
        if is_lower and (best is None or point.value <= best[0].value + noise):
            best = point, step
            if abs(here) <= -flatness * slope or crosses_zero or (objective.l1 and trial > 3):
                break
        if is_lower and here < 0:
            previous, previous_slope, low, low_slope = low, low_slope, step, here
        else:
            high, high_slope = step, here
        if high == math.inf:
            reach = (
                (low - previous) * low_slope / (previous_slope - low_slope) if low_slope > previous_slope else math.inf
            )
            step = low + min(reach, (1e6 if objective.is_quadratic else 10) * low) if trial < 4 else 10 * low
        elif high - low <= 1e-13 * high:
            break
        elif high_slope > 0 and trial % 4 < 3:  # the secant, with a bisection now and then in case it creeps
            least = 0.1 if not is_lower else 0.0
            step = low + (high - low) * min(max(low_slope / (low_slope - high_slope), least), 0.9 if least else 1.0)
        else:
            step = low + (high - low) * (0.5 if low else 0.1)
    return best


def _interpolate(start: Point, trial: Point, share: float, first_order: float) -> Point:
    """A quadratic's gradient is linear along the line, so its minimum costs no second evaluation."""
    theta = start.theta + share * (trial.theta - start.theta)
    gradient = start.gradient + share * (trial.gradient - start.gradient)
    # Worked back from the trial's value, so that errors do not add up over the steps.
    value = (
        trial.value + first_order * (1 - share) ** 2 / (2 * share)
        if share > 0.1
        else start.value + share * first_order / 2
    )
    return Point(theta, max(value, 0.0), gradient, trial.order, trial.second)
