"""Losses and gradients of many models at once. Parameters are (models, outputs, p + 1), in the user's units."""

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Rows
from ..kernels import passes, path
from ..kernels.lasso_active_set import quadratic_forms
from ..kernels.layouts import RowMajor
from ..kernels.simd import LANES, Array, aligned_zeros, padded
from ..kernels.threads import Spans, over_rows
from ..model.families import Family
from .loss_sums import kernel_width
from .moments import Moments

_NO_SLOPES = np.empty((0, 0))
_CANCELLED = 1e-6  # of a loss's terms, below which the moments leave it fewer than ten digits


def summed_losses(rows: Rows, families: list[Family], parameters: Array) -> Array:
    """(models, targets): the weighted sum of the rows' losses."""
    used = np.flatnonzero(parameters[:, :, :-1].any(axis=(0, 1)))
    if 0 < len(used) < rows.X.p / 2:
        rows, parameters = rows.select(used), parameters[:, :, np.append(used, -1)]
    targets = zip(families, np.split(parameters, len(families), axis=1))
    return np.column_stack([_losses(rows, family, target, own) for target, (family, own) in enumerate(targets)])


def row_slopes(rows: Rows, family: Family, target: int, parameters: Array) -> Array:
    """(models · scores, n): each row's weight times the derivative of its loss."""
    slopes = np.empty((len(parameters) * parameters.shape[1], rows.X.n))
    _losses(rows, family, target, parameters, slopes)
    return slopes


def _losses(rows: Rows, family: Family, target: int, parameters: Array, slopes: Array = _NO_SLOPES) -> Array:
    count, k, width = parameters.shape
    models, origin = np.ascontiguousarray(parameters), np.zeros(width)
    X, response = rows.X.for_pass(origin, passes.VALUE, count * k), rows.response.of_target(target)
    loss = rows.description.kernel_loss(family)

    def task(spans: Spans) -> Array:
        totals, block = np.zeros(count), X.block()
        work = passes.scratch(2 * k + 1, block.shape[1] - LANES)
        for first, last in spans:
            path.model_losses(X.layout, response, loss, origin, models, first, last, block, work, totals, slopes)
        return totals

    return over_rows(task, X.n, X.seconds(count * k), rows.n_jobs)


def combine_many(rows: Rows, amounts: Array, shift: Array) -> Array:
    """amounts (m, n) @ (X - shift)."""
    X, count, amounts = rows.X.shifted(shift), len(amounts), frozen(np.ascontiguousarray(amounts))
    width = kernel_width(X.p) | LANES  # an odd number of vectors, so that the lines do not share cache sets
    shape, seconds = (padded(count, path.GROUP), width), X.seconds(count)

    def by_blocks(spans: Spans) -> Array:
        out, block = aligned_zeros(*shape), X.block()
        work = passes.scratch(count + 1, block.shape[1] - LANES)
        for first, last in spans:
            path.combine_blocks(X.layout, shift, amounts, first, last, block, work, out)
        return out

    def by_rows(spans: Spans) -> Array:
        out, scratch = aligned_zeros(*shape), aligned_zeros(path.GROUP, path.PANEL)
        for first, last in spans:
            path.combine_long_rows(X.layout, shift, amounts, first, last, 0, X.p, scratch, out)
        return out

    def by_columns(spans: Spans) -> None:
        scratch = aligned_zeros(path.GROUP, path.PANEL)
        for first, last in spans:
            path.combine_long_rows(
                X.layout, shift, amounts, 0, X.n, first * LANES, min(last * LANES, X.p), scratch, out
            )

    if type(X.layout) is RowMajor and X.p > 8 * X.n:  # the threads' parts would take long to add up
        out = aligned_zeros(*shape)
        over_rows(by_columns, padded(X.p) // LANES, seconds, rows.n_jobs)
    else:
        task = by_rows if type(X.layout) is RowMajor else by_blocks
        out = over_rows(task, X.n, seconds, rows.n_jobs, shape[0] * shape[1] * 1e-9)
    return out[:count, : X.p]


def squared_losses(moments: Moments, parameters: Array) -> Array:
    """(models, targets): the mean loss under squared error, from full moments. NaN where they cannot resolve it."""
    count, k, width = parameters.shape
    p = width - 1
    lines = np.zeros((count, k, p + k))
    lines[:, :, :p] = parameters[:, :, :p]
    lines[:, :, p:] = -np.eye(k)
    lines = lines.reshape(count * k, -1)
    squares = np.zeros(len(lines))
    quadratic_forms(moments.table, lines, squares)
    levels = np.einsum("ij,j->i", lines, moments.mean) + parameters[:, :, p].ravel()
    has_cancelled = squares < _CANCELLED * np.einsum("ij,ij,j->i", lines, lines, moments.variance)
    if moments.r_factor is None:
        squares[has_cancelled] = np.nan
    elif has_cancelled.any():
        squares[has_cancelled] = ((lines[has_cancelled] @ moments.r_factor.T) ** 2).sum(axis=1) / moments.total
    return ((squares + levels * levels) / 2).reshape(count, k)
