"""The first pass: from a source and the options to a problem."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, Self

from ..data.recoding import Recoding
from ..data.rows import Rows, Source
from ..data.stream import Outgrown, Stream
from ..kernels.simd import Array
from ..limits import MOST_CLASSES, require_memory
from ..linalg.costs import Shape
from ..linalg.moments import Moments, take_moments
from ..model.options import Options
from ..objectives.penalties import build_penalty
from ..objectives.problem import Problem
from .plan import refuse_oversize, takes_covariance


class Measured(Protocol):
    """What a first pass adds up: moments, or moments in several parts."""

    @property
    def count(self) -> int: ...
    @property
    def mean(self) -> Array: ...
    @property
    def class_weights(self) -> dict[object, float] | None: ...
    def recoded(self, recoding: Recoding) -> Self: ...


def prepare_problem(source: Source, options: Options) -> Problem:
    def measure(source: Source) -> Moments:
        full = takes_covariance(Shape.of(source), options)
        return source.reduce(take_moments, full, full and not source.in_memory, options.family.is_robust)

    source = gathered(source)
    if options.solver == "sgd" and isinstance(source, Rows):
        source = replace(source, X=source.X.by_rows(source.n_jobs))
    return pose_problem(source, first_pass(source, options, measure), options)


def gathered(source: Source) -> Source:
    """In memory, if it is a stream that is smaller so. That stream is then spent."""
    return source.gathered() if isinstance(source, Stream) else source


def first_pass[Sum: Measured](source: Source, options: Options, measure: Callable[[Source], Sum]) -> Sum:
    """What `measure` finds, in the encoding that the source settles on."""
    refuse_oversize(Shape.of(source), options)
    try:
        found = measure(source)
    except Outgrown:  # the stream now knows all its levels, and so its true shape
        return first_pass(source, options, measure)
    if source.in_memory or not found.count:
        return found
    recoding = source.finish_first_pass(found.mean, found.class_weights)
    return found.recoded(recoding) if recoding else found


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
