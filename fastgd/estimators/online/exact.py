"""Squared error, a batch at a time."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...api.fit import fit_problem
from ...data.matrices import FLOAT64, DenseMatrix, frozen
from ...data.recoding import refilling
from ...data.rows import NO_WEIGHTS, Description, Rows, Source
from ...kernels import normal_equations
from ...kernels.layouts import RowMajor
from ...kernels.simd import Array
from ...results.fit_result import FitResult
from ...solvers.prepare import pose_problem
from .base import FADED, Learner, require_finite

_FEW_ENTRIES = 2048  # rows × columns², under which Welford's update beats a pass


class _Consumed(Source):
    repeatable = False

    def __init__(self, description: Description) -> None:
        self.description = replace(description, layout=DenseMatrix, categories=())

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        raise RuntimeError("earlier batches cannot be read again")


class MomentLearner(Learner):
    """Squared error exactly: the moments of every row so far, solved when the answer is asked for."""

    kind = "moments"

    def begin(self, fit: FitResult | None) -> None:
        self.moments = self.moments and replace(self.moments, table=self.moments.table.copy(), r_factor=None)

    def learn(self, rows: Rows, fade: float) -> None:
        X, moments = rows.X, self.moments
        is_few = X.entries * X.p <= max(_FEW_ENTRIES, X.p**2) and type(X.layout) is RowMajor and X.layout.stride == X.p
        if moments is None or not is_few:
            self.add_moments(rows, fade, full=True)
            return
        require_finite(rows)
        m = len(moments.shift)
        if fade < 1:
            moments.table[m, m] *= fade
        normal_equations.add_rows(X.layout.values, rows.Y, rows.weights, moments.shift, moments.table, np.empty(m))
        moments.count += X.n

    def took_plain_rows(self, X: object, y: object) -> bool:
        """A shortcut for a few unweighted rows that need no conversion, as reading them costs more than adding them."""
        moments, description = self.moments, self.description
        if not (type(X) is np.ndarray and type(y) is np.ndarray and X.dtype == y.dtype == FLOAT64 and moments):
            return False
        p = description.p
        is_plain = description.n_targets == 1 and not (description.schema or description.needs_offset)
        if not (is_plain and y.ndim == 1 and X.shape == (len(y), p) and 0 < X.size * p <= max(_FEW_ENTRIES, p * p)):
            return False
        values, Y = frozen(X.flatten()), frozen(y[None].copy())
        if not normal_equations.sum_of_squares(values) + normal_equations.sum_of_squares(Y[0]) < 1e300:
            return False
        normal_equations.add_rows(values, Y, NO_WEIGHTS, moments.shift, moments.table, np.empty(p + 1))
        moments.count += len(y)
        self.n_rows += len(y)
        self._result = None
        return True

    def parameters(self) -> Array:
        return self.starting_parameters()

    def build_result(self) -> FitResult:
        if self.moments is None:
            return super().build_result()
        moments = replace(self.moments, table=self.moments.table.copy(), dropped=self.n_dropped)
        description = self.description
        if recoding := refilling(description, moments.mean):
            moments, description = moments.recoded(recoding), recoding.description(description)
        problem = pose_problem(_Consumed(description), moments, self.options)
        result = fit_problem(problem, self.options, self.settings, complain=lambda message: None)
        return result.without_errors(FADED) if self.has_faded else result
