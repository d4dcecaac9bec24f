"""What the learners share. Each can take over from an earlier fit."""

import math
import operator
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...data.finishing import finish_model
from ...data.matrices import Matrix, frozen
from ...data.recoding import Recoding, refilling
from ...data.rows import Description, Rows
from ...kernels import normal_equations
from ...kernels.layouts import CompressedRows, RowMajor
from ...kernels.sampling import REPLACEMENT, SHUFFLE, draw_order
from ...kernels.simd import Array
from ...linalg.moments import Moments, take_moments
from ...model.families import Family, Target
from ...model.options import Options, Settings
from ...model.options.fields import is_positive
from ...model.penalty import Penalty
from ...objectives.penalties import build_penalty
from ...results.build import build_online_result
from ...results.fit_result import FitResult
from ...results.storage.values import Document
from ...solvers.sgd import EVERY_ROW, random_key

FADED = "half_life has faded the earlier rows"
_NUISANCE_ROWS = 500  # between estimates, once there are as many


class Learner:
    """Its state is `moments`, and the plain values and arrays that `saved` names.

    `learn` replaces those and changes none in place until nothing can fail, so a refused batch changes nothing.
    """

    kind: ClassVar[str]
    saved: ClassVar[tuple[str, ...]] = (
        "start", "n_rows", "n_dropped", "steps", "total", "key", "mean_loss", "nuisances", "recent",
        "has_faded",
    )  # fmt: skip

    def __init__(
        self,
        description: Description,
        options: Options,
        settings: Settings,
        fit: FitResult | None = None,
        moments: Moments | None = None,
    ) -> None:
        self.description = description
        self.options = options
        self.settings = settings
        self.moments = moments
        self.start = fit.parameters if fit else None
        self.n_rows = fit.n_rows if fit else 0
        self.n_dropped = fit.n_dropped if fit else 0
        self.steps = fit.n_steps if fit else 0
        self.total = fit.total_weight if fit else 0.0
        self.key = random_key(options.random_state or 0)
        self.mean_loss = math.nan
        self.nuisances: list[float] = []  # each target's estimate of the loss's own parameter
        if fit and (name := options.family.nuisance) and fit.loss == options.loss:
            self.nuisances = [getattr(family, name) for family in fit.families]
        self.recent: list[Any] = []  # the count, weight and `nuisance_sums` of the rows that no estimate has used
        self.has_faded = False
        self._penalty: Penalty | None = None
        self._result = fit
        self.begin(fit)

    def begin(self, fit: FitResult | None) -> None:
        """Set up what this kind of learner keeps."""

    def learn(self, rows: Rows, fade: float) -> None:
        """Take in rows of positive weight, after multiplying the earlier ones' weights by `fade`."""
        raise NotImplementedError

    def parameters(self) -> Array:
        raise NotImplementedError

    def update(self, rows: Rows, half_life: float | None) -> None:
        if half_life is not None:
            check_half_life(half_life)
        dropped = rows.dropped
        if len(rows.weights) and not rows.weights.all():
            rows.refuse_missing()
            rows = rows.take(np.flatnonzero(rows.weights))
        if rows.X.n:
            before = self.__dict__.copy()
            try:
                self.learn(aged(rows, half_life) if half_life else rows, 0.5 ** (rows.X.n / (half_life or math.inf)))
            except BaseException:
                self.__dict__ = before
                raise
            self.n_rows += rows.X.n
            self.has_faded |= bool(half_life)
            self._result = None
        self.n_dropped += dropped

    def result(self) -> FitResult:
        if self._result is None:
            self._result = self.build_result()
        return self._result

    def build_result(self) -> FitResult:
        parameters, description = self.parameters(), self.description
        if description.schema and self.moments:
            means = self.moments.mean
            if recoding := refilling(description, means):
                parameters, description = recoding.parameters(parameters), recoding.description(description)
            parameters, description = finish_model(parameters, description, means, self.penalty(), self.options)
        result = build_online_result(
            parameters, description, self.families(), self.settings,
            objective=self.mean_loss, n_steps=self.steps, n_rows=self.n_rows, total_weight=self.total,
        )  # fmt: skip
        result.n_dropped = self.n_dropped
        return result

    def as_start(self) -> FitResult:
        """The result for rows as we encode them, whose gaps keep the first batch's means."""
        result = self.result()
        recoding = self.moments and refilling(self.description, self.moments.mean)
        return replace(result, parameters=recoding.undo(result.parameters)) if recoding else result

    def recode(self, recoding: Recoding) -> None:
        """Make room for new levels. It changes nothing in place."""
        self.description = recoding.description(self.description)
        self.moments = self.moments and self.moments.recoded(recoding)
        self.start = None if self.start is None else recoding.parameters(self.start)
        self._penalty = self._result = None

    def save(self) -> Document:
        return {name: getattr(self, name) for name in self.saved}

    def restore(self, state: Document) -> None:
        for name in self.saved:
            setattr(self, name, state[name])
        self._result = None

    def starting_parameters(self) -> Array:
        """(k, p + 1), a copy."""
        if self.start is None:
            return np.zeros((self.description.n_outputs, self.description.p + 1))
        return self.start * np.append(np.ones(self.description.p), self.options.fit_intercept)

    def add_moments(self, rows: Rows, fade: float, full: bool = False) -> Moments:
        """Also refuses NaN and infinity."""
        new = take_moments(rows, full, robustly=self.options.family.is_robust)
        if self.moments is None:
            self.moments = reweighted(new, new.total + fade * self.total)  # these rows stand in for any earlier
        else:
            self.moments = reweighted(self.moments, fade * self.moments.total) + new
        self._penalty = None if self.options.standardize else self._penalty
        return self.moments

    def check_batch(self, rows: Rows, fade: float) -> None:
        """For a learner that has no use of its own for the moments, which cost p."""
        schema = self.description.schema
        if self.options.standardize or (schema and not schema.is_plain):
            self.add_moments(rows, fade)
        else:
            require_finite(rows)
            self.moments = None

    def penalty(self, columns: Array | None = None) -> Penalty:
        """Of these columns, or all."""
        if columns is not None and self.options.has_plain_penalty:
            alpha, l1_ratio = float(self.options.alpha), self.options.l1_ratio
            return Penalty.uniform(len(columns), alpha * l1_ratio, alpha * (1 - l1_ratio))
        if self._penalty is None:
            self._penalty = build_penalty(self.options, self.description, self.moments)  # type: ignore[arg-type]
        return self._penalty if columns is None else self._penalty.select(columns)

    def families(self) -> list[Family]:
        family = self.options.family
        if family.nuisance and self.nuisances:
            return [replace(family, **{family.nuisance: value}) for value in self.nuisances]
        return [family] * self.description.n_targets

    def guess_nuisances(self, targets: list[Target]) -> None:
        family = self.options.family
        if family.nuisance and not self.nuisances:
            self.nuisances = [getattr(family.first_guess(target), family.nuisance) for target in targets]

    def nuisance_sums(self, rows: Rows, theta: Array, shift: Array) -> Array:
        each = zip(self.families(), rows.Y, rows.scores(theta, shift).T)
        return np.array([family.nuisance_sums(y, z, rows.weights_or_ones()) for family, y, z in each])

    def revise_nuisances(self, sums: Array, share: float) -> None:
        """Go a share of the way to what these sums suggest. Reciprocals are mixed, as either may be infinite."""
        name = self.options.family.nuisance
        assert name
        revised = []
        for family, own, value in zip(self.families(), sums, self.nuisances):
            wanted = max(getattr(family.re_estimated(own), name), 1e-100)
            reciprocal = (1 - share) / value + share / wanted
            revised.append(1 / reciprocal if reciprocal else math.inf)
        self.nuisances = revised

    def track_nuisances(self, rows: Rows, theta: Array, shift: Array) -> None:
        """By the scores of rows that are yet to be learnt from."""
        if not self.nuisances:
            self.guess_nuisances([target_of(y, rows.weights_or_ones()) for y in rows.Y])
            return
        batch: list[Any] = [rows.X.n, total_weight(rows), self.nuisance_sums(rows, theta, shift)]
        count, weight, sums = self.recent = list(map(operator.add, self.recent, batch)) or batch
        if count >= min(_NUISANCE_ROWS, 10 + self.n_rows // 4):
            self.revise_nuisances(sums, min(1.0, 8 * weight / max(self.total, 1e-300)))
            self.recent = []

    def row_order(self, n: int, default: str) -> Array:
        order = np.arange(n, dtype=np.uint32)
        if (sampling := self.options.sampling or default) != "cyclic" and n > 1:
            draw_order(SHUFFLE if sampling == "shuffle" else REPLACEMENT, self.key, self.n_rows, EVERY_ROW, order)
        return order


def check_half_life(half_life: object) -> None:
    if not is_positive(half_life):
        raise ValueError(f"half_life must be a positive number of rows, or None, not {half_life!r:.60}")


def aged(rows: Rows, half_life: float) -> Rows:
    """With each weight halved for every `half_life` rows of positive weight that follow it."""
    weights = rows.weights_or_ones()
    later = np.count_nonzero(weights) - np.cumsum(weights > 0)
    return rows.with_response(weights=frozen(weights * 0.5 ** np.minimum(later / half_life, 500.0)))


def reweighted(moments: Moments, total: float) -> Moments:
    """A copy, as if every weight were scaled to this total."""
    if total == moments.total:
        return moments
    factor = total / moments.total
    copy = replace(moments, table=moments.table.copy(), r_factor=None)
    copy.table[len(copy.shift) if copy.full else 0, len(copy.shift)] = total
    if moments.class_weights is not None:
        copy.class_weights = {label: factor * weight for label, weight in moments.class_weights.items()}
    return copy


def target_of(y: Array, weights: Array) -> Target:
    mean = float(np.average(y, weights=weights))
    variance = float(np.average((y - mean) ** 2, weights=weights))
    return Target(mean, variance, variance, None, 1.0)


def typical_curvature(family: Family, target: Target) -> float:
    """For a loss of the residual, that of the parabola which gives the null model the same loss."""
    if family.link_name:
        return family.typical_curvature(target.mean)
    return 2 * family.null_model(target).loss / (target.spread or target.mean**2 or 1.0)


def total_weight(rows: Rows) -> float:
    return float(rows.weights.sum()) if len(rows.weights) else float(rows.X.n)


def _stored_values(X: Matrix) -> Array | None:
    return X.layout.values if isinstance(X.layout, RowMajor | CompressedRows) else None


def require_finite(rows: Rows) -> None:
    """A quick look, and then if need be the full one, which names the fault."""
    values = _stored_values(rows.X)
    squares = math.inf if values is None else normal_equations.sum_of_squares(values)
    if not squares + normal_equations.sum_of_squares(rows.Y.reshape(-1)) < 1e300:
        take_moments(rows, False)
