"""Least squares on every window of rows."""

import numpy as np

from ..data.rows import Rows
from ..kernels import rolling
from ..kernels.groups import Fits, Terms
from ..kernels.threads import BURST_SECONDS, Spans, over_rows
from .grouped import GOOD_ENOUGH, empty_fits, make_scratch, packed


def least_squares_by_window(rows: Rows, window: int | None, terms: Terms) -> Fits:
    """By products, and then by QR in the blocks where those fell short. Threads take whole blocks."""
    n, p, k = rows.X.n, rows.X.p, len(rows.Y)
    m, length = p + k, window or n
    fits, seconds_each = empty_fits(n, k, p), 2e-7 + m**3 * 3e-10
    burst = 1 + int(BURST_SECONDS / seconds_each)

    def fit_blocks(form: rolling.Products | rolling.RFactor, first: int, last: int) -> None:
        start, stop = max(first - 1, 0) * length, min(last * length, n)
        X, response = packed(rows, np.arange(start, stop))
        own = Fits(*(array[start:stop] for array in fits))
        prefix, both = np.zeros((2, m + 3, m))
        scratch = prefix, np.zeros((window or 1, m + 3, m)), both, terms, make_scratch(p, k), own
        for row in range(first * length - start, stop - start, burst):
            span = row, min(row + burst, stop - start)
            rolling.fit_windows(form, X, response.Y, response.weights, window or 0, *span, *scratch)

    def task(spans: Spans) -> None:
        for first, last in spans:
            fit_blocks(rolling.Products(), first, last)
            start = max(first * length, (window or 1) - 1)
            rough = (start + np.flatnonzero(fits.errors[start : last * length] > GOOD_ENOUGH)) // length
            blocks = np.unique(rough)
            for run in np.split(blocks, np.flatnonzero(np.diff(blocks) > 1) + 1) if len(blocks) else ():
                fit_blocks(rolling.RFactor(np.empty((m, m + 1 + p)), GOOD_ENOUGH), int(run[0]), int(run[-1]) + 1)

    over_rows(task, -(-n // length), n * seconds_each, rows.n_jobs)
    return fits
