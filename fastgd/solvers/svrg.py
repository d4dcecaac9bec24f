"""Stochastic descent that picks its own steps.

Each epoch starts from an anchor whose full gradient is known, so that the noise of single rows fades as the run
closes in (SVRG). Rows are met in proportion to the curvature they add, which is what rare one-hot columns, heavy
tails and uneven weights need. Columns are centred and scaled on the fly, and decorrelated if that is not enough.
Where epochs gain little, momentum carries over from one to the next; an epoch that gains nothing is taken back.
"""

import math
from collections.abc import Iterator

import numpy as np

from ..data.matrices import Matrix, frozen
from ..data.rows import Rows
from ..kernels import conditioned
from ..kernels.conditioned import pad
from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT
from ..kernels.sampling import REPLACEMENT, SHUFFLE, draw_order
from ..kernels.sgd import Draws
from ..kernels.simd import Array
from ..kernels.threads import BURST_SECONDS, Spans, over_rows
from ..linalg.preconditioners import Preconditioner, inner
from ..model.options import Options
from ..objectives.base import Point
from ..objectives.glm import LinearObjective
from ..objectives.quadratic import QuadraticObjective
from ..tuning import STEP_SECONDS
from .base import Checkpoint, Objectives
from .convergence import ConvergenceTest, Iterative
from .coordinates import FOLDS, Coordinates, whitening_seconds
from .sgd import random_key, rows_ahead, seconds_per_row

_FIRST_RATE = 0.75  # over the curvature that a step meets
_WHITENED = 1 << 18  # elements at a time


class VarianceReduced(Iterative):
    name = "sgd"
    method = "svrg"

    def __init__(
        self,
        objective: LinearObjective,
        convergence: ConvergenceTest,
        options: Options,
        start: Array,
        saved: Checkpoint,
    ) -> None:
        assert isinstance(objective.problem.source, Rows)
        self.objective, self.convergence, self.rows, self.sampling = (
            objective,
            convergence,
            objective.problem.source,
            options.sampling,
        )
        self.X = self.rows.X.shifted(objective.shift)
        self.active = self.rows.weights_or_ones().nonzero()[0].astype(np.uint32)
        n = len(self.active)
        self.batch = int(min(options.batch_size or 1, n))
        self.steps_per_epoch, self.budget = -(-n // self.batch), 5000 if n <= 20_000 else 500
        self.key = (
            saved["seed"] if "seed" in saved else 0 if self.sampling == "cyclic" else random_key(options.random_state)
        )
        saved = self.restore_counts(saved)
        self._step_scale, self._streak = saved.get("step_scale", 1.0), saved.get("streak", 0)
        self._last_end, self._last_gain = saved.get("last_end", start), saved.get("last_gain", math.inf)
        self._blocks_cost = objective.cost(BLOCKS) + whitening_seconds(objective.p) / (
            objective.problem.shape.pass_seconds() + STEP_SECONDS
        )
        self._curved = self.anchor = objective.evaluate(saved.get("point", start), self._order_due())
        self._preconditioner: Preconditioner | None = None
        self._is_planned, self._running_loss = False, saved.get("running_loss", 0.0)
        if 0 < saved.get("position", 0) < self.steps_per_epoch and saved["epoch_shape"] == [n, self.batch]:
            self._begin_epoch()
            size, self.steps_into_epoch = self.coordinates.size, saved["position"]
            self.here[:, :size], self.here[:, size] = (
                saved["inner_point"].reshape(objective.k, -1)[:, :size],
                saved["inner_intercepts"],
            )
        else:
            self._test()

    def _order_due(self) -> int:
        return BLOCKS if self._blocks_cost <= 4 + self.epochs * 2 else DIAGONAL

    def _evaluate(self, theta: Array) -> Point:
        """A quadratic's second derivatives are the same everywhere."""
        is_known = self.objective.is_quadratic and self._curved.order == self._order_due()
        return self.objective.evaluate(theta, GRADIENT if is_known else self._order_due())

    def _views(self, order: Array, weights: Array, first: int, last: int) -> Iterator[tuple[Draws, int, int, int]]:
        """Draws that cover order[first:last], each with its own range and the offset of that in `order`."""
        frame, y = self.coordinates, self.rows.Y[self.objective.target]
        if (X := self._in_frame) is not None:
            yield Draws(X.layout, y, weights, 1.0, order, self.batch, rows_ahead(X)), first, last, 0
            return
        length = self.batch * max(1, _WHITENED // 4 // (self.X.p * self.batch), 256 // self.batch)
        for start in range(first, last, length):
            picked = order[start : min(start + length, last)]
            X = frame.whitened(self.rows.X.take(picked))
            part = frozen(y[picked]), frozen(weights[picked]) if len(weights) else weights
            yield (
                Draws(X.layout, *part, 1.0, np.arange(len(picked), dtype=np.uint32), self.batch, 0),
                0,
                len(picked),
                start,
            )

    def _plan(self) -> None:
        """Choose the frame, each row's share of the draws, and the rate."""
        objective, rows, n = self.objective, self.rows, len(self.active)
        self.coordinates = frame = Coordinates(objective, self._curved, self.steps_per_epoch, self.batch)
        self._in_frame: Matrix | None = self.X
        if frame.T is not None:
            self._in_frame = frame.whitened(rows.X) if rows.X.n * rows.X.p <= _WHITENED else None
        here, lipschitz = frame.point(self.anchor.theta), np.empty(n)

        def task(spans: Spans) -> None:
            work = np.empty((2 * objective.k, 1))
            for span in spans:
                for draws, first, last, at in self._views(self.active, rows.weights, *span):
                    conditioned.row_lipschitz(
                        draws, objective.loss, frame.frame, here, first, last, work, lipschitz[at:]
                    )

        row_seconds = 2 * seconds_per_row(self.X, objective.k) + (0 if self._in_frame else self.X.p**2 * 5e-11)
        self._burst = 1 + int(BURST_SECONDS / (self.batch * row_seconds))
        over_rows(task, n, n * row_seconds / 2, rows.n_jobs if self._in_frame else 1)
        total = max(float(lipschitz.sum()), 1e-300)
        self.shares = 0.5 + lipschitz * (0.5 * n / total)
        self.shares *= n / self.shares.sum()
        weights = np.zeros(self.X.n)
        weights[self.active] = n / objective.problem.moments.total / self.shares
        self.weights = frozen(weights * rows.weights if len(rows.weights) else weights)
        self.rarity: Array | None = None
        if not self.X.is_dense and frame.T is None:
            self.rarity = self._rarity()
            frame.frame.l1[:], frame.frame.l2[:] = frame.frame.l1 * self.rarity, frame.frame.l2 * self.rarity
        strongest = (
            frame.strongest if self.batch == 1 or not math.isnan(frame.strongest) else self._strongest_curvature()
        )
        mean_lipschitz = total / objective.problem.moments.total
        self.rate = _FIRST_RATE / ((mean_lipschitz + 1) / self.batch + (strongest if self.batch > 1 else 0.0))
        if frame.weakest:
            self.rate = min(self.rate, FOLDS / (self.steps_per_epoch * frame.weakest))
        self._is_planned = True

    def _rarity(self) -> Array:
        """The inverse of how often each column is drawn."""

        def task(spans: Spans) -> Array:
            presence = np.zeros(self.coordinates.width)
            for first, last in spans:
                conditioned.add_presence(self.X.layout, self.active, self.shares, first, last, presence)
            return presence

        presence = over_rows(task, len(self.active), self.X.seconds(), self.rows.n_jobs, self.X.p * 1e-9)
        presence[self.X.p] = len(self.active)  # the intercept's
        return len(self.active) / np.where(presence > 0, presence, np.inf)

    def _strongest_curvature(self) -> float:
        """Power iteration in the frame, on differences of gradients."""
        objective, frame, anchor = self.objective, self.coordinates, self.anchor
        origin, gain = frame.point(anchor.theta), frame.frame.gain.copy()
        gain[frame.size] = frame.frame.intercept_gain
        probe, size = (
            pad(np.random.default_rng(0).standard_normal((objective.k, frame.size + 1)) + 1.0, frame.width),
            1.0,
        )
        roots, reach, base = (
            np.sqrt(gain),
            1e-4 * math.sqrt(objective.null),
            frame.full_gradient(anchor.gradient, origin),
        )
        for _ in range(6):
            there = origin + probe * roots * (reach / max(math.sqrt((probe * probe).sum()), 1e-300))
            slopes = frame.full_gradient(objective.evaluate(frame.theta(there, origin, anchor.theta)).gradient, there)
            probe = (slopes - base) * roots / reach
            size = math.sqrt((probe * probe).sum())
        return max(size, 1.0)

    def _begin_epoch(self) -> None:
        if not self._is_planned:
            self._plan()
        epoch, frame = 0 if self.sampling == "cyclic" else self.epochs, self.coordinates
        pool, self.order = np.empty_like(self.active), np.empty_like(self.active)
        conditioned.allot(self.shares, self.active, (0.5 + self.epochs * 0.6180339887) % 1.0, pool)
        draw_order(REPLACEMENT if self.sampling == "replacement" else SHUFFLE, self.key, epoch, pool, self.order)
        self.origin = frame.point(self.anchor.theta)
        self.here, self.full_gradient = (
            pad(self.origin, frame.width),
            frame.full_gradient(self.anchor.gradient, self.origin),
        )
        if self.rarity is not None:
            self.full_gradient *= self.rarity

    @np.errstate(all="ignore")
    def advance(self, epochs: int, steps: int) -> Objectives:
        if not self.steps_into_epoch:
            self._begin_epoch()
            self._running_loss = 0.0
        n, objective = len(self.order), self.objective
        steps = min(steps, self._burst, self.steps_per_epoch - self.steps_into_epoch)
        begin, work = self.steps_into_epoch * self.batch, np.empty((2 * objective.k, self.batch + 1))
        rate = self.rate * self._step_scale
        for draws, first, last, at in self._views(self.order, self.weights, begin, min(begin + steps * self.batch, n)):
            self._running_loss += conditioned.damped_steps(  # the rate falls to zero, which does the work of averaging
                draws, objective.loss, self.coordinates.frame, self.here, self.origin, self.full_gradient, True,
                first, last, rate * (1 - (at + first) / n), rate / n, work,
            )  # fmt: skip
        self.steps, self.steps_into_epoch = self.steps + steps, self.steps_into_epoch + steps
        if self.steps_into_epoch < self.steps_per_epoch:
            return []
        end = self._theta()
        running_loss = self._running_loss / n + objective.penalty.value(end)
        self.epochs, self.steps_into_epoch = self.epochs + 1, 0
        self._move_anchor(end)
        self._test()
        return [running_loss if math.isfinite(running_loss) else self.anchor.value]

    def _move_anchor(self, end: Array) -> None:
        objective, anchor = self.objective, self.anchor

        def is_taken(theta: Array) -> bool:
            point = self._evaluate(theta)
            rise = point.value - anchor.value
            if abs(rise) <= objective.noise(anchor.value):  # lost in rounding, so go by the slopes
                rise = inner(objective.violation(point) + objective.violation(anchor), theta - anchor.theta)
            self.anchor = point if rise <= 0 else anchor
            return self.anchor is point

        has_leapt = False
        if self._streak:
            leap = end + self._streak / (self._streak + 3) * (end - self._last_end)
            if objective.penalty.has_l1:
                leap[(leap * end <= 0) & (objective.penalty.l1 > 0)] = 0.0
            has_leapt = is_taken(leap)
        has_gained = has_leapt or is_taken(end)
        if not has_gained and not is_taken(anchor.theta + 0.3 * (end - anchor.theta)):
            is_taken(anchor.theta + 0.03 * (end - anchor.theta))
        gain = anchor.value - self.anchor.value
        is_slow = has_gained and not self._streak and gain > 0.3 * self._last_gain
        self._streak = self._streak + 1 if has_leapt or is_slow else 0
        self._step_scale = (
            min(1.0, 1.25 * self._step_scale)
            if has_gained
            else max(self._step_scale / (10 if self.anchor is anchor else 2), 1e-15)
        )
        self._last_end, self._last_gain = end, gain
        if self.anchor is anchor and self._curved.order != self._order_due():
            self.anchor = self._evaluate(anchor.theta)
        if self.anchor.order and self.anchor is not self._curved:
            self._curved, self._preconditioner, self._is_planned = self.anchor, None, False

    def _test(self) -> None:
        objective, curved = self.objective, self._curved
        if self._preconditioner is None:
            is_diagonal = (
                objective.penalty.has_l1 or curved.order == DIAGONAL
            )  # in the frame's own scales, which cost no pass
            self._preconditioner = (
                objective.curvature.centred_diagonal(*objective.curvature.diagonal_sums(curved))
                if is_diagonal
                else objective.preconditioner(curved)
            )
        is_exact = isinstance(objective, QuadraticObjective) and objective.measures_gap(
            self.anchor, self._preconditioner
        )
        self.status = self.convergence.verdict_by_gradient(self.anchor, self._preconditioner, is_exact)

    def _theta(self) -> Array:
        if not self.steps_into_epoch:
            return self.anchor.theta
        return self.objective.balanced(self.coordinates.theta(self.here, self.origin, self.anchor.theta))

    @np.errstate(all="ignore")
    def parameters(self) -> Array:
        return self.objective.to_user(self._theta())

    @np.errstate(all="ignore")
    def values(self) -> list[float]:
        is_known = not (self.steps_into_epoch or self.objective.is_quadratic)
        return [self.anchor.value if is_known else self.objective.exact_value(self._theta())]

    @np.errstate(all="ignore")
    def running_objective(self) -> float:
        return self._running_loss / min(
            self.steps_into_epoch * self.batch, len(self.order)
        ) + self.objective.penalty.value(self._theta())

    def save(self) -> Checkpoint:
        saved = super().save() | {
            "seed": self.key,
            "point": self.anchor.theta,
            "step_scale": self._step_scale,
            "streak": self._streak,
        }
        saved |= {"last_end": self._last_end, "last_gain": self._last_gain}
        if self.steps_into_epoch:
            here, size = self.here.copy(), self.coordinates.size
            saved |= {
                "inner_point": here[:, :size],
                "inner_intercepts": here[:, size],
                "position": self.steps_into_epoch,
            }
            saved |= {"running_loss": self._running_loss, "epoch_shape": [len(self.active), self.batch]}
        return saved
