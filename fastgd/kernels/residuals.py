"""Least-squares residuals and gradients in double-double arithmetic, for iterative refinement."""

from .jit import inlined, kernel
from .layouts import Layout
from .passes import ALL_AHEAD, block_length, load_rows
from .simd import LANES, Array, Lanes, fused_multiply_add, load, load_first, multiply_add, splat, store


def two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum, and exactly what the rounding lost."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


_two_sum = inlined(two_sum)


@inlined
def _add_product(high: Lanes, low: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    product = a * b
    high, lost = _two_sum(high, product)
    return high, low + (lost + fused_multiply_add(a, b, -product))


@kernel
def residual_sums(
    X: Layout, Y: Array, s: Array, origin: Array, theta: Array, first: int, last: int,
    block: Array, work: Array, lanes: Array,
) -> None:  # fmt: skip
    """For r = Y - [X, 1] @ theta.T, add s·r·[X, 1, r] into lanes (targets, p + 2, 2·LANES), high parts first.

    `origin` is zeros (p,), since a shift would round the data. `work` has three lines.
    """
    line = block.shape[1]
    for start in range(first, last, line - LANES):
        rows = block_length(block, start, last)
        load_rows(X, s, start, rows, origin, block, 0, work[2], ALL_AHEAD)
        for a in range(len(Y)):
            for i in range(0, rows, LANES):
                high, low = load_first(Y, a * Y.shape[1] + start + i, rows - i), splat(0.0)
                for j in range(X.p + 1):
                    high, low = _add_product(high, low, load(block, j * line + i), splat(-theta[a, j]))
                high, low = _two_sum(high, low)
                store(block, (X.p + 1) * line + i, high)
                weight = load(work, 2 * line + i)
                high, low = _add_product(splat(0.0), low * weight, high, weight)
                store(work, i, high)
                store(work, line + i, low)
            for j in range(X.p + 2):
                at = (a * (X.p + 2) + j) * 2 * LANES
                high, low = load(lanes, at), load(lanes, at + LANES)
                for i in range(0, rows, LANES):
                    x = load(block, j * line + i)
                    high, low = _add_product(high, multiply_add(x, load(work, line + i), low), x, load(work, i))
                store(lanes, at, high)
                store(lanes, at + LANES, low)


@kernel
def gather_lanes(lanes: Array, shift: Array, out: Array) -> None:
    """Sum the lanes into out (2, targets, p + 2), high then low, with X's sums taken about `shift`."""
    p = lanes.shape[1] - 2
    for a in range(len(lanes)):
        for j in range(p + 1, -1, -1):
            high = low = 0.0
            for lane in range(2 * LANES):
                high, lost = _two_sum(high, lanes[a, j, lane])
                low += lost
            if j < p:
                high, low = _add_product(high, low - shift[j] * out[1, a, p], -shift[j], out[0, a, p])
            out[0, a, j], out[1, a, j] = high, low
