"""What gd and sgd share under a numeric rate: the iterate in the user's units, and when to test it."""

import math

import numpy as np

from ..kernels.gd import Iterate, Rule
from ..kernels.passes import DIAGONAL
from ..kernels.simd import Array, aligned_zeros
from ..linalg.loss_sums import kernel_width
from ..model.options import Options
from ..objectives.base import Objective
from .base import Checkpoint
from .convergence import ConvergenceTest, Iterative
from .status import Status

_IN_FLIGHT, _AT_THE_END = 1e12, 1e4  # times the starting objective, past which a run has blown up


def make_rule(options: Options) -> Rule:
    rate = float(options.learning_rate) if options.has_numeric_rate else 0.0
    l1, l2 = float(options.alpha * options.l1_ratio), float(options.alpha * (1 - options.l1_ratio))
    return Rule(rate, float(options.decay), float(options.momentum), bool(options.average), l1, l2)


def make_iterate(start: Array, has_intercept: bool) -> Iterate:
    k, m = start.shape
    state = Iterate(*aligned_zeros(6 * k, kernel_width(m - 1)).reshape(6, k, -1))
    state.theta[:, :m], state.free[:, : m - 1 + has_intercept], state.penalised[:, : m - 1] = start, 1.0, 1.0
    return state


class Textbook(Iterative):
    def __init__(
        self, objective: Objective, convergence: ConvergenceTest, options: Options, start: Array, saved: Checkpoint
    ) -> None:
        self.objective, self.convergence, self.rule = objective, convergence, make_rule(options)
        self.state, self.m = make_iterate(start, options.fit_intercept), start.shape[1]
        saved = self.restore_counts(saved)
        self.unaveraged_steps = self.steps
        if "iterate" in saved:
            self.state.theta[:, : self.m], self.state.velocity[:, : self.m], total = saved["iterate"]
            if saved["averaged_steps"] and self.rule.average:
                self.state.total[:, : self.m], self.unaveraged_steps = total, self.steps - saved["averaged_steps"]
        self._value: tuple[int, float] = -1, math.nan
        self._tested_at, self.next_test = -1, self.epochs
        self.scale = max(self.start_value(start), objective.null)
        self.ceiling = _IN_FLIGHT * self.scale
        self._fallback = start

    @property
    def diverged(self) -> bool:
        return self.status is Status.DIVERGED

    def start_value(self, start: Array) -> float:
        return self.objective.evaluate(self.objective.from_user(start)).value

    def settled(self) -> Iterate:
        return self.state

    def parameters(self) -> Array:
        state, count = self.settled(), self.steps - self.unaveraged_steps
        parameters = (
            state.total[:, : self.m] / count if self.rule.average and count else state.theta[:, : self.m].copy()
        )
        return self._fallback if self.diverged and not np.abs(parameters).max() < 1e100 else parameters

    def keep_fallback(self) -> None:
        self._fallback = self.parameters()

    def values(self) -> list[float]:
        if self._value[0] != self.steps:
            self._value = self.steps, self.objective.exact_value(self.objective.from_user(self.parameters()))
        return [self._value[1]]

    def test(self) -> None:
        if self.convergence.tol is None or self.diverged or self._tested_at == self.steps:
            return
        objective, self._tested_at, self.next_test = (
            self.objective,
            self.steps,
            self.epochs + self.convergence.epochs_between_tests(self.epochs),
        )
        point = objective.evaluate(objective.from_user(self.parameters()), DIAGONAL)
        if math.isfinite(point.value):
            self.status = self.convergence.verdict_by_gradient(point, objective.preconditioner(point))

    def conclude(self) -> None:
        if not self.values()[0] <= self.growth_allowed() * self.scale:
            self.status = Status.DIVERGED
        self.test()

    def growth_allowed(self) -> float:
        return _AT_THE_END

    def save(self) -> Checkpoint:
        state = self.settled()
        iterate = np.array([state.theta, state.velocity, state.total])[:, :, : self.m]
        averaged = self.steps - self.unaveraged_steps if self.rule.average else 0
        return super().save() | ({} if self.diverged else {"iterate": iterate, "averaged_steps": averaged})
