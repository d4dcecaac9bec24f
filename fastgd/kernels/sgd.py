"""Stochastic and mini-batch epochs of the textbook update.

One epoch loop drives the steppers, which give the same iterates at different costs.
"""

from typing import NamedTuple

from .jit import inlined, kernel, polymorphic
from .lasso import soft_threshold
from .layouts import add_row, entry, row_dot, span
from .losses import Loss, differentiate, n_scores
from .optimizers import Iterate, Rule, move, penalty, rate_at, update
from .sampling import Draws, draw_order, offset_of, row_at, take_row
from .sgd_grouped import Grouped
from .simd import LANES, Array, element, splat, store

type Stepper = Swept | Touched | Lazy | Grouped


@polymorphic
def take_steps(
    stepper: Stepper, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
) -> float:
    """Make the updates after number `done`, on order[first:last]; return the summed loss met."""
    return 0.0


@polymorphic
def settle(stepper: Stepper, state: Iterate) -> None:
    """Bring `state` up to date with whatever the stepper has put off."""


@inlined
def _add_gradient(state: Iterate, draws: Draws, loss: Loss, start: int, stop: int, work: Array) -> float:
    """Add the batch's mean gradient to the state's, and return its summed loss. `work` is (3k, 1)."""
    X = draws.X
    k = n_scores(loss)
    width = state.theta.shape[1]
    share = 1.0 / (stop - start)
    total = 0.0
    for a in range(k):
        store(work, 2 * k + a, 0.0)
    for position in range(start, stop):
        i, weight = take_row(draws, position)
        for a in range(k):
            level = element(state.theta, a * width + X.p) + offset_of(draws, i, a)
            store(work, a, row_dot(X, i, state.theta, a * width) + level)
        total += weight * differentiate(loss, element(draws.y, i), work, 0)
        for a in range(k):
            slope = share * weight * element(work, a)
            add_row(X, i, slope, state.gradient, a * width)
            store(work, 2 * k + a, element(work, 2 * k + a) + slope)
    for a in range(k):
        store(state.gradient, a * width + X.p, element(work, 2 * k + a))
    return total


class Swept(NamedTuple):
    """Any rule, at a sweep over the parameters for each batch."""

    work: Array  # (3k, 1)

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        total = 0.0
        for start in range(first, last, draws.batch):
            for j in range(0, state.gradient.size, LANES):
                store(state.gradient, j, splat(0.0))
            total += _add_gradient(state, draws, loss, start, min(start + draws.batch, last), self.work)
            done += 1
            update(state, rule, rate_at(rule, done), done)
        return total


class Touched(NamedTuple):
    """Steps that cost a sparse row's non-zeros, for a rule under which a zero gradient changes nothing."""

    work: Array  # (3k, 1)

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        total = 0.0
        for start in range(first, last, draws.batch):
            stop = min(start + draws.batch, last)
            total += _add_gradient(state, draws, loss, start, stop, self.work)
            done += 1
            rate = rate_at(rule, done)
            for line in range(0, state.theta.size, state.theta.shape[1]):
                _spend_gradient(state, rule, rate, line + draws.X.p)
                for position in range(start, stop):
                    i = row_at(draws, position)
                    for at in span(draws.X, i):
                        _spend_gradient(state, rule, rate, line + entry(draws.X, i, at)[0])
        return total


@inlined
def _spend_gradient(state: Iterate, rule: Rule, rate: float, j: int) -> None:
    store(state.theta, j, move(rule.optimizer, state, j, element(state.theta, j), rate, 1.0)[0])
    store(state.gradient, j, 0.0)


SCALE, THRESHOLD, WEIGHT = range(3)


class Lazy(NamedTuple):
    """Plain steps that cost a sparse row's non-zeros, under one strength of each penalty (Bottou, 2012).

    The coefficients are scale·theta, so that L2 is one product. The L1 thresholds add up, and each coefficient
    pays what it owes when it is next read. The iterates' sum is total + weight·theta, which rules out L1.
    """

    l1: float
    l2: float
    work: Array  # (2k, batch)
    paid: Array  # (p,): the running threshold when each column was last read
    running: Array  # SCALE, THRESHOLD, WEIGHT

    def take_steps(
        self, state: Iterate, draws: Draws, loss: Loss, rule: Rule, first: int, last: int, done: int
    ) -> float:
        X = draws.X
        w = state.theta
        k = n_scores(loss)
        width = w.shape[1]
        running = self.running
        total = 0.0
        for start in range(first, last, draws.batch):
            size = min(draws.batch, last - start)
            for r in range(size):
                i, weight = take_row(draws, start + r)
                if self.l1:
                    for position in span(X, i):
                        _pay(self, w, entry(X, i, position)[0])
                for a in range(k):
                    self.work[a, r] = running[SCALE] * row_dot(X, i, w, a * width) + (
                        w[a, X.p] + offset_of(draws, i, a)
                    )
                total += weight * differentiate(loss, element(draws.y, i), self.work, r)
                for a in range(k):
                    self.work[a, r] *= weight
            done += 1
            rate = rate_at(rule, done)
            keep = 1.0 - rate * self.l2
            if abs(running[SCALE] * keep) > (1e-4 if rule.average else 1e-100):
                running[SCALE] *= keep
            else:
                fold(self, state, keep)
            unscale = 1.0 / running[SCALE]
            pace = -rate / size
            for r in range(size):
                i = row_at(draws, start + r)
                for a in range(k):
                    add_row(X, i, (pace * unscale) * self.work[a, r], w, a * width)
                    w[a, X.p] += (pace * state.free[a, X.p]) * self.work[a, r]
                    if rule.average:
                        add_row(X, i, -running[WEIGHT] * pace * unscale * self.work[a, r], state.total, a * width)
            running[THRESHOLD] += rate * self.l1 * abs(unscale)
            if rule.average:
                running[WEIGHT] += running[SCALE]
                for a in range(k):
                    state.total[a, X.p] += w[a, X.p]
        return total

    def settle(self, state: Iterate) -> None:
        fold(self, state, 1.0)


@inlined
def _pay(stepper: Lazy, w: Array, j: int) -> None:
    owed = stepper.running[THRESHOLD] - element(stepper.paid, j)
    store(stepper.paid, j, stepper.running[THRESHOLD])
    for at in range(j, w.size, w.shape[1]):
        store(w, at, soft_threshold(element(w, at), owed))


@kernel
def fold(stepper: Lazy, state: Iterate, factor: float) -> None:
    """Apply everything that was put off, then multiply the coefficients by `factor`."""
    p = len(stepper.paid)
    if stepper.l1:
        for j in range(p):
            _pay(stepper, state.theta, j)
            stepper.paid[j] = 0.0
    weight = stepper.running[WEIGHT]
    factor *= stepper.running[SCALE]
    for a in range(len(state.theta)):
        for j in range(p):
            if weight:
                state.total[a, j] += weight * state.theta[a, j]
            state.theta[a, j] *= factor
    stepper.running[SCALE] = 1.0
    stepper.running[THRESHOLD] = stepper.running[WEIGHT] = 0.0


EPOCH, POSITION, STEPS = range(3)


@kernel
def run_epochs(
    stepper: Stepper, state: Iterate, draws: Draws, loss: Loss, rule: Rule, sampling: int, key: int, pool: Array,
    place: Array, running_loss: Array, steps: int, high: float, objectives: Array,
) -> int:  # fmt: skip
    """Take at most `steps` updates, and return how many epochs that finished, with their mean objectives.

    `place` holds the EPOCH, the POSITION in it and the STEPS so far; `running_loss` (1,) is this epoch's sum.
    """
    n = len(draws.order)
    finished = 0
    while steps > 0 and finished < len(objectives):
        first = place[POSITION]
        if first == 0:
            draw_order(sampling, key, place[EPOCH], pool, draws.order)
        last = min(first + steps * draws.batch, n)
        running_loss[0] += take_steps(stepper, state, draws, loss, rule, first, last, place[STEPS])
        taken = (last - first + draws.batch - 1) // draws.batch
        steps -= taken
        place[STEPS] += taken
        place[POSITION] = last % n
        if last == n:
            settle(stepper, state)
            objectives[finished] = running_loss[0] / n + penalty(state, rule)
            running_loss[0] = 0.0
            place[EPOCH] += 1
            finished += 1
            if not objectives[finished - 1] < high:
                break
    return finished
