"""The first pass over the data: means and covariances that merge across threads, chunks and machines."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.matrices import is_tiny
from ..data.rows import Rows
from ..kernels import normal_equations, passes
from ..kernels.normal_equations import EPSILON, FAR, FLAT, NOT_FINITE, OFF_CENTRE, SMALLEST_VARIANCE
from ..kernels.simd import Array, aligned_zeros
from ..kernels.threads import Spans, over_rows
from .preconditioners import factor_in_place
from .qr import r_factor_of_rows, triangle
lazy from ..data.recoding import Recoding


@dataclass
class Moments:
    """The weighted moments of the m columns of [X, Y]. A mean is shift + shifted_mean, in two parts to keep its digits.

    `table` is as `centre_products` leaves it or, unless `full`, as `centre_squares` does.
    """

    shift: Array
    table: Array
    full: bool
    count: int  # of the rows with a positive weight
    dropped: int = 0
    entries: int = 0
    lightest: float = 1.0
    mean_offset: float = 0.0  # of the rows' offsets
    log_weights: float = 0.0  # the sum of their logarithms; taken only with `r_factor`
    class_weights: dict[Any, float] | None = None
    typical: Array | None = None  # (2, targets): a sample's median, and its median distance from that
    r_factor: Array | None = None  # R with RᵀR = total·covariance, to the digits of the data rather than of its squares

    @property
    def total(self) -> float:
        m = len(self.shift)
        return float(self.table[m if self.full else 0, m])

    @property
    def shifted_mean(self) -> Array:
        m = len(self.shift)
        return self.table[m if self.full else 0, :m]

    @property
    def mean(self) -> Array:
        return self.shift + self.shifted_mean

    @property
    def covariance(self) -> Array:
        """The matrix or, unless `full`, its diagonal."""
        m = len(self.shift)
        return self.table[:m, :m] if self.full else self.table[1, :m]

    @functools.cached_property
    def variance(self) -> Array:
        """Zero for a column that varies by no more than its own rounding."""
        variance = self.covariance.diagonal() if self.full else self.covariance
        return np.where(variance > (EPSILON * self.shift) ** 2, variance, 0.0)

    def diagonal(self) -> Moments:
        """Without the covariances."""
        if not self.full:
            return self
        m = len(self.shift)
        return Moments(
            self.shift, np.array([self.table[m, : m + 1], self.table.diagonal()[: m + 1]]), False, self.count
        )

    def recentred(self, typical: Moments) -> Moments:
        """With the means and variances of some typical rows, to centre and scale by, and no covariances."""
        table = typical.diagonal().table.copy()
        table[0, len(self.shift)] = self.total
        return replace(self, shift=typical.shift, table=table, full=False, r_factor=None)

    def select(self, columns: list[int]) -> Moments:
        lines, m = [*columns, len(self.shift)], len(columns)
        table = np.zeros((passes.product_width(m + 1),) * 2 if self.full else (2, m + 1))
        table[: m + 1, : m + 1] = self.table[np.ix_(lines, lines)] if self.full else self.table[:, lines]
        return replace(
            self,
            shift=self.shift[columns],
            table=table,
            r_factor=None if self.r_factor is None else self.r_factor[:, columns],
        )

    def recoded(self, recoding: Recoding) -> Moments:
        """Of the same rows, with their columns encoded anew."""
        shift = recoding.spread(self.shift)
        m = len(shift)
        table = np.zeros((passes.product_width(m + 1),) * 2 if self.full else (2, m + 1))
        r_factor = None if self.r_factor is None else recoding.apply(self.r_factor)
        moments = replace(self, shift=shift, table=table, r_factor=r_factor)
        table[m if self.full else 0, m] = self.total
        moved = recoding.apply(self.shift) - shift
        moments.shifted_mean[:] = recoding.apply(self.shifted_mean) + moved + recoding.constant(m)
        if self.full:
            moments.covariance[...] = recoding.apply(recoding.apply(self.covariance).T)
        else:
            moments.covariance[...] = recoding.variances(self.mean, self.covariance)
        return moments

    def __add__(self, other: Moments) -> Moments:
        """Chan's pairwise update, in which nothing large cancels."""
        first, second = (self, other) if self.total >= other.total else (other, self)
        m, total = len(self.shift), self.total + other.total
        merged = Moments(
            first.shift, first.table.copy(), self.full, self.count + other.count, self.dropped + other.dropped
        )
        merged.typical = first.typical
        merged.log_weights = self.log_weights + other.log_weights
        merged.mean_offset = first.mean_offset
        merged.entries, merged.r_factor, merged.lightest = self.entries + other.entries, first.r_factor, first.lightest
        if self.class_weights is not None and other.class_weights is not None:
            own, theirs = self.class_weights, other.class_weights
            merged.class_weights = {label: own.get(label, 0.0) + theirs.get(label, 0.0) for label in own | theirs}
        if second.total > 0:
            share, gap = second.total / total, (second.shift - first.shift) + (second.shifted_mean - first.shifted_mean)
            if self.full:
                passes.merge_covariances(first.table, second.table, share, gap, merged.table)
            else:
                merged.covariance[:] = (1 - share) * (
                    first.covariance + share * (gap * gap)
                ) + share * second.covariance
            merged.mean_offset += share * (second.mean_offset - first.mean_offset)
            merged.shifted_mean[:] += share * gap
            merged.table[m if self.full else 0, m] = total
            merged.lightest = min(self.lightest, other.lightest)
            if first.r_factor is not None and second.r_factor is not None:
                merged.r_factor = triangle(
                    np.vstack([first.r_factor, second.r_factor, np.sqrt(share * first.total) * gap])
                )
        return merged


def take_moments(rows: Rows, full: bool, with_r_factor: bool = False, robustly: bool = False) -> Moments:
    """Measure the rows, and refuse NaN, infinity and values whose squares are out of range.

    Rows that may not be read again need the moments `with_root`; Huber's loss needs y measured `robustly` too.
    """
    X, p = rows.X, rows.X.p
    shift, block = np.zeros(p + len(rows.Y)), X.block(len(rows.Y), passes.HESSIAN if full else passes.DIAGONAL)
    first = int(np.argmax(rows.weights > 0)) if len(rows.weights) and not rows.weights[0] else 0
    passes.leading_mean(X.layout, rows.Y, rows.weights, first, X.n, block, np.empty(block.shape[1]), shift)
    for _ in range(3):
        table = _sums(rows, shift, full)
        flags = (normal_equations.centre_products if full else normal_equations.centre_squares)(table, shift)
        moments = Moments(shift, table, full, X.n, rows.dropped, X.entries)
        if flags & NOT_FINITE or not flags & OFF_CENTRE:
            break
        shift = moments.mean  # the first rows were not typical
        if not X.is_dense:
            shift[:p] = X.affordable_shift(shift[:p], moments.variance[:p])
            if (shift[:p] == moments.shift[:p]).all() and (
                moments.shifted_mean[p:] ** 2 <= FAR * moments.variance[p:]
            ).all():
                break
    if flags & (NOT_FINITE | FLAT):
        _refuse_extremes(rows, moments)
    if len(rows.weights):
        moments.count = int(np.count_nonzero(rows.weights))
    if rows.description.classes is not None:
        classes = rows.description.classes.tolist()
        totals = np.bincount(rows.Y[0].astype(np.intp), rows.weights if len(rows.weights) else None, len(classes))
        moments.class_weights = dict(zip(classes, totals.tolist()))
        if len(rows.weights):
            moments.lightest = float(rows.weights.min(where=rows.weights > 0, initial=np.inf))
    if len(rows.response.offset) and moments.count:
        moments.mean_offset = float(np.average(rows.response.offset.mean(axis=0), weights=rows.weights_or_ones()))
    if robustly and moments.count:
        counted = rows.Y[:, rows.weights > 0] if moments.count < X.n else rows.Y
        moments.typical = np.transpose([_median_and_spread(y[:: 1 + len(y) // 1000]) for y in counted])
    if with_r_factor:
        moments.log_weights = float(np.log(rows.weights[rows.weights > 0]).sum())
        moments.r_factor = _r_factor_of_covariance(moments)
        moments.r_factor = (
            r_factor_of_rows(rows, moments.shift, moments.shifted_mean)
            if moments.r_factor is None
            else moments.r_factor
        )
    return moments


def _median_and_spread(values: Array) -> tuple[float, float]:
    median = np.sort(values)[len(values) // 2]
    distances = np.sort(np.abs(values[values != median] - median))
    return median, distances[(len(distances) - 1) // 2] if len(distances) else 0.0


def _sums(rows: Rows, shift: Array, full: bool) -> Array:
    order, m = passes.HESSIAN if full else passes.DIAGONAL, len(shift)
    X = rows.X.for_pass(shift, order)
    sums = layout_sums(replace(rows, X=X) if X is not rows.X else rows, shift, full)
    return X.arranged(sums, m + 1) if full else sums


def layout_sums(rows: Rows, shift: Array, full: bool) -> Array:
    """The products or else the squares of [X, Y] less `shift`, and a one, in the layout's own order."""
    X, m = rows.X, len(shift)
    order = passes.HESSIAN if full else passes.DIAGONAL
    shape = X.products_shape(m + 1) if full else (2, passes.squares_width(m + 1))
    add_sums = passes.product_sums if full else passes.square_sums

    def task(spans: Spans) -> Array:
        table, block = aligned_zeros(*shape), X.block(len(rows.Y), order)
        h = np.empty(block.shape[1])
        for first, last in spans:
            add_sums(X.layout, rows.Y, rows.weights, shift, first, last, block, h, table)
        return table

    return over_rows(task, X.n, X.seconds(1, full), rows.n_jobs, shape[0] * shape[1] * 1e-9)


def _refuse_extremes(rows: Rows, moments: Moments) -> None:
    variance = moments.covariance.diagonal() if moments.full else moments.covariance
    if not np.isfinite(variance).all():
        rows.refuse_missing()
        name = rows.column_name(int(np.isfinite(variance).argmin()))
        raise ValueError(f"{name} has values too large to square (the limit is about 1e150); rescale it")
    flat, p = np.flatnonzero((variance < SMALLEST_VARIANCE) & (np.abs(moments.shift) < 1e-100)), rows.X.p
    tiny = [j for j in flat[flat >= p] if is_tiny(rows.Y[j - p]).any()]
    tiny += rows.X.tiny_columns(flat[flat < p]) if flat[0] < p else []
    if tiny:
        raise ValueError(
            f"{rows.column_name(int(tiny[0]))} has values too small to square (the limit is about 1e-140); rescale it"
        )


def _r_factor_of_covariance(moments: Moments) -> Array | None:
    """The Cholesky factor, if the columns are so well conditioned that it loses nothing that matters."""
    m = len(moments.shift)
    L, basis, scale = np.zeros((m, m)), np.empty(m, np.intp), np.empty(m)
    rank = normal_equations.scale_gram(moments.table, moments.shift, True, np.zeros(m), L, basis, scale)
    if not factor_in_place(L, rank) or normal_equations.amplification(L, rank, np.empty(m)) > 1e4:
        return None
    r_factor = np.zeros((rank, m))
    r_factor[:, basis[:rank]] = L[:rank, :rank].T * (scale[:rank] * np.sqrt(moments.total))
    return r_factor


def r_factor_of_moments(moments: Moments) -> Array:
    """The best that can be had without the rows: directions weaker than the sums' rounding count as absent."""
    scale = np.sqrt(moments.variance)
    inverse = np.divide(1.0, scale, out=np.zeros_like(scale), where=scale > 0)
    strengths, axes = np.linalg.eigh(moments.covariance * inverse * inverse[:, None])
    return (
        np.sqrt(np.where(strengths > 1e-13 * strengths[-1], strengths, 0.0) * moments.total)[:, None] * axes.T * scale
    )
