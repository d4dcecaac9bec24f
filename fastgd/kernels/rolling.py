"""Least squares on each window of rows.

Nothing is ever subtracted, so a huge value leaves no trace once it has left the window. The rows are cut into blocks
of one window's length, and a window is a suffix of one block and a prefix of the next (van Herk, 1992).

A summary of some rows is (m + 3, m): their scatter about their mean, then their first row, the mean less that, and
their weight. The scatter is a sum of products or, where those lose too much, its R factor.
"""

import math
from typing import Any, NamedTuple

from .groups import Fits, Scratch, Terms, clear, solve_by_cholesky, solve_by_qr
from .jit import helper, inlined, kernel, polymorphic
from .layouts import RowMajor
from .simd import Array, element, store


@polymorphic
def absorb(form: Any, summary: Array, v: Array) -> None:
    """Add the outer product of v, which is destroyed, to the scatter."""


@polymorphic
def combine(form: Any, summary: Array, other: Array, v: Array) -> None:
    """Add the other's scatter; v is scratch."""


@polymorphic
def solve(form: Any, summary: Array, terms: Terms, work: Scratch, fits: Fits, row: int) -> None:
    """Fit the window that ends at `row`. `work` has its means."""


class Products(NamedTuple):
    def absorb(self, summary: Array, v: Array) -> None:
        m = len(v)
        for i in range(m):
            for j in range(i, m):
                store(summary, i * m + j, element(summary, i * m + j) + element(v, i) * element(v, j))

    def combine(self, summary: Array, other: Array, v: Array) -> None:
        for at in range(len(v) ** 2):
            store(summary, at, element(summary, at) + element(other, at))

    def solve(self, summary: Array, terms: Terms, work: Scratch, fits: Fits, row: int) -> None:
        m = len(work.shift)
        share = 1.0 / work.G[m, m]
        for i in range(m):
            for j in range(i, m):
                work.G[i, j] = work.G[j, i] = share * element(summary, i * m + j)
        solve_by_cholesky(terms, work, fits, row)


class RFactor(NamedTuple):
    """Updated by Givens rotations. It solves only the windows whose error is over `good_enough`."""

    A: Array  # (m, m + 1 + p)
    good_enough: float

    def absorb(self, summary: Array, v: Array) -> None:
        for i in range(len(v)):
            length = math.sqrt(summary[i, i] * summary[i, i] + v[i] * v[i])
            if length == 0:
                continue
            cosine, sine = summary[i, i] / length, v[i] / length
            for j in range(i, len(v)):
                old = summary[i, j]
                summary[i, j] = cosine * old + sine * v[j]
                v[j] = cosine * v[j] - sine * old

    def combine(self, summary: Array, other: Array, v: Array) -> None:
        for i in range(len(v)):
            for j in range(len(v)):
                v[j] = other[i, j]
            absorb(self, summary, v)

    def solve(self, summary: Array, terms: Terms, work: Scratch, fits: Fits, row: int) -> None:
        if fits.errors[row] <= self.good_enough:
            return
        m = len(work.shift)
        clear(self.A)
        for j in range(m):
            work.G[j, j] = 0.0
            for i in range(j + 1):
                self.A[j, i] = summary[i, j] / math.sqrt(work.G[m, m])
                work.G[j, j] += self.A[j, i] ** 2
            self.A[j, m] = 0.0 if terms.intercept else work.shift[j] + work.G[m, j]
        solve_by_qr(self.A, terms, work, fits, row)


@inlined
def _add_row(form: Any, summary: Array, X: RowMajor, Y: Array, s: Array, i: int, v: Array) -> None:
    """Welford's update."""
    m, weight = len(v), s[i] if len(s) else 1.0
    if not weight > 0:
        return
    before = summary[m + 2, 0]
    summary[m + 2, 0] += weight
    share = weight / (before + weight)
    root = math.sqrt(before * share)
    for j in range(m):
        value = element(X.values, i * X.stride + j) if j < X.p else Y[j - X.p, i]
        summary[m, j] = summary[m, j] if before else value
        deviation = (value - summary[m, j]) - summary[m + 1, j]
        summary[m + 1, j] += share * deviation
        v[j] = root * deviation
    absorb(form, summary, v)


@helper
def _copy(source: Array, out: Array) -> None:
    for at in range(source.size):
        store(out, at, element(source, at))


@inlined
def _solve_pair(
    form: Any, first: Array, second: Array, both: Array, terms: Terms, work: Scratch, fits: Fits, row: int
) -> None:
    """Chan's update, about the heavier one's first row."""
    m, v = len(work.shift), work.mean
    first, second = (first, second) if first[m + 2, 0] >= second[m + 2, 0] else (second, first)
    if not first[m + 2, 0]:
        return
    _copy(first, both)
    combine(form, both, second, v)
    work.G[m, m] = first[m + 2, 0] + second[m + 2, 0]
    share = second[m + 2, 0] / work.G[m, m]
    root = math.sqrt(share * first[m + 2, 0])
    for j in range(m):
        gap = (second[m, j] - first[m, j]) + (second[m + 1, j] - first[m + 1, j])
        rest = first[m + 1, j] + share * gap
        work.shift[j] = first[m, j] + rest
        work.G[m, j] = rest - (work.shift[j] - first[m, j])
        v[j] = root * gap
    absorb(form, both, v)
    solve(form, both, terms, work, fits, row)


@kernel
def fit_windows(
    form: Any, X: RowMajor, Y: Array, s: Array, window: int, first: int, last: int, prefix: Array, suffixes: Array,
    both: Array, terms: Terms, work: Scratch, fits: Fits,
) -> None:  # fmt: skip
    """The windows that end at rows `first` to `last`. A window of zero is all the rows so far.

    `prefix` and `suffixes` (one for each length under the window's, the first zeros) carry over within a block.
    """
    v = work.mean
    for row in range(first, last):
        place = row % window if window else row
        if place == 0:
            clear(prefix)
            for back in range(1, window if row else 0):
                _copy(suffixes[back - 1], suffixes[back])
                _add_row(form, suffixes[back], X, Y, s, row - back, v)
        _add_row(form, prefix, X, Y, s, row, v)
        if row + 1 >= window:
            _solve_pair(form, prefix, suffixes[window - 1 - place if window else 0], both, terms, work, fits, row)
