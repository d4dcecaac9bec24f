"""The negative binomial's log-likelihood as a function of its size, theta (Lawless, 1987)."""

from .elementary import digamma_less_log, exp, log_ratio
from .jit import kernel
from .simd import LANES, Array, clip, if_less, lane_sum, load_first, splat


@kernel
def add_theta_sums(y: Array, scores: Array, weights: Array, theta: float, first: int, last: int, out: Array) -> None:
    """out (4,) += the first and second derivatives in theta, then the sums of (y - mean)² - y and of mean²."""
    base, base_slope = digamma_less_log(splat(theta))
    slope = second = excess = squares = splat(0.0)
    for i in range(first, last, LANES):
        weight = load_first(weights, i, last - i)
        count = if_less(0.0, weight, load_first(y, i, last - i), 0.0)  # a dropped row may hold anything
        mean = exp(clip(if_less(0.0, weight, load_first(scores, i, last - i), 0.0), -350.0, 350.0))
        error = count - mean
        relative = error / (mean + theta)
        own, own_slope = digamma_less_log(count + theta)
        slope += weight * ((own - base) + (log_ratio(count + theta, mean + theta, error) - relative))
        second += weight * ((own_slope - base_slope) + relative * relative / (count + theta))
        excess += weight * (error * error - count)
        squares += weight * mean * mean
    out[0] += lane_sum(slope)
    out[1] += lane_sum(second)
    out[2] += lane_sum(excess)
    out[3] += lane_sum(squares)
