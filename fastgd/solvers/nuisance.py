"""A loss's own parameter, where the user gives none: its estimate alternates with the fit."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ..data.rows import Rows
from ..kernels.simd import Array
from ..model.families import Family
from ..objectives.glm import LinearObjective

_MOST_ROUNDS = 300  # a threshold falls severalfold in each, and may have twelve orders of magnitude to go
_LEAST = 1e-12  # of the first guess: where most rows are fitted exactly, a threshold would fall for ever
_ROUGH_FIT = 1e-3
_SLAB = 1 << 14  # rows, whose temporary arrays stay in cache


class Estimate(NamedTuple):
    objective: LinearObjective  # at the estimate
    theta: Array  # a rough fit of it
    has_settled: bool


def _sums(rows: Rows, family: Family, target: int, shift: Array, theta: Array) -> Array:
    scores = rows.scores(theta[None], shift).ravel()

    def of_slab(start: int) -> Array:
        part = slice(start, start + _SLAB)
        weights = rows.weights[part] if len(rows.weights) else None
        return family.nuisance_sums(rows.Y[target, part] - shift[-1], scores[part], weights)

    return sum(map(of_slab, range(_SLAB, len(scores), _SLAB)), of_slab(0))


def _tolerance(objective: LinearObjective) -> float:
    """A rough estimate remembers its start. One that came from a sample of the rows must be forgotten."""
    problem, target = objective.problem, objective.target
    is_sampled = problem.target(target).variance != problem.moments.variance[objective.p + target]
    return Family.nuisance_tolerance if is_sampled else objective.family.nuisance_tolerance


def _secant_share(share: float, before: float, change: float) -> float:
    """How much of a change to take. All of it could overshoot the fixed point by as much each time."""
    if not (before and math.isfinite(before) and math.isfinite(change)):
        return 1.0
    return min(1.0, share / max(1 - change / before, 0.5))


def estimate_nuisance(
    family: Family,
    objective_at: Callable[[Family], LinearObjective],
    improve: Callable[[LinearObjective, Array, float], Array],
) -> Estimate:
    """From a first guess. `improve` takes a few steps of the fit, towards a tolerance.

    The parameter moves on a logarithmic scale, and may be infinite.
    """
    ((name, value),) = family.parameters.items()
    assert value is not None
    guess = value
    objective = objective_at(family)
    tolerance = _tolerance(objective)
    theta = objective.null_model()
    share = 1.0
    before = 0.0
    for done in range(_MOST_ROUNDS):
        sums = objective.problem.source.reduce(_sums, family, objective.target, objective.shift, theta)
        wanted = max(getattr(family.re_estimated(sums), name), _LEAST * guess)
        change = 0.0 if wanted == value else math.log(wanted) - math.log(value)
        share = _secant_share(share, before, change)
        before = change if done else 0.0  # the null model's residuals say little of the fit's
        value = wanted if share == 1 else value * math.exp(share * change)
        family = replace(family, **{name: value})
        objective = objective_at(family)
        if done and abs(share * change) < tolerance:
            return Estimate(objective, theta, True)
        # As a threshold falls, outliers make up ever more of the objective, against which a fit's gap is judged.
        theta = improve(objective, theta, min(tolerance, _ROUGH_FIT * math.sqrt(min(1.0, 100 * value / guess))))
    return Estimate(objective, theta, False)
