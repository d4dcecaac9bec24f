"""The step that minimises a quadratic model under an L1 penalty and bounds."""

import numpy as np

from ..kernels.lasso import sweep_coordinates
from ..kernels.simd import Array
from ..linalg.preconditioners import Cholesky, inner
from ..model.penalty import Penalty
from ..objectives.base import Point

_MOST_ROUNDS = 200


def proximal_step(H: Array, point: Point, penalty: Penalty, enough: float) -> tuple[Array, float]:
    """The step d that minimises g·d + dᵀHd/2 + l1·|theta + d| within the bounds, and how much that gains.

    Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds the free coefficients quickly but crawls on
    correlated columns, so it takes turns with exact solves on those (Lee, Battle, Raina and Ng, 2006).
    """
    theta, l1 = point.theta, penalty.l1
    w, slope = theta.copy(), point.gradient.copy()
    sweeps = max(2, min(50, 50_000_000 // H.size))
    for _ in range(_MOST_ROUNDS):
        by_coordinates = sweep_coordinates(H, l1, penalty.lower, penalty.upper, w, slope, sweeps, enough)
        if max(by_coordinates, _solve_on_face(H, penalty, w, slope)) <= enough:
            break
    step = w - theta
    change = np.where(w * theta > 0, np.sign(theta) * step, np.abs(w) - np.abs(theta))
    return step, max(-inner(point.gradient + slope, step) / 2 - inner(l1, change), 0.0)


def _solve_on_face(H: Array, penalty: Penalty, w: Array, slope: Array) -> float:
    """Move towards the minimum on the present face, fixing each coefficient that meets a kink on the way."""
    gain = 0.0
    for _ in range(max(3, min(50, int(2e9 / (np.count_nonzero(w) + 1) ** 3)))):
        free = (~penalty.is_at_kink(w)).nonzero()[0]
        if not len(free):
            break
        now, lines = w[free], H[free]
        pull = slope[free] + penalty.l1[free] * np.sign(now)
        step = -Cholesky(lines.take(free, axis=1)).solve(pull)
        low, high = penalty.face(w)
        end = np.clip(now + step, low[free], high[free])
        blocked = (end != now + step).nonzero()[0]
        if len(blocked):
            shares = (end[blocked] - now[blocked]) / step[blocked]
            step *= shares.min()
            first = blocked[shares.argmin()]
            end = np.where(np.arange(len(free)) == first, end, now + step)
        w[free] = end
        slope += np.einsum("i,ij->j", end - now, lines)  # see `inner`
        gain -= inner(pull, step) / 2
        if not len(blocked):
            break
    return gain
