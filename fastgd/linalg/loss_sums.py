"""A pass for the loss and its derivatives."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..data.matrices import frozen
from ..data.rows import NO_OFFSET, NO_WEIGHTS, Rows
from ..kernels import passes
from ..kernels.losses import Loss, SquaredError
from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, VALUE
from ..kernels.simd import LANES, Array, aligned_zeros, padded
from ..kernels.threads import Spans, over_rows
from ..kernels.tiles import STRIP
from ..model.families import Family


def kernel_width(p: int) -> int:
    """Room for p coefficients and an intercept in whole vectors and strips."""
    return padded(p + 1, max(LANES, STRIP))


@functools.cache
def _second_shape(k: int, m: int, order: int) -> tuple[int, int, int]:
    if order < BLOCKS:
        return (k, 2, passes.squares_width(m)) if order == DIAGONAL else (0, 0, 0)
    return k if order == BLOCKS else k * (k + 1) // 2, passes.product_width(m), passes.product_width(m)


class LossSums(NamedTuple):
    value: float
    gradient: Array  # (k, p + 1)
    second: Array  # as `passes.loss_sums` leaves it

    @staticmethod
    def unpack(sums: Array, shape: tuple[int, int], order: int) -> LossSums:
        """From what `loss_sums` returns for parameters of this shape."""
        k, m = shape
        split = 1 + k * kernel_width(m - 1)
        second = sums[split:].reshape(_second_shape(k, m, order))
        return LossSums(float(sums[0]), sums[1:split].reshape(k, -1)[:, :m], second)


def loss_sums(rows: Rows, loss: Loss, target: int, shift: Array, theta: Array, order: int) -> Array:
    """The loss, the gradient and the second derivatives in one flat array: all that a thread or worker sends."""
    k, m = theta.shape
    X, response = rows.X.for_pass(shift, order, k), rows.response.of_target(target)
    shape: tuple[int, ...] = _second_shape(k, m, order)
    if order >= BLOCKS:
        shape = shape[0], *X.products_shape(m)
    split = 1 + k * kernel_width(m - 1)
    size = split + math.prod(shape)

    def task(spans: Spans) -> Array:
        out = aligned_zeros(1, LANES + size)[0, LANES - 1 : -1]  # so that the sums after the loss start on a vector
        block = X.block(0, order)
        scaled = X.block(0, order) if k > 1 and order >= BLOCKS else block
        work = passes.scratch(2 * k + 2, block.shape[1] - LANES)
        gradient, second = out[1:split].reshape(k, -1), out[split:].reshape(shape)
        for first, last in spans:
            out[0] += passes.loss_sums(
                X.layout, response, loss, shift, theta, first, last, order, block, scaled, work, gradient, second
            )
        return out

    sums = over_rows(task, X.n, X.seconds(k, shape[0] if order >= BLOCKS else 0), rows.n_jobs, size * 1e-9)
    if shape == _second_shape(k, m, order):
        return sums
    return np.concatenate([sums[:split], *(X.arranged(part, m).ravel() for part in sums[split:].reshape(shape))])


def newton_weights(rows: Rows, loss: Loss, target: int, shift: Array, theta: Array, least: float) -> Array:
    """(k, n): the weights under which the rows' products are each score's Hessian, with `least` more curvature."""
    k = len(theta)
    X, response = rows.X.for_pass(shift, GRADIENT, k), rows.response.of_target(target)
    out = np.empty((k, X.n))

    def task(spans: Spans) -> None:
        block = X.block()
        work = passes.scratch(2 * k + 2, block.shape[1] - LANES)
        for first, last in spans:
            passes.write_newton_weights(X.layout, response, loss, shift, theta, least, first, last, block, work, out)

    over_rows(task, X.n, X.seconds(k), rows.n_jobs)
    return out


def combine_rows(rows: Rows, amounts: Array, shift: Array) -> Array:
    """amounts (k, n) @ (X - shift): each is the gradient of squared error at zero, for targets of -amounts."""
    p = rows.X.p
    plain = rows.with_response(Y=frozen(np.ascontiguousarray(-amounts)), weights=NO_WEIGHTS, offset=NO_OFFSET)
    arguments = np.append(shift, 0.0), np.zeros((1, p + 1)), GRADIENT
    return np.array([loss_sums(plain, SquaredError(), a, *arguments)[1 : p + 1] for a in range(len(amounts))])


def mean_loss(rows: Rows, families: list[Family], parameters: Array) -> float:
    """Without the penalty, summed over targets, at parameters in the user's units."""
    origin, total = np.zeros(rows.X.p + 1), 0.0
    for target, (family, theta) in enumerate(zip(families, np.split(parameters, len(families)))):
        total += loss_sums(rows, rows.description.kernel_loss(family), target, origin, theta.copy(), VALUE)[0]
    return total / rows.weights_or_ones().sum()
