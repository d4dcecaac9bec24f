"""From a plan's method to a solver that is ready to run."""

import hashlib
import math
from dataclasses import replace

import numpy as np

from .. import tuning
from ..kernels.passes import HESSIAN
from ..kernels.simd import Array
from ..model.options import Options
from ..objectives.glm import LinearObjective
from ..objectives.problem import Problem
from ..objectives.quadratic import QuadraticObjective
from .base import Checkpoint, Solver
from .conjugate import ConjugateGradient, SteepestDescent
from .convergence import ConvergenceTest, Iterative
from .lbfgs import LBFGS
from .lstsq import Direct
from .newton import Newton
from .plan import Method, choose_method, fastest_iterative
from .working_set import WorkingSet
lazy from .gd import GradientDescent
lazy from .nonsmooth import nonsmooth_solver
lazy from .sgd import StochasticDescent
lazy from .svrg import VarianceReduced

_TOLERANCES = {Method.SGD: 0.01, Method.SVRG: 0.01, Method.LBFGS: 1e-7, Method.WORKING_SET: 1e-7}  # or else 1e-8
_SECOND_ORDER = {Method.NEWTON: Newton, Method.LBFGS: LBFGS, Method.WORKING_SET: WorkingSet}


def build_solver(
    objective: LinearObjective, options: Options, start: Array | None, pilot: Array | None, saved: Checkpoint
) -> Solver:
    """For one target. `start` is in the user's units, and `pilot`, a rough fit at hand, in the objective's."""
    if not objective.family.is_smooth and options.learning_rate == "auto":
        return nonsmooth_solver(objective, options, start, saved)
    method = choose_method(objective.problem.shape, options, objective.problem.moments.full)
    method = Method.NEWTON if method is Method.DIRECT else method  # rotation has made the columns few
    if "problem" in saved and saved["problem"] != _fingerprint(objective):
        saved = {name: saved[name] for name in ("epochs", "steps", "seed") if name in saved}
    test = _convergence_test(objective, method, options)
    if options.learning_rate != "auto":
        start = np.zeros(objective.shape) if start is None else start
        if method is Method.STEEPEST_DESCENT:
            return SteepestDescent(objective.as_given(), test, start.ravel(), saved)
        return (StochasticDescent if method is Method.SGD else GradientDescent)(objective, test, options, start, saved)
    if start is not None:
        theta = objective.start_at(start)
    else:
        theta = pilot if pilot is not None and options.solver == "auto" else objective.null_model()
    if method is Method.SVRG:
        return VarianceReduced(objective, test, options, theta, saved)
    return _SECOND_ORDER.get(method, ConjugateGradient)(objective, test, theta, saved)


def _has_hessian(objective: LinearObjective) -> bool:
    return objective.cost(HESSIAN) < (tuning.UNASKED_HESSIAN_COST if objective.problem.source.in_memory else math.inf)


def _convergence_test(objective: LinearObjective, method: Method, options: Options) -> ConvergenceTest:
    tol = _TOLERANCES.get(method, 1e-8) if isinstance(options.tol, str) else options.tol
    if method in (Method.NEWTON, Method.WORKING_SET) or (method is Method.LBFGS and not _has_hessian(objective)):
        return ConvergenceTest(objective, tol)

    def run_reference(theta: Array) -> Solver:
        problem = objective.problem
        best = choose_method(problem.shape, replace(options, solver="auto"), problem.moments.full)
        if best is Method.DIRECT and problem.moments.full:
            return Direct("lstsq", problem, None, {}, runs_on=False).finish()
        close_enough = min(max(1e-3 * (tol or 0.0), 1e-7), 1e-5)
        return _unconfirmed(objective, _has_hessian(objective), close_enough, objective.balanced(theta)).finish()

    return ConvergenceTest(objective, tol, run_reference)


def _unconfirmed(objective: LinearObjective, by_newton: bool, tol: float, theta: Array) -> Solver:
    by_newton = by_newton or isinstance(objective, QuadraticObjective)
    method = Method.NEWTON if by_newton else fastest_iterative(objective.problem.shape, objective.penalty.has_kinks)
    return _SECOND_ORDER[method](objective, ConvergenceTest(objective, tol), theta, {})


def improve(objective: LinearObjective, theta: Array, tol: float = 1e-3) -> Array:
    """A few steps of the fit."""
    solver = _unconfirmed(objective, objective.cost(HESSIAN) < tuning.PILOT_NEWTON_COST, tol, theta)
    assert isinstance(solver, Newton | LBFGS | WorkingSet)
    solver.finish(15 if isinstance(solver, LBFGS) else 2)
    return solver.point.theta


def save_solver(solver: Solver) -> list[Checkpoint]:
    """A checkpoint for each target."""
    checkpoints = [member.save() for member in solver.members]
    for member, saved in zip(solver.members, checkpoints):
        if "point" in saved:
            assert isinstance(member, Iterative) and isinstance(member.convergence.objective, LinearObjective)
            saved["problem"] = _fingerprint(member.convergence.objective)
    return checkpoints


def _fingerprint(objective: LinearObjective) -> str:
    """Identifies the function and its coordinates: what a solver has learnt holds only for the same.

    Saved models hold these digests, so what goes into one for a plain penalty must not change.
    """
    problem: Problem = objective.problem
    penalty, p = problem.penalty, objective.p
    strengths = (float(values[0]) if p else 0.0 for values in (penalty.l1, penalty.l2))
    parameter = float(next(iter(objective.family.parameters.values()), None) or 0.0)
    settings = problem.moments.total, *strengths, parameter, objective.family.name
    variance = np.append(problem.moments.variance[:p], problem.target(objective.target).variance)
    arrays = [objective.shift, variance]
    if penalty.has_bounds or penalty.ridge is None or np.ptp(penalty.l1 if p else 0.0):
        arrays += [penalty.l1, penalty.l2, penalty.lower, penalty.upper]
    return hashlib.sha1(repr(settings).encode() + b"".join(array.tobytes() for array in arrays)).hexdigest()
