"""Least squares for many groups of rows at once."""

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Rows
from ..kernels import groups, passes
from ..kernels.groups import Fits, Scratch
from ..kernels.layouts import RowMajor
from ..kernels.normal_equations import FLAT, NOT_FINITE
from ..kernels.simd import Array
from ..kernels.threads import Spans, over_rows
from .moments import take_moments

GOOD_ENOUGH = 2e-10  # a bound on the relative error


def sort_rows(codes: Array, n_groups: int, n: int) -> tuple[Array, Array]:
    """The rows in order of group, and where each group starts. Rows whose code is `n_groups` come last."""
    starts, order = np.append(0, np.bincount(codes, minlength=n_groups + 1).cumsum()), np.empty(n, np.intp)
    groups.sort_by_group(codes, starts.copy(), order)
    return order, starts[:-1]


def _gather(rows: Rows, order: Array) -> tuple[RowMajor, Array, Array]:
    """X, Y and the weights of those rows, packed. X must be in a layout that `by_rows` gives."""
    X, n, p = rows.X, len(order), rows.X.p
    values, Y, weights = np.empty(n * p), np.empty((len(rows.Y), n)), np.empty(n if len(rows.weights) else 0)
    if not X.is_dense:
        values[:] = X.take(order).dense().ravel()
    else:
        groups.gather(X.layout, order, values)
    for line, out in (*zip(rows.Y, Y), (rows.weights, weights)):
        groups.gather(RowMajor(line, 1, 1), order[: len(out)], out)
    return RowMajor(frozen(values), p, p), frozen(Y), frozen(weights)


def fit_each(rows: Rows, order: Array, starts: Array, l2: Array, intercept: bool) -> Fits:
    """Threads take spans of the sorted rows, each with the groups that start in it."""
    n_groups, p, k = len(starts) - 1, rows.X.p, len(rows.Y)
    fits = Fits(
        np.zeros((n_groups, k, p + 1)), np.zeros((n_groups, k)), np.zeros((n_groups, k)),
        np.zeros((n_groups, 2, p + k)), np.zeros(n_groups, np.intp), np.full(n_groups, np.inf),
    )  # fmt: skip

    def task(spans: Spans) -> Array:
        block, width = (
            passes.scratch(p + k + 1, passes.block_rows(p + k + 1, passes.HESSIAN)),
            passes.product_width(p + k + 1),
        )
        vectors = np.empty(p, np.intp), np.empty(p), np.empty(p), np.empty(p + k)
        work, flags = Scratch(block, np.empty(block.shape[1]), np.empty((width, width)), np.zeros((p, p)), *vectors), 0
        for span in spans:
            first, last = np.searchsorted(starts[:-1], span)
            own = starts[first : last + 1] - starts[first]
            data = *_gather(rows, order[starts[first] : starts[last]]), own
            out = Fits(*(array[first:last] for array in fits))
            flags |= groups.fit_by_cholesky(*data, intercept, l2, work, out)
            sizes = np.diff(own)
            rough = np.flatnonzero(((out.errors > GOOD_ENOUGH) | (out.squares.min(axis=1) < 0)) & (sizes > 0))
            size_classes = np.frexp(sizes[rough])[1]  # so that one long group does not slow the short ones
            for size_class in np.unique(size_classes):
                chosen = rough[size_classes == size_class]
                A = np.empty((p + k, sizes[chosen].max() + p * l2.any()))
                groups.fit_by_qr(*data, chosen, intercept, l2, A, work, out)
        return np.array([flags & (NOT_FINITE | FLAT)])

    seconds = rows.X.n * 1e-8 + rows.X.seconds(1, 1) + n_groups * (5e-7 + p**3 * 1e-10)
    if over_rows(task, int(starts[-1]), seconds, rows.n_jobs)[0] or starts[-1] < rows.X.n:
        take_moments(rows, False)  # raises for NaN, naming the row as the user knows it
    return fits
