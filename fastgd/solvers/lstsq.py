"""Direct least squares, as a solver of one step."""

import numpy as np

from ..data.rows import Rows, Source
from ..kernels.simd import Array
from ..linalg import least_squares
from ..linalg.moments import Moments
from ..linalg.wide import solve_wide
from ..model.options import Options
from .base import Objectives, Saved, Solver
from .convergence import ConvergenceTest

_TRUSTED_ERROR = 1e-7


class _NoTest(ConvergenceTest):
    def __init__(self) -> None:
        self.tol = 0.0


class Direct(Solver):
    convergence = _NoTest()
    budget = 1

    def __init__(
        self, name: str, source: Source, moments: Moments, options: Options, start: Array | None, saved: Saved
    ) -> None:
        self.name, self._problem, self._start = name, (source, moments, options.l2, bool(options.fit_intercept)), start
        self._runs_on = options.tol is None
        self.solution: least_squares.Solution | None = None
        self.restore_counts(saved)

    def advance(self, epochs: int, steps: int) -> Objectives:
        if self.solution is None:
            source, moments, l2, intercept = self._problem
            if moments.full:
                self.solution = least_squares.solve(source, moments, l2, intercept)
            else:
                assert isinstance(source, Rows)
                self.solution = solve_wide(source, moments, l2, intercept)
            self.converged = source.repeatable or self.solution.error < _TRUSTED_ERROR
            self.finished = not self._runs_on
        self.epochs, self.steps = self.epochs + 1, self.steps + 1
        return [sum(self.values())]

    def parameters(self) -> Array:
        description = self._problem[0].description
        if self.solution is None:
            return np.zeros((description.n_targets, description.p + 1)) if self._start is None else self._start
        return self.solution.theta

    def values(self) -> list[float]:
        assert self.solution is not None
        return [max(square, 0.0) / 2 for square in self.solution.squares.tolist()]
