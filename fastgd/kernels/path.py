"""Passes that serve many models at once, so that the rows are read once for all of them."""

from .jit import inlined, kernel
from .layouts import Layout, RowMajor, add_gradient, score_block
from .losses import Loss, differentiate, n_scores
from .passes import ALL_AHEAD, HALF_AHEAD, Response, block_length, load_rows
from .prefetching import prefetch
from .simd import LANES, Array, Lanes, element, if_less, lane_sum, load, load_first, multiply_add, splat, store

GROUP = 4  # lines, and rows, that `combine_long_rows` takes at a time
PANEL = 4096  # entries of its output that stay in cache while the rows pass by


@kernel
def model_losses(
    X: Layout, response: Response, loss: Loss, origin: Array, models: Array, first: int, last: int,
    block: Array, work: Array, totals: Array, slopes: Array,
) -> None:  # fmt: skip
    """Add the summed loss of each of `models` (m, k, p + 1) to totals (m,). `work` has 2k + 1 lines.

    Unless it is empty, slopes (m·k, n) takes each row's weighted derivatives.
    """
    y, s, offset = response
    k = n_scores(loss)
    weights = work[2 * k]
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_rows(X, s, start, rows, origin, block, 0, weights, ALL_AHEAD)
        for m in range(len(models)):
            for a in range(k):
                score_block(X, start, rows, block, models[m], a, work)
            value = splat(0.0)
            for i in range(0, rows, LANES):
                weight = load(weights, i)
                for a in range(k):
                    z = load(work, a * work.shape[1] + i)
                    if len(offset):
                        z += load_first(offset, a * offset.shape[1] + start + i, rows - i)
                    store(work, a * work.shape[1] + i, if_less(0.0, weight, z, 0.0))
                target = if_less(0.0, weight, load_first(y, start + i, rows - i), 0.0)
                value += weight * differentiate(loss, target, work, i)
            totals[m] += lane_sum(value)
            for a in range(k if len(slopes) else 0):
                line = (m * k + a) * slopes.shape[1] + start
                for i in range(rows):
                    store(slopes, line + i, element(weights, i) * element(work, a * work.shape[1] + i))


@kernel
def combine_blocks(
    X: Layout, shift: Array, amounts: Array, first: int, last: int, block: Array, work: Array, out: Array
) -> None:
    """out += amounts (m, n) @ [X - shift, 1]. `work` has m + 1 lines."""
    m = len(amounts)
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_rows(X, shift[:0], start, rows, shift, block, 0, work[m], HALF_AHEAD)
        for a in range(m):
            for i in range(0, rows, LANES):
                store(work, a * work.shape[1] + i, load_first(amounts, a * amounts.shape[1] + start + i, rows - i))
            add_gradient(X, start, rows, block, work, a, out)


@inlined
def _four_amounts(amounts: Array, a: int, i: int, last: int) -> tuple[float, float, float, float]:
    """Of line a, for the rows from i; zero where there is no such line or row."""
    count = last - i if a < len(amounts) else 0
    at = a * amounts.shape[1] + i
    return (
        element(amounts, at) if count > 0 else 0.0,
        element(amounts, at + 1) if count > 1 else 0.0,
        element(amounts, at + 2) if count > 2 else 0.0,
        element(amounts, at + 3) if count > 3 else 0.0,
    )


@inlined
def _add_four(d: tuple[float, ...], x: tuple[Lanes, ...], out: Array, at: int) -> None:
    total = multiply_add(d[1], x[1], multiply_add(d[0], x[0], load(out, at)))
    store(out, at, multiply_add(d[3], x[3], multiply_add(d[2], x[2], total)))


@kernel
def combine_long_rows(
    X: RowMajor, shift: Array, amounts: Array, first: int, last: int, low: int, high: int, rows: Array, out: Array
) -> None:
    """out[:, low:high] += amounts[:, first:last] @ (X - shift)[first:last, low:high].

    `out` has whole groups of lines, and `low` is at a whole vector. `rows` (GROUP, PANEL) is scratch.
    """
    lines, width = out.shape
    panel = max(PANEL // lines, 256) & -LANES
    for left in range(low, high, panel):
        count = min(panel, high - left)
        for i in range(first, last, GROUP):
            for r in range(GROUP):
                at = min(i + r, last - 1) * X.stride + left
                for j in range(0, count, LANES):
                    prefetch(X.values, at + GROUP * X.stride + j)
                    x = load_first(X.values, at + j, count - j) - load_first(shift, left + j, count - j)
                    store(rows, GROUP * j + r * LANES, x)
            for a in range(0, lines, GROUP):
                d0, d1 = _four_amounts(amounts, a, i, last), _four_amounts(amounts, a + 1, i, last)
                d2, d3 = _four_amounts(amounts, a + 2, i, last), _four_amounts(amounts, a + 3, i, last)
                for j in range(0, count, LANES):
                    at, place = GROUP * j, a * width + left + j
                    xs = load(rows, at), load(rows, at + LANES), load(rows, at + 2 * LANES), load(rows, at + 3 * LANES)
                    _add_four(d0, xs, out, place)
                    _add_four(d1, xs, out, place + width)
                    _add_four(d2, xs, out, place + 2 * width)
                    _add_four(d3, xs, out, place + 3 * width)
