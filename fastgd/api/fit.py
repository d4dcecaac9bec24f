"""Checked options and checked data, through a solver, to a result."""

import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import real_array
from ..data.inputs import conform, prepare
from ..data.parts import is_dask
from ..data.rows import Description, Source
from ..data.stream import Stream
from ..errors import warn
from ..kernels.simd import Array
from ..model.options import FIELDS, Options, Settings, parse_options
from ..objectives.problem import Problem
from ..results.build import build_result
from ..results.fit_result import FitResult
from ..solvers.base import Checkpoint
from ..solvers.driver import is_slow_and_watched
from ..solvers.prepare import prepare_problem
from ..solvers.small import solve_small
from ..solvers.solve import Attempt, Outcome, solve
from ..solvers.status import Status
lazy from ..data.partitions import Partitions
lazy from ..solvers.folds import read_folds
lazy from ..solvers.sgd import check_replay
lazy from ..solvers.validation import held_out_loss
lazy from .failures import divergence, shortfall
lazy from .occupied import fit_occupied
lazy from .path import fit_cross_validated

type Complain = Callable[[str], None]


def fit(X: Any, y: ArrayLike, **options: Any) -> FitResult:
    """Fit a linear model.

    Every solver minimises the weighted mean loss plus ``alpha * (l1_ratio * |w|₁ + (1 - l1_ratio)/2 * |w|₂²)``.

    Parameters
    ----------
    X : array-like, DataFrame, sparse matrix or Dask collection
        A row for each observation; 1-D is one column. It needs no scaling and is never modified.
    y : array-like
        1-D, or 2-D for several targets.
    {options}

    Returns
    -------
    FitResult

    Raises
    ------
    DivergenceError
        If a numeric learning rate makes the run blow up.

    Warns
    -----
    ConvergenceWarning
        If the run ends short of `tol`, or there is no optimum.
    """
    checked, settings = parse_options(options)
    return fit_source(make_source(X, y, checked), checked, settings)


def fit_stream(chunks: Any, **options: Any) -> FitResult:
    """Fit data that arrives in chunks, holding one at a time.

    Parameters
    ----------
    chunks : iterable or callable
        Yields ``(X, y)`` or ``(X, y, sample_weight)``. Squared error needs one pass. Other losses need several,
        and so a collection, or a function that returns the chunks afresh.
    **options
        As for `fit`, except ``solver="sgd"`` and `sample_weight`.
    """
    checked, settings = parse_options(options)
    if checked.solver == "sgd":
        raise ValueError(
            "solver='sgd' cannot shuffle a stream; use 'auto', 'newton', 'lbfgs' or 'gd', or an estimator's partial_fit"
        )
    progress, began = checked.progress, time.perf_counter()
    stream = Stream(chunks, checked, lambda: is_slow_and_watched(began) if progress is None else progress)
    return fit_source(stream, replace(checked, progress=False), settings)


def make_source(X: Any, y: ArrayLike, options: Options, for_estimator: bool = False) -> Source:
    """Also turns an array given as `options.sampling` into checked positions among the rows that are kept."""
    if type(X) is not np.ndarray and is_dask(X):
        return Partitions(X, y, options.sample_weight, options, for_estimator)
    earlier = options.resume and options.resume.description
    rows, kept = prepare(X, y, options.sample_weight, options, earlier and earlier.schema, for_estimator=for_estimator)
    if earlier and (earlier.n_inputs, earlier.n_targets) == (rows.description.n_inputs, rows.description.n_targets):
        rows = conform(rows, earlier)  # otherwise `read_start` says what differs
    if options.replays:
        order = check_replay(np.asarray(options.sampling), rows.X.n + rows.dropped)
        if kept is not None:
            order = np.searchsorted(kept, order[np.isin(order, kept)]).astype(np.uint32)
        options.sampling = order
    if options.cv is not None:
        options.cv = read_folds(options.cv, X, rows, kept)  # type: ignore[assignment]
    return rows


def fit_source(source: Source, options: Options, settings: Settings, complain: Complain = warn) -> FitResult:
    if options.searches_alpha:
        return fit_cross_validated(source, options, settings, complain)
    if outcome := solve_small(source, options):
        return build_result(outcome, options, settings)
    if not source.description.layout.is_dense and (result := fit_occupied(source, options, settings, complain)):
        return result
    return fit_problem(prepare_problem(source, options), options, settings, complain)


def fit_problem(
    problem: Problem,
    options: Options,
    settings: Settings,
    complain: Complain = warn,
    checkpoint: Sequence[Checkpoint] = (),
) -> FitResult:
    """The rest of a fit, once the first pass is made. A `checkpoint` goes on from a run without its history."""

    def observe(so_far: Outcome) -> object:
        return options.callback and options.callback(build_result(so_far, options, settings))

    attempt = Attempt(problem, options, read_start(problem.description, options), checkpoint)
    if options.callback:
        attempt.observe = observe
    if options.validation is not None:
        attempt.held_out_loss = held_out_loss(problem, options)
    if (earlier := options.resume) is not None:
        attempt.checkpoint = earlier.checkpoint
        attempt.trace = earlier.trace
    outcome = solve(attempt)
    result = build_result(outcome, options, settings)
    if outcome.status is Status.DIVERGED:
        raise divergence(outcome, options, result)
    if outcome.status not in (Status.CONVERGED, Status.STOPPED) and options.tol is not None:
        complain(shortfall(outcome, options))
    return result


def read_start(description: Description, options: Options) -> Array | None:
    """The starting parameters (k, p + 1) that the options ask for, if any."""
    k, p = description.n_outputs, description.p
    if (earlier := options.resume) is not None:
        if earlier.loss != options.loss or not earlier.description.matches(description):
            raise ValueError(
                "resume needs the same loss, columns, levels, targets and classes as the earlier fit, in its order, "
                "and an offset if it had one"
            )
        return earlier.parameters * np.append(np.ones(p), options.fit_intercept)
    if options.coef_init is None and options.intercept_init is None:
        return None
    start = np.zeros((k, p + 1))
    for name, place, shapes in (
        ("coef_init", start[:, :p], [(p,), (k, p)]),
        ("intercept_init", start[:, p], [(), (k,)]),
    ):
        if (given := getattr(options, name)) is not None:
            values = real_array(given, name)
            if values.shape not in shapes or not np.isfinite(values).all():
                raise ValueError(f"{name} must be finite and have shape {shapes[k > 1]}, but has shape {values.shape}")
            place[...] = values
    return start


def _show_options(function: Any) -> None:
    """In `help` and in editors."""
    Parameter = inspect.Parameter
    positional = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("X", "y")]
    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=field.default) for name, field in FIELDS.items()]
    function.__signature__ = inspect.Signature(positional + keywords, return_annotation=FitResult)
    lines = [
        f"{name} : {field.metadata['expected'] or 'array-like'}\n    {field.metadata['meaning']}"
        for name, field in FIELDS.items()
    ]
    function.__doc__ = (function.__doc__ or "").replace("{options}", "\n".join(lines))


_show_options(fit)
