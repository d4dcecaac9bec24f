"""What the learners share. Each can take over from an earlier fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.matrices import frozen
from ...data.rows import Description, Rows
from ...kernels import normal_equations
from ...kernels.sampling import REPLACEMENT, SHUFFLE, draw_order
from ...kernels.simd import Array
from ...linalg.moments import Moments, take_moments
from ...model.families import Family
from ...model.options import Options
from ...results.build import build_online_result
from ...results.fit_result import FitResult
from ...solvers.sgd import EVERY_ROW, random_key


class Learner:
    in_memory = repeatable = False  # it stands in for the source that it has consumed

    def __init__(
        self,
        description: Description,
        options: Options,
        settings: dict[str, Any],
        fit: FitResult | None,
        moments: Moments | None,
    ) -> None:
        self.description, self.options, self.settings, self.moments = description, options, settings, moments
        self.start = np.zeros((description.n_outputs, description.p + 1)) if fit is None else fit.parameters
        self.n_rows, self.steps = (0, 0) if fit is None else (fit.n_rows, fit.n_steps)
        self.total = fit.total_weight if fit else 0.0
        self.delta = np.broadcast_to(
            options.huber_delta or (fit and fit.huber_delta) or 0.0, description.n_targets
        ).astype(float)
        self.key, self.mean_loss, self._result = random_key(options.random_state or 0), math.nan, fit
        self.begin()

    def begin(self) -> None:
        """Set up what this kind of learner keeps."""

    def learn(self, rows: Rows) -> None:
        raise NotImplementedError

    def parameters(self) -> Array:
        raise NotImplementedError

    def update(self, rows: Rows) -> None:
        """A batch that is refused changes nothing."""
        if len(rows.weights) and not rows.weights.all():
            rows.refuse_missing()
            rows = rows.take(np.flatnonzero(rows.weights))
        if rows.X.n:
            self.learn(rows)
            self.n_rows, self._result = self.n_rows + rows.X.n, None

    def result(self) -> FitResult:
        if self._result is None:
            self._result = self.build_result()
        return self._result

    def build_result(self) -> FitResult:
        return build_online_result(
            self.parameters(), self.description, self.families(self.delta), self.settings,
            objective=self.mean_loss, n_steps=self.steps, n_rows=self.n_rows, total_weight=self.total,
        )  # fmt: skip

    def families(self, thresholds: Array) -> list[Family]:
        family = self.options.family
        return [
            replace(family, **{family.nuisance: delta}) if family.nuisance else family for delta in thresholds.tolist()
        ]

    def thresholds(self, rows: Rows) -> Array:
        """Huber's, for each target. Where none is given it follows the residuals' geometric mean."""
        if not self.options.family.nuisance:
            return self.delta
        delta, sizes = self.delta.copy(), np.abs(rows.Y - rows.X.scores(self.parameters(), np.zeros(rows.X.p), 1).T)
        for a, size in enumerate(sizes):
            if len(size := size[size > 0]):
                share = len(size) / (len(size) + min(self.n_rows, 200)) if delta[a] else 1.0
                delta[a] = delta[a] ** (1 - share) * (1.345 / 0.53 * np.exp(np.log(size).mean())) ** share
        return delta

    def losses(self, thresholds: Array) -> list[Any]:
        return [self.description.kernel_loss(family) for family in self.families(thresholds)]

    def row_order(self, n: int, default: str) -> Array:
        order = np.arange(n, dtype=np.uint32)
        if (sampling := self.options.sampling or default) != "cyclic" and n > 1:
            draw_order(SHUFFLE if sampling == "shuffle" else REPLACEMENT, self.key, self.n_rows, EVERY_ROW, order)
        return order

    def reduce(self, task: Any, *arguments: Any) -> Any:
        raise RuntimeError("earlier batches cannot be read again")


def require_finite(rows: Rows) -> None:
    values = rows.X.layout.values
    if not (normal_equations.sum_of_squares(values) + normal_equations.sum_of_squares(rows.Y.reshape(-1))) < 1e300:
        take_moments(rows, False)


def unit_weights(rows: Rows) -> Array:
    return frozen(np.ones(rows.X.n))
