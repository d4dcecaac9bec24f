"""Columns that are nearly collinear, such as powers of a calendar year, and the rotation that parts them.

Their products lose the difference between them, so no solver that works from products can find the optimum.
"""

import numpy as np

from ..data.rows import Rows, Source
from ..errors import fits_in_memory
from ..kernels.normal_equations import FAR, amplification
from ..kernels.simd import Array
from ..linalg.least_squares import pivot_r_factor
from ..linalg.moments import Moments, take_moments
from ..linalg.preconditioners import Cholesky
from ..linalg.wide import row_space
from .rotation import Basis, ColumnRotation

ALL_CHECKED = 128  # columns; of more, only the likeliest are
_LIKELIEST = 64
_WORST_CONDITION = 1e11  # of a Gram matrix that Newton's method can work with
_SAFE_CONDITION = 1e8  # as a penalty bounds it; rows whose loss is nearly straight make the Hessian's worse


def checks_all(source: Source, moments: Moments) -> bool:
    """Whether `apart` looks at every column unasked. Many sparse ones would have to be walked as dense."""
    return source.description.p <= ALL_CHECKED or (moments.full and not source.description.sparse)


def _suspects(moments: Moments, p: int, intercept: bool, ridge: float, takes_all: bool) -> Array:
    """Powers, products and timestamps are far from zero for their spread, as indicators and noise are not."""
    offset, variance = moments.mean[:p] ** 2, moments.variance[:p]
    spread = variance if intercept else variance + offset
    if takes_all:
        columns = spread.nonzero()[0]
    else:
        columns = ((spread > 0) & (16 * offset > variance)).nonzero()[0]
        columns = np.sort(columns[np.argsort(variance[columns] / offset[columns])[:_LIKELIEST]])
    is_propped_up = spread[columns].sum() < _SAFE_CONDITION * ridge
    return columns[:0] if is_propped_up else columns


def _moments_of_columns(rows: Rows, columns: Array) -> Moments:
    return take_moments(rows.select(columns), full=True, with_r_factor=True)


def rotate_collinear(
    source: Source, moments: Moments, intercept: bool, ridge: float, thoroughly: bool = False
) -> Basis | None:
    """A basis of all but orthogonal columns, if one is needed. `ridge` is what the penalty adds to their products."""
    p = source.description.p
    columns = _suspects(moments, p, intercept, ridge, thoroughly or checks_all(source, moments))
    if (size := len(columns)) < 2:
        return None
    part, places = (
        (moments, columns) if moments.full else (source.reduce(_moments_of_columns, columns), np.arange(size))
    )
    gram, mean = part.covariance[places[:, None], places], part.mean[places]
    factor = Cholesky(gram if intercept else gram + np.outer(mean, mean))
    if not factor.damping and factor.amplification() < _WORST_CONDITION / (FAR if source.description.sparse else 1):
        return None  # sparse columns are not quite centred, which blurs their products
    part = source.reduce(_moments_of_columns, columns) if part.r_factor is None else part.select(places.tolist())
    assert part.r_factor is not None
    pivoted = pivot_r_factor(part.r_factor, part, size, 0.0, intercept)
    rank = pivoted.rank
    if amplification(pivoted.A, rank, np.empty(size)) < _WORST_CONDITION:  # exactly dependent, which does no harm
        return None
    if isinstance(source, Rows) and not fits_in_memory(2 * (source.X.entries + source.X.n * size)):
        return None
    lines = np.tril(pivoted.A[:rank, :rank]) * pivoted.scale[:rank, None]
    Q = row_space(np.vstack([lines, pivoted.A[rank:size, :rank] @ lines])[np.argsort(pivoted.basis)])[0]
    return Basis(source, moments, ColumnRotation(columns, np.delete(np.arange(p), columns), mean * intercept, Q))
