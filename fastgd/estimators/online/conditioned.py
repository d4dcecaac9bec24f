"""Any loss, a batch at a time, with no tuning."""

import math
from typing import Any

import numpy as np

from ...data.rows import Rows
from ...kernels import conditioned, sgd
from ...kernels.conditioned import Frame, make_frame, pad
from ...kernels.simd import Array
from ...linalg.moments import take_moments
from ...solvers.sgd import rows_ahead
from ...solvers.textbook import make_rule
from .base import Learner, unit_weights


class ConditionedLearner(Learner):
    """Damped steps on columns centred and scaled by their running moments, with the later iterates averaged."""

    def begin(self) -> None:
        self.current, self.mean = self.start.copy(), self.start.copy()
        self._spread: Array | None = None
        self._shift = np.zeros(self.description.p)
        self._presence: Any = 0
        self._counted = 0

    def learn(self, rows: Rows) -> None:
        options, p, family = self.options, self.description.p, self.options.family
        new = take_moments(rows, False)
        moments = self.moments = new if self.moments is None else self.moments + new
        mean, shift = moments.mean, np.zeros(len(moments.shift))
        if options.fit_intercept:
            shift[:p], shift[p:] = (
                rows.X.affordable_shift(mean[:p], moments.variance[:p]),
                0.0 if family.link_name else mean[p:],
            )
        spread = (moments.variance + (mean - shift) ** 2)[:p]
        if not self.n_rows and options.fit_intercept and not family.takes_labels:
            self.current[:, p] = family.link(np.maximum(mean[p:], 1e-3)) if family.link_name else mean[p:]
        if self._spread is not None:  # what was learnt from a far smaller spread does not carry over
            shrink = np.sqrt(np.minimum(1.0, 4 * self._spread / np.maximum(spread, 1e-300)))
            for parameters in (self.current, self.mean) if shrink.min(initial=1.0) < 1 else ():
                parameters[:, p] += (parameters[:, :p] * (1 - shrink)) @ self._shift
                parameters[:, :p] *= shrink
        self._spread, self._shift, self.total = spread, shift[:p], moments.total
        X = rows.X.shifted(shift).by_rows(rows.n_jobs)
        rarity: Any = 1.0
        if not X.is_dense:
            self._presence = np.bincount(X.layout.columns, minlength=p) + self._presence
            self._counted += X.n
            rarity = self._counted / np.maximum(self._presence, 1)
        order, k = self.row_order(X.n, "shuffle"), len(self.current) // len(rows.Y)
        weights = rows.weights if len(rows.weights) or moments.total == moments.count else unit_weights(rows)
        batch, self.mean_loss = min(options.batch_size or 1, X.n), 0.0
        penalties = make_rule(self.options).l1 * rarity, make_rule(self.options).l2 * rarity
        self.delta = self.thresholds(rows)
        for a, loss in enumerate(self.losses(self.delta)):
            curvature = 0.25 if family.takes_labels else max(mean[p + a], 1e-3) if family.link_name else 1.0
            gain = np.where(spread > 0, 1 / np.maximum(curvature * spread + make_rule(self.options).l2, 1e-300), 0.0)
            frame = make_frame(
                0.0 if not X.is_dense else shift[:p],
                gain,
                options.fit_intercept / curvature,
                shift[p + a],
                *penalties,
            )
            draws = sgd.Draws(X.layout, rows.Y[a], weights, moments.count / moments.total, order, batch, rows_ahead(X))
            self._descend(
                draws,
                loss,
                frame,
                shift[:p],
                1 + curvature * float(np.einsum("i,i", gain, spread)),
                slice(a * k, (a + 1) * k),
            )
        self.steps += -(-X.n // batch)

    def _descend(self, draws: sgd.Draws, loss: Any, frame: Frame, shift: Array, lipschitz: float, lines: slice) -> None:
        current, mean, n, p = self.current[lines], self.mean[lines], len(draws.order), len(shift)
        here = pad(current, len(frame.gain))
        here[:, p] += np.einsum("ij,j->i", current[:, :p], shift) - frame.y_shift
        still, work = np.zeros_like(here), np.empty((2 * len(current), draws.batch + 1))
        first, patience = 0, 1 if self.options.family.link_name else 30  # damping biases a curved loss
        while first < n:  # in slices, since the average is taken between them
            last = min(
                n, first + draws.batch * max(1, (self.n_rows + first) // (64 * draws.batch), n // (64 * draws.batch))
            )
            seen = self.n_rows + last
            rate = min(draws.batch, 4) / lipschitz * min(1.0, math.sqrt(patience * lipschitz / seen))
            self.mean_loss += (
                conditioned.damped_steps(draws, loss, frame, here, here, still, False, first, last, rate, 0.0, work) / n
            )
            current[:] = here[:, : p + 1]
            current[:, p] += frame.y_shift - np.einsum("ij,j->i", current[:, :p], shift)
            mean += (1 - (1 - (last - first) / seen) ** 4) * (current - mean)
            first = last

    def parameters(self) -> Array:
        return (self.current if make_rule(self.options).l1 else self.mean).copy()  # averaging would blur the zeros
