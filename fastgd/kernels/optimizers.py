"""The update rules under a numeric rate. Each is a class with `move`, which plugs into `update` as a loss does.

Their constants and arithmetic are PyTorch's. `fastgd.reference.descent` has the same rules in numpy.
"""

import math
from typing import NamedTuple

from .elementary import exp, log
from .jit import inlined, polymorphic
from .lasso import soft_threshold
from .simd import (
    LANES,
    Array,
    Lanes,
    clip,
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

type Optimizer = HeavyBall | Nesterov | AdaGrad | RMSProp | Adam


class Iterate(NamedTuple):
    """Each (k, width), a whole number of vectors wide, with the intercept at p and zeros after it."""

    theta: Array
    velocity: Array
    total: Array  # of the iterates, for their average
    squares: Array  # of the gradients, summed or averaged
    gradient: Array  # of the mean loss
    free: Array  # one where a parameter may move
    l1: Array
    l2: Array
    lower: Array
    upper: Array


class Rule(NamedTuple):
    optimizer: Optimizer
    rate: float  # zero asks for the exact step of a quadratic
    decay: float
    average: bool
    has_l1: bool
    has_l2: bool
    has_bounds: bool


@inlined
def rate_at(rule: Rule, step: int) -> float:
    return rule.rate * exp(-rule.decay * log(float(step))) if rule.decay else rule.rate


@polymorphic
def corrections(optimizer: Optimizer, step: int) -> tuple[float, float]:
    """Factors on the rate and on the root mean square of the gradients, at this update."""
    return 1.0, 1.0


@polymorphic
def move(optimizer: Optimizer, state: Iterate, j: int, w: Lanes, rate: float, boost: float) -> tuple[Lanes, Lanes]:
    """Where the parameters w, at j, go before the L1 threshold, and the step that a steady gradient would get.

    A threshold of that step times the L1 strength makes the objective's optimum the rule's fixed point.
    """
    return w, w


@polymorphic
def record_move(optimizer: Optimizer, state: Iterate, j: int, change: Lanes) -> None:
    """Note how far the parameters at j went in the end."""


@inlined
def _gradient(state: Iterate, j: int, w: Lanes) -> Lanes:
    """Of the loss and the L2 penalty."""
    return multiply_add(load_like(state.l2, j, w), w, load_like(state.free, j, w) * load_like(state.gradient, j, w))


@inlined
def _accumulate(sums: Array, j: int, keep: float, term: Lanes) -> Lanes:
    """sums = keep·sums + term. An idle column's would fade into subnormal numbers, which are slow."""
    value = multiply_add(keep, load_like(sums, j, term), term)
    value = if_less(magnitude(value), 1e-290, 0.0, value)
    store(sums, j, value)
    return value


class HeavyBall(NamedTuple):
    """Polyak (1964); with no momentum, plain descent. The velocity is the last move."""

    momentum: float

    def move(self, state: Iterate, j: int, w: Lanes, rate: float, boost: float) -> tuple[Lanes, Lanes]:
        moved = w * (1.0 - rate * load_like(state.l2, j, w))  # the gradient comes last, since each step waits on it
        if self.momentum:
            moved = multiply_add(self.momentum, load_like(state.velocity, j, w), moved)
        return multiply_add(-rate * load_like(state.free, j, w), load_like(state.gradient, j, w), moved), rate

    def record_move(self, state: Iterate, j: int, change: Lanes) -> None:
        if self.momentum:
            store(state.velocity, j, change)


class Nesterov(NamedTuple):
    """Nesterov (1983), in the form of Sutskever, Martens, Dahl and Hinton (2013)."""

    momentum: float

    def move(self, state: Iterate, j: int, w: Lanes, rate: float, boost: float) -> tuple[Lanes, Lanes]:
        gradient = _gradient(state, j, w)
        velocity = _accumulate(state.velocity, j, self.momentum, gradient)
        return w - rate * multiply_add(self.momentum, velocity, gradient), rate / (1.0 - self.momentum)


class AdaGrad(NamedTuple):
    """Duchi, Hazan and Singer (2011)."""

    def move(self, state: Iterate, j: int, w: Lanes, rate: float, boost: float) -> tuple[Lanes, Lanes]:
        gradient = _gradient(state, j, w)
        step = rate / (square_root(_accumulate(state.squares, j, 1.0, gradient * gradient)) + 1e-10)
        return w - step * gradient, step


class RMSProp(NamedTuple):
    """Tieleman and Hinton (2012)."""

    momentum: float

    def move(self, state: Iterate, j: int, w: Lanes, rate: float, boost: float) -> tuple[Lanes, Lanes]:
        gradient = _gradient(state, j, w)
        gain = 1.0 / (square_root(_accumulate(state.squares, j, 0.99, 0.01 * gradient * gradient)) + 1e-8)
        velocity = _accumulate(state.velocity, j, self.momentum, gain * gradient)
        return w - rate * velocity, gain * (rate / (1.0 - self.momentum))


class Adam(NamedTuple):
    """Kingma and Ba (2015)."""

    earlier_steps: int  # those made before its averages began

    def corrections(self, step: int) -> tuple[float, float]:
        age = step - self.earlier_steps
        return 1.0 / (1.0 - exp(age * math.log(0.9))), 1.0 / square_root(1.0 - exp(age * math.log(0.999)))

    def move(self, state: Iterate, j: int, w: Lanes, rate: float, boost: float) -> tuple[Lanes, Lanes]:
        gradient = _gradient(state, j, w)
        mean = _accumulate(state.velocity, j, 0.9, 0.1 * gradient)
        mean_square = _accumulate(state.squares, j, 0.999, 0.001 * gradient * gradient)
        step = rate / multiply_add(square_root(mean_square), boost, 1e-8)
        return w - step * mean, step


@inlined
def update(state: Iterate, rule: Rule, rate: float, step: int) -> None:
    """Make update number `step`, a proximal one, on every parameter at once."""
    correction, boost = corrections(rule.optimizer, step)
    for j in range(0, state.theta.size, LANES):
        w = load(state.theta, j)
        moved, length = move(rule.optimizer, state, j, w, rate * correction, boost)
        if rule.has_l1:
            moved = soft_threshold(moved, (length / correction) * load(state.l1, j))
        if rule.has_bounds:
            moved = clip(moved, load(state.lower, j), load(state.upper, j))
        record_move(rule.optimizer, state, j, moved - w)
        if rule.average:
            store(state.total, j, load(state.total, j) + moved)
        store(state.theta, j, moved)


@inlined
def penalty(state: Iterate, rule: Rule) -> float:
    total = splat(0.0)
    for j in range(0, state.theta.size if rule.has_l1 or rule.has_l2 else 0, LANES):
        w = load(state.theta, j)
        total += multiply_add(0.5 * load(state.l2, j) * w, w, load(state.l1, j) * magnitude(w))
    return lane_sum(total)
