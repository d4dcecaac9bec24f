"""Category codes as a matrix of indicators."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from ..kernels.simd import Array
from .matrices import SMALL, DenseMatrix, Matrix, from_columns
from .sparse import SparseMatrix

_MOST_DENSE_LEVELS = 200


class Codes(NamedTuple):
    """A category with `width` columns. The value v sets column v - first, if there is one."""

    values: Array
    width: int
    first: int = 0

    def counts(self) -> Array:
        return np.bincount(self.values[self.values >= self.first] - self.first, minlength=self.width)


def from_table(parts: Sequence[Array | Codes], is_part: bool = False) -> Matrix:
    """Sparse where there are many levels, unless it is small and no other part has to be of the same kind."""
    n = len(parts[0].values if isinstance(parts[0], Codes) else parts[0])
    n_levels = sum(part.width for part in parts if isinstance(part, Codes))
    if n_levels > _MOST_DENSE_LEVELS and (is_part or n * n_levels > 64 * SMALL):
        return SparseMatrix(sparse.hstack([_sparse(part) for part in parts], format="csr"))
    lines: list[Array] = []
    for part in parts:
        lines += [part.values == part.first + k for k in range(part.width)] if isinstance(part, Codes) else [part]
    return from_columns(lines) if lines else DenseMatrix(np.empty((n, 0)))


def _sparse(part: Array | Codes) -> sparse.csr_array:
    if not isinstance(part, Codes):
        return sparse.csr_array(part[:, None].astype(float))
    rows = np.flatnonzero(part.values >= part.first)
    return sparse.csr_array(
        (np.ones(len(rows)), (rows, part.values[rows] - part.first)), (len(part.values), part.width)
    )
