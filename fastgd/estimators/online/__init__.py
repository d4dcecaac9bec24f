"""Learning from one batch after another, for `partial_fit`."""

from typing import Any

from ...data.rows import Description
from ...linalg.moments import Moments
from ...model.options import Options
from ...results.fit_result import FitResult
from .base import Learner
from .conditioned import ConditionedLearner
from .exact import MomentLearner
from .textbook import TextbookLearner

MOST_EXACT_COLUMNS = 512


def start_learner(
    description: Description, options: Options, settings: dict[str, Any], fit: FitResult | None, moments: Moments | None
) -> Learner:
    if options.learning_rate == "line_search" or options.replays:
        raise ValueError(
            "partial_fit cannot honour 'line_search' or an array as sampling; use learning_rate='auto' or a number"
        )
    if options.has_numeric_rate:
        return TextbookLearner(description, options, settings, fit, moments)
    is_exact = options.family.is_quadratic and options.solver != "sgd" and (moments is None or moments.full)
    if is_exact and (description.p <= MOST_EXACT_COLUMNS or options.solver != "auto"):
        return MomentLearner(description, options, settings, fit, moments)
    if options.solver not in ("auto", "sgd"):
        raise ValueError(f"partial_fit cannot honour solver={options.solver!r} for this model; use 'auto' or 'sgd'")
    return ConditionedLearner(description, options, settings, fit, moments and moments.diagonal())
