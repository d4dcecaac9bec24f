"""Full passes over the rows [first, last), each adding into its outputs.

Y and s are a `Response`'s targets and weights. Scratch arrays come from `scratch`.
"""

from typing import NamedTuple

import numpy as np

from .blocks import ROW_MULTIPLE, add_line_products
from .jit import inlined, kernel
from .layouts import Layout, add_gradient, add_products, add_squares, column_of, held, load_block, score_block
from .losses import Loss, curvature, differentiate, n_scores
from .prefetching import prefetch
from .simd import LANES, Array, aligned_zeros, element, if_less, lane_sum, load, load_first, padded, splat, store
from .tiles import SIDE, STRIP

VALUE, GRADIENT, DIAGONAL, BLOCKS, HESSIAN = range(-1, 4)  # how much a pass takes
NONE_AHEAD, HALF_AHEAD, ALL_AHEAD = np.arange(3)  # see `load_block`; as literals, each would compile anew
_LANE_NUMBERS = np.arange(float(LANES))


class Response(NamedTuple):
    """What each row has besides its columns."""

    Y: Array  # (targets, n); class numbers for labels
    weights: Array  # (n,), or empty
    offset: Array  # (scores, n), or empty. A loss of the residual has it taken off Y instead

    def of_target(self, target: int) -> Response:
        return self if len(self.Y) == 1 else Response(self.Y[target : target + 1], self.weights, self.offset)


def block_rows(n_lines: int, order: int, by_columns: bool = False) -> int:
    """Small blocks stay in L1. Columns are best read in long runs, and a wide Gram matrix visited seldom."""
    if order >= BLOCKS:
        return 256 if n_lines > 320 else 64 if 6 < n_lines < 16 else 128
    if by_columns:
        return 128 if n_lines < 40 else 256 if n_lines < 2000 else max(32, ROW_MULTIPLE)
    return 128 if n_lines < 8 else 64 if n_lines < 28 else max(32, ROW_MULTIPLE)


def squares_width(m: int) -> int:
    return padded(m)


def scratch(n_lines: int, rows: int) -> Array:
    """Lines with room for whole tiles, spaced by an extra vector so that they do not share cache sets."""
    return aligned_zeros(n_lines + max(LANES, STRIP), rows + LANES)


def product_width(m: int) -> int:
    return padded(m, SIDE)


@inlined
def block_length(block: Array, start: int, last: int) -> int:
    capacity = block.shape[1] - LANES
    return capacity if start + capacity < last else last - start


@inlined
def load_rows(
    X: Layout, s: Array, start: int, rows: int, shift: Array, block: Array, n_targets: int, h: Array, halves: int
) -> None:
    """Fill a block but for its targets, and h with the weights, which are zero past the last row."""
    load_block(X, start, rows, shift, block, halves)
    for i in range(0, rows, LANES):
        store(block, (held(X) + n_targets) * block.shape[1] + i, splat(1.0))
        if len(s):
            prefetch(s, start + i + 2 * rows)
            store(h, i, load_first(s, start + i, rows - i))
        else:
            store(h, i, if_less(load(_LANE_NUMBERS, 0), rows - i, 1.0, 0.0))


@inlined
def load_with_targets(
    X: Layout, Y: Array, s: Array, start: int, rows: int, shift: Array, block: Array, h: Array, halves: int
) -> None:
    load_rows(X, s, start, rows, shift, block, len(Y), h, halves)
    for a in range(len(Y)):
        for i in range(0, rows, LANES):
            at = a * Y.shape[1] + start + i
            prefetch(Y, at + 2 * rows)
            store(block, (held(X) + a) * block.shape[1] + i, load_first(Y, at, rows - i) - shift[X.p + a])


@kernel
def leading_mean(X: Layout, Y: Array, s: Array, first: int, last: int, block: Array, h: Array, shift: Array) -> None:
    """Turn shift (p + targets,) from zeros into the mean of one block: exactly so for a constant column."""
    rows = block_length(block, first, last)
    load_with_targets(X, Y, s, first, rows, shift, block, h, NONE_AHEAD)
    total, anchor = 0.0, 0
    for i in range(rows):
        total += element(h, i)
        anchor = i if element(h, i) > 0 else anchor
    for j in range(held(X) + len(Y) if total > 0 else 0):
        origin, deviation = block[j, anchor], splat(0.0)
        for i in range(0, rows, LANES):
            deviation += load(h, i) * (load(block, j * block.shape[1] + i) - origin)
        shift[column_of(X, j)] = origin + lane_sum(deviation) / total


@kernel
def product_sums(
    X: Layout, Y: Array, s: Array, shift: Array, first: int, last: int, block: Array, h: Array, G: Array
) -> None:
    """Upper triangle of G += Zᵀ·diag(s)·Z for Z = [X - shift, Y - shift, 1]."""
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_with_targets(X, Y, s, start, rows, shift, block, h, NONE_AHEAD)
        add_products(X, start, rows, block, len(shift) + 1, h, len(s) > 0 or rows % LANES != 0, block, G)


@kernel
def square_sums(
    X: Layout, Y: Array, s: Array, shift: Array, first: int, last: int, block: Array, h: Array, out: Array
) -> None:
    """As `product_sums`, but out (2, m) takes only the last column and the diagonal."""
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_with_targets(X, Y, s, start, rows, shift, block, h, ALL_AHEAD)
        add_squares(X, start, rows, block, len(shift) + 1, h, out)


@kernel
def loss_sums(
    X: Layout, response: Response, loss: Loss, shift: Array, theta: Array, first: int, last: int,
    order: int, block: Array, scaled: Array, work: Array, gradient: Array, second: Array,
) -> float:  # fmt: skip
    """Return the summed loss of the first target less shift[p] at theta (k, p + 1), and add up its derivatives.

    `second` takes a (2, p + 1) for each score under DIAGONAL, a triangle for each under BLOCKS, and one for each
    pair under HESSIAN. `work` has 2k + 2 lines. With one score, `scaled` may be `block`.
    """
    y, s, offset = response
    k, total = n_scores(loss), 0.0
    halves = NONE_AHEAD if order >= BLOCKS else ALL_AHEAD if order == VALUE else HALF_AHEAD
    weights, h = work[2 * k], work[2 * k + 1]
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_rows(X, s, start, rows, shift, block, 0, weights, halves)
        for a in range(k):
            score_block(X, start, rows, block, theta, a, work)
            for i in range(0, rows if len(offset) else 0, LANES):
                at = a * work.shape[1] + i
                store(work, at, load(work, at) + load_first(offset, a * offset.shape[1] + start + i, rows - i))
        value = splat(0.0)
        for i in range(0, rows, LANES):
            prefetch(y, start + i + 2 * rows)
            weight = load(weights, i)
            for a in range(k):  # a dropped row may hold anything
                store(work, a * work.shape[1] + i, if_less(0.0, weight, load(work, a * work.shape[1] + i), 0.0))
            target = if_less(0.0, weight, load_first(y, start + i, rows - i) - shift[X.p], 0.0)
            value += weight * differentiate(loss, target, work, i)
            for a in range(k):
                store(work, a * work.shape[1] + i, weight * load(work, a * work.shape[1] + i))
        total += lane_sum(value)
        for a in range(k if order != VALUE else 0):
            add_gradient(X, start, rows, block, work, a, gradient)
        pair = 0
        for a in range(k if order > GRADIENT else 0):
            for b in range(a, k if order == HESSIAN else a + 1):
                for i in range(0, rows, LANES):
                    weight = load(weights, i)
                    store(h, i, weight * curvature(loss, work, i, a, b, weight))
                if order >= BLOCKS:
                    add_products(X, start, rows, block, X.p + 1, h, True, scaled, second[pair])
                else:
                    add_squares(X, start, rows, block, X.p + 1, h, second[pair])
                pair += 1
    return total


@kernel
def write_curvatures(loss: Loss, y: Array, work: Array, out: Array) -> None:
    """out (k, n) = each row's second derivative in each of its scores, which are work[:k]; `work` is (2k, n)."""
    whole = len(y) & -LANES
    for i in range(0, whole, LANES):
        target = load(y, i)
        differentiate(loss, target, work, i)
        for a in range(len(out)):
            store(out, a * out.shape[1] + i, curvature(loss, work, i, a, a, target))
    for i in range(whole, len(y)):
        differentiate(loss, y[i], work, i)
        for a in range(len(out)):
            out[a, i] = curvature(loss, work, i, a, a, 0.0)


@kernel
def write_newton_weights(
    X: Layout, response: Response, loss: Loss, shift: Array, theta: Array, least: float, first: int, last: int,
    block: Array, work: Array, out: Array,
) -> None:  # fmt: skip
    """out (k, n) = each row's weight times its second derivative in each score plus `least`. See `loss_sums`."""
    y, s, offset = response
    k = n_scores(loss)
    weights, h = work[2 * k], work[2 * k + 1]
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_rows(X, s, start, rows, shift, block, 0, weights, ALL_AHEAD)
        for a in range(k):
            score_block(X, start, rows, block, theta, a, work)
            for i in range(rows if len(offset) else 0):
                work[a, i] += offset[a, start + i]
        for i in range(0, rows, LANES):
            differentiate(loss, load_first(y, start + i, rows - i) - shift[X.p], work, i)
        for a in range(k):
            for i in range(0, rows, LANES):
                weight = load(weights, i)
                store(h, i, if_less(0.0, weight, weight * (curvature(loss, work, i, a, a, weight) + least), 0.0))
            for i in range(rows):
                store(out, a * out.shape[1] + start + i, element(h, i))


@kernel
def merge_covariances(first: Array, second: Array, share: float, gap: Array, out: Array) -> None:
    """Of two sets of rows whose means lie `gap` apart, the second having that `share` of the weight."""
    for i in range(len(gap)):
        for j in range(len(gap)):
            own = element(first, i * first.shape[1] + j) + share * (gap[i] * element(gap, j))
            store(out, i * out.shape[1] + j, (1 - share) * own + share * element(second, i * second.shape[1] + j))


@kernel
def add_block_products(ahead: Layout, block: Array, count: int, G: Array) -> None:
    """Upper triangle of G += block @ block.T. `ahead` is only prefetched."""
    add_line_products(ahead, 0, block, count, G)


@kernel
def write_rows(X: Layout, shift: Array, first: int, last: int, block: Array, out: Array) -> None:
    """out (last - first, p) = X[first:last] - shift, for a dense layout."""
    for start in range(first, last, block.shape[1] - LANES):
        rows = block_length(block, start, last)
        load_block(X, start, rows, shift, block, ALL_AHEAD)
        for i in range(rows):
            for j in range(X.p):
                store(out, (start - first + i) * X.p + j, element(block, j * block.shape[1] + i))


@kernel
def count_faults(columns: Array, starts: Array, p: int, first: int, last: int, out: Array) -> None:
    """Add the CSR column numbers that are out of range to out[0], and those out of order to out[1]."""
    outside = unordered = 0
    for position in range(starts[first], starts[last]):
        outside += (element(columns, position) < 0) | (element(columns, position) >= p)
    for position in range(starts[first] + 1, starts[last]):
        unordered += element(columns, position) <= element(columns, position - 1)
    for i in range(first + 1, last):  # a drop from one row to the next is in order
        if starts[first] < starts[i] < starts[i + 1]:
            unordered -= columns[starts[i]] <= columns[starts[i] - 1]
    out[0] += outside
    out[1] += unordered
