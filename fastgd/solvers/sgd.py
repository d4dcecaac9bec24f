"""Stochastic and mini-batch descent by the textbook rule."""

import os
from typing import Any

import numpy as np

from ..data.matrices import Matrix
from ..data.rows import Rows
from ..kernels import sgd
from ..kernels.gd import Iterate, Rule
from ..kernels.sampling import GIVEN, REPLACEMENT, SHUFFLE, draw_order
from ..kernels.simd import Array
from ..kernels.threads import BURST_SECONDS
from ..model.options import Options
from ..objectives.glm import LinearObjective
from .base import Checkpoint, Objectives
from .convergence import ConvergenceTest
from .status import Status
from .textbook import Textbook

EVERY_ROW = np.empty(0, np.uint32)


def random_key(random_state: Any) -> int:
    if random_state is None:
        return int.from_bytes(os.urandom(7))
    return int.from_bytes(random_state.bytes(7)) if hasattr(random_state, "bytes") else int(random_state) % 2**63


def rows_ahead(X: Matrix) -> int:
    """How early to prefetch a row: enough of them to cover the memory's delay, and no more than L1 holds."""
    return int(min(40, max(4, (400 if not X.is_dense else 1600) * X.n // (X.entries + X.n))))


def seconds_per_row(X: Matrix, k: int) -> float:
    return 2e-8 + 4 * X.seconds(k) / max(X.n, 1)


def choose_stepper(X: Matrix, rule: Rule, state: Iterate, batch: int) -> Any:
    k, width = state.theta.shape
    if not X.is_dense and not rule.momentum and not (rule.l1 and rule.average):
        return sgd.Lazy(np.empty((2 * k, batch)), np.zeros(width), np.array([1.0, 0.0, 0.0]))
    if X.is_dense and k == batch == 1 and not (rule.momentum or rule.l1 or rule.average):
        return sgd.Grouped()
    return sgd.Swept(np.empty((3 * k, 1)))


def check_replay(sampling: Any, n: int) -> Array:
    order = np.asarray(sampling)
    if not len(order) or order.dtype.kind not in "iu":
        raise ValueError("an array given as sampling must hold row indices: one or more integers")
    if order.min() < 0 or order.max() >= n:
        raise ValueError(
            f"sampling has the row index {order[(order < 0) | (order >= n)][0]}, out of range for {n:,} rows"
        )
    return order.astype(np.uint32)


class StochasticDescent(Textbook):
    name = method = "sgd"

    def __init__(
        self,
        objective: LinearObjective,
        convergence: ConvergenceTest,
        options: Options,
        start: Array,
        saved: Checkpoint,
    ) -> None:
        rows, moments = objective.problem.source, objective.problem.moments
        assert isinstance(rows, Rows)
        super().__init__(objective, convergence, options, start, saved)
        self.loss, self.key = objective.loss, saved["seed"] if "seed" in saved else random_key(options.random_state)
        self.pool = np.flatnonzero(rows.weights).astype(np.uint32) if moments.count < rows.X.n else EVERY_ROW
        if options.replays:
            self.sampling, order = GIVEN, options.sampling
            order = order[rows.weights[order] > 0] if len(self.pool) else order
            if not len(order):
                raise ValueError("every row in sampling has a zero weight or a missing value")
        elif options.sampling == "cyclic":
            self.sampling, order = GIVEN, self.pool if len(self.pool) else np.arange(rows.X.n, dtype=np.uint32)
        else:
            self.sampling, order = (
                REPLACEMENT if options.sampling == "replacement" else SHUFFLE,
                np.empty(moments.count, np.uint32),
            )
        batch = int(min(options.batch_size or 1, len(order)))
        self.draws = sgd.Draws(
            rows.X.layout,
            rows.Y[objective.target],
            rows.weights,
            moments.count / moments.total,
            order,
            batch,
            rows_ahead(rows.X),
        )
        self.stepper = choose_stepper(rows.X, self.rule, self.state, batch)
        self.steps_per_epoch, self.budget = (
            -(-len(order) // batch),
            1 if options.replays else 1000 if len(order) <= 10_000 else 100,
        )
        sweep = self.state.theta.size * 3e-10 * isinstance(self.stepper, sgd.Swept)
        self._burst = 1 + int(BURST_SECONDS / (batch * seconds_per_row(rows.X, objective.k) + sweep))
        self.place, self.running_loss = np.array([self.epochs, 0, self.steps]), np.zeros(1)
        if (
            0 < saved.get("position", 0) < len(order)
            and saved["epoch_shape"] == [len(order), batch]
            and not options.replays
        ):
            self.place[1], self.running_loss[0], self.steps_into_epoch = (
                saved["position"],
                saved["running_loss"],
                saved["position"] // batch,
            )
            draw_order(self.sampling, self.key, self.epochs, self.pool, order)
        self.next_test = self.epochs + 1

    def start_value(self, start: Array) -> float:
        if start.any():
            return super().start_value(start)
        objective: Any = self.objective  # from zeros, the moments give its size without a pass
        mean = float(objective.problem.moments.mean[objective.p + objective.target])
        return max(mean * mean, 1.0) if objective.family.link_name else mean * mean + objective.null

    def settled(self) -> Iterate:
        if not (self.steps_into_epoch and isinstance(self.stepper, sgd.Lazy)):
            return self.state
        state = self.state._replace(theta=self.state.theta.copy(), total=self.state.total.copy())
        sgd.fold(self.stepper._replace(paid=self.stepper.paid.copy(), running=self.stepper.running.copy()), state, 1.0)
        return state

    def advance(self, epochs: int, steps: int) -> Objectives:
        if not self.steps_into_epoch:
            self.keep_fallback()
        # Bursts stop on a multiple of four rows, so that they do not change how `Grouped` rounds.
        steps = min(steps, 4 * (self._burst // 4) or self._burst)
        epochs = min(
            epochs,
            1 + steps // self.steps_per_epoch,
            epochs if self.convergence.tol is None else self.next_test - self.epochs,
        )
        whole = (self.steps_into_epoch + steps) // self.steps_per_epoch
        objectives = np.empty(max(1, min(epochs, whole)))
        done = sgd.run_epochs(
            self.stepper, self.state, self.draws, self.loss, self.rule, self.sampling, self.key, self.pool,
            self.place, self.running_loss, steps, self.ceiling, objectives,
        )  # fmt: skip
        self.epochs, position, self.steps = self.place.tolist()
        self.steps_into_epoch = position // self.draws.batch
        if not (objectives[done - 1] if done else self.running_loss[0] / position) < self.ceiling:
            self.status = Status.DIVERGED
        if done and self.epochs >= self.next_test:
            self.test()
        return objectives[:done]

    def running_objective(self) -> float:
        objective: Any = self.objective
        return float(self.running_loss[0] / self.place[1]) + objective.penalty.value(
            self.settled().theta[:, : self.m].ravel()
        )

    def save(self) -> Checkpoint:
        place = {
            "position": int(self.place[1]),
            "running_loss": float(self.running_loss[0]),
            "epoch_shape": [len(self.draws.order), self.draws.batch],
        }
        return super().save() | {"seed": self.key} | ({} if self.diverged else place)
