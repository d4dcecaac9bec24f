"""Data, loss and penalty as one objective."""

import copy
import functools
import math
from typing import Any

import numpy as np

from ..data.matrices import pass_seconds
from ..data.rows import Rows, Source
from ..kernels import gd, normal_equations
from ..kernels.losses import FAMILIES
from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, HESSIAN, VALUE
from ..kernels.simd import LANES, Array
from ..linalg import preconditioners
from ..linalg.loss_sums import LARGEST_HESSIAN, kernel_width, loss_sums, second_order_cost, second_shape
from ..linalg.moments import Moments, sparse_shift
from ..linalg.preconditioners import Preconditioner, inner
from ..model.options import Options
from .base import Objective, Point


def typical_curvature(loss: str, target_means: Array) -> float:
    """The most that a typical row's loss curves in its score: one, but for Poisson's on large counts."""
    family = FAMILIES[loss]
    return max(1.0, float(target_means.max())) if family.link and not family.takes_labels else 1.0


class LinearObjective(Objective):
    """One target's objective, by passes over the rows.

    Its parameters are the user's coefficients, and the intercept of columns and target less `shift`: large offsets
    then cancel before anything is multiplied.
    """

    def __init__(self, source: Source, moments: Moments, options: Options, target: int = 0, delta: float = 0.0) -> None:
        self.source, self.moments, self.options, self.target, self.delta = source, moments, options, target, delta
        self.family, self.l1, self.l2 = FAMILIES[options.loss], options.l1, options.l2
        self.p = p = source.description.p
        classes = source.description.classes
        self.k = source.description.n_scores
        self.shape, self.loss = (self.k, p + 1), source.description.build_loss(options.loss, delta)
        self.is_quadratic, self.has_intercept = options.loss == "squared_error", bool(options.fit_intercept)
        self._kept = np.arange(p + 1)
        self._kept[p] += target
        mean, self.variance = moments.mean[self._kept], moments.variance[self._kept]
        if moments.typical is not None and 0 < (100 * moments.typical[1, target]) ** 2 < self.variance[p]:
            mean[p], self.variance[p] = moments.typical[0, target], moments.typical[1, target] ** 2  # wild outliers
        self.shift = np.zeros(p + 1)
        if self.has_intercept:
            self.shift[:p] = sparse_shift(moments, p) if source.description.sparse else mean[:p]
            self.shift[p] = 0.0 if self.family.link else mean[p]
        self.spread = self.variance if self.has_intercept else self.variance + mean * mean
        self.penalised, self.free = self._mask(1.0, False), self._mask(self.spread[:p] > 0, self.has_intercept)
        self._least_noise, self._levels = 0.0, np.zeros(self.k)
        self.null = float(self.spread[p] or mean[p] ** 2 or 1.0) / 2
        if self.family.takes_labels:
            assert classes is not None and moments.class_weights is not None and self.family.link
            shares = np.array([moments.class_weights[label] for label in classes.tolist()]) / moments.total
            self._levels, self.null = self.family.link(shares), -float(shares @ np.log(shares))
            if not options.alpha:  # below it, no row can be on the wrong side
                self.separation_floor = math.log(2) * max(moments.lightest / moments.total, 1e-12)
        elif self.family.link and mean[p] > 0:
            self._levels += self.family.link(mean[p])
            self.null, self._least_noise = self.null / mean[p], 2e-15 * mean[p] * (1 + abs(self._levels[0]))
        self._squared_null = self.null
        if delta:
            self._take_threshold(delta)

    def _take_threshold(self, delta: float) -> None:
        self.delta, self.loss = delta, self.source.description.build_loss(self.options.loss, delta)
        self.null = min(self._squared_null, delta * math.sqrt(2 * self._squared_null))

    def with_threshold(self, delta: float) -> LinearObjective:
        """Huber's loss at another threshold, in the same parameters."""
        other = copy.copy(self)
        other._take_threshold(delta)
        return other

    def _mask(self, columns: Any, intercept: bool) -> Array:
        mask = np.empty(self.shape)
        mask[:, :-1], mask[:, -1] = columns, intercept
        return mask.ravel()

    def as_given(self) -> LinearObjective:
        """The same function of the user's own parameters, for the textbook rules."""
        plain = copy.copy(self)
        plain.__dict__.pop("model", None)
        plain.shift, plain.free = np.zeros(self.p + 1), self._mask(1.0, self.has_intercept)
        return plain

    def null_model(self) -> Array:
        theta = np.zeros(self.shape)
        theta[:, -1] = self._levels * self.has_intercept
        return theta.ravel()

    def balanced(self, theta: Array) -> Array:
        """Less what is common to all of softmax's classes, which only adds to an L2 penalty and no step removes."""
        lines = theta.reshape(self.shape)
        return (lines - lines.mean(axis=0)).ravel() if self.k > 1 and not self.l1 else theta

    def to_user(self, theta: Array) -> Array:
        parameters = theta.reshape(self.shape).copy()
        parameters[:, -1] += self.shift[-1] - np.einsum("ij,j->i", parameters[:, :-1], self.shift[:-1])
        return parameters

    def from_user(self, parameters: Array) -> Array:
        theta = parameters.copy()
        theta[:, -1] -= self.shift[-1] - np.einsum("ij,j->i", theta[:, :-1], self.shift[:-1])
        return theta.ravel() * self.free

    def jacobian(self) -> Array:
        """Of `to_user`, for one score: a row for each of our parameters."""
        matrix = np.eye(self.p + 1)
        matrix[:-1, -1] = -self.shift[:-1]
        return matrix

    def within_reach(self, theta: Array) -> Array:
        """A start at which exp(z) is astronomical is drawn towards the null model, from where a step can be found."""
        for _ in range(1100 if self.family.link else 0):
            if self.evaluate(theta).value < 1e12 * (self.null + 1):
                break
            theta = (theta + self.null_model()) / 2
        return theta

    def penalty(self, theta: Array) -> float:
        if not (self.l1 or self.l2):
            return 0.0
        w = theta * self.penalised
        return self.l2 / 2 * inner(w, w) + (self.l1 * float(np.abs(w).sum()) if self.l1 else 0.0)

    def _point(self, theta: Array, loss: float, gradient: Array, order: int, second: Any) -> Point:
        gradient = gradient[:, : self.p + 1].ravel()
        if self.l2:
            gradient = gradient + self.l2 * self.penalised * theta
        return Point(theta, loss + self.penalty(theta), gradient * self.free, order, second)

    @np.errstate(all="ignore")  # a trial step may overflow; callers test the value
    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        is_known = self.is_quadratic and order == DIAGONAL
        if order >= BLOCKS and self.moments.full and self.family.curvature and np.array_equal(theta, self.null_model()):
            return self.evaluate(theta)._replace(order=order, second=self._second_at_null_model(order))
        taken, split = GRADIENT if is_known else order, 1 + self.k * kernel_width(self.p)
        sums = self.source.reduce(loss_sums, self.loss, self.target, self.shift, theta.reshape(self.shape), taken)
        sums /= self.moments.total
        second = (
            self._second_from_moments(order) if is_known else sums[split:].reshape(second_shape(*self.shape, order))
        )
        if self.family.link and self.has_intercept and order and sums[0] > 10 * self.null:
            self._unsaturate(second, order)
        return self._point(theta, float(sums[0]), sums[1:split].reshape(self.k, -1), order, second)

    def exact_value(self, theta: Array) -> float:
        sums = self.source.reduce(loss_sums, self.loss, self.target, self.shift, theta.reshape(self.shape), VALUE)
        return float(sums[0]) / self.moments.total + self.penalty(theta)

    def _second_at_null_model(self, order: int) -> Array:
        """Every row has the same curvature there, so the moments give the Hessian."""
        assert self.family.curvature
        curvature = np.abs(self.family.curvature(self._levels * self.has_intercept))
        weights = curvature[np.triu_indices(self.k)] if order == HESSIAN else curvature.diagonal()
        return weights[:, None, None] * self._second_from_moments(order)

    def _unsaturate(self, second: Array, order: int) -> None:
        """Far worse than the null model, every row may lie where its loss is straight: lend some curvature."""
        floor, diagonal = 1e-3 * min(self.null, 1.0) * np.append(self.spread[:-1], 1.0), np.arange(self.p + 1)
        if order == DIAGONAL:
            second[:, 1, : self.p + 1] += floor
        else:
            own = np.flatnonzero(np.equal(*np.triu_indices(self.k))) if order == HESSIAN else np.arange(self.k)
            second[own[:, None], diagonal, diagonal] += floor

    @property
    def _offset(self) -> Array:
        """The means less our shift."""
        return (self.moments.shift[self._kept] - self.shift) + self.moments.offset[self._kept]

    def _second_from_moments(self, order: int) -> Any:
        if order == GRADIENT:
            return None
        offset = np.append(self._offset[:-1], 1.0)
        if order == DIAGONAL:
            return np.array([[offset, np.append(self.variance[:-1], 0.0) + offset * offset]])
        second = np.outer(offset, offset)
        second[:-1, :-1] += self.moments.covariance[: self.p, : self.p]
        return second[None]

    def curvature_blocks(self, point: Point) -> Array:
        """The point's triangles as whole (p + 1)² matrices."""
        blocks = np.empty((len(point.second), self.p + 1, self.p + 1))
        normal_equations.mirror(point.second, blocks)
        return blocks

    def diagonal_sums(self, point: Point) -> tuple[Array, Array]:
        """Each score's curvature-weighted sums of [x, 1] and of their squares, from a DIAGONAL or BLOCKS point."""
        second, m = point.second, self.p + 1
        if point.order == DIAGONAL:
            return second[:, 0, :m], second[:, 1, :m]
        return second[:, :m, m - 1], np.einsum("aii->ai", second)[:, :m]

    def _complete(self, matrix: Array) -> Array:
        normal_equations.complete(matrix, self.free, self.penalised, self.l2)
        return matrix

    def hessian(self, point: Point) -> Array:
        blocks, k, m = self.curvature_blocks(point), self.k, self.p + 1
        if k == 1:
            return self._complete(blocks[0])
        a, b = np.triu_indices(k)
        matrix = np.empty((k, k, m, m))
        matrix[a, b] = matrix[b, a] = blocks * np.where(a == b, 1.0, -1.0)[:, None, None]
        # Adding the same to every class changes no probability. Stiffening that direction leaves the optimum be,
        # unless an L1 penalty has a use for it.
        stiff = 1 - self.penalised[:m] if self.l1 else np.ones(m)
        matrix += np.diag(stiff * np.einsum("aaii->ai", matrix).min(axis=0) / k)
        return self._complete(matrix.transpose(0, 2, 1, 3).reshape(k * m, k * m))

    @functools.cached_property
    def _interpolates(self) -> bool:
        """Whether more columns than there are rows outweigh the L2 penalty."""
        return int(np.count_nonzero(self.spread[:-1] > 10 * self.l2)) > self.moments.count

    def centred_diagonal(self, sums: Array, squares: Array) -> preconditioners.CentredDiagonal:
        total = np.maximum(squares[:, -1:], 1e-300)
        centre = sums / total * self.has_intercept
        centre[:, -1] = 0.0
        least = 1e-8 * total * np.append(self.spread[:-1], 1.0)  # a column whose rows are all saturated
        curvature = np.maximum(squares - sums * centre, least)
        if self.l2 and not self.l1 and self._interpolates:
            # One scale for all keeps the steps in the span of the rows, outside which only the penalty curves.
            curvature[:, :-1] = curvature[:, :-1].mean(axis=1, keepdims=True)
        curvature += self.l2 * self.penalised[: self.p + 1]
        return preconditioners.CentredDiagonal(centre, self.free[: self.p + 1] / np.maximum(curvature, 1e-300))

    def diagonal_preconditioner(self, point: Point) -> Preconditioner:
        return self.centred_diagonal(*self.diagonal_sums(point))

    def preconditioner(self, point: Point, damping: float = 0.0) -> Preconditioner:
        preconditioner: Preconditioner
        if point.order == GRADIENT:
            return preconditioners.Identity()
        if point.order == HESSIAN or (point.order == BLOCKS and self.k == 1):
            preconditioner = preconditioners.Cholesky(self.hessian(point), damping)
        elif point.order == BLOCKS:
            preconditioner = preconditioners.PerScore(
                [preconditioners.Cholesky(self._complete(block), damping) for block in self.curvature_blocks(point)]
            )
        else:
            preconditioner = self.diagonal_preconditioner(point)
        return preconditioners.ZeroSum(preconditioner, self.k) if self.k > 1 and not self.l1 else preconditioner

    def seconds(self, products: int = 0) -> float:
        return pass_seconds(self.moments.count, self.moments.entries, self.source.description.sparse, self.k, products)

    def cost(self, order: int) -> float:
        if order >= BLOCKS and self.p > max(4 * self.moments.count, 256):
            return math.inf
        largest = LARGEST_HESSIAN if isinstance(self.source, Rows) else LARGEST_HESSIAN // 2  # each chunk sends one
        return second_order_cost(
            self.moments.count, self.moments.entries, self.source.description.sparse, self.p, self.k, order, largest
        )

    def noise(self, value: float) -> float:
        return super().noise(value) + self._least_noise

    def gap_scale(self, value: float) -> float:
        """An outlier adds all but a constant to Huber's loss, which must not excuse a poor fit of the rest."""
        return min(value, 2 * self.null) if self.delta else value

    def moves_scores_far(self, step: Array) -> bool:
        if not self.family.link:
            return False
        mean_square = np.einsum("ij,j->", step.reshape(self.shape) ** 2, np.append(self.spread[:-1], 1.0))
        return bool(mean_square * self.moments.total > 0.01 * self.moments.lightest)


class QuadraticObjective(LinearObjective):
    """Squared error from its full moments, with no further pass over the rows."""

    @functools.cached_property
    def model(self) -> gd.Moments:
        p, width, covariance = self.p, kernel_width(self.p), self.moments.covariance
        lines = np.zeros((p + 2, width))
        lines[:p, :p], lines[p, :p], lines[p + 1, : p + 1] = (
            covariance[:p, :p],
            covariance[p + self.target, :p],
            self._offset,
        )
        y_mean, lines[p + 1, p] = lines[p + 1, p], 1.0
        strips = np.ascontiguousarray(lines[:p].reshape(p, width // LANES, LANES).transpose(1, 0, 2))
        y_variance = covariance[p + self.target, p + self.target]
        return gd.Moments(
            strips, lines[p].copy(), lines[p + 1].copy(), float(y_mean), float(y_variance), np.zeros((2, width))
        )

    def evaluate(self, theta: Array, order: int = GRADIENT) -> Point:
        lines = np.zeros((2, len(self.model.mean)))
        lines[0, : self.p + 1] = theta
        loss = gd.evaluate(self.model, lines[:1], lines[1:])
        return self._point(theta, loss, lines[1:], order, self._second_from_moments(order))

    def has_cancelled(self, theta: Array, value: float) -> bool:
        """Near a perfect fit, a value from the moments is a small difference of large terms."""
        return value < 1e-4 * (self.null + inner(self.spread[:-1] * theta[:-1], theta[:-1]))

    def measures_gap(self, point: Point, preconditioner: Preconditioner) -> bool:
        """Whether the decrement in this metric is the gap itself, to a few digits."""
        is_sound = isinstance(preconditioner, preconditioners.Cholesky) and preconditioner.is_sound
        return is_sound and not self.has_cancelled(point.theta, point.value)

    def exact_value(self, theta: Array) -> float:
        value = self.evaluate(theta).value
        if not self.has_cancelled(theta, value):
            return value
        if self.moments.r_factor is None:
            return super().exact_value(theta) if self.source.repeatable else value
        line = np.append(theta[:-1], -1.0)
        residual, level = self.moments.r_factor[:, self._kept] @ line, self._offset @ line + theta[-1]
        return float(residual @ residual / self.moments.total + level * level) / 2 + self.penalty(theta)

    def cost(self, order: int) -> float:
        return 0.5 if order == DIAGONAL else self.p / 100

    def noise(self, value: float) -> float:
        return 1e-14 * (value + self.null)
