"""What the driver asks of a solver."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..kernels.simd import Array
from ..linalg.preconditioners import Preconditioner, inner
from ..objectives.base import Point
from .convergence import ConvergenceTest

Saved = dict[str, Any]  # numbers, text and arrays from which a solver goes on
Objectives = Sequence[float] | Array


class Solver:
    name: str
    convergence: ConvergenceTest
    budget = 10_000  # epochs, where the user sets no cap
    steps_per_epoch = 1
    epochs = 0
    steps = 0
    steps_into_epoch = 0
    converged = False
    finished = False  # converged, or able to go no further
    diverged = False

    def advance(self, epochs: int, steps: int) -> Objectives:
        """Work briefly, within both caps, and return the objective of each epoch that this completes."""
        raise NotImplementedError

    def conclude(self) -> None:
        """The budget is spent: make any test that was put off."""

    def test_by_gradient(self, point: Point, preconditioner: Preconditioner, trusted: bool = False) -> None:
        """Test a point of a solver that has no estimate of the gap of its own."""
        objective = self.convergence.objective
        gradient = objective.pseudo_gradient(point)
        step = preconditioner.solve(gradient, objective.movable(point, gradient))
        self.finished = self.convergence.accepts(point, inner(gradient, step) / 2, step, trusted)
        self.converged = self.finished and not self.convergence.separated

    def parameters(self) -> Array:
        """(k, p + 1), in the user's units."""
        raise NotImplementedError

    def values(self) -> list[float]:
        """Each target's objective at `parameters`."""
        raise NotImplementedError

    def running_objective(self) -> float:
        """The objective so far of an epoch that is under way."""
        return math.nan

    def save(self) -> Saved:
        return {"kind": type(self).__name__, "epochs": self.epochs, "steps": self.steps}

    def restore_counts(self, saved: Saved) -> Saved:
        """Take over the counts, and return the rest if it is this kind of solver's."""
        self.epochs, self.steps = saved.get("epochs", 0), saved.get("steps", 0)
        return saved if saved.get("kind") == type(self).__name__ else {}

    @property
    def members(self) -> list[Solver]:
        return [self]


class SideBySide(Solver):
    """A solver for each target, in step. Each stops by its own test, however the targets' scales differ."""

    def __init__(self, solvers: list[Solver]) -> None:
        self._solvers, self._latest = solvers, [math.nan] * len(solvers)
        self.name, self.budget, self.steps_per_epoch = solvers[0].name, solvers[0].budget, solvers[0].steps_per_epoch
        self._gather()

    def _gather(self) -> None:
        leader = max(self._solvers, key=lambda solver: solver.steps)
        self.epochs, self.steps, self.steps_into_epoch = leader.epochs, leader.steps, leader.steps_into_epoch
        self.converged = all(solver.converged for solver in self._solvers)
        self.finished = all(solver.finished for solver in self._solvers)
        self.diverged = any(solver.diverged for solver in self._solvers)

    def advance(self, epochs: int, steps: int) -> Objectives:
        histories: list[list[float]] = [[] for _ in self._solvers]
        running = [(solver, history) for solver, history in zip(self._solvers, histories) if not solver.finished]
        leader, history = running[0]
        before = leader.steps
        history.extend(leader.advance(epochs, steps))
        for solver, history in running[1:]:
            goal = solver.steps + leader.steps - before
            while solver.steps < goal and not (solver.finished or solver.diverged):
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
        return sum(
            solver.running_objective() if solver.steps_into_epoch else solver.values()[0] for solver in self._solvers
        )

    @property
    def members(self) -> list[Solver]:
        return self._solvers
