"""Full-batch descent by the textbook rule."""

from typing import Any

import numpy as np

from ..data.rows import Rows
from ..kernels import gd, passes
from ..kernels.simd import LANES, Array
from ..kernels.threads import BURST_SECONDS, is_small
from ..model.options import Options
from ..objectives.base import Objective
from ..objectives.glm import LinearObjective
from ..objectives.quadratic import QuadraticObjective
from .base import Checkpoint, Objectives
from .convergence import ConvergenceTest
from .status import Status
from .textbook import Textbook


class GradientDescent(Textbook):
    """Whole runs of epochs happen in one kernel, unless each is long enough to share between threads."""

    name = "gd"
    method = "gradient_descent"

    def __init__(
        self, objective: Objective, convergence: ConvergenceTest, options: Options, start: Array, saved: Checkpoint
    ) -> None:
        self.plain = plain = objective.as_given() if isinstance(objective, LinearObjective) else objective
        self.model: Any = None
        if isinstance(plain, QuadraticObjective):
            self.model, self._seconds = plain.model, 1e-8 + plain.p**2 * 2e-10
        elif (
            isinstance(plain, LinearObjective)
            and isinstance(rows := plain.problem.source, Rows)
            and is_small(plain.problem.shape.pass_seconds())
        ):
            block, self._seconds = rows.X.block(), plain.problem.shape.pass_seconds()
            work = passes.scratch(2 * plain.k + 2, block.shape[1] - LANES)
            data = rows.X.layout, rows.response.of_target(plain.target), plain.loss
            self.model = gd.Batch(*data, plain.shift, plain.problem.moments.total, block, work, np.empty((0, 0, 0)))
        super().__init__(objective, convergence, options, start, saved)
        self._is_still = False

    def start_value(self, start: Array) -> float:
        self._point = self.plain.evaluate(self.state.theta[:, : self.m].flatten())
        return self._point.value

    def advance(self, epochs: int, steps: int) -> Objectives:
        if self.model is None:
            objectives: Objectives = self._one_epoch()
        else:
            objectives = self._many_epochs(min(epochs, steps, 1 + int(BURST_SECONDS / self._seconds)))
        self.epochs, self.steps = self.epochs + len(objectives), self.steps + len(objectives)
        if not objectives[-1] < self.ceiling:
            self.status = Status.DIVERGED
        if not self.rule.average and not self.diverged and not self._has_cancelled(objectives[-1]):
            self._value = self.steps, float(objectives[-1])
        if self.epochs >= self.next_test and self._is_still:
            self.test()
        return objectives

    def _has_cancelled(self, value: float) -> bool:
        return isinstance(self.plain, QuadraticObjective) and self.plain.has_cancelled(
            self.state.theta[0, : self.m], value
        )

    def _many_epochs(self, count: int) -> Array:
        """No epoch gains more than the gap, so there is no point in a test until the objective is all but still."""
        tol, is_watching = self.convergence.tol, self.convergence.tol is not None and self.epochs >= self.next_test
        relative, absolute = ((tol or 0.0) ** 2, self.plain.noise(0.0) + 1e-30) if is_watching else (0.0, -1.0)
        objectives = np.empty(count if is_watching or tol is None else min(count, self.next_test - self.epochs))
        done, self._is_still = gd.descend(
            self.model,
            self.state,
            self.rule,
            self.steps,
            max(relative, 1e-14 * is_watching),
            absolute,
            self.ceiling,
            objectives,
        )
        return objectives[:done]

    def _one_epoch(self) -> list[float]:
        self.keep_fallback()
        self.state.gradient[:, : self.m] = self._point.gradient.reshape(-1, self.m)
        rate = self.rule.rate / (self.steps + 1) ** self.rule.decay
        gd.update_once(self.state, self.rule._replace(l2=0.0), rate)  # that gradient includes the L2 part
        before, self._point = self._point.value, self.plain.evaluate(self.state.theta[:, : self.m].flatten())
        self._is_still = self.convergence.is_worth_a_test(before, self._point.value)
        return [self._point.value]

    def growth_allowed(self) -> float:
        """On a quadratic, plain descent at a stable rate never rises."""
        is_plain = self.objective.is_quadratic and not (self.rule.momentum or self.rule.decay)
        return 1.001 if is_plain else super().growth_allowed()
