"""Row orders from a counter-based generator: an epoch's order depends on the key and its number alone."""

from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel
from .layouts import Layout, prefetch_row
from .prefetching import prefetch_once
from .simd import Array, as_index, element, store

SHUFFLE, REPLACEMENT, GIVEN = 0, 1, 2
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def _below(bits: np.uint64, bound: int) -> int:
    """bits·bound / 2⁶⁴, for a bound under 2³²."""
    half, limit = np.uint64(32), np.uint64(bound)
    return as_index(((bits >> half) * limit + (((bits & np.uint64(0xFFFFFFFF)) * limit) >> half)) >> half)


@kernel
def draw_order(sampling: int, key: int, epoch: int, pool: Array, order: Array) -> None:
    """Fill `order` with the rows of `pool`, or of range(len(order)) if that is empty."""
    n, counter = len(order), _mix(np.uint64(key) + _mix(np.uint64(epoch)))
    for i in range(n if sampling != GIVEN else 0):
        counter += _GOLDEN
        if sampling == SHUFFLE:  # Fisher-Yates, inside out
            j = _below(_mix(counter), i + 1)
            store(order, i, element(order, j))
            store(order, j, element(pool, i) if len(pool) else i)
        else:
            j = _below(_mix(counter), n)
            store(order, i, element(pool, j) if len(pool) else j)


class Draws(NamedTuple):
    """The rows, and the order in which this epoch meets them."""

    X: Layout
    y: Array
    s: Array  # the weights, or empty
    offset: Array  # (k, n), or empty
    unit: float  # brings the weights to a mean of one
    order: Array
    batch: int
    ahead: int  # how many places early a row is prefetched


@inlined
def row_at(draws: Draws, position: int) -> int:
    """Past the end, the first row."""
    return as_index(element(draws.order, position if position < len(draws.order) else 0))


@inlined
def weight_of(draws: Draws, i: int) -> float:
    return element(draws.s, i) * draws.unit if len(draws.s) else draws.unit


@inlined
def offset_of(draws: Draws, i: int, a: int) -> float:
    return element(draws.offset, a * draws.offset.shape[1] + i) if len(draws.offset) else 0.0


@inlined
def prefetch_response(draws: Draws, i: int) -> None:
    prefetch_once(draws.y, i)
    if len(draws.s):
        prefetch_once(draws.s, i)
    if len(draws.offset):
        prefetch_once(draws.offset, i)


@inlined
def take_row(draws: Draws, position: int) -> tuple[int, float]:
    """The row at this place in the order, and its weight. Shuffled rows miss the cache, so ask for a later one."""
    soon = row_at(draws, position + draws.ahead)
    prefetch_response(draws, soon)
    prefetch_row(draws.X, soon, row_at(draws, position + 2 * draws.ahead))
    i = as_index(element(draws.order, position))
    return i, weight_of(draws, i)
