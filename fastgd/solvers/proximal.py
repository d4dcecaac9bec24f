"""The step that minimises a quadratic model under an L1 penalty."""

import numpy as np

from ..kernels.lasso import sweep_coordinates
from ..kernels.simd import Array
from ..linalg.preconditioners import Cholesky, inner


def lasso_step(H: Array, gradient: Array, theta: Array, l1: Array, enough: float) -> tuple[Array, float]:
    """The step d that minimises g·d + dᵀHd/2 + l1·|theta + d|, and how much that gains.

    Coordinate descent finds the non-zeros quickly but crawls on correlated columns, so it takes turns with exact
    solves on those it has found.
    """
    w, slope = theta.copy(), gradient.copy()
    sweeps = max(2, min(50, 50_000_000 // H.size))
    for _ in range(200):
        if (
            sweep_coordinates(H, l1, w, slope, sweeps, enough) <= enough
            and _solve_on_support(H, l1, w, slope) <= enough
        ):
            break
        _solve_on_support(H, l1, w, slope)
    step = w - theta
    change = np.where(w * theta > 0, np.sign(theta) * step, np.abs(w) - np.abs(theta))
    return step, max(-inner(gradient + slope, step) / 2 - inner(l1, change), 0.0)


def _solve_on_support(H: Array, l1: Array, w: Array, slope: Array) -> float:
    """Move towards the minimum for the present signs, dropping each coefficient that reaches zero on the way."""
    gain = 0.0
    for _ in range(max(3, min(50, int(2e9 / (np.count_nonzero(w) + 1) ** 3)))):
        support = ((w != 0) | (l1 == 0)).nonzero()[0]
        if not len(support):
            break
        now, lines = w[support], H[support]
        pull = slope[support] + l1[support] * np.sign(now)
        step = -Cholesky(lines.take(support, axis=1)).solve(pull)
        crossing = ((l1[support] > 0) & (now * (now + step) < 0)).nonzero()[0]
        shares = -now[crossing] / step[crossing]
        if len(crossing):
            step *= shares.min()
            step[crossing[shares.argmin()]] = -now[crossing[shares.argmin()]]
        w[support] += step
        slope += np.einsum("i,ij->j", step, lines)  # see `inner`
        gain -= inner(pull, step) / 2
        if not len(crossing):
            break
    return gain
