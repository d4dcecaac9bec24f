"""Checked options and checked data, through the driver, to a result."""

import inspect
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.inputs import prepare, real_array
from ..data.partitions import Partitions, is_dask
from ..data.rows import Description, Rows, Source
from ..data.stream import Stream
from ..errors import MOST_CLASSES, DivergenceError, require_memory, warn
from ..kernels.losses import FAMILIES
from ..kernels.simd import Array
from ..linalg.moments import Moments, take_moments
from ..model.options import FIELDS, Options, parse_options
from ..objectives.glm import LinearObjective
from ..objectives.rotation import Rotation
from ..results.fit_result import FitResult
from ..results.inference import gather_evidence
from ..solvers import build as choose
from ..solvers.base import Solver
from ..solvers.driver import Run, Trace, is_slow_and_watched
from ..solvers.lstsq import Direct
from ..solvers.sgd import check_replay
from ..solvers.stability import stable_rate

Complain = Callable[[str], None]


def fit(X: Any, y: Any, **options: Any) -> FitResult:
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


def make_source(X: Any, y: Any, options: Options) -> Source:
    """Also turns an array given as `options.sampling` into checked positions among the rows that are kept."""
    if type(X) is not np.ndarray and is_dask(X):
        return Partitions(X, y, options.sample_weight, options)
    rows, kept = prepare(X, y, options.sample_weight, options, options.resume and options.resume.description.schema)
    if options.replays:
        order = check_replay(options.sampling, rows.X.n + rows.dropped)
        options.sampling = (
            order if kept is None else np.searchsorted(kept, order[np.isin(order, kept)]).astype(np.uint32)
        )
    return rows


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
    if checked.sample_weight is not None:
        raise ValueError("fit_stream takes weights with each chunk, as (X, y, sample_weight)")
    if checked.solver == "sgd":
        raise ValueError(
            "solver='sgd' cannot shuffle a stream; use 'auto', 'newton', 'lbfgs' or 'gd', or an estimator's partial_fit"
        )
    progress, began = checked.progress, time.perf_counter()
    stream = Stream(chunks, checked, lambda: is_slow_and_watched(began) if progress is None else progress)
    return fit_source(stream, replace(checked, progress=False), settings)


def first_pass(source: Source, options: Options) -> tuple[Source, Moments]:
    """The source in the layout that the solver needs, and its moments."""
    if options.solver == "sgd" and isinstance(source, Rows):
        source = replace(source, X=source.X.by_rows(source.n_jobs))
    full = choose.wants_full_moments(source, options)
    moments = source.reduce(take_moments, full, full and not isinstance(source, Rows), options.loss == "huber")
    description = source.description
    if description.schema and description.schema.levels and moments.count and not isinstance(source, Rows):
        schema, kept = description.schema.without_unused_levels(moments.mean)
        if schema.levels != description.schema.levels:
            source.description = replace(description, p=len(kept), schema=schema)
            moments = moments.select(kept + list(range(description.p, description.p + description.n_targets)))
    return source, moments


def fit_source(source: Source, options: Options, settings: dict[str, Any], complain: Complain = warn) -> FitResult:
    return fit_moments(*first_pass(source, options), options, settings, complain)


def fit_moments(
    source: Source,
    moments: Moments,
    options: Options,
    settings: dict[str, Any],
    complain: Complain = warn,
    rotation: Rotation | None = None,
) -> FitResult:
    """The rest of a fit, once the first pass is made.

    A tuning-free run that can go no further is made again, without the given start or on columns rotated apart.
    """
    _check_targets(source, moments, options)
    earlier, description = options.resume, source.description
    delta = options.huber_delta or (earlier and options.loss == "huber" and earlier.huber_delta)
    deltas = np.broadcast_to(delta, description.n_targets).astype(float).tolist() if delta else None
    solver = choose.build_solver(
        source,
        moments,
        options,
        read_start(description, options),
        earlier.checkpoint if earlier else [],
        deltas,
        rotation,
    )

    def result(trace: Trace) -> FitResult:
        return _result(solver, description, moments, options, settings, trace)

    run = Run(solver, options, earlier and earlier.trace)
    run.go(result)
    if solver.diverged:
        raise _divergence(solver, options, result(run.closed_trace()))
    falls_short = not solver.converged and options.tol is not None and not run.was_stopped
    if falls_short and _may_try_again(solver, options):
        if options.coef_init is not None or options.intercept_init is not None:
            return fit_moments(
                source, moments, replace(options, coef_init=None, intercept_init=None), settings, complain
            )
        if rotation is None and (rotation := choose.find_rotation(source, moments, options, thoroughly=True)):
            return fit_moments(source, moments, options, settings, complain, rotation)
    outcome = result(run.closed_trace())
    if falls_short:
        complain(_shortfall(solver, options, outcome.n_iter))
    return outcome


def _may_try_again(solver: Solver, options: Options) -> bool:
    """Not where the user's own cap ended the run, or a callback has watched it."""
    is_stuck = solver.finished or not (options.max_iter or options.max_steps)
    return is_stuck and options.learning_rate == "auto" and not (options.callback or isinstance(solver, Direct))


def _check_targets(source: Source, moments: Moments, options: Options) -> None:
    if not moments.count:
        raise ValueError("there are no rows to fit: each has a zero weight or a missing value")
    if moments.class_weights is not None:
        if source.description.classes is None:
            source.description = replace(source.description, classes=np.array(sorted(moments.class_weights)))
        classes = source.description.classes
        assert classes is not None
        if len(classes) < 2:
            raise ValueError(
                f"y has only one class ({classes.tolist()[0]!r}); loss='log_loss' needs rows of two or more"
            )
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes; the limit is {MOST_CLASSES:,}")
    elif FAMILIES[options.loss].link and options.fit_intercept and not moments.mean[source.description.p :].all():
        raise ValueError(
            f"y is zero in every row, so loss={options.loss!r} has no optimum; it needs some positive counts"
        )
    if not moments.full:
        require_memory(
            40 * source.description.p * source.description.n_outputs,
            f"{source.description.p:,} columns",
            "use fewer, or hash them",
        )


def read_start(description: Description, options: Options) -> Array | None:
    """The starting parameters (k, p + 1) that the options ask for, if any."""
    k, p, earlier = description.n_outputs, description.p, options.resume
    if earlier is not None:
        if (
            earlier.parameters.shape != (k, p + 1)
            or earlier.loss != options.loss
            or not np.array_equal(earlier.classes, description.classes)  # type: ignore[arg-type]
        ):
            raise ValueError("resume needs the same columns, loss, targets and classes as the earlier fit")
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


def _result(
    solver: Solver, description: Description, moments: Moments, options: Options, settings: dict[str, Any], trace: Trace
) -> FitResult:
    values, rank, delta = solver.values(), None, None
    if isinstance(solver, Direct):
        rank = solver.solution.rank if solver.solution and not options.alpha else None
    elif options.loss == "huber":
        deltas = [member.convergence.objective.delta for member in solver.members]  # type: ignore[attr-defined]
        delta = deltas[0] if description.flat_target else deltas
    parameters = solver.parameters()
    if options.l1 and description.classes is not None and len(parameters) > 1 and options.learning_rate == "auto":
        parameters[:, -1] -= parameters[:, -1].mean()
    evidence = gather_evidence(solver, moments, options, values)
    return FitResult(
        parameters, description, options.loss, solver.name, sum(values), bool(solver.converged), solver.steps, rank,
        moments.count, moments.dropped, delta, trace, evidence, settings, choose.save(solver),
    )  # fmt: skip


def _divergence(solver: Solver, options: Options, result: FitResult) -> DivergenceError:
    objective = next(member.convergence.objective for member in solver.members if member.diverged)
    assert isinstance(objective, LinearObjective)
    rate, is_exact = stable_rate(objective, options)
    advice = (
        f"the largest stable rate is {rate:.4g}; use a smaller one" if is_exact else f"try learning_rate={rate:.2g}"
    )
    message = (
        f"the run diverged at learning_rate={options.learning_rate:g} after {solver.steps:,} steps: "
        f"{advice}, or learning_rate='auto'"
    )
    return DivergenceError(message, result, rate)


def _shortfall(solver: Solver, options: Options, n_iter: int) -> str:
    family = FAMILIES[options.loss]
    if any(member.convergence.separated for member in solver.members):
        return (
            f"{family.unbounded}, so the optimum lies at infinity and the fit stopped at a finite model; "
            "a small alpha gives a unique one"
        )
    if isinstance(solver, Direct):
        return (
            "these columns are too ill-conditioned for one pass to give trustworthy digits; "
            "pass a function that returns the chunks afresh"
        )
    if solver.finished:
        advice = "rounding allows no further progress; some columns may be nearly collinear"
    else:
        advice = "raise max_iter" + ("" if options.learning_rate == "auto" else ", or use learning_rate='auto'")
    doubt = "; if the rows are separable there is no optimum without a penalty (alpha)" * bool(
        family.unbounded and not options.alpha
    )
    return f"{solver.name} did not converge: it stopped short of the optimum after {n_iter:,} epochs; {advice}{doubt}"


def _document(function: Any) -> None:
    """Show the options in `help` and in editors."""
    Parameter = inspect.Parameter
    positional = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in ("X", "y")]
    keywords = [Parameter(name, Parameter.KEYWORD_ONLY, default=field.default) for name, field in FIELDS.items()]
    function.__signature__ = inspect.Signature(positional + keywords, return_annotation=FitResult)
    lines = [
        f"{name} : {field.metadata['expected'] or 'array-like'}\n        {field.metadata['meaning']}"
        for name, field in FIELDS.items()
    ]
    function.__doc__ = (function.__doc__ or "").replace("{options}", "\n    ".join(lines))


_document(fit)
