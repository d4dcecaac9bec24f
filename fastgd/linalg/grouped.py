"""Fits of many groups of rows at once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Rows
from ..kernels import groups, passes
from ..kernels.groups import Fits, Scratch, Terms
from ..kernels.layouts import RowMajor
from ..kernels.normal_equations import FLAT, NOT_FINITE
from ..kernels.passes import HESSIAN, Response
from ..kernels.simd import LANES, Array
from ..kernels.threads import Spans, over_rows
from ..model.families import Family, Target
from .loss_sums import kernel_width
from .moments import take_moments
lazy from ..kernels.group_newton import Search, Traits, fit_by_newton

GOOD_ENOUGH = 2e-10  # a bound on the relative error
_TARGETS_AT_ONCE = 32  # their products with each other are taken too, to no purpose


class Grouped(NamedTuple):
    rows: Rows
    codes: Array  # each row's group, or the number of groups for a row in none
    order: Array  # the rows by group
    starts: Array  # of each group in `order`, and then of the rows in none

    @staticmethod
    def sorted(rows: Rows, codes: Array, count: int) -> Grouped:
        starts = np.append(0, np.bincount(codes, minlength=count + 1).cumsum())
        order = np.empty(len(codes), np.intp)
        groups.sort_by_group(codes, starts.copy(), order)
        return Grouped(rows, codes, order, starts[:-1])

    def take(self, group: int) -> Rows:
        return self.rows.take(self.order[self.starts[group] : self.starts[group + 1]])

    def sums(self, values: Array) -> Array:
        return np.bincount(self.codes, values, len(self.starts))[:-1]


def empty_fits(count: int, k: int, p: int) -> Fits:
    squares, spreads = np.zeros((2, count, k))
    unsolved = np.full((count, p), np.nan), np.zeros(count, np.intp), np.full(count, np.inf)
    return Fits(np.zeros((count, k, p + 1)), squares, spreads, *unsolved)


def side_by_side(each: list[Fits]) -> Fits:
    """Of the same groups, for more targets."""
    theta, squares, spreads = (np.concatenate(parts, axis=1) for parts in zip(*(fits[:3] for fits in each)))
    errors = np.max([fits.errors for fits in each], axis=0)
    return Fits(theta, squares, spreads, each[0].variances, each[0].ranks, errors)


def make_scratch(p: int, k: int) -> Scratch:
    width = passes.product_width(p + k + 1)
    shift, mean = np.empty((2, p + k))
    l2, scale, x = np.empty((3, p))
    return Scratch(np.zeros((width, width)), shift, l2, np.zeros((p, p)), np.empty(p, np.intp), scale, x, mean)


def packed(rows: Rows, order: Array) -> tuple[RowMajor, Response]:
    """Those rows, side by side in float64. X must be in a layout that `by_rows` gives."""
    X = rows.X
    values = np.empty(len(order) * X.p)
    if isinstance(X.layout, RowMajor):
        groups.gather(X.layout, order, values)
    else:
        values[:] = X.take(order).dense().ravel()
    parts = [np.empty((*part.shape[:-1], len(order) if len(part) else 0)) for part in rows.response]
    for part, out in zip(rows.response, parts):
        for line, packed_line in zip(np.atleast_2d(part), np.atleast_2d(out)):
            groups.gather(RowMajor(line, 1, 1), order[: len(packed_line)], packed_line)
    return RowMajor(frozen(values), X.p, X.p), Response(*map(frozen, parts))


def scores_by_group(slabs: Iterable[tuple[slice, Array]], parameters: Array, codes: Array) -> Array:
    """(n, k): each row's scores under its own group's parameters. A code past the last group counts as the last."""
    scores = np.empty((len(codes), parameters.shape[1]))
    for part, slab in slabs:
        theta = parameters.take(codes[part], axis=0, mode="clip")
        scores[part] = np.einsum("ikj,ij->ik", theta[:, :, :-1], slab) + theta[:, :, -1]
    return scores


def _over_groups(
    grouped: Grouped, fits: Fits, passes_each: int,
    work: Callable[[RowMajor, Response, Array, Fits], int],
) -> None:  # fmt: skip
    """Threads take spans of the sorted rows, each with the groups that start in it. `work` returns moments' flags."""
    rows, _, order, starts = grouped

    def task(spans: Spans) -> Array:
        flags = 0
        for span in spans:
            first, last = np.searchsorted(starts[:-1], span)
            own = Fits(*(array[first:last] for array in fits))
            flags |= work(
                *packed(rows, order[starts[first] : starts[last]]), starts[first : last + 1] - starts[first], own
            )
        return np.array([flags & (NOT_FINITE | FLAT)])

    size = fits.theta[0].size
    each_pass = rows.X.seconds(1, 1) + (len(starts) - 1) * (5e-7 + size**3 * 1e-10)
    seconds = rows.X.n * 1e-8 + passes_each * each_pass
    if over_rows(task, int(starts[-1]), seconds, rows.n_jobs)[0] or starts[-1] < rows.X.n:
        take_moments(rows, False)  # raises for NaN, naming the row as the user knows it


def _block(lines: int) -> tuple[Array, Array]:
    block = passes.scratch(lines, passes.block_rows(lines, HESSIAN))
    return block, np.empty(block.shape[1])


def least_squares_by_group(grouped: Grouped, terms: Terms) -> Fits:
    rows = grouped.rows
    p, k = rows.X.p, len(rows.Y)
    if k > (most := max(p, _TARGETS_AT_ONCE)):
        blocks = (grouped._replace(rows=rows.with_response(Y=rows.Y[a : a + most])) for a in range(0, k, most))
        return side_by_side([least_squares_by_group(block, terms) for block in blocks])

    def work(X: RowMajor, response: Response, own: Array, fits: Fits) -> int:
        arguments = X, response.Y, response.weights, own, terms, *_block(p + k + 1), make_scratch(p, k), fits
        flags, sizes = groups.fit_by_cholesky(*arguments), np.diff(own)
        rough = np.flatnonzero(((fits.errors > GOOD_ENOUGH) | (fits.squares.min(axis=1) < 0)) & (sizes > 0))
        size_classes = np.frexp(sizes[rough])[1]  # so that one long group does not slow the short ones
        for size_class in np.unique(size_classes):
            chosen = rough[size_classes == size_class]
            groups.fit_by_qr(*arguments, chosen, np.empty((p + k, sizes[chosen].max() + p)))
        return flags

    fits = empty_fits(len(grouped.starts) - 1, k, p)
    _over_groups(grouped, fits, 1, work)
    return fits


def newton_by_group(grouped: Grouped, terms: Terms, family: Family, tol: float) -> Fits:
    """Of one target, whose rows have been checked. Groups that are left unsolved have an infinite error."""
    description = grouped.rows.description
    p, k, loss = description.p, description.n_scores, description.kernel_loss(family)
    has_kinks = bool(terms.l1.any() or np.isfinite([terms.lower, terms.upper]).any())
    is_free = not (has_kinks or terms.l2.any() or description.has_offset)
    floor = family.null_model(Target(0.5, 1.0, 1.0, np.full(2, 0.5), 1.0)).separation_floor if is_free else 0.0
    traits = Traits(not family.link_name, has_kinks, floor, tol)

    def work(X: RowMajor, response: Response, own: Array, fits: Fits) -> int:
        if terms.intercept and family.link_name and not family.takes_labels:
            fits.theta[:, 0, p] = _rough_intercepts(response, own, family)
        fit_by_newton(X, response, loss, own, terms, traits, *_block(p + 2), make_scratch(p, 1), _search(p, k), fits)
        return 0

    fits = empty_fits(len(grouped.starts) - 1, k, p)
    _over_groups(grouped, fits, 8 * k, work)
    return fits


@np.errstate(all="ignore")
def _rough_intercepts(response: Response, starts: Array, family: Family) -> Array:
    def mean(values: Array) -> Array:
        return np.add.reduceat(np.append(values, 0.0), starts[:-1]) / np.diff(starts)

    scores = family.link(mean(response.Y[0])) - (mean(response.offset[0]) if len(response.offset) else 0.0)
    return np.where(np.isfinite(scores), scores, 0.0)


def _search(p: int, k: int) -> Search:
    size, width = k * (p + 1), passes.product_width(p + 1)
    block = _block(p + 1)[0]
    derivatives = np.empty((k, kernel_width(p))), np.empty((k * (k + 1) // 2, width, width))
    blocks = block, _block(p + 1)[0] if k > 1 else block, passes.scratch(2 * k + 2, block.shape[1] - LANES)
    squares = np.empty((size, size)), np.empty((size, size))
    return Search(np.empty(p + 1), np.empty((k, p + 1)), *derivatives, *blocks, np.empty((9, size)), *squares)
