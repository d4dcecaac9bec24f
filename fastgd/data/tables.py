"""A table as a matrix: numeric columns beside the codes of categories, with no column of indicators."""

import copy
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..kernels import coded, passes
from ..kernels.layouts import COLUMN_TYPES
from ..kernels.normal_equations import FAR
from ..kernels.simd import Array, padded
from ..kernels.threads import Spans, over_rows
from ..tuning import FEW_COLUMNS
from .matrices import SMALL, DenseMatrix, Matrix, as_floats, from_columns, frozen, is_tiny, rounding_of

_CODE_TYPES = tuple(np.dtype(kind) for kind in (np.int8, np.int16, np.int32))
_NO_RECORDS = np.empty((0, 0))
_NO_WEIGHTS = frozen(np.empty(0))


class Codes(NamedTuple):
    """A category of `width` columns. A row lights the column `value - first`, or none if there is no such column."""

    values: Array
    width: int
    first: int = 0

    def counts(self, weights: Array | None = None) -> Array:
        """The number of rows that light each column, or their weight."""
        codes = _readable_codes(self)
        sums = np.zeros((4, self.width + 1))
        weights = _NO_WEIGHTS if weights is None else frozen(as_floats(weights))
        coded.count_slots(np.array([_describe(codes, 0, 0)], np.int64), 0, weights, len(codes.values), sums)
        return sums[:, 1:].sum(axis=0)

    def used(self) -> Array:
        """Whether some row lights each column."""
        if self.values.dtype != np.int8:
            return self.counts() > 0
        values = frozen(np.ascontiguousarray(self.values))
        marks = [coded.mark_codes(values, self.first + low) for low in range(0, self.width, 64)]
        return np.unpackbits(np.array(marks, "<u8").view(np.uint8), count=self.width, bitorder="little").view(bool)

    def select(self, levels: Array) -> Codes:
        """The columns at these rising positions."""
        if levels[-1] - levels[0] == len(levels) - 1:
            return Codes(self.values, len(levels), self.first + int(levels[0]))
        recoded = np.full(self.width + 2, -1, np.min_scalar_type(-len(levels)))
        recoded[levels + 1] = np.arange(len(levels))
        return Codes(recoded.take(self.values.astype(np.intp) + (1 - self.first), mode="clip"), len(levels))


type Part = Array | Codes


def _readable_codes(codes: Codes) -> Codes:
    kind = codes.values.dtype if codes.values.dtype in _CODE_TYPES else np.int32
    return Codes(np.require(codes.values, kind, ["C", "A"]), int(codes.width), int(codes.first))


def _readable(part: Part) -> Part:
    if isinstance(part, Codes):
        return _readable_codes(part)
    is_readable = part.dtype in COLUMN_TYPES and part.flags.c_contiguous and part.flags.aligned
    return part if is_readable else as_floats(part)


def _describe(codes: Codes, column: int, slot: int) -> tuple[int, ...]:
    return codes.values.ctypes.data, codes.values.itemsize, codes.first, codes.width, column, slot


def _width(part: Part) -> int:
    return part.width if isinstance(part, Codes) else 1


def _values(part: Part) -> Array:
    return part.values if isinstance(part, Codes) else part


def table_seconds(n: int, numbers: int, categories: int, k: int = 1, products: int = 0) -> float:
    """As `Matrix.pass_seconds`, for that many columns of each kind."""
    each = 3e-10 * categories + 8e-10 * (1 + numbers // 8)
    return Matrix.pass_seconds(n, n * numbers, k, products) + n * categories * (k * 1.2e-9 + products * each)


@dataclass(frozen=True, eq=False)
class Slots:
    """Where a table's columns lie among its sums (see `kernels.coded`)."""

    bounds: Array  # each category's first slot, and then the number of slots
    first_columns: Array  # of the categories, in that order
    places: Array  # of the numeric columns
    p: int

    @functools.cached_property
    def columns(self) -> Array:
        """Each slot's, or -1."""
        columns = np.arange(self.bounds[-1]) + np.repeat(
            self.first_columns - self.bounds[:-1] - 1, np.diff(self.bounds)
        )
        columns[self.bounds[:-1]] = -1
        return columns

    def size(self, n_lines: int, n_paired: int) -> int:
        by_slot = self.bounds[-1] * padded(n_lines)
        return padded(int(by_slot + passes.product_width(n_lines) ** 2 + self.bounds[n_paired] ** 2))

    def unpack(self, products: Array, n_lines: int, n_paired: int) -> tuple[Array, Array]:
        """Each slot's sums of the lines, and the whole matrix of products of the paired slots and then the lines."""
        side, paired = passes.product_width(n_lines), self.bounds[n_paired]
        flat, square, pairs, _ = np.split(
            products.ravel(), np.cumsum([self.bounds[-1] * padded(n_lines), side * side, paired * paired])
        )
        by_slot = flat.reshape(-1, padded(n_lines))
        upper = np.zeros((paired + n_lines, paired + n_lines))
        upper[:paired, :paired] = pairs.reshape(paired, paired)
        upper[:paired, paired:] = by_slot[:paired, :n_lines]
        upper[paired:, paired:] = np.triu(square.reshape(side, side)[:n_lines, :n_lines], 1)
        matrix = upper + upper.T
        np.einsum("ii->i", matrix)[:] = np.append(by_slot[:paired, n_lines - 1], square[:: side + 1][:n_lines])
        return by_slot, matrix


class TableMatrix(Matrix):
    """Its parts, in the order of their columns. To its callers it is a sparse matrix."""

    is_dense = False

    @staticmethod
    def affordable_shift(mean: Array, variance: Array) -> Array:
        """The means that are far from zero. Of a category's levels, that is at most one that nearly all rows have."""
        return np.where(mean * mean > FAR * variance, mean, 0.0)

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = [_readable(part) for part in parts]
        self._starts = list(itertools.accumulate(map(_width, self.parts), initial=0))
        self.n = len(_values(parts[0]))
        self.p = self._starts[-1]
        placed = list(zip(self._starts, self.parts))
        self._numbers = {start: part for start, part in placed if not isinstance(part, Codes)}
        codes = [(start, part) for start, part in placed if isinstance(part, Codes)]
        self.categories = tuple(range(start, start + part.width) for start, part in codes)
        codes.sort(key=lambda entry: entry[1].width)
        bounds = list(itertools.accumulate((part.width + 1 for _, part in codes), initial=0))
        described = [_describe(part, start, slot) for (start, part), slot in zip(codes, bounds)]
        categories = np.array([*described, (0, 0, 0, 0, 0, bounds[-1])], np.int64)
        columns = [(part.ctypes.data, COLUMN_TYPES.index(part.dtype), part.itemsize) for part in self._numbers.values()]
        places = np.array(list(self._numbers), np.int64)
        self.slots = Slots(np.array(bounds), categories[:-1, coded.FIRST_COLUMN], places, self.p)
        table = np.array(columns, np.int64).reshape(-1, 3)
        self.layout = coded.Table(table, places, categories, len(codes), _NO_RECORDS, np.zeros(len(places)), self.p)
        if (rounding := rounding_of([_values(part).dtype for part in parts])) is not None:
            self.rounding = np.repeat(rounding, np.diff(self._starts))
        self._sorted: dict[int, tuple[Array, Array]] = {}
        self._shifted: tuple[Array, Matrix] | None = None

    def __reduce__(self) -> tuple[type[TableMatrix], tuple[list[Part]]]:
        return TableMatrix, (self.parts,)  # the layout holds addresses

    def _with_layout(self, **fields: object) -> TableMatrix:
        twin = object.__new__(TableMatrix)
        twin.__dict__ = copy.copy(self.__dict__) | {"layout": self.layout._replace(**fields), "_shifted": None}
        return twin

    @property
    def entries(self) -> int:
        return self.n * len(self.parts)

    def seconds(self, k: int = 1, products: int = 0) -> float:
        return table_seconds(self.n, len(self._numbers), len(self.categories), k, products)

    def row_products_seconds(self) -> float:
        return float("inf")

    def tiny_columns(self, columns: Array) -> list[int]:
        return [j for j in np.intersect1d(columns, self.slots.places).tolist() if is_tiny(self._numbers[j]).any()]

    def block(self, n_targets: int = 0, order: int = passes.GRADIENT) -> Array:
        lines = len(self._numbers) + n_targets + 1 + len(self.categories) + coded.TILE_LINES
        return passes.scratch(lines, 256 if lines < 16 else 128)

    def products_shape(self, m: int) -> tuple[int, ...]:
        return 1, self.slots.size(m - self.p + len(self._numbers), self.layout.n_paired)

    def arranged(self, products: Array, m: int) -> Array:
        slots = self.slots
        matrix = slots.unpack(products, m - self.p + len(slots.places), len(self.categories))[1]
        order = np.argsort(np.concatenate([slots.columns, slots.places, np.arange(self.p, m)]))[-m:]
        out = np.zeros((passes.product_width(m),) * 2)
        out[:m, :m] = matrix.take(order, axis=0).take(order, axis=1)
        return out

    def paired(self, n_paired: int) -> TableMatrix:
        """The same, but its products pair only that many of the narrowest categories."""
        return self._with_layout(n_paired=n_paired)

    def sorted_rows(self, c: int) -> tuple[Array, Array]:
        """The rows in the order of their slots in the c-th narrowest category, and where each slot's begin."""
        if c not in self._sorted:
            starts = np.zeros(self.slots.bounds[c + 1] - self.slots.bounds[c] + 2, np.int64)
            order = np.empty(self.n, np.uint32)
            coded.sort_rows(self.layout.categories, c, starts, order)
            self._sorted[c] = order, starts[:-1]
        return self._sorted[c]

    def take(self, rows: Any) -> Matrix:
        parts = [p._replace(values=p.values[rows]) if isinstance(p, Codes) else p[rows] for p in self.parts]
        return self._like(TableMatrix(parts))

    def _like(self, other: TableMatrix) -> Matrix:
        """`other`, with row operations if we have them."""
        return other if self.layout.records is _NO_RECORDS else other.by_rows(1)

    def select(self, columns: Any, n_jobs: int | None = 1) -> Matrix:
        columns = np.arange(self.p)[columns]
        if not len(columns):
            return DenseMatrix(np.empty((self.n, 0)))
        owners = np.searchsorted(self._starts, columns, side="right") - 1
        breaks = 1 + np.flatnonzero((np.diff(owners) != 0) | (np.diff(columns) <= 0))
        parts: list[Part] = []
        for run, owner in zip(np.split(columns, breaks), owners[np.append(0, breaks)].tolist()):
            part = self.parts[owner]
            parts.append(part.select(run - self._starts[owner]) if isinstance(part, Codes) else part)
        return from_table(parts, is_part=True)

    def replaced(self, columns: dict[int, Array]) -> Matrix:
        """With other values in these numeric columns."""
        placed = zip(self._starts, self.parts)
        return TableMatrix([part if isinstance(part, Codes) else columns.get(start, part) for start, part in placed])

    def appended(self, columns: Array) -> Matrix:
        return self._like(TableMatrix([*self.parts, *columns.T]))

    def stacked(self, bottom: Matrix) -> Matrix:
        """`bottom` has the same parts."""
        assert isinstance(bottom, TableMatrix)
        parts: list[Part] = []
        for ours, theirs in zip(self.parts, bottom.parts, strict=True):
            values = np.concatenate([_values(ours), _values(theirs)])
            parts.append(ours._replace(values=values) if isinstance(ours, Codes) else values)
        return TableMatrix(parts)

    def dense(self) -> Array:
        return _written_out(self.parts)

    def by_rows(self, n_jobs: int | None) -> Matrix:
        """Packed a row at a time: eight bytes for each number and four for each code."""
        if self.layout.records is not _NO_RECORDS:
            return self
        X = self._with_layout(records=np.empty((self.n, len(self._numbers) + len(self.categories) // 2 + 1)))
        origin = np.zeros(self.p)

        def task(spans: Spans) -> None:
            block = X.block()
            for first, last in spans:
                coded.pack_rows(X.layout, origin, first, last, block)

        over_rows(task, self.n, 2 * self.seconds(), n_jobs)
        return X

    def shifted(self, shift: Array) -> Matrix:
        """A level that is to be shifted becomes a numeric column."""
        if self._shifted is None or not np.array_equal(self._shifted[0], shift[: self.p]):
            X: Matrix = self
            if np.count_nonzero(shift[: self.p]) > np.count_nonzero(shift[self.slots.places]):
                pieces = (_split(part, shift[start:]) for start, part in zip(self._starts, self.parts))
                X = self._like(TableMatrix(list(itertools.chain(*pieces))))
            assert isinstance(X, TableMatrix)
            self._shifted = shift[: self.p].copy(), X._with_layout(origin=shift[X.slots.places])
        return self._shifted[1]

    def incomplete_rows(self) -> Array:
        mask = np.zeros(self.n, bool)
        for values in self._numbers.values():
            mask |= ~np.isfinite(values)
        return mask


def _split(part: Part, shift: Array) -> list[Part]:
    """The same columns, with each level whose shift is not zero as a column of its own."""
    if not isinstance(part, Codes):
        return [part]
    pieces: list[Part] = []
    done = 0
    for level in np.flatnonzero(shift[: part.width]).tolist():
        pieces += [Codes(part.values, level - done, part.first + done), part.values == part.first + level]
        done = level + 1
    return [*pieces, Codes(part.values, part.width - done, part.first + done)]


def _written_out(parts: Sequence[Part]) -> Array:
    out = np.zeros((len(_values(parts[0])), sum(map(_width, parts))))
    start = 0
    for part in parts:
        if isinstance(part, Codes):
            levels = part.values.astype(np.intp) - part.first
            lit = np.flatnonzero((levels >= 0) & (levels < part.width))
            out[lit, start + levels[lit]] = 1.0
        else:
            out[:, start] = part
        start += _width(part)
    return out


def from_table(parts: Sequence[Part], is_part: bool = False) -> Matrix:
    """The matrix with these columns. One that `is_part` of a longer table must be of the same kind as the others.

    Codes are written out in two cases: a table that is quicker to copy than to compile for, and one with more numeric
    columns than rows or levels, whose exact solvers go through the products of dense rows.
    """
    numbers = [part for part in parts if not isinstance(part, Codes)]
    if len(numbers) == len(parts):
        return from_columns(numbers)
    n, p = len(_values(parts[0])), sum(map(_width, parts))
    if is_part or (n * p > SMALL and len(numbers) < max(n, p - len(numbers), FEW_COLUMNS)):
        return TableMatrix(parts)
    matrix = DenseMatrix(_written_out(parts))
    if (rounding := rounding_of([_values(part).dtype for part in parts])) is not None:
        matrix.rounding = np.repeat(rounding, list(map(_width, parts)))
    return matrix


def selected_categories(categories: Sequence[range], columns: Array) -> tuple[range, ...]:
    """What `Matrix.categories` becomes when these rising columns are selected."""
    ends = (np.searchsorted(columns, [category.start, category.stop]).tolist() for category in categories)
    return tuple(range(start, stop) for start, stop in ends if start < stop)
