"""What to tell a user whose fit fell short."""

import numpy as np

from ..errors import DivergenceError
from ..model.options import Options
from ..objectives.quadratic import make_objective
from ..results.fit_result import FitResult
from ..solvers.saturation import Separation
from ..solvers.solve import Outcome
from ..solvers.stability import stable_rate
from ..solvers.status import Status

_MOST_NAMES = 5
_LARGE_OFFSET = 30  # the logarithm of more than any exposure


def divergence(outcome: Outcome, options: Options, result: FitResult) -> DivergenceError:
    target = [member.status for member in outcome.solver.members].index(Status.DIVERGED)
    rate, is_exact = stable_rate(make_objective(outcome.problem, target), options)
    advice = (
        f"the largest stable rate is {rate:.4g}; use a smaller one" if is_exact else f"try learning_rate={rate:.2g}"
    )
    message = (
        f"the run diverged at learning_rate={options.learning_rate:g} after {outcome.solver.steps:,} steps: "
        f"{advice}, or learning_rate='auto'"
    )
    return DivergenceError(message, result, rate)


def shortfall(outcome: Outcome, options: Options) -> str:
    family = outcome.problem.family
    match outcome.status:
        case Status.SEPARATED:
            names = [name for separation in outcome.separations for name in _culprits(outcome, separation)]
            return (
                f"{family.separation}{_listed(list(dict.fromkeys(names)))}, so the optimum lies at infinity and the "
                "fit stopped at a finite model; a small alpha gives a unique one"
            )
        case Status.INEXACT if outcome.problem.source.repeatable:
            return "lstsq did not converge: the categories are too weakly connected; a small alpha would help"
        case Status.INEXACT:
            return (
                "these columns are too ill-conditioned for one pass to give trustworthy digits; "
                "pass a function that returns the chunks afresh"
            )
        case Status.UNSETTLED:
            name = options.family.nuisance
            return f"the fit did not converge: the estimate of {name} would not settle; pass a value for {name}"
        case Status.STALLED:
            advice = "rounding allows no further progress; some columns may be nearly collinear"
        case _:
            advice = "raise max_iter" + ("" if options.learning_rate == "auto" else ", or use learning_rate='auto'")
    if outcome.problem.description.has_offset and abs(outcome.problem.moments.mean_offset) > _LARGE_OFFSET:
        advice = "the offset is large: it is added to the score, so an exposure needs its logarithm"
    elif family.separation and not options.is_penalised:
        advice += "; if the rows are separable there is no optimum without a penalty (alpha)"
    return (
        f"{outcome.solver.name} did not converge: it stopped short of the optimum after {outcome.trace.n_iter:,} "
        f"epochs; {advice}"
    )


def _culprits(outcome: Outcome, separation: Separation) -> list[str]:
    """The levels that only separated rows have, and the other columns that run off."""
    description, rest = outcome.problem.description, separation.rest.moments
    if not rest.count:
        return []
    levels = description.schema.absent_levels(rest.mean) if description.schema else []
    reach = np.abs(separation.direction[:-1]) * np.sqrt(outcome.problem.moments.variance[: description.p])
    runs_off, names = reach > 1e-3 * reach.max(), description.feature_names
    for column in description.schema.categories if description.schema and levels else ():
        runs_off[column.features] = False  # they all do, if the reference level is separated
    return [names[j] for j in np.flatnonzero(runs_off)] + levels


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return f" by {', '.join(names[:_MOST_NAMES])}{more}" if names else ""
