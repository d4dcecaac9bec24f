"""Numbers for the columns that have occurred, so that a hashed matrix's empty ones cost nothing."""

import numpy as np

from ...data.matrices import Matrix, frozen
from ...data.recoding import Recoding
from ...kernels.layouts import CompressedRows
from ...kernels.online import forget_columns, number_columns
from ...kernels.simd import Array


class Numbering:
    """In order of first appearance. The table from column to number is zeros that are touched only where needed."""

    def __init__(self, p: int, columns: Array | None = None) -> None:
        self._numbers = np.zeros(p, np.uint32)
        self._seen = np.empty(0, np.uint32)
        self._count = 0
        if columns is not None:
            self.number(columns)

    @property
    def columns(self) -> Array:
        return self._seen[: self._count]

    def number(self, columns: Array) -> Array:
        if (most := min(self._count + len(columns), len(self._numbers))) > len(self._seen):
            self._seen = np.append(self.columns, np.empty(2 * most - self._count, np.uint32))
        out = np.empty(len(columns), np.uint32)
        columns = frozen(np.ascontiguousarray(columns, np.uint32))
        self._count = number_columns(columns, self._numbers, self._seen, self._count, out)
        return out

    def keep_first(self, count: int) -> None:
        forget_columns(self.columns[count:], self._numbers)
        self._count = count

    def spread(self, lines: Array, recoding: Recoding, extra: int = 0) -> Array:
        """Values for the numbered columns and then `extra` more, as values for all the new columns and those."""
        p, known = len(self._numbers), lines.shape[-1] - extra
        whole = np.zeros((*lines.shape[:-1], p + extra))
        whole[..., self.columns[:known]] = lines[..., :known]
        whole[..., p:] = lines[..., known:]
        return recoding.spread(whole)

    def renumbered(self, X: Matrix, also: Array | None = None) -> Matrix:
        """X on the numbered columns, which grow to hold its own and those `also`. Only sparse rows leave any out."""
        if isinstance(layout := X.layout, CompressedRows):
            if also is not None:
                self.number(also)
            columns = frozen(self.number(layout.columns[: X.entries]))
            return _Renumbered(X, layout._replace(columns=columns, p=self._count))
        if (self.number(np.arange(X.p)) != np.arange(X.p)).any():
            return X.select(self.columns.astype(np.intp)).by_rows(1)
        return X


class _Renumbered(Matrix):
    """For row operations and scores alone: the columns no longer rise within a row."""

    is_dense = False

    def __init__(self, X: Matrix, layout: CompressedRows) -> None:
        self.n = X.n
        self.p = layout.p
        self.layout = layout

    @property
    def entries(self) -> int:
        return len(self.layout.columns)
