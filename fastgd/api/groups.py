"""One model for each group of rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.inputs import prepare
from ..data.keys import number_keys, split_off_keys
from ..data.parts import is_dask
from ..data.rows import Rows
from ..errors import DivergenceError, warn
from ..kernels.simd import Array
from ..linalg.grouped import Grouped
from ..linalg.moments import take_moments
from ..model.options import Options, Settings, is_default, parse_options
from ..model.options.fields import is_whole
from ..results.groups import GroupsResult, GroupStatus
from ..results.summary import estimates_of
from . import many
from .compiled_groups import fit_all, is_compiled
from .fit import fit_source

_PER_FIT_OPTIONS = ("resume", "callback", "record_path", "progress", "validation")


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
    if not (checked.cv is None or is_whole(checked.cv)):
        raise ValueError("fit_groups takes cv as a number of folds; call fit on one group's rows for others")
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
    grouped = Grouped.sorted(rows, codes, count)
    names = [None if column.name is None else str(column.name) for column in columns]
    result = many.unfitted(rows.description, checked, keys, names, np.diff(grouped.starts))
    result.n_dropped = rows.dropped + n_keyless

    if is_compiled(checked, [name for name, value in options.items() if not is_default(name, value)], rows):
        pending = fit_all(grouped, checked, result)
    else:
        take_moments(rows, False)  # so that a NaN is named by its own row
        pending = result.n_rows > 0
    for g in np.flatnonzero(pending).tolist():
        _fit_one(grouped.take(g), checked, settings, result, g)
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
    if one.aliased and result.statuses[g] == GroupStatus.OK:
        result.statuses[g] = GroupStatus.RANK_DEFICIENT
    if rows.description.n_scores == 1 and not (estimates := estimates_of(one)).withheld:
        if result.errors is None:
            result.errors = np.full(result.parameters[:, :, :-1].shape, np.nan)
        result.errors[g] = estimates.errors()[:, :-1]
