"""From sums of products to least-squares coefficients, by a Cholesky factor on centred, scaled columns.

A factor is L (p, p) with `basis` and `scale`: the leading square of L is the lower factor for the columns
basis[:rank], each divided by its scale. G is the output of `centre_products` for p columns and k targets.
"""

import math

import numpy as np

from .jit import helper, inlined, kernel
from .simd import LANES, Array, as_index, element, lane_sum, load_first, multiply_add, splat, store
from .tiles import SIDE, square_tile

EPSILON = float(np.finfo(float).eps)
SMALLEST_VARIANCE = 1e-280
FINE, OFF_CENTRE, FLAT, NOT_FINITE = 0, 1, 2, 4  # flags
_BAND = 8 * SIDE  # rows of a factor that stay in cache while the earlier ones pass by
FAR = 64.0  # a shift this many variances from the mean costs two digits


@helper
def dot(a: Array, a_offset: int, b: Array, b_offset: int, count: int) -> float:
    total = splat(0.0)
    for j in range(0, count, LANES):
        total = multiply_add(load_first(a, a_offset + j, count - j), load_first(b, b_offset + j, count - j), total)
    return lane_sum(total)


@kernel
def sum_of_squares(values: Array) -> float:
    return dot(values, 0, values, 0, len(values))


@helper
def add_multiple(factor: float, a: Array, a_offset: int, b: Array, b_offset: int, count: int) -> None:
    for j in range(count):
        store(b, b_offset + j, multiply_add(factor, element(a, a_offset + j), element(b, b_offset + j)))


@helper
def _column_flags(shift: float, offset: float, variance: float) -> int:
    if not variance < math.inf:
        return NOT_FINITE
    if offset * offset > FAR * variance + (4 * EPSILON * shift) ** 2:
        return OFF_CENTRE
    return FLAT if variance < SMALLEST_VARIANCE and abs(shift) < 1e-100 else FINE


@kernel
def centre_products(G: Array, shift: Array) -> int:
    """Turn `product_sums` into covariances G[:m, :m], means less the shift G[m, :m], and the weight G[m, m]."""
    m, flags = len(shift), FINE
    share = 1.0 / G[m, m] if G[m, m] > 0 else 0.0
    for j in range(m):
        G[m, j] = G[j, m] * share
    for low in range(0, m, 32):  # in bands, so that the mirrored writes stay in cache
        for j in range(low, m):
            for i in range(low, j + 1 if j < low + 32 else low + 32):
                G[i, j] = G[j, i] = G[i, j] * share - G[m, i] * G[m, j]
    for j in range(m):
        flags |= _column_flags(shift[j], G[m, j], G[j, j])
    return flags


@kernel
def centre_squares(sums: Array, shift: Array) -> int:
    """Turn `square_sums` into means less the shift sums[0, :m] and variances sums[1, :m]."""
    m, flags = len(shift), FINE
    share = 1.0 / sums[0, m] if sums[0, m] > 0 else 0.0
    for j in range(m):
        sums[0, j] *= share
        sums[1, j] = sums[1, j] * share - sums[0, j] * sums[0, j]
        flags |= _column_flags(shift[j], sums[0, j], sums[1, j])
    return flags


@kernel
def add_rows(X: Array, Y: Array, s: Array, shift: Array, G: Array, deviation: Array) -> None:
    """Welford's update of the output of `centre_products` by the few rows of X, which is flat, and Y (k, n)."""
    m, p = len(shift), len(shift) - len(Y)
    for i in range(Y.shape[1]):
        weight = s[i] if len(s) else 1.0
        if weight > 0:
            G[m, m] += weight
            share = weight / G[m, m]
            for j in range(m):
                deviation[j] = ((X[i * p + j] if j < p else Y[j - p, i]) - shift[j]) - G[m, j]
                G[m, j] += share * deviation[j]
            for j in range(m):
                for other in range(m):
                    at = j * G.shape[1] + other
                    store(G, at, (1 - share) * (element(G, at) + share * (deviation[j] * element(deviation, other))))


@helper
def second_moment(G: Array, shift: Array, intercept: bool, i: int, j: int) -> float:
    m = len(shift)
    return G[i, j] if intercept else G[i, j] + (shift[i] + G[m, i]) * (shift[j] + G[m, j])


@kernel
def scale_gram(G: Array, shift: Array, intercept: bool, l2: Array, L: Array, basis: Array, scale: Array) -> int:
    """Fill the lower triangle of L with the penalised Gram matrix of the columns that vary, and return their count."""
    rank = 0
    for j in range(len(basis)):
        size = second_moment(G, shift, intercept, j, j)
        if size > (EPSILON * shift[j]) ** 2:
            basis[rank], scale[rank] = j, math.sqrt(size + l2[j])
            for i in range(rank):
                L[rank, i] = second_moment(G, shift, intercept, j, basis[i]) / (scale[i] * scale[rank])
            L[rank, rank] = 1.0
            rank += 1
    return rank


@kernel
def mirror(triangles: Array, out: Array) -> None:
    """Fill each square of `out` from the upper triangle of one that may be larger."""
    size = out.shape[1]
    for a in range(len(out)):
        for low in range(0, size, 32):  # in bands, so that the mirrored writes stay in cache
            for j in range(low, size):
                for i in range(low, j + 1 if j < low + 32 else low + 32):
                    out[a, i, j] = out[a, j, i] = triangles[a, i, j]


@kernel
def complete(H: Array, free: Array, l2: Array) -> None:
    """Add the L2 penalty to a Hessian, and cut loose the parameters that may not move."""
    for i in range(len(H)):
        for j in range(0 if free[i] else len(H)):
            H[i, j] = H[j, i] = 0.0
        H[i, i] += l2[i]
        H[i, i] = 1.0 if H[i, i] <= 0 else H[i, i]


@kernel
def scale_lower(matrix: Array, scale: Array, damping: float, L: Array) -> bool:
    """Ready L for `cholesky` from a symmetric matrix, writing the `scale` to a unit diagonal; False unless finite."""
    size, check = len(L), 0.0
    for i in range(size):
        scale[i] = 1 / math.sqrt(abs(matrix[i, i])) if matrix[i, i] != 0 else 1.0
    for i in range(size):
        for j in range(size):
            store(L, i * size + j, element(matrix, i * size + j) * scale[i] * element(scale, j) if j <= i else 0.0)
        L[i, i] += damping
        check += dot(L, i * size, L, i * size, i + 1)
    return check < math.inf


@kernel
def cholesky(L: Array, rank: int) -> bool:
    """Factor in place; False if the matrix is singular to working precision. The upper triangle must be zeros."""
    return extend_cholesky(L, as_index(0), rank)


@helper
def extend_cholesky(L: Array, first: int, rank: int) -> bool:
    """As `cholesky`, where the rows before `first`, a multiple of SIDE, are factored already.

    It goes a tile at a time, and borrows the mirror image of each for the products of the columns before it.
    """
    for band in range(first, rank, _BAND):
        end = band + _BAND if band + _BAND < rank else rank
        for left in range(0, end, SIDE):
            for top in range(band if band > left else left, end, SIDE):
                if left < top <= rank - SIDE:
                    _finish_square(L, top, left)
                elif not _finish_edge(L, top, left, rank):
                    return False
    return True


@inlined
def _finish_square(L: Array, top: int, left: int) -> None:
    p, done = L.shape[1], left & -LANES
    square_tile(L, left, L, top, done, L, left, ())
    for j in range(left, left + SIDE):
        inverse = 1.0 / element(L, j * p + j)
        for i in range(top, top + SIDE):
            rest = element(L, i * p + j) - element(L, j * p + i)
            for earlier in range(done, j):
                rest = multiply_add(-element(L, i * p + earlier), element(L, j * p + earlier), rest)
            store(L, i * p + j, rest * inverse)
            store(L, j * p + i, 0.0)


@inlined
def _finish_edge(L: Array, top: int, left: int, rank: int) -> bool:
    """A tile on the diagonal, or one cut short by the last row."""
    p = L.shape[1]
    for j in range(left, left + SIDE if left + SIDE < rank else rank):
        for i in range(top if top > j else j, top + SIDE if top + SIDE < rank else rank):
            rest = element(L, i * p + j) - dot(L, i * p, L, j * p, j)
            if i == j and not rest > 16 * EPSILON:
                return False
            store(L, i * p + j, math.sqrt(rest) if i == j else rest / element(L, j * p + j))
    return True


@kernel
def substitute_forward(L: Array, rank: int, x: Array) -> None:
    """Solve L·x = b in place."""
    for i in range(rank):
        x[i] = (x[i] - dot(L, i * L.shape[1], x, 0, i)) / L[i, i]


@kernel
def substitute_backward(L: Array, rank: int, x: Array) -> None:
    """Solve Lᵀ·x = b in place."""
    for i in range(rank - 1, -1, -1):
        x[i] /= L[i, i]
        add_multiple(-x[i], L, i * L.shape[1], x, 0, i)


@kernel
def substitute(L: Array, rank: int, x: Array) -> float:
    """Solve L·Lᵀ·x = b in place, and return bᵀx."""
    substitute_forward(L, rank, x)
    energy = dot(x, 0, x, 0, rank)
    substitute_backward(L, rank, x)
    return energy


@kernel
def amplification(L: Array, rank: int, x: Array) -> float:
    """Estimate the norm of the inverse of L·Lᵀ by inverse iteration."""
    for i in range(rank):
        x[i] = (i * 0.6180339887 + 0.3) % 1.0 - 0.45
    growth = 1.0
    for _ in range(3 if rank else 0):
        before = dot(x, 0, x, 0, rank)
        substitute(L, rank, x)
        growth = math.sqrt(dot(x, 0, x, 0, rank) / before)
    return growth


@kernel
def solve_moments(
    G: Array, shift: Array, intercept: bool, L: Array, rank: int, basis: Array, scale: Array,
    x: Array, theta: Array, squares: Array,
) -> float:  # fmt: skip
    """Write theta (k, p + 1), which starts as zeros, and twice each target's objective into `squares`.

    Returns a bound on theta's relative error on scaled columns; infinity where this factor cannot tell the rank.
    """
    return solve_with_growth(G, shift, intercept, L, rank, basis, scale, x, theta, squares, amplification(L, rank, x))


@helper
def solve_with_growth(
    G: Array, shift: Array, intercept: bool, L: Array, rank: int, basis: Array, scale: Array,
    x: Array, theta: Array, squares: Array, growth: float,
) -> float:  # fmt: skip
    """As `solve_moments`, given the norm of the inverse of L·Lᵀ or a bound on it."""
    m, p = len(shift), len(basis)
    worst = cancelled = 0.0
    for i in range(rank):  # sums about a shift that is not the mean are that much less exact
        share = (G[m, basis[i]] / scale[i]) ** 2
        cancelled = share if share > cancelled else cancelled
    growth *= 1 + cancelled
    for i in range(rank):  # the rounding of a column with a large offset can hide a dependence
        if growth * (EPSILON * shift[basis[i]] / scale[i]) ** 2 > 0.5 or not growth < 1e12:
            return math.inf
    for a in range(m - p):
        for i in range(rank):
            x[i] = second_moment(G, shift, intercept, p + a, basis[i]) / scale[i]
        spread = second_moment(G, shift, intercept, p + a, p + a)
        squares[a] = spread - substitute(L, rank, x)
        size = dot(x, 0, x, 0, rank)
        error = 8 * EPSILON * growth * (1 + math.sqrt(spread / size) if size > 0 else 1.0)
        worst = error if error > worst else worst
        if squares[a] < 1e-5 * (spread + size):  # cancelled: only the rows can give it
            squares[a] = -1.0
        level = shift[p + a] + G[m, p + a]
        for i in range(rank):
            theta[a, basis[i]] = x[i] / scale[i]
            level -= theta[a, basis[i]] * (shift[basis[i]] + G[m, basis[i]])
        theta[a, p] = level if intercept else 0.0
    return worst if worst < 1 else 1.0


@kernel
def correct(
    sums: Array, G: Array, shift: Array, intercept: bool, l2: Array, L: Array, rank: int, basis: Array,
    scale: Array, x: Array, theta: Array, squares: Array,
) -> float:  # fmt: skip
    """Take one refinement step from the output of `gather_lanes`, and return its relative size."""
    m, p = len(shift), len(basis)
    worst = 0.0
    for a in range(m - p):
        level = (sums[0, a, p] + sums[1, a, p]) / G[m, m] if intercept else 0.0
        size = 0.0
        squares[a] = (sums[0, a, p + 1] + sums[1, a, p + 1]) / G[m, m] - level * level
        for i in range(rank):
            j = basis[i]
            x[i] = ((sums[0, a, j] + sums[1, a, j]) / G[m, m] - G[m, j] * level - l2[j] * theta[a, j]) / scale[i]
            size += (theta[a, j] * scale[i]) ** 2
            squares[a] += l2[j] * theta[a, j] * theta[a, j]
        gain = substitute(L, rank, x)
        squares[a] = squares[a] - gain if gain < squares[a] else 0.0
        change = dot(x, 0, x, 0, rank)
        worst = change / (size + change) if change > worst * (size + change) else worst
        for i in range(rank):
            theta[a, basis[i]] += x[i] / scale[i]
            level -= x[i] / scale[i] * (shift[basis[i]] + G[m, basis[i]])
        theta[a, p] += level if intercept else 0.0
    return math.sqrt(worst)
