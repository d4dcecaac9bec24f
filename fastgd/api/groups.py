"""One model for each group of rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.inputs import prepare
from ..data.keys import number_keys, split_off_keys
from ..data.partitions import is_dask
from ..data.rows import Rows
from ..errors import DivergenceError, warn
from ..kernels.simd import Array
from ..limits import require_memory
from ..linalg.grouped import GOOD_ENOUGH, fit_each, sort_rows
from ..linalg.moments import take_moments
from ..model.options import Options, is_default, parse_options
from ..results.groups import GroupsResult, GroupStatus
from .fit import fit_source

_PER_FIT_OPTIONS = ("resume", "callback", "record_path", "progress")
_DIRECT_OPTIONS = {"alpha", "l1_ratio", "fit_intercept", "sample_weight", "solver", "n_jobs", "missing", "random_state"}


def fit_groups(X: Any, y: Any, groups: Any, **options: Any) -> GroupsResult:
    """Fit a model to each group's rows.

    Least squares and ridge run in compiled code across all cores; anything else is a call of `fit` for each group.

    Parameters
    ----------
    X, y, **options
        As for `fit`.
    groups : array-like, DataFrame, list of arrays, or names of columns of X
        Each row's key.

    Returns
    -------
    GroupsResult
        With `coef`, `intercept`, `summary()`, `predict(X, groups)` and `save(path)`.
    """
    checked, _ = parse_options(options)
    if (
        refused := [name for name in _PER_FIT_OPTIONS if getattr(checked, name)]
        + ["sampling as an array"] * checked.replays
    ):
        raise ValueError(f"fit_groups cannot honour {refused[0]}; call fit on one group's rows for that")
    if is_dask(X):
        raise TypeError("fit_groups needs X in memory; call it on each partition of a frame that is indexed by group")
    X, columns = split_off_keys(X, groups)
    rows, kept = prepare(X, y, checked.sample_weight, checked)
    codes, keys = number_keys(columns)
    codes, n_groups, n_dropped = codes if kept is None else codes[kept], len(keys[0]), rows.dropped
    if codes.min() < 0:
        if checked.missing == "raise" or not n_groups:
            raise ValueError(
                f"groups has a missing key in row {codes.argmin()}; pass missing='drop' to leave out such rows"
            )
        codes, n_dropped = np.where(codes < 0, n_groups, codes), n_dropped + int((codes < 0).sum())
    if len(rows.weights):
        codes = np.where(rows.weights > 0, codes, n_groups)
    p, k = rows.X.p, rows.description.n_outputs
    require_memory(
        n_groups * (k + 2) * (p + k + 2), f"{n_groups:,} models of {p:,} columns", "fit fewer groups at a time"
    )
    rows = replace(rows, X=rows.X.by_rows(rows.n_jobs))
    order, starts = sort_rows(codes, n_groups, rows.X.n)
    sizes, names = np.diff(starts), [None if column.name is None else str(column.name) for column in columns]
    unknown = np.full(n_groups, -1), np.full(n_groups, np.nan), np.full(n_groups, GroupStatus.NO_ROWS)
    result = GroupsResult(
        np.full((n_groups, k, p + 1), np.nan), rows.description, checked.family, keys, names, sizes, *unknown, n_dropped
    )

    is_direct = checked.solver in ("auto", "lstsq") and not checked.has_kinks and p <= 512
    if is_direct and all(name in _DIRECT_OPTIONS or is_default(name, value) for name, value in options.items()):
        pending = _fit_directly(rows, order, starts, checked, result)
    else:
        take_moments(rows, False)
        pending = np.flatnonzero(sizes)
    for g in pending:
        _fit_one(rows.take(order[starts[g] : starts[g + 1]]), checked, result, g)
    if (count := int((result.statuses >= GroupStatus.NOT_CONVERGED).sum())) and checked.tol is not None:
        warn(
            f"{count:,} of {n_groups:,} groups did not converge or could not be fitted; summary() has each one's status"
        )
    return result


def _fit_directly(rows: Rows, order: Array, starts: Array, options: Options, result: GroupsResult) -> Array:
    """Returns the rare groups that are so ill-conditioned that they need `fit`'s refinement."""
    intercept = bool(options.fit_intercept)
    l2 = np.full(rows.X.p, float(options.alpha))
    fits, has_rows = fit_each(rows, order, starts, l2, intercept), result.n_rows > 0
    result.ranks = fit_each(rows, order, starts, 0 * l2, intercept).ranks if options.alpha else fits.ranks
    result.parameters = fits.theta
    result.parameters[~has_rows] = np.nan
    with np.errstate(all="ignore"):
        squares = fits.squares - (l2 * fits.theta[:, :, :-1] ** 2).sum(axis=2)
        result.r_squared = np.where(fits.spreads > 0, 1 - squares / fits.spreads, np.nan).mean(axis=1)
    result.statuses = np.where(
        has_rows, _rank_status(result.ranks, result.n_rows, rows.X.p, intercept), GroupStatus.NO_ROWS
    )
    return np.flatnonzero((fits.errors > GOOD_ENOUGH) & has_rows)


def _rank_status(ranks: Any, n_rows: Any, p: int, intercept: bool) -> Array:
    return np.where(
        n_rows < p + intercept,
        GroupStatus.TOO_FEW_ROWS,
        np.where((ranks >= 0) & (ranks < p), GroupStatus.RANK_DEFICIENT, GroupStatus.OK),
    )


def _fit_one(rows: Rows, options: Options, result: GroupsResult, g: int) -> None:
    if rows.description.classes is not None and len(present := np.unique(rows.Y)) < len(rows.description.classes):
        result.statuses[g] = GroupStatus.ONE_CLASS if len(present) == 1 else GroupStatus.TOO_FEW_ROWS
        return
    settings = {"alpha": options.alpha, "l1_ratio": options.l1_ratio, "fit_intercept": options.fit_intercept}
    try:
        one = fit_source(rows, options, settings, complain=lambda message: None)
    except DivergenceError:
        result.statuses[g] = GroupStatus.FAILED
        return
    except ValueError:
        if rows.Y.any():  # all-zero counts are the group's own fault; anything else is the caller's
            raise
        result.statuses[g] = GroupStatus.FAILED
        return
    result.parameters[g], result.ranks[g] = one.parameters, result.ranks[g] if one.rank is None else one.rank
    if options.family.is_quadratic:
        result.r_squared[g] = np.mean(one.summary().attrs["r_squared"])
    status = (
        GroupStatus.RANK_DEFICIENT
        if "aliased" in (one.summary().attrs["withheld"] or "") or getattr(one, "aliased", None)
        else _rank_status(result.ranks[g], rows.X.n, rows.X.p, options.fit_intercept)
    )
    result.statuses[g] = status if one.converged or options.tol is None else GroupStatus.NOT_CONVERGED
