"""The one loop over every solver: budgets, history, the path, progress and callbacks."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels.simd import Array
from ..limits import require_memory
from ..model.options import Options
from .base import Objectives, Solver
from .status import Status

PATH_POINTS = 10_000
_QUIET_SECONDS = 1.0


@dataclass
class Trace:
    """What a run has been through. History is kept as it arrives, and becomes a table only when it is read."""

    bursts: list[tuple[int, int, Objectives]] = field(default_factory=list)  # last step, steps an epoch, objectives
    n_iter: int = 0
    path: list[Array] | None = None
    path_stride: int = 1

    def add(self, last_step: int, steps_per_epoch: int, objectives: Objectives) -> None:
        self.bursts.append((last_step, steps_per_epoch, objectives))
        self.n_iter += len(objectives)

    def copy(self) -> Trace:
        return Trace(self.bursts.copy(), self.n_iter, self.path and self.path.copy(), self.path_stride)

    def columns(self) -> dict[str, Array]:
        steps = [last - each * np.arange(len(values))[::-1] for last, each, values in self.bursts]
        objectives = np.concatenate([np.empty(0), *(values for _, _, values in self.bursts)])
        return {
            "epoch": np.arange(1, self.n_iter + 1),
            "step": np.concatenate([np.empty(0, int), *steps]),
            "objective": objectives,
        }

    def table(self) -> Any:
        import pandas

        return pandas.DataFrame(self.columns())


class Run:
    def __init__(self, solver: Solver, options: Options, earlier: Trace | None = None) -> None:
        self.solver, self.options = solver, options
        self.trace = Trace() if earlier is None else earlier.copy()
        self.was_stopped = False
        if self.trace.n_iter > solver.epochs and solver.steps_into_epoch:  # the unfinished epoch goes on
            self.trace.n_iter -= len(self.trace.bursts.pop()[2])
        if not options.record_path:
            self.trace.path = None
        else:
            start = solver.parameters()
            most = min(PATH_POINTS, options.max_steps or (options.max_iter or solver.budget) * solver.steps_per_epoch)
            require_memory(2 * start.size * most, "record_path", "set a small max_steps, or use callback")
            self.trace.path = self.trace.path or [start]
        self._path_step = solver.steps

    def go(self, observe: Callable[[Trace], object] | None = None) -> None:
        solver, options, trace = self.solver, self.options, self.trace
        last_epoch = solver.epochs + (
            options.max_iter or (sys.maxsize >> 24 if options.max_steps and not options.replays else solver.budget)
        )
        last_step = solver.steps + (options.max_steps or sys.maxsize >> 2)
        bar, began = None, time.perf_counter()
        try:
            while not solver.is_finished and solver.epochs < last_epoch and solver.steps < last_step:
                if bar is None and (options.progress or (options.progress is None and is_slow_and_watched(began))):
                    bar = _open_bar(
                        solver, min(last_step, solver.steps + (last_epoch - solver.epochs) * solver.steps_per_epoch)
                    )
                steps = last_step - solver.steps
                if trace.path is not None:
                    steps = min(steps, trace.path_stride - solver.steps % trace.path_stride)
                objectives = solver.advance(1 if observe else last_epoch - solver.epochs, steps)
                if len(objectives):
                    trace.add(solver.steps - solver.steps_into_epoch, solver.steps_per_epoch, objectives)
                if trace.path is not None and solver.steps % trace.path_stride == 0:
                    self._record_point()
                if bar is not None:
                    bar.set_postfix_str(
                        f"objective {objectives[-1]:.6g}" if len(objectives) else bar.postfix or "", refresh=False
                    )
                    bar.update(solver.steps - bar.n)
                if (
                    observe
                    and len(objectives)
                    and solver.status is not Status.DIVERGED
                    and observe(self.closed_trace())
                ):
                    self.was_stopped = True
                    break
        finally:
            if bar is not None:
                bar.close()
        if not solver.is_finished:
            solver.conclude()

    def _record_point(self) -> None:
        assert self.trace.path is not None
        self.trace.path.append(self.solver.parameters())
        self._path_step = self.solver.steps
        if len(self.trace.path) > PATH_POINTS + 1:
            self._path_step -= self.trace.path_stride * (len(self.trace.path) % 2 == 0)
            self.trace.path, self.trace.path_stride = self.trace.path[::2], 2 * self.trace.path_stride

    def closed_trace(self) -> Trace:
        """The trace with the epoch under way, and the present point, at its end."""
        solver, trace = self.solver, self.trace.copy()
        if solver.steps_into_epoch:
            trace.add(solver.steps, 0, [solver.running_objective()])
        if trace.path is not None and self._path_step != solver.steps:
            trace.path[PATH_POINTS:] = [solver.parameters()]
        return trace


def is_slow_and_watched(began: float) -> bool:
    """Whether the work has run long enough for a bar, and there is a terminal or a notebook to draw it on."""
    if time.perf_counter() - began < _QUIET_SECONDS:
        return False
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _open_bar(solver: Solver, total: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(desc=solver.name, total=total, initial=solver.steps, unit="step", unit_scale=total > 9999)
