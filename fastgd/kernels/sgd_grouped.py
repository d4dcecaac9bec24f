"""Plain steps on single dense rows, four at a time.

Each update waits on the last, which limits a simple loop. Here one sweep over w applies the last four steps, and
takes the next four rows' products with the result and with each other. Their steps follow from those in scalars.
"""

from typing import NamedTuple

from .jit import inlined
from .layouts import RowMajor
from .losses import Loss, terms
from .optimizers import Iterate, Rule, rate_at
from .prefetching import per_line, prefetch_once
from .sampling import Draws, offset_of, prefetch_response, weight_of
from .simd import LANES, Array, Lanes, as_index, element, load, load_first, multiply_add, splat, store
from .tiles import lane_sums

type Four[T] = tuple[T, T, T, T]
type Products = tuple[Lanes, ...]  # of four rows with w, then of each with those after it


class Steps(NamedTuple):
    """w = keep·w + the rows times their factors."""

    starts: Four[int]  # of the rows, among X's values
    factors: Four[float]
    keep: float


class Grouped(NamedTuple):
    l2: float
    extras: bool | None  # None where there is no penalty, weight, offset or decay, whose code is then left out

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        X = draws.X
        w = state.theta
        b = w[0, X.p]
        free = state.free[0, X.p]
        total = 0.0
        steps = Steps(_starts(X, _rows(draws, first, last)), (0.0, 0.0, 0.0, 0.0), 1.0)
        for at in range(first, last, 4):
            i0, i1, i2, i3 = rows = _rows(draws, at, last)
            starts = _starts(X, rows)
            sums = _sweep(X, w, steps, starts, _look_ahead(self, draws, at))
            a0, a1, a2, a3, d01, d02, d03, d12, d13, d23 = lane_sums(sums[:4]) + lane_sums(sums[4:])
            left = last - at
            step = done + at - first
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
            steps = Steps(starts, (e0 * (c1 * c2 * c3), e1 * (c2 * c3), e2 * c3, e3), c0 * c1 * c2 * c3)
        for j in range(0, X.p, LANES):
            _apply(X, w, steps, j, X.p - j)
        w[0, X.p] = b
        return total


@inlined
def _rows(draws: Draws, at: int, last: int) -> Four[int]:
    """Past `last`, the row before it."""
    order = draws.order
    if at + 3 < last:
        rows = element(order, at), element(order, at + 1), element(order, at + 2), element(order, at + 3)
    else:
        end = last - 1
        rows = element(order, min(at, end)), element(order, min(at + 1, end)), element(order, end), element(order, end)
    return as_index(rows[0]), as_index(rows[1]), as_index(rows[2]), as_index(rows[3])


@inlined
def _starts(X: RowMajor, rows: Four[int]) -> Four[int]:
    return rows[0] * X.stride, rows[1] * X.stride, rows[2] * X.stride, rows[3] * X.stride


@inlined
def _look_ahead(stepper: Grouped, draws: Draws, at: int) -> Four[int]:
    """Where four later rows start, for the sweep to prefetch a line at a time."""
    rows = _rows(draws, at + draws.ahead, len(draws.order))
    for i in rows:
        if stepper.extras is None:
            prefetch_once(draws.y, i)
        else:
            prefetch_response(draws, i)
        prefetch_once(draws.X.values, i * draws.X.stride)
    return _starts(draws.X, rows)


@inlined
def _sweep(X: RowMajor, w: Array, steps: Steps, starts: Four[int], later: Four[int]) -> Products:
    zero = splat(0.0)
    sums = zero, zero, zero, zero, zero, zero, zero, zero, zero, zero
    rest = X.p & (LANES - 1)
    for j in range(0, X.p - rest, LANES):
        _prefetch_lines(X, later, j)
        sums = _add_products(X, starts, j, LANES, _apply(X, w, steps, j, LANES), sums)
    if rest:
        j = X.p - rest
        _prefetch_lines(X, later, j)
        sums = _add_products(X, starts, j, rest, _apply(X, w, steps, j, rest), sums)
    return sums


@inlined
def _prefetch_lines(X: RowMajor, starts: Four[int], j: int) -> None:
    if j & (per_line(X.values) - 1) == 0:
        for start in starts:
            prefetch_once(X.values, start + j + per_line(X.values))


@inlined
def _load(X: RowMajor, starts: Four[int], j: int, count: int) -> Four[Lanes]:
    return (
        load_first(X.values, starts[0] + j, count),
        load_first(X.values, starts[1] + j, count),
        load_first(X.values, starts[2] + j, count),
        load_first(X.values, starts[3] + j, count),
    )


@inlined
def _apply(X: RowMajor, w: Array, steps: Steps, j: int, count: int) -> Lanes:
    x0, x1, x2, x3 = _load(X, steps.starts, j, count)
    e0, e1, e2, e3 = steps.factors
    moved = multiply_add(
        e3, x3, multiply_add(e2, x2, multiply_add(e1, x1, multiply_add(e0, x0, steps.keep * load(w, j))))
    )
    store(w, j, moved)
    return moved


@inlined
def _add_products(X: RowMajor, starts: Four[int], j: int, count: int, w: Lanes, sums: Products) -> Products:
    x0, x1, x2, x3 = _load(X, starts, j, count)
    return (
        multiply_add(x0, w, sums[0]),
        multiply_add(x1, w, sums[1]),
        multiply_add(x2, w, sums[2]),
        multiply_add(x3, w, sums[3]),
        multiply_add(x0, x1, sums[4]),
        multiply_add(x0, x2, sums[5]),
        multiply_add(x0, x3, sums[6]),
        multiply_add(x1, x2, sums[7]),
        multiply_add(x1, x3, sums[8]),
        multiply_add(x2, x3, sums[9]),
    )


@inlined
def _single(
    stepper: Grouped, draws: Draws, loss: Loss, rule: Rule, i: int, z: float, step: int, is_real: bool
) -> tuple[float, float, float]:
    """Row i's loss at score z, and e and c of the update w = c·w + e·x."""
    if not is_real:
        return 0.0, 0.0, 1.0
    if stepper.extras is None:
        value, slope, _ = terms(loss, element(draws.y, i), z)
        return value, -rule.rate * slope, 1.0
    value, slope, _ = terms(loss, element(draws.y, i), z + offset_of(draws, i, 0))
    weight = weight_of(draws, i)
    rate = rate_at(rule, step)
    return weight * value, (-rate * weight) * slope, 1.0 - rate * stepper.l2
