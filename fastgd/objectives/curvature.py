"""From a pass's second derivatives to a Hessian or a preconditioner."""

import functools

import numpy as np

from ..kernels import normal_equations
from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import CentredDiagonal, Cholesky, Identity, PerScore, Preconditioner, ZeroSum
from .base import Point
from .problem import Problem


class Curvature:
    """For columns less `shift`. `spread` has their variances, then a one; `free` is the objective's."""

    def __init__(self, problem: Problem, shift: Array, spread: Array, free: Array) -> None:
        self.problem = problem
        self.shift = shift
        self.spread = spread
        self.free = free
        self.k = problem.description.n_scores
        self.width = len(spread)  # parameters for each score
        self.penalty = problem.penalty.on_parameters(self.k)
        self.is_relative = self.k > 1 and problem.family.is_relative
        self.keeps_zero_sum = self.is_relative and not self.penalty.has_kinks

    def defers(self, order: int) -> bool:
        """Whether second derivatives of this order wait until they are used."""
        return False

    def from_moments(self, order: int, each_row: Array | None = None) -> Array:
        """The second derivatives where all the rows have one (k, k) curvature, which by default is one."""
        moments, p = self.problem.moments, self.width - 1
        mean = np.append((moments.shift[:p] - self.shift) + moments.shifted_mean[:p], 1.0)
        if order == DIAGONAL:
            return np.array([[mean, np.append(moments.variance[:p], 0.0) + mean * mean]])
        second = np.outer(mean, mean)
        second[:-1, :-1] += moments.covariance[:p, :p]
        if each_row is None:
            return second[None]
        sizes = np.abs(each_row[np.triu_indices(self.k)] if order == HESSIAN else each_row.diagonal())
        return sizes[:, None, None] * second

    def add_floor(self, second: Array, order: int, least: float) -> None:
        """As if each row had this much more curvature, and the columns were uncorrelated."""
        diagonal = np.arange(self.width)
        if order == DIAGONAL:
            second[:, 1, : self.width] += least * self.spread
        else:
            own = np.flatnonzero(np.equal(*np.triu_indices(self.k))) if order == HESSIAN else np.arange(self.k)
            second[own[:, None], diagonal, diagonal] += least * self.spread

    def blocks(self, point: Point) -> Array:
        """The point's triangles as whole (p + 1)² matrices, without the penalty."""
        blocks = np.empty((len(point.second), self.width, self.width))
        normal_equations.mirror(point.second, blocks)
        return blocks

    def diagonal_sums(self, point: Point) -> tuple[Array, Array]:
        """Each score's curvature-weighted sums of [x, 1] and of their squares, from a DIAGONAL or BLOCKS point."""
        second, m = point.second, self.width
        if point.order == DIAGONAL:
            return second[:, 0, :m], second[:, 1, :m]
        return second[:, :m, m - 1], np.einsum("aii->ai", second)[:, :m]

    def _penalised(self, matrix: Array) -> Array:
        normal_equations.complete(matrix, self.free, self.penalty.l2)
        return matrix

    def hessian(self, point: Point) -> Array:
        blocks, k, m = self.blocks(point), self.k, self.width
        if k == 1:
            return self._penalised(blocks[0])
        a, b = np.triu_indices(k)
        matrix = np.empty((k, k, m, m))
        matrix[a, b] = matrix[b, a] = blocks * np.where(a == b, 1.0, -1.0)[:, None, None]
        if self.is_relative:
            # Adding the same to every class changes no probability. Stiffening that direction leaves the optimum
            # be, unless a kink has a use for it.
            stiffened = 1.0 if self.keeps_zero_sum else self.penalty.unpenalised[:m]
            matrix += np.diag(stiffened * np.einsum("aaii->ai", matrix).min(axis=0) / k)
        return self._penalised(matrix.transpose(0, 2, 1, 3).reshape(k * m, k * m))

    @functools.cached_property
    def _interpolates(self) -> bool:
        """Whether a plain ridge is outweighed by more columns than there are rows."""
        ridge = self.problem.penalty.ridge
        if not ridge or self.penalty.has_kinks:
            return False
        return int(np.count_nonzero(self.spread[:-1] > 10 * ridge)) > self.problem.moments.count

    def centred_diagonal(self, sums: Array, squares: Array) -> CentredDiagonal:
        total = np.maximum(squares[:, -1:], 1e-300)
        centre = sums / total * self.problem.has_intercept
        centre[:, -1] = 0.0
        least = 1e-8 * total * self.spread  # a column whose rows are all saturated
        diagonal = np.maximum(squares - sums * centre, least)
        if self._interpolates:
            # One scale for all keeps the steps in the span of the rows, outside which only the penalty curves.
            diagonal[:, :-1] = diagonal[:, :-1].mean(axis=1, keepdims=True)
        diagonal += self.penalty.l2[: self.width]
        return CentredDiagonal(centre, self.free[: self.width] / np.maximum(diagonal, 1e-300))

    def diagonal(self, point: Point) -> Preconditioner:
        return self.centred_diagonal(*self.diagonal_sums(point))

    def preconditioner(self, point: Point, damping: float = 0.0) -> Preconditioner:
        if point.order == GRADIENT:
            return Identity()
        inverse = self.inverse(point, damping)
        return ZeroSum(inverse, self.k) if self.keeps_zero_sum else inverse

    def inverse(self, point: Point, damping: float) -> Preconditioner:
        if point.order == HESSIAN or (point.order == BLOCKS and self.k == 1):
            return Cholesky(self.hessian(point), damping)
        if point.order == BLOCKS:
            return PerScore([Cholesky(self._penalised(block), damping) for block in self.blocks(point)])
        return self.diagonal(point)
