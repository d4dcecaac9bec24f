"""A least-squares fit for each run of rows, by the same steps as a single fit.

Group g has the rows starts[g] to starts[g + 1].
"""

import math
from typing import NamedTuple

from . import normal_equations, pivoting
from .jit import helper, kernel
from .layouts import RowMajor, prefetch_row
from .passes import leading_mean, product_sums
from .simd import Array, as_index, element, store

_AHEAD = 24  # rows


class Fits(NamedTuple):
    """An entry for each of many models."""

    theta: Array  # (models, k, p + 1), zeros
    squares: Array  # (models, k): twice the mean loss
    spreads: Array  # (models, k): y's variance, or its mean square where there is no intercept
    variances: Array  # (models, p): the inverse Hessian's diagonal; NaN, which stays where a column is aliased
    ranks: Array
    errors: Array  # a bound on theta's relative error; infinite until it is solved


class Scratch(NamedTuple):
    G: Array  # as `centre_products` leaves it
    shift: Array  # (p + k,)
    l2: Array  # (p,): this model's
    L: Array  # (p, p)
    basis: Array
    scale: Array
    x: Array
    mean: Array  # (p + k,)


class Terms(NamedTuple):
    """What all the models share. The arrays have an entry for each column."""

    intercept: bool
    l1: Array
    l2: Array
    lower: Array
    upper: Array
    is_standardized: Array  # by each model's own rows
    rounding: Array


@kernel
def sort_by_group(codes: Array, cursors: Array, order: Array) -> None:
    """Counting sort; `cursors` starts at each group's first place."""
    for i in range(len(codes)):
        store(order, cursors[codes[i]], i)
        cursors[codes[i]] += 1


@kernel
def gather(X: RowMajor, order: Array, out: Array) -> None:
    """out = X[order], flat. The rows lie scattered, so each is asked for early."""
    for i in range(len(order)):
        prefetch_row(X, order[i + _AHEAD if i + _AHEAD < len(order) else i], 0)
        for j in range(X.p):
            store(out, i * X.p + j, element(X.values, order[i] * X.stride + j))


@helper
def clear(array: Array) -> None:
    for j in range(array.size):
        store(array, j, 0.0)


@helper
def measure(X: RowMajor, Y: Array, s: Array, first: int, last: int, block: Array, h: Array, work: Scratch) -> int:
    """Write these rows' moments to work.G and work.shift, and return the flags of `centre_products`."""
    m, flags = len(work.shift), 0
    clear(work.shift)
    leading_mean(X, Y, s, first, last, block, h, work.shift)
    for attempt in range(3):
        for j in range(m if attempt else 0):
            work.shift[j] += work.G[m, j]
        clear(work.G)
        product_sums(X, Y, s, work.shift, first, last, block, h, work.G)
        flags = normal_equations.centre_products(work.G, work.shift)
        if not flags & normal_equations.OFF_CENTRE:
            break
    return flags


@helper
def penalty_scale(terms: Terms, work: Scratch, j: int) -> float:
    """Column j's standard deviation if its penalty is in those, or else one."""
    varies = work.G[j, j] > (normal_equations.EPSILON * work.shift[j]) ** 2
    return math.sqrt(work.G[j, j]) if terms.is_standardized[j] and varies else 1.0


@helper
def write_variances(L: Array, rank: int, basis: Array, scale: Array, x: Array, out: Array) -> float:
    """For the columns in the basis: the diagonal of the inverse of the matrix that L factors.

    Returns its sum on scaled columns, which bounds that inverse's norm.
    """
    trace = 0.0
    for j in range(rank):
        total = 0.0
        for i in range(j, rank):
            rest = 1.0 if i == j else 0.0
            for earlier in range(j, i):
                rest -= L[i, earlier] * x[earlier]
            x[i] = rest / L[i, i]
            total += x[i] * x[i]
        out[basis[j]] = total / scale[j] ** 2
        trace += total
    return trace


@helper
def _take_off_ridge(work: Scratch, fits: Fits, g: int) -> None:
    for a in range(fits.theta.shape[1]):
        for j in range(len(work.l2)):
            fits.squares[g, a] -= work.l2[j] * fits.theta[g, a, j] ** 2


@helper
def solve_by_cholesky(terms: Terms, work: Scratch, fits: Fits, g: int) -> None:
    """Model g, from the moments in `work`. Its squares are negative if they have cancelled."""
    p, G, shift = len(work.basis), work.G, work.shift
    noise = 0.0
    for j in range(p):
        work.l2[j] = terms.l2[j] * penalty_scale(terms, work, j) ** 2
    for a in range(len(shift) - p):
        fits.spreads[g, a] = normal_equations.second_moment(G, shift, terms.intercept, p + a, p + a)
    clear(work.L)
    fits.ranks[g] = rank = normal_equations.scale_gram(
        G, shift, terms.intercept, work.l2, work.L, work.basis, work.scale
    )
    if not normal_equations.cholesky(work.L, rank):
        return
    growth = write_variances(work.L, rank, work.basis, work.scale, work.x, fits.variances[g])
    fits.errors[g] = normal_equations.solve_with_growth(
        G, shift, terms.intercept, work.L, rank, work.basis, work.scale, work.x, fits.theta[g], fits.squares[g], growth
    )
    for i in range(rank):
        j = work.basis[i]
        noise += terms.rounding[j] ** 2 * normal_equations.second_moment(G, shift, False, j, j) / work.scale[i] ** 2
    if fits.errors[g] * noise > normal_equations.EPSILON:  # the weakest direction may be a coarse type's rounding
        fits.errors[g] = math.inf
    _take_off_ridge(work, fits, g)


@helper
def solve_by_qr(A: Array, terms: Terms, work: Scratch, fits: Fits, g: int) -> None:
    """Model g, from A as `pivoting` takes it, with p spare places at the end of each line; and from its moments."""
    p, m = len(work.basis), len(work.shift)
    for j in range(p):
        work.l2[j] = terms.l2[j] * penalty_scale(terms, work, j) ** 2
        A[j, A.shape[1] - p + j] = math.sqrt(work.l2[j])
        size = math.sqrt(normal_equations.second_moment(work.G, work.shift, False, j, j))
        work.mean[j] = size * (1.0 if terms.rounding[j] <= normal_equations.EPSILON else math.sqrt(p))
        work.mean[j] *= terms.rounding[j] / normal_equations.EPSILON
    pivoting.scale_columns(A, work.mean, work.basis, work.scale)
    for j in range(m):
        work.mean[j] = work.shift[j] + work.G[m, j] if terms.intercept else 0.0
    theta, squares, variances = fits.theta[g], fits.squares[g], fits.variances[g]
    fits.ranks[g] = rank = pivoting.reflect_columns(A, as_index(0), p, work.basis, work.scale, work.x)
    pivoting.express_in_basis(A, rank, work.scale, rank, len(A))
    pivoting.basic_solution(A, rank, work.basis, work.mean, theta, squares)
    fits.errors[g] = pivoting.error_estimate(A, rank, work.basis, work.scale, theta, squares, work.x)
    write_variances(A, rank, work.basis, work.scale, work.x, variances)
    for j in range(rank, p):
        variances[work.basis[j]] = math.nan
        for i in range(rank):
            variances[work.basis[i]] = math.nan if A[j, i] else variances[work.basis[i]]
    clear(work.L)
    pivoting.add_dependences(A, rank, rank, p, work.L)
    pivoting.shorten(A, rank, work.basis, work.mean, work.L, work.x, theta)
    _take_off_ridge(work, fits, g)


@kernel
def fit_by_cholesky(
    X: RowMajor, Y: Array, s: Array, starts: Array, terms: Terms, block: Array, h: Array, work: Scratch, fits: Fits
) -> int:
    """Returns the flags of `centre_products` over all the groups."""
    flags = 0
    for g in range(len(starts) - 1):
        if starts[g] < starts[g + 1]:
            flags |= measure(X, Y, s, starts[g], starts[g + 1], block, h, work)
            solve_by_cholesky(terms, work, fits, g)
    return flags


@kernel
def fit_by_qr(
    X: RowMajor, Y: Array, s: Array, starts: Array, terms: Terms, block: Array, h: Array, work: Scratch, fits: Fits,
    chosen: Array, A: Array,
) -> None:  # fmt: skip
    """Solve the `chosen` groups again from their rows. A has room for the longest, and p more."""
    p, m = X.p, len(work.shift)
    for g in chosen:
        first = starts[g]
        measure(X, Y, s, first, starts[g + 1], block, h, work)
        clear(A)
        for j in range(m):
            shift, rest = (work.shift[j], work.G[m, j]) if terms.intercept else (0.0, 0.0)
            for i in range(starts[g + 1] - first):
                value = X.values[(first + i) * X.stride + j] if j < p else Y[j - p, first + i]
                A[j, i] = ((value - shift) - rest) * math.sqrt((s[first + i] if len(s) else 1.0) / work.G[m, m])
        solve_by_qr(A, terms, work, fits, g)
