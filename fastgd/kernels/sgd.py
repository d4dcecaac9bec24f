"""Stochastic and mini-batch epochs of the textbook update.

One epoch loop drives three steppers, which give the same iterates at different costs.
"""

from typing import Any, NamedTuple

from .gd import Iterate, Rule, penalty, rate_at, update
from .jit import inlined, kernel, polymorphic
from .lasso import soft_threshold
from .layouts import Layout, add_row, entry, prefetch_row, row_dot, span
from .losses import Loss, differentiate, n_scores, terms
from .prefetching import per_line, prefetch_once
from .sampling import draw_order
from .simd import LANES, Array, as_index, element, load, multiply_add, splat, store
from .tiles import lane_sums


class Draws(NamedTuple):
    """The rows, and the order in which this epoch meets them."""

    X: Layout
    y: Array
    s: Array  # or empty
    unit: float  # brings the weights to a mean of one
    order: Array
    batch: int
    ahead: int  # how many places early a row is prefetched


@inlined
def _row_at(draws: Draws, position: int) -> int:
    return as_index(element(draws.order, position if position < len(draws.order) else 0))


@inlined
def _row_and_later(draws: Draws, position: int) -> tuple[int, float, int]:
    i, soon = as_index(element(draws.order, position)), _row_at(draws, position + draws.ahead)
    prefetch_once(draws.y, soon)
    if not len(draws.s):
        return i, 1.0, soon
    prefetch_once(draws.s, soon)
    return i, element(draws.s, i) * draws.unit, soon


@inlined
def take_row(draws: Draws, position: int) -> tuple[int, float]:
    """The row at this place in the order, and its weight. Shuffled rows miss the cache, so ask for a later one."""
    i, weight, soon = _row_and_later(draws, position)
    prefetch_row(draws.X, soon, _row_at(draws, position + 2 * draws.ahead))
    return i, weight


@polymorphic
def take_steps(
    stepper: Any, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
) -> float:
    """Make the updates after number `done`, on order[first:last]; return the summed loss met."""
    return 0.0


@polymorphic
def settle(stepper: Any, state: Iterate) -> None:
    """Bring `state` up to date with whatever the stepper has put off."""


class Swept(NamedTuple):
    """Any rule, at a sweep over the parameters for each batch."""

    work: Array  # (3k, 1)

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        X, k, width, total = draws.X, n_scores(loss), state.theta.shape[1], 0.0
        for start in range(first, last, draws.batch):
            stop = start + draws.batch if start + draws.batch < last else last
            share = 1.0 / (stop - start)
            for j in range(0, k * width, LANES):
                store(state.gradient, j, splat(0.0))
            for a in range(k):
                store(self.work, 2 * k + a, 0.0)
            for position in range(start, stop):
                i, weight = take_row(draws, position)
                for a in range(k):
                    store(self.work, a, row_dot(X, i, state.theta, a * width) + element(state.theta, a * width + X.p))
                total += weight * differentiate(loss, element(draws.y, i), self.work, 0)
                for a in range(k):
                    slope = share * weight * element(self.work, a)
                    add_row(X, i, slope, state.gradient, a * width)
                    store(self.work, 2 * k + a, element(self.work, 2 * k + a) + slope)
            for a in range(k):
                store(state.gradient, a * width + X.p, element(self.work, 2 * k + a))
            done += 1
            update(state, rule, rate_at(rule, done))
        return total


class Grouped(NamedTuple):
    """Plain steps on single dense rows, four at a time.

    Each update waits on the last, which limits a simple loop. Here one sweep takes the four rows' products with
    w and with each other; the four steps follow from those in scalars, and a second sweep applies them.
    """

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        X, w, total = draws.X, state.theta, 0.0
        b, free = w[0, X.p], state.free[0, X.p]
        for at in range(first, last, 4):
            left, step = last - at, done + at - first
            (i0, s0, soon0), (i1, s1, soon1) = _look_ahead(draws, at), _look_ahead(draws, at + 1 if left > 1 else at)
            i2, s2, soon2 = _look_ahead(draws, at + 2 if left > 2 else at)
            i3, s3, soon3 = _look_ahead(draws, at + 3 if left > 3 else at)
            z0 = z1 = z2 = z3 = g01 = g02 = g03 = g12 = g13 = g23 = splat(0.0)
            for j in span(X, i0):
                _prefetch_next_lines(X, j, soon0, soon1)
                x0, x1, x2, x3, v = (
                    entry(X, i0, j)[1],
                    entry(X, i1, j)[1],
                    entry(X, i2, j)[1],
                    entry(X, i3, j)[1],
                    load(w, j),
                )
                z0, z1, z2, z3 = (
                    multiply_add(x0, v, z0),
                    multiply_add(x1, v, z1),
                    multiply_add(x2, v, z2),
                    multiply_add(x3, v, z3),
                )
                g01, g02, g03 = multiply_add(x0, x1, g01), multiply_add(x0, x2, g02), multiply_add(x0, x3, g03)
                g12, g13, g23 = multiply_add(x1, x2, g12), multiply_add(x1, x3, g13), multiply_add(x2, x3, g23)
            a0, a1, a2, a3 = lane_sums((z0, z1, z2, z3))
            d01, d02, d03, d12, d13, d23 = lane_sums((g01, g02, g03, g12, g13, g23))
            v0, e0, c0 = _single(loss, rule, element(draws.y, i0), a0 + b, s0, step + 1, True)
            a1, a2, a3 = multiply_add(e0, d01, c0 * a1), multiply_add(e0, d02, c0 * a2), multiply_add(e0, d03, c0 * a3)
            b = multiply_add(e0, free, b)
            v1, e1, c1 = _single(loss, rule, element(draws.y, i1), a1 + b, s1, step + 2, left > 1)
            a2, a3 = multiply_add(e1, d12, c1 * a2), multiply_add(e1, d13, c1 * a3)
            b = multiply_add(e1, free, b)
            v2, e2, c2 = _single(loss, rule, element(draws.y, i2), a2 + b, s2, step + 3, left > 2)
            a3, b = multiply_add(e2, d23, c2 * a3), multiply_add(e2, free, b)
            v3, e3, c3 = _single(loss, rule, element(draws.y, i3), a3 + b, s3, step + 4, left > 3)
            b, total = multiply_add(e3, free, b), total + ((v0 + v1) + (v2 + v3))
            keep, e0, e1, e2 = c0 * c1 * c2 * c3, e0 * (c1 * c2 * c3), e1 * (c2 * c3), e2 * c3
            for j in span(X, i0):
                _prefetch_next_lines(X, j, soon2, soon3)
                v = multiply_add(e1, entry(X, i1, j)[1], multiply_add(e0, entry(X, i0, j)[1], keep * load(w, j)))
                store(w, j, multiply_add(e3, entry(X, i3, j)[1], multiply_add(e2, entry(X, i2, j)[1], v)))
        w[0, X.p] = b
        return total


@inlined
def _look_ahead(draws: Draws, position: int) -> tuple[int, float, int]:
    """As `take_row`, but it gives the offset of the later row, for the sweeps to prefetch a line at a time."""
    i, weight, soon = _row_and_later(draws, position)
    prefetch_once(draws.X.values, soon * draws.X.stride)
    return i, weight, soon * draws.X.stride


@inlined
def _prefetch_next_lines(X: Layout, j: int, first: int, second: int) -> None:
    if j & (per_line(X.values) - 1) == 0:
        prefetch_once(X.values, first + j + per_line(X.values))
        prefetch_once(X.values, second + j + per_line(X.values))


@inlined
def _single(
    loss: Loss, rule: Rule, y: float, z: float, weight: float, step: int, real: bool
) -> tuple[float, float, float]:
    """The loss met, and e and c of the update w = c·w + e·x."""
    if not real:
        return 0.0, 0.0, 1.0
    value, slope, _ = terms(loss, y, z)
    rate = rate_at(rule, step)
    return weight * value, (-rate * weight) * slope, 1.0 - rate * rule.l2


class Lazy(NamedTuple):
    """Steps that cost a sparse row's non-zeros, for any rule without momentum that does not average under L1.

    The coefficients are scale·theta, so that L2 is one product. The L1 thresholds add up, and each coefficient
    pays what it owes when it is next read. The iterates' sum is total + weight·theta.
    """

    work: Array  # (2k, batch)
    paid: Array  # (width,): the running threshold when each column was last read
    running: Array  # scale, threshold, weight

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        X, w, k, width, total = draws.X, state.theta, n_scores(loss), state.theta.shape[1], 0.0
        for start in range(first, last, draws.batch):
            size = draws.batch if start + draws.batch < last else last - start
            for r in range(size):
                i, weight = take_row(draws, start + r)
                for position in span(X, i) if rule.l1 else range(0):
                    _pay(self, w, entry(X, i, position)[0])
                for a in range(k):
                    self.work[a, r] = self.running[0] * row_dot(X, i, w, a * width) + w[a, X.p]
                total += weight * differentiate(loss, element(draws.y, i), self.work, r)
                for a in range(k):
                    self.work[a, r] *= weight
            done += 1
            rate = rate_at(rule, done)
            if not abs(self.running[0] * (1.0 - rate * rule.l2)) > (1e-4 if rule.average else 1e-100):
                fold(self, state, 1.0 - rate * rule.l2)
            else:
                self.running[0] *= 1.0 - rate * rule.l2
            unscale, pace = 1.0 / self.running[0], -rate / size
            for r in range(size):
                i = as_index(element(draws.order, start + r))
                for a in range(k):
                    add_row(X, i, (pace * unscale) * self.work[a, r], w, a * width)
                    w[a, X.p] += (pace * state.free[a, X.p]) * self.work[a, r]
                    if rule.average:
                        add_row(X, i, -self.running[2] * pace * unscale * self.work[a, r], state.total, a * width)
            self.running[1] += rate * rule.l1 * abs(unscale)
            if rule.average:
                self.running[2] += self.running[0]
                for a in range(k):
                    state.total[a, X.p] += w[a, X.p]
        return total

    def settle(self, state: Iterate) -> None:
        fold(self, state, 1.0)


@inlined
def _pay(stepper: Lazy, w: Array, j: int) -> None:
    owed = stepper.running[1] - element(stepper.paid, j)
    store(stepper.paid, j, stepper.running[1])
    for a in range(len(w)):
        store(w, a * w.shape[1] + j, soft_threshold(element(w, a * w.shape[1] + j), owed))


@kernel
def fold(stepper: Lazy, state: Iterate, factor: float) -> None:
    """Apply everything that was put off, then multiply the coefficients by `factor`."""
    for j in range(len(stepper.paid)):
        if state.penalised[0, j]:
            _pay(stepper, state.theta, j)
            stepper.paid[j] = 0.0
            for a in range(len(state.theta)):
                if stepper.running[2]:
                    state.total[a, j] += stepper.running[2] * state.theta[a, j]
                state.theta[a, j] *= factor * stepper.running[0]
    stepper.running[0], stepper.running[1], stepper.running[2] = 1.0, 0.0, 0.0


@kernel
def run_epochs(
    stepper: Any, state: Iterate, draws: Draws, loss: Loss, rule: Rule, sampling: int, key: int, pool: Array,
    place: Array, running_loss: Array, steps: int, high: float, objectives: Array,
) -> int:  # fmt: skip
    """Take at most `steps` updates, and return how many epochs that finished, with their mean objectives.

    `place` is (epoch, position in it, updates so far) and `met` (1,) is the loss met in this epoch.
    """
    n, finished = len(draws.order), 0
    while steps > 0 and finished < len(objectives):
        first = place[1]
        if first == 0:
            draw_order(sampling, key, place[0], pool, draws.order)
        last = first + steps * draws.batch if first + steps * draws.batch < n else n
        running_loss[0] += take_steps(stepper, state, draws, loss, rule, first, last, place[2])
        taken = (last - first + draws.batch - 1) // draws.batch
        place[1], place[2], steps = last, place[2] + taken, steps - taken
        if last == n:
            settle(stepper, state)
            objectives[finished] = running_loss[0] / n + penalty(state, rule)
            place[0], place[1], running_loss[0], finished = place[0] + 1, 0, 0.0, finished + 1
            if not objectives[finished - 1] < high:
                break
    return finished
