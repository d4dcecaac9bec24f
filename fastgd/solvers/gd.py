"""Full-batch descent by the textbook rule (Cauchy, 1847)."""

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


def _compiled_model(objective: Objective) -> tuple[gd.Model | None, float]:
    """The objective as a kernel evaluates it, and the seconds that takes; None where threads would share an epoch."""
    if isinstance(objective, QuadraticObjective):
        return objective.model, 1e-8 + objective.p**2 * 2e-10
    if not (isinstance(objective, LinearObjective) and isinstance(rows := objective.problem.source, Rows)):
        return None, 0.0
    seconds = objective.problem.shape.pass_seconds()
    if not is_small(seconds):
        return None, seconds
    X = rows.X.shifted(objective.shift)
    block = X.block()
    work = passes.scratch(2 * objective.k + 2, block.shape[1] - LANES)
    response = rows.response.of_target(objective.target)
    total = objective.problem.moments.total
    return gd.Batch(
        X.layout, response, objective.loss, objective.shift, total, block, work, np.empty((0, 0, 0))
    ), seconds


class GradientDescent(Textbook):
    """Whole runs of epochs happen in one kernel, unless each is long enough to share between threads."""

    name = "gd"
    method = "gradient_descent"

    def __init__(
        self, objective: Objective, convergence: ConvergenceTest, options: Options, start: Array, saved: Checkpoint
    ) -> None:
        self._plain = objective.as_given() if isinstance(objective, LinearObjective) else objective
        self._model, self._seconds = _compiled_model(self._plain)
        self._never_rises = objective.is_quadratic and options.takes_plain_steps and not options.decay
        self._is_still = False
        super().__init__(objective, convergence, options, start, saved)

    def _theta(self) -> Array:
        return self.updates.state.theta[:, : self.updates.m].flatten()

    def start_value(self, start: Array) -> float:
        self._point = self._plain.evaluate(self._theta())
        return self._point.value

    def advance(self, epochs: int, steps: int) -> Objectives:
        if self._model is None:
            objectives: Objectives = self._one_epoch()
        else:
            objectives = self._many_epochs(min(epochs, steps, 1 + int(BURST_SECONDS / self._seconds)))
        self.epochs += len(objectives)
        self.steps += len(objectives)
        if not objectives[-1] < self.ceiling:
            self.status = Status.DIVERGED
        elif not (self.updates.rule.average or self._has_cancelled(objectives[-1])):
            self.note_value(float(objectives[-1]))
        if self.epochs >= self.next_test and self._is_still:
            self.test()
        return objectives

    def _has_cancelled(self, value: float) -> bool:
        return isinstance(self._plain, QuadraticObjective) and self._plain.has_cancelled(self._theta(), value)

    def _many_epochs(self, count: int) -> Array:
        """No epoch gains more than the gap, so there is no point in a test until the objective is nearly still."""
        tol = self.convergence.tol
        relative, absolute = 0.0, -1.0
        if tol is not None and self.epochs >= self.next_test:
            relative, absolute = max(tol * tol, 1e-14), self._plain.noise(0.0) + 1e-30
        elif tol is not None:
            count = min(count, self.next_test - self.epochs)
        objectives = np.empty(count)
        done, self._is_still = gd.descend(
            self._model, self.updates.state, self.updates.rule, self.steps, relative, absolute, self.ceiling, objectives
        )
        return objectives[:done]

    def _one_epoch(self) -> list[float]:
        self.keep_fallback()
        state, m = self.updates.state, self.updates.m
        state.gradient[:, :m] = self._point.gradient.reshape(-1, m)
        if self.updates.rule.has_l2:  # that gradient includes its part
            state = state._replace(l2=np.zeros(state.l2.shape))
        gd.update_once(state, self.updates.rule, self.steps + 1)
        before = self._point.value
        self._point = self._plain.evaluate(self._theta())
        self._is_still = self.convergence.is_worth_a_test(before, self._point.value)
        return [self._point.value]

    def growth_allowed(self) -> float:
        """On a quadratic, plain descent at a stable rate never rises."""
        return 1.001 if self._never_rises else super().growth_allowed()
