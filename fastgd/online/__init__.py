"""Learning from one batch after another, for `partial_fit`."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Description, Rows
from ..data.sparse import stack
from ..driver import Trace
from ..errors import DivergenceError
from ..fitting import fit_moments
from ..inference import Evidence
from ..kernels import conditioned, normal_equations, sgd
from ..kernels.conditioned import Coefficients, Frame
from ..kernels.losses import FAMILIES
from ..kernels.sampling import GIVEN, REPLACEMENT, SHUFFLE, draw_order
from ..kernels.vectors import Array
from ..loss_sums import kernel_width
from ..moments import Moments, sparse_shift, survey
from ..options import Options
from ..prediction import is_finite
from ..result import FitResult
from ..solvers.coordinates import pad
from ..solvers.sgd import EVERY_ROW, choose_stepper, random_key, rows_ahead
from ..solvers.textbook import make_iterate, make_rule
from .base import Learner
from .conditioned import ConditionedLearner
from .exact import MomentLearner
from .textbook import TextbookLearner

MOST_EXACT_COLUMNS = 512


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
