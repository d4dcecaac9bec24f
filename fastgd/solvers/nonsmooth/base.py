"""What the methods for kinked losses share: they end by a duality gap."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...kernels.simd import Array
from ...linalg.preconditioners import inner
from ...objectives.glm import LinearObjective
from ..base import Checkpoint, Solver
from ..status import Status
from .duality import Certificate, Saddle, score_scale

type Inner = Callable[[Saddle, Goal, Array], KinkedSolver]  # makes the solver of a smaller problem

_FINEST = 1e-12  # relative gap, which is near what float64 can resolve


class Goal(NamedTuple):
    """Relative gaps: one that counts as converged, and a finer one for a method that gets there almost for nothing."""

    required: float
    wanted: float

    @staticmethod
    def of(tol: float | str | None, objective: LinearObjective) -> Goal:
        proven = objective.family.proven_gap
        if isinstance(tol, str):
            return Goal(proven, _FINEST)
        if tol is None:
            return NEVER
        return Goal(max(tol * tol, min(proven, 1e-9)), max(tol * tol, _FINEST))


NEVER = Goal(-math.inf, _FINEST)


class KinkedSolver(Solver):
    """A solver of one score that ends by a duality gap."""

    certificate: Certificate | None = None  # the best so far
    is_spent = False  # it can get no closer

    def __init__(self, objective: LinearObjective, goal: Goal, theta: Array) -> None:
        self.objective = objective
        self.goal = goal
        self.theta = theta
        self.scale = score_scale(objective)
        self._deviations = np.sqrt(objective.spread)
        # Coefficients that ran off must not excuse a large gap as rounding.
        target_variance = float(objective.problem.moments.variance[objective.p + objective.target])
        self._largest_size = 1e4 * (self.scale + math.sqrt(target_variance))

    def iterate(self) -> float:
        """Make one epoch's progress, and return the objective."""
        raise NotImplementedError

    def advance(self, epochs: int, steps: int) -> list[float]:
        value = self.values()[0] if self.is_spent else self.iterate()
        self.epochs += 1
        self.steps += 1
        if self.is_spent and self.goal is not NEVER:
            self.status = Status.CONVERGED if self.is_proven else Status.STALLED
        return [value]

    def run_out(self, epochs: int | None = None) -> None:
        """Run with no record, as a part of another method, and end with a certificate."""
        while not self.is_spent and self.epochs < (epochs or self.budget):
            self.advance(1, 1)
        if not self.is_spent:
            self.conclude()

    def allowed(self, relative: float, value: float) -> float:
        """The gap that counts as this relative one. All but perfect fits get some room above the scores' rounding."""
        size = min(inner(np.abs(self.theta), self._deviations) + self.scale, self._largest_size)
        return relative * self.objective.gap_scale(abs(value)) + min(max(1e-4 * relative, 1e-15), 1e-13) * size

    @property
    def gap(self) -> float:
        return self.certificate.gap if self.certificate else math.inf

    def is_within(self, relative: float) -> bool:
        found = self.certificate
        return found is not None and found.gap <= self.allowed(relative, found.value)

    @property
    def required(self) -> float:
        """The relative gap that counts as solved, even in a run that has no test."""
        return max(self.goal.required, self.goal.wanted)

    @property
    def is_proven(self) -> bool:
        return self.is_within(self.required)

    def keep(self, found: Certificate) -> None:
        if found.gap <= self.gap:
            self.certificate = found

    def conclude(self) -> None:
        if self.is_proven and self.goal is not NEVER:
            self.status = Status.CONVERGED

    @property
    def _proof(self) -> Certificate | None:
        """The best point that was tested, unless the run may since have passed it."""
        return self.certificate if self.is_spent or self.is_proven else None

    @property
    def answer(self) -> Array:
        return self._proof.theta if self._proof else self.objective.penalty.project(self.theta)

    def state(self) -> Checkpoint:
        """What an unfinished run goes on from."""
        return {}

    def save(self) -> Checkpoint:
        return super().save() | ({} if self.is_finished else self.state() | {"value": self.values()[0]})

    def resume(self, saved: Checkpoint) -> Checkpoint:
        """Take over the counts, and return the state if it is this method's, and the start shows the same problem."""
        saved = self.restore_counts(saved)
        return saved if "value" in saved and math.isclose(saved["value"], self.values()[0], rel_tol=1e-9) else {}

    def parameters(self) -> Array:
        return self.objective.to_user(self.answer)

    def values(self) -> list[float]:
        return [self._proof.value if self._proof else self.objective.exact_value(self.answer)]
