"""Newton's method, damped by a line search. Under L1 each step solves the penalised quadratic model exactly."""

import numpy as np

from ..kernels.lasso import sweep_coordinates
from ..kernels.passes import HESSIAN
from ..kernels.vectors import Array
from ..preconditioners import Cholesky, Identity, Metric, inner
from ..objective import Objective, Point
from .base import Saved
from .descent import Descent
from .stopping import NEARLY, Judge

_LEAP = 50.0  # steps: enough to saturate any row that the model is crawling after


class Newton(Descent):
    name = "newton"
    budget = 200

    def __init__(self, objective: Objective, judge: Judge, start: Array, saved: Saved) -> None:
        self.crosses_zero = bool(objective.l1)
        super().__init__(objective, judge, start, saved)

    def order_due(self, epoch: int) -> int:
        return HESSIAN

    def make_metric(self, point: Point) -> Metric:
        return Identity() if self.objective.l1 else super().make_metric(point)

    def trusts_gap(self) -> bool:
        return True

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        objective, point = self.objective, self.point
        if objective.l1:
            enough = 1e-20 * max(point.value, 1e-10 * objective.null)
            return lasso_step(
                objective.hessian(point), point.gradient, point.theta, objective.l1 * objective.penalised, enough
            )
        direction = -self.metric.solve(gradient)
        return direction, -inner(gradient, direction) / 2

    def test(self) -> None:
        """A long step that gains nothing is chasing rows whose loss fades exponentially. Leap past them.

        If it is still downhill there and nothing else is left to gain, the optimum lies at infinity. If much is
        left, the rows were outliers whose curvature hid it.
        """
        objective, point, judge = self.objective, self.point, self.judge
        if judge.tol is not None and judge.is_runaway(point, self.gap, self.direction):
            far = objective.evaluate(point.theta + _LEAP * self.direction, HESSIAN)
            gradient = objective.pseudo_gradient(far)
            if (
                far.value <= point.value + objective.noise(point.value)
                and inner(gradient, self.direction) < -self.slope
            ):
                if inner(gradient, objective.metric(far).solve(gradient)) > 100 * NEARLY * far.value:
                    self.direction, self.slope = _LEAP * self.direction, _LEAP * self.slope
                    return
                if not (objective.l1 or objective.l2):
                    judge.separated = self.finished = True
                    return
        super().test()


def lasso_step(H: Array, gradient: Array, theta: Array, l1: Array, enough: float) -> tuple[Array, float]:
    """The step d that minimises g·d + dᵀHd/2 + l1·|theta + d|, and how much that gains.

    Coordinate descent finds the non-zeros quickly but crawls on correlated columns, so it takes turns with exact
    solves on those it has found.
    """
    w, slope = theta.copy(), gradient.copy()
    sweeps = max(2, min(50, 50_000_000 // H.size))
    for _ in range(200):
        if (
            sweep_coordinates(H, l1, w, slope, sweeps, enough) <= enough
            and _solve_on_support(H, l1, w, slope) <= enough
        ):
            break
        _solve_on_support(H, l1, w, slope)
    step = w - theta
    change = np.where(w * theta > 0, np.sign(theta) * step, np.abs(w) - np.abs(theta))
    return step, max(-float((gradient + slope) @ step / 2 + l1 @ change), 0.0)


def _solve_on_support(H: Array, l1: Array, w: Array, slope: Array) -> float:
    """Move towards the minimum for the present signs, dropping each coefficient that reaches zero on the way."""
    gain = 0.0
    for _ in range(max(3, min(50, int(2e9 / (np.count_nonzero(w) + 1) ** 3)))):
        support = np.flatnonzero((w != 0) | (l1 == 0))
        if not len(support):
            break
        now, lines = w[support], H[support]
        pull = slope[support] + l1[support] * np.sign(now)
        step = -Cholesky(lines[:, support]).solve(pull)
        crossing = np.flatnonzero((l1[support] > 0) & (now * (now + step) < 0))
        shares = -now[crossing] / step[crossing]
        if len(crossing):
            step *= shares.min()
            step[crossing[shares.argmin()]] = -now[crossing[shares.argmin()]]
        w[support] += step
        slope += step @ lines
        gain -= float(pull @ step) / 2
        if not len(crossing):
            break
    return gain
