"""A loss with a kink as a saddle point, and the duality gap that proves an answer.

Row i's loss is the largest a·r for a *multiplier* a from low to low + 1, where the residual r is its kink less its
score. The optimum has multipliers that attain those maxima, and whose *pull*, the weighted sum of a·[x, 1], is a
subgradient of the penalty.
"""

from typing import NamedTuple

import numpy as np

from ...data.matrices import frozen
from ...data.rows import NO_OFFSET, NO_WEIGHTS, Rows
from ...kernels.losses import SquaredError
from ...kernels.passes import GRADIENT
from ...kernels.simd import Array
from ...linalg.loss_sums import LossSums, loss_sums
from ...linalg.preconditioners import inner
from ...model.families import Family
from ...objectives.glm import LinearObjective


class Linear(NamedTuple):
    """The loss of rows whose side of the kink is known: base - pull·theta."""

    base: float
    pull: Array

    def value(self, theta: Array) -> float:
        return self.base - inner(self.pull, theta)


class Certificate(NamedTuple):
    theta: Array
    multipliers: Array
    value: float
    gap: float
    residuals: Array
    pull: Array


class Kinks(NamedTuple):
    """Reads the kinks of any of an objective's rows, in memory or on a worker."""

    family: Family
    target: int
    shift: Array  # of the columns, then a zero
    target_shift: float
    total: float

    @staticmethod
    def for_objective(objective: LinearObjective) -> Kinks:
        shift = np.append(objective.shift[:-1], 0.0)
        return Kinks(objective.family, objective.target, shift, objective.shift[-1], objective.problem.moments.total)

    def of(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Each row's kink for a score with no offset, its least multiplier, and its share of the whole weight."""
        at, low = self.family.kink(rows.Y[self.target])
        at = at - self.target_shift
        if len(rows.response.offset):
            at -= rows.response.offset[0]
        shares = rows.weights_or_ones() / self.total
        at[shares == 0] = 0.0  # a dropped row may hold anything
        return at, low, shares


def score_scale(objective: LinearObjective) -> float:
    """A change of score that would matter. Bounds may force the scores to be far larger than the targets."""
    forced = inner(np.abs(objective.penalty.project(np.zeros(objective.p + 1))), np.sqrt(objective.spread))
    return objective.family.score_scale(objective.problem.target(objective.target)) + forced


def pull_of(rows: Rows, shift: Array, amounts: Array) -> Array:
    """amounts @ [X - shift, 1], which is the gradient of squared error at zero for targets of -amounts."""
    plain = rows.with_response(Y=frozen(-amounts[None]), weights=NO_WEIGHTS, offset=NO_OFFSET)
    origin = np.zeros((1, rows.X.p + 1))
    sums = loss_sums(plain, SquaredError(), 0, shift, origin, GRADIENT)
    return LossSums.unpack(sums, origin.shape, GRADIENT).gradient[0]


class Saddle:
    """One score's problem on rows in memory. They may be some of the objective's, with `rest` for the others."""

    def __init__(self, objective: LinearObjective, rows: Rows, rest: Linear | None = None) -> None:
        self.objective = objective
        self.penalty = objective.penalty
        self.rows = rows
        self.rest = rest or Linear(0.0, np.zeros(objective.p + 1))
        kinks = Kinks.for_objective(objective)
        self.at, self.low, self.shares = kinks.of(rows)
        self.dropped = np.flatnonzero(self.shares == 0)
        self.shift = kinks.shift
        self.scale = score_scale(objective)
        self.reach = self.scale * objective.free / np.sqrt(np.where(objective.free, objective.spread, 1.0))

    def scores(self, theta: Array) -> Array:
        scores = self.rows.X.scores(theta[None], self.shift, self.rows.n_jobs).ravel()
        scores[self.dropped] = 0.0
        return scores

    def pull(self, multipliers: Array) -> Array:
        return self.rest.pull + pull_of(self.rows, self.shift, self.shares * multipliers)

    def value(self, theta: Array, residuals: Array) -> float:
        losses = residuals * (self.low + (residuals > 0))
        return inner(self.shares, losses) + self.rest.value(theta) + self.penalty.value(theta)

    def certify(self, theta: Array, multipliers: Array) -> Certificate:
        residuals = self.at - self.scores(theta)
        pull = self.pull(multipliers)
        value = self.value(theta, residuals)
        slack = self.low + (residuals > 0) - multipliers
        gap = inner(self.shares * slack, residuals) + float(self.gains(theta, pull).sum())
        return Certificate(theta, multipliers, value, min(gap, abs(value)), residuals, pull)

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def gains(self, theta: Array, pull: Array) -> Array:
        """Each parameter's part of the gap: the most that pull·theta less the penalty rises as it moves.

        Without L2 the least rounding in the pull would make that infinite, so a move is limited to what shifts the
        scores by their whole scale. It is the normalised gap of Applegate, Hinder, Lu and Lubin (2023).
        """
        penalty = self.penalty
        excess = pull - pull.clip(-penalty.l1, penalty.l1)
        best = np.where(excess == 0, 0.0, excess / penalty.l2)
        best = penalty.project(best.clip(theta - self.reach, theta + self.reach))
        gains = (best - theta) * (pull - penalty.l2 * (best + theta) / 2) - penalty.l1 * (np.abs(best) - np.abs(theta))
        return np.maximum(gains, 0.0)
