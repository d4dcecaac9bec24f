"""A pass for the loss and its derivatives, and what one costs."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..data.matrices import frozen, pass_seconds
from ..data.rows import NO_WEIGHTS, Rows
from ..errors import fits_in_memory
from ..kernels import passes
from ..kernels.losses import Loss, SquaredError
from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT, HESSIAN, VALUE
from ..kernels.simd import LANES, Array, padded
from ..kernels.threads import Spans, over_rows
from ..kernels.tiles import STRIP

LARGEST_HESSIAN = 4096  # parameters, unless Newton's method is asked for by name
STEP_SECONDS = 1.5e-4  # of Python around each pass


def kernel_width(p: int) -> int:
    """Room for p coefficients and an intercept in whole vectors and strips."""
    return padded(p + 1, max(LANES, STRIP))


def second_order_cost(
    n: int, entries: int, sparse: bool, p: int, k: int, order: int, largest: int = LARGEST_HESSIAN
) -> float:
    """See `Objective.cost`."""
    if order == DIAGONAL:
        return 0.5
    size, factors, products = (k * (p + 1), 1, k * (k + 1) // 2) if order == HESSIAN else (p + 1, k, k)
    if size > largest or not fits_in_memory(6 * factors * size**2):
        return math.inf
    gradient = pass_seconds(n, entries, sparse, k)
    extra = pass_seconds(n, entries, sparse, k, products) - gradient + factors * size**2 * (2e-8 + size * 1.5e-11)
    return extra / (gradient + STEP_SECONDS)


def loss_sums(rows: Rows, loss: Loss, target: int, shift: Array, theta: Array, order: int) -> Array:
    """The loss, the gradient and the second derivatives in one flat array: all that a thread or worker sends."""
    X, (k, m) = rows.X.for_pass(shift, order, len(theta)), theta.shape
    shape = second_shape(k, m, order)
    split = 1 + k * kernel_width(m - 1)

    def task(spans: Spans) -> Array:
        out, block = np.zeros(split + math.prod(shape)), X.block(0, order)
        scaled = X.block(0, order) if k > 1 and order >= BLOCKS else block
        work = passes.scratch(2 * k + 2, block.shape[1] - LANES)
        gradient, second = out[1:split].reshape(k, -1), out[split:].reshape(shape)
        for first, last in spans:
            out[0] += passes.loss_sums(
                X.layout,
                rows.Y[target],
                rows.weights,
                loss,
                shift,
                theta,
                first,
                last,
                order,
                block,
                scaled,
                work,
                gradient,
                second,
            )
        return out

    seconds = X.seconds(k, shape[0] if order >= BLOCKS else 0)
    return over_rows(task, X.n, seconds, rows.n_jobs, (split + math.prod(shape)) * 1e-9)


def combine_rows(rows: Rows, amounts: Array, shift: Array) -> Array:
    """amounts (k, n) @ (X - shift): each is the gradient of squared error at zero, for targets of -amounts."""
    p, plain = rows.X.p, replace(rows, Y=frozen(np.ascontiguousarray(-amounts)), weights=NO_WEIGHTS)
    arguments = np.append(shift, 0.0), np.zeros((1, p + 1)), GRADIENT
    return np.array([loss_sums(plain, SquaredError(), a, *arguments)[1 : p + 1] for a in range(len(amounts))])


def mean_loss(rows: Rows, loss: str, delta: Any, parameters: Array) -> float:
    """Without the penalty, summed over targets, at parameters in the user's units."""
    deltas, origin = np.broadcast_to(delta or 0.0, len(rows.Y)), np.zeros(rows.X.p + 1)
    total = 0.0
    for target, theta in enumerate(np.split(parameters, len(rows.Y))):
        function = rows.description.build_loss(loss, float(deltas[target]))
        total += loss_sums(rows, function, target, origin, theta.copy(), VALUE)[0]
    return total / rows.weights_or_ones().sum()


@functools.cache
def second_shape(k: int, m: int, order: int) -> tuple[int, int, int]:
    if order < BLOCKS:
        return (k, 2, passes.squares_width(m)) if order == DIAGONAL else (0, 0, 0)
    return k if order == BLOCKS else k * (k + 1) // 2, passes.product_width(m), passes.product_width(m)
