"""Plain steps on single dense rows, four at a time.

Each update waits on the last, which limits a simple loop. Here one sweep takes the four rows' products with w and
with each other; the four steps follow from those in scalars, and a second sweep applies them.
"""

from typing import NamedTuple

from .jit import inlined
from .layouts import RowMajor, entry, span
from .losses import Loss, terms
from .optimizers import Iterate, Rule, rate_at
from .prefetching import per_line, prefetch_once
from .sampling import Draws, offset_of, prefetch_response, row_at, weight_of
from .simd import element, load, multiply_add, splat, store
from .tiles import lane_sums


class Grouped(NamedTuple):
    l2: float

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        X = draws.X
        w = state.theta
        b = w[0, X.p]
        free = state.free[0, X.p]
        total = 0.0
        for at in range(first, last, 4):
            left = last - at
            step = done + at - first
            i0, soon0 = _look_ahead(draws, at)
            i1, soon1 = _look_ahead(draws, at + 1 if left > 1 else at)
            i2, soon2 = _look_ahead(draws, at + 2 if left > 2 else at)
            i3, soon3 = _look_ahead(draws, at + 3 if left > 3 else at)
            z0 = z1 = z2 = z3 = g01 = g02 = g03 = g12 = g13 = g23 = splat(0.0)
            for j in span(X, i0):
                _prefetch_next_lines(X, j, soon0, soon1)
                x0, x1, x2, x3 = entry(X, i0, j)[1], entry(X, i1, j)[1], entry(X, i2, j)[1], entry(X, i3, j)[1]
                v = load(w, j)
                z0, z1 = multiply_add(x0, v, z0), multiply_add(x1, v, z1)
                z2, z3 = multiply_add(x2, v, z2), multiply_add(x3, v, z3)
                g01, g02, g03 = multiply_add(x0, x1, g01), multiply_add(x0, x2, g02), multiply_add(x0, x3, g03)
                g12, g13, g23 = multiply_add(x1, x2, g12), multiply_add(x1, x3, g13), multiply_add(x2, x3, g23)
            a0, a1, a2, a3 = lane_sums((z0, z1, z2, z3))
            d01, d02, d03, d12, d13, d23 = lane_sums((g01, g02, g03, g12, g13, g23))
            v0, e0, c0 = _single(self, draws, loss, rule, i0, a0 + b, step + 1, True)
            a1, a2, a3 = multiply_add(e0, d01, c0 * a1), multiply_add(e0, d02, c0 * a2), multiply_add(e0, d03, c0 * a3)
            b = multiply_add(e0, free, b)
            v1, e1, c1 = _single(self, draws, loss, rule, i1, a1 + b, step + 2, left > 1)
            a2, a3 = multiply_add(e1, d12, c1 * a2), multiply_add(e1, d13, c1 * a3)
            b = multiply_add(e1, free, b)
            v2, e2, c2 = _single(self, draws, loss, rule, i2, a2 + b, step + 3, left > 2)
            a3 = multiply_add(e2, d23, c2 * a3)
            b = multiply_add(e2, free, b)
            v3, e3, c3 = _single(self, draws, loss, rule, i3, a3 + b, step + 4, left > 3)
            b = multiply_add(e3, free, b)
            total += (v0 + v1) + (v2 + v3)
            keep = c0 * c1 * c2 * c3
            e0, e1, e2 = e0 * (c1 * c2 * c3), e1 * (c2 * c3), e2 * c3
            for j in span(X, i0):
                _prefetch_next_lines(X, j, soon2, soon3)
                v = multiply_add(e1, entry(X, i1, j)[1], multiply_add(e0, entry(X, i0, j)[1], keep * load(w, j)))
                store(w, j, multiply_add(e3, entry(X, i3, j)[1], multiply_add(e2, entry(X, i2, j)[1], v)))
        w[0, X.p] = b
        return total


@inlined
def _look_ahead(draws: Draws, position: int) -> tuple[int, int]:
    """The row at this place, and where a later one starts, for the sweeps to prefetch a line at a time."""
    soon = row_at(draws, position + draws.ahead)
    prefetch_response(draws, soon)
    prefetch_once(draws.X.values, soon * draws.X.stride)
    return row_at(draws, position), soon * draws.X.stride


@inlined
def _prefetch_next_lines(X: RowMajor, j: int, first: int, second: int) -> None:
    if j & (per_line(X.values) - 1) == 0:
        prefetch_once(X.values, first + j + per_line(X.values))
        prefetch_once(X.values, second + j + per_line(X.values))


@inlined
def _single(
    stepper: Grouped, draws: Draws, loss: Loss, rule: Rule, i: int, z: float, step: int, is_real: bool
) -> tuple[float, float, float]:
    """Row i's loss at score z, and e and c of the update w = c·w + e·x."""
    if not is_real:
        return 0.0, 0.0, 1.0
    value, slope, _ = terms(loss, element(draws.y, i), z + offset_of(draws, i, 0))
    weight = weight_of(draws, i)
    rate = rate_at(rule, step)
    return weight * value, (-rate * weight) * slope, 1.0 - rate * stepper.l2
