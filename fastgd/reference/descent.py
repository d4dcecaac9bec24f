"""Gradient descent by the textbook."""

from collections.abc import Iterator
from typing import Any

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


def batches(n: int, batch_size: int, sampling: Any, epochs: int, random_state: Any) -> Iterator[Array]:
    generator = np.random.default_rng(random_state)
    for _ in range(epochs):
        if not isinstance(sampling, str):
            order = sampling
        elif sampling == "cyclic":
            order = np.arange(n)
        else:
            order = generator.permutation(n) if sampling == "shuffle" else generator.integers(n, size=n)
        for start in range(0, len(order), batch_size):
            yield order[start : start + batch_size]


def descend(
    problem: Problem,
    theta: Array,
    schedule: Any,
    rate: Any,
    decay: float = 0.0,
    momentum: float = 0.0,
    average: bool = False,
) -> tuple[Array, int]:
    """One update for each batch of rows in `schedule`."""
    velocity, total, t = np.zeros_like(theta), np.zeros_like(theta), 0
    has_kinks = problem.has_kinks
    for t, rows in enumerate(schedule, 1):
        gradient = problem.gradient(theta, rows)
        step = exact_step(problem, theta, -gradient) if rate == "line_search" else rate / t**decay
        moved = theta - step * gradient
        if momentum:
            moved += momentum * velocity
        if has_kinks:
            moved[:-1] = problem.prox(moved[:-1], step)
        if momentum:
            velocity = moved - theta
        if average:
            total += moved
        theta = moved
    return total / t if average else theta, t
