"""Any loss on any number of columns, a batch at a time, with no tuning."""

import math
from dataclasses import replace

import numpy as np

from ...data.matrices import Matrix
from ...data.recoding import Recoding
from ...data.rows import Rows
from ...kernels import online
from ...kernels.online import Columns, Parabolas
from ...kernels.simd import Array, aligned_zeros
from ...model.families import Target
from ...results.fit_result import FitResult
from ...results.storage.values import Document
from ...solvers.sgd import make_draws
from .base import Learner, target_of, total_weight, typical_curvature
from .columns import Numbering
from .records import COUNT, ITERATE, MEAN, ROOTS, Records

# In rows, for each stored value of a row.
_PRIOR = 0.5
_MEMORY = 0.05

_MEAN_PRIOR = 0.25  # of the iterate's
_MEAN_SHARE = 2 / 3  # of the rows' weight, when each counts by the root of its place


class LeaderLearner(Learner):
    """One pass of `kernels.online`'s steps. A batch reads and writes the records of its own columns alone.

    The prior gives each column a first step that suits its units. Columns that every row has stored are centred on
    their mean by curvature, which a wild value on the flat part of a loss does not move.
    """

    kind = "leader"
    saved = (
        *Learner.saved, "levels", "centred", "centres", "clocks", "mean_total", "own_rows", "row_length", "row_weight",
        "mean_weight", "targets", "typical_losses", "inherited",
    )  # fmt: skip

    def begin(self, fit: FitResult | None) -> None:
        p, k = self.description.p, self.description.n_outputs
        self._records = Records(p, k)
        self._numbering = Numbering(p)  # of one batch's columns
        self.levels = np.zeros((2, 2, k))  # the iterate's and the mean's: scores at the centres, and their curvatures
        if fit:
            self.levels[:, 0] = self.starting_parameters()[:, -1]
        self.centred = np.empty(0, np.uint32)
        self.centres = np.empty(0)
        self.clocks = np.zeros(2)  # how often the first row's weight has halved, in the iterate and in the mean
        self.mean_total = _MEAN_SHARE * self.total  # the rows' weight as the mean counts it
        self.own_rows = 0
        self.row_length = 0.0  # this and the next two are means over those rows
        self.row_weight = 0.0  # by weight
        self.mean_weight = 0.0
        self.targets = np.zeros((2, self.description.n_targets))  # means and variances
        self.typical_losses = [0.0] * self.description.n_targets
        # The weight of the fit that this goes on from, and its columns' variances if they are known.
        self.inherited = self.total, self.moments.variance[:p] if self.moments else None

    def learn(self, rows: Rows, fade: float) -> None:
        given = rows.X.by_rows(rows.n_jobs)
        self.check_batch(rows, fade)
        self._measure(rows, fade)
        self._numbering.keep_first(0)
        X = self._numbering.renumbered(given, self.centred)
        rows = replace(rows, X=X)
        slots, lines = self._records.read(self._numbering.columns, self.clocks)
        old_shift, shift, pull = aligned_zeros(3, lines.shape[1])
        centred = self._centre(given, X, old_shift, shift)
        is_new = lines[COUNT] == 0
        counted = lines[COUNT].sum()
        online.measure_columns(X.layout, X.n, shift, np.zeros(len(shift)), lines[COUNT], lines[ROOTS])
        self.row_length += (float(lines[COUNT].sum() - counted) - X.n * self.row_length) / (self.own_rows + X.n)

        columns, prior, iterate, mean = self._model(self._numbering.columns, lines, is_new, shift)
        if len(self.centred) != len(centred):
            self._move_levels(iterate, mean, columns, prior, shift - old_shift)
        if not self.own_rows:
            self._set_first_levels(rows)
        if self.options.family.nuisance:
            theta = np.column_stack([self._mean_coefficients(mean, columns, prior)[:, : X.p], mean.level])
            self.track_nuisances(rows, theta, shift)
        self._step(rows, iterate, mean, columns, pull)

        if len(centred):
            move = np.zeros(len(shift))
            move[centred] = pull[centred] / max(mean.level_curvature.sum(), 1e-300)
            self._move_levels(iterate, mean, columns, prior, move)
            shift += move
        self.centred = self._numbering.columns[centred]
        self.centres = shift[centred]
        self.own_rows += X.n
        self._records.write(slots, lines)

    def _measure(self, rows: Rows, fade: float) -> None:
        """Fade the earlier rows, and add these to the running means."""
        weights = rows.weights_or_ones()
        weight = float(weights.sum())
        self.total *= fade
        share = weight / (weight + self.total)
        fades = np.maximum([fade, fade * math.sqrt(1 - share) if self.total else 1.0], 1e-150)
        self.clocks = self.clocks - np.log2(fades)
        self.mean_total *= fades[MEAN]
        self.levels = self.levels.copy()
        self.levels[:, 1] *= fades[:, None]

        row_share = rows.X.n / (self.own_rows + rows.X.n)
        self.row_weight += row_share * (float((weights * weights).sum()) / weight - self.row_weight)
        self.mean_weight += row_share * (weight / rows.X.n - self.mean_weight)
        share = share if self.own_rows else 1.0
        means = (rows.Y * weights).sum(axis=1) / weight
        variances = ((rows.Y - means[:, None]) ** 2 * weights).sum(axis=1) / weight
        gap = means - self.targets[0]
        variances = (1 - share) * (self.targets[1] + share * gap * gap) + share * variances
        self.targets = np.array([self.targets[0] + share * gap, variances])

    def _centre(self, given: Matrix, X: Matrix, old_shift: Array, shift: Array) -> Array:
        """Fill in both shifts, the new for the columns that every row so far has stored, and return their places."""
        centred = self._numbering.number(self.centred)
        old_shift[centred] = self.centres
        if not self.own_rows and self.options.fit_intercept:
            centred = np.arange(X.p)
        if len(centred) and not X.is_dense:
            stored, *unused = aligned_zeros(3, len(shift))
            online.measure_columns(X.layout, X.n, shift, stored, *unused)
            centred = centred[stored[centred] == X.n]
        if self.own_rows:
            shift[centred] = old_shift[centred]
        elif len(centred):
            first_rows = given.take(slice(0, 101)).select(self._numbering.columns[centred].astype(np.intp)).dense()
            shift[centred] = np.sort(first_rows, axis=0)[len(first_rows) // 2]
        return centred

    def _typical_curvature(self) -> float:
        targets = [Target(mean, variance, variance, None, 1.0) for mean, variance in self.targets.T.tolist()]
        self.guess_nuisances(targets)
        return min(map(typical_curvature, self.families(), targets))

    def _model(
        self, numbers: Array, lines: Array, is_new: Array, shift: Array
    ) -> tuple[Columns, Array, Parabolas, Parabolas]:
        """On the records of the columns with these numbers. The prior is a floor under the iterate's curvature."""
        size = len(numbers)
        curvature = self._typical_curvature()
        strength = _PRIOR * curvature * self.row_weight
        squares = lines[ROOTS] / np.maximum(lines[COUNT], 1.0)
        squares *= squares
        squares *= squares
        squares[lines[COUNT] == 0] = 1.0
        prior = np.maximum(strength * (self.row_length + 1) * squares, 1e-300)
        penalty = self.penalty(numbers)
        l1, l2, lower, upper = aligned_zeros(4, len(prior))
        l2[:size] = penalty.l2
        if self.options.has_kinks:
            l1[:size] = penalty.l1
            lower[:size] = penalty.lower
            upper[:size] = penalty.upper
        level_prior = strength * math.sqrt(self.row_length + 1) if self.options.fit_intercept else math.inf
        memory = self._memory()
        columns = Columns(shift, l1, l2, lower, upper, self.options.has_kinks, level_prior, memory)
        iterate, mean = (
            Parabolas(*self._records.parabolas(lines, part), *self.levels[part]) for part in (ITERATE, MEAN)
        )
        if self.start is not None:
            new = is_new[:size].nonzero()[0]
            w = self.start[:, numbers[new]]
            variances = self.inherited[1]
            spread = squares[new] * w.any(axis=0) if variances is None else variances[numbers[new]]
            iterate.curvature[:, new], mean.curvature[:, new] = np.outer(self._inherited_weights(), curvature * spread)
            iterate.curvature[:, new] += prior[new]
            slopes = w * l2[new] + np.sign(w) * l1[new]
            iterate.linear[:, new] = w * iterate.curvature[:, new] + self.total * slopes
            mean.linear[:, new] = w * (mean.curvature[:, new] + _MEAN_PRIOR * prior[new]) + self.mean_total * slopes
        else:
            iterate.curvature[:, is_new] = 0.0  # its floor was a guess
        np.maximum(iterate.curvature, prior, out=iterate.curvature)
        return columns, prior, iterate, mean

    def _mean_coefficients(self, mean: Parabolas, columns: Columns, prior: Array) -> Array:
        return _coefficients(mean._replace(curvature=mean.curvature + _MEAN_PRIOR * prior), columns, self.mean_total)

    def _memory(self) -> float:
        """Longer under uneven weights: long steps would be cut short on the heavy rows alone, which is a bias."""
        return min(1.0, _MEMORY * self.row_weight / self.mean_weight) * (self.row_length + 1)

    def _inherited_weights(self) -> Array:
        """Of the earlier fit's rows, in the iterate and in the mean."""
        weight = self.inherited[0]
        remembered = min(weight, math.sqrt(6 * self._memory() * self.row_weight * weight))
        return np.array([remembered, _MEAN_SHARE * weight]) * 0.5**self.clocks

    def _move_levels(self, iterate: Parabolas, mean: Parabolas, columns: Columns, prior: Array, move: Array) -> None:
        iterate.level[:] += np.einsum("ij,j->i", _coefficients(iterate, columns, self.total), move)
        mean.level[:] += np.einsum("ij,j->i", self._mean_coefficients(mean, columns, prior), move)

    def _set_first_levels(self, rows: Rows) -> None:
        family = self.options.family
        if self.start is not None:
            self.levels[:, 1] = self._typical_curvature() * self._inherited_weights()[:, None]
        elif self.options.fit_intercept and not family.link_name:
            self.levels[:, 0] = np.median(rows.Y, axis=1)
        elif self.options.fit_intercept and not family.takes_labels:
            targets = [target_of(y, rows.weights_or_ones()) for y in rows.Y]
            offset = rows.response.offset.mean() if len(rows.response.offset) else 0.0
            self.levels[:, 0] = [family.null_model(target).scores[0] - offset for target in targets]

    def _step(self, rows: Rows, iterate: Parabolas, mean: Parabolas, columns: Columns, pull: Array) -> None:
        order = self.row_order(rows.X.n, "shuffle")
        batch = min(self.options.batch_size or 1, rows.X.n)
        k = self.description.n_scores
        weight = total_weight(rows)
        end = self.total + weight
        self.mean_loss = 0.0
        self.typical_losses = self.typical_losses.copy()
        for target, family in enumerate(self.families()):
            own = (Parabolas(*(lines[target * k : (target + 1) * k] for lines in one)) for one in (iterate, mean))
            loss, self.typical_losses[target] = online.follow_leader(
                make_draws(rows, target, 1.0, order, batch), self.description.kernel_loss(family), *own, columns, pull,
                self.total, end, self.typical_losses[target], np.empty((3 * k, batch)),
            )  # fmt: skip
            self.mean_loss += loss / weight
        self.mean_total += _MEAN_SHARE * (end - self.total * math.sqrt(self.total / end))
        self.total = end
        self.steps += -(-rows.X.n // batch)

    def parameters(self) -> Array:
        parameters = self.starting_parameters()
        if not self.own_rows:
            return parameters
        if self.options.has_bounds:
            parameters[:, :-1] = self.penalty().project(parameters[:, :-1])
        numbers = self._records.columns
        lines = self._records.read_all(self.clocks)
        columns, prior, _, mean = self._model(numbers, lines, lines[COUNT] == 0, np.empty(0))
        parameters[:, numbers] = self._mean_coefficients(mean, columns, prior)[:, : len(numbers)]
        parameters[:, -1] = mean.level - np.einsum("ij,j->i", parameters[:, self.centred], self.centres)
        return parameters

    def recode(self, recoding: Recoding) -> None:
        self._records = self._records.recoded(recoding)
        self._numbering = Numbering(recoding.new.p)
        centres = np.full(recoding.old.p, np.nan)
        centres[self.centred] = self.centres
        centres = recoding.spread(centres, np.nan)
        self.centred = np.flatnonzero(~np.isnan(centres)).astype(np.uint32)
        self.centres = centres[self.centred]
        weight, variances = self.inherited
        self.inherited = weight, None if variances is None else recoding.spread(variances)
        super().recode(recoding)

    def save(self) -> Document:
        return super().save() | self._records.save()

    def restore(self, state: Document) -> None:
        super().restore(state)
        self._records.restore(state)


def _coefficients(parabolas: Parabolas, columns: Columns, total: float) -> Array:
    out = np.empty(parabolas.linear.shape)
    online.write_coefficients(parabolas, columns, float(total), out)
    return out
