"""Passes for the meat of a sandwich covariance, for losses of one score.

A row's gradient is [x - shift, 1] times its weight and the slope of its loss. `work` has four lines.
"""

from .jit import inlined, kernel
from .layouts import Layout, add_products, add_row, score_block
from .losses import Loss, differentiate
from .passes import ALL_AHEAD, NONE_AHEAD, Response, block_length, load_rows
from .simd import LANES, Array, element, if_less, load, load_first, multiply_add, store
from .tiles import transpose_tile


@inlined
def _load_slopes(
    X: Layout, response: Response, loss: Loss, shift: Array, theta: Array, start: int, rows: int,
    block: Array, work: Array, halves: int,
) -> None:  # fmt: skip
    """Fill a block, work[0] with the slopes and work[2] with the weights."""
    y, s, offset = response
    weights = work[2]
    load_rows(X, s, start, rows, shift, block, 0, weights, halves)
    for a in range(len(theta)):
        score_block(X, start, rows, block, theta, a, work)
    for i in range(0, rows, LANES):
        weight, score = load(weights, i), load(work, i)
        if len(offset):
            score += load_first(offset, start + i, rows - i)
        store(work, i, if_less(0.0, weight, score, 0.0))  # a dropped row may hold anything
        differentiate(loss, if_less(0.0, weight, load_first(y, start + i, rows - i) - shift[X.p], 0.0), work, i)


@kernel
def gradient_products(
    X: Layout, response: Response, loss: Loss, shift: Array, theta: Array, first: int, last: int,
    are_frequencies: bool, block: Array, work: Array, G: Array,
) -> None:  # fmt: skip
    """Upper triangle of G += the outer product of each row's gradient. A frequency is that many rows of weight one."""
    weights, h = work[2], work[3]
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        _load_slopes(X, response, loss, shift, theta, start, rows, block, work, NONE_AHEAD)
        for i in range(0, rows, LANES):
            slope = load(work, i)
            weighted = load(weights, i) * slope
            store(h, i, weighted * (slope if are_frequencies else weighted))
        add_products(X, start, rows, block, X.p + 1, h, len(h) > 0, block, G)


@kernel
def cluster_gradients(
    X: Layout, response: Response, loss: Loss, shift: Array, theta: Array, first: int, last: int,
    codes: Array, block: Array, work: Array, zeros: Array, turned: Array, totals: Array, sizes: Array,
) -> None:  # fmt: skip
    """totals[code] += each row's gradient, and sizes[code] += its weight, for a dense layout.

    `totals` is as wide as `turned`, which holds LANES rows padded to whole vectors; `zeros` is one vector.
    """
    line, width = block.shape[1], turned.shape[1]
    for start in range(first, last, line - LANES):
        rows = block_length(block, start, last)
        _load_slopes(X, response, loss, shift, theta, start, rows, block, work, ALL_AHEAD)
        for i in range(0, rows, LANES):
            for j in range(0, X.p + 1, LANES):
                transpose_tile(block, j * line + i, line, X.p + 1 - j, LANES, zeros, turned, 0, j)
            for r in range(LANES if i + LANES < rows else rows - i):
                code = element(codes, start + i + r)
                weight = element(work, 2 * work.shape[1] + i + r)
                weighted = weight * element(work, i + r)
                store(sizes, code, element(sizes, code) + weight)
                for j in range(0, width, LANES):
                    at = code * width + j
                    store(totals, at, multiply_add(weighted, load(turned, r * width + j), load(totals, at)))


@kernel
def add_rows_by_code(X: Layout, amounts: Array, codes: Array, first: int, last: int, totals: Array) -> None:
    """totals[code] += [x, 1] times the row's amount, for a sparse layout with row operations."""
    for i in range(first, last):
        add_row(X, i, amounts[i], totals, codes[i] * totals.shape[1])
        totals[codes[i], X.p] += amounts[i]
