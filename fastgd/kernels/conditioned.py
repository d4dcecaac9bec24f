"""Stochastic steps that need no tuning: centred and scaled on the fly, damped, and variance-reduced."""

from typing import Any, NamedTuple

from .jit import inlined, kernel
from .lasso import soft_threshold
from .layouts import Layout, entry, span, zero_entry
from .losses import Loss, curvature, differentiate, n_scores, steepness
from .sgd import Draws, take_row
from .simd import Array, aligned_zeros, as_index, element, lane_sum, load_like, multiply_add, padded, store


class Frame(NamedTuple):
    """Coordinates in which the problem is well scaled. Lines are padded to a whole vector with zeros.

    A sparse row moves only its own columns, so what acts on every column is divided by how often that one appears.
    """

    shift: Array  # (width,)
    gain: Array  # (width,): each column's inverse curvature
    intercept_gain: float
    y_shift: float
    l1: Array  # (width,)
    l2: Array  # (width,)


def make_frame(shift: Any, gain: Array, intercept_gain: float, y_shift: float, l1: Any, l2: Any) -> Frame:
    """With room for the intercept, which a point keeps after its coefficients. Numbers stand for whole lines."""
    lines = aligned_zeros(4, padded(len(gain) + 1))
    lines[0, : len(gain)], lines[1, : len(gain)], lines[2, : len(gain)], lines[3, : len(gain)] = shift, gain, l1, l2
    return Frame(lines[0], lines[1], float(intercept_gain), float(y_shift), lines[2], lines[3])


def pad(lines: Array, width: int) -> Array:
    out = aligned_zeros(len(lines), width)
    out[:, : lines.shape[1]] = lines
    return out


@inlined
def _measure(X: Layout, i: int, frame: Frame, here: Array, anchor: Array, a: int) -> tuple[float, float, float]:
    """Score a of row i at both points, and the row's squared length in the frame."""
    first = second = length = zero_entry(X)
    line = a * here.shape[1]
    for position in span(X, i):
        j, x = entry(X, i, position)
        x -= load_like(frame.shift, j, x)
        first = multiply_add(x, load_like(here, line + j, x), first)
        second = multiply_add(x, load_like(anchor, line + j, x), second)
        length = multiply_add(x * load_like(frame.gain, j, x), x, length)
    return lane_sum(first) + here[a, X.p], lane_sum(second) + anchor[a, X.p], lane_sum(length) + frame.intercept_gain


@kernel
def row_lipschitz(
    draws: Draws, loss: Loss, frame: Frame, here: Array, first: int, last: int, work: Array, out: Array
) -> None:
    """out[first:last] = the curvature that each of those draws adds to the problem."""
    k = n_scores(loss)
    for position in range(first, last):
        i, weight = take_row(draws, position)
        length = second = 0.0
        for a in range(k):
            work[a, 0], _, length = _measure(draws.X, i, frame, here, here, a)
        differentiate(loss, element(draws.y, i) - frame.y_shift, work, 0)
        for a in range(k):
            second += curvature(loss, work, 0, a, a, 0.0)
        out[position] = weight * second * length


@kernel
def damped_steps(
    draws: Draws, loss: Loss, frame: Frame, here: Array, anchor: Array, full_gradient: Array,
    reduce_variance: bool, first: int, last: int, rate: float, fade: float, work: Array,
) -> float:  # fmt: skip
    """Step through order[first:last] at `rate` less `fade` for each row, and return the summed loss met.

    With `reduce_variance` a row gives only the change in its slope since `anchor`, whose full gradient is `drift`
    (SVRG). Dividing as an implicit step does keeps any one row from overshooting. `work` is (2k, batch + 1).
    """
    X, k, spare, total = draws.X, n_scores(loss), work.shape[1] - 1, 0.0
    for start in range(first, last, draws.batch):
        size = draws.batch if start + draws.batch < last else last - start
        step = (rate - fade * (start - first)) / draws.batch
        for r in range(size):
            i, weight = take_row(draws, start + r)
            length = second = change = 0.0
            for a in range(k):
                work[a, r], work[a, spare], length = _measure(X, i, frame, here, anchor, a)
            y = element(draws.y, i) - frame.y_shift
            total += weight * differentiate(loss, y, work, r)
            if reduce_variance:
                differentiate(loss, y, work, spare)
            for a in range(k):
                work[a, r] -= work[a, spare] if reduce_variance else 0.0
                second, change = second + curvature(loss, work, r, a, a, 0.0), change + abs(work[a, r])
            damping = weight / (1.0 + step * weight * length * (second + steepness(loss) * change))
            for a in range(k):
                work[a, r] *= damping
        for r in range(size):
            for a in range(k):
                _move(X, as_index(element(draws.order, start + r)), frame, here, full_gradient, a, step, work[a, r])
    return total


@inlined
def _move(
    X: Layout, i: int, frame: Frame, here: Array, full_gradient: Array, a: int, step: float, slope: float
) -> None:
    line = a * here.shape[1]
    for position in span(X, i):
        j, x = entry(X, i, position)
        pace = step * load_like(frame.gain, j, x)
        shrink = 1.0 / multiply_add(pace, load_like(frame.l2, j, x), 1.0)
        pull = multiply_add(slope, x - load_like(frame.shift, j, x), load_like(full_gradient, line + j, x))
        moved = multiply_add(-pace, pull, load_like(here, line + j, x))
        store(here, line + j, shrink * soft_threshold(moved, pace * load_like(frame.l1, j, x)))
    here[a, X.p] -= step * frame.intercept_gain * (slope + full_gradient[a, X.p])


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
