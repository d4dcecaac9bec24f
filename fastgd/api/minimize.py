"""`minimize`: the same solvers on any smooth function."""

import math
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import real_array
from ..errors import DivergenceError, warn
from ..kernels.simd import Array
from ..limits import require_memory
from ..model.options import Options, parse_options
from ..model.options.run import Tolerance
from ..objectives.base import Point
from ..objectives.function import Function, FunctionObjective
from ..results.minimum import MinimizeResult
from ..solvers.base import Solver
from ..solvers.conjugate import ConjugateGradient, SteepestDescent
from ..solvers.convergence import ConvergenceTest
from ..solvers.driver import Run, Trace
from ..solvers.gd import GradientDescent
from ..solvers.lbfgs import LBFGS
from ..solvers.newton import Newton
from ..solvers.status import Status

_CONVERGED = "converged"
_UNBOUNDED = "f seems to have no minimum: it keeps falling"
_MOST_RESCALINGS = 10


class _GradientTest(ConvergenceTest):
    """Stops on the gradient's norm; "auto" asks for 1e-8, or less if it began small."""

    objective: FunctionObjective
    is_unbounded = False

    def __init__(self, objective: FunctionObjective, tol: Tolerance) -> None:
        self._is_auto = isinstance(tol, str)
        self._unit = min(1.0, float(np.linalg.norm(objective.start.gradient)))
        super().__init__(objective, 1e-8 * self._unit if isinstance(tol, str) else tol)

    @np.errstate(all="ignore")
    def verdict(self, point: Point, gap: float, step: Array, trusted: bool, stalled: bool = False) -> Status:
        self.is_unbounded = point.value < -1e30 * max(self.objective.null, 1.0)
        if self.is_unbounded:
            return Status.STALLED
        if self.tol is None:
            return Status.RUNNING
        norm = float(np.linalg.norm(point.gradient))
        if not (norm <= self.tol or (stalled and self._is_auto and self._is_rounding(point, norm))):
            return Status.STALLED if stalled else Status.RUNNING
        if norm > 0 and self._is_auto:  # a slope may also fade on the way to infinity
            away = -point.gradient / norm * max(1.0, float(np.linalg.norm(point.theta)))
            ahead = (self.objective.exact_value(point.theta + share * away) for share in (0.01, 1, 1e2, 1e6, 1e30))
            near = next(ahead)
            self.is_unbounded = near < point.value and all(b <= a for a, b in pairwise(chain([near], ahead)))
        return Status.CONVERGED

    def _is_rounding(self, point: Point, norm: float) -> bool:
        """In f or in its differences."""
        change = np.abs(point.gradient * self.objective.reach(point.theta)).max()
        return bool(norm <= 1e-6 * self._unit or change <= 1e-6 * abs(point.value))

    def is_worth_a_test(self, before: float, after: float) -> bool:
        return True

    def epochs_between_tests(self, epochs: int) -> int:
        return 1


def minimize(
    f: Function, x0: ArrayLike, *, grad: Function | None = None, hess: Function | None = None, solver: str = "auto",
    learning_rate: float | str = "auto", optimizer: str = "plain", momentum: float = 0.0, decay: float = 0.0,
    max_iter: int | None = None, tol: Tolerance = "auto", record_path: bool = False,
) -> MinimizeResult:  # fmt: skip
    """Minimise a smooth function of a vector.

    Parameters
    ----------
    f, grad, hess : callable
        Of a 1-D array. Derivatives that are not given are taken by central differences.
    x0 : array-like
        The start.
    solver : {"auto", "gd", "newton", "lbfgs"}
        "auto" is "gd" given a `learning_rate`, "newton" given `hess`, and otherwise "lbfgs".
    learning_rate : "auto", "line_search" or float
        For "gd": conjugate momentum, exact steepest descent, or a fixed rate.
    optimizer, momentum, decay
        As in `fit`; they need a numeric `learning_rate`.
    max_iter : int, optional
    tol : "auto", float or None
        Stop once the gradient's norm is at most this. "auto" also makes sure that f rises along each variable.
    record_path : bool

    Returns
    -------
    MinimizeResult
        With `x`, `objective`, `converged`, `status`, `n_iter`, `history` and `path`.
    """
    given = {"learning_rate": learning_rate, "max_iter": max_iter, "tol": tol, "record_path": record_path}
    given |= {"optimizer": optimizer, "momentum": momentum, "decay": decay}
    options = _read_options(f, grad, hess, solver, given)
    start = np.atleast_1d(real_array(x0, "x0")).astype(float)
    if start.ndim != 1 or not len(start) or not np.isfinite(start).all():
        raise ValueError(f"x0 must be a 1-D array of finite numbers, not {start!r:.60}")
    if options.solver == "newton":
        require_memory(5 * len(start) ** 2, f"Newton's method on {len(start):,} parameters", "use solver='lbfgs'")

    objective = FunctionObjective(f, grad, hess, start, np.ones(len(start)))
    if not (math.isfinite(objective.start.value) and np.isfinite(objective.start.gradient).all()):
        warn(status := "f or its gradient is not finite (NaN or infinite) at x0")
        trace = Trace(path=[start[None]] if record_path else None)
        return MinimizeResult(start, objective.start.value, False, status, options.solver, trace, f)
    runner, trace, status = _descend(objective, options, trusts_gradient=grad is not None)
    x = runner.parameters()[0]
    result = MinimizeResult(x, objective.exact_value(x), status == _CONVERGED, status, options.solver, trace, f)
    if runner.status is Status.DIVERGED:
        rate = float(learning_rate)
        result.status = f"f blew up or became NaN at learning_rate={rate:g}; try {rate / 10:g}, or 'line_search'"
        raise DivergenceError(result.status, result, rate / 10)
    if not result.converged and (tol is not None or status == _UNBOUNDED):
        warn(f"{options.solver} did not converge: {status}")
    return result


def _read_options(f: object, grad: object, hess: object, solver: str, given: dict[str, Any]) -> Options:
    if solver not in ("auto", "gd", "newton", "lbfgs"):
        raise ValueError(f"solver must be one of 'auto', 'gd', 'newton', 'lbfgs', not {solver!r}")
    for name, function in (("f", f), ("grad", grad), ("hess", hess)):
        if not callable(function) and (function is not None or name == "f"):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    options = parse_options(given | {"solver": solver})[0]
    if options.solver == "auto":
        options.solver = "lbfgs" if hess is None else "newton"
    if hess is not None and options.solver != "newton":
        raise ValueError(f"solver={options.solver!r} cannot use hess; leave it out, or use solver='newton'")
    return options


def _solver(objective: FunctionObjective, test: _GradientTest, options: Options, done: int) -> Solver:
    start, counts = objective.start.theta, {"epochs": done, "steps": done}
    if options.has_numeric_rate:
        return GradientDescent(objective, test, options, start[None], counts)
    by_gradient = ConjugateGradient if options.learning_rate == "auto" else SteepestDescent
    return {"newton": Newton, "lbfgs": LBFGS, "gd": by_gradient}[options.solver](objective, test, start, counts)


def _descend(objective: FunctionObjective, options: Options, trusts_gradient: bool) -> tuple[Solver, Trace, str]:
    """Where f still falls along some variables, a tuning-free run goes on with those in better units."""
    origin, budget, trace = objective.start.theta, options.max_iter, None
    for _ in range(_MOST_RESCALINGS):
        test = _GradientTest(objective, options.tol)
        runner = _solver(objective, test, options, trace.n_iter if trace else 0)
        run = Run(runner, options, trace)
        run.go()
        trace, theta = run.closed_trace(), objective.from_user(runner.parameters())
        status = _UNBOUNDED if test.is_unbounded else _status(runner, objective, theta, options)
        may_be_units = status == _CONVERGED or (runner.status is Status.STALLED and not test.is_unbounded)
        if options.tol != "auto" or not may_be_units:
            break
        probes = objective.probe(theta)
        steps = np.zeros(len(theta))
        steps[list(probes)] = [probe.step for probe in probes.values()]
        if not steps.any():
            size = np.maximum(np.maximum(np.abs(theta), np.abs(theta - origin / objective.scale)), 1 / objective.scale)
            hidden = [j for j, probe in probes.items() if probe.blind >= 1e-3 * size[j] and not trusts_gradient]
            if hidden and status == _CONVERGED:
                status = (
                    f"f's rounding hides where its minimum is in x[{hidden[0]}]; take out any constant, or pass grad"
                )
            break
        if status == _CONVERGED:
            status = f"f still falls along x[{np.flatnonzero(steps)[0]}], though its gradient is small; rescale it"
        if options.learning_rate != "auto" or (budget and trace.n_iter >= budget):
            break
        options.max_iter = budget and budget - trace.n_iter
        objective = objective.rescaled(runner.parameters()[0], objective.scale * np.where(steps, np.abs(steps), 1.0))
    assert trace is not None
    return runner, trace, status


def _status(runner: Solver, objective: FunctionObjective, theta: Array, options: Options) -> str:
    if runner.status is Status.CONVERGED:
        if (options.solver == "newton" or len(theta) <= 20) and objective.is_saddle(theta):
            return "the gradient vanishes at a saddle or a maximum, which is no minimum; start elsewhere"
        return _CONVERGED
    if not runner.is_finished:
        return f"the budget ran out after {runner.epochs:,} iterations; raise max_iter, or check that f has a minimum"
    downhill = theta - 1e-6 * np.sign(objective.evaluate(theta).gradient) * np.maximum(np.abs(theta), 1.0)
    if not math.isfinite(objective.evaluate(downhill).gradient.sum()):
        return "f or its gradient is not finite (NaN or infinite) just downhill of the last point"
    return "no step lowers f, though its gradient is not small; check that f is smooth and that grad is its gradient"
