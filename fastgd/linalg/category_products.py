"""The weighted products of a table's columns, in memory that grows no faster than its rows and levels."""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import sparse

from ..data.rows import Rows, Source
from ..data.tables import Slots, TableMatrix
from ..kernels.categories import Cross, gather_cross
from ..kernels.simd import LANES, Array
from ..kernels.threads import Spans, over_rows
from .costs import count_paired
from .moments import Moments, layout_sums

_GATHERED = 256  # rows of one level at a time


def as_sparse(cross: Cross, width: int) -> sparse.csr_array:
    begin, end = cross.starts[0], cross.starts[-1]
    arrays = cross.weights[begin:end], cross.slots[begin:end], cross.starts - begin
    return sparse.csr_array(arrays, shape=(len(cross.starts) - 1, width))


def as_cross(matrix: sparse.csr_array) -> Cross:
    return Cross(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False), matrix.data)


@dataclass
class Products:
    """Of the slots and the *lines*: the numeric columns and the targets, each less its centre, and then a one."""

    slots: Slots
    n_paired: int
    n_lines: int
    sums: Array  # for `Slots.unpack`
    cross: Cross  # a row for each slot of a large category

    def __add__(self, other: Products) -> Products:
        cross = self.cross
        if len(other.cross.slots):
            both = as_sparse(cross, self.slots.bounds[-1]) + as_sparse(other.cross, self.slots.bounds[-1])
            cross = as_cross(both.sorted_indices())
        return replace(self, sums=self.sums + other.sums, cross=cross)

    def cross_of(self, first: int, last: int) -> Cross:
        """For the categories from `first` up to `last`, which are large."""
        begin, end = self.slots.bounds[[first, last]] - self.slots.bounds[self.n_paired]
        return self.cross._replace(starts=self.cross.starts[begin : end + 1])


def centre_of(source: Source, moments: Moments, has_intercept: bool) -> Array:
    """For [X, Y]: the means, but for the levels'."""
    centre = moments.mean * has_intercept
    for category in source.description.categories:
        centre[category.start : category.stop] = 0.0
    return centre


def take_products(rows: Rows, centre: Array) -> Products:
    """`centre` has an entry for each column and target, and is zero for the levels."""
    X = rows.X
    assert isinstance(X, TableMatrix)
    n_paired = count_paired([len(category) for category in X.categories])
    sums = layout_sums(replace(rows, X=X.paired(n_paired)), centre, full=True)
    pieces = [piece for c in range(n_paired, len(X.categories)) for piece in _cross_pieces(rows, X, c)]
    lengths = np.concatenate([np.zeros(1, np.int64), *(np.diff(piece.starts) for piece in pieces)])
    slots = np.concatenate([np.empty(0, np.int32), *(piece.slots[: piece.starts[-1]] for piece in pieces)])
    weights = np.concatenate([np.empty(0), *(piece.weights[: piece.starts[-1]] for piece in pieces)])
    n_lines = len(X.slots.places) + len(rows.Y) + 1
    return Products(X.slots, n_paired, n_lines, sums, Cross(lengths.cumsum(), slots, weights))


def _cross_pieces(rows: Rows, X: TableMatrix, c: int) -> list[Cross]:
    narrower, n_slots = int(X.slots.bounds[c]), int(X.slots.bounds[c + 1] - X.slots.bounds[c])
    if not narrower:
        return [Cross(np.zeros(n_slots + 1, np.int64), np.empty(0, np.int32), np.empty(0))]
    order, starts = X.sorted_rows(c)

    def task(spans: Spans) -> list[Cross]:
        sums, pieces = np.zeros(narrower), []
        found, weights = np.zeros((c, _GATHERED + LANES), np.int32), np.zeros(_GATHERED + LANES)
        for first, last in spans:
            room = 1 + min(c * int(starts[last] - starts[first]), narrower * (last - first))
            piece = Cross(np.zeros(last - first + 1, np.int64), np.empty(room, np.int32), np.empty(room))
            gather_cross(
                X.layout.categories, order, starts[first : last + 1], rows.weights, found, weights, sums, piece
            )
            pieces.append(piece)
        return pieces

    return over_rows(task, n_slots, X.n * c * 2e-9, rows.n_jobs, 1e-5 + narrower * 1e-9)
