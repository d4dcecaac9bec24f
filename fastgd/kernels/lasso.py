"""Coordinate descent on a quadratic with an L1 penalty and bounds."""

from .jit import inlined, kernel
from .normal_equations import add_multiple
from .simd import Array, Lanes, clip


@inlined
def soft_threshold(w: Lanes, threshold: Lanes) -> Lanes:
    return w - clip(w, -threshold, threshold)


@kernel
def sweep_coordinates(
    H: Array, l1: Array, lower: Array, upper: Array, w: Array, gradient: Array, sweeps: int, enough: float
) -> float:
    """Minimise along each coordinate in turn, keeping `gradient` current; returns the last sweep's gain."""
    size, gain = len(w), 0.0
    for _ in range(sweeps):
        gain = 0.0
        for j in range(size):
            moved = clip(soft_threshold(w[j] - gradient[j] / H[j, j], l1[j] / H[j, j]), lower[j], upper[j])
            if moved != w[j]:
                add_multiple(moved - w[j], H, j * size, gradient, 0, size)
                gain += 0.5 * H[j, j] * (moved - w[j]) ** 2
                w[j] = moved
        if gain <= enough:
            break
    return gain
