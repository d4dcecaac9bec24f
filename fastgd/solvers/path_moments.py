"""Paths of squared error from its moments, with no pass over the rows."""

from collections.abc import Iterator

import numpy as np

from ..kernels import path_ridge
from ..kernels.simd import Array, aligned_zeros, padded
from ..model.penalty import Penalty
from ..objectives.problem import Problem
from .proximal import QuadraticModel, is_trusted

_BURST = 5e7  # entries of the Hessian that one kernel call may visit for each alpha, so that Ctrl-C is heard
_TRIDIAGONAL_COLUMNS = 48  # from which one reduction beats a factor for each alpha
_WORST_CONDITION = 1e8  # of a ridge system that the reduction, which unlike Cholesky's minds scales, may solve


def follow_moments(problem: Problem, target: int, alphas: Array, start: Array) -> Iterator[Array]:
    """Runs of optima (alphas, 1, p + 1). They stop before the first that the moments cannot give accurately."""
    moments, p = problem.moments, problem.description.p
    mean, y = moments.mean, p + target
    products, spread = moments.table, moments.variance
    if not problem.has_intercept:
        products, spread = moments.covariance + np.outer(mean, mean), spread + mean * mean
    varies, penalty = spread[:p] > 0, problem.penalty
    if not varies.all():
        rest = penalty.project(np.zeros(p))
        penalty = Penalty(penalty.l1, penalty.l2, *np.where(varies, [penalty.lower, penalty.upper], rest))

    def with_intercepts(coef: Array) -> Array:
        intercepts = mean[y] - np.einsum("ij,j->i", coef, mean[:p]) if problem.has_intercept else np.zeros(len(coef))
        return np.column_stack([coef, intercepts])[:, None]

    w, done = penalty.project(start[0, :p]).copy(), 0
    if p >= _TRIDIAGONAL_COLUMNS and not problem.penalty.has_kinks and penalty.l2.all():
        coef = _ridge_path(products[:p, :p], products[y, :p], varies / np.sqrt(penalty.l2), alphas)
        if done := len(coef):
            w = coef[-1].copy()
            yield with_intercepts(coef)
    model = QuadraticModel(products, p)
    slope = model.times(w) - products[y, :p]
    burst = max(1, int(_BURST / (p * p * (1 + p / 50 * penalty.has_l2))))
    for first in range(done, len(alphas), burst):
        coef, pivots = model.minimise_along(penalty, alphas[first : first + burst], w, slope, 1e-22 * spread[y])
        count = int(np.append(is_trusted(pivots, problem.penalty), False).argmin())
        yield with_intercepts(coef[:count])
        if count < len(coef):
            return


def _ridge_path(hessian: Array, cross: Array, scales: Array, alphas: Array) -> Array:
    """For as many of the alphas as are large enough. `scales` brings every L2 strength to one."""
    size = len(cross)
    trace = np.einsum("ii,i,i", hessian, scales, scales)
    if not trace > 0 or alphas[0] * _WORST_CONDITION < trace / size:
        return np.empty((0, size))
    scales = scales / np.sqrt(trace)  # or squares of the entries may be out of range
    A, work, below = aligned_zeros(size, padded(size)), aligned_zeros(3, padded(size)), np.empty(size)
    np.multiply(hessian, scales, out=A[:, :size])
    A *= scales[:, None]
    burst = max(1, int(4 * _BURST / size**2))
    for last in range(size, 0, -burst):
        path_ridge.tridiagonalise(A, max(last - burst, 0), last, work, below)
    shifts = alphas / trace
    shifts = shifts[shifts * _WORST_CONDITION >= A.diagonal().max()]
    coef = np.empty((len(shifts), size))
    path_ridge.solve_shifted(A, below, cross * scales, shifts, work[0], coef)
    return coef * scales
