"""What gd, sgd and `partial_fit` share under a numeric rate: the iterate in the user's units, and when to test it."""

import math
from collections.abc import Callable

import numpy as np

from ..kernels import optimizers
from ..kernels.optimizers import Iterate, Optimizer, Rule
from ..kernels.passes import DIAGONAL
from ..kernels.simd import Array, aligned_zeros
from ..linalg.loss_sums import kernel_width
from ..model.options import Options
from ..model.penalty import Penalty
from ..objectives.base import Objective
from .base import Checkpoint
from .convergence import ConvergenceTest, Iterative
from .status import Status

PER_PARAMETER = ("iterate", "squares")  # the entries of a checkpoint whose last axis is the parameters'

# Times the starting objective, past which a run has blown up.
_IN_FLIGHT = 1e12
_AT_THE_END = 1e4


def map_parameters(saved: Checkpoint, change: Callable[[Array], Array]) -> Checkpoint:
    """The checkpoint for other columns. A tuning-free solver's stays as it is: its fingerprint tells if it holds."""
    return saved | {name: change(saved[name]) for name in PER_PARAMETER if name in saved}


def _make_optimizer(options: Options, earlier_steps: int) -> Optimizer:
    momentum = float(options.momentum)
    match options.optimizer:
        case "nesterov":
            return optimizers.Nesterov(momentum)
        case "adagrad":
            return optimizers.AdaGrad()
        case "rmsprop":
            return optimizers.RMSProp(momentum)
        case "adam":
            return optimizers.Adam(earlier_steps)
    return optimizers.HeavyBall(momentum)


class Updates:
    """A rule, and where its updates have led from `start` (k, m) or from a checkpoint.

    `penalty` covers the flat parameters. Unless `fit_intercept`, each line's last one stays at zero.
    """

    def __init__(self, options: Options, penalty: Penalty, start: Array, steps: int, saved: Checkpoint) -> None:
        k, self.m = start.shape
        self.penalty = penalty
        self._optimizer = options.optimizer
        lines = aligned_zeros(len(Iterate._fields) * k, kernel_width(self.m - 1))
        self.state = Iterate(*lines.reshape(len(Iterate._fields), k, -1))
        own = self._unpadded(self.state)
        own.free[:, : self.m if options.fit_intercept else -1] = 1.0
        own.theta[:] = saved["iterate"][0] * own.free if "iterate" in saved else start
        if penalty.has_l1:
            own.l1[:] = penalty.l1.reshape(k, -1)
        if penalty.has_l2:
            own.l2[:] = penalty.l2.reshape(k, -1)
        if penalty.has_bounds:
            own.lower[:] = penalty.lower.reshape(k, -1)
            own.upper[:] = penalty.upper.reshape(k, -1)
            np.clip(own.theta, own.lower, own.upper, out=own.theta)

        self._steps_before_average = self._steps_before_optimizer = steps
        if "iterate" in saved and saved.get("optimizer", "plain") == options.optimizer:
            own.velocity[:] = saved["iterate"][1] * own.free
            own.squares[:] = saved.get("squares", 0.0)
            self._steps_before_optimizer -= saved.get("optimizer_steps", 0)
        if options.average and saved.get("averaged_steps"):
            own.total[:] = saved["iterate"][2] * own.free
            self._steps_before_average -= saved["averaged_steps"]
        self.rule = Rule(
            _make_optimizer(options, self._steps_before_optimizer),
            float(options.learning_rate) if options.has_numeric_rate else 0.0,
            float(options.decay),
            bool(options.average),
            penalty.has_l1,
            penalty.has_l2,
            penalty.has_bounds,
        )

    def _unpadded(self, state: Iterate) -> Iterate:
        return Iterate(*(lines[:, : self.m] for lines in state))

    def _averaged_steps(self, steps: int) -> int:
        return steps - self._steps_before_average if self.rule.average else 0

    def parameters(self, state: Iterate, steps: int) -> Array:
        """Of a settled state: the iterate, or the mean iterate."""
        if not (count := self._averaged_steps(steps)):
            return state.theta[:, : self.m].copy()
        mean = state.total[:, : self.m] / count
        return self.penalty.project(mean.ravel()).reshape(mean.shape)

    def save(self, state: Iterate, steps: int) -> Checkpoint:
        iterate = np.array([state.theta, state.velocity, state.total])[:, :, : self.m]
        saved: Checkpoint = {"iterate": iterate, "averaged_steps": self._averaged_steps(steps)}
        if self._optimizer != "plain":
            saved["optimizer"] = self._optimizer
            saved["optimizer_steps"] = steps - self._steps_before_optimizer
            saved["squares"] = state.squares[:, : self.m].copy()
        return saved


class Textbook(Iterative):
    def __init__(
        self, objective: Objective, convergence: ConvergenceTest, options: Options, start: Array, saved: Checkpoint
    ) -> None:
        super().__init__(objective, convergence)
        saved = self.restore_counts(saved)
        self.updates = Updates(options, objective.penalty, start, self.steps, saved)
        self.next_test = self.epochs
        self._tested_at = -1
        self._valued_at = -1
        self._value = math.nan
        self._fallback = start
        self.scale = max(self.start_value(start), objective.null)
        self.ceiling = _IN_FLIGHT * self.scale

    @property
    def diverged(self) -> bool:
        return self.status is Status.DIVERGED

    def start_value(self, start: Array) -> float:
        return self.objective.evaluate(self.objective.from_user(start)).value

    def settled(self) -> Iterate:
        return self.updates.state

    def parameters(self) -> Array:
        parameters = self.updates.parameters(self.settled(), self.steps)
        return self._fallback if self.diverged and not np.abs(parameters).max() < 1e100 else parameters

    def keep_fallback(self) -> None:
        self._fallback = self.parameters()

    def note_value(self, value: float) -> None:
        """The objective at the present parameters."""
        self._value = value
        self._valued_at = self.steps

    def values(self) -> list[float]:
        if self._valued_at != self.steps:
            self.note_value(self.objective.exact_value(self.objective.from_user(self.parameters())))
        return [self._value]

    def test(self) -> None:
        if self.convergence.tol is None or self.diverged or self._tested_at == self.steps:
            return
        self._tested_at = self.steps
        self.next_test = self.epochs + self.convergence.epochs_between_tests(self.epochs)
        point = self.objective.evaluate(self.objective.from_user(self.parameters()), DIAGONAL)
        if math.isfinite(point.value):
            self.status = self.convergence.verdict_by_gradient(point, self.objective.preconditioner(point))

    def conclude(self) -> None:
        if not self.values()[0] <= self.growth_allowed() * self.scale:
            self.status = Status.DIVERGED
        self.test()

    def growth_allowed(self) -> float:
        return _AT_THE_END

    def save(self) -> Checkpoint:
        return super().save() | ({} if self.diverged else self.updates.save(self.settled(), self.steps))
