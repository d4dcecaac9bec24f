"""`minimize`: the same solvers on any smooth function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..data.inputs import real_array
from ..errors import DivergenceError, warn
from ..kernels.normal_equations import EPSILON
from ..kernels.passes import GRADIENT
from ..kernels.simd import Array
from ..limits import require_memory
from ..model.options import parse_options
from ..model.penalty import Penalty
from ..objectives.base import Objective, Point
from ..results.minimum import MinimizeResult
from ..solvers.base import Solver
from ..solvers.conjugate import ConjugateGradient, SteepestDescent
from ..solvers.convergence import ConvergenceTest
from ..solvers.driver import Run, Trace
from ..solvers.gd import GradientDescent
from ..solvers.lbfgs import LBFGS
from ..solvers.newton import Newton
from ..solvers.status import Status

Function = Callable[[Array], Any]
_UNBOUNDED = "f seems to have no minimum: it keeps falling"


class _FunctionObjective(Objective):
    def __init__(self, f: Function, grad: Function | None, hess: Function | None, start: Array) -> None:
        self._f, self._grad, self._hess, self.size = f, grad, hess, len(start)
        self.shape, self.free, self.penalty = (1, self.size), np.ones(self.size), Penalty.uniform(self.size)
        self.typical = np.where(start != 0, np.minimum(np.abs(start), 1.0), 1.0)
        self.start = self.evaluate(start)
        self.null = abs(self.start.value) or 1.0

    @staticmethod
    def _call(function: Function, name: str, x: Array, shape: tuple[int, ...]) -> Array:
        try:
            with np.errstate(all="ignore"):
                values = real_array(function(x.copy()), f"what {name} returns")
        except OverflowError:
            return np.full(shape, np.inf)
        if values.size != math.prod(shape):
            raise ValueError(
                f"{name} must return {f'shape {shape}' if shape else 'one number'}, not shape {values.shape}"
            )
        return values.astype(float).reshape(shape)

    def value(self, x: Array) -> float:
        return float(self._call(self._f, "f", x, ()))

    def _gradient(self, x: Array) -> Array:
        if self._grad is not None:
            return self._call(self._grad, "grad", x, x.shape)
        return self._differences(self.value, x, EPSILON ** (1 / 3))

    @np.errstate(all="ignore")
    def _differences(self, function: Function, x: Array, share: float) -> Array:
        """Central differences, with shorter steps where the first leave f's domain."""
        slopes = []
        for j, step in enumerate(share * np.maximum(np.abs(x), self.typical)):
            for shrink in (1.0, 1e-3, 1e-6):
                above, below = x.copy(), x.copy()
                above[j], below[j] = x[j] + shrink * step, x[j] - shrink * step
                if np.isfinite(slope := (function(above) - function(below)) / (above[j] - below[j])).all():
                    break
            slopes.append(slope)
        return np.array(slopes)

    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        value = self.value(theta)
        return Point(theta, value, self._gradient(theta) if math.isfinite(value) else np.full(self.size, np.nan), order)

    def hessian(self, point: Point) -> Array:
        if self._hess is not None:
            return self._call(self._hess, "hess", point.theta, (self.size, self.size))
        matrix = self._differences(self._gradient, point.theta, EPSILON ** (1 / 4 if self._grad is None else 1 / 3))
        return (matrix + matrix.T) / 2

    def is_saddle(self, x: Array) -> bool:
        """Whether f falls on both sides along its most concave direction."""
        reach = np.maximum(np.abs(x), self.typical)
        matrix = self.hessian(Point(x, 0.0, x)) * reach * reach[:, None]
        if not np.isfinite(matrix).all() or (found := np.linalg.eigh(matrix))[0][0] >= -1e-6 * np.abs(matrix).max():
            return False
        here, step = self.value(x), 1e-2 * reach * found[1][:, 0]
        return max(self.value(x + step), self.value(x - step)) < here - self.noise(here)

    def noise(self, value: float) -> float:
        return 1e-14 * abs(value)


class _GradientTest(ConvergenceTest):
    """Stops on the gradient's norm; "auto" asks for 1e-8, or less if it began small."""

    objective: _FunctionObjective
    is_unbounded = False

    def __init__(self, objective: _FunctionObjective, tol: Any) -> None:
        self._is_auto, self._unit = isinstance(tol, str), min(1.0, float(np.linalg.norm(objective.start.gradient)))
        super().__init__(objective, 1e-8 * self._unit if self._is_auto else tol)

    def verdict(self, point: Point, gap: float, step: Array, trusted: bool, stalled: bool = False) -> Status:
        if self._accepts(point, gap, step, trusted, stalled):
            return Status.CONVERGED
        return Status.STALLED if stalled and self.tol is not None else Status.RUNNING

    def _accepts(self, point: Point, gap: float, step: Array, trusted: bool, stalled: bool = False) -> bool:
        with np.errstate(all="ignore"):
            norm = float(np.linalg.norm(point.gradient))
        self.is_unbounded = point.value < -1e30 * max(self.objective.null, 1.0)
        if self.tol is None or self.is_unbounded:
            return self.is_unbounded
        if stalled and self._is_auto:  # rounding, in f or in its differences, has the last word
            reach = np.maximum(np.abs(point.theta), self.objective.typical)
            if norm <= 1e-6 * self._unit or np.abs(point.gradient * reach).max() <= 1e-6 * abs(point.value):
                norm = 0.0
        if not norm <= self.tol:
            return False
        if (length := float(np.linalg.norm(point.gradient))) > 0:  # a slope may also fade on the way to infinity
            away = -point.gradient / length * max(1.0, float(np.linalg.norm(point.theta)))
            near, far, farthest = (self.objective.value(point.theta + share * away) for share in (0.01, 1.0, 100.0))
            self.is_unbounded = farthest <= far <= near < point.value and self._is_auto
        return True

    def is_worth_a_test(self, before: float, after: float) -> bool:
        return True

    def epochs_between_tests(self, epochs: int) -> int:
        return 1


def minimize(
    f: Function, x0: Any, *, grad: Function | None = None, hess: Function | None = None, solver: str = "auto",
    learning_rate: Any = "auto", max_iter: int | None = None, tol: Any = "auto", record_path: bool = False,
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
    max_iter : int, optional
    tol : "auto", float or None
        Stop once the gradient's norm is at most this.
    record_path : bool

    Returns
    -------
    MinimizeResult
        With `x`, `objective`, `converged`, `status`, `n_iter`, `history` and `path`.
    """
    if solver not in ("auto", "gd", "newton", "lbfgs"):
        raise ValueError(f"solver must be one of 'auto', 'gd', 'newton', 'lbfgs', not {solver!r}")
    for name, function in (("f", f), ("grad", grad), ("hess", hess)):
        if not callable(function) and (function is not None or name == "f"):
            raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    given = {
        "solver": solver,
        "learning_rate": learning_rate,
        "max_iter": max_iter,
        "tol": tol,
        "record_path": record_path,
    }
    options = parse_options(given)[0]
    method = options.solver if options.solver != "auto" else "lbfgs" if hess is None else "newton"
    if hess is not None and method != "newton":
        raise ValueError(f"solver={method!r} cannot use hess; leave it out, or use solver='newton'")
    start = np.atleast_1d(real_array(x0, "x0")).astype(float)
    if start.ndim != 1 or not len(start) or not np.isfinite(start).all():
        raise ValueError(f"x0 must be a 1-D array of finite numbers, not {start!r:.60}")
    if method == "newton":
        require_memory(5 * len(start) ** 2, f"Newton's method on {len(start):,} parameters", "use solver='lbfgs'")

    objective = _FunctionObjective(f, grad, hess, start)
    if not (math.isfinite(objective.start.value) and np.isfinite(objective.start.gradient).all()):
        warn(status := "f or its gradient is not finite (NaN or infinite) at x0")
        return MinimizeResult(
            start,
            objective.start.value,
            False,
            status,
            method,
            Trace(path=[start[None]] if record_path else None),
            f,
        )
    convergence = _GradientTest(objective, tol)
    if options.has_numeric_rate:
        runner: Solver = GradientDescent(objective, convergence, options, start[None], {})
    else:
        kind = {
            "newton": Newton,
            "lbfgs": LBFGS,
            "gd": ConjugateGradient if learning_rate == "auto" else SteepestDescent,
        }[method]
        runner = kind(objective, convergence, start, {})
    run = Run(runner, options)
    run.go()
    x, converged = runner.parameters()[0], runner.status is Status.CONVERGED and not convergence.is_unbounded
    status = "converged" if converged else _UNBOUNDED if convergence.is_unbounded else _shortfall(runner, objective, x)
    if converged and (method == "newton" or len(x) <= 20) and objective.is_saddle(x):
        converged, status = (
            False,
            "the gradient vanishes at a saddle or a maximum, which is no minimum; start elsewhere",
        )
    result = MinimizeResult(x, objective.value(x), converged, status, method, run.closed_trace(), f)
    if runner.status is Status.DIVERGED:
        result.status = (
            f"f blew up or became NaN at learning_rate={learning_rate:g}; try {learning_rate / 10:g}, or 'line_search'"
        )
        raise DivergenceError(result.status, result, learning_rate / 10)
    if not converged and (tol is not None or convergence.is_unbounded):
        warn(f"{method} did not converge: {status}")
    return result


def _shortfall(runner: Solver, objective: _FunctionObjective, x: Array) -> str:
    if not runner.is_finished:
        return f"the budget ran out after {runner.epochs:,} iterations; raise max_iter, or check that f has a minimum"
    downhill = x - 1e-6 * np.sign(objective.evaluate(x).gradient) * np.maximum(np.abs(x), 1.0)
    if not math.isfinite(objective.evaluate(downhill).gradient.sum()):
        return "f or its gradient is not finite (NaN or infinite) just downhill of the last point"
    return "no step lowers f, though its gradient is not small; check that f is smooth and that grad is its gradient"
