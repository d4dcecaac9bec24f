"""The layout of a table: numeric columns beside the codes of categories, all read where they lie.

Each category has a *slot* for the rows that light none of its columns, such as the reference level's, and then one
for each level. Slots are numbered across the categories, narrowest first. A block holds the numeric columns as a dense
layout's does; its last lines hold each category's slots and column numbers, as int32, and then room for one tile.
"""

from typing import Any, NamedTuple

import numpy as np

from .blocks import add_line_products, scale_lines
from .coded_sums import add_each, add_each_vector, add_to, batch, batch_sum, copy_each, square_at
from .jit import helper, inlined, kernel
from .layouts import load_column, whole_vectors
from .normal_equations import add_multiple, dot
from .prefetching import prefetch_run
from .simd import (
    LANES,
    Array,
    Lanes,
    as_index,
    element,
    if_less,
    lane_sum,
    load,
    multiply_add,
    pointer_to,
    splat,
    store,
)
from .tiles import SIDE, transpose_tile

ADDRESS, ITEM_SIZE, FIRST_CODE, WIDTH, FIRST_COLUMN, FIRST_SLOT = range(6)  # what `Table.categories` has for each
TILE_LINES = 2
_NO_SHIFT = np.zeros(2 * LANES)


class Table(NamedTuple):
    """`add_products` fills one flat, aligned array with three parts.

    They are a line for each slot with its sums of the block's lines, the triangle of those lines' own products, and
    for the first `n_paired` categories a triangle with the weight of the rows that each pair of slots share.
    """

    columns: Array  # the numeric ones, as `ColumnMajor` has them
    places: Array  # their column numbers
    categories: Array  # a line for each, and one whose FIRST_SLOT is the number of slots
    n_paired: int
    records: Array  # for row operations: see `pack_rows`
    origin: Array  # what row operations take off the numeric columns
    p: int

    def held(self) -> int:
        return len(self.places)

    def column_of(self, line: int) -> int:
        q = len(self.places)
        return self.places[line] if line < q else self.p + line - q

    def upcoming(self, start: int, count: int, j: int) -> int:
        return as_index(self.categories.ctypes.data)  # `load_block` has asked for it all

    def load_block(self, start: int, rows: int, shift: Array, block: Array, halves: int) -> None:
        _load_block(self, start, rows, shift, block)

    def score_block(self, start: int, rows: int, block: Array, theta: Array, a: int, work: Array) -> None:
        _score_block(self, rows, block, theta, a, work)

    def add_gradient(self, start: int, rows: int, block: Array, work: Array, a: int, gradient: Array) -> None:
        _add_gradient(self, rows, block, work, a, gradient)

    def add_products(
        self, start: int, rows: int, block: Array, m: int, h: Array, weigh: bool, scaled: Array, G: Array
    ) -> None:
        _add_products(self, rows, block, m - self.p + len(self.places), h, weigh, scaled, G)

    def add_squares(self, start: int, rows: int, block: Array, m: int, h: Array, out: Array) -> None:
        _add_squares(self, rows, block, m - self.p + len(self.places), h, out)

    def span(self, i: int) -> range:
        return range(len(self.places) + element(_record_columns(self, i), 0))

    def entry(self, i: int, position: int) -> tuple[int, Lanes]:
        q = len(self.places)
        if position < q:
            value = element(self.records, i * self.records.shape[1] + position)
            return element(self.places, position), value - element(self.origin, position)
        return as_index(element(_record_columns(self, i), 1 + position - q)), 1.0

    def zero_entry(self) -> Lanes:
        return 0.0

    def prefetch_row(self, i: int, later: int) -> None:
        prefetch_run(self.records, i * self.records.shape[1], self.records.shape[1] + 7, True)


@inlined
def _record_columns(X: Table, i: int) -> Any:
    return pointer_to(as_index(X.records.ctypes.data) + 8 * (i * X.records.shape[1] + len(X.places)), np.int32)


@inlined
def _tail(block: Array, lines: int) -> int:
    """The address of the block's last `lines`."""
    return as_index(block.ctypes.data) + 8 * (block.shape[0] - lines) * block.shape[1]


@inlined
def _slots(block: Array, c: int) -> Any:
    return pointer_to(_tail(block, TILE_LINES + 1 + c), np.int32)


@inlined
def _columns(block: Array, c: int) -> Any:
    """Where a row lights no column, this has p."""
    return pointer_to(_tail(block, TILE_LINES + 1 + c) + 4 * block.shape[1], np.int32)


@inlined
def _decode(codes: Any, start: int, rows: int, X: Table, c: int, block: Array) -> None:
    first, width = np.int32(X.categories[c, FIRST_CODE]), np.uint32(X.categories[c, WIDTH])
    column, slot = np.int32(X.categories[c, FIRST_COLUMN]), np.int32(X.categories[c, FIRST_SLOT])
    slots, columns = _slots(block, c), _columns(block, c)
    for i in range(rows):
        level = np.int32(element(codes, start + i) - first)
        is_lit = np.uint32(level) < width
        store(slots, i, np.int32(slot + (level + 1 if is_lit else 0)))
        store(columns, i, np.int32(column + level if is_lit else X.p))


@helper
def _load_block(X: Table, start: int, rows: int, shift: Array, block: Array) -> None:
    for j in range(len(X.places)):
        load_column(X.columns, j, start, rows, shift[X.places[j]], block, rows)
    for c in range(len(X.categories) - 1):
        address, size = X.categories[c, ADDRESS], X.categories[c, ITEM_SIZE]
        if size == 1:
            _decode(pointer_to(address, np.int8), start, rows, X, c, block)
        elif size == 2:
            _decode(pointer_to(address, np.int16), start, rows, X, c, block)
        else:
            _decode(pointer_to(address, np.int32), start, rows, X, c, block)
        for i in range(rows, whole_vectors(rows)):
            store(_columns(block, c), i, np.int32(X.p))


@helper
def _score_block(X: Table, rows: int, block: Array, theta: Array, a: int, work: Array) -> None:
    line, scores = a * theta.shape[1], a * work.shape[1]
    for i in range(rows):
        store(work, scores + i, element(theta, line + X.p))
    for j in range(len(X.places)):
        add_multiple(theta[a, X.places[j]], block, j * block.shape[1], work, scores, rows)
    for c in range(len(X.categories) - 1):
        columns = _columns(block, c)
        for i in range(rows):
            column = element(columns, i)
            effect = if_less(column, X.p, element(theta, line + column), 0.0)
            store(work, scores + i, element(work, scores + i) + effect)


@helper
def _add_by_level(X: Table, rows: int, block: Array, amounts: Array, out: Array, copy: Array) -> None:
    """Add each row's amount to the columns of `out` that it lights, and copy those sums unless `copy` is empty."""
    kept = element(out, X.p), element(copy, X.p)
    for i in range(0, rows, LANES):  # across the categories, since a sorted one alone would wait on one sum
        for c in range(len(X.categories) - 1):
            places = batch(_columns(block, c), i, 1, 0)
            add_each(out, places, 1.0, amounts, i)
            if len(copy):
                copy_each(out, places, copy)
    store(out, X.p, kept[0])
    store(copy, X.p, kept[1])


@helper
def _add_gradient(X: Table, rows: int, block: Array, work: Array, a: int, gradient: Array) -> None:
    q = len(X.places)
    _add_by_level(X, rows, block, work[a], gradient[a], gradient[a][:0])
    for j in range(q + 1):
        gradient[a, X.places[j] if j < q else X.p] += dot(block, j * block.shape[1], work, a * work.shape[1], rows)


@helper
def _add_squares(X: Table, rows: int, block: Array, n_lines: int, h: Array, out: Array) -> None:
    q = len(X.places)
    _add_by_level(X, rows, block, h, out[0], out[1])  # an indicator is its own square
    for j in range(n_lines):
        total = squares = splat(0.0)
        for i in range(0, rows, LANES):
            x = load(block, j * block.shape[1] + i)
            total += x * load(h, i)
            squares = multiply_add(x * load(h, i), x, squares)
        column = X.places[j] if j < q else X.p + j - q
        out[0, column] += lane_sum(total)
        out[1, column] += lane_sum(squares)


@helper
def _add_products(
    X: Table, rows: int, block: Array, n_lines: int, h: Array, weigh: bool, scaled: Array, G: Array
) -> None:
    stride, side = whole_vectors(n_lines), -(-n_lines // SIDE) * SIDE
    tile = square_at(_tail(block, TILE_LINES), LANES)
    for j in range(0, n_lines, LANES):
        for i in range(0, rows, LANES):  # rows past the last have no weight, and an earlier row's slots
            transpose_tile(block, j * block.shape[1] + i, block.shape[1], n_lines - j, LANES, _NO_SHIFT, tile, 0, 0)
            for c in range(len(X.categories) - 1):
                add_each_vector(G, batch(_slots(block, c), i, stride, j), tile, h, i)
    square = X.categories[-1, FIRST_SLOT] * stride
    pairs, n_slots = square + side * side, X.categories[X.n_paired, FIRST_SLOT]
    for c in range(X.n_paired):
        for other in range(c + 1, X.n_paired):
            down, across = _slots(block, c), _slots(block, other)
            for i in range(0, rows, LANES):
                add_each(G, batch_sum(batch(down, i, n_slots, pairs), batch(across, i, 1, 0)), 1.0, h, i)
    if weigh:
        scale_lines(block, n_lines, whole_vectors(rows), h, scaled)
    triangle = square_at(as_index(G.ctypes.data) + 8 * square, side)
    add_line_products(X, 0, scaled if weigh else block, whole_vectors(rows), triangle)


@kernel
def pack_rows(X: Table, shift: Array, first: int, last: int, block: Array) -> None:
    """Fill the records. Each has a row's numbers, and then as int32 how many levels it lights and their columns."""
    for start in range(first, last, block.shape[1] - LANES):
        rows = min(block.shape[1] - LANES, last - start)
        _load_block(X, start, rows, shift, block)
        for i in range(rows):
            for j in range(len(X.places)):
                X.records[start + i, j] = block[j, i]
            columns, count = _record_columns(X, start + i), 0
            for c in range(len(X.categories) - 1):
                store(columns, 1 + count, element(_columns(block, c), i))
                count += element(_columns(block, c), i) != X.p
            store(columns, 0, np.int32(count))


@inlined
def slot_of(categories: Array, c: int, i: int) -> int:
    """Row i's slot in category c, counted from that category's first."""
    address, size = categories[c, ADDRESS], categories[c, ITEM_SIZE]
    if size == 1:
        code = as_index(element(pointer_to(address, np.int8), i))
    elif size == 2:
        code = as_index(element(pointer_to(address, np.int16), i))
    else:
        code = as_index(element(pointer_to(address, np.int32), i))
    level = code - categories[c, FIRST_CODE]
    return level + 1 if np.uint64(level) < np.uint64(categories[c, WIDTH]) else 0


@kernel
def count_slots(categories: Array, c: int, weights: Array, n: int, out: Array) -> None:
    """Add the rows' weights, or ones, to out (4, slots) by turns, so that a run of one level waits on no single sum."""
    for i in range(n):
        add_to(out, (i & 3) * out.shape[1] + slot_of(categories, c, i), element(weights, i) if len(weights) else 1.0)


@kernel
def mark_codes(codes: Array, low: int) -> np.uint64:
    """A bit for each of the 64 values from `low` on that occurs."""
    marks = np.uint64(0)
    for i in range(len(codes)):
        place = np.uint64(element(codes, i) - low)
        marks |= np.uint64(place < 64) << (place & np.uint64(63))
    return marks


@kernel
def sort_rows(categories: Array, c: int, starts: Array, order: Array) -> None:
    """A counting sort by slot. `starts` comes as zeros, two more than the slots, and its last is spare."""
    for i in range(len(order)):
        starts[slot_of(categories, c, i) + 2] += 1
    for slot in range(2, len(starts)):
        starts[slot] += starts[slot - 1]
    for i in range(len(order)):
        at = slot_of(categories, c, i) + 1
        store(order, element(starts, at), np.uint32(i))
        store(starts, at, element(starts, at) + 1)
