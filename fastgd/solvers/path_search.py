"""From a source and the options to a finished path: the first pass, the grid, the folds and any pilot fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import tuning
from ..data.rows import Rows, Source
from ..kernels.simd import Array
from ..limits import fits_in_memory, require_memory
from ..linalg.costs import Shape
from ..linalg.moments import Moments, take_moments
from ..model.families import Family
from ..model.options import Options
from ..objectives.problem import Problem
from .cross_validation import Curve, Search
from .folds import DEFAULT_COUNT, Folds, Partition, random_folds
from .folds_moments import MomentsByFold, moments_by_fold
from .path import FEW_PARAMETERS, chooses_method
from .path_grid import Origin, find_origin, find_span
from .path_jobs import Progress
from .plan import takes_covariance
from .prepare import first_pass, gathered, pose_problem, prepare_problem

_PILOT_ALPHAS = 13
_PILOT_ROUNDS = 100


class Found(NamedTuple):
    problem: Problem  # at an alpha of one, with any nuisance parameter fixed
    curve: Curve


def search_path(source: Source, options: Options, alphas: int | Array) -> Found:
    """`alphas` are falling, or only their number. `options.cv` is None, a number of folds, or `Folds`."""
    source = gathered(source)
    folds = _folds_of(source, options)
    options = replace(options, alpha=1.0, cv=None)
    problem, measured = _prepare(source, options, folds)
    count = alphas if isinstance(alphas, int) else len(alphas)
    size = 3 * count * problem.description.n_outputs * (problem.description.p + 1)
    require_memory(size, f"a path of {count:,} alphas on {problem.description.p:,} columns", "ask for fewer alphas")
    with Progress(options.progress) as progress:
        origin = find_origin(problem)
        if problem.family.nuisance:
            pilot_folds = folds or random_folds(source, min(DEFAULT_COUNT, max(problem.moments.count, 2)), options)
            origin = find_origin(replace(problem, families=_pilot(origin, pilot_folds, options, progress)))
        span = find_span(origin) if isinstance(alphas, int) else None
        grid = np.geomspace(span.top, span.bottom, count) if span else np.asarray(alphas)
        search = Search(origin, options, progress)
        if folds is not None:
            search.add_folds(folds, grid[-1], measured)
        curve = search.run(grid)
        return Found(origin.problem, search.extended(curve, span) if span and folds else curve)


def _folds_of(source: Source, options: Options) -> Folds | None:
    if options.cv is None or isinstance(options.cv, Folds):
        return options.cv
    if not isinstance(options.cv, int | np.integer):
        raise ValueError("the rows of a stream or a Dask collection have no positions; give cv a number of folds")
    return random_folds(source, int(options.cv), options)


def _prepare(source: Source, options: Options, folds: Folds | None) -> tuple[Problem, MomentsByFold | None]:
    """Also returns the folds' moments, where the first pass takes them."""
    if not options.family.is_quadratic or not chooses_method(options):
        return prepare_problem(source, options), None

    def measure(source: Source) -> Moments | MomentsByFold:
        full = _takes_covariance(Shape.of(source), options, folds.count if folds else 1)
        if full and isinstance(folds, Partition):
            return source.reduce(moments_by_fold, folds, full, not source.in_memory, False)
        return source.reduce(take_moments, full, full and not source.in_memory)

    found = first_pass(source, options, measure)
    if isinstance(found, MomentsByFold):
        return pose_problem(source, found.whole, options), found
    return pose_problem(source, found, options), None


def _takes_covariance(shape: Shape, options: Options, n_folds: int) -> bool:
    """Many fits make it worth having on more columns than one does."""
    size = (3 * n_folds + 4) * (shape.p + 4) ** 2
    if shape.in_memory:
        most = tuning.LARGEST_HESSIAN if shape.layout.is_dense else FEW_PARAMETERS
        return shape.p <= max(min(shape.n, most), tuning.FEW_COLUMNS) and fits_in_memory(size)
    if shape.repeatable and shape.p > FEW_PARAMETERS and not takes_covariance(shape, options):
        return False
    require_memory(size, f"the folds' moments of {shape.p:,} columns", "use fewer folds")
    return True


def _pilot(origin: Origin, folds: Folds, options: Options, progress: Progress) -> list[Family]:
    """The nuisance parameter that suits the held-out predictions at the best of a few alphas.

    A fit's own residuals would be too small where it has many columns for its rows.
    """
    span, search = find_span(origin), Search(origin, options, progress)
    search.add_folds(folds, span.bottom)
    curve = search.extended(search.run(np.geomspace(span.top, span.bottom, _PILOT_ALPHAS)), span)
    search.run(curve.alphas[: curve.best + 1])
    fits = list(zip(search.folds, search.last_fits()))
    families = []
    for target, family in enumerate(origin.problem.families):
        ((name, first),) = family.parameters.items()
        assert first is not None
        for _ in range(_PILOT_ROUNDS):
            sums = np.sum([fold.held_out.source.reduce(_nuisance_sums, family, target, own) for fold, own in fits], 0)
            before = getattr(family, name)
            value = max(getattr(family.re_estimated(sums), name), 1e-6 * first if first < np.inf else 0.0)
            family = replace(family, **{name: value})
            if value == before or abs(np.log(value / before)) < family.nuisance_tolerance:
                break
        families.append(family)
    return families


def _nuisance_sums(rows: Rows, family: Family, target: int, parameters: Array) -> Array:
    scores = rows.scores(parameters[target : target + 1], np.zeros(rows.X.p + 1)).ravel()
    return family.nuisance_sums(rows.Y[target], scores, rows.weights if len(rows.weights) else None)
