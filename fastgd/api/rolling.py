"""One model for each window of rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..data.inputs import prepare
from ..data.matrices import frozen
from ..data.parts import is_dask
from ..data.rows import Rows
from ..data.series import is_pandas
from ..kernels.simd import Array
from ..limits import require_memory
from ..linalg.moments import take_moments
from ..linalg.rolling import least_squares_by_window
from ..model.options import Options, is_default, parse_options
from ..model.options.fields import is_whole
from ..results.groups import GroupsResult
from . import many


def fit_rolling(X: Any, y: ArrayLike, window: int | None, **options: Any) -> GroupsResult:
    """Fit least squares or ridge to each run of `window` rows.

    Parameters
    ----------
    X, y, **options
        As for `fit`. A row that is dropped as incomplete, or has no weight, still takes its place in a window.
    window : int or None
        None takes all the rows so far.

    Returns
    -------
    GroupsResult
        Its `coef`, `intercept`, `std_err` and `summary()` have a row for each row of X: the fit of the window that
        ends there, or NaN until the window fills.
    """
    checked = _read_options(options)
    if window is not None and not (is_whole(window) and window >= 1):
        raise ValueError(f"window must be a number of rows, one or more, or None for all so far, not {window!r}")
    if is_dask(X):
        raise TypeError("fit_rolling needs X in memory; compute the Dask collection first")
    rows, kept = prepare(X, y, checked.sample_weight, checked)
    take_moments(rows, False)  # names any NaN
    n, n_dropped = rows.X.n + rows.dropped, rows.dropped
    if window is not None and window > n:
        raise ValueError(f"window is {window:,}, but X has only {n:,} rows")
    width = rows.X.p + len(rows.Y)
    require_memory(4 * (window or 1) * width * (width + 3), f"a window of {window or n:,} rows", "use a shorter one")
    keys, names = _row_labels(X, n)
    rows = replace(rows, X=rows.X.by_rows(rows.n_jobs))
    rows = rows if kept is None else _with_gaps(rows, kept, n)
    result = many.unfitted(rows.description, checked, keys, names, _in_windows(rows.weights_or_ones() > 0, window))
    result.n_dropped = n_dropped

    terms = many.shared_terms(checked, rows.description)
    fits = least_squares_by_window(rows, window and int(window), terms)
    plain = least_squares_by_window(rows, window and int(window), many.without_ridge(terms)) if terms.l2.any() else fits
    many.record(result, fits, plain.ranks, result.n_rows > 0, terms.intercept)
    if not checked.is_penalised:
        are_frequencies = checked.weight_type == "frequency" and len(rows.weights)
        n_each = _in_windows(rows.weights, window) if are_frequencies else result.n_rows
        result.errors = many.linear_errors(fits, n_each, terms.intercept)
    return many.finish(result, rows, checked)


def _read_options(given: dict[str, Any]) -> Options:
    options = parse_options(given)[0]
    refused = [name for name, value in given.items() if name not in many.PLAIN_OPTIONS and not is_default(name, value)]
    refused += ["solver"] if options.solver not in ("auto", "lstsq") else ["l1_ratio"] if options.has_kinks else []
    if refused or options.searches_alpha:
        name = refused[0] if refused else "alpha='cv'"
        raise ValueError(f"fit_rolling fits least squares or ridge, and cannot honour {name}; call fit on each window")
    return options


def _row_labels(X: Any, n: int) -> tuple[list[Array], list[str | None]]:
    if not is_pandas(X):
        return [np.arange(n)], [None]
    levels = [X.index.get_level_values(level) for level in range(X.index.nlevels)]
    return [np.asarray(level) for level in levels], [
        None if level.name is None else str(level.name) for level in levels
    ]


def _with_gaps(rows: Rows, kept: Array, n: int) -> Rows:
    """With a row of no weight in place of each that was dropped."""
    source, weights = np.zeros(n, np.intp), np.zeros(n)
    source[kept] = np.arange(len(kept))
    weights[kept] = rows.weights_or_ones()
    return rows.take(source).with_response(weights=frozen(weights))


def _in_windows(counts: Array, window: int | None) -> Array:
    """Their sums; zero until the window fills."""
    sums = np.cumsum(counts)
    if window:
        sums[window:] -= sums[:-window].copy()
        sums[: window - 1] = 0
    return sums
