"""Newton's method, damped by a line search. With kinks each step solves the penalised quadratic model exactly."""

from ..kernels.passes import HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from .convergence import NEARLY
from .descent import Descent
from .status import Status

_LEAP = 50.0  # steps: enough to saturate any row that the model is crawling after


class Newton(Descent):
    """For a generalised linear model this is iteratively reweighted least squares (Nelder and Wedderburn, 1972)."""

    name = method = "newton"
    budget = 200

    def order_due(self, epoch: int) -> int:
        return HESSIAN

    def trusts_gap(self) -> bool:
        return True

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        direction = -self.preconditioner.solve(gradient)
        return direction, -inner(gradient, direction) / 2

    def test(self) -> Status:
        """A long step that gains nothing is chasing rows whose loss fades exponentially. Leap past them.

        If it is still downhill there and nothing else is left to gain, the optimum lies at infinity. If much is
        left, the rows were outliers whose curvature hid it.
        """
        objective, point = self.objective, self.point
        if self.convergence.tol is None or not self.convergence.is_runaway(point, self.gap, self.direction):
            return super().test()
        far = objective.evaluate(objective.penalty.project(point.theta + _LEAP * self.direction), HESSIAN)
        gradient = objective.violation(far)
        if far.value <= point.value + objective.noise(point.value) and inner(gradient, self.direction) < -self.slope:
            if inner(gradient, objective.preconditioner(far).solve(gradient)) > 100 * NEARLY * far.value:
                self.direction = _LEAP * self.direction
                self.slope *= _LEAP
                return Status.RUNNING
            if objective.penalty.is_absent:
                return Status.SEPARATED
        return super().test()
