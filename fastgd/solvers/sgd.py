"""Stochastic and mini-batch descent by the textbook rule (Robbins and Monro, 1951)."""

import functools
import os
from concurrent.futures import Future

import numpy as np
from numpy.typing import ArrayLike

from ..data.matrices import Matrix
from ..data.rows import Rows
from ..kernels import sgd
from ..kernels.layouts import RowMajor
from ..kernels.optimizers import Iterate
from ..kernels.sampling import GIVEN, REPLACEMENT, SHUFFLE, Draws, draw_order
from ..kernels.sgd import POSITION
from ..kernels.simd import Array
from ..kernels.threads import BURST_SECONDS, in_background, thread_count
from ..model.options import Options
from ..model.options.run import Seed
from ..model.penalty import Penalty
from ..objectives.glm import LinearObjective
from .base import Checkpoint, Objectives
from .convergence import ConvergenceTest
from .status import Status
from .textbook import Textbook

EVERY_ROW = np.empty(0, np.uint32)
_LEAST_DRAWN_AHEAD = 100_000  # rows; a shorter order is drawn before a thread would wake


def random_key(random_state: Seed) -> int:
    if random_state is None:
        return int.from_bytes(os.urandom(7))
    return int.from_bytes(random_state.bytes(7)) if hasattr(random_state, "bytes") else int(random_state) % 2**63


def make_draws(rows: Rows, target: int, unit: float, order: Array, batch: int) -> Draws:
    """Rows are prefetched early enough to cover the memory's delay, and no more of them than L1 holds."""
    X = rows.X
    entries_in_flight = 1600 if X.is_dense else 400
    ahead = int(min(40, max(4, entries_in_flight * X.n // (X.entries + X.n))))
    return Draws(X.layout, rows.Y[target], rows.weights, rows.response.offset, unit, order, batch, ahead)


def seconds_per_row(X: Matrix, k: int) -> float:
    return 2e-8 + 4 * X.seconds(k) / max(X.n, 1)


def _shared_strengths(penalty: Penalty) -> tuple[float, float] | None:
    """The L1 and L2 strengths, if all the coefficients share them and have no bounds."""
    l1 = float(penalty.l1[0]) if penalty.has_l1 else 0.0
    if penalty.has_bounds or penalty.ridge is None or (penalty.has_l1 and (penalty.l1 != l1).any()):
        return None
    return l1, penalty.ridge


def choose_stepper(X: Matrix, draws: Draws, options: Options, penalty: Penalty, k: int) -> sgd.Stepper:
    """The quickest that gives this rule's iterates."""
    batch = draws.batch
    if options.takes_plain_steps and (strengths := _shared_strengths(penalty)):
        l1, l2 = strengths
        if not X.is_dense and not (l1 and options.average):
            return sgd.Lazy(l1, l2, np.empty((2 * k, batch)), np.zeros(X.p), np.array([1.0, 0.0, 0.0]))
        if isinstance(X.layout, RowMajor) and k == batch == 1 and not (l1 or options.average):
            has_extras = l2 or options.decay or len(draws.s) or len(draws.offset) or draws.unit != 1
            return sgd.Grouped(l2, True if has_extras else None)
    if options.optimizer == "adagrad" and penalty.is_absent and not (X.is_dense or options.average):
        return sgd.Touched(np.empty((3 * k, 1)))
    return sgd.Swept(np.empty((3 * k, 1)))


def check_replay(sampling: ArrayLike, n: int) -> Array:
    order = np.asarray(sampling)
    if not len(order) or order.dtype.kind not in "iu":
        raise ValueError("an array given as sampling must hold row indices: one or more integers")
    if order.min() < 0 or order.max() >= n:
        raise ValueError(
            f"sampling has the row index {order[(order < 0) | (order >= n)][0]}, out of range for {n:,} rows"
        )
    return order.astype(np.uint32)


def _first_order(options: Options, rows: Rows, pool: Array) -> tuple[int, Array]:
    """How each epoch's order is drawn, and the order if it is fixed, or else room for it."""
    if options.replays:
        order = np.asarray(options.sampling)
        order = order[rows.weights[order] > 0] if len(pool) else order
        if not len(order):
            raise ValueError("every row in sampling has a zero weight or a missing value")
        return GIVEN, order
    if options.sampling == "cyclic":
        return GIVEN, pool if len(pool) else np.arange(rows.X.n, dtype=np.uint32)
    return REPLACEMENT if options.sampling == "replacement" else SHUFFLE, np.empty(len(pool) or rows.X.n, np.uint32)


class _OrdersAhead:
    """A second thread draws the next epoch's order while this one's is in use."""

    def __init__(self, sampling: int, key: int, pool: Array, n: int) -> None:
        self._draw = functools.partial(draw_order, sampling, key)
        self._pool = pool
        self._spare = np.empty(n, np.uint32)
        self._drawing: Future[None] | None = None

    def exchange(self, spent: Array, epoch: int, is_last: bool) -> Array:
        """This epoch's order, for the last one's."""
        if self._drawing is None or self._drawing.cancel():
            self._draw(epoch, self._pool, self._spare)
        else:
            self._drawing.result()
        order, self._spare = self._spare, spent
        self._drawing = None if is_last else in_background(functools.partial(self._draw, epoch + 1, self._pool, spent))
        return order


class StochasticDescent(Textbook):
    name = method = "sgd"
    objective: LinearObjective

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
        self.next_test = self.epochs + 1
        self._key = saved["seed"] if "seed" in saved else random_key(options.random_state)
        self._pool = np.flatnonzero(rows.weights).astype(np.uint32) if moments.count < rows.X.n else EVERY_ROW
        self._sampling, order = _first_order(options, rows, self._pool)
        batch = int(min(options.batch_size or 1, len(order)))
        self._draws = make_draws(rows, objective.target, moments.count / moments.total, order, batch)
        self._stepper = choose_stepper(rows.X, self._draws, options, objective.problem.penalty, objective.k)
        self.steps_per_epoch = -(-len(order) // batch)
        self.budget = 1000 if len(order) <= 10_000 else 100
        if options.replays:
            self.budget = 1

        step_seconds = batch * seconds_per_row(rows.X, objective.k)
        if isinstance(self._stepper, sgd.Swept):
            step_seconds += self.updates.state.theta.size * 1e-9
        burst = 1 + int(BURST_SECONDS / step_seconds)
        self._burst = 4 * (burst // 4) or burst  # whole groups of four, so that bursts do not change the rounding
        self._orders = None
        if self._sampling != GIVEN and len(order) >= _LEAST_DRAWN_AHEAD and thread_count(rows.n_jobs) > 1:
            self._orders = _OrdersAhead(self._sampling, self._key, self._pool, len(order))

        self._place = np.array([self.epochs, 0, self.steps])
        self._running_loss = np.zeros(1)
        is_midway = 0 < saved.get("position", 0) < len(order) and saved["epoch_shape"] == [len(order), batch]
        if is_midway and not options.replays:
            self._place[POSITION] = saved["position"]
            self._running_loss[0] = saved["running_loss"]
            self.steps_into_epoch = saved["position"] // batch
            draw_order(self._sampling, self._key, self.epochs, self._pool, order)

    def start_value(self, start: Array) -> float:
        """From zeros, the moments give its rough size without a pass."""
        objective = self.objective
        if start.any() or objective.problem.description.has_offset or objective.penalty.has_bounds:
            return super().start_value(start)
        square = float(objective.problem.moments.mean[objective.p + objective.target]) ** 2
        return max(square, 1.0) if objective.family.link_name else square + objective.null

    def settled(self) -> Iterate:
        state, stepper = self.updates.state, self._stepper
        if not (self.steps_into_epoch and isinstance(stepper, sgd.Lazy)):
            return state
        state = state._replace(theta=state.theta.copy(), total=state.total.copy())
        sgd.fold(stepper._replace(paid=stepper.paid.copy(), running=stepper.running.copy()), state, 1.0)
        return state

    def advance(self, epochs: int, steps: int) -> Objectives:
        if not self.steps_into_epoch:
            self.keep_fallback()
        steps = min(steps, self._burst)
        sampling = self._sampling
        if self._orders:
            if not self.steps_into_epoch:
                order = self._orders.exchange(self._draws.order, self.epochs, is_last=epochs == 1)
                self._draws = self._draws._replace(order=order)
            steps = min(steps, self.steps_per_epoch - self.steps_into_epoch)
            sampling = GIVEN
        if self.convergence.tol is not None:
            epochs = min(epochs, self.next_test - self.epochs)
        objectives = np.empty(max(1, min(epochs, (self.steps_into_epoch + steps) // self.steps_per_epoch)))
        done = sgd.run_epochs(
            self._stepper, self.updates.state, self._draws, self.objective.loss, self.updates.rule, sampling,
            self._key, self._pool, self._place, self._running_loss, steps, self.ceiling, objectives,
        )  # fmt: skip
        self.epochs, position, self.steps = self._place.tolist()
        self.steps_into_epoch = position // self._draws.batch
        latest = objectives[done - 1] if done else self._running_loss[0] / position
        if not latest < self.ceiling:
            self.status = Status.DIVERGED
        if done and self.epochs >= self.next_test:
            self.test()
        return objectives[:done]

    def running_objective(self) -> float:
        theta = self.settled().theta[:, : self.updates.m].ravel()
        return float(self._running_loss[0] / self._place[POSITION]) + self.objective.penalty.value(theta)

    def save(self) -> Checkpoint:
        saved = super().save() | {"seed": self._key}
        if not self.diverged:
            saved["position"] = int(self._place[POSITION])
            saved["running_loss"] = float(self._running_loss[0])
            saved["epoch_shape"] = [len(self._draws.order), self._draws.batch]
        return saved
