"""Per-coordinate steps for one pass over a stream: follow the regularised leader (McMahan and others, 2013).

Each coefficient minimises its penalty plus a parabola that sums up the rows so far, so a step costs the row's
stored values under any penalty. No step goes past the point where the loss's tangent reaches zero (Asi and Duchi,
2019), which tames heavy weights and wild values.
"""

from typing import NamedTuple

from .jit import inlined, kernel
from .lasso import soft_threshold
from .layouts import Layout, entry, span, zero_entry
from .losses import Loss, curvature, differentiate, n_scores
from .sampling import Draws, offset_of, row_at, take_row, weight_of
from .simd import Array, Lanes, clip, element, if_less, lane_sum, load_like, magnitude, multiply_add, square_root, store

_MOST_GROWTH = 4.0  # of the curvature along one row, which an exponential loss could make astronomical


class Leader(NamedTuple):
    """Lines are padded to whole vectors. A coefficient's parabola is curvature/2·w² - linear·w."""

    linear: Array  # (k, width)
    curvature: Array  # (k, width)
    level: Array  # (k,): the scores where the columns equal `shift`
    level_curvature: Array  # (k,)
    pull: Array  # (width,): the columns less `shift`, summed by the curvature that their rows add
    shift: Array  # (width,), as are the rest
    prior: Array  # a ridge that does not grow with the rows; positive
    l1: Array
    l2: Array
    lower: Array
    upper: Array
    has_kinks: bool
    level_prior: float  # infinite where there is no intercept


@inlined
def _coefficient(leader: Leader, line: int, j: int, total: float, like: Lanes) -> tuple[Lanes, Lanes]:
    """And its inverse curvature, after rows of this total weight."""
    ridge = multiply_add(total, load_like(leader.l2, j, like), load_like(leader.prior, j, like))
    gain = 1.0 / (load_like(leader.curvature, line + j, like) + ridge)
    linear = load_like(leader.linear, line + j, like)
    if not leader.has_kinks:
        return linear * gain, gain
    w = soft_threshold(linear, total * load_like(leader.l1, j, like)) * gain
    return clip(w, load_like(leader.lower, j, like), load_like(leader.upper, j, like)), gain


@kernel
def write_coefficients(leader: Leader, total: float, out: Array) -> None:
    for a in range(len(out)):
        for j in range(out.shape[1]):
            out[a, j] = _coefficient(leader, a * leader.linear.shape[1], j, total, 0.0)[0]


@inlined
def _score(X: Layout, i: int, leader: Leader, a: int, total: float) -> tuple[float, float]:
    """And how far a unit of slope would move it."""
    score = reach = zero_entry(X)
    for position in span(X, i):
        j, x = entry(X, i, position)
        x -= load_like(leader.shift, j, x)
        w, gain = _coefficient(leader, a * leader.linear.shape[1], j, total, x)
        score = multiply_add(x, w, score)
        reach = multiply_add(x * gain, x, reach)
    return lane_sum(score) + leader.level[a], lane_sum(reach) + 1.0 / (leader.level_curvature[a] + leader.level_prior)


@inlined
def _learn(X: Layout, i: int, leader: Leader, a: int, total: float, slope: float, second: float) -> None:
    """Add the parabola with this slope and second derivative in the score, without its cross terms."""
    line = a * leader.linear.shape[1]
    for position in span(X, i):
        j, x = entry(X, i, position)
        x -= load_like(leader.shift, j, x)
        w = _coefficient(leader, line, j, total, x)[0]
        added = second * x
        store(leader.linear, line + j, multiply_add(x, added * w - slope, load_like(leader.linear, line + j, x)))
        store(leader.curvature, line + j, multiply_add(added, x, load_like(leader.curvature, line + j, x)))
        store(leader.pull, j, load_like(leader.pull, j, x) + added)
    leader.level_curvature[a] += second
    leader.level[a] -= slope / (leader.level_curvature[a] + leader.level_prior)


@kernel
def follow_leader(
    draws: Draws, loss: Loss, leader: Leader, total: float, typical_loss: float, inertia: float, work: Array
) -> tuple[float, float]:
    """Step through the draws after rows of weight `total`; return the summed loss met, and a typical row's.

    A row adds `inertia` times its curvature. Where a loss is straight, slope² over the loss stands in for that.
    `work` is (3k, batch).
    """
    k = n_scores(loss)
    met = 0.0
    for start in range(0, len(draws.order), draws.batch):
        size = min(draws.batch, len(draws.order) - start)
        for r in range(size):
            i, weight = take_row(draws, start + r)
            for a in range(k):
                score, work[2 * k + a, r] = _score(draws.X, i, leader, a, total)
                work[a, r] = score + offset_of(draws, i, a)
            value = differentiate(loss, element(draws.y, i), work, r)
            met += weight * value
            value = max(value, 1e-300)
            typical_loss += 0.01 * min(value - typical_loss, 10.0 * typical_loss) if typical_loss > 1e-290 else value
            fall = 0.0  # of the loss over a whole step, to first order
            for a in range(k):
                slope, reach = work[a, r], work[2 * k + a, r]
                fall += size * weight * (slope * reach) * slope
                second = max(curvature(loss, work, r, a, a, 0.0), slope / (2.0 * value + typical_loss) * slope)
                work[2 * k + a, r] = min(inertia * weight * second, _MOST_GROWTH / max(reach, 1e-300))
            for a in range(k):
                work[a, r] *= weight * (value / fall if fall > value else 1.0)
        for r in range(size):
            i = row_at(draws, start + r)
            for a in range(k):
                _learn(draws.X, i, leader, a, total, work[a, r], work[2 * k + a, r])
            total += weight_of(draws, i)
    return met, typical_loss


@kernel
def measure_columns(X: Layout, n: int, shift: Array, stored: Array, count: Array, roots: Array) -> None:
    """Add up each column's stored values, those that differ from `shift`, and the roots of their distances."""
    for i in range(n):
        for position in span(X, i):
            j, x = entry(X, i, position)
            distance = magnitude(x - load_like(shift, j, x))
            store(stored, j, load_like(stored, j, x) + 1.0)
            store(count, j, load_like(count, j, x) + if_less(0.0, distance, 1.0, 0.0))
            store(roots, j, load_like(roots, j, x) + square_root(distance))


@kernel
def number_columns(columns: Array, numbers: Array, seen: Array, count: int, out: Array) -> int:
    """out = each column's place in `seen`, to which new ones are added. `numbers` has the places plus one."""
    for at in range(len(columns)):
        j = element(columns, at)
        if not element(numbers, j):
            store(seen, count, j)
            count += 1
            store(numbers, j, count)
        store(out, at, element(numbers, j) - 1)
    return count
