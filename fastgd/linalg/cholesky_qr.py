"""An R factor at the cost of a Cholesky factor, where only a few of many columns are collinear.

Pivoted Cholesky (Higham, 1990) finds the columns that are far from each other's span. Their products lose nothing, so
only the residuals of the others, taken from the rows, need a QR factorisation.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack, solve_triangular

from ..data.rows import Rows
from ..kernels import normal_equations
from ..kernels.simd import Array
from .loss_sums import combine_rows
from .moments import Moments
from .qr import triangle

_LEAST_PIVOT = 1e-4  # squared, on a unit diagonal
_WORST_CONDITION = 1e7
_STEEPEST = 1e3  # coefficient of one column on another, past which the shortest solution needs better pivots


class PartlyPivoted(NamedTuple):
    lines: Array  # as `kernels.pivoting` has A: one for each column in `order`, then for each target
    order: Array
    done: int  # the leading columns, which are triangular already
    condition: float  # of their products


def partly_pivoted(rows: Rows, moments: Moments, intercept: bool) -> PartlyPivoted | None:
    """None where too many columns are in doubt."""
    p, mean = rows.X.p, moments.mean * intercept
    gram = moments.covariance if intercept else moments.covariance + np.outer(moments.mean, moments.mean)
    scale = np.sqrt(moments.variance[:p] if intercept else gram.diagonal()[:p])
    inverse = np.divide(1.0, scale, out=np.zeros(p), where=scale > 0)
    favour = inverse * (1 + 1e-3 * scale.argsort().argsort() / p)  # of twins, the longer is taken first
    upper, pivots, done, _ = lapack.dpstrf((gram[:p, :p] * favour * favour[:, None]).T, _LEAST_PIVOT, overwrite_a=True)
    order, basis = (pivots - 1).astype(np.intp), pivots[:done] - 1
    L = np.tril(upper[:done, :done].T)
    condition = normal_equations.amplification(np.ascontiguousarray(L), done, np.empty(done))
    if 8 * (p - done) > p or condition > _WORST_CONDITION:
        return None
    L /= favour[basis, None]
    rest = np.append(order[done:], np.arange(p, len(mean)))
    values = np.column_stack([rows.X.select(np.sort(order[done:])).dense(), rows.Y.T])
    values = values[:, rest.argsort().argsort()] - mean[rest]
    shares = rows.weights_or_ones()[:, None] / moments.total
    shift = rows.X.affordable_shift(mean[:p], moments.variance[:p])
    theta, products = np.zeros((len(rest), p + 1)), gram[np.ix_(basis, rest)]
    for _ in range(2):  # the second round refines the first
        step = solve_triangular(L, products, lower=True, check_finite=False)
        theta[:, basis] += solve_triangular(L, step, lower=True, trans="T", check_finite=False).T
        residuals = np.where(shares > 0, values - rows.X.scores(theta, shift, rows.n_jobs), 0.0)
        residuals -= intercept * (shares * residuals).sum(axis=0)
        products = combine_rows(rows, (shares * residuals).T, shift).T[basis]
    if np.abs(theta[: p - done]).max(initial=0.0) > _STEEPEST:
        return None
    lines = np.zeros((len(mean), len(mean)))
    lines[:done, :done] = L
    lines[done:, :done] = theta[:, basis] @ L
    tail = triangle(np.sqrt(shares) * residuals).T
    lines[done:, done : done + tail.shape[1]] = tail
    return PartlyPivoted(lines, order, done, condition)
