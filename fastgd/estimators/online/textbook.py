"""A numeric rate, a batch at a time."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...data.rows import Rows
from ...data.sparse import stack
from ...errors import DivergenceError
from ...kernels import sgd
from ...kernels.sampling import GIVEN
from ...kernels.simd import Array
from ...results.prediction import is_finite
from ...solvers.sgd import EVERY_ROW, choose_stepper
from ...solvers.textbook import make_iterate, make_rule
from .base import Learner, require_finite, unit_weights


class TextbookLearner(Learner):
    """The updates that one cyclic epoch over all the batches would make."""

    def begin(self) -> None:
        self.rule, self._first_step = make_rule(self.options), self.steps
        self.states = [
            make_iterate(start, self.options.fit_intercept)
            for start in np.split(self.start, self.description.n_targets)
        ]
        self._short: tuple[Rows, list[Any], int] | None = None  # rows short of a whole batch, and the state before them

    def learn(self, rows: Rows) -> None:
        rows = replace(rows, X=rows.X.by_rows(rows.n_jobs)) if rows.X.n > 1 else rows
        require_finite(rows)
        delta = self.thresholds(rows)
        losses, total = self.losses(delta), self.total + (float(rows.weights.sum()) if len(rows.weights) else rows.X.n)
        unit, states, steps = (self.n_rows + rows.X.n) / total, self.states, self.steps
        rows = rows.take(self.row_order(rows.X.n, "cyclic")) if self.options.sampling not in (None, "cyclic") else rows
        if self._short is not None:
            earlier, states, steps = self._short
            weights = np.append(earlier.weights_or_ones(), rows.weights_or_ones())
            rows = (
                replace(rows, X=stack(earlier.X, rows.X))
                .with_response(Y=np.hstack([earlier.Y, rows.Y]), weights=weights)
                .take(slice(None))
            )
        batch = rows.X.n if self.settings.get("solver") == "gd" else self.options.batch_size or 1
        whole, short = rows.X.n - rows.X.n % batch, None
        if whole:
            states, steps = self._run(rows, 0, whole, batch, unit, losses, states, steps)
        if whole < rows.X.n:
            short = rows.take(np.arange(whole, rows.X.n)), states, steps
            states, steps = self._run(rows, whole, rows.X.n, batch, unit, losses, states, steps)
        self.states, self.steps, self._short, self.total, self.delta = states, steps, short, total, delta

    def _run(
        self,
        rows: Rows,
        first: int,
        last: int,
        batch: int,
        unit: float,
        losses: list[Any],
        before: list[Any],
        steps: int,
    ) -> tuple[list[Any], int]:
        order, states, objective, running_loss = np.arange(first, last, dtype=np.uint32), [], np.empty(1), 0.0
        for y, loss, state in zip(rows.Y, losses, before):
            state = type(state)(
                state.theta.copy(), state.gradient, state.velocity.copy(), state.total.copy(), *state[4:]
            )
            draws = sgd.Draws(
                rows.X.layout,
                y,
                rows.weights if unit == 1 or len(rows.weights) else unit_weights(rows),
                unit,
                order,
                batch,
                8,
            )
            stepper, place = choose_stepper(rows.X, self.rule, state, batch), np.array([0, 0, steps])
            sgd.run_epochs(
                stepper,
                state,
                draws,
                loss,
                self.rule,
                GIVEN,
                0,
                EVERY_ROW,
                place,
                np.zeros(1),
                len(order),
                math.inf,
                objective,
            )
            states.append(state)
            running_loss += objective.item()
        if not (running_loss < 1e200 and all(is_finite(state.theta) for state in states)):
            rate = self.rule.rate
            raise DivergenceError(
                f"the run diverged at learning_rate={rate:g}; try {rate / 10:g}, or 'auto'", self.result(), rate / 10
            )
        self.mean_loss = running_loss
        return states, int(place[2])

    def parameters(self) -> Array:
        count = self.steps - self._first_step if self.rule.average else 0
        return np.concatenate([state.total / count if count else state.theta for state in self.states])[
            :, : self.description.p + 1
        ]
