"""`fit_path`, and `fit` with ``alpha="cv"``."""

import functools
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import real_array
from ..data.rows import Source
from ..errors import warn
from ..kernels.simd import Array
from ..linalg.path_passes import summed_losses
from ..model.options import FIELDS, Options, Settings, is_default, parse_options
from ..model.options.descent import DescentOptions
from ..model.options.fields import is_whole
from ..model.options.run import RunOptions
from ..objectives.problem import Problem
from ..results.build import build_result, settle_open_shifts
from ..results.fit_result import FitResult
from ..results.path import PathResult
from ..solvers.base import Solver
from ..solvers.driver import Trace
from ..solvers.folds import DEFAULT_COUNT
from ..solvers.path import at_alpha, chooses_method
from ..solvers.path_search import Found, search_path
from ..solvers.prepare import prepare_problem
from ..solvers.solve import Outcome
from ..solvers.status import Status
from .fit import Complain, fit_problem, make_source

DEFAULT_ALPHAS = 100
_MOST_ALPHAS = 100_000
_OF_EVERY_RUN = {"n_jobs", "progress", "random_state"}
_OF_ONE_RUN = (
    "resume",
    "coef_init",
    "intercept_init",
    "callback",
    "record_path",
    "validation",
    "cov_type",
    "dispersion",
)


def fit_path(X: Any, y: ArrayLike, alphas: int | ArrayLike = DEFAULT_ALPHAS, **options: Any) -> PathResult:
    """Fit a linear model at each of many strengths of the penalty (Friedman, Hastie and Tibshirani, 2010).

    The data is checked and encoded once, and each point is as accurate as `fit` at its alpha.

    Parameters
    ----------
    X, y
        As for `fit`.
    alphas : int or array-like
        The values, or how many. A number of them is log-spaced down from the least alpha that zeroes every penalised
        coefficient or, for ridge, over the range in which the fit changes. With `cv` more are added at an end where
        the best may lie beyond it.
    **options
        As for `fit`, but `l1_ratio` defaults to 1, and `cv` adds the held-out loss at each alpha. Those that steer a
        single run, such as `callback` and `coef_init`, are refused.

    Returns
    -------
    PathResult

    Warns
    -----
    ConvergenceWarning
        If some point is short of `tol`, or has no optimum.
    """
    if "alpha" in options:
        raise TypeError("fit_path takes alphas, a number of them or their values; for one alpha, use fit")
    for name in _OF_ONE_RUN:
        if options.get(name) is not None and not is_default(name, options[name]):
            raise ValueError(f"fit_path cannot honour {name}; use fit at one alpha")
    grid = _read_alphas(alphas)
    checked, settings = parse_options({"l1_ratio": 1.0} | options | {"alpha": "cv"})
    found = search_path(make_source(X, y, checked), checked, grid)
    path = _build_path(found, checked, settings, warn)
    points = found.curve.points
    path.refit = functools.partial(_refit, found.problem, checked, settings, points.parameters, points.losses)
    return path


def fit_cross_validated(source: Source, options: Options, settings: Settings, complain: Complain) -> FitResult:
    """Alpha is chosen among optima. The solver that the options name, and its limits, apply to the final fit."""
    searching = _for_search(options)
    found = search_path(source, searching, DEFAULT_ALPHAS)
    path = _build_path(found, searching, settings, complain)
    problem, best = found.problem, found.curve.best
    alpha = float(path.alphas[best])
    final, settings = replace(options, alpha=alpha, cv=None), settings | {"alpha": alpha}
    steers_run = any(not is_default(name, getattr(options, name)) for name in (*_OF_ONE_RUN, "tol"))
    if chooses_method(options) and problem.family.is_smooth and path.converged[best] and not steers_run:
        result = _result_at(problem, final, settings, path.parameters[best], path.losses[best])
    elif problem.source.repeatable:
        posed = replace(prepare_problem(problem.source, final), families=problem.families)
        result = fit_problem(posed, final, settings, complain)
    else:
        result = fit_problem(at_alpha(problem, alpha), final, settings, complain)
    result.cv = path.summary()
    return result


def _for_search(options: Options) -> Options:
    names = {field.name for group in (RunOptions, DescentOptions) for field in fields(group)}
    defaults: Settings = {name: FIELDS[name].default for name in names - _OF_EVERY_RUN}
    searching = replace(options, **defaults)
    searching.cv = DEFAULT_COUNT if options.cv is None else options.cv
    return searching


def _read_alphas(alphas: int | ArrayLike) -> int | Array:
    if is_whole(alphas):
        if not 1 <= alphas <= _MOST_ALPHAS:  # type: ignore[operator]
            raise ValueError(f"the number of alphas must be from 1 to {_MOST_ALPHAS:,}, not {alphas!r}")
        return int(alphas)  # type: ignore[arg-type]
    values = real_array(alphas, "alphas").astype(float)
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"alphas must be a count, or a list of finite numbers, zero or more, not {alphas!r:.60}")
    return np.unique(values)[::-1].copy()


class _Solved(Solver):
    """A point of a path, in the shape that a result is built from."""

    method = "path"
    epochs = steps = 1

    def __init__(self, name: str, parameters: Array, values: Array) -> None:
        self.name = name
        self._parameters = parameters
        self._values = values

    def parameters(self) -> Array:
        return self._parameters.copy()

    def values(self) -> list[float]:
        return self._values.tolist()


def _solver_name(problem: Problem, options: Options) -> str:
    if options.solver != "auto" or not problem.family.is_smooth:  # the method may differ from one alpha to the next
        return options.solver
    return "lstsq" if problem.family.is_quadratic and not options.has_kinks else "newton"


def _result_at(problem: Problem, options: Options, settings: Settings, parameters: Array, losses: Array) -> FitResult:
    """Of an optimum that is at hand, as a run of one epoch."""
    problem = at_alpha(problem, options.alpha)
    values = losses + problem.penalty.values(parameters[:, :-1]).reshape(len(losses), -1).sum(axis=1)
    solver = _Solved(_solver_name(problem, options), parameters, values)
    trace = Trace()
    trace.add(1, 1, [values.sum()])
    return build_result(Outcome(problem, solver, trace, Status.CONVERGED), options, settings)


def _build_path(found: Found, options: Options, settings: Settings, complain: Complain) -> PathResult:
    problem, curve = found
    parameters, losses, converged = curve.points
    parameters = settle_open_shifts(parameters, problem, options)[0]
    objectives = losses.sum(axis=1) + curve.alphas * problem.penalty.values(parameters[..., :-1]).sum(axis=1)
    alpha = float(curve.alphas[0]) or 1.0  # any other point is a changed copy, of a fit that must count as penalised
    first = _result_at(problem, replace(options, alpha=alpha, cv=None), settings, parameters[0], losses[0])
    first.trace = Trace()
    if not converged.all() and options.tol is not None:
        complain(_shortfall(curve.alphas, converged, problem))
    cv_loss, cv_std_err = (curve.loss, curve.std_err) if len(curve.fold_weights) else (None, None)
    return PathResult(curve.alphas, parameters, objectives, losses, converged, cv_loss, cv_std_err, first)


def _shortfall(alphas: Array, converged: Array, problem: Problem) -> str:
    missed = alphas[~converged]
    message = (
        f"the path did not converge at {len(missed):,} of its {len(alphas):,} alphas, from {missed[0]:.4g} to "
        f"{missed[-1]:.4g}; its summary marks them, and fit at one of them says why"
    )
    if problem.family.separation and (problem.penalty.unpenalised.any() or not missed[-1]):
        message += "; columns with no penalty may separate the rows"
    return message


def _refit(
    problem: Problem, options: Options, settings: Settings, parameters: Array, losses: Array, alpha: float, near: int
) -> FitResult:
    """The rows are the user's own and not a copy, so the loss of a known point is checked first."""
    now = problem.source.reduce(summed_losses, problem.families, parameters[near : near + 1]) / problem.moments.total
    if not np.allclose(now, losses[near], rtol=1e-6, atol=1e-9 * losses[0].max()):
        raise ValueError("X or y has changed since the path was fitted; use one of its alphas, or fit(X, y, alpha=...)")
    start = parameters[near]
    options = replace(options, alpha=alpha, cv=None, coef_init=start[:, :-1], intercept_init=start[:, -1])
    return fit_problem(at_alpha(problem, alpha), options, settings | {"alpha": alpha})
