"""Passes that serve many models at once, so that the rows are read once for all of them."""

from .jit import kernel
from .layouts import Layout, RowMajor, add_gradient, score_block
from .losses import Loss, differentiate, n_scores
from .passes import ALL_AHEAD, HALF_AHEAD, Response, block_length, load_rows
from .prefetching import prefetch
from .simd import LANES, Array, element, if_less, lane_sum, load, load_first, multiply_add, splat, store

GROUP = 8  # lines that `combine_long_rows` takes at a time
BAND = 24  # rows that it reads side by side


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


@kernel
def combine_long_rows(
    X: RowMajor, shift: Array, amounts: Array, first: int, last: int, band: Array, out: Array
) -> None:
    """out += amounts (m, n) @ (X - shift), reading the rows where they lie.

    `out` has whole groups of lines and whole vectors of columns. `band` starts as zeros, (BAND, len(out)).
    """
    lines, width = out.shape
    for start in range(first, last, len(band)):
        rows = len(band) if start + len(band) < last else last - start
        for i in range(rows):
            for a in range(len(amounts)):
                band[i, a] = amounts[a, start + i]
        for j in range(0, X.p, LANES):
            centre = load_first(shift, j, X.p - j)
            for a in range(0, lines, GROUP):
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
                for i in range(rows):
                    place, at = (start + i) * X.stride + j, i * lines + a
                    prefetch(X.values, place + 4 * LANES)
                    x = load_first(X.values, place, X.p - j) - centre
                    s0, s1 = multiply_add(element(band, at), x, s0), multiply_add(element(band, at + 1), x, s1)
                    s2, s3 = multiply_add(element(band, at + 2), x, s2), multiply_add(element(band, at + 3), x, s3)
                    s4, s5 = multiply_add(element(band, at + 4), x, s4), multiply_add(element(band, at + 5), x, s5)
                    s6, s7 = multiply_add(element(band, at + 6), x, s6), multiply_add(element(band, at + 7), x, s7)
                at = a * width + j
                for total in (s0, s1, s2, s3, s4, s5, s6, s7):
                    store(out, at, load(out, at) + total)
                    at += width
