"""Learning from one batch after another, for `partial_fit`. Each learner can take over from an earlier fit."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .data.matrices import frozen, stack
from .data.rows import Description, Rows
from .driver import Trace
from .errors import DivergenceError
from .fitting import fit_moments
from .inference import Evidence
from .kernels import conditioned, normal_equations, sgd
from .kernels.conditioned import Coefficients, Frame
from .kernels.losses import FAMILIES
from .kernels.sampling import GIVEN, REPLACEMENT, SHUFFLE, draw_order
from .kernels.vectors import Array
from .moments import Moments, sparse_shift, survey
from .objective import kernel_width
from .options import Options
from .prediction import is_finite
from .result import FitResult
from .solvers.sgd import EVERY_ROW, choose_stepper, random_key, rows_ahead
from .solvers.svrg import pad
from .solvers.textbook import make_iterate, make_rule

MOST_EXACT_COLUMNS = 512
_FEW_ENTRIES = 2048  # rows × columns², under which Welford's update beats a pass


def start_learner(
    about: Description, options: Options, settings: dict[str, Any], fit: FitResult | None, moments: Moments | None
) -> "Learner":
    if options.learning_rate == "line_search" or options.replays:
        raise ValueError(
            "partial_fit cannot honour 'line_search' or an array as sampling; use learning_rate='auto' or a number"
        )
    if options.has_numeric_rate:
        return TextbookLearner(about, options, settings, fit, moments)
    is_exact = options.loss == "squared_error" and options.solver != "sgd" and (moments is None or moments.full)
    if is_exact and (about.p <= MOST_EXACT_COLUMNS or options.solver != "auto"):
        return MomentLearner(about, options, settings, fit, moments)
    if options.solver not in ("auto", "sgd"):
        raise ValueError(f"partial_fit cannot honour solver={options.solver!r} for this model; use 'auto' or 'sgd'")
    return ConditionedLearner(about, options, settings, fit, moments and moments.diagonal())


class Learner:
    repeatable = False  # it stands in for the source that it has consumed

    def __init__(
        self,
        about: Description,
        options: Options,
        settings: dict[str, Any],
        fit: FitResult | None,
        moments: Moments | None,
    ) -> None:
        self.about, self.options, self.settings, self.moments = about, options, settings, moments
        self.start = np.zeros((about.n_outputs, about.p + 1)) if fit is None else fit.parameters
        self.n_rows, self.steps = (0, 0) if fit is None else (fit.n_rows, fit.n_steps)
        self.total = fit.evidence.total_weight if fit else 0.0
        self.delta = np.broadcast_to(options.huber_delta or (fit and fit.huber_delta) or 0.0, about.n_targets).astype(
            float
        )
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
        parameters, k = self.parameters(), self.about.n_targets
        evidence = Evidence(
            self.total, [math.nan] * k, target_spreads=[math.nan] * k, withheld="the fit was made a batch at a time"
        )
        delta = (
            None
            if self.options.loss != "huber"
            else float(self.delta[0])
            if self.about.flat_target
            else self.delta.tolist()
        )
        return FitResult(
            parameters, self.about, self.options.loss, "sgd", self.mean_loss, False, self.steps, None,
            self.n_rows, 0, delta, Trace(), evidence, self.settings, [],
        )  # fmt: skip

    def losses(self, rows: Rows) -> list[Any]:
        """One for each target. Where Huber's threshold is not given it follows the residuals' geometric mean."""
        if self.options.loss == "huber" and self.options.huber_delta is None:
            sizes = np.abs(rows.Y - rows.X.scores(self.parameters(), np.zeros(rows.X.p), 1).T)
            for a, size in enumerate(sizes):
                if len(size := size[size > 0]):
                    share = len(size) / (len(size) + min(self.n_rows, 200)) if self.delta[a] else 1.0
                    self.delta[a] = self.delta[a] ** (1 - share) * (1.345 / 0.53 * np.exp(np.log(size).mean())) ** share
        classes = self.about.classes
        return [
            FAMILIES[self.options.loss].build(delta, 0 if classes is None else len(classes))
            for delta in self.delta.tolist()
        ]

    def row_order(self, n: int, default: str) -> Array:
        order = np.arange(n, dtype=np.uint32)
        if (sampling := self.options.sampling or default) != "cyclic" and n > 1:
            draw_order(SHUFFLE if sampling == "shuffle" else REPLACEMENT, self.key, self.n_rows, EVERY_ROW, order)
        return order

    def reduce(self, task: Any, *arguments: Any) -> Any:
        raise RuntimeError("earlier batches cannot be read again")


def _require_finite(rows: Rows) -> None:
    values = rows.X.layout.values
    if not (normal_equations.sum_of_squares(values) + normal_equations.sum_of_squares(rows.Y.reshape(-1))) < 1e300:
        survey(rows, False)


class MomentLearner(Learner):
    """Squared error exactly: the moments of every row so far, solved when the answer is asked for."""

    def begin(self) -> None:
        self.moments = self.moments and replace(self.moments, table=self.moments.table.copy(), root=None)
        self._spare = np.empty(self.about.p + self.about.n_targets)

    def learn(self, rows: Rows) -> None:
        if self.moments is None or rows.X.sparse or rows.X.entries * rows.X.p > max(_FEW_ENTRIES, rows.X.p**2):
            new = survey(rows, True)
            self.moments = new if self.moments is None else self.moments + new
        else:
            _require_finite(rows)
            normal_equations.add_rows(
                rows.X.layout.values, rows.Y, rows.weights, self.moments.shift, self.moments.table, self._spare
            )
            self.moments.count += rows.X.n

    def parameters(self) -> Array:
        return self.start

    def build_result(self) -> FitResult:
        if self.moments is None:
            return super().build_result()
        moments = replace(self.moments, table=self.moments.table.copy())
        return fit_moments(self, moments, self.options, self.settings, complain=lambda message: None)


class TextbookLearner(Learner):
    """The updates that one cyclic epoch over all the batches would make."""

    def begin(self) -> None:
        self.rule, self._first_step = make_rule(self.options), self.steps
        self.states = [
            make_iterate(start, self.options.fit_intercept) for start in np.split(self.start, self.about.n_targets)
        ]
        self._short: tuple[Rows, list[Any], int] | None = None  # rows short of a whole batch, and the state before them

    def learn(self, rows: Rows) -> None:
        rows = replace(rows, X=rows.X.by_rows(rows.n_jobs)) if rows.X.n > 1 else rows
        _require_finite(rows)
        losses, total = self.losses(rows), self.total + (float(rows.weights.sum()) if len(rows.weights) else rows.X.n)
        unit, states, steps = (self.n_rows + rows.X.n) / total, self.states, self.steps
        rows = rows.take(self.row_order(rows.X.n, "cyclic")) if self.options.sampling not in (None, "cyclic") else rows
        if self._short is not None:
            earlier, states, steps = self._short
            weights = np.append(earlier.weights_or_ones(), rows.weights_or_ones())
            rows = replace(rows, X=stack(earlier.X, rows.X), Y=np.hstack([earlier.Y, rows.Y]), weights=weights).take(
                slice(None)
            )
        batch = rows.X.n if self.settings.get("solver") == "gd" else self.options.batch_size or 1
        whole, short = rows.X.n - rows.X.n % batch, None
        if whole:
            states, steps = self._run(rows, 0, whole, batch, unit, losses, states, steps)
        if whole < rows.X.n:
            short = rows.take(np.arange(whole, rows.X.n)), states, steps
            states, steps = self._run(rows, whole, rows.X.n, batch, unit, losses, states, steps)
        self.states, self.steps, self._short, self.total = states, steps, short, total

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
        order, states, objective, met = np.arange(first, last, dtype=np.uint32), [], np.empty(1), 0.0
        for y, loss, state in zip(rows.Y, losses, before):
            state = type(state)(
                state.theta.copy(), state.gradient, state.velocity.copy(), state.total.copy(), *state[4:]
            )
            draws = sgd.Draws(
                rows.X.layout, y, rows.weights if unit == 1 or len(rows.weights) else _ones(rows), unit, order, batch, 8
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
            met += objective.item()
        if not (met < 1e200 and all(is_finite(state.theta) for state in states)):
            rate = self.rule.rate
            raise DivergenceError(
                f"the run diverged at learning_rate={rate:g}; try {rate / 10:g}, or 'auto'", self.result(), rate / 10
            )
        self.mean_loss = met
        return states, int(place[2])

    def parameters(self) -> Array:
        count = self.steps - self._first_step if self.rule.average else 0
        return np.concatenate([state.total / count if count else state.theta for state in self.states])[
            :, : self.about.p + 1
        ]


def _ones(rows: Rows) -> Array:
    return frozen(np.ones(rows.X.n))


class ConditionedLearner(Learner):
    """Damped steps on columns centred and scaled by their running moments, with the later iterates averaged."""

    def begin(self) -> None:
        self.current, self.mean, self._spread = self.start.copy(), self.start.copy(), None
        self._presence = np.zeros(self.about.p) if self.about.sparse else None
        self._counted = 0

    def learn(self, rows: Rows) -> None:
        options, p, family = self.options, self.about.p, FAMILIES[self.options.loss]
        new = survey(rows, False)
        moments = self.moments = new if self.moments is None else self.moments + new
        mean, shift = moments.mean, np.zeros(len(moments.shift))
        if options.fit_intercept:
            shift[:p], shift[p:] = (
                sparse_shift(moments, p) if rows.X.sparse else mean[:p],
                0.0 if family.link else mean[p:],
            )
        spread = (moments.variance + (mean - shift) ** 2)[:p]
        if not self.n_rows and options.fit_intercept and not family.takes_labels:
            self.current[:, p] = family.link(np.maximum(mean[p:], 1e-3)) if family.link else mean[p:]
        if self._spread is not None:  # what was learnt from a far smaller spread does not carry over
            shrink = np.sqrt(np.minimum(1.0, 4 * self._spread / np.maximum(spread, 1e-300)))
            for parameters in (self.current, self.mean) if shrink.min(initial=1.0) < 1 else ():
                parameters[:, p] += (parameters[:, :p] * (1 - shrink)) @ self._shift
                parameters[:, :p] *= shrink
        self._spread, self._shift, self.total = spread, shift[:p], moments.total
        X, rarity = rows.X.shifted(shift).by_rows(rows.n_jobs), 1.0
        if X.sparse:
            self._presence = np.bincount(X.layout.columns, minlength=p) + (
                0 if self._presence is None else self._presence
            )
            self._counted += X.n
            rarity = self._counted / np.maximum(self._presence, 1)
        order, width, k = self.row_order(X.n, "shuffle"), kernel_width(p), len(self.current) // len(rows.Y)
        weights = rows.weights if len(rows.weights) or moments.total == moments.count else _ones(rows)
        batch, self.mean_loss = min(options.batch_size or 1, X.n), 0.0
        penalties = pad(np.full(p, options.l1) * rarity, width), pad(np.full(p, options.l2) * rarity, width)
        for a, loss in enumerate(self.losses(rows)):
            bend = 0.25 if family.takes_labels else max(mean[p + a], 1e-3) if family.link else 1.0
            gain = np.where(spread > 0, 1 / np.maximum(bend * spread + options.l2, 1e-300), 0.0)
            frame = Frame(
                pad(shift[: 0 if X.sparse else p], width),
                pad(gain, width),
                options.fit_intercept / bend,
                shift[p + a],
                *penalties,
            )
            draws = sgd.Draws(X.layout, rows.Y[a], weights, moments.count / moments.total, order, batch, rows_ahead(X))
            self._descend(
                draws,
                loss,
                frame,
                shift[:p],
                1 + bend * float(np.einsum("i,i", gain, spread)),
                slice(a * k, (a + 1) * k),
            )
        self.steps += -(-X.n // batch)

    def _descend(self, draws: sgd.Draws, loss: Any, frame: Frame, shift: Array, stiffness: float, lines: slice) -> None:
        current, mean, n, p = self.current[lines], self.mean[lines], len(draws.order), len(shift)
        here = Coefficients(
            pad(current[:, :p], len(frame.gain)),
            current[:, p] + np.einsum("ij,j->i", current[:, :p], shift) - frame.y_shift,
        )
        still, work = (
            Coefficients(np.zeros_like(here.w), np.zeros(len(current))),
            np.empty((2 * len(current), draws.batch + 1)),
        )
        first, patience = 0, 1 if FAMILIES[self.options.loss].link else 30  # damping biases a curved loss
        while first < n:  # in slices, since the average is taken between them
            last = min(
                n, first + draws.batch * max(1, (self.n_rows + first) // (64 * draws.batch), n // (64 * draws.batch))
            )
            seen = self.n_rows + last
            rate = min(draws.batch, 4) / stiffness * min(1.0, math.sqrt(patience * stiffness / seen))
            self.mean_loss += (
                conditioned.damped_steps(draws, loss, frame, here, here, still, False, first, last, rate, 0.0, work) / n
            )
            current[:, :p] = here.w[:, :p]
            current[:, p] = here.b - np.einsum("ij,j->i", current[:, :p], shift) + frame.y_shift
            mean += (1 - (1 - (last - first) / seen) ** 4) * (current - mean)
            first = last

    def parameters(self) -> Array:
        return (self.current if self.options.l1 else self.mean).copy()  # averaging would blur the zeros
