"""The curvature of a table with large categories, whose Hessian is never a dense matrix unless one is asked for."""

from dataclasses import dataclass

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Rows
from ..kernels.losses import Loss
from ..kernels.passes import BLOCKS, DIAGONAL, HESSIAN
from ..kernels.simd import Array
from ..limits import require_memory
from ..linalg.categories import TableHessian
from ..linalg.category_products import Products, centre_of, take_products
from ..linalg.loss_sums import newton_weights
from ..linalg.preconditioners import PerScore, Preconditioner
from .base import Point
from .curvature import Curvature
lazy from .glm import LinearObjective

_LEAST_CURVATURE = 1e-100  # so that a level whose rows are all saturated is still free to move


@dataclass
class _EachScore:
    products: list[Products]

    def __add__(self, other: _EachScore) -> _EachScore:
        return _EachScore([ours + theirs for ours, theirs in zip(self.products, other.products)])


def _newton_products(
    rows: Rows, loss: Loss, target: int, shift: Array, theta: Array, least: float, centre: Array
) -> _EachScore:
    weights = newton_weights(rows, loss, target, shift, theta, least)
    no_targets = frozen(np.empty((0, rows.X.n)))
    return _EachScore([take_products(rows.with_response(Y=no_targets, weights=frozen(h)), centre) for h in weights])


class TableCurvature(Curvature):
    """Its second derivatives take a pass of their own when they are used, so a trial step is cheap."""

    def __init__(self, objective: LinearObjective) -> None:
        super().__init__(objective.problem, objective.shift[:-1], objective.spread, objective.free)
        self._objective = objective

    def defers(self, order: int) -> bool:
        return self.problem.shape.eliminates(order, self.penalty.has_kinks)

    def _filled(self, point: Point, order: int) -> Point:
        return point if len(point.second) else self._objective.evaluate_in_full(point.theta, order)

    def blocks(self, point: Point) -> Array:
        require_memory(5 * self.k * self.width**2, f"a matrix for {self.width:,} columns", "use solver='auto'")
        return super().blocks(self._filled(point, point.order))

    def diagonal_sums(self, point: Point) -> tuple[Array, Array]:
        return super().diagonal_sums(self._filled(point, DIAGONAL))

    def inverse(self, point: Point, damping: float) -> Preconditioner:
        if len(point.second) or point.order not in (BLOCKS, HESSIAN):
            return super().inverse(point, damping)
        objective, source, moments = self._objective, self.problem.source, self.problem.moments
        centre = centre_of(source, moments, self.problem.has_intercept)[: self.width - 1]
        least = max(objective.least_curvature(point.value - self.penalty.value(point.theta)), _LEAST_CURVATURE)
        theta = point.theta.reshape(objective.shape)
        each = source.reduce(_newton_products, objective.loss, objective.target, objective.shift, theta, least, centre)
        l2, free = self.penalty.l2[: self.width], self.free[: self.width] > 0
        n_jobs = source.n_jobs if isinstance(source, Rows) else None
        blocks: list[Preconditioner] = [
            TableHessian(products, moments.total, l2, free, self.shift - centre, point.value, damping, n_jobs)
            for products in each.products
        ]
        return blocks[0] if self.k == 1 else PerScore(blocks)
