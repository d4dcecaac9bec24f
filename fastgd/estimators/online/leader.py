"""Any loss on any number of columns, a batch at a time, with no tuning."""

import math
from dataclasses import replace

import numpy as np

from ...data.matrices import Matrix
from ...data.recoding import Recoding
from ...data.rows import Rows
from ...kernels import online
from ...kernels.online import Leader
from ...kernels.simd import Array, aligned_zeros, padded
from ...model.families import Target
from ...results.fit_result import FitResult
from ...results.storage.values import Document
from ...solvers.sgd import make_draws
from .base import Learner, target_of, total_weight, typical_curvature
from .columns import Numbering

_INERTIA = 0.25  # under one, so that early rows are forgotten and correlated columns still converge
_PRIOR = 0.5  # in rows for each stored value of a row

# A column's record: how many of its values were off centre, the sum of the roots of their distances, and the clock
# when it was last read. Each score's linear term follows, and then each score's curvature.
_COUNT, _ROOTS, _CLOCK, _FIRST_LINE = range(4)


class LeaderLearner(Learner):
    """One pass of `kernels.online`'s steps. A batch reads and writes the records of its own columns alone.

    The prior gives each column a first step that suits its units. Columns that every row has stored are centred on
    their mean by curvature, which a wild value on the flat part of a loss does not move.
    """

    kind = "leader"
    saved = (
        *Learner.saved, "level", "level_curvature", "centred", "centres", "clock", "row_length", "row_weight",
        "targets", "typical_losses", "inherited", "own_rows",
    )  # fmt: skip

    def begin(self, fit: FitResult | None) -> None:
        p, k = self.description.p, self.description.n_outputs
        self._numbering = Numbering(p)
        self._batch_numbering = Numbering(p)
        self._records = np.zeros((_FIRST_LINE + 2 * k, 0))
        self.level = self.starting_parameters()[:, -1] if fit else np.zeros(k)  # the scores at the centres
        self.level_curvature = np.zeros(k)
        self.centred = np.empty(0, np.uint32)
        self.centres = np.empty(0)
        self.clock = 0.0  # how often the first row's weight has halved
        self.own_rows = 0
        self.row_length = 0.0  # these two are means over those rows
        self.row_weight = 0.0
        self.targets = np.zeros((2, self.description.n_targets))  # means and variances
        self.typical_losses = [0.0] * self.description.n_targets
        # The weight of the fit that this goes on from, and its columns' variances if they are known.
        self.inherited = self.total, self.moments.variance[:p] if self.moments else None

    def learn(self, rows: Rows, fade: float) -> None:
        rows = replace(rows, X=rows.X.by_rows(rows.n_jobs))
        self.check_batch(rows, fade)
        self.clock -= math.log2(max(fade, 1e-150))
        self.total *= fade
        self.level_curvature = fade * self.level_curvature
        self._measure_rows(rows)

        self._batch_numbering.keep_first(0)
        X = self._batch_numbering.renumbered(rows.X, self.centred)
        centred = self._batch_numbering.number(self.centred)
        columns = self._batch_numbering.columns
        slots = self._slots(columns)
        lines = self._read(slots)
        old_shift, shift = aligned_zeros(2, lines.shape[1])
        old_shift[centred] = self.centres
        centred = self._centre(rows.X, X, columns, centred, old_shift, shift)
        is_new = lines[_COUNT, : X.p] == 0
        online.measure_columns(X.layout, X.n, shift, np.zeros(len(shift)), lines[_COUNT], lines[_ROOTS])

        leader = self._leader(columns, lines, is_new, shift)
        if not self.own_rows:
            self._set_first_level(rows, leader)
        if len(self.centred) != len(centred):
            leader.level[:] += np.einsum("ij,j->i", self._coefficients(leader), shift - old_shift)
        rows = replace(rows, X=X)
        if self.options.family.nuisance:
            self.track_nuisances(rows, np.column_stack([self._coefficients(leader)[:, : X.p], leader.level]), shift)
        self._step(rows, leader)

        move = leader.pull[centred] / max(leader.level_curvature.sum(), 1e-300)
        self.level = leader.level
        if len(centred):
            self.level += np.einsum("ij,j->i", self._coefficients(leader)[:, centred], move)
        self.level_curvature = leader.level_curvature
        self.centred = columns[centred]
        self.centres = shift[centred] + move
        self.own_rows += X.n
        for record, line in zip(self._records, lines):
            record[slots] = line[: X.p]

    def _measure_rows(self, rows: Rows) -> None:
        weights = rows.weights_or_ones()
        total = float(weights.sum())
        share = rows.X.n / (self.own_rows + rows.X.n)
        self.row_length += share * (rows.X.entries / rows.X.n - self.row_length)
        self.row_weight += share * (float((weights * weights).sum()) / total - self.row_weight)
        share = total / (total + self.total) if self.own_rows else 1.0
        gap = (rows.Y * weights).sum(axis=1) / total - self.targets[0]
        variance = ((rows.Y - (self.targets[0] + gap)[:, None]) ** 2 * weights).sum(axis=1) / total
        variance = (1 - share) * (self.targets[1] + share * gap * gap) + share * variance
        self.targets = np.array([self.targets[0] + share * gap, variance])

    def _slots(self, columns: Array) -> Array:
        slots = self._numbering.number(columns).astype(np.intp)
        if (count := len(self._numbering.columns)) > self._records.shape[1]:
            records = np.zeros((len(self._records), min(2 * count, self.description.p)))
            records[:, : self._records.shape[1]] = self._records
            self._records = records
        return slots

    def _read(self, slots: Array | slice) -> Array:
        """These records, brought up to the clock and padded."""
        count = len(slots) if isinstance(slots, np.ndarray) else slots.stop
        lines = aligned_zeros(len(self._records), padded(count + 1))
        for record, line in zip(self._records, lines):
            line[:count] = record[slots]
        if self.clock:
            lines[_FIRST_LINE:] *= 0.5 ** np.minimum(self.clock - lines[_CLOCK], 500.0)
            lines[_CLOCK] = self.clock
        return lines

    def _centre(
        self, given: Matrix, X: Matrix, columns: Array, centred: Array, old_shift: Array, shift: Array
    ) -> Array:
        """Fill `shift` for the columns that every row so far has stored, and return their places."""
        if not self.own_rows and self.options.fit_intercept:
            centred = np.arange(X.p)
        if len(centred) and not X.is_dense:
            stored, *unused = aligned_zeros(3, len(shift))
            online.measure_columns(X.layout, X.n, shift, stored, *unused)
            centred = centred[stored[centred] == X.n]
        if self.own_rows:
            shift[centred] = old_shift[centred]
        elif len(centred):
            first_rows = given.take(slice(0, 101)).select(columns[centred].astype(np.intp)).dense()
            shift[centred] = np.sort(first_rows, axis=0)[len(first_rows) // 2]
        return centred

    def _curvature(self) -> float:
        """Of a typical row, weighted."""
        targets = [Target(mean, variance, variance, None, 1.0) for mean, variance in self.targets.T.tolist()]
        self.guess_nuisances(targets)
        return self.row_weight * min(map(typical_curvature, self.families(), targets))

    def _leader(self, columns: Array, lines: Array, is_new: Array, shift: Array) -> Leader:
        k, size = self.description.n_outputs, len(columns)
        curvature = self._curvature()
        pull, prior, l1, l2, lower, upper = aligned_zeros(6, lines.shape[1])
        squares = lines[_ROOTS] / np.maximum(lines[_COUNT], 1.0)
        squares *= squares
        squares *= squares
        squares[lines[_COUNT] == 0] = 1.0
        np.maximum(_PRIOR * curvature * (self.row_length + 1) * squares, 1e-300, out=prior)
        penalty = self.penalty(columns)
        l2[:size] = penalty.l2
        if has_kinks := self.options.has_kinks:
            l1[:size] = penalty.l1
            lower[:size] = penalty.lower
            upper[:size] = penalty.upper
        level_prior = _PRIOR * curvature * math.sqrt(self.row_length + 1) if self.options.fit_intercept else math.inf
        leader = Leader(
            lines[_FIRST_LINE : _FIRST_LINE + k], lines[_FIRST_LINE + k :], self.level.copy(),
            self.level_curvature.copy(), pull, shift, prior, l1, l2, lower, upper, has_kinks, level_prior,
        )  # fmt: skip
        if self.start is not None:
            new = is_new.nonzero()[0]
            self._inherit(leader, new, columns[new], squares[new], curvature / self.row_weight)
        return leader

    def _inherit(self, leader: Leader, places: Array, columns: Array, squares: Array, curvature: float) -> None:
        """Give new columns the parabolas whose least points are the earlier fit's coefficients."""
        assert self.start is not None
        weight, variances = self.inherited
        w = self.start[:, columns]
        spread = squares * w.any(axis=0) if variances is None else variances[columns]
        leader.curvature[:, places] = second = _INERTIA * curvature * weight * 0.5**self.clock * spread
        ridge = leader.prior[places] + self.total * leader.l2[places]
        leader.linear[:, places] = w * (second + ridge) + np.sign(w) * self.total * leader.l1[places]

    def _set_first_level(self, rows: Rows, leader: Leader) -> None:
        family = self.options.family
        if self.start is not None:
            leader.level_curvature[:] = _INERTIA * self._curvature() / self.row_weight * self.total
        elif self.options.fit_intercept and not family.link_name:
            leader.level[:] = np.median(rows.Y, axis=1)
        elif self.options.fit_intercept and not family.takes_labels:
            targets = [target_of(y, rows.weights_or_ones()) for y in rows.Y]
            offset = rows.response.offset.mean() if len(rows.response.offset) else 0.0
            leader.level[:] = [family.null_model(target).scores[0] - offset for target in targets]

    def _coefficients(self, leader: Leader) -> Array:
        out = np.empty(leader.linear.shape)
        online.write_coefficients(leader, self.total, out)
        return out

    def _step(self, rows: Rows, leader: Leader) -> None:
        order = self.row_order(rows.X.n, "shuffle")
        batch = min(self.options.batch_size or 1, rows.X.n)
        k = self.description.n_scores
        met = 0.0
        self.typical_losses = self.typical_losses.copy()
        for target, family in enumerate(self.families()):
            own = Leader(*(lines[target * k : (target + 1) * k] for lines in leader[:4]), *leader[4:])
            loss, self.typical_losses[target] = online.follow_leader(
                make_draws(rows, target, 1.0, order, batch), self.description.kernel_loss(family), own, self.total,
                self.typical_losses[target], _INERTIA, np.empty((3 * k, batch)),
            )  # fmt: skip
            met += loss
        weight = total_weight(rows)
        self.mean_loss = met / weight
        self.total += weight
        self.steps += -(-rows.X.n // batch)

    def parameters(self) -> Array:
        parameters = self.starting_parameters()
        if not self.own_rows:
            return parameters
        if self.options.has_bounds:
            parameters[:, :-1] = self.penalty().project(parameters[:, :-1])
        columns = self._numbering.columns
        lines = self._read(slice(0, len(columns)))
        leader = self._leader(columns, lines, lines[_COUNT, : len(columns)] == 0, lines[_CLOCK])
        parameters[:, columns] = self._coefficients(leader)[:, : len(columns)]
        parameters[:, -1] = self.level - np.einsum("ij,j->i", parameters[:, self.centred], self.centres)
        return parameters

    def recode(self, recoding: Recoding) -> None:
        p = recoding.new.p
        self._records = self._numbering.spread(self._records[:, : len(self._numbering.columns)], recoding)
        self._numbering = Numbering(p, np.arange(p))
        self._batch_numbering = Numbering(p)
        centres = np.full(recoding.old.p, np.nan)
        centres[self.centred] = self.centres
        centres = recoding.spread(centres, np.nan)
        self.centred = np.flatnonzero(~np.isnan(centres))
        self.centres = centres[self.centred]
        weight, variances = self.inherited
        self.inherited = weight, None if variances is None else recoding.spread(variances)
        super().recode(recoding)

    def save(self) -> Document:
        columns = self._numbering.columns.copy()
        return super().save() | {"columns": columns, "records": self._records[:, : len(columns)].copy()}

    def restore(self, state: Document) -> None:
        super().restore(state)
        self._numbering = Numbering(self.description.p, state["columns"])
        self._records = state["records"].copy()
