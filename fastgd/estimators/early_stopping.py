"""Stopping on the loss of held-out rows."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..api.fit import fit_problem
from ..data.rows import Rows, Source
from ..linalg.loss_sums import mean_loss
from ..linalg.moments import Moments, take_moments
from ..model.options import Options
from ..results.fit_result import FitResult
from ..solvers.prepare import prepare_problem
from ..solvers.sgd import random_key

_LEAST_GAIN = 1e-4  # relative


def fit_with_early_stopping(
    source: Source, options: Options, settings: dict[str, Any], fraction: float, patience: int
) -> tuple[FitResult, Moments]:
    """The epoch with the least held-out loss, under the whole run's history; and the moments of the rows it saw."""
    if not isinstance(source, Rows) or options.solver == "lstsq" or options.replays:
        raise ValueError("early_stopping needs rows in memory and a solver that works in epochs, such as 'sgd'")
    if not 0 < fraction < 1 or patience < 1:
        raise ValueError(
            f"validation_fraction must be between 0 and 1 and n_iter_no_change 1 or more, not {fraction} and {patience}"
        )
    take_moments(source, False)  # so that a NaN is named by its own row
    order = np.random.default_rng(random_key(options.random_state)).permutation(
        np.flatnonzero(source.weights_or_ones())
    )
    strata = (
        [order]
        if source.description.classes is None
        else [order[source.Y[0, order] == a] for a in range(len(source.description.classes))]
    )
    cuts = [min(math.ceil(fraction * len(rows)), len(rows) - 1) for rows in strata]
    if not sum(cuts):
        raise ValueError("there are too few rows to hold any out for early_stopping")
    held_out = source.take(np.sort(np.concatenate([rows[:cut] for rows, cut in zip(strata, cuts)])))
    training = source.take(np.sort(np.concatenate([rows[cut:] for rows, cut in zip(strata, cuts)])))
    best: FitResult | None = None
    least, idle = math.inf, 0

    def watch(result: FitResult) -> bool:
        nonlocal best, least, idle
        loss = mean_loss(held_out, result.families, result.parameters)
        idle = 0 if loss < least * (1 - _LEAST_GAIN) else idle + 1
        if loss < least:
            best, least = result, loss
        return bool(options.callback and options.callback(result)) or idle >= patience

    problem = prepare_problem(training, options)
    last = fit_problem(problem, replace(options, callback=watch), settings)
    return last if best is None else replace(best, trace=last.trace, n_steps=last.n_steps), problem.moments
