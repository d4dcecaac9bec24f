"""What the driver asks of a solver."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels.simd import Array
from .status import Status

type Checkpoint = dict[str, Any]  # numbers, text and arrays from which a solver goes on
type Objectives = Sequence[float] | Array


class Solver:
    name: str  # as the user knows it
    method: str  # which checkpoints it can go on from
    status = Status.RUNNING
    budget = 10_000  # epochs, where the user sets no cap
    steps_per_epoch = 1
    epochs = 0
    steps = 0
    steps_into_epoch = 0

    @property
    def is_finished(self) -> bool:
        return self.status is not Status.RUNNING

    def advance(self, epochs: int, steps: int) -> Objectives:
        """Work briefly, within both caps, and return the objective of each epoch that this completes."""
        raise NotImplementedError

    def conclude(self) -> None:
        """The budget is spent: make any test that was put off."""

    def finish(self, epochs: int | None = None) -> Solver:
        """Run with no record, as a part of another method."""
        while not self.is_finished and self.epochs < (epochs or self.budget):
            self.advance(1, 1)
        return self

    def parameters(self) -> Array:
        """(k, p + 1), in the user's units."""
        raise NotImplementedError

    def values(self) -> list[float]:
        """Each target's objective at `parameters`."""
        raise NotImplementedError

    def running_objective(self) -> float:
        """The mean objective so far of an epoch that is under way."""
        return math.nan

    @property
    def may_be_saturated(self) -> bool:
        """Whether rows with almost no curvature could have misled the convergence test."""
        return False

    @property
    def most_exact(self) -> Solver:
        """The run that confirmed this one's answer, or else this one."""
        return self

    def save(self) -> Checkpoint:
        return {"method": self.method, "epochs": self.epochs, "steps": self.steps}

    def restore_counts(self, saved: Checkpoint) -> Checkpoint:
        """Take over the counts, and return the rest if it is this method's."""
        self.epochs = saved.get("epochs", 0)
        self.steps = saved.get("steps", 0)
        return saved if saved.get("method") == self.method else {}

    @property
    def members(self) -> list[Solver]:
        return [self]


class SideBySide(Solver):
    """A solver for each target, in step. Each stops by its own test, however the targets' scales differ."""

    _WORST_FIRST = Status.DIVERGED, Status.RUNNING, Status.SEPARATED, Status.STALLED, Status.CONVERGED

    def __init__(self, solvers: list[Solver]) -> None:
        self._solvers = solvers
        self._latest = [math.nan] * len(solvers)
        self.name = solvers[0].name
        self.budget = solvers[0].budget
        self.steps_per_epoch = solvers[0].steps_per_epoch
        self._gather()

    def _gather(self) -> None:
        leader = max(self._solvers, key=lambda solver: solver.steps)
        self.epochs, self.steps, self.steps_into_epoch = leader.epochs, leader.steps, leader.steps_into_epoch
        self.status = min((solver.status for solver in self._solvers), key=self._WORST_FIRST.index)

    def advance(self, epochs: int, steps: int) -> Objectives:
        histories: list[list[float]] = [[] for _ in self._solvers]
        running = [(solver, history) for solver, history in zip(self._solvers, histories) if not solver.is_finished]
        leader, history = running[0]
        before = leader.steps
        history.extend(leader.advance(epochs, steps))
        for solver, history in running[1:]:
            goal = solver.steps + leader.steps - before
            while solver.steps < goal and not solver.is_finished:
                history.extend(solver.advance(epochs, goal - solver.steps))
        total = np.zeros(max(map(len, histories)))
        for k, history in enumerate(histories):
            if history or math.isnan(self._latest[k]):
                self._latest[k] = history[-1] if history else self._solvers[k].values()[0]
            total += history + [self._latest[k]] * (len(total) - len(history))
        self._gather()
        return total

    def conclude(self) -> None:
        for solver in self._solvers:
            solver.conclude()
        self._gather()

    def parameters(self) -> Array:
        return np.vstack([solver.parameters() for solver in self._solvers])

    def values(self) -> list[float]:
        return [solver.values()[0] for solver in self._solvers]

    def running_objective(self) -> float:
        return sum(one.running_objective() if one.steps_into_epoch else one.values()[0] for one in self._solvers)

    @property
    def members(self) -> list[Solver]:
        return self._solvers
