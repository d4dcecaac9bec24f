"""Gradient descent by the textbook."""

from collections.abc import Iterable, Iterator

import numpy as np

from .losses import Array
from .problem import Problem


def exact_step(problem: Problem, theta: Array, direction: Array) -> float:
    """Bisect for the step at which the slope along `direction` is zero."""

    def is_downhill(step: float) -> bool:
        with np.errstate(all="ignore"):
            return bool((problem.gradient(theta + step * direction) * direction).sum() < 0)

    low, high = 0.0, 1.0
    while is_downhill(high) and high < 1e30:
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high and high > 1e-100:
        low, high = (middle, high) if is_downhill(middle) else (low, middle)
    return low


def batches(
    n: int, batch_size: int, sampling: str | Array, epochs: int, random_state: int | np.random.Generator | None
) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(random_state)
    order: np.ndarray
    for _ in range(epochs):
        if not isinstance(sampling, str):
            order = sampling
        elif sampling == "cyclic":
            order = np.arange(n)
        else:
            order = generator.permutation(n) if sampling == "shuffle" else generator.integers(n, size=n)
        for start in range(0, len(order), batch_size):
            yield order[start : start + batch_size]


class Optimizer:
    """PyTorch's rules and default constants."""

    def __init__(self, momentum: float) -> None:
        self.momentum = momentum
        self.velocity: Array | float = 0.0
        self.squares: Array | float = 0.0

    def move(self, gradient: Array, rate: float, t: int) -> tuple[Array, Array | float]:
        """What update t subtracts, and the step that a steady gradient would get, which L1 thresholds by."""
        raise NotImplementedError


class HeavyBall(Optimizer):
    """Polyak (1964). `descend` sets the velocity to the last move."""

    def move(self, gradient: Array, rate: float, t: int) -> tuple[Array, Array | float]:
        return rate * gradient - self.momentum * self.velocity if self.momentum else rate * gradient, rate


class Nesterov(Optimizer):
    """Nesterov (1983), in the form of Sutskever, Martens, Dahl and Hinton (2013)."""

    def move(self, gradient: Array, rate: float, t: int) -> tuple[Array, Array | float]:
        self.velocity = self.momentum * self.velocity + gradient
        return rate * (gradient + self.momentum * self.velocity), rate / (1 - self.momentum)


class AdaGrad(Optimizer):
    """Duchi, Hazan and Singer (2011)."""

    def move(self, gradient: Array, rate: float, t: int) -> tuple[Array, Array | float]:
        self.squares = self.squares + gradient**2
        step = rate / (np.sqrt(self.squares) + 1e-10)
        return step * gradient, step


class RMSProp(Optimizer):
    """Tieleman and Hinton (2012)."""

    def move(self, gradient: Array, rate: float, t: int) -> tuple[Array, Array | float]:
        self.squares = 0.99 * self.squares + 0.01 * gradient**2
        size = np.sqrt(self.squares) + 1e-8
        self.velocity = self.momentum * self.velocity + gradient / size
        return rate * self.velocity, rate / size / (1 - self.momentum)


class Adam(Optimizer):
    """Kingma and Ba (2015)."""

    def move(self, gradient: Array, rate: float, t: int) -> tuple[Array, Array | float]:
        self.velocity = 0.9 * self.velocity + 0.1 * gradient
        self.squares = 0.999 * self.squares + 0.001 * gradient**2
        step = rate / (np.sqrt(self.squares / (1 - 0.999**t)) + 1e-8)
        return step * self.velocity / (1 - 0.9**t), step


OPTIMIZERS = {"plain": HeavyBall, "nesterov": Nesterov, "adagrad": AdaGrad, "rmsprop": RMSProp, "adam": Adam}


def descend(
    problem: Problem,
    theta: Array,
    schedule: Iterable[Array | slice],
    rate: float | str,
    optimizer: str = "plain",
    decay: float = 0.0,
    momentum: float = 0.0,
    average: bool = False,
) -> tuple[Array, int]:
    """One update for each batch of rows in `schedule`."""
    rule = OPTIMIZERS[optimizer](momentum)
    has_kinks = problem.has_kinks
    total = np.zeros_like(theta)
    t = 0
    for t, rows in enumerate(schedule, 1):
        gradient = problem.gradient(theta, rows)
        rate_now = exact_step(problem, theta, -gradient) if isinstance(rate, str) else rate / t**decay
        move, step = rule.move(gradient, rate_now, t)
        moved = theta - move
        if has_kinks:
            moved[:-1] = problem.prox(moved[:-1], step[:-1] if isinstance(step, np.ndarray) else step)
        if momentum and optimizer == "plain":
            rule.velocity = moved - theta
        if average:
            total += moved
        theta = moved
    return total / t if average else theta, t
