"""The shape of a problem, and what its passes cost."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import tuning
from ..data.matrices import Matrix
from ..data.rows import Rows, Source
from ..kernels.passes import BLOCKS, DIAGONAL, HESSIAN
from ..kernels.simd import LANES
from ..limits import fits_in_memory
from .moments import Moments
lazy from ..data.tables import table_seconds

_CONJUGATE_STEPS = 50  # that a solve among further large categories is expected to take


def count_paired(widths: Sequence[int]) -> int:
    """How many of a table's categories, from the narrowest, go into a dense matrix. The others are *large*."""
    widths = sorted(widths)
    totals = itertools.accumulate(widths)
    paired = sum(
        width <= tuning.LARGE_LEVELS and total < tuning.LARGEST_HESSIAN for width, total in zip(widths, totals)
    )
    return min(paired, len(widths) - 1) if widths and widths[-1] > tuning.ELIMINATED_LEVELS else paired


class Shape(NamedTuple):
    """All that the choice of a route depends on, apart from the options."""

    n: int
    p: int
    entries: int  # stored values
    n_scores: int
    layout: type[Matrix]
    in_memory: bool = True
    repeatable: bool = True
    levels: tuple[int, ...] = ()  # the columns of each category that is held as codes
    n_targets: int = 1

    @staticmethod
    def of(source: Source, moments: Moments | None = None) -> Shape:
        """Rows that are not in memory count as none until there are `moments`."""
        if moments is not None:
            n, entries = moments.count, moments.entries
        else:
            n, entries = (source.X.n, source.X.entries) if isinstance(source, Rows) else (0, 0)
        data = source.description
        levels = tuple(map(len, data.categories))
        place = source.in_memory, source.repeatable
        return Shape(n, data.p, entries, data.n_scores, data.layout, *place, levels, data.n_targets)

    @property
    def targets_at_once(self) -> int:
        return max(self.p - sum(self.levels), tuning.MOST_TARGETS)

    @property
    def has_many_targets(self) -> bool:
        """Whether their products are taken a block at a time, which needs the rows at hand."""
        return self.n_targets > tuning.MOST_TARGETS and self.in_memory and self.n_targets > self.targets_at_once

    def pass_seconds(self, products: int = 0) -> float:
        """Roughly, on one core, for a gradient and that many Gram matrices."""
        if self.levels:
            return table_seconds(self.n, self.p - sum(self.levels), len(self.levels), self.n_scores, products)
        return self.layout.pass_seconds(self.n, self.entries, self.n_scores, products)

    def cost(self, order: int = HESSIAN) -> float:
        """Of taking second derivatives of this order and factoring them, in gradient passes; infinite if too large."""
        if order == DIAGONAL:
            return 0.5
        k = self.n_scores
        size, factors, products = (k * (self.p + 1), 1, k * (k + 1) // 2) if order == HESSIAN else (self.p + 1, k, k)
        largest = tuning.LARGEST_HESSIAN if self.in_memory else tuning.LARGEST_HESSIAN // 2  # each chunk sends one
        if size > largest or self.p > max(4 * self.n, 256) or not fits_in_memory(6 * factors * size**2):
            return math.inf
        gradient = self.pass_seconds()
        return (self.pass_seconds(products) - gradient + factors * _factoring_seconds(size)) / (
            gradient + tuning.STEP_SECONDS
        )

    @property
    def has_large_category(self) -> bool:
        return count_paired(self.levels) < len(self.levels)

    @property
    def dense_columns(self) -> int:
        """Those that are left once the large categories are eliminated."""
        return self.p - sum(sorted(self.levels)[count_paired(self.levels) :])

    def eliminates(self, order: int, has_kinks: bool) -> bool:
        """Whether steps of this order come from eliminating large categories. Kinks need the whole matrix."""
        is_by_score = order == BLOCKS or (order == HESSIAN and self.n_scores == 1)
        return bool(self.levels) and is_by_score and not has_kinks and self.has_large_category

    def solving_cost(self, order: int, has_kinks: bool) -> float:
        """As `cost`, by elimination where that applies."""
        if not self.eliminates(order, has_kinks):
            return self.cost(order)
        k, size = self.n_scores, self.dense_columns + 1
        *further, widest = sorted(self.levels)[count_paired(self.levels) :]
        numbers = self.p - sum(self.levels)
        if size > 2 * tuning.LARGEST_HESSIAN or not fits_in_memory(
            6 * k * (size * (size + sum(further)) + numbers * widest)
        ):
            return math.inf
        met = min(self.n * (len(self.levels) - 1) / widest, size) + numbers  # by one level of the widest
        seconds = self.n * len(self.levels) * 2e-9 + widest * met**2 * 4e-10 + _factoring_seconds(size)
        seconds += len(further) * (size // LANES + 2) * _CONJUGATE_STEPS * self.n * 3e-10
        return (self.pass_seconds(k) + k * seconds) / (self.pass_seconds() + tuning.STEP_SECONDS)


def _factoring_seconds(size: int) -> float:
    return size**2 * (2e-8 + size * 1.5e-11)
