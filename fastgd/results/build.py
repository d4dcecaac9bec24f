"""From a solver's outcome to the user's result."""

import math

from ..data.finishing import finish_model
from ..data.rows import Description
from ..kernels.simd import Array
from ..model.families import Family
from ..model.options import Options, Settings
from ..objectives.problem import Problem
from ..solvers.build import save_solver
from ..solvers.driver import Trace
from ..solvers.lstsq import Direct
from ..solvers.solve import Outcome
from ..solvers.status import Status
from .fit_result import FitResult
from .inference import Inference
from .inference.gather import gather


def settle_open_shifts(parameters: Array, problem: Problem, options: Options) -> tuple[Array, Description]:
    """Of softmax's intercepts, in place, and of a category's levels. `parameters` is (..., outputs, p + 1)."""
    description = problem.description
    if (
        description.n_scores > 1
        and problem.family.is_relative
        and options.has_kinks
        and options.learning_rate == "auto"
    ):
        parameters[..., -1] -= parameters[..., -1].mean(axis=-1, keepdims=True)
    if description.schema is None:
        return parameters, description
    lines = parameters.reshape(-1, description.p + 1)
    lines, description = finish_model(lines, description, problem.moments.mean, problem.penalty, options)
    return lines.reshape(parameters.shape), description


def build_result(outcome: Outcome, options: Options, settings: Settings) -> FitResult:
    problem, solver = outcome.problem, outcome.solver
    rank = None
    if isinstance(solver, Direct) and solver.solution and problem.penalty.is_absent:
        rank = solver.solution.rank
    parameters, description = settle_open_shifts(solver.parameters(), problem, options)
    return FitResult(
        parameters=parameters,
        description=description,
        families=problem.families,
        solver=solver.name,
        objective=sum(outcome.values),
        converged=outcome.status is Status.CONVERGED,
        n_steps=solver.steps,
        rank=rank,
        n_rows=problem.moments.count,
        n_dropped=problem.moments.dropped,
        trace=outcome.trace,
        alpha=options.alpha,
        gathered=gather(outcome, options),
        settings=settings,
        checkpoint=save_solver(solver),
    )


def build_online_result(
    parameters: Array,
    description: Description,
    families: list[Family],
    settings: Settings,
    *,
    objective: float,
    n_steps: int,
    n_rows: int,
    total_weight: float,
) -> FitResult:
    """Of a fit made a batch at a time, which has no history and no standard errors."""
    unknown = [math.nan] * description.n_targets
    return FitResult(
        parameters=parameters,
        description=description,
        families=families,
        solver="sgd",
        objective=objective,
        converged=False,
        n_steps=n_steps,
        rank=None,
        n_rows=n_rows,
        n_dropped=0,
        trace=Trace(),
        alpha=settings.get("alpha", 0.0),
        gathered=Inference(total_weight, n_rows, unknown, withheld="the fit was made a batch at a time"),
        settings=settings,
        checkpoint=[],
    )
