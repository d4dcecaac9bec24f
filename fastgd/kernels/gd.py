"""Full-batch epochs of the textbook update. Parameters are flat, in the user's units."""

from typing import NamedTuple

from .jit import inlined, kernel, polymorphic
from .layouts import Layout
from .losses import Loss
from .optimizers import Iterate, Rule, penalty, rate_at, update
from .passes import GRADIENT, Response, loss_sums
from .simd import LANES, Array, as_index, element, lane_sum, load, multiply_add, splat, store

type Model = Moments | Batch


@polymorphic
def mean_loss(model: Model, theta: Array, gradient: Array) -> float:
    """Return the mean loss at theta, and write its gradient."""
    return 0.0


@polymorphic
def step_length(model: Model, state: Iterate, rule: Rule, step: int) -> float:
    return rate_at(rule, step)


class Moments(NamedTuple):
    """Squared error from its moments: an epoch costs p², whatever the number of rows."""

    covariance: Array  # (width / LANES, p, LANES): strips of columns, so that it is read in order
    cross: Array  # (width,): the columns' covariance with y
    mean: Array  # (width,), with a one at p
    y_mean: float
    y_variance: float
    spare: Array  # (2, width)

    def mean_loss(self, theta: Array, gradient: Array) -> float:
        level, fitted = _apply_moments(self, theta, 1.0, gradient)
        return 0.5 * (level * level + (fitted + self.y_variance if fitted > -self.y_variance else 0.0))

    def step_length(self, state: Iterate, rule: Rule, step: int) -> float:
        if rule.rate:
            return rate_at(rule, step)
        length = shrinkage = 0.0
        for j in range(state.theta.size):
            slope = state.gradient[0, j] + state.l2[0, j] * state.theta[0, j]
            self.spare[0, j] = slope = slope * state.free[0, j]
            length += slope * slope
            shrinkage += state.l2[0, j] * slope * slope
        level, fitted = _apply_moments(self, self.spare[:1], 0.0, self.spare[1:])
        curvature = level * level + fitted + shrinkage
        return length / curvature if curvature > 0 else 0.0


@inlined
def _apply_moments(model: Moments, theta: Array, with_y: float, gradient: Array) -> tuple[float, float]:
    """Write the gradient; return the mean residual, and wᵀ(Cw - 2c), which is the residuals' variance less y's."""
    p = model.covariance.shape[1]
    residual = element(theta, p) - with_y * model.y_mean
    fitted = splat(0.0)
    for i in range(p):
        residual = multiply_add(element(model.mean, i), element(theta, i), residual)
    for j in range(0, len(model.mean), LANES):
        cross = with_y * load(model.cross, j)
        even, odd = -cross, splat(0.0)
        for i in range(0, p - 1, 2):
            even = multiply_add(element(theta, i), load(model.covariance, j * p + i * LANES), even)
            odd = multiply_add(element(theta, i + 1), load(model.covariance, j * p + (i + 1) * LANES), odd)
        if p % 2:
            odd = multiply_add(element(theta, p - 1), load(model.covariance, j * p + (p - 1) * LANES), odd)
        fitted = multiply_add(load(theta, j), even + odd - cross, fitted)
        store(gradient, j, multiply_add(residual, load(model.mean, j), even + odd))
    return residual, lane_sum(fitted)


class Batch(NamedTuple):
    """Any loss on rows too few to share between threads."""

    X: Layout
    response: Response
    loss: Loss
    origin: Array  # zeros (p + 1,)
    total_weight: float
    block: Array
    work: Array
    unused: Array

    def mean_loss(self, theta: Array, gradient: Array) -> float:
        for j in range(gradient.size):
            store(gradient, j, 0.0)
        total = loss_sums(
            self.X, self.response, self.loss, self.origin, theta, as_index(0), self.response.Y.shape[1],
            as_index(GRADIENT), self.block, self.block, self.work, gradient, self.unused,
        )  # fmt: skip
        for j in range(gradient.size):
            store(gradient, j, element(gradient, j) / self.total_weight)
        return total / self.total_weight


@kernel
def update_once(state: Iterate, rule: Rule, step: int) -> None:
    update(state, rule, rate_at(rule, step), step)


@kernel
def evaluate(model: Model, theta: Array, gradient: Array) -> float:
    return mean_loss(model, theta, gradient)


@kernel
def descend(
    model: Model,
    state: Iterate,
    rule: Rule,
    done: int,
    relative: float,
    absolute: float,
    high: float,
    objectives: Array,
) -> tuple[int, bool]:
    """Fill `objectives` with the epochs after `done`; stop once one passes `high` or changes by next to nothing.

    Returns the count, and whether it was the latter.
    """
    before = mean_loss(model, state.theta, state.gradient) + penalty(state, rule)
    for epoch in range(len(objectives)):
        step = done + epoch + 1
        update(state, rule, step_length(model, state, rule, step), step)
        objectives[epoch] = after = mean_loss(model, state.theta, state.gradient) + penalty(state, rule)
        if not after < high or abs(before - after) <= relative * after + absolute:
            return epoch + 1, after < high
        before = after
    return len(objectives), False
