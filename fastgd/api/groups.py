"""One model for each group of rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.inputs import prepare
from ..data.keys import number_keys, split_off_keys
from ..data.parts import is_dask
from ..data.rows import Rows
from ..errors import DivergenceError, warn
from ..kernels.groups import Fits, Terms
from ..kernels.simd import Array
from ..linalg.grouped import GOOD_ENOUGH, least_squares_by_group, newton_by_group, sort_rows
from ..linalg.moments import take_moments
from ..model.options import Options, Settings, is_default, parse_options
from ..results.groups import GroupsResult, GroupStatus
from . import many
from .fit import fit_source

_PER_FIT_OPTIONS = ("resume", "callback", "record_path", "progress")


def fit_groups(X: Any, y: ArrayLike, groups: Any, **options: Any) -> GroupsResult:
    """Fit a model to each group's rows.

    Every smooth loss and penalty runs in compiled code across all cores. A named solver, a loss with a kink, or a
    parameter that must be estimated makes it a call of `fit` for each group.

    Parameters
    ----------
    X, y, **options
        As for `fit`.
    groups : array-like, DataFrame, list of arrays, or names of columns of X
        Each row's key.

    Returns
    -------
    GroupsResult
        With `coef`, `intercept`, `std_err`, `summary()`, `predict(X, groups)` and `save(path)`.
    """
    checked, settings = parse_options(options)
    for name in _PER_FIT_OPTIONS:
        if getattr(checked, name):
            raise ValueError(f"fit_groups cannot honour {name}; call fit on one group's rows for that")
    if checked.replays:
        raise ValueError("fit_groups cannot honour sampling as an array; call fit on one group's rows for that")
    if is_dask(X):
        raise TypeError("fit_groups needs X in memory; call it on each partition of a frame that is indexed by group")
    X, columns = split_off_keys(X, groups)
    rows, kept = prepare(X, y, checked.sample_weight, checked)
    rows = replace(rows, X=rows.X.by_rows(rows.n_jobs))
    codes, keys = number_keys(columns)
    count = len(keys[0])
    codes, n_keyless = _set_aside(codes if kept is None else codes[kept], count, rows, checked)
    order, starts = sort_rows(codes, count, rows.X.n)
    names = [None if column.name is None else str(column.name) for column in columns]
    result = many.unfitted(rows.description, checked, keys, names, np.diff(starts))
    result.n_dropped = rows.dropped + n_keyless

    if _is_compiled(checked, [name for name, value in options.items() if not is_default(name, value)], rows):
        pending = _fit_all(rows, order, starts, checked, result)
    else:
        take_moments(rows, False)  # so that a NaN is named by its own row
        pending = result.n_rows > 0
    for g in np.flatnonzero(pending).tolist():
        _fit_one(rows.take(order[starts[g] : starts[g + 1]]), checked, settings, result, g)
    if (failed := int((result.statuses >= GroupStatus.NOT_CONVERGED).sum())) and checked.tol is not None:
        warn(f"{failed:,} of {count:,} groups did not converge or could not be fitted; summary() has each one's status")
    return many.finish(result, rows, checked)


def _set_aside(codes: Array, count: int, rows: Rows, options: Options) -> tuple[Array, int]:
    """Give the code `count` to rows with no key or no weight, and return how many had no key."""
    n_keyless = 0
    if codes.min() < 0:
        if options.missing == "raise" or not count:
            raise ValueError(
                f"groups has a missing key in row {codes.argmin()}; pass missing='drop' to leave out such rows"
            )
        n_keyless = int((codes < 0).sum())
        codes = np.where(codes < 0, count, codes)
    return np.where(rows.weights > 0, codes, count) if len(rows.weights) else codes, n_keyless


def _is_compiled(options: Options, changed: Collection[str], rows: Rows) -> bool:
    family = options.family
    honoured = many.PLAIN_OPTIONS | {"loss", "bounds", "tol", *family.parameters}
    is_plain = options.solver in ("auto", "lstsq", "newton") and options.tol is not None and honoured >= set(changed)
    is_small = rows.description.n_scores * rows.X.p <= many.MOST_COMPILED_COLUMNS
    return is_plain and is_small and family.is_smooth and not family.nuisance


def _fit_all(rows: Rows, order: Array, starts: Array, options: Options, result: GroupsResult) -> Array:
    """Returns which groups are so hard that they need `fit`."""
    terms, has_rows = many.shared_terms(options, rows.description), result.n_rows > 0
    plain = least_squares_by_group(rows, order, starts, many.without_ridge(terms))
    if options.family.is_quadratic and not options.has_kinks:
        fits = least_squares_by_group(rows, order, starts, terms) if terms.l2.any() else plain
    else:
        fits = _by_newton(rows, order, starts, options, terms)._replace(spreads=plain.spreads)
    is_solved = has_rows & (fits.errors <= GOOD_ENOUGH)
    many.record(result, fits, plain.ranks, is_solved, terms.intercept)
    is_separable = fits.errors < 0
    if is_separable.any():  # unless some class is absent, which `_fit_one` tells
        groups = np.repeat(np.arange(len(has_rows)), result.n_rows)
        present = np.zeros((len(has_rows), max(rows.description.n_scores, 2)), bool)
        present[groups, rows.Y[0, order[: len(groups)]].astype(np.intp)] = True
        result.statuses[is_separable] = GroupStatus.NOT_CONVERGED
        is_solved &= ~is_separable | present.all(axis=1)
        result.parameters[~is_solved] = np.nan
    return has_rows & ~is_solved


def _by_newton(rows: Rows, order: Array, starts: Array, options: Options, terms: Terms) -> Fits:
    tol = 1e-7 if isinstance(options.tol, str) else max(options.tol or 0.0, 1e-12)  # the last step is taken, too
    each = [newton_by_group(rows.of_target(a), order, starts, terms, options.family, tol) for a in range(len(rows.Y))]
    return each[0]._replace(
        theta=np.concatenate([fits.theta for fits in each], axis=1),
        squares=np.concatenate([fits.squares for fits in each], axis=1),
        errors=np.max([fits.errors for fits in each], axis=0),
    )


def _fit_one(rows: Rows, options: Options, settings: Settings, result: GroupsResult, g: int) -> None:
    family, classes = options.family, rows.description.classes
    if classes is not None and len(present := np.unique(rows.Y)) < len(classes):
        result.statuses[g] = GroupStatus.ONE_CLASS if len(present) == 1 else GroupStatus.TOO_FEW_ROWS
        return
    result.statuses[g] = GroupStatus.FAILED
    try:
        for y in rows.Y if classes is None and options.fit_intercept else ():
            family.check_mean(float(y.mean()))
    except ValueError:  # the group's own fault, where any other is the caller's
        return
    try:
        one = fit_source(rows, options, settings, complain=lambda message: None)
    except DivergenceError:
        return
    result.parameters[g] = one.parameters
    result.ranks[g] = result.ranks[g] if one.rank is None else one.rank
    if family.is_quadratic:
        result.r_squared[g] = np.mean(one.summary().attrs["r_squared"])
    if not one.converged and options.tol is not None:
        result.statuses[g] = GroupStatus.NOT_CONVERGED
        return
    result.statuses[g] = many.rank_status(result.ranks[g], result.n_rows[g], rows.X.p, options.fit_intercept)
    is_aliased = "aliased" in (one.summary().attrs["withheld"] or "") or getattr(one, "aliased", None)
    if is_aliased and result.statuses[g] == GroupStatus.OK:
        result.statuses[g] = GroupStatus.RANK_DEFICIENT
