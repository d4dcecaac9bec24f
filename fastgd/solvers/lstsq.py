"""Direct least squares, as a solver of one step."""

import math
from dataclasses import replace

import numpy as np

from ..data.rows import Rows
from ..kernels.simd import Array
from ..linalg import least_squares
from ..linalg.wide import solve_wide
from ..objectives.problem import Problem
from .base import Checkpoint, Objectives, Solver
from .status import Status
lazy from ..linalg.category_least_squares import solve_table

_TRUSTED_ERROR = 1e-7


class Direct(Solver):
    """Cholesky or QR with iterative refinement (Björck, 1996). All the targets share its factor."""

    method = "direct"
    budget = 1
    solution: least_squares.Solution | None = None
    blocks_take_covariance = False  # where the targets are too many for one pass

    def __init__(self, name: str, problem: Problem, start: Array | None, saved: Checkpoint, runs_on: bool) -> None:
        """One that `runs_on` spends its budget, as other solvers do when there is no test."""
        self.name = name
        self.problem = problem
        self._start = start
        self._runs_on = runs_on
        self.restore_counts(saved)

    @staticmethod
    def solved(problem: Problem, solution: least_squares.Solution | None) -> Direct:
        """As it stands after its step."""
        solver = Direct("lstsq", problem, None, {"epochs": 1, "steps": 1}, runs_on=False)
        solver.solution = solution
        solver.status = Status.CONVERGED
        return solver

    @property
    def is_finished(self) -> bool:
        return self.solution is not None and not self._runs_on

    def advance(self, epochs: int, steps: int) -> Objectives:
        if self.solution is None:
            problem = self.problem
            is_whole = problem.moments.full or not problem.shape.has_many_targets
            self.solution = _solve(problem) if is_whole else _solve_by_blocks(problem, self.blocks_take_covariance)
            is_trusted = self.solution.error < (math.inf if self.problem.source.repeatable else _TRUSTED_ERROR)
            self.status = Status.CONVERGED if is_trusted else Status.INEXACT
        self.epochs += 1
        self.steps += 1
        return [sum(self.values())]

    def parameters(self) -> Array:
        if self.solution is not None:
            return self.solution.theta
        description = self.problem.description
        return np.zeros((description.n_targets, description.p + 1)) if self._start is None else self._start

    def values(self) -> list[float]:
        assert self.solution is not None
        return [max(square, 0.0) / 2 for square in self.solution.squares.tolist()]


def _solve(problem: Problem) -> least_squares.Solution:
    source, moments, penalty = problem.source, problem.moments, problem.penalty
    if source.description.categories and (source.in_memory or not moments.full):
        return solve_table(source, moments, penalty.l2, problem.has_intercept)
    if moments.full:
        return least_squares.solve(source, moments, penalty.l2, problem.has_intercept)
    assert isinstance(source, Rows)
    return solve_wide(source, moments, penalty.l2, problem.has_intercept)


def _solve_by_blocks(problem: Problem, full: bool) -> least_squares.Solution:
    rows, shape = problem.source, problem.shape
    assert isinstance(rows, Rows)
    step = shape.targets_at_once
    theta, squares, error = [], [], 0.0
    for first in range(0, shape.n_targets, step):
        solution = _solve(problem.on(rows.of_target(first, step), problem.penalty, full))
        theta.append(solution.theta)
        squares.append(solution.squares)
        error = max(error, solution.error)
    return replace(solution, theta=np.vstack(theta), squares=np.concatenate(squares), error=error)
