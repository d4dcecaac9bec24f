"""A loss's own parameter, where the user gives none: its estimate alternates with the fit."""

from collections.abc import Callable
from typing import NamedTuple

from ..data.rows import Rows
from ..kernels.simd import Array
from ..model.families import Family
from ..objectives.glm import LinearObjective

_MOST_ROUNDS = 300  # a threshold falls severalfold in each, and may have twenty orders of magnitude to go


class Estimate(NamedTuple):
    objective: LinearObjective  # at the estimate
    theta: Array  # a rough fit of it
    has_settled: bool


def _sums(rows: Rows, family: Family, target: int, shift: Array, theta: Array) -> Array:
    scores = rows.scores(theta[None], shift).ravel()
    weights = rows.weights if len(rows.weights) else None
    if not family.link_name:
        scores += shift[-1]
    return family.nuisance_sums(rows.Y[target], scores, weights)


def estimate_nuisance(
    family: Family,
    objective_at: Callable[[Family], LinearObjective],
    improve: Callable[[LinearObjective, Array], Array],
) -> Estimate:
    """From a first guess. `improve` takes a few steps of the fit."""
    objective = objective_at(family)
    theta = objective.null_model()
    for done in range(_MOST_ROUNDS):
        sums = objective.problem.source.reduce(_sums, family, objective.target, objective.shift, theta)
        family, has_settled = family.re_estimated(sums)
        objective = objective_at(family)
        if has_settled and done:
            return Estimate(objective, theta, True)
        theta = improve(objective, theta)
    return Estimate(objective, theta, False)
