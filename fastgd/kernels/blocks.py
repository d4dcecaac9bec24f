"""Arithmetic on a block (see `tiles`). `count` is its number of rows, a multiple of LANES."""

from typing import Any

from .jit import helper, inlined, polymorphic
from .simd import LANES, Array, element, lane_sum, load, multiply_add, splat, square_root, store
from .tiles import SIDE, STRIP, TALL, diagonal_tile, square_tile, strip_tile, tall_tile

ROW_MULTIPLE = 4 * LANES  # the rows that `combine_lines` takes at a time
_PANEL = 120  # lines that stay in the L2 cache while the others pass by; a multiple of every tile's sides


@polymorphic
def upcoming(X: Any, start: int, count: int, j: int) -> int:
    """The address of the j-th of p equal pieces of the rows from `start`, for prefetching."""
    return 0


@inlined
def combine_lines(block: Array, n_lines: int, count: int, theta: Array, a: int, out: Array) -> None:
    """out[a] = theta[a, :n_lines] @ block[:n_lines]."""
    for i in range(0, count, ROW_MULTIPLE):
        z0 = z1 = z2 = z3 = splat(0.0)
        for j in range(n_lines):
            w, at = element(theta, a * theta.shape[1] + j), j * block.shape[1] + i
            z0, z1 = multiply_add(w, load(block, at), z0), multiply_add(w, load(block, at + LANES), z1)
            z2 = multiply_add(w, load(block, at + 2 * LANES), z2)
            z3 = multiply_add(w, load(block, at + 3 * LANES), z3)
        at = a * out.shape[1] + i
        store(out, at, z0)
        store(out, at + LANES, z1)
        store(out, at + 2 * LANES, z2)
        store(out, at + 3 * LANES, z3)


@inlined
def add_line_dots(X: Any, following: int, block: Array, count: int, work: Array, a: int, out: Array) -> None:
    """out[a] += block @ work[a], while prefetching the second half of the rows of X from `following`."""
    for j in range(0, X.p + 1, STRIP):
        ahead = upcoming(X, following, count, (X.p + j) // 2), upcoming(X, following, count, (X.p + j) // 2 + 1)
        strip_tile(work, a, block, j, count, out, a, ahead)


@inlined
def scale_lines(block: Array, n_lines: int, count: int, h: Array, out: Array) -> None:
    """out = block * sqrt(h), so that the products of out carry the weights h."""
    for i in range(0, count, LANES):
        root = square_root(load(h, i))
        for j in range(n_lines):
            store(out, j * block.shape[1] + i, root * load(block, j * block.shape[1] + i))


@helper
def add_line_products(X: Any, following: int, block: Array, count: int, G: Array) -> None:
    """Upper triangle of G += block @ block.T, while prefetching the rows of X from `following`."""
    width = G.shape[0]
    pace = X.p / ((width // SIDE) * (width // SIDE + 1))
    piece = 0.0
    for low in range(0, width, _PANEL):
        high = width if width < low + _PANEL else low + _PANEL
        for top in range(0, low, TALL):
            for left in range(low, high, SIDE):
                tall_tile(block, top, block, left, count, G, top, (upcoming(X, following, count, int(piece)),))
                piece += 2 * pace * TALL / SIDE
        for top in range(low, high, SIDE):
            for left in range(top, high, SIDE):
                ahead = upcoming(X, following, count, int(piece)), upcoming(X, following, count, int(piece + pace))
                piece += 2 * pace
                if left == top:
                    diagonal_tile(block, top, block, left, count, G, top, ahead)
                else:
                    square_tile(block, top, block, left, count, G, top, ahead)


@inlined
def add_line_squares(block: Array, n_lines: int, count: int, h: Array, out: Array, first: int) -> None:
    """out[0, first:] += block @ h and out[1, first:] += block**2 @ h."""
    for j in range(n_lines):
        total = squares = splat(0.0)
        for i in range(0, count, LANES):
            x = load(block, j * block.shape[1] + i)
            weighted = x * load(h, i)
            total, squares = total + weighted, multiply_add(weighted, x, squares)
        out[0, first + j] += lane_sum(total)
        out[1, first + j] += lane_sum(squares)
