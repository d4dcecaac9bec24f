"""The R of a QR factorisation of the rows, which keeps the digits that their products lose."""

import functools
import operator
from dataclasses import dataclass

import numpy as np

from ..data.matrices import SMALL
from ..data.rows import Rows
from ..kernels import passes, reflections
from ..kernels.simd import Array
from ..kernels.threads import Spans, over_rows

_BLOCK_ROWS = 256


def triangle(matrix: Array) -> Array:
    """R of the QR factorisation; `matrix` may be overwritten."""
    from scipy.linalg import lapack

    size = min(matrix.shape)
    return np.triu(lapack.dgeqrt(min(size, 32), matrix, overwrite_a=True)[0][:size]) if size else matrix


@dataclass
class _RFactor:
    """Adding two gives the R of both sets of rows."""

    R: Array

    def __iadd__(self, other: _RFactor) -> _RFactor:
        m = len(self.R)
        for first in range(0, m, _BLOCK_ROWS):
            lines, block = other.R[first : first + _BLOCK_ROWS], passes.scratch(m, _BLOCK_ROWS)
            block[:m, : len(lines)] = lines.T
            reflections.absorb_block(block, len(lines), np.empty((4, m + 3)), self.R)
        return self


def r_factor_of_rows(rows: Rows, shift: Array, offset: Array) -> Array:
    """Of [X, Y] less `shift` and then `offset`, times the roots of the weights."""
    n, m = rows.X.n, len(shift)
    if n < 2 * m or n * m <= SMALL:  # a copy is then no larger than R, or quicker than compiling
        centred = np.column_stack([rows.X.dense(), rows.Y.T]) - shift - offset
        return triangle(centred * np.sqrt(rows.weights_or_ones())[:, None])
    parts = rows.slabs(least_rows=8 * m) if not rows.X.is_dense else [rows]
    return functools.reduce(operator.iadd, (_reflected(part, shift, offset) for part in parts)).R[:m, :m]


def _reflected(rows: Rows, shift: Array, offset: Array) -> _RFactor:
    X, m = rows.X, reflections.r_factor_width(len(shift))

    def task(spans: Spans) -> _RFactor:
        R, block, work = np.zeros((m, m)), passes.scratch(m + 1, _BLOCK_ROWS), np.empty((4, m + 3))
        h = np.empty(block.shape[1])
        for first, last in spans:
            reflections.absorb_rows(X.layout, rows.Y, rows.weights, shift, offset, first, last, block, h, work, R)
        return _RFactor(R)

    return over_rows(task, X.n, 3 * X.seconds(1, 1), rows.n_jobs, m**3 * 3e-11)
