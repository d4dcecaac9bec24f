"""Ridge for many strengths from one reduction to tridiagonal form (Golub and Van Loan, 2013, section 8.3.1).

LAPACK's would do the same, but its threads fight with those that the folds run in.
"""

import math

from .jit import inlined, kernel
from .normal_equations import add_multiple, dot
from .simd import LANES, Array, lane_sum, load, multiply_add, splat, store


@inlined
def _update_row(A: Array, i: int, work: Array, v: int) -> None:
    """A[i, :i + 1] -= u·qᵀ + q·uᵀ for the last reflection, and its part of the product of A with row `v`."""
    width = A.shape[1]
    u_i, q_i, v_i = work[0, i], work[1, i], A[v, i]
    total = splat(0.0)
    whole = i & -LANES
    for j in range(0, whole, LANES):
        entry = multiply_add(-u_i, load(work, width + j), multiply_add(-q_i, load(work, j), load(A, i * width + j)))
        store(A, i * width + j, entry)
        total = multiply_add(entry, load(A, v * width + j), total)
        store(work, 2 * width + j, multiply_add(v_i, entry, load(work, 2 * width + j)))
    own = lane_sum(total)
    for j in range(whole, i):
        A[i, j] -= u_i * work[1, j] + q_i * work[0, j]
        own += A[i, j] * A[v, j]
        work[2, j] += v_i * A[i, j]
    A[i, i] -= 2 * u_i * q_i
    work[2, i] = own + A[i, i] * v_i


@kernel
def tridiagonalise(A: Array, first: int, last: int, work: Array, below: Array) -> None:
    """Reduce the rows last - 1 down to `first` of A's lower triangle. `work` (3, width) starts as zeros.

    Row i is left with the diagonal entry, and before it the vector u of a reflection I - u·uᵀ. below[i] takes the
    entry beside the diagonal. Each reflection is applied during the next one's product, to read A half as often.
    """
    width = A.shape[1]
    for i in range(last - 1, first - 1, -1):
        add_multiple(-work[0, i], work, width, A, i * width, i + 1)
        add_multiple(-work[1, i], work, 0, A, i * width, i + 1)
        length = math.sqrt(dot(A, i * width, A, i * width, i))
        below[i] = 0.0
        if length > 0:
            below[i] = -math.copysign(length, A[i, i - 1])
            A[i, i - 1] -= below[i]
            scale = 1 / math.sqrt(-below[i] * A[i, i - 1])
            for j in range(i):
                A[i, j] *= scale
        for j in range(i):
            _update_row(A, j, work, i)
        half = 0.5 * dot(work, 2 * width, A, i * width, i)
        for j in range(i):
            work[0, j] = A[i, j]
            work[1, j] = work[2, j] - half * A[i, j]


@inlined
def _reflect(A: Array, i: int, lines: Array, offset: int) -> None:
    add_multiple(-dot(A, i * A.shape[1], lines, offset, i), A, i * A.shape[1], lines, offset, i)


@kernel
def solve_shifted(A: Array, below: Array, right: Array, alphas: Array, pivots: Array, out: Array) -> None:
    """out[a] = (M + alphas[a]·I)⁻¹·right, from the reduction of M. It overwrites `right`; `pivots` is scratch."""
    size = len(right)
    for i in range(size - 1, 0, -1):
        _reflect(A, i, right, 0)
    for a in range(len(alphas)):
        pivots[0] = A[0, 0] + alphas[a]
        out[a, 0] = right[0]
        for i in range(1, size):
            ratio = below[i] / pivots[i - 1]
            pivots[i] = A[i, i] + alphas[a] - ratio * below[i]
            out[a, i] = right[i] - ratio * out[a, i - 1]
        out[a, size - 1] /= pivots[size - 1]
        for i in range(size - 2, -1, -1):
            out[a, i] = (out[a, i] - below[i + 1] * out[a, i + 1]) / pivots[i]
    for i in range(1, size):
        for a in range(len(alphas)):
            _reflect(A, i, out, a * size)
