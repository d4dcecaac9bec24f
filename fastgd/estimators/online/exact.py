"""Squared error, a batch at a time."""

from dataclasses import replace

import numpy as np

from ...api.fit import fit_problem
from ...data.rows import Rows
from ...kernels import normal_equations
from ...kernels.simd import Array
from ...linalg.moments import take_moments
from ...results.fit_result import FitResult
from ...solvers.prepare import pose_problem
from .base import Learner, require_finite

_FEW_ENTRIES = 2048  # rows × columns², under which Welford's update beats a pass


class MomentLearner(Learner):
    """Squared error exactly: the moments of every row so far, solved when the answer is asked for."""

    def begin(self) -> None:
        self.moments = self.moments and replace(self.moments, table=self.moments.table.copy(), r_factor=None)
        self._spare = np.empty(self.description.p + self.description.n_targets)

    def learn(self, rows: Rows) -> None:
        if self.moments is None or not rows.X.is_dense or rows.X.entries * rows.X.p > max(_FEW_ENTRIES, rows.X.p**2):
            new = take_moments(rows, True)
            self.moments = new if self.moments is None else self.moments + new
        else:
            require_finite(rows)
            normal_equations.add_rows(
                rows.X.layout.values, rows.Y, rows.weights, self.moments.shift, self.moments.table, self._spare
            )
            self.moments.count += rows.X.n

    def parameters(self) -> Array:
        return self.start

    def build_result(self) -> FitResult:
        if self.moments is None:
            return super().build_result()
        moments = replace(self.moments, table=self.moments.table.copy())
        return fit_problem(
            pose_problem(self, moments, self.options), self.options, self.settings, complain=lambda message: None
        )
