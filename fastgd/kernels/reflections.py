"""The R of a QR factorisation, by Householder reflections that take in one block of rows at a time.

R is upper triangular and `root_width` square, `work` is (4, that width + 3), and the lines past the data are zeros.
"""

import math

from .jit import inlined, kernel
from .layouts import Layout, whole_vectors
from .passes import ALL_AHEAD, block_length, load_with_targets
from .simd import LANES, Array, element, load, multiply_add, padded, splat, square_root, store
from .tiles import lane_sums

_NEGLIGIBLE = 1e-306  # a sum of squares that underflow has robbed of its digits

Four = tuple[float, float, float, float]


def r_factor_width(m: int) -> int:
    return padded(m, 4)


@kernel
def absorb_rows(
    X: Layout, Y: Array, s: Array, shift: Array, offset: Array, first: int, last: int,
    block: Array, h: Array, work: Array, R: Array,
) -> None:  # fmt: skip
    """RᵀR += Zᵀ·diag(s)·Z for Z = [X, Y] - shift - offset, where X is dense."""
    line, m = block.shape[1], len(shift)
    for start in range(first, last, line - LANES):
        rows = block_length(block, start, last)
        load_with_targets(X, Y, s, start, rows, shift, block, h, ALL_AHEAD)
        for i in range(0, rows, LANES):
            root = square_root(load(h, i))
            for j in range(m):
                store(block, j * line + i, root * (load(block, j * line + i) - element(offset, j)))
            store(block, m * line + i, splat(0.0))
        absorb_block(block, rows, work, R)


@kernel
def absorb_block(block: Array, rows: int, work: Array, R: Array) -> None:
    """RᵀR += block @ block.T, which is destroyed. It must hold zeros from `rows` up to a whole vector.

    Reflections are found four at a time, so that each later line is read twice and written once for all four.
    """
    m, count = len(R), whole_vectors(rows)
    for top in range(0, m, 4):
        for a in range(4):
            _reflect_panel(block, count, top, a, work, R)
        for c in range(top + 4, m):
            work[0, c], work[1, c], work[2, c], work[3, c] = _dots(block, count, top, c)
        for a in range(4):  # the products with the lines as the earlier reflections leave them
            head, per_head, per_diagonal = work[a, m], work[a, m + 1], work[a, m + 2]
            for b in range(a):
                for c in range(top + 4, m):
                    work[a, c] = multiply_add(work[a, top + b], work[b, c], work[a, c])
            for c in range(top + 4, m):
                work[a, c] = multiply_add(work[a, c], per_head, R[top + a, c]) * per_diagonal
                R[top + a, c] = multiply_add(work[a, c], head, R[top + a, c])
        for c in range(top + 4, m, 2):
            _add_panel(block, count, top, c, work)


@inlined
def _reflect_panel(block: Array, count: int, top: int, a: int, work: Array, R: Array) -> None:
    """Fold line top + a into R's diagonal and turn the rest of the four. work[a] keeps what later lines need."""
    j, m, line = top + a, len(R), block.shape[1]
    work[a, top], work[a, top + 1], work[a, top + 2], work[a, top + 3] = _dots(block, count, top, j)
    square = multiply_add(R[j, j], R[j, j], work[a, j])
    head = per_head = per_diagonal = 0.0
    if square > _NEGLIGIBLE:
        diagonal = math.sqrt(square) * (-1.0 if R[j, j] > 0 else 1.0)
        head, R[j, j] = R[j, j] - diagonal, diagonal
        per_head, per_diagonal = 1.0 / head, 1.0 / diagonal
    work[a, m], work[a, m + 1], work[a, m + 2] = head, per_head, per_diagonal
    for c in range(j + 1, top + 4):
        factor = multiply_add(work[a, c], per_head, R[j, c]) * per_diagonal
        R[j, c] = multiply_add(factor, head, R[j, c])
        for i in range(0, count, LANES):
            store(block, c * line + i, multiply_add(factor, load(block, j * line + i), load(block, c * line + i)))


@inlined
def _dots(block: Array, count: int, top: int, c: int) -> Four:
    """Of line c with the four from `top`."""
    line = block.shape[1]
    d0 = d1 = d2 = d3 = splat(0.0)
    for i in range(0, count, LANES):
        x, at = load(block, c * line + i), top * line + i
        d0, d1 = multiply_add(x, load(block, at), d0), multiply_add(x, load(block, at + line), d1)
        d2, d3 = multiply_add(x, load(block, at + 2 * line), d2), multiply_add(x, load(block, at + 3 * line), d3)
    return lane_sums((d0, d1, d2, d3))


@inlined
def _add_panel(block: Array, count: int, top: int, c: int, work: Array) -> None:
    """block[c:c + 2] += work[:, c:c + 2].T @ block[top:top + 4]."""
    line = block.shape[1]
    f0, f1, f2, f3 = work[0, c], work[1, c], work[2, c], work[3, c]
    g0, g1, g2, g3 = work[0, c + 1], work[1, c + 1], work[2, c + 1], work[3, c + 1]
    for i in range(0, count, LANES):
        at, to = top * line + i, c * line + i
        v0, v1, v2, v3 = load(block, at), load(block, at + line), load(block, at + 2 * line), load(block, at + 3 * line)
        x, y = multiply_add(f0, v0, load(block, to)), multiply_add(g0, v0, load(block, to + line))
        store(block, to, multiply_add(f3, v3, multiply_add(f2, v2, multiply_add(f1, v1, x))))
        store(block, to + line, multiply_add(g3, v3, multiply_add(g2, v2, multiply_add(g1, v1, y))))
