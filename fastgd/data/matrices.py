"""X as the kernels read it. Large float data is never copied; small data takes the one commonest form."""

import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..kernels import passes, predict
from ..kernels.layouts import COLUMN_TYPES, ColumnMajor, Layout, RowMajor
from ..kernels.long_rows import LongRows
from ..kernels.simd import Array, aligned_zeros, padded
from ..kernels.threads import Spans, over_rows

SMALL = 1 << 15  # elements that are quicker to copy than to compile for
_LONG_ROW = 64
_LONG_RUN = 512  # rows of a few separate columns, which memory delivers quicker in long runs
_SLAB = 1 << 20  # elements made dense at a time
_SCORED = 1 << 16  # scores written at a time, so that whatever follows finds them in the cache
FLOAT64 = np.dtype(np.float64)
_FLOAT32 = np.dtype(np.float32)

type Choice = slice | Array  # of rows or of columns
type Visit = Callable[[slice, Array, bool], None]  # of some rows, their scores, and whether those are all finite


def frozen(array: Array) -> Array:
    """A read-only view. Numba compiles anew for writable arrays, so kernels get only this kind."""
    view = array.view()
    view.setflags(write=False)
    return view


def as_floats(array: Array) -> Array:
    """Contiguous, aligned, native float64."""
    array = np.ascontiguousarray(array, FLOAT64)
    return array if array.flags.aligned else array.copy()


def is_tiny(values: Array) -> Array:
    return (values != 0) & (values > -1e-100) & (values < 1e-100)


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def rounding_of(dtypes: Sequence[np.dtype]) -> Array | None:
    """The relative rounding of a column of each type; None if none is coarser than float64's."""
    if not any(dtype.char in "fe" for dtype in dtypes):
        return None
    return np.array([np.finfo(dtype if dtype.char in "fe" else FLOAT64).eps for dtype in dtypes], float)


class Matrix:
    """A checked X. It keeps alive the memory that `layout` points into.

    The class says what the layout can do and what that costs; the defaults are a dense one's.
    """

    n: int
    p: int
    layout: Layout
    rounding: Array | None = None  # of the types in which the columns were given: see `rounding_of`
    is_dense = True  # every cell is stored, so blocks hold all the columns and `dense` costs no more than a pass
    categories: tuple[range, ...] = ()  # the columns of each category that is held as codes

    @staticmethod
    def pass_seconds(n: int, entries: float, k: int = 1, products: int = 0) -> float:
        """Rough single-core time of a pass with k scores and that many Gram matrices."""
        row = entries / max(n, 1) + 2
        return n * (k * 1.5e-9 + row * (1.6e-10 + k * 6e-11 + products * (6e-11 + row * 9e-12)))

    @staticmethod
    def affordable_shift(mean: Array, variance: Array) -> Array:
        """As much of the columns' means as can be subtracted without making passes dearer."""
        return mean

    @property
    def entries(self) -> int:
        return self.n * self.p

    def seconds(self, k: int = 1, products: int = 0) -> float:
        return self.pass_seconds(self.n, self.entries, k, products)

    def row_products_seconds(self) -> float:
        return self.seconds() * self.n / 25

    def tiny_columns(self, columns: Array) -> list[int]:
        """Of those given, the ones with a value that is not zero but too small to square."""
        return [j for j in columns.tolist() if is_tiny(self.select(np.array([j])).dense()).any()]

    def block(self, n_targets: int = 0, order: int = passes.GRADIENT) -> Array:
        lines = (self.p if self.is_dense else 0) + n_targets + 1
        rows = passes.block_rows(lines, order, type(self.layout) is ColumnMajor)
        return passes.scratch(lines, min(rows, -(-self.n // 32) * 32 or 32))

    def products_shape(self, m: int) -> tuple[int, ...]:
        """Of the array that `add_products` fills for m lines."""
        return (passes.product_width(m),) * 2

    def arranged(self, products: Array, m: int) -> Array:
        """Those sums as an upper triangle."""
        return products

    def for_pass(self, shift: Array, order: int = passes.GRADIENT, k: int = 1) -> Matrix:
        """The quickest form for a pass of this order with k scores."""
        return self.shifted(shift)

    def take(self, rows: Choice) -> Matrix:
        """The rows that a slice or an index array picks."""
        raise NotImplementedError

    def select(self, columns: Choice, n_jobs: int | None = 1) -> Matrix:
        """The columns that a slice or an index array picks."""
        raise NotImplementedError

    def dense(self) -> Array:
        """As a 2-D array, which may be the user's own."""
        raise NotImplementedError

    def appended(self, columns: Array) -> Matrix:
        """With these (n, m) columns after its own."""
        return DenseMatrix(np.ascontiguousarray(np.hstack([self.dense(), columns])))

    def stacked(self, bottom: Matrix) -> Matrix:
        """With the rows of `bottom` after its own."""
        return DenseMatrix(np.ascontiguousarray(np.vstack([self.dense(), bottom.dense()])))

    def replaced(self, columns: dict[int, Array]) -> Matrix:
        """With other values in the numeric columns at these positions."""
        array = np.array(self.dense(), FLOAT64)
        for j, values in columns.items():
            array[:, j] = values
        return DenseMatrix(array)

    def by_rows(self, n_jobs: int | None) -> Matrix:
        """In a layout with row operations."""
        if not isinstance(self.layout, ColumnMajor):
            return self
        out = np.empty((self.n, self.p))
        origin = np.zeros(self.p)

        def task(spans: Spans) -> None:
            block = self.block()
            for first, last in spans:
                passes.write_rows(self.layout, origin, first, last, block, out[first:last])

        over_rows(task, self.n, 4 * self.seconds(), n_jobs)
        return DenseMatrix(out)

    def shifted(self, shift: Array) -> Matrix:
        """The matrix to pass beside `shift`: dense kernels subtract it themselves."""
        return self

    def slabs(self, least_rows: int = 1) -> Iterator[tuple[slice, Array]]:
        step = max(_SLAB // max(self.p, 1), least_rows)
        for start in range(0, self.n, step):
            yield slice(start, start + step), self.take(slice(start, start + step)).dense()

    def incomplete_rows(self) -> Array:
        return np.concatenate([np.zeros(0, bool), *(~np.isfinite(slab).all(axis=1) for _, slab in self.slabs())])

    def scores(self, theta: Array, shift: Array, n_jobs: int | None) -> Array:
        """(n, k) scores under theta (k, p + 1), for columns less `shift`."""
        out = np.empty((self.n, len(theta)))
        self.visit_scores(theta, shift, n_jobs, out=out)
        return out

    def visit_scores(
        self, theta: Array, shift: Array, n_jobs: int | None, visit: Visit | None = None, out: Array | None = None
    ) -> None:
        """Score a run of rows at a time, on several threads, into their part of `out` or else into a buffer."""
        if theta.shape[1] <= self.p or len(shift) < self.p:
            raise ValueError(f"{self.p} columns cannot be scored by parameters of shape {theta.shape}")
        theta = np.require(theta, FLOAT64, ["C", "A", "W"])  # kernels check neither bounds nor strides
        shift = np.require(shift, FLOAT64, ["C", "A", "W"])
        k = len(theta)
        X = self.for_pass(shift, k=k)
        is_narrow = type(X.layout) is ColumnMajor and X.p + k < 8

        def task(spans: Spans) -> None:
            block = passes.scratch(X.p + 1, _LONG_RUN) if is_narrow else X.block()
            length = block.shape[1] - passes.LANES
            work = passes.scratch(k, length)
            step = padded(_SCORED // k + 1, length)
            buffer = np.empty((min(step, self.n), k)) if out is None else out
            for first, last in spans:
                for start in range(first, last, step):
                    stop = min(start + step, last)
                    scores = buffer[: stop - start] if out is None else buffer[start:stop]
                    check = predict.write_scores(X.layout, shift, theta, start, stop, block, work, scores)
                    if visit:
                        visit(slice(start, stop), scores, check == 0)

        over_rows(task, self.n, self.seconds(k), n_jobs)


class DenseMatrix(Matrix):
    def __init__(self, array: Array) -> None:
        self.n, self.p = array.shape
        if array.dtype.char in "fe":
            self.rounding = np.full(self.p, float(np.finfo(array.dtype).eps))
        size = array.itemsize
        down, across = array.strides
        readable = array.size > SMALL and array.dtype in (FLOAT64, _FLOAT32) and array.flags.aligned
        if readable and array.flags.c_contiguous:
            self.layout = RowMajor(frozen(array.ravel()), self.p, self.p)
        elif readable and across == size and down > 0 and down % size == 0:
            flat = np.lib.stride_tricks.as_strided(array, ((self.n - 1) * down // size + self.p,), (size,))
            self.layout = RowMajor(frozen(flat), down // size, self.p)
        elif readable and down == size:
            table = np.empty((self.p, 3), np.int64)
            table[:] = array.ctypes.data, COLUMN_TYPES.index(array.dtype), size
            table[:, 0] += across * np.arange(self.p)
            self.layout = ColumnMajor(table, self.p)
        else:
            exact_in_float32 = array.size > SMALL and (size <= 2 or array.dtype.char == "f")
            array = np.require(array, np.float32, ["C", "A"]) if exact_in_float32 else as_floats(array)
            self.layout = RowMajor(frozen(array.ravel()), self.p, self.p)
        self._array = array

    def for_pass(self, shift: Array, order: int = passes.GRADIENT, k: int = 1) -> Matrix:
        is_long = self.p >= _LONG_ROW * k and self.entries > 8 * SMALL and type(self.layout) is RowMajor
        return _LongRowMatrix(self, shift) if is_long and order < passes.BLOCKS else self

    def take(self, rows: Choice) -> Matrix:
        if isinstance(rows, slice) or not self._array.flags.c_contiguous:
            return DenseMatrix(self._array[rows])
        return DenseMatrix(self._array.take(rows, axis=0))

    def select(self, columns: Choice, n_jobs: int | None = 1) -> Matrix:
        if isinstance(columns, slice) or not self._array.flags.c_contiguous:
            return DenseMatrix(self._array[:, columns])
        out = np.empty((self.n, len(columns)), self._array.dtype)

        def task(spans: Spans) -> None:
            for first, last in spans:  # unless told to clip, numpy writes to a buffer first
                self._array[first:last].take(columns, axis=1, out=out[first:last], mode="clip")

        over_rows(task, self.n, out.size * 2e-9, n_jobs)
        return DenseMatrix(out)

    def dense(self) -> Array:
        return self._array


class _LongRowMatrix(Matrix):
    def __init__(self, X: DenseMatrix, shift: Array) -> None:
        self.n = X.n
        self.p = X.p
        self.layout = LongRows(X.layout.values, X.layout.stride, X.p, aligned_zeros(1, padded(X.p))[0])
        self.layout.shift[: X.p] = shift[: X.p]

    def block(self, n_targets: int = 0, order: int = passes.GRADIENT) -> Array:
        return passes.scratch(n_targets + 1, 16 if self.p < 128 else 8)


class ColumnMatrix(Matrix):
    """Separate 1-D arrays of any real type."""

    def __init__(self, columns: Sequence[Array]) -> None:
        self._columns = [
            column
            if column.dtype in COLUMN_TYPES and column.flags.c_contiguous and column.flags.aligned
            else as_floats(column)
            for column in columns
        ]
        self.n = len(columns[0])
        self.p = len(columns)
        table = [(column.ctypes.data, COLUMN_TYPES.index(column.dtype), column.itemsize) for column in self._columns]
        self.layout = ColumnMajor(np.array(table, np.int64), self.p)

    def take(self, rows: Choice) -> Matrix:
        return from_columns([column[rows] for column in self._columns])

    def select(self, columns: Choice, n_jobs: int | None = 1) -> Matrix:
        return from_columns([self._columns[j] for j in np.arange(self.p)[columns]])

    def dense(self) -> Array:
        return np.array(self._columns, FLOAT64).T

    def replaced(self, columns: dict[int, Array]) -> Matrix:
        return ColumnMatrix([columns.get(j, own) for j, own in enumerate(self._columns)])


def from_columns(columns: Sequence[Array]) -> Matrix:
    is_large = len(columns) * len(columns[0]) > SMALL
    matrix = ColumnMatrix(columns) if is_large else DenseMatrix(np.array(columns, FLOAT64).T)
    matrix.rounding = rounding_of([column.dtype for column in columns])
    return matrix
