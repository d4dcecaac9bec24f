"""Rank and the shortest solution, by a pivoted QR factorisation of centred, scaled columns.

A is (p + k, m): a line for each column and target, holding the weighted, centred rows or any matrix with the
same products, divided by the root of the total weight.
"""

import math

from .jit import helper, kernel
from .normal_equations import EPSILON, add_multiple, amplification, cholesky, dot, substitute
from .simd import Array

RANK_TOLERANCE = 1e-13
_PIVOT_SLACK = 1e-3  # on squared lengths


@kernel
def scale_columns(A: Array, mean: Array, basis: Array, scale: Array) -> None:
    """Scale so that no column's rounding, which grows with its offset, passes RANK_TOLERANCE."""
    m = A.shape[1]
    for j in range(len(basis)):
        spread, rounding = math.sqrt(dot(A, j * m, A, j * m, m)), abs(mean[j]) * EPSILON / RANK_TOLERANCE
        basis[j], scale[j] = j, spread if spread > rounding else rounding
        for i in range(m if scale[j] > 0 else 0):
            A[j, i] /= scale[j]


@helper
def _choose_pivot(A: Array, rank: int, scale: Array, lengths: Array) -> int:
    """Of the columns far enough from the span, the longest in the user's units, which keeps `shorten` stable."""
    m, longest, pivot = A.shape[1], 0.0, -1
    for j in range(rank, len(scale)):
        lengths[j] = dot(A, j * m + rank, A, j * m + rank, m - rank)
        longest = lengths[j] if lengths[j] > longest else longest
    best = 0.0
    for j in range(rank, len(scale)):
        if (
            lengths[j] > _PIVOT_SLACK * longest
            and lengths[j] > RANK_TOLERANCE**2
            and math.sqrt(lengths[j]) * scale[j] > best
        ):
            pivot, best = j, math.sqrt(lengths[j]) * scale[j]
    return pivot


@kernel
def reflect_columns(A: Array, rank: int, most: int, basis: Array, scale: Array, lengths: Array) -> int:
    """Go on from `rank` until `most` columns are taken or none is left. A[:rank, :rank] becomes the lower factor."""
    m = A.shape[1]
    while rank < most:
        pivot = _choose_pivot(A, rank, scale, lengths)
        if pivot < 0:
            break
        for i in range(m):
            A[rank, i], A[pivot, i] = A[pivot, i], A[rank, i]
        basis[rank], basis[pivot], scale[rank], scale[pivot] = basis[pivot], basis[rank], scale[pivot], scale[rank]
        diagonal = math.sqrt(lengths[pivot]) * (-1.0 if A[rank, rank] > 0 else 1.0)
        A[rank, rank] -= diagonal
        for j in range(rank + 1, len(A)):
            factor = dot(A, rank * m + rank, A, j * m + rank, m - rank) / (diagonal * A[rank, rank])
            add_multiple(factor, A, rank * m + rank, A, j * m + rank, m - rank)
        A[rank, rank] = diagonal
        rank += 1
    return rank


@kernel
def express_in_basis(A: Array, rank: int, scale: Array, first: int, last: int) -> None:
    """Turn A[j, :rank], for j from `first` to `last` past the basis, into that line's coefficients on the basis."""
    m, p = A.shape[1], len(scale)
    for j in range(first, last):
        for i in range(rank - 1, -1, -1):
            # Rounding must not tie a column to others: a tiny one's huge coefficient would leak into it.
            A[j, i] = 0.0 if j < p and abs(A[j, i]) < RANK_TOLERANCE / 4 else A[j, i] / A[i, i]
            add_multiple(-A[j, i], A, i * m, A, j * m, i)
        for i in range(rank):
            A[j, i] *= (scale[j] if j < p else 1.0) / scale[i]


@kernel
def basic_solution(A: Array, rank: int, basis: Array, mean: Array, theta: Array, squares: Array) -> None:
    """Write theta (k, p + 1) on the basis alone, and each target's mean squared residual."""
    m, p = A.shape[1], len(basis)
    for a in range(len(theta)):
        squares[a] = dot(A, (p + a) * m + rank, A, (p + a) * m + rank, m - rank)
        theta[a, p] = mean[p + a]
        for i in range(p):
            theta[a, basis[i]] = A[p + a, i] if i < rank else 0.0
            theta[a, p] -= theta[a, basis[i]] * mean[basis[i]]


@kernel
def error_estimate(A: Array, rank: int, basis: Array, scale: Array, theta: Array, squares: Array, x: Array) -> float:
    """The relative error of a basic solution: the condition number, and its square times the residual's share."""
    growth, worst = amplification(A, rank, x), 0.0
    for a in range(len(theta)):
        size = 0.0
        for i in range(rank):
            size += (theta[a, basis[i]] * scale[i]) ** 2
        worst = squares[a] / size if squares[a] > worst * size and size > 0 else worst
    return 4 * EPSILON * (math.sqrt(growth) + growth * math.sqrt(worst))


@kernel
def add_dependences(A: Array, rank: int, first: int, last: int, K: Array) -> None:
    """Lower triangle of K += CᵀC, where C is the lines `first` to `last` of dependent columns."""
    for j in range(first, last):
        for i in range(rank):
            if A[j, i] != 0:
                add_multiple(A[j, i], A, j * A.shape[1], K, i * K.shape[1], i + 1)


@kernel
def shorten(A: Array, rank: int, basis: Array, mean: Array, K: Array, x: Array, theta: Array) -> None:
    """Spread a basic solution over the dependent columns: the shortest has C·(I + CᵀC)⁻¹·basic on them."""
    m, p = A.shape[1], len(basis)
    for i in range(rank):
        K[i, i] = (K[i, i] + 1) * (1 + 4 * EPSILON)
    for a in range(len(theta) if cholesky(K, rank) else 0):
        for i in range(rank):
            x[i] = theta[a, basis[i]]
        substitute(K, rank, x)
        for j in range(rank, p):
            share = theta[a, basis[j]] = dot(A, j * m, x, 0, rank)
            gap = mean[basis[j]]
            for i in range(rank):
                theta[a, basis[i]] -= share * A[j, i]
                gap -= A[j, i] * mean[basis[i]]
            theta[a, p] -= share * gap
