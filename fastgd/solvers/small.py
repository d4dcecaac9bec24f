"""Small least squares, which is nearly all Python by the general route: this one takes a third of the time."""

import numpy as np

from ..data.matrices import SMALL, DenseMatrix
from ..data.rows import Rows, Source
from ..kernels import passes
from ..kernels.simd import LANES
from ..kernels.small import fit_small
from ..linalg.least_squares import EVERY_DIGIT, Factor, Solution
from ..linalg.moments import Moments
from ..model.options import Options
from ..objectives.penalties import build_penalty
from ..objectives.problem import Problem
from ..tuning import ALWAYS_COVARIANCE
from .driver import Burst, Trace
from .lstsq import Direct
from .solve import Outcome
from .status import Status


def solve_small(rows: Source, options: Options) -> Outcome | None:
    """What `solve` would give. None where the problem is not small, or anything about it needs care."""
    if type(rows) is not Rows or type(X := rows.X) is not DenseMatrix or not options.is_one_direct_solve:
        return None
    (Y, weights, _), description, p = rows.response, rows.description, X.p
    k = len(Y)
    if X.n * p > SMALL or not 0 < p <= ALWAYS_COVARIANCE or k > ALWAYS_COVARIANCE or description.rounding is not None:
        return None

    penalty, intercept = build_penalty(options, description, None), bool(options.fit_intercept)
    zeros, side, block = np.zeros, passes.product_width(p + k + 1), X.block(k, passes.HESSIAN)
    length = block.shape[1]
    shift, table, theta, squares = zeros(p + k), zeros((side, side)), zeros((k, p + 1)), zeros(k)
    L, basis, scale = zeros((p, p)), zeros(p, np.intp), zeros(p)
    error = fit_small(
        X.layout, Y, weights, intercept, penalty.l2, shift, table, L, basis, scale, theta, squares, block,
        zeros((3, length)), zeros(length), zeros(p), zeros(p), zeros((k, p + 2, 2 * LANES)), zeros((2, k, p + 2)),
    )  # fmt: skip
    if not error < EVERY_DIGIT:
        return None

    count = int(np.count_nonzero(weights)) if len(weights) else X.n
    moments = Moments(shift, table, True, count, rows.dropped, X.n * p)
    problem = Problem(rows, moments, [options.family] * k, penalty, intercept)
    solver = Direct.solved(problem, Solution(theta, squares, p, Factor(L, p, basis, scale), error))
    return Outcome(problem, solver, Trace([Burst(1, 1, [sum(solver.values())], None)], 1), Status.CONVERGED)
