"""A least-squares fit for each run of rows, by the same steps as a single fit.

Group g has the rows starts[g] to starts[g + 1]. Each writes its coefficients, twice its objective, y's spread,
its rank, and a bound on its relative error, which is infinite until it is solved.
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
    theta: Array  # (groups, k, p + 1), zeros
    squares: Array  # (groups, k)
    spreads: Array  # (groups, k)
    means: Array  # (groups, 2, p + k): shift and offset
    ranks: Array
    errors: Array


class Scratch(NamedTuple):
    block: Array
    h: Array
    G: Array
    L: Array  # (p, p)
    basis: Array
    scale: Array
    x: Array
    mean: Array  # (p + k,)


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
def _clear(array: Array) -> None:
    for j in range(array.size):
        store(array, j, 0.0)


@kernel
def fit_by_cholesky(
    X: RowMajor, Y: Array, s: Array, starts: Array, intercept: bool, l2: Array, work: Scratch, fits: Fits
) -> int:
    """Returns the flags of `centre_products` over all the groups."""
    m, G, all_flags = X.p + len(Y), work.G, 0
    for g in range(len(starts) - 1):
        shift, flags = fits.means[g, 0], 0
        if starts[g] == starts[g + 1]:
            continue
        leading_mean(X, Y, s, starts[g], starts[g + 1], work.block, work.h, shift)
        for attempt in range(3):
            for j in range(m if attempt else 0):
                shift[j] += G[m, j]
            _clear(G)
            product_sums(X, Y, s, shift, starts[g], starts[g + 1], work.block, work.h, G)
            flags = normal_equations.centre_products(G, shift)
            if not flags & normal_equations.OFF_CENTRE:
                break
        all_flags |= flags
        for j in range(m):
            fits.means[g, 1, j] = G[m, j]
        for a in range(len(Y)):
            fits.spreads[g, a] = normal_equations.second_moment(G, shift, intercept, X.p + a, X.p + a)
        _clear(work.L)
        fits.ranks[g] = rank = normal_equations.scale_gram(G, shift, intercept, l2, work.L, work.basis, work.scale)
        if normal_equations.cholesky(work.L, rank):
            fits.errors[g] = normal_equations.solve_moments(
                G, shift, intercept, work.L, rank, work.basis, work.scale, work.x, fits.theta[g], fits.squares[g]
            )
    return all_flags


@kernel
def fit_by_qr(
    X: RowMajor, Y: Array, s: Array, starts: Array, chosen: Array, intercept: bool, l2: Array,
    A: Array, work: Scratch, fits: Fits,
) -> None:  # fmt: skip
    """Solve the `chosen` groups again from their rows. A has room for the longest, and p more under a penalty."""
    p = X.p
    for g in chosen:
        first, count, total = starts[g], starts[g + 1] - starts[g], 0.0
        for i in range(count):
            total += s[first + i] if len(s) else 1.0
        _clear(A)
        for j in range(len(A)):
            shift, offset = (fits.means[g, 0, j], fits.means[g, 1, j]) if intercept else (0.0, 0.0)
            work.mean[j] = shift + offset
            for i in range(count):
                value = X.values[(first + i) * X.stride + j] if j < p else Y[j - p, first + i]
                A[j, i] = ((value - shift) - offset) * math.sqrt((s[first + i] if len(s) else 1.0) / total)
            if j < p and l2[j]:
                A[j, count + j] = math.sqrt(l2[j])
        pivoting.scale_columns(A, work.mean, work.basis, work.scale)
        rank = pivoting.reflect_columns(
            A, as_index(0), p if p < A.shape[1] else A.shape[1], work.basis, work.scale, work.x
        )
        pivoting.express_in_basis(A, rank, work.scale, rank, len(A))
        pivoting.basic_solution(A, rank, work.basis, work.mean, fits.theta[g], fits.squares[g])
        fits.errors[g] = pivoting.error_estimate(
            A, rank, work.basis, work.scale, fits.theta[g], fits.squares[g], work.x
        )
        fits.ranks[g] = rank
        _clear(work.L)
        pivoting.add_dependences(A, rank, rank, p, work.L)
        pivoting.shorten(A, rank, work.basis, work.mean, work.L, work.x, fits.theta[g])
