"""A numeric rate, a batch at a time."""

import math
from dataclasses import replace

import numpy as np

from ...data.recoding import Recoding
from ...data.rows import Rows
from ...errors import DivergenceError
from ...kernels import sgd
from ...kernels.sampling import GIVEN
from ...kernels.simd import Array
from ...results.fit_result import FitResult
from ...results.storage.values import Document
from ...solvers.base import Checkpoint
from ...solvers.sgd import EVERY_ROW, choose_stepper, make_draws
from ...solvers.textbook import PER_PARAMETER, Updates, map_parameters
from .base import Learner, total_weight
from .columns import Numbering
from .rows import recode_rows, restore_rows, save_rows, stacked


class TextbookLearner(Learner):
    """The updates that one cyclic epoch of sgd over all the batches would make.

    Its checkpoints cover the columns that have occurred. Rows short of a whole `batch_size` are stepped on as a
    short batch, which is taken back when more arrive.
    """

    kind = "textbook"
    saved = (*Learner.saved, "checkpoints", "short")

    def begin(self, fit: FitResult | None) -> None:
        p = self.description.p
        self.short: Document | None = None  # those rows, and the steps and checkpoints before them
        self.checkpoints: list[Checkpoint] = [{}] * self.description.n_targets
        self._numbering = Numbering(p, np.arange(p) if self.options.has_bounds else None)
        if fit is None:
            return
        checkpoints = fit.checkpoint
        if not checkpoints or any("iterate" not in saved for saved in checkpoints):
            starts = np.split(self.starting_parameters(), self.description.n_targets)
            checkpoints = [{"iterate": np.array([theta, 0 * theta, 0 * theta])} for theta in starts]
        is_used = np.full(p, self.description.layout.is_dense)
        for saved in checkpoints:
            for name in PER_PARAMETER:
                is_used |= np.any(saved[name].reshape(-1, p + 1)[:, :-1], axis=0) if name in saved else False
        self._numbering.number(np.flatnonzero(is_used))
        places = np.append(self._numbering.columns.astype(np.intp), p)
        self.checkpoints = [map_parameters(saved, lambda lines: lines[..., places]) for saved in checkpoints]
        self.start = None

    def learn(self, rows: Rows, fade: float) -> None:
        self.check_batch(rows, fade)
        count = len(self._numbering.columns)
        try:
            self._learn(rows)
        except BaseException:
            self._numbering.keep_first(count)
            raise

    def _learn(self, rows: Rows) -> None:
        options = self.options
        if options.family.nuisance:
            local = replace(rows, X=self._numbering.renumbered(rows.X.by_rows(rows.n_jobs)))
            self.track_nuisances(local, self._own_parameters(), np.zeros(local.X.p))
        self.total += total_weight(rows)
        unit = (self.n_rows + rows.X.n) / self.total
        if options.sampling not in (None, "cyclic"):
            rows = rows.take(self.row_order(rows.X.n, "cyclic"))
        batch = rows.X.n if self.settings.get("solver") == "gd" else options.batch_size or 1
        if short := self.short:
            self.steps = short["steps"]
            self.checkpoints = short["checkpoints"]
            self.short = None
            lacking = max(batch - len(short["weights"]), 0)
            self._take(stacked(restore_rows(short, self.description), rows.take(slice(lacking))), batch, unit)
            rows = rows.take(slice(lacking, None))
        if rows.X.n:
            self._take(rows, batch, unit)

    def _take(self, rows: Rows, batch: int, unit: float) -> None:
        n = rows.X.n
        whole = n - n % batch
        local = replace(rows, X=self._numbering.renumbered(rows.X.by_rows(rows.n_jobs)))
        if whole:
            self._step(local, np.arange(whole, dtype=np.uint32), batch, unit)
        if whole < n:
            before = {"steps": self.steps, "checkpoints": self.checkpoints}
            self.short = save_rows(rows.take(slice(whole, n))) | before
            self._step(local, np.arange(whole, n, dtype=np.uint32), batch, unit)

    def _updates(self, saved: Checkpoint) -> Updates:
        columns = self._numbering.columns
        k = self.description.n_scores
        saved = map_parameters(saved, lambda lines: _widened(lines, len(columns)))
        penalty = self.penalty(columns).on_parameters(k)
        return Updates(self.options, penalty, np.zeros((k, len(columns) + 1)), self.steps, saved)

    def _step(self, rows: Rows, order: Array, batch: int, unit: float) -> None:
        checkpoints = []
        self.mean_loss = 0.0
        penalty = self.penalty(self._numbering.columns)
        objective = np.empty(1)
        for target, (family, saved) in enumerate(zip(self.families(), self.checkpoints)):
            updates = self._updates(saved)
            draws = make_draws(rows, target, unit, order, batch)
            stepper = choose_stepper(rows.X, draws, self.options, penalty, self.description.n_scores)
            place = np.array([0, 0, self.steps])
            sgd.run_epochs(
                stepper, updates.state, draws, self.description.kernel_loss(family), updates.rule, GIVEN, 0,
                EVERY_ROW, place, np.zeros(1), len(order), math.inf, objective,
            )  # fmt: skip
            self.mean_loss += objective.item()
            if not (self.mean_loss < 1e200 and np.isfinite(updates.state.theta).all()):
                raise _Diverged
            checkpoints.append(updates.save(updates.state, int(place[sgd.STEPS])))
        self.checkpoints = checkpoints
        self.steps = int(place[sgd.STEPS])

    def update(self, rows: Rows, half_life: float | None) -> None:
        if half_life is not None:
            raise ValueError(
                "half_life needs learning_rate='auto'; a constant numeric rate forgets old rows at a pace of its own"
            )
        try:
            super().update(rows, None)
        except _Diverged:
            rate = float(self.options.learning_rate)
            message = f"the run diverged at learning_rate={rate:g}; try {rate / 10:g}, or 'auto'"
            raise DivergenceError(message, self.result(), rate / 10) from None

    def _own_parameters(self) -> Array:
        every = map(self._updates, self.checkpoints)
        return np.vstack([updates.parameters(updates.state, self.steps) for updates in every])

    def parameters(self) -> Array:
        parameters = self.starting_parameters()
        parameters[:, np.append(self._numbering.columns.astype(np.intp), -1)] = self._own_parameters()
        return parameters

    def recode(self, recoding: Recoding) -> None:
        def recoded(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
            return [
                map_parameters(one, lambda lines: self._numbering.spread(lines, recoding, 1)) for one in checkpoints
            ]

        self.checkpoints = recoded(self.checkpoints)
        if self.short:
            self.short = recode_rows(self.short, recoding, self.description)
            self.short["checkpoints"] = recoded(self.short["checkpoints"])
        self._numbering = Numbering(recoding.new.p, np.arange(recoding.new.p))
        super().recode(recoding)

    def save(self) -> Document:
        return super().save() | {"columns": self._numbering.columns.copy()}

    def restore(self, state: Document) -> None:
        super().restore(state)
        self._numbering = Numbering(self.description.p, state["columns"])


class _Diverged(Exception):
    pass


def _widened(lines: Array, p: int) -> Array:
    """With zeros for new columns, before the intercept."""
    missing = p + 1 - lines.shape[-1]
    if not missing:
        return lines
    return np.concatenate([lines[..., :-1], np.zeros((*lines.shape[:-1], missing)), lines[..., -1:]], axis=-1)
