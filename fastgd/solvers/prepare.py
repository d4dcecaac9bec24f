"""The first pass: from a source and the options to a problem."""

from dataclasses import replace

from ..data.rows import Rows, Source
from ..data.stream import Outgrown, Stream
from ..limits import MOST_CLASSES, require_memory
from ..linalg.costs import Shape
from ..linalg.moments import Moments, take_moments
from ..model.options import Options
from ..objectives.penalties import build_penalty
from ..objectives.problem import Problem
from .plan import refuse_oversize, takes_covariance


def prepare_problem(source: Source, options: Options) -> Problem:
    if isinstance(source, Stream) and options.cv is None and options.alpha != "cv":
        source = source.gathered()
    shape = Shape.of(source)
    refuse_oversize(shape, options)
    if options.solver == "sgd" and isinstance(source, Rows):
        source = replace(source, X=source.X.by_rows(source.n_jobs))
    full = takes_covariance(shape, options)
    try:
        moments = source.reduce(take_moments, full, full and not source.in_memory, options.family.is_robust)
    except Outgrown:  # the stream now knows all its levels, and so its true shape
        return prepare_problem(source, options)
    if not source.in_memory and moments.count:
        recoding = source.finish_first_pass(moments.mean, moments.class_weights)
        moments = moments.recoded(recoding) if recoding else moments
    return pose_problem(source, moments, options)


def pose_problem(source: Source, moments: Moments, options: Options) -> Problem:
    """Of rows whose moments are at hand. Refuses targets that leave no optimum."""
    description, family = source.description, options.family
    if not moments.count:
        raise ValueError("there are no rows to fit: each has a zero weight or a missing value")
    if (classes := description.classes) is not None:
        if len(classes) < 2:
            only = classes.tolist()[0]
            raise ValueError(f"y has only one class ({only!r}); loss={family.name!r} needs rows of two or more")
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes; the limit is {MOST_CLASSES:,}")
    elif family.link_name and options.fit_intercept:
        for mean in moments.mean[description.p :].tolist():
            family.check_mean(mean)
    if not moments.full:
        size = 40 * description.p * description.n_outputs
        require_memory(size, f"{description.p:,} columns", "use fewer, or hash them")
    penalty = build_penalty(options, description, moments)
    return Problem(source, moments, [family] * description.n_targets, penalty, bool(options.fit_intercept))
