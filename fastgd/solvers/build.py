"""From the options and the data's shape to a solver. docs/solvers.md has the crossovers as a table."""

import hashlib
import math
from dataclasses import replace

import numpy as np

from ..data.rows import Rows, Source
from ..errors import fits_in_memory, require_memory
from ..kernels.passes import HESSIAN
from ..kernels.simd import Array
from ..linalg.loss_sums import LARGEST_HESSIAN, second_order_cost
from ..linalg.moments import Moments, take_moments
from ..model.options import Options
from ..objectives.collinearity import ALL_CHECKED, checks_all, rotate_collinear
from ..objectives.glm import LinearObjective, QuadraticObjective, typical_curvature
from ..objectives.rotation import Rotation
from ..objectives.row_space import into_row_space
from .base import Saved, SideBySide, Solver
from .conjugate import Conjugate, Steepest
from .convergence import ConvergenceTest
from .descent import Descent
from .gd import GradientDescent
from .lbfgs import LBFGS
from .lstsq import Direct
from .newton import Newton
from .nuisance import find_threshold
from .sgd import StochasticDescent
from .svrg import VarianceReduced
from .working_set import WorkingSet

_TOLERANCES = {"sgd": 0.01, "gd": 1e-8, "newton": 1e-8, "lbfgs": 1e-7}
_FEW_COLUMNS = 128
_THOROUGH_PRODUCTS = 1e11  # a second or two of QR
_MATRIX_COPIES = 5  # p × p arrays alive at once
_INSTEAD = "use solver='lbfgs' or 'sgd', which need no such matrix"


def wants_full_moments(source: Source, options: Options) -> bool:
    """Whether the first pass should take every covariance. Refuses a named solver whose matrix cannot fit."""
    p, solver = source.description.p, options.solver
    if solver == "newton":
        size = (p + 1) * source.description.n_scores
        require_memory(_MATRIX_COPIES * size**2, f"Newton's method on {size:,} parameters", _INSTEAD)
    if options.loss != "squared_error":  # they give the first Hessian, and show whether the columns are too close
        return p <= ALL_CHECKED and options.learning_rate == "auto"
    if p <= 32 and solver != "sgd":
        return True
    if not isinstance(source, Rows):
        if solver == "lstsq" or not source.repeatable:
            require_memory(
                _MATRIX_COPIES * p**2, f"least squares on {p:,} columns", _INSTEAD + ", and a source of several passes"
            )
        return p <= LARGEST_HESSIAN or solver in ("lstsq", "newton") or not source.repeatable
    X = source.X
    cost = second_order_cost(X.n, X.entries, X.sparse, p, 1, HESSIAN)
    if solver in ("lstsq", "newton", "auto") and not options.l1 and not (X.sparse and solver == "auto"):
        is_wide = _is_wide(source)
        if solver == "lstsq":
            require_memory(_direct_floats(source), f"least squares on {X.n:,} rows and {p:,} columns", _INSTEAD)
        return not is_wide and fits_in_memory(_direct_floats(source))
    if solver == "gd":
        # Tuning-free steps depend on the route, which a resumed run must therefore share, whatever its budget.
        epochs = 200 if options.learning_rate == "auto" else min(options.max_iter or 200, options.max_steps or 200)
        return p * p <= X.entries + 10_000 and cost <= epochs
    if solver == "auto":
        return p <= _FEW_COLUMNS or (cost <= 40 and p <= X.n)
    return solver == "newton" or (cost <= 4 and not options.has_numeric_rate)


def _is_wide(rows: Rows) -> bool:
    return rows.X.p >= max(rows.X.n, _FEW_COLUMNS + 1) and not rows.X.sparse


def _direct_floats(rows: Rows) -> float:
    return 3 * rows.X.n * rows.X.p if _is_wide(rows) else _MATRIX_COPIES * rows.X.p**2


def _solves_directly(source: Source, moments: Moments, options: Options) -> bool:
    """Where a direct solve is at hand, and a rank-deficient one would not have to walk sparse rows as dense."""
    if options.loss != "squared_error" or options.l1:
        return False
    if source.description.sparse:
        return moments.full and (
            source.description.p <= _FEW_COLUMNS or options.solver == "lstsq" or moments.r_factor is not None
        )
    return moments.full or (isinstance(source, Rows) and _is_wide(source) and fits_in_memory(_direct_floats(source)))


def _objective(source: Source, moments: Moments, options: Options, target: int, delta: float) -> LinearObjective:
    kind = QuadraticObjective if moments.full and options.loss == "squared_error" else LinearObjective
    return kind(source, moments, options, target, delta)


def find_rotation(source: Source, moments: Moments, options: Options, thoroughly: bool = False) -> Rotation | None:
    """Looking `thoroughly`, at every one of many columns, is for a fit that has fallen short."""
    if options.l1 or options.learning_rate != "auto" or not source.repeatable:
        return None
    n, p, intercept = moments.count, source.description.p, bool(options.fit_intercept)
    ridge = options.l2 / typical_curvature(options.loss, moments.mean[p:])
    if thoroughly:
        is_worth_it = not checks_all(source, moments) and p < n and n * p * p < _THOROUGH_PRODUCTS
        return rotate_collinear(source, moments, intercept, ridge, thoroughly=True) if is_worth_it else None
    if isinstance(source, Rows) and ridge and not moments.full:
        return into_row_space(source, moments, intercept, ridge) or rotate_collinear(source, moments, intercept, ridge)
    return rotate_collinear(source, moments, intercept, ridge)


def _has_hessian(objective: LinearObjective) -> bool:
    return objective.cost(HESSIAN) < (60 if isinstance(objective.source, Rows) else math.inf)


def _automatic_method(objective: LinearObjective) -> str:
    """Newton where a Hessian costs little more than a gradient, or where every pass is dear."""
    cost = objective.cost(HESSIAN)
    if isinstance(objective, QuadraticObjective) or cost <= (6 if objective.l1 else 1.5):
        return "newton"
    return "newton" if cost < math.inf and not isinstance(objective.source, Rows) else "lbfgs"


def _finish(solver: Solver, epochs: int | None = None) -> Solver:
    while not solver.finished and solver.epochs < (epochs or solver.budget):
        solver.advance(1, 1)
    return solver


def _second_order(
    objective: LinearObjective, method: str, tol: float | str | None, start: Array, saved: Saved, confirm: bool = True
) -> Descent | WorkingSet:
    is_auto, method = method == "auto", _automatic_method(objective) if method == "auto" else method
    tol = _TOLERANCES[method] if isinstance(tol, str) else tol
    if method == "newton":
        return Newton(objective, ConvergenceTest(objective, tol), start, saved)
    if is_auto and objective.l1 and isinstance(objective.source, Rows) and objective.p > _FEW_COLUMNS:

        def solve(rows: Rows, parameters: Array, rough: float, exact: float) -> Solver:
            X, is_quadratic = rows.X, objective.is_quadratic
            is_newton = second_order_cost(X.n, X.entries, X.sparse, X.p, objective.k, HESSIAN) <= 60
            full = X.p <= _FEW_COLUMNS or (is_newton and is_quadratic)
            moments = take_moments(rows, full, robustly=bool(objective.delta))
            part = _objective(rows, moments, objective.options, 0, objective.delta)
            tol = exact if full and is_quadratic else rough  # from moments, an exact answer costs no more
            method = "newton" if is_newton else "lbfgs"
            return _finish(_second_order(part, method, tol, part.from_user(parameters), {}, confirm=False))

        return WorkingSet(objective, ConvergenceTest(objective, tol), start, saved, solve)
    return LBFGS(
        objective,
        _confirmed_test(objective, tol) if confirm and _has_hessian(objective) else ConvergenceTest(objective, tol),
        start,
        saved,
    )


def _confirmed_test(objective: LinearObjective, tol: float | None) -> ConvergenceTest:
    def run_reference(theta: Array) -> Solver:
        source, moments, options = objective.source, objective.moments, replace(objective.options, tol="auto")
        if moments.full and _solves_directly(source, moments, options):
            return _finish(Direct("lstsq", source, moments, options, None, {}))
        method, theta = "newton" if _has_hessian(objective) else "auto", objective.balanced(theta)
        return _finish(
            _second_order(objective, method, min(max(1e-3 * (tol or 0.0), 1e-7), 1e-5), theta, {}, confirm=False)
        )

    return ConvergenceTest(objective, tol, run_reference)


def _fingerprint(objective: LinearObjective) -> str:
    """Identifies the function and its coordinates: what a solver has learnt holds only for the same."""
    settings = objective.moments.total, objective.l1, objective.l2, objective.delta, objective.options.loss
    return hashlib.sha1(repr(settings).encode() + objective.shift.tobytes() + objective.variance.tobytes()).hexdigest()


def save(solver: Solver) -> list[Saved]:
    """A checkpoint for each target."""
    return [
        state | {"problem": _fingerprint(member.convergence.objective)}
        if "theta" in (state := member.save())
        else state  # type: ignore[arg-type]
        for member in solver.members
    ]


def _one_target(
    objective: LinearObjective, options: Options, start: Array | None, pilot: Array | None, saved: Saved
) -> Solver:
    """`start` is in the user's units, and `pilot`, a rough fit that is already at hand, in the objective's."""
    method = options.solver
    if "problem" in saved and saved["problem"] != _fingerprint(objective):
        saved = {name: saved[name] for name in ("epochs", "steps", "key") if name in saved}
    theta = pilot if pilot is not None and method == "auto" else objective.null_model()
    if start is not None and options.learning_rate == "auto":
        theta = objective.within_reach(objective.balanced(objective.from_user(start)))
    if method not in ("gd", "sgd"):
        return _second_order(objective, method, options.tol, theta, saved)
    convergence = _confirmed_test(objective, _TOLERANCES[method] if isinstance(options.tol, str) else options.tol)
    if options.learning_rate == "auto":
        return (
            Conjugate(objective, convergence, theta, saved)
            if method == "gd"
            else VarianceReduced(objective, convergence, options, theta, saved)
        )
    start = np.zeros(objective.shape) if start is None else start
    if method == "sgd":
        return StochasticDescent(objective, convergence, options, start, saved)
    if options.has_numeric_rate or isinstance(objective, QuadraticObjective):
        return GradientDescent(objective, convergence, options, start, saved)
    return Steepest(objective.as_given(), convergence, start.ravel(), saved)


def build_solver(
    source: Source,
    moments: Moments,
    options: Options,
    start: Array | None,
    saved: list[Saved],
    deltas: list[float] | None,
    rotation: Rotation | None = None,
) -> Solver:
    """`start` is (k, p + 1) in the user's units, `saved` a checkpoint, and `deltas` Huber's thresholds if known."""
    if options.solver in ("auto", "lstsq", "newton") and _solves_directly(source, moments, options):
        return Direct(
            "newton" if options.solver == "newton" else "lstsq",
            source,
            moments,
            options,
            start,
            saved[0] if saved else {},
        )
    solvers, n_targets, rotation = [], source.description.n_targets, rotation or find_rotation(source, moments, options)
    for target in range(n_targets):
        own_start = start if start is None or n_targets == 1 else start[target : target + 1]
        delta, pilot = deltas[target] if deltas else 0.0, None
        if rotation:
            objective: LinearObjective = rotation.objective(options, target, delta)
        else:
            objective = _objective(source, moments, options, target, delta)
        if options.loss == "huber" and not deltas:
            objective, pilot = find_threshold(objective, _improve)
        own_saved = saved[min(target, len(saved) - 1)] if saved else {}
        solvers.append(_one_target(objective, options, own_start, pilot, own_saved))
    return solvers[0] if n_targets == 1 else SideBySide(solvers)


def _improve(objective: LinearObjective, theta: Array) -> Array:
    method = "newton" if objective.cost(HESSIAN) < 10 else "auto" if objective.l1 else "lbfgs"
    solver = _second_order(objective, method, 1e-3, theta, {}, confirm=False)
    _finish(solver, 15 if method == "lbfgs" else 2)
    return solver.point.theta
