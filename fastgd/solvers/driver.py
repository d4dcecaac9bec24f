"""The one loop over every solver: budgets, history, the path, progress and callbacks."""

import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
lazy import pandas
lazy from tqdm.auto import tqdm

from ..kernels.simd import Array
from ..limits import require_memory
from ..model.options import Options
from .base import Objectives, Solver
from .status import Status

PATH_POINTS = 10_000
_QUIET_SECONDS = 1.0
_ENDLESS_EPOCHS = sys.maxsize >> 24  # these leave room for kernels to multiply them
_ENDLESS_STEPS = sys.maxsize >> 2


class Burst(NamedTuple):
    """Epochs of equal length."""

    last_step: int
    steps_per_epoch: int
    objectives: Objectives
    validation: Sequence[float] | Array | None  # the held-out loss after each


@dataclass
class Trace:
    """What a run has been through. History is kept as it arrives, and becomes a table only when it is read."""

    bursts: list[Burst] = field(default_factory=list)
    n_iter: int = 0
    path: list[Array] | None = None
    path_stride: int = 1

    def add(
        self,
        last_step: int,
        steps_per_epoch: int,
        objectives: Objectives,
        validation: Sequence[float] | Array | None = None,
    ) -> None:
        self.bursts.append(Burst(last_step, steps_per_epoch, objectives, validation))
        self.n_iter += len(objectives)

    def copy(self) -> Trace:
        return Trace(self.bursts.copy(), self.n_iter, self.path and self.path.copy(), self.path_stride)

    def columns(self) -> dict[str, Array]:
        bursts = self.bursts
        steps = [last - each * np.arange(len(values))[::-1] for last, each, values, _ in bursts]
        columns = {
            "epoch": np.arange(1, self.n_iter + 1),
            "step": np.concatenate([np.empty(0, int), *steps]),
            "objective": np.concatenate([np.empty(0), *(burst.objectives for burst in bursts)]),
        }
        if any(burst.validation is not None for burst in bursts):
            losses = [[math.nan] * len(values) if held is None else held for _, _, values, held in bursts]
            columns["validation"] = np.concatenate(losses)
        return columns

    def table(self) -> pandas.DataFrame:
        return pandas.DataFrame(self.columns())


class Run:
    def __init__(
        self,
        solver: Solver,
        options: Options,
        earlier: Trace | None = None,
        validate: Callable[[Array], float] | None = None,
    ) -> None:
        """`validate` gives the held-out loss of parameters."""
        self.solver = solver
        self.options = options
        self.trace = Trace() if earlier is None else earlier.copy()
        self.was_stopped = False
        self._validate = validate
        self._path_step = solver.steps
        self._bar: tqdm | None = None
        if self.trace.bursts and solver.steps_into_epoch:
            self.trace.n_iter -= len(self.trace.bursts.pop().objectives)  # the unfinished epoch goes on
        if options.record_path:
            start = solver.parameters()
            most = min(PATH_POINTS, options.max_steps or (options.max_iter or solver.budget) * solver.steps_per_epoch)
            require_memory(2 * start.size * most, "record_path", "set a small max_steps, or use callback")
            self.trace.path = self.trace.path or [start]
        else:
            self.trace.path = None

    def go(self, observe: Callable[[Trace], object] | None = None) -> None:
        """`observe` is called after each epoch, and a true answer stops the run."""
        solver, options = self.solver, self.options
        budget = _ENDLESS_EPOCHS if options.max_steps and not options.replays else solver.budget
        last_epoch = solver.epochs + (options.max_iter or budget)
        last_step = solver.steps + (options.max_steps or _ENDLESS_STEPS)
        began = time.perf_counter()
        try:
            while (
                not (solver.is_finished or self.was_stopped) and solver.epochs < last_epoch and solver.steps < last_step
            ):
                epochs = last_epoch - solver.epochs
                if self._bar is None and (is_slow_and_watched(began) if options.progress is None else options.progress):
                    total = min(last_step, solver.steps + epochs * solver.steps_per_epoch)
                    self._bar = tqdm(
                        desc=solver.name, total=total, initial=solver.steps, unit="step", unit_scale=total > 9999
                    )
                has_ended_epoch = self._advance(1 if observe or self._validate else epochs, last_step - solver.steps)
                if observe and has_ended_epoch and solver.status is not Status.DIVERGED:
                    self.was_stopped = bool(observe(self.closed_trace()))
        finally:
            if self._bar is not None:
                self._bar.close()
        if not solver.is_finished:
            solver.conclude()

    def _advance(self, epochs: int, steps: int) -> bool:
        solver, trace = self.solver, self.trace
        if trace.path is not None:
            steps = min(steps, trace.path_stride - solver.steps % trace.path_stride)
        objectives = solver.advance(epochs, steps)
        if len(objectives):
            trace.add(solver.steps - solver.steps_into_epoch, solver.steps_per_epoch, objectives, self._validation())
        if trace.path is not None and solver.steps % trace.path_stride == 0:
            self._record_point(trace.path)
        if self._bar is not None:
            if len(objectives):
                self._bar.set_postfix_str(f"objective {objectives[-1]:.6g}", refresh=False)
            self._bar.update(solver.steps - self._bar.n)
        return len(objectives) > 0

    def _validation(self) -> list[float] | None:
        return self._validate and [self._validate(self.solver.parameters())]

    def _record_point(self, path: list[Array]) -> None:
        """A path that has grown too long loses every other point."""
        path.append(self.solver.parameters())
        self._path_step = self.solver.steps
        if len(path) > PATH_POINTS + 1:
            if len(path) % 2 == 0:
                self._path_step -= self.trace.path_stride
            self.trace.path = path[::2]
            self.trace.path_stride *= 2

    def closed_trace(self) -> Trace:
        """The trace with the epoch under way, and the present point, at its end."""
        solver = self.solver
        trace = self.trace.copy()
        if solver.steps_into_epoch:
            trace.add(solver.steps, 0, [solver.running_objective()], self._validation())
        if trace.path is not None and self._path_step != solver.steps:
            trace.path[PATH_POINTS:] = [solver.parameters()]
        return trace


def is_slow_and_watched(began: float) -> bool:
    """Whether the work has run long enough for a bar, and there is a terminal or a notebook to draw it on."""
    if time.perf_counter() - began < _QUIET_SECONDS:
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
