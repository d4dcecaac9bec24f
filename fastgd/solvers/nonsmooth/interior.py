"""A primal-dual interior-point method, each of whose steps is a weighted least-squares fit."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.matrices import frozen
from ...data.rows import NO_OFFSET
from ...kernels.passes import HESSIAN
from ...kernels.simd import Array
from ...linalg.preconditioners import Cholesky, Preconditioner, inner
from ...model.families import SquaredError
from ...model.penalty import Penalty
from ...objectives.glm import LinearObjective
from ..base import Checkpoint
from .base import Goal, KinkedSolver
from .duality import Saddle, pull_of

_FIRST_WIDTH = 5.0  # mean residuals: too narrow a start costs many short steps, too wide a start only one or two
_BLOCKED = 1e-4  # of a step
_WIDENING_EPOCHS = 20
_MOST_REFINEMENTS = 50
_LIGHTEST = 0.1  # a row's weight in the barrier, beside the mean: lighter ones would block steps that ignore them


class PenaltyRows(NamedTuple):
    """The penalty's kinks, each as a row whose score is one coefficient."""

    columns: Array
    at: Array
    low: Array
    shares: Array

    @staticmethod
    def of(saddle: Saddle) -> PenaltyRows:
        """A bound's row is heavier than all that can pull against it, which makes it exact."""
        penalty, objective = saddle.penalty, saddle.objective
        strongest = 2 * (np.sqrt(objective.spread) + penalty.l1)
        parts = []
        for at, low, shares in (
            (np.zeros_like(strongest), -0.5, 2 * penalty.l1),
            (penalty.lower, 0.0, strongest + 2 * penalty.l2 * penalty.lower.clip(min=0)),
            (penalty.upper, -1.0, strongest - 2 * penalty.l2 * penalty.upper.clip(max=0)),
        ):
            columns = np.flatnonzero((objective.free > 0) & np.isfinite(at) & (shares > 0))
            parts.append((columns, at[columns], np.full(len(columns), low), shares[columns]))
        return PenaltyRows(*map(np.concatenate, zip(*parts)))


class _Step(NamedTuple):
    theta: Array
    rise: Array  # in the multipliers
    above: Array
    below: Array
    primal_length: float  # at which a variable would reach zero
    dual_length: float


class InteriorPoint(KinkedSolver):
    """Mehrotra's (1992) predictor and corrector, as Portnoy and Koenker (1997) use them for quantiles.

    A residual is split into `above` - `below`, and a multiplier's range into `used` + `room`. All four stay positive
    while the products above·room and below·used, which add up to the gap, are driven to zero together.
    """

    name = method = "interior_point"
    budget = 300
    _tests = 0
    _idle = 0  # tests since the gap last halved

    def __init__(self, saddle: Saddle, goal: Goal, theta: Array, saved: Checkpoint | None = None) -> None:
        super().__init__(saddle.objective, goal, theta)
        self.saddle = saddle
        self.kinks = kinks = PenaltyRows.of(saddle)
        self.n = saddle.rows.X.n
        self.low = np.append(saddle.low, kinks.low)
        self.shares = np.append(saddle.shares, kinks.shares)
        typical = saddle.shares.sum() / max(self.n - len(saddle.dropped), 1) or 1.0
        # Weighing the barrier as the rows are weighed makes a weight the same as repeats, even among tied optima.
        barrier = np.append(np.maximum(saddle.shares, _LIGHTEST * typical), np.full(len(kinks.at), typical))
        self.emphasis = np.divide(barrier, self.shares, out=np.ones_like(barrier), where=self.shares > 0)
        self.barrier_total = inner(self.emphasis, self.shares) or 1.0

        residuals = self._residuals()
        self.value = saddle.value(theta, residuals[: self.n])
        sizes = np.abs(residuals[: self.n]).clip(max=3 * saddle.scale)
        width = max(inner(saddle.shares, sizes) / self.barrier_total, 1e-9 * saddle.scale) * _FIRST_WIDTH
        self._width = width
        self._centre(residuals, width)
        if (saved := self.resume(saved or {})) and saved["variables"].shape == (4, len(residuals)):
            self.theta = saved["theta"]
            self.above, self.below, self.used, self.room = saved["variables"]
            self.products = self._sum_of_products(*saved["variables"])

    def _centre(self, residuals: Array, width: float) -> None:
        """Give every product the same value. An outlier then has no more say than it will have in the end."""
        product = width * self.emphasis
        lesser = product + 2 * product * product / (np.hypot(residuals, 2 * product) + np.abs(residuals))
        self.above = lesser + np.maximum(residuals, 0.0)
        self.below = lesser - np.minimum(residuals, 0.0)
        self.used = product / self.below
        self.room = product / self.above
        self.products = 2 * width * self.barrier_total

    def _scores(self, theta: Array) -> Array:
        scores = self.saddle.scores(theta)
        return np.append(scores, theta[self.kinks.columns]) if len(self.kinks.at) else scores

    def _residuals(self) -> Array:
        return np.append(self.saddle.at, self.kinks.at) - self._scores(self.theta)

    def _by_parameter(self, values: Array) -> Array:
        """The sum over each parameter's own rows of the penalty."""
        return np.bincount(self.kinks.columns, values[self.n :], len(self.theta))

    def _factor(self, weights: Array, targets: Array) -> tuple[Preconditioner, Array]:
        """One pass gives the least-squares fit's matrix and the rows' part of its right-hand side."""
        problem, n = self.objective.problem, self.n
        rows = self.saddle.rows.with_response(
            Y=frozen(targets[None, :n]), weights=frozen(weights[:n] * problem.moments.total), offset=NO_OFFSET
        )
        ridge = replace(Penalty.uniform(rows.X.p), l2=problem.penalty.l2 + self._by_parameter(weights)[:-1])
        squares = LinearObjective(replace(problem, source=rows, families=[SquaredError()], penalty=ridge))
        squares.shift = self.saddle.shift
        point = squares.evaluate(np.zeros_like(self.theta), HESSIAN)
        return squares.preconditioner(point), -point.gradient

    def _solve(self, factor: Preconditioner, slope: Array, give: Array) -> tuple[Array, Array]:
        """The least-squares step and its scores. Conjugate gradients refine it, where the factor is inexact
        or the last digits are proving hard.
        """
        direction = factor.solve(slope)
        if isinstance(factor, Cholesky) and not factor.damping and not self._tests:
            return direction, self._scores(direction)
        saddle = self.saddle
        weights = self.shares * give
        enough = 0.01 * max(self.products, self.allowed(self.goal.wanted, self.value))
        theta = np.zeros_like(slope)
        scores = np.zeros_like(give)
        energy = inner(slope, direction)
        for _ in range(_MOST_REFINEMENTS):
            moves = self._scores(direction)
            amounts = weights * moves
            curvature = inner(amounts, moves) + inner(saddle.penalty.l2 * direction, direction)
            if not curvature > 1e-14 * energy > 0:  # the columns are aliased along it
                break
            length = energy / curvature
            theta += length * direction
            scores += length * moves
            change = pull_of(saddle.rows, saddle.shift, amounts[: self.n]) + self._by_parameter(amounts)
            slope = slope - length * (change + saddle.penalty.l2 * direction) * self.objective.free
            if inner(np.abs(slope), saddle.reach) <= enough:
                break
            steepest = factor.solve(slope)
            before, energy = energy, inner(slope, steepest)
            direction = steepest + energy / before * direction
        return theta, scores

    def _step(
        self, factor: Preconditioner, pull: Array, amounts: Array, give: Array, aims: tuple[Array, Array]
    ) -> _Step:
        """`aims` are the changes that `above` and `below` would need if the multipliers stood still."""
        slope = pull + self._by_parameter(amounts) + self.saddle.rest.pull - self.saddle.penalty.l2 * self.theta
        theta, scores = self._solve(factor, slope * self.objective.free, give)
        rise = give * (aims[1] - aims[0] - scores)
        of_room = rise / self.room
        of_used = rise / self.used
        above = aims[0] + self.above * of_room
        below = aims[1] - self.below * of_used
        primal = 1 / max(-(above / self.above).min(), -(below / self.below).min(), 1e-9)
        dual = 1 / max(of_room.max(), -of_used.min(), 1e-9)
        if self.saddle.penalty.has_l2:  # which ties the coefficients to the multipliers
            primal = dual = min(primal, dual)
        return _Step(theta, rise, above, below, primal, dual)

    def _moved(self, step: _Step, caution: float) -> tuple[Array, Array, Array, Array]:
        primal = min(caution * step.primal_length, 1.0)
        rise = min(caution * step.dual_length, 1.0) * step.rise
        return self.above + primal * step.above, self.below + primal * step.below, self.used + rise, self.room - rise

    def _sum_of_products(self, above: Array, below: Array, used: Array, room: Array) -> float:
        return float(np.einsum("i,i,i", self.shares, above, room) + np.einsum("i,i,i", self.shares, below, used))

    @np.errstate(all="ignore")  # the step is tested
    def iterate(self) -> float:
        saddle, n = self.saddle, self.n
        give = 1 / (self.above / self.room + self.below / self.used)  # of a multiplier, for a unit change of score
        weights = self.shares * give
        held = self.shares * (self.low + self.used)
        amounts = held + weights * (self.above - self.below)
        factor, pull = self._factor(weights, np.where(weights > 0, amounts / weights, 0.0))
        trial = self._step(factor, pull, amounts, give, (-self.above, -self.below))
        length = min(trial.primal_length, trial.dual_length)
        if length < _BLOCKED and self.epochs < _WIDENING_EPOCHS and not self._tests:
            self._width *= 100  # the optimum is much farther off than the residuals suggested
            self._centre(self._residuals(), self._width)
            return self.value

        progress = min(self._sum_of_products(*self._moved(trial, 1.0)) / self.products, 1.0)
        # Far smaller products spoil the conditioning, but a weak L1 needs them before its zeros can be set.
        least = 0.1 ** (1 + self._tests) * self.allowed(self.goal.wanted, self.value)
        product = max(progress**3 * self.products, least) / (2 * self.barrier_total) * self.emphasis
        bend = trial.rise * min(10 * length, 1.0)  # a trial that was soon blocked says little of the path's curve
        aims = (
            (product + bend * trial.above) / self.room - self.above,
            (product - bend * trial.below) / self.used - self.below,
        )
        amounts = held + weights * (aims[1] - aims[0])
        step = self._step(factor, pull_of(saddle.rows, saddle.shift, amounts[:n]), amounts, give, aims)

        caution = min(max(1 - progress, 0.9), 0.9999)  # far from the path, keep away from the boundary
        moved = self._moved(step, caution)
        products = self._sum_of_products(*moved)
        if not 0 < products < math.inf:
            self._test()
            self.is_spent = True
            return self.values()[0]
        self.above, self.below, self.used, self.room = moved
        self.products = products
        self.theta = self.theta + min(caution * step.primal_length, 1.0) * step.theta
        self.value = saddle.value(self.theta, self.above[:n] - self.below[:n])
        wanted = self.allowed(self.goal.wanted, self.value)
        if min(products, abs(self.value)) <= 10 * wanted:
            before = self.gap
            self._tests += 1
            self._test()
            self._idle = 0 if self.gap < before / 2 else self._idle + 1
            self.is_spent = self.is_within(self.goal.wanted) or self._idle > (1 if self.is_proven else 8)
            if self.is_spent and not self.is_proven:
                self._test(sets_zeros=False)
        return self.value

    def _test(self, sets_zeros: bool = True) -> None:
        """The gap is taken with the coefficients that are nearly at a kink put there."""
        saddle, kinks, n = self.saddle, self.kinks, self.n
        theta = self.theta.copy()
        nearness = np.abs(theta[kinks.columns] - kinks.at) / saddle.reach[kinks.columns]
        closeness = math.sqrt(self.products / self.objective.null) if sets_zeros else 0.0
        is_held = nearness < closeness * np.minimum(self.used[n:], self.room[n:])
        theta[kinks.columns[is_held]] = kinks.at[is_held]
        multipliers = saddle.low + np.where(self.room[:n] < 0.5, 1 - self.room[:n], self.used[:n])
        self.keep(saddle.certify(saddle.penalty.project(theta), multipliers))

    def conclude(self) -> None:
        self._test()
        super().conclude()

    def state(self) -> Checkpoint:
        return {"theta": self.theta, "variables": np.array([self.above, self.below, self.used, self.room])}
