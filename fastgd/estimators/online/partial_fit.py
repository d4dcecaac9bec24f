"""`partial_fit` as an estimator sees it: which learner takes the batches, and what carries over to the next."""

import copy
from dataclasses import fields, replace

from numpy.typing import ArrayLike

from ...data.inputs import prepare_batch
from ...data.recoding import Recoding
from ...data.rows import Description, Source
from ...kernels.simd import Array
from ...linalg.moments import Moments, take_moments
from ...model.options import Options, Settings
from ...model.options.inference import InferenceOptions
from ...results.fit_result import FitResult
from ...results.storage import columns
from ...results.storage.values import Document
from .base import Learner
from .exact import MomentLearner
lazy from .leader import LeaderLearner
lazy from .newton import NewtonLearner
lazy from .textbook import TextbookLearner

MOST_EXACT_COLUMNS = 512
MOST_NEWTON_PARAMETERS = 256


def _is_exact(description: Description, options: Options) -> bool:
    is_affordable = description.p <= MOST_EXACT_COLUMNS or options.solver != "auto"
    return options.family.is_quadratic and options.solver != "sgd" and not options.has_numeric_rate and is_affordable


def choose_learner(description: Description, options: Options, has_covariance: bool) -> type[Learner]:
    """`has_covariance` says whether that of all the earlier rows is known."""
    if options.learning_rate == "line_search" or options.replays:
        raise ValueError(
            "partial_fit cannot honour 'line_search' or an array as sampling; use learning_rate='auto' or a number"
        )
    if isinstance(options.alpha, str):
        raise ValueError("partial_fit cannot choose alpha by cross-validation; pass a number, or use fit")
    if options.validation is not None:
        raise ValueError("partial_fit has no epochs to validate; call score between batches, or use fit")
    if options.asks_for_sandwich:
        raise ValueError("cov_type and cluster need a second pass over the rows, which partial_fit lacks; use fit")
    if has_covariance and _is_exact(description, options):
        return MomentLearner
    for field in fields(InferenceOptions):
        if getattr(options, field.name) is not field.default and getattr(options, field.name) != field.default:
            raise ValueError(f"partial_fit gives this model no standard errors, so it cannot honour {field.name}")
    if options.has_numeric_rate:
        return TextbookLearner
    if options.solver not in ("auto", "sgd"):
        raise ValueError(f"partial_fit cannot honour solver={options.solver!r} for this model; use 'auto' or 'sgd'")
    is_narrow = description.n_scores * (description.p + 1) <= MOST_NEWTON_PARAMETERS
    return NewtonLearner if is_narrow and options.solver == "auto" else LeaderLearner


class History:
    """What an estimator has learnt: a fit, and any batches since."""

    def __init__(self, fit: FitResult | None = None, moments: Moments | None = None) -> None:
        self._fit = fit
        self._moments = moments
        if fit and moments and fit.description.p > MOST_EXACT_COLUMNS:
            self._moments = moments.diagonal()
        self._learner: Learner | None = None

    @staticmethod
    def after(fit: FitResult, source: Source, moments: Moments, options: Options) -> History:
        """Where later batches are to be learnt exactly, it takes the covariance that the fit did without."""
        if not moments.full and fit.description.p <= MOST_EXACT_COLUMNS and _is_exact(fit.description, options):
            moments = source.reduce(take_moments, True)
        return History(fit, moments)

    @property
    def description(self) -> Description | None:
        """None until something is learnt."""
        latest = self._learner or self._fit
        return latest.description if latest else None

    def result(self) -> FitResult:
        result = self._learner.result() if self._learner else self._fit
        assert result is not None
        return result

    def learn(
        self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None, classes: Array | None, options: Options,
        settings: Settings, half_life: float | None = None,
    ) -> None:  # fmt: skip
        """One more batch. The estimator passes the same `options` object for as long as its parameters are the same."""
        learner = self._learner
        is_plain = weights is None and half_life is None and options.offset is None
        if is_plain and type(learner) is MomentLearner and learner.options is options and learner.took_plain_rows(X, y):
            return
        earlier = self.description
        rows = prepare_batch(X, y, weights, options, earlier)
        rows = rows if classes is None else rows.with_classes(classes)
        description = earlier or replace(rows.description, classes=classes)
        recoding = None
        if description.schema and (schema := rows.description.schema) and schema is not description.schema:
            recoding = Recoding(description.schema, schema)
        if learner is None or learner.options is not options or (recoding and _has_outgrown(learner, rows.X.p)):
            learner = self._next_learner(description, rows.X.p, options, settings)
        if recoding:
            learner = copy.copy(learner)
            learner.recode(recoding)
        learner.update(rows, half_life)
        self._learner = learner
        self._fit = self._moments = None

    def _next_learner(self, description: Description, p: int, options: Options, settings: Settings) -> Learner:
        """For p columns. One of the same kind, for the same loss, takes over all that the last one knew."""
        last = self._learner
        moments = last.moments if last else self._moments
        fit = last.as_start() if last and last.n_rows else self._fit
        kind = choose_learner(replace(description, p=p), options, fit is None or bool(moments and moments.full))
        learner = kind(description, options, settings, fit, moments)
        if last and type(last) is kind and _is_same_model(last.options, options):
            learner.restore(last.save())
        return learner

    def save(self) -> Document:
        """Plain values, arrays and results, for an estimator's pickle."""
        if (learner := self._learner) is None:
            return {"fit": self._fit, "moments": _save_moments(self._moments)}
        return {
            "learner": learner.kind,
            "columns": columns.write(learner.description),
            "moments": _save_moments(learner.moments),
            "state": learner.save(),
        }

    @staticmethod
    def restore(saved: Document, options: Options, settings: Settings) -> History:
        """With the options that the last batch was given."""
        moments = saved["moments"] and Moments(**saved["moments"])
        if "learner" not in saved:
            return History(saved["fit"], moments)
        kinds = {kind.kind: kind for kind in (MomentLearner, TextbookLearner, NewtonLearner, LeaderLearner)}
        history = History()
        history._learner = kinds[saved["learner"]](columns.read(saved["columns"]), options, settings, None, moments)
        history._learner.restore(saved["state"])
        return history


def _is_same_model(first: Options, second: Options) -> bool:
    return first.family == second.family and first.fit_intercept == second.fit_intercept


def _save_moments(moments: Moments | None) -> Document | None:
    return {field.name: getattr(moments, field.name) for field in fields(Moments)} if moments else None


def _has_outgrown(learner: Learner, p: int) -> bool:
    """New levels may take a learner to twice the columns that it would be chosen for."""
    if isinstance(learner, MomentLearner):
        return p > 2 * MOST_EXACT_COLUMNS and learner.options.solver == "auto"
    return learner.kind == "newton" and learner.description.n_scores * (p + 1) > 2 * MOST_NEWTON_PARAMETERS
