"""The step that minimises a quadratic model under an elastic net and bounds."""

import numpy as np

from ..kernels import lasso_active_set as active_set
from ..kernels.lasso import sweep_coordinates
from ..kernels.simd import Array
from ..model.penalty import Penalty
from ..objectives.base import Point

_ROUNDS_AT_ONCE = 30
_MOST_BURSTS = 10
_FULL_STRENGTH = np.ones(1)


class QuadraticModel:
    """A Hessian, with the Cholesky factor of the coefficients that were last off their kinks.

    Solving again under a nearby gradient or penalty costs only the changes to that set. The matrix may be larger than
    `size`, and has a positive diagonal wherever a coefficient can move.
    """

    def __init__(self, hessian: Array, size: int) -> None:
        self.hessian = hessian
        self.pivot = 1.0  # of the last step: see `minimise_along`
        self.slope = np.zeros(size)  # where the last step ended
        self._face = active_set.Face(
            np.zeros((size, size)),
            np.zeros(size, np.intp),
            np.zeros(size, bool),
            np.zeros(size),
            np.zeros(active_set.N_NUMBERS),
            np.zeros((active_set.N_LINES, size)),
        )

    def times(self, step: Array) -> Array:
        """The Hessian's product with a step, whose zeros cost nothing."""
        out = np.zeros(len(step))
        active_set.add_product(self.hessian, step, out)
        return out

    def minimise_along(
        self, penalty: Penalty, alphas: Array, w: Array, slope: Array, enough: float
    ) -> tuple[Array, Array]:
        """The optimum under each multiple of the penalty. w and the model's `slope` there move along.

        Also returns the least squared pivot of each factor, which is not positive where no optimum was reached.
        """
        optima, pivots = np.empty((len(alphas), len(w))), np.empty(len(alphas))
        active_set.minimise_along(
            self.hessian, _net(penalty), alphas, w, slope, self._face, enough, _ROUNDS_AT_ONCE, optima, pivots
        )
        return optima, pivots

    def step(self, penalty: Penalty, start: Array, slope: Array, enough: float, sweeps: int = 0) -> tuple[Array, float]:
        """The optimum, given the model's `slope` at `start`; and how much going there gains."""
        w, self.slope = start.copy(), slope.copy()
        if sweeps:
            sweep_coordinates(self.hessian, penalty.l1, penalty.lower, penalty.upper, w, self.slope, sweeps, enough)
        for _ in range(_MOST_BURSTS):
            self.pivot = self.minimise_along(penalty, _FULL_STRENGTH, w, self.slope, enough)[1][0]
            if self.pivot:
                break
        return w, max(active_set.step_gain(_net(penalty), start, slope, w, self.slope), 0.0)


def _net(penalty: Penalty) -> active_set.Net:
    return active_set.Net(penalty.l1, penalty.l2, penalty.lower, penalty.upper)


def proximal_step(H: Array, point: Point, penalty: Penalty, enough: float) -> tuple[Array, float]:
    """The step d that minimises g·d + dᵀHd/2 + l1·|theta + d| within the bounds, and how much that gains.

    Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds most of the free coefficients quickly but crawls
    on correlated columns, so an active-set method finishes (Osborne, Presnell and Turlach, 2000).
    """
    kinks = Penalty(penalty.l1, np.zeros(len(H)), penalty.lower, penalty.upper)  # H and g hold the L2 part
    sweeps = max(2, min(10, 20_000_000 // H.size))
    w, gain = QuadraticModel(H, len(H)).step(kinks, point.theta, point.gradient, enough, sweeps)
    return w - point.theta, gain


def is_trusted(pivots: Array | float, penalty: Penalty) -> Array:
    """Whether optima with these pivots are accurate. Only L1 on every column makes up for a nearly singular face."""
    return np.greater(pivots, 0.0 if penalty.l1.all() else active_set.SOUND_PIVOT)
