"""The shape of a problem, and what its passes cost."""

import math
from typing import NamedTuple

from ..data.matrices import Matrix
from ..data.rows import Rows, Source
from ..kernels.passes import DIAGONAL, HESSIAN
from ..limits import fits_in_memory
from ..tuning import LARGEST_HESSIAN, STEP_SECONDS
from .moments import Moments


class Shape(NamedTuple):
    """All that the choice of a route depends on, apart from the options."""

    n: int
    p: int
    entries: int  # stored values
    n_scores: int
    layout: type[Matrix]
    in_memory: bool = True
    repeatable: bool = True

    @staticmethod
    def of(source: Source, moments: Moments | None = None) -> Shape:
        """Rows that are not in memory count as none until there are `moments`."""
        if moments is not None:
            n, entries = moments.count, moments.entries
        else:
            n, entries = (source.X.n, source.X.entries) if isinstance(source, Rows) else (0, 0)
        data = source.description
        return Shape(n, data.p, entries, data.n_scores, data.layout, source.in_memory, source.repeatable)

    def pass_seconds(self, products: int = 0) -> float:
        """Roughly, on one core, for a gradient and that many Gram matrices."""
        return self.layout.pass_seconds(self.n, self.entries, self.n_scores, products)

    def cost(self, order: int = HESSIAN) -> float:
        """Of taking second derivatives of this order and factoring them, in gradient passes; infinite if too large."""
        if order == DIAGONAL:
            return 0.5
        k = self.n_scores
        size, factors, products = (k * (self.p + 1), 1, k * (k + 1) // 2) if order == HESSIAN else (self.p + 1, k, k)
        largest = LARGEST_HESSIAN if self.in_memory else LARGEST_HESSIAN // 2  # each chunk sends one
        if size > largest or self.p > max(4 * self.n, 256) or not fits_in_memory(6 * factors * size**2):
            return math.inf
        gradient = self.pass_seconds()
        factoring = factors * size**2 * (2e-8 + size * 1.5e-11)
        return (self.pass_seconds(products) - gradient + factoring) / (gradient + STEP_SECONDS)
