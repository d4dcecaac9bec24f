"""Newton's method, damped by a line search. Under L1 each step solves the penalised quadratic model exactly."""

from ..kernels.passes import HESSIAN
from ..kernels.simd import Array
from ..linalg.preconditioners import inner
from .convergence import NEARLY
from .descent import Descent

_LEAP = 50.0  # steps: enough to saturate any row that the model is crawling after


class Newton(Descent):
    name = "newton"
    budget = 200

    def order_due(self, epoch: int) -> int:
        return HESSIAN

    def trusts_gap(self) -> bool:
        return True

    def find_direction(self, gradient: Array, mask: Array | None) -> tuple[Array, float]:
        direction = -self.preconditioner.solve(gradient)
        return direction, -inner(gradient, direction) / 2

    def test(self) -> None:
        """A long step that gains nothing is chasing rows whose loss fades exponentially. Leap past them.

        If it is still downhill there and nothing else is left to gain, the optimum lies at infinity. If much is
        left, the rows were outliers whose curvature hid it.
        """
        objective, point, convergence = self.objective, self.point, self.convergence
        if convergence.tol is not None and convergence.is_runaway(point, self.gap, self.direction):
            far = objective.evaluate(point.theta + _LEAP * self.direction, HESSIAN)
            gradient = objective.pseudo_gradient(far)
            if (
                far.value <= point.value + objective.noise(point.value)
                and inner(gradient, self.direction) < -self.slope
            ):
                if inner(gradient, objective.preconditioner(far).solve(gradient)) > 100 * NEARLY * far.value:
                    self.direction, self.slope = _LEAP * self.direction, _LEAP * self.slope
                    return
                if not (objective.l1 or objective.l2):
                    convergence.separated = self.finished = True
                    return
        super().test()
