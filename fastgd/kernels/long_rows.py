"""Dense rows so long that a block of them would not fit in L1, read four at a time where they lie.

This layout serves passes that take no outer products. Like a sparse one, it holds nothing in the block.
"""

from typing import NamedTuple

from .blocks import add_line_squares
from .jit import inlined
from .layouts import whole_vectors
from .prefetching import prefetch
from .simd import LANES, Array, Lanes, element, lane_sum, load, load_first, multiply_add, splat, store


class LongRows(NamedTuple):
    values: Array
    stride: int
    p: int
    shift: Array  # padded with zeros to a whole vector

    def held(self) -> int:
        return 0

    def load_block(self, start: int, rows: int, shift: Array, block: Array, halves: int) -> None:
        pass

    def score_block(self, start: int, rows: int, block: Array, theta: Array, a: int, work: Array) -> None:
        for i in range(0, rows, 4):
            z0 = z1 = z2 = z3 = splat(0.0)
            for j in range(0, self.p, LANES):
                x0, x1, x2, x3 = _four_rows(self, start, rows, i, j, 0)
                w = load_first(theta, a * theta.shape[1] + j, self.p - j)
                z0, z1, z2, z3 = (
                    multiply_add(x0, w, z0),
                    multiply_add(x1, w, z1),
                    multiply_add(x2, w, z2),
                    multiply_add(x3, w, z3),
                )
            b = theta[a, self.p]
            work[a, i], work[a, i + 1] = lane_sum(z0) + b, lane_sum(z1) + b
            work[a, i + 2], work[a, i + 3] = lane_sum(z2) + b, lane_sum(z3) + b

    def add_gradient(self, start: int, rows: int, block: Array, work: Array, a: int, gradient: Array) -> None:
        total, line = 0.0, a * gradient.shape[1]
        for i in range(0, rows, 4):
            d0, d1, d2, d3 = _four_weights(work, a * work.shape[1], rows, i)
            total += (d0 + d1) + (d2 + d3)
            for j in range(0, self.p, LANES):
                x0, x1, x2, x3 = _four_rows(self, start, rows, i, j, 2)
                part = multiply_add(d3, x3, multiply_add(d2, x2, multiply_add(d1, x1, d0 * x0)))
                store(gradient, line + j, load(gradient, line + j) + part)
        gradient[a, self.p] += total

    def add_products(
        self, start: int, rows: int, block: Array, m: int, h: Array, weigh: bool, scaled: Array, G: Array
    ) -> None:
        pass

    def add_squares(self, start: int, rows: int, block: Array, m: int, h: Array, out: Array) -> None:
        for i in range(0, rows, 4):
            h0, h1, h2, h3 = _four_weights(h, 0, rows, i)
            for j in range(0, self.p, LANES):
                x0, x1, x2, x3 = _four_rows(self, start, rows, i, j, 0)
                prefetch(self.values, (start + rows + i + 2) * self.stride + 2 * j)
                prefetch(self.values, (start + rows + i + 2) * self.stride + 2 * j + LANES)
                u0, u1, u2, u3 = h0 * x0, h1 * x1, h2 * x2, h3 * x3
                squares = multiply_add(u3, x3, multiply_add(u2, x2, multiply_add(u1, x1, u0 * x0)))
                store(out, j, load(out, j) + ((u0 + u1) + (u2 + u3)))
                store(out, out.shape[1] + j, load(out, out.shape[1] + j) + squares)
        add_line_squares(block, m - self.p, whole_vectors(rows), h, out, self.p)


@inlined
def _four_rows(X: LongRows, start: int, rows: int, i: int, j: int, fetch: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Shifted values from column j of rows i to i + 3, the last repeating. It prefetches two later rows."""
    prefetch(X.values, (start + rows + i + fetch) * X.stride + 2 * j)
    prefetch(X.values, (start + rows + i + fetch) * X.stride + 2 * j + LANES)
    at, count, shift = (start + i) * X.stride + j, X.p - j, load(X.shift, j)
    second = at + X.stride if i + 1 < rows else at
    third = second + X.stride if i + 2 < rows else second
    fourth = third + X.stride if i + 3 < rows else third
    x0, x1 = load_first(X.values, at, count), load_first(X.values, second, count)
    x2, x3 = load_first(X.values, third, count), load_first(X.values, fourth, count)
    return x0 - shift, x1 - shift, x2 - shift, x3 - shift


@inlined
def _four_weights(weights: Array, offset: int, rows: int, i: int) -> tuple[float, float, float, float]:
    at = offset + i
    second, third = element(weights, at + 1) if i + 1 < rows else 0.0, element(weights, at + 2) if i + 2 < rows else 0.0
    return element(weights, at), second, third, element(weights, at + 3) if i + 3 < rows else 0.0
