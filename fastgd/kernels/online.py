"""Per-coordinate steps for one pass over a stream: follow the regularised leader (McMahan and others, 2013).

Each coefficient minimises its penalty plus a parabola that sums up the rows so far, so a step costs the row's
stored values under any penalty. There are two sets of parabolas. The *iterate's* take on less and less of each
row's curvature, so that its steps stay long enough for correlated columns. The *mean's* take all of it, and later
rows count for more: they average the iterates' noise away, yet keep L1's zeros (Xiao, 2010).

No step goes past where the loss's tangent reaches zero (Asi and Duchi, 2019), which tames heavy weights and wild
values.
"""

import math
from typing import NamedTuple

from .elementary import exp
from .jit import inlined, kernel
from .lasso import soft_threshold
from .layouts import Layout, entry, span, zero_entry
from .losses import Loss, curvature, differentiate, n_scores
from .prefetching import prefetch
from .sampling import Draws, offset_of, row_at, take_row, weight_of
from .simd import (
    LANES,
    Array,
    Lanes,
    as_index,
    clip,
    element,
    if_less,
    lane_sum,
    load,
    load_like,
    magnitude,
    multiply_add,
    splat,
    square_root,
    store,
)

_AHEAD = 32  # places, by which a random read is prefetched
_LN2 = math.log(2.0)
_MOST_GROWTH = 4.0  # of the curvature along one row, which an exponential loss could make astronomical


class Parabolas(NamedTuple):
    """A coefficient's is curvature/2·w² - linear·w. Lines are padded to whole vectors."""

    linear: Array  # (k, width)
    curvature: Array  # (k, width); positive
    level: Array  # (k,): the scores where the columns equal their shift
    level_curvature: Array  # (k,)


class Columns(NamedTuple):
    shift: Array  # (width,), as are the other arrays
    l1: Array
    l2: Array
    lower: Array
    upper: Array
    has_kinks: bool
    level_prior: float  # infinite where there is no intercept
    memory: float  # the rows like the present one that the iterate's curvature holds before it takes less of each


@inlined
def _coefficient(
    parabolas: Parabolas, columns: Columns, a: int, j: int, total: float, like: Lanes
) -> tuple[Lanes, Lanes]:
    """And its inverse curvature, after rows of this total weight."""
    at = a * parabolas.linear.shape[1] + j
    gain = 1.0 / multiply_add(total, load_like(columns.l2, j, like), load_like(parabolas.curvature, at, like))
    linear = load_like(parabolas.linear, at, like)
    if not columns.has_kinks:
        return linear * gain, gain
    w = soft_threshold(linear, total * load_like(columns.l1, j, like)) * gain
    return clip(w, load_like(columns.lower, j, like), load_like(columns.upper, j, like)), gain


@kernel
def write_coefficients(parabolas: Parabolas, columns: Columns, total: float, out: Array) -> None:
    for a in range(len(out)):
        for j in range(0, out.shape[1], LANES):
            store(out, a * out.shape[1] + j, _coefficient(parabolas, columns, a, j, total, splat(0.0))[0])


@inlined
def _score(X: Layout, i: int, iterate: Parabolas, columns: Columns, a: int, total: float) -> tuple[float, float]:
    """And how far a unit of slope would move it."""
    score = reach = zero_entry(X)
    for position in span(X, i):
        j, x = entry(X, i, position)
        x -= load_like(columns.shift, j, x)
        w, gain = _coefficient(iterate, columns, a, j, total, x)
        score = multiply_add(x, w, score)
        reach = multiply_add(x * gain, x, reach)
    level_gain = 1.0 / (iterate.level_curvature[a] + columns.level_prior)
    return lane_sum(score) + iterate.level[a], lane_sum(reach) + level_gain


@inlined
def _add(sums: Array, at: int, term: Lanes) -> None:
    store(sums, at, load_like(sums, at, term) + term)


@inlined
def _learn(
    X: Layout, i: int, iterate: Parabolas, mean: Parabolas, columns: Columns, pull: Array, a: int, total: float,
    emphasis: float, slope: float, second: float,
) -> None:  # fmt: skip
    """Add the parabola with this slope and second derivative in the score, without its cross terms."""
    for position in span(X, i):
        j, x = entry(X, i, position)
        x -= load_like(columns.shift, j, x)
        w, gain = _coefficient(iterate, columns, a, j, total, x)
        at = a * iterate.linear.shape[1] + j
        whole = second * x * x
        part = whole * clip(columns.memory * gain * whole, 0.0, 1.0)
        _add(iterate.curvature, at, part)
        _add(iterate.linear, at, part * w - slope * x)
        _add(mean.curvature, at, emphasis * whole)
        _add(mean.linear, at, emphasis * (whole * w - slope * x))
        _add(pull, j, (emphasis * second) * x)
    mean.level_curvature[a] += emphasis * second
    change = second * (iterate.level[a] - mean.level[a]) - slope
    mean.level[a] += emphasis * change / (mean.level_curvature[a] + emphasis * columns.level_prior)
    share = columns.memory * second / (iterate.level_curvature[a] + columns.level_prior)
    iterate.level_curvature[a] += second * min(share, 1.0)
    iterate.level[a] -= slope / (iterate.level_curvature[a] + columns.level_prior)


@kernel
def follow_leader(
    draws: Draws, loss: Loss, iterate: Parabolas, mean: Parabolas, columns: Columns, pull: Array, total: float,
    end: float, typical_loss: float, work: Array,
) -> tuple[float, float]:  # fmt: skip
    """Step through the draws, which take the total weight to `end`; return the summed loss met, and a typical row's.

    In `mean`, a row counts by the root of the share of `end` before it. `pull` (width,) sums the shifted columns by the
    curvature that their rows add there. `work` is (3k, batch).
    """
    k = n_scores(loss)
    met = 0.0
    for start in range(0, len(draws.order), draws.batch):
        size = min(draws.batch, len(draws.order) - start)
        for r in range(size):
            i, weight = take_row(draws, start + r)
            for a in range(k):
                score, work[2 * k + a, r] = _score(draws.X, i, iterate, columns, a, total)
                work[a, r] = score + offset_of(draws, i, a)
            value = max(differentiate(loss, element(draws.y, i), work, r), 1e-300)
            met += weight * value
            typical_loss += 0.01 * min(value - typical_loss, 10.0 * typical_loss) if typical_loss > 1e-290 else value
            fall = 0.0  # of the loss over a whole step, to first order
            for a in range(k):
                slope, reach = work[a, r], work[2 * k + a, r]
                fall += size * weight * (slope * reach) * slope
                straight = slope / (2.0 * value + typical_loss) * slope  # stands in where the loss has no curvature
                second = weight * max(curvature(loss, work, r, a, a, 0.0), straight)
                work[2 * k + a, r] = min(second, _MOST_GROWTH / max(reach, 1e-300))
            for a in range(k):
                work[a, r] *= weight * (value / fall if fall > value else 1.0)
        for r in range(size):
            i = row_at(draws, start + r)
            weight = weight_of(draws, i)
            emphasis = square_root((total + 0.5 * weight) / end)
            for a in range(k):
                _learn(draws.X, i, iterate, mean, columns, pull, a, total, emphasis, work[a, r], work[2 * k + a, r])
            total += weight
    return met, typical_loss


@kernel
def measure_columns(X: Layout, n: int, shift: Array, stored: Array, count: Array, roots: Array) -> None:
    """Add up each column's stored values, those that are neither zero nor `shift`, and the roots of their distances."""
    for i in range(n):
        for position in span(X, i):
            j, x = entry(X, i, position)
            distance = if_less(0.0, magnitude(x), magnitude(x - load_like(shift, j, x)), 0.0)
            store(stored, j, load_like(stored, j, x) + 1.0)
            store(count, j, load_like(count, j, x) + if_less(0.0, distance, 1.0, 0.0))
            store(roots, j, load_like(roots, j, x) + square_root(distance))


@kernel
def number_columns(columns: Array, numbers: Array, seen: Array, count: int, out: Array) -> int:
    """out = each column's place in `seen`, to which new ones are added. `numbers` has the places plus one."""
    for at in range(len(columns)):
        prefetch(numbers, as_index(element(columns, min(at + _AHEAD, len(columns) - 1))))
        j = element(columns, at)
        if not element(numbers, j):
            store(seen, count, j)
            count += 1
            store(numbers, j, count)
        store(out, at, element(numbers, j) - 1)
    return count


@kernel
def forget_columns(columns: Array, numbers: Array) -> None:
    for j in columns:
        store(numbers, j, 0)


@kernel
def gather_records(table: Array, slots: Array, lines: Array) -> None:
    """lines[:, :len(slots)] = table[slots].T"""
    fields = table.shape[1]
    for at in range(len(slots)):
        prefetch(table, as_index(element(slots, min(at + _AHEAD, len(slots) - 1))) * fields)
        first = as_index(element(slots, at)) * fields
        for field in range(fields):
            store(lines, field * lines.shape[1] + at, element(table, first + field))


@kernel
def scatter_records(lines: Array, slots: Array, table: Array) -> None:
    """table[slots] = lines[:, :len(slots)].T"""
    fields = table.shape[1]
    for at in range(len(slots)):
        prefetch(table, as_index(element(slots, min(at + _AHEAD, len(slots) - 1))) * fields)
        first = as_index(element(slots, at)) * fields
        for field in range(fields):
            store(table, first + field, element(lines, field * lines.shape[1] + at))


@kernel
def fade_lines(times: Array, now: float, lines: Array) -> None:
    """Halve each column of `lines` for each unit from its time until now, and make that its time."""
    for j in range(0, len(times), LANES):
        factor = exp((load(times, j) - now) * _LN2)
        store(times, j, splat(now))
        for at in range(j, lines.size, lines.shape[1]):
            store(lines, at, factor * load(lines, at))
