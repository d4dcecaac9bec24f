"""A problem through the driver to an outcome, with the one loop of fallbacks."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..data.rows import Source
from ..kernels.simd import Array
from ..linalg.moments import Moments
from ..model.families import Family
from ..model.options import Options
from ..objectives.collinearity import find_rotation
from ..objectives.glm import LinearObjective
from ..objectives.problem import Problem
from ..objectives.quadratic import make_objective
from ..objectives.rotation import Rotation
from .base import Checkpoint, SideBySide, Solver
from .build import build_solver, improve
from .driver import Run, Trace
from .lstsq import Direct
from .nuisance import estimate_nuisance
from .plan import Method, choose_method, wants_covariance
from .prepare import prepare_problem
from .saturation import Saturation, Separation
from .status import Status


@dataclass
class Outcome:
    problem: Problem  # with any nuisance parameter estimated
    solver: Solver
    trace: Trace
    status: Status
    separations: Sequence[Separation] = ()  # one for each target or class that was found to have any

    @functools.cached_property
    def values(self) -> list[float]:
        """Each target's objective."""
        return self.solver.values()

    @functools.cached_property
    def saturation(self) -> Saturation | None:
        """Where saturated rows could have misled the convergence test."""
        members = self.solver.members
        if not (self.problem.family.separation and any(member.may_be_saturated for member in members)):
            return None
        return Saturation(self.problem, np.vstack([member.most_exact.parameters() for member in members]))


@dataclass
class Attempt:
    problem: Problem
    options: Options
    start: Array | None = None  # (k, p + 1), in the user's units
    checkpoint: Sequence[Checkpoint] = ()
    trace: Trace | None = None  # of the run that this one resumes
    observe: Callable[[Outcome], object] | None = None  # called after each epoch; a true answer stops the run
    rotation: Rotation | None = None
    held_out_loss: Callable[[list[Family], Array], float] | None = None  # of the families and parameters


def solve(attempt: Attempt) -> Outcome:
    """Make the attempt and, while it has fallen short or may have, each fallback that applies. The lowest is kept."""
    outcome = _run(attempt)
    if attempt.options.tol is None or isinstance(outcome.solver, Direct):
        return outcome
    for fallback in (_without_start, _from_fit_without_outliers, _with_all_columns_rotated):
        if attempt.options.learning_rate == "auto" and (other := fallback(attempt, outcome)) is not None:
            retried = _run(other)
            if _is_better(retried, outcome):
                outcome = replace(retried, problem=replace(retried.problem, moments=attempt.problem.moments))
    return _checked_for_separation(outcome)


def _is_better(retried: Outcome, first: Outcome) -> bool:
    """One that the user's callback stopped is the run that they saw last."""
    to_beat = _value_under(retried.problem.families, first)
    if retried.status is Status.CONVERGED and first.status is not Status.CONVERGED:
        return sum(retried.values) <= to_beat * 1.001  # within the loosest of the default tolerances
    return retried.status is Status.STOPPED or sum(retried.values) <= to_beat * (1 + 1e-12)


def _value_under(families: list[Family], outcome: Outcome) -> float:
    """Each attempt estimates any nuisance parameter anew, and objectives under different ones do not compare."""
    if families == outcome.problem.families:
        return sum(outcome.values)
    problem = replace(outcome.problem, families=families)
    lines = enumerate(outcome.solver.parameters())
    return sum(LinearObjective(problem, target).as_given().exact_value(line) for target, line in lines)


def _run(attempt: Attempt) -> Outcome:
    problem, solver, has_settled = _build(attempt)
    validate = attempt.held_out_loss and functools.partial(attempt.held_out_loss, problem.families)
    run = Run(solver, attempt.options, attempt.trace, validate)
    observe = attempt.observe
    run.go(observe and (lambda trace: observe(Outcome(problem, solver, trace, solver.status))))
    status = solver.status
    if run.was_stopped and status is not Status.CONVERGED:
        status = Status.STOPPED
    elif status is Status.CONVERGED and not has_settled:
        status = Status.UNSETTLED
    return Outcome(problem, solver, run.closed_trace(), status)


def _build(attempt: Attempt) -> tuple[Problem, Solver, bool]:
    """Also returns whether every nuisance parameter has settled."""
    problem, options, saved = attempt.problem, attempt.options, attempt.checkpoint or [{}]
    shape = problem.shape
    if choose_method(shape, options, problem.moments.full) is Method.DIRECT:
        name = "newton" if options.solver == "newton" else "lstsq"
        direct = Direct(name, problem, attempt.start, saved[0], runs_on=options.tol is None)
        direct.blocks_take_covariance = shape.has_many_targets and wants_covariance(shape, options)
        return problem, direct, True
    rotation = attempt.rotation or (find_rotation(problem) if options.learning_rate == "auto" else None)
    n_targets = len(problem.families)

    def objective_of(target: int, family: Family) -> LinearObjective:
        own = rotation.problem if rotation else problem
        if family is not own.families[target]:
            own = replace(own, families=[family] * n_targets)
        return rotation.objective(own, target) if rotation else make_objective(own, target)

    solvers, families, all_settled = [], [], True
    for target, family in enumerate(problem.families):
        if family.nuisance:
            guess = family.first_guess(problem.target(target))
            objective, pilot, has_settled = estimate_nuisance(guess, functools.partial(objective_of, target), improve)
            all_settled &= has_settled
        else:
            objective, pilot = objective_of(target, family), None
        start = attempt.start if attempt.start is None or n_targets == 1 else attempt.start[target : target + 1]
        solvers.append(build_solver(objective, options, start, pilot, saved[min(target, len(saved) - 1)]))
        families.append(objective.family)
    if families != problem.families:
        problem = replace(problem, families=families)
    return problem, solvers[0] if n_targets == 1 else SideBySide(solvers), all_settled


def _is_capped(attempt: Attempt, outcome: Outcome) -> bool:
    """Whether the user's own cap or callback ended the run."""
    has_cap = bool(attempt.options.max_iter or attempt.options.max_steps)
    return outcome.status is Status.STOPPED or (outcome.status is Status.RUNNING and has_cap)


def _is_stuck(attempt: Attempt, outcome: Outcome) -> bool:
    return outcome.status is not Status.CONVERGED and not _is_capped(attempt, outcome)


def _without_start(attempt: Attempt, outcome: Outcome) -> Attempt | None:
    """A start, given or resumed, may saturate the link."""
    is_due = attempt.start is not None and _is_stuck(attempt, outcome)
    return replace(attempt, start=None, checkpoint=(), trace=None) if is_due else None


def _with_all_columns_rotated(attempt: Attempt, outcome: Outcome) -> Attempt | None:
    rotation = find_rotation(attempt.problem, thoroughly=True) if _is_stuck(attempt, outcome) else None
    return replace(attempt, start=None, checkpoint=(), trace=None, rotation=rotation) if rotation else None


def _from_fit_without_outliers(attempt: Attempt, outcome: Outcome) -> Attempt | None:
    """A wild row that is fitted to perfection has no say in the optimum, but hides it and spoils the centring."""
    if _is_capped(attempt, outcome) or not outcome.saturation or not (tame := outcome.saturation.without_outliers):
        return None
    pilot = solve(Attempt(tame, replace(attempt.options, record_path=False, progress=False)))
    moments = attempt.problem.moments.recentred(tame.moments)
    problem = replace(attempt.problem, moments=moments)
    return replace(attempt, problem=problem, start=pilot.solver.parameters(), checkpoint=(), trace=None)


def _checked_for_separation(outcome: Outcome) -> Outcome:
    if outcome.status in (Status.STOPPED, Status.DIVERGED) or not outcome.saturation:
        return outcome
    separations = outcome.saturation.separations(_least_squares)
    if separations and outcome.status is not Status.RUNNING:
        return replace(outcome, status=Status.SEPARATED, separations=separations)
    if outcome.status is Status.SEPARATED and outcome.saturation.without_outliers:
        return replace(outcome, status=Status.CONVERGED)  # a wild row on the wrong side holds a coefficient near zero
    return outcome


def _least_squares(source: Source, has_intercept: bool) -> tuple[Array, Moments]:
    options = Options(fit_intercept=has_intercept, max_iter=500, progress=False)
    problem = prepare_problem(source, options)
    return _run(Attempt(problem, options)).solver.parameters(), problem.moments
