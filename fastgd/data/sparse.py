"""SciPy sparse matrices of any format, as checked CSR."""

import numpy as np
lazy from scipy import sparse

from ..kernels import passes
from ..kernels.layouts import CompressedRows
from ..kernels.normal_equations import FAR
from ..kernels.simd import Array
from ..kernels.threads import Spans, over_rows
from ..limits import MOST_COLUMNS
from .matrices import FLOAT64, Choice, Matrix, as_floats, frozen, is_tiny


class SparseMatrix(Matrix):
    is_dense = False

    @staticmethod
    def pass_seconds(n: int, entries: float, k: int = 1, products: int = 0) -> float:
        row = entries / max(n, 1) + 2
        return n * row * (k * 1e-9 + products * row * 5e-10)

    @staticmethod
    def affordable_shift(mean: Array, variance: Array) -> Array:
        """The means of the columns that are far from zero, and so nearly full already."""
        return np.where(mean * mean > FAR * variance, mean, 0.0)

    def __init__(self, X: sparse.sparray, n_jobs: int | None = None) -> None:
        self.n, self.p = X.shape
        if self.p > MOST_COLUMNS:
            raise ValueError(f"X has {self.p:,} columns; the limit is {MOST_COLUMNS:,}")
        if X.dtype.char == "f":
            self.rounding = np.broadcast_to(float(np.finfo(X.dtype).eps), self.p)
        # SciPy's own conversions trust the indices, so they are checked first.
        if X.format in ("csr", "csc"):
            in_order = _check_compressed(X, n_jobs)
        elif (
            X.format == "coo"
            and X.nnz
            and not all(0 <= at.min() <= at.max() < size for at, size in zip(X.coords, X.shape))
        ):
            raise ValueError("sparse X has an index out of range")
        elif X.format == "bsr":
            X.copy().check_format(full_check=True)
        if X.format != "csr" or not in_order:
            X = X.astype(FLOAT64, copy=False).tocsr(copy=True) if X.dtype == FLOAT64 else _widened(X).tocsr()
            X.has_canonical_format = X.has_sorted_indices = False
            X.sum_duplicates()
        columns = np.ascontiguousarray(X.indices, np.int32)
        starts = np.ascontiguousarray(X.indptr, np.int64)
        self.layout = CompressedRows(frozen(as_floats(X.data)), frozen(columns.view(np.uint32)), frozen(starts), self.p)
        self._source = X
        self._shifted: tuple[Array | None, Matrix | None] = None, None

    @property
    def entries(self) -> int:
        return int(self.layout.starts[-1])

    @property
    def _csr(self) -> sparse.csr_array:
        return sparse.csr_array((self.layout.values, self._source.indices, self._source.indptr), shape=(self.n, self.p))

    def take(self, rows: Choice) -> Matrix:
        return SparseMatrix(self._csr[rows])

    def select(self, columns: Choice, n_jobs: int | None = 1) -> Matrix:
        return SparseMatrix(self._csr[:, columns])

    def dense(self) -> Array:
        return self._csr.toarray()

    def appended(self, columns: Array) -> Matrix:
        return SparseMatrix(sparse.hstack([self._csr, sparse.csr_array(columns)], format="csr"))

    def stacked(self, bottom: Matrix) -> Matrix:
        if not isinstance(bottom, SparseMatrix):
            return super().stacked(bottom)
        return SparseMatrix(sparse.vstack([self._csr, bottom._csr]))

    def tiny_columns(self, columns: Array) -> list[int]:
        return np.intersect1d(columns, self.layout.columns[is_tiny(self.layout.values)]).tolist()

    def row_products_seconds(self) -> float:
        counts = np.bincount(self.layout.columns[: self.entries].view(np.int32)).astype(float)
        return 5e-9 * float(np.einsum("i,i", counts, counts))

    def row_products(self) -> Array:
        return (self._csr @ self._csr.T).toarray()

    def shifted(self, shift: Array) -> Matrix:
        """Only columns far from zero are ever shifted, and those are nearly full already."""
        if self._shifted[0] is not shift:
            self._shifted = shift, None
            if shift[: self.p].any():
                means = sparse.csr_array(np.ones((self.n, 1))) @ sparse.csr_array(shift[None, : self.p])
                self._shifted = shift, SparseMatrix(self._csr - means)
        return self._shifted[1] or self

    def incomplete_rows(self) -> Array:
        mask = np.zeros(self.n, bool)
        faults = np.flatnonzero(~np.isfinite(self.layout.values[: self.entries]))
        mask[np.searchsorted(self.layout.starts, faults, side="right") - 1] = True
        return mask


def _widened(X: sparse.sparray) -> sparse.coo_array:
    """A float64 copy whose duplicate entries have not been added up in a narrower type."""
    X = X.tocoo()
    return type(X)((X.data.astype(FLOAT64), X.coords), shape=X.shape)


def _check_compressed(X: sparse.sparray, n_jobs: int | None) -> bool:
    """Refuse indices that point outside the matrix, and return whether they rise within each line."""
    lines, length = X.shape if X.format == "csr" else X.shape[::-1]
    starts = frozen(np.ascontiguousarray(X.indptr, np.int64))
    indices = frozen(np.require(X.indices, np.int32 if X.indices.dtype == np.int32 else np.int64, ["C", "A"]))
    stored = min(len(indices), len(X.data))
    if len(starts) != lines + 1 or starts[0] != 0 or starts[-1] > stored or (starts[1:] < starts[:-1]).any():
        raise ValueError("sparse X has an invalid index pointer (indptr)")

    def task(spans: Spans) -> Array:
        faults = np.zeros(2, np.int64)
        for first, last in spans:
            passes.count_faults(indices, starts, length, first, last, faults)
        return faults

    outside, unordered = over_rows(task, lines, stored * 2e-10 if lines else 0.0, n_jobs)
    if outside:
        raise ValueError(f"sparse X has an index out of range for its shape {X.shape}")
    return not unordered
