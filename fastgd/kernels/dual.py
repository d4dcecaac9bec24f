"""Coordinate ascent on the multipliers of a loss with a kink.

`records` has a line for each row: its kink, its weighted multiplier with that one's least and greatest values, and
the change of multiplier that moves its own score by one.
"""

from typing import NamedTuple

from .jit import inlined, kernel
from .layouts import Layout, add_row, entry, prefetch_row, row_dot, span, zero_entry
from .prefetching import prefetch
from .simd import Array, as_index, clip, element, lane_sum, load_like, multiply_add, store

AT, AMOUNT, LEAST, MOST, GIVE = range(5)
_AHEAD = 4  # rows


class Primal(NamedTuple):
    """Parameters as a function of their pulls: gain·soft_threshold(pull, l1), within the bounds. All are padded.

    Where the penalty `is_plain` the coefficients share one gain, and `theta` is not kept up.
    """

    pull: Array
    theta: Array
    gain: Array
    l1: Array
    lower: Array
    upper: Array
    is_plain: bool


@kernel
def write_lengths(X: Layout, gain: Array, first: int, last: int, out: Array) -> None:
    """out[i] = the sum of gain·x² over row i."""
    for i in range(first, last):
        total = zero_entry(X)
        for position in span(X, i):
            j, x = entry(X, i, position)
            total = multiply_add(x * x, load_like(gain, j, x), total)
        out[i] = lane_sum(total)


@inlined
def _follow(X: Layout, i: int, primal: Primal) -> None:
    for position in span(X, i):
        j, x = entry(X, i, position)
        pull = load_like(primal.pull, j, x)
        l1 = load_like(primal.l1, j, x)
        free = load_like(primal.gain, j, x) * (pull - clip(pull, -l1, l1))
        store(primal.theta, j, clip(free, load_like(primal.lower, j, x), load_like(primal.upper, j, x)))


@kernel
def sweep(
    X: Layout, records: Array, primal: Primal, order: Array, first: int, last: int, kept: int,
    margin: float, stride: float, out: Array,
) -> int:  # fmt: skip
    """Step on the rows order[first:last], and return `kept` after appending to order[:kept] those still in play.

    A row that lies over `margin` to the right side of its kink is out of play. out[0] gains the rows' gaps.
    """
    p = X.p
    coefficients = primal.pull if primal.is_plain else primal.theta
    factor = primal.gain[0] if primal.is_plain else 1.0
    gap = 0.0
    for position in range(first, last):
        if position + 2 * _AHEAD < last:
            later = as_index(element(order, position + 2 * _AHEAD))
            prefetch_row(X, as_index(element(order, position + _AHEAD)), later)
            prefetch(records, later * records.shape[1])
            prefetch(records, later * records.shape[1] + GIVE)
        i = as_index(element(order, position))
        residual = records[i, AT] - factor * row_dot(X, i, coefficients, 0) - primal.gain[p] * primal.pull[p]
        amount = records[i, AMOUNT]
        slack = (records[i, MOST] if residual > 0 else records[i, LEAST]) - amount
        if slack != 0:
            gap += slack * residual
            moved = clip(amount + stride * residual * records[i, GIVE], records[i, LEAST], records[i, MOST])
            records[i, AMOUNT] = moved
            add_row(X, i, moved - amount, primal.pull, 0)
            primal.pull[p] += moved - amount
            if not primal.is_plain:
                _follow(X, i, primal)
        if slack != 0 or abs(residual) <= margin:
            order[kept] = i
            kept += 1
    out[0] += gap
    return kept
