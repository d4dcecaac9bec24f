"""Nearly collinear columns, such as powers of a calendar year, and the rotation that parts them.

Their products lose the difference between them, so no solver that works from products can find the optimum.
"""

import numpy as np

from ..data.rows import Rows
from ..kernels.normal_equations import EPSILON, FAR, amplification
from ..kernels.simd import Array
from ..limits import fits_in_memory
from ..linalg.least_squares import pivot_r_factor
from ..linalg.moments import Moments, take_moments
from ..linalg.preconditioners import Cholesky
from ..linalg.wide import row_space
from ..tuning import FEW_COLUMNS, THOROUGH_PRODUCTS
from .problem import Problem
from .rotation import Basis, ColumnRotation, Rotation
from .row_space import into_row_space

_LIKELIEST = 64  # columns that are checked, of many
_WORST_CONDITION = 1e11  # of a Gram matrix that Newton's method can work with
_SAFE_CONDITION = 1e8  # as a penalty bounds it; rows whose loss is nearly straight make the Hessian's worse


def find_rotation(problem: Problem, thoroughly: bool = False) -> Rotation | None:
    """A better basis, if one is needed. Looking `thoroughly`, at each of many columns, is for a fit that is stuck."""
    penalty, moments, p = problem.penalty, problem.moments, problem.description.p
    if not problem.source.repeatable:
        return None
    curvature = max(1.0, problem.family.typical_curvature(float(moments.mean[p:].max())))
    if thoroughly:
        size = _n_numeric(problem)
        is_worth_it = not _checks_all(problem) and size < moments.count and moments.count * size**2 < THOROUGH_PRODUCTS
        return _rotate_collinear(problem, curvature, takes_all=True) if is_worth_it else None
    may_be_wide = problem.source.in_memory and not (moments.full or penalty.has_kinks or problem.description.categories)
    if may_be_wide and penalty.ridge and (rotation := into_row_space(problem, penalty.ridge / curvature)):
        return rotation
    return _rotate_collinear(problem, curvature, _checks_all(problem))


def _n_numeric(problem: Problem) -> int:
    return problem.description.p - sum(map(len, problem.description.categories))


def _checks_all(problem: Problem) -> bool:
    """Whether every column is looked at unasked. Many sparse ones would have to be walked as dense."""
    return _n_numeric(problem) <= FEW_COLUMNS or (problem.moments.full and problem.description.layout.is_dense)


def _suspects(problem: Problem, curvature: float, takes_all: bool) -> Array:
    """Powers, products and timestamps are far from zero for their spread, as indicators and noise are not."""
    penalty, p = problem.penalty, problem.description.p
    squared_mean, variance = problem.moments.mean[:p] ** 2, problem.moments.variance[:p]
    spread = variance if problem.has_intercept else variance + squared_mean
    ridge = None if penalty.has_kinks else penalty.ridge
    can_rotate = spread > 0 if ridge is not None else (spread > 0) & penalty.unpenalised
    for category in problem.description.categories:  # their dependences are exact
        can_rotate[category.start : category.stop] = False
    if takes_all:
        columns = can_rotate.nonzero()[0]
    else:
        columns = (can_rotate & (16 * squared_mean > variance)).nonzero()[0]
        columns = np.sort(columns[np.argsort(variance[columns] / squared_mean[columns])[:_LIKELIEST]])
    is_propped_up = spread[columns].sum() < _SAFE_CONDITION * (ridge or 0.0) / curvature
    return columns[:0] if is_propped_up else columns


def _moments_of_columns(rows: Rows, columns: Array) -> Moments:
    return take_moments(rows.select(columns), full=True, with_r_factor=True)


def _rotate_collinear(problem: Problem, curvature: float, takes_all: bool) -> Basis | None:
    source, moments, intercept = problem.source, problem.moments, problem.has_intercept
    columns = _suspects(problem, curvature, takes_all)
    if (size := len(columns)) < 2:
        return None
    part = moments if moments.full else source.reduce(_moments_of_columns, columns)
    places = columns if moments.full else np.arange(size)
    gram, mean = part.covariance[places[:, None], places], part.mean[places]
    factor = Cholesky(gram if intercept else gram + np.outer(mean, mean))
    blur = 1 if problem.description.layout.is_dense else FAR  # of products whose columns are not quite centred
    if not factor.damping and factor.amplification() < _WORST_CONDITION / blur:
        return None
    part = source.reduce(_moments_of_columns, columns) if part.r_factor is None else part.select(places.tolist())
    assert part.r_factor is not None
    rounding = problem.description.column_rounding()[columns]
    pivoted = pivot_r_factor(part.r_factor, part, np.zeros(size), rounding, intercept)
    rank = pivoted.rank
    if rounding.max() <= EPSILON and amplification(pivoted.A, rank, np.empty(size)) < _WORST_CONDITION:
        return None  # exactly collinear, which does no harm
    if isinstance(source, Rows) and not fits_in_memory(2 * (source.X.entries + source.X.n * size)):
        return None
    lines = np.tril(pivoted.A[:rank, :rank]) * pivoted.scale[:rank, None]
    Q = row_space(np.vstack([lines, pivoted.A[rank:size, :rank] @ lines])[np.argsort(pivoted.basis)])[0]
    kept = np.delete(np.arange(problem.description.p), columns)
    return Basis(problem, ColumnRotation(columns, kept, mean * intercept, Q))
