"""Stochastic steps that need no tuning: centred and scaled on the fly, damped, and variance-reduced."""

from typing import NamedTuple

from .jit import inlined, kernel
from .lasso import soft_threshold
from .layouts import Layout, entry, span, zero_entry
from .losses import Loss, curvature, differentiate, n_scores, steepness
from .sampling import Draws, offset_of, row_at, take_row
from .simd import LANES, Array, as_index, clip, element, lane_sum, load_like, multiply_add, store
from .tiles import SIDE, square_tile


class Scaling(NamedTuple):
    """Coordinates in which the problem is well scaled, and the penalty there. Lines are padded with zeros.

    A sparse row moves only its own columns, so what acts on every column is divided by how often that one appears.
    """

    shift: Array  # (width,), as are the other arrays
    gain: Array  # each column's inverse curvature
    l1: Array
    l2: Array
    lower: Array
    upper: Array
    intercept_gain: float
    y_shift: float
    has_l1: bool
    has_l2: bool
    has_bounds: bool


@inlined
def _measure(draws: Draws, i: int, scaling: Scaling, here: Array, anchor: Array, a: int) -> tuple[float, float, float]:
    """Score a of row i at both points, and the row's squared length in these coordinates."""
    X = draws.X
    first = second = length = zero_entry(X)
    line = a * here.shape[1]
    for position in span(X, i):
        j, x = entry(X, i, position)
        x -= load_like(scaling.shift, j, x)
        first = multiply_add(x, load_like(here, line + j, x), first)
        second = multiply_add(x, load_like(anchor, line + j, x), second)
        length = multiply_add(x * load_like(scaling.gain, j, x), x, length)
    offset = offset_of(draws, i, a)
    return (
        lane_sum(first) + (here[a, X.p] + offset),
        lane_sum(second) + (anchor[a, X.p] + offset),
        lane_sum(length) + scaling.intercept_gain,
    )


@kernel
def row_lipschitz(
    draws: Draws, loss: Loss, scaling: Scaling, here: Array, first: int, last: int, work: Array, out: Array
) -> None:
    """out[first:last] = the curvature that each of those draws adds to the problem."""
    k = n_scores(loss)
    for position in range(first, last):
        i, weight = take_row(draws, position)
        length = second = 0.0
        for a in range(k):
            work[a, 0], _, length = _measure(draws, i, scaling, here, here, a)
        differentiate(loss, element(draws.y, i) - scaling.y_shift, work, 0)
        for a in range(k):
            second += curvature(loss, work, 0, a, a, 0.0)
        out[position] = weight * second * length


@kernel
def damped_steps(
    draws: Draws, loss: Loss, scaling: Scaling, here: Array, anchor: Array, full_gradient: Array,
    first: int, last: int, rate: float, fade: float, work: Array,
) -> float:  # fmt: skip
    """Step through order[first:last] at `rate` less `fade` for each row, and return the summed loss met.

    A row gives only the change in its slope since `anchor`, whose full gradient is known. Dividing as an implicit
    step does keeps any one row from overshooting. `work` is (2k, batch + 1).
    """
    k = n_scores(loss)
    spare = work.shape[1] - 1
    total = 0.0
    for start in range(first, last, draws.batch):
        size = min(draws.batch, last - start)
        step = (rate - fade * (start - first)) / draws.batch
        for r in range(size):
            i, weight = take_row(draws, start + r)
            length = second = change = 0.0
            for a in range(k):
                work[a, r], work[a, spare], length = _measure(draws, i, scaling, here, anchor, a)
            y = element(draws.y, i) - scaling.y_shift
            total += weight * differentiate(loss, y, work, r)
            differentiate(loss, y, work, spare)
            for a in range(k):
                work[a, r] -= work[a, spare]
                second += curvature(loss, work, r, a, a, 0.0)
                change += abs(work[a, r])
            damping = weight / (1.0 + step * weight * length * (second + steepness(loss) * change))
            for a in range(k):
                work[a, r] *= damping
        for r in range(size):
            for a in range(k):
                _move(draws.X, row_at(draws, start + r), scaling, here, full_gradient, a, step, work[a, r])
    return total


@inlined
def _move(
    X: Layout, i: int, scaling: Scaling, here: Array, full_gradient: Array, a: int, step: float, slope: float
) -> None:
    line = a * here.shape[1]
    for position in span(X, i):
        j, x = entry(X, i, position)
        pace = step * load_like(scaling.gain, j, x)
        pull = multiply_add(slope, x - load_like(scaling.shift, j, x), load_like(full_gradient, line + j, x))
        moved = multiply_add(-pace, pull, load_like(here, line + j, x))
        if scaling.has_l1:
            moved = soft_threshold(moved, pace * load_like(scaling.l1, j, x))
        if scaling.has_l2:
            moved *= 1.0 / multiply_add(pace, load_like(scaling.l2, j, x), 1.0)
        if scaling.has_bounds:
            moved = clip(moved, load_like(scaling.lower, j, x), load_like(scaling.upper, j, x))
        store(here, line + j, moved)
    here[a, X.p] -= step * scaling.intercept_gain * (slope + full_gradient[a, X.p])


@kernel
def allot(shares: Array, rows: Array, phase: float, pool: Array) -> None:
    """Fill `pool` with `rows`, each as often as its share, rounded up or down (systematic sampling)."""
    filled = 0
    for position in range(len(rows)):
        phase += shares[position]
        while filled < len(pool) and (filled + 1 <= phase or position == len(rows) - 1):
            pool[filled] = rows[position]
            filled += 1


@kernel
def add_presence(X: Layout, rows: Array, shares: Array, first: int, last: int, out: Array) -> None:
    """Add each sparse row's share to the columns in which it has an entry."""
    for at in range(first, last):
        for position in span(X, as_index(rows[at])):
            out[entry(X, as_index(rows[at]), position)[0]] += shares[at]


@kernel
def substitute_rows(M: Array, Z: Array) -> None:
    """Z[:, j] += Z[:, :j] @ M[j, :j] for each j in turn. M is whole vectors each way, and Z whole tiles tall."""
    for left in range(0, len(M), SIDE):
        done = left & -LANES
        for top in range(0, len(Z), SIDE):
            square_tile(Z, top, M, left, done, Z, top, ())
            for j in range(left, left + SIDE):
                for earlier in range(done, j):
                    for i in range(top, top + SIDE):
                        Z[i, j] = multiply_add(Z[i, earlier], M[j, earlier], Z[i, j])
