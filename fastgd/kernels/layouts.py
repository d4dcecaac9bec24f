"""How X lies in memory, as a few operations on a row and on a block of rows.

The functions hold the dense behaviour; a layout overrides what differs. A block has a line for each column
that `held` counts, then any targets, then ones. Sparse layouts hold none, and arrive already shifted.
A table, which holds only its numeric columns, is in `coded`.
"""

from typing import Any, NamedTuple

import numpy as np

from .blocks import add_line_dots, add_line_products, add_line_squares, combine_lines, scale_lines
from .jit import inlined, polymorphic
from .prefetching import per_line, prefetch, prefetch_once, prefetch_run
from .simd import (
    LANES,
    Array,
    Lanes,
    as_index,
    element,
    lane_sum,
    load_first,
    load_like,
    multiply_add,
    pointer_to,
    splat,
    store,
)
from .tiles import transpose_tile

Layout = Any
_LONGEST_PREFETCH = 1024  # elements; past that the processor sees the pattern itself
COLUMN_TYPES = tuple(np.dtype(kind) for kind in (np.float64, np.float32, np.int64, np.bool_))


@polymorphic
def span(X: Layout, i: int) -> range:
    """The positions of row i, for `entry`."""
    return range(0, X.p, LANES)


@polymorphic
def entry(X: Layout, i: int, position: int) -> tuple[int, Lanes]:
    """A column number and the value there; or, of a dense row, a vector of values from there on."""
    return position, load_first(X.values, i * X.stride + position, X.p - position)


@polymorphic
def zero_entry(X: Layout) -> Lanes:
    return splat(0.0)


@polymorphic
def prefetch_row(X: Layout, i: int, later: int) -> None:
    """Fetch the start of row i, and what it takes to find the row `later`."""
    prefetch_run(X.values, i * X.stride, _upto(X.p, _LONGEST_PREFETCH) + per_line(X.values) - 1, True)


@polymorphic
def row_dot(X: Layout, i: int, w: Array, offset: int) -> float:
    """X[i] @ w.flat[offset:]; w must be padded to a whole vector."""
    total = zero_entry(X)
    for position in span(X, i):
        j, x = entry(X, i, position)
        total = multiply_add(x, load_like(w, offset + j, x), total)
    return lane_sum(total)


@polymorphic
def add_row(X: Layout, i: int, factor: float, w: Array, offset: int) -> None:
    """w.flat[offset:] += factor * X[i]."""
    for position in span(X, i):
        j, x = entry(X, i, position)
        store(w, offset + j, multiply_add(factor, x, load_like(w, offset + j, x)))


@polymorphic
def held(X: Layout) -> int:
    return X.p


@polymorphic
def column_of(X: Layout, line: int) -> int:
    """The column of [X, Y] that a block's line holds."""
    return X.p - held(X) + line


@polymorphic
def load_block(X: Layout, start: int, rows: int, shift: Array, block: Array, halves: int) -> None:
    """block[:p, :rows] = (X[start:start + rows] - shift).T, with finite values up to a whole vector of rows.

    It prefetches that many `halves` of the next block, and leaves the rest to the arithmetic that follows.
    """
    for i in range(0, rows, LANES):
        for j in range(0, X.p, LANES):
            transpose_tile(X.values, (start + i) * X.stride + j, X.stride, rows - i, X.p - j, shift, block, j, i)
            if halves:
                ahead, width = (i * X.stride + j * LANES) * halves // 2, LANES if j + LANES < X.p else X.p - j
                prefetch_run(X.values, (start + rows) * X.stride + ahead, width * LANES * halves // 2, False)


@polymorphic
def score_block(X: Layout, start: int, rows: int, block: Array, theta: Array, a: int, work: Array) -> None:
    """work[a] = the rows' scores under theta[a], whose intercept is at p."""
    combine_lines(block, X.p + 1, rows, theta, a, work)


@polymorphic
def add_gradient(X: Layout, start: int, rows: int, block: Array, work: Array, a: int, gradient: Array) -> None:
    """gradient[a] += the rows, each times its slope in work[a]."""
    add_line_dots(X, start + rows, block, whole_vectors(rows), work, a, gradient)


@polymorphic
def add_products(
    X: Layout, start: int, rows: int, block: Array, m: int, h: Array, weigh: bool, scaled: Array, G: Array
) -> None:
    """Upper triangle of G[:m, :m] += the rows' outer products, times h (all ones unless `weigh`)."""
    if weigh:
        scale_lines(block, m, whole_vectors(rows), h, scaled)
    add_line_products(X, start + rows, scaled if weigh else block, whole_vectors(rows), G)


@polymorphic
def add_squares(X: Layout, start: int, rows: int, block: Array, m: int, h: Array, out: Array) -> None:
    """out[:, :m] += the sums of the rows and of their squares, times h."""
    add_line_squares(block, m, whole_vectors(rows), h, out, 0)


@inlined
def whole_vectors(rows: int) -> int:
    return (rows + LANES - 1) & -LANES


class RowMajor(NamedTuple):
    values: Array  # flat, float64 or float32
    stride: int
    p: int

    def upcoming(self, start: int, count: int, j: int) -> int:
        piece = j if j < self.p else self.p - 1
        return as_index(self.values.ctypes.data) + (start * self.stride + piece * count) * self.values.itemsize


class ColumnMajor(NamedTuple):
    """Columns that may lie anywhere and differ in type, as a DataFrame's do. It has no row operations."""

    columns: Array  # (p, 3): address, index into COLUMN_TYPES, item size
    p: int

    def upcoming(self, start: int, count: int, j: int) -> int:
        at = 3 * (j if j < self.p else self.p - 1)
        return element(self.columns, at) + start * element(self.columns, at + 2)

    def load_block(self, start: int, rows: int, shift: Array, block: Array, halves: int) -> None:
        for j in range(self.p):
            load_column(self.columns, j, start, rows, shift[j], block, rows if 2 * j < halves * self.p else 0)


@inlined
def load_column(columns: Array, j: int, start: int, rows: int, shift: float, block: Array, ahead: int) -> None:
    """Fill the block's line j from the j-th of `ColumnMajor.columns`, while prefetching that many rows `ahead`."""
    address, kind = columns[j, 0], columns[j, 1]
    if kind == 0:
        _load_line(pointer_to(address, np.float64), start, rows, shift, block, j, ahead)
    elif kind == 1:
        _load_line(pointer_to(address, np.float32), start, rows, shift, block, j, ahead)
    elif kind == 2:
        _load_line(pointer_to(address, np.int64), start, rows, shift, block, j, ahead)
    else:
        _load_line(pointer_to(address, np.int8), start, rows, shift, block, j, ahead)


@inlined
def _load_line(column: Any, start: int, rows: int, shift: float, block: Array, j: int, ahead: int) -> None:
    for i in range(0, rows, LANES):
        prefetch(column, start + i + ahead)
        store(block, j * block.shape[1] + i, load_first(column, start + i, rows - i) - shift)


class CompressedRows(NamedTuple):
    values: Array
    columns: Array  # uint32, rising within each row
    starts: Array  # int64
    p: int

    def span(self, i: int) -> range:
        return range(element(self.starts, i), element(self.starts, i + 1))

    def entry(self, i: int, position: int) -> tuple[int, Lanes]:
        return as_index(element(self.columns, position)), element(self.values, position)

    def zero_entry(self) -> Lanes:
        return 0.0

    def row_dot(self, i: int, w: Array, offset: int) -> float:
        """In four sums, since one would wait on itself at every entry. The last four take no branch to mispredict."""
        at, last = element(self.starts, i), element(self.starts, i + 1) - 1
        z0 = z1 = z2 = z3 = 0.0
        while at + 3 < last:
            z0, z1 = z0 + _term(self, at, w, offset), z1 + _term(self, at + 1, w, offset)
            z2, z3 = z2 + _term(self, at + 2, w, offset), z3 + _term(self, at + 3, w, offset)
            at += 4
        if at <= last:
            z0, z1 = z0 + _term(self, at, w, offset), z1 + (at < last) * _term(self, _upto(at + 1, last), w, offset)
            z2 += (at + 1 < last) * _term(self, _upto(at + 2, last), w, offset)
            z3 += (at + 2 < last) * _term(self, last, w, offset)
        return (z0 + z1) + (z2 + z3)

    def add_row(self, i: int, factor: float, w: Array, offset: int) -> None:
        at, last = element(self.starts, i), element(self.starts, i + 1) - 1
        while at + 3 < last:
            _add_four(self, (at, at + 1, at + 2, at + 3), factor, w, offset)
            at += 4
        if at <= last:
            _add_four(self, (at, _upto(at + 1, last), _upto(at + 2, last), last), factor, w, offset)

    def prefetch_row(self, i: int, later: int) -> None:
        prefetch_once(self.starts, later)
        first, last = element(self.starts, i), element(self.starts, i + 1)
        prefetch_run(self.values, first, last - first + per_line(self.values) - 1, True)
        prefetch_run(self.columns, first, last - first + per_line(self.columns) - 1, True)

    def held(self) -> int:
        return 0

    def load_block(self, start: int, rows: int, shift: Array, block: Array, halves: int) -> None:
        pass

    def score_block(self, start: int, rows: int, block: Array, theta: Array, a: int, work: Array) -> None:
        for i in range(rows):
            work[a, i] = row_dot(self, start + i, theta, a * theta.shape[1]) + theta[a, self.p]

    def add_gradient(self, start: int, rows: int, block: Array, work: Array, a: int, gradient: Array) -> None:
        total = 0.0
        for i in range(rows):
            add_row(self, start + i, work[a, i], gradient, a * gradient.shape[1])
            total += work[a, i]
        gradient[a, self.p] += total

    def add_products(
        self, start: int, rows: int, block: Array, m: int, h: Array, weigh: bool, scaled: Array, G: Array
    ) -> None:
        for i in range(rows):
            last = self.starts[start + i + 1]
            for position in span(self, start + i):
                j, x = entry(self, start + i, position)
                x, line = x * h[i], j * G.shape[1]
                for other in range(position, last):
                    column, value = entry(self, start + i, other)
                    store(G, line + column, multiply_add(x, value, element(G, line + column)))
                for column in range(self.p, m):
                    G[j, column] += x * block[column - self.p, i]
        for j in range(self.p, m):
            for column in range(j, m):
                total = 0.0
                for i in range(rows):
                    total += h[i] * block[j - self.p, i] * block[column - self.p, i]
                G[j, column] += total

    def add_squares(self, start: int, rows: int, block: Array, m: int, h: Array, out: Array) -> None:
        for i in range(rows):
            weight = h[i]
            for position in span(self, start + i):
                j, x = entry(self, start + i, position)
                store(out, j, multiply_add(weight, x, element(out, j)))
                store(out, out.shape[1] + j, multiply_add(weight * x, x, element(out, out.shape[1] + j)))
        add_line_squares(block, m - self.p, whole_vectors(rows), h, out, self.p)


@inlined
def _upto(position: int, last: int) -> int:
    return position if position < last else last


@inlined
def _term(X: CompressedRows, position: int, w: Array, offset: int) -> float:
    return element(X.values, position) * element(w, offset + as_index(element(X.columns, position)))


@inlined
def _moved(X: CompressedRows, position: int, factor: float, w: Array, offset: int) -> tuple[int, float]:
    j = offset + as_index(element(X.columns, position))
    return j, multiply_add(factor, element(X.values, position), element(w, j))


@inlined
def _add_four(X: CompressedRows, at: tuple[int, int, int, int], factor: float, w: Array, offset: int) -> None:
    """All are read before any is written, so a position that is given twice counts once."""
    (j0, w0), (j1, w1) = _moved(X, at[0], factor, w, offset), _moved(X, at[1], factor, w, offset)
    (j2, w2), (j3, w3) = _moved(X, at[2], factor, w, offset), _moved(X, at[3], factor, w, offset)
    store(w, j0, w0)
    store(w, j1, w1)
    store(w, j2, w2)
    store(w, j3, w3)
