"""Stochastic descent that picks its own steps: SVRG (Johnson and Zhang, 2013), with proximal steps.

Each epoch starts from an anchor whose full gradient is known, so that the noise of single rows fades as the run
closes in. The rate falls to zero through the epoch, which does the work of averaging.
"""

import math

import numpy as np

from ..data.rows import Rows
from ..kernels import conditioned
from ..kernels.passes import BLOCKS, DIAGONAL, GRADIENT
from ..kernels.sampling import REPLACEMENT, SHUFFLE
from ..kernels.simd import Array
from ..linalg.preconditioners import Cholesky, Preconditioner
from ..model.options import Options
from ..objectives.base import Point
from ..objectives.glm import LinearObjective
from ..objectives.quadratic import QuadraticObjective
from ..tuning import STEP_SECONDS
from .base import Checkpoint, Objectives
from .convergence import ConvergenceTest, Iterative
from .coordinates import Coordinates
from .sgd import random_key
from .svrg_anchor import Anchor
from .svrg_plan import EpochPlan

_MOST_SPECTRAL = 64  # columns; past that LAPACK's eigensolver starts its threads
_MOST_REFACTORED = 2048  # columns whose Hessian may be taken in every epoch


def _first_epoch_with_hessian(objective: LinearObjective, is_spectral: bool) -> float:
    """Once the epochs so far have cost about as much as whitening would. A quadratic's factor is taken only once."""
    p, shape = objective.p, objective.problem.shape
    gradient_seconds = shape.pass_seconds() + STEP_SECONDS
    if objective.is_quadratic and not is_spectral:
        return (shape.cost(BLOCKS) + p * p * (p * 5e-12 + shape.n * 1e-11) / gradient_seconds - 4) / 8
    if p > _MOST_REFACTORED:
        return math.inf
    return (shape.cost(BLOCKS) + p * p * (1.4e-7 + p * 1e-10) / gradient_seconds - 4) / 2


class VarianceReduced(Iterative):
    name = "sgd"
    method = "svrg"
    objective: LinearObjective

    def __init__(
        self,
        objective: LinearObjective,
        convergence: ConvergenceTest,
        options: Options,
        start: Array,
        saved: Checkpoint,
    ) -> None:
        super().__init__(objective, convergence)
        assert isinstance(objective.problem.source, Rows)
        self._active = objective.problem.source.weights_or_ones().nonzero()[0].astype(np.uint32)
        n = len(self._active)
        self._batch = int(min(options.batch_size or 1, n))
        self.steps_per_epoch = -(-n // self._batch)
        self.budget = 5000 if n <= 20_000 else 500
        self._sampling = REPLACEMENT if options.sampling == "replacement" else SHUFFLE
        self._is_cyclic = options.sampling == "cyclic"
        self._key = saved["seed"] if "seed" in saved else random_key(0 if self._is_cyclic else options.random_state)

        saved = self.restore_counts(saved)
        is_spectral = objective.p <= (_MOST_REFACTORED if "point" in saved else _MOST_SPECTRAL)
        self._is_spectral = saved.get("is_spectral", is_spectral)  # a checkpoint's inner point is in that basis
        self._hessian_due = _first_epoch_with_hessian(objective, self._is_spectral)
        self._curved = objective.evaluate(saved.get("point", start), self._order_due())  # the last with curvature
        self._anchor = Anchor(objective, self._evaluate, self._curved, saved)
        self._plan: EpochPlan | None = None
        self._preconditioner: Preconditioner | None = None
        if 0 < saved.get("position", 0) < self.steps_per_epoch and saved["epoch_shape"] == [n, self._batch]:
            coordinates = self._begin_epoch().coordinates
            coefficients = saved["inner_point"].reshape(objective.k, -1)[:, : coordinates.size]
            self._here = coordinates.join(coefficients, saved["inner_intercepts"])
            self._running_loss = saved["running_loss"]
            self.steps_into_epoch = saved["position"]
        else:
            self._test()

    def _order_due(self) -> int:
        return BLOCKS if self.epochs >= self._hessian_due else DIAGONAL

    def _evaluate(self, theta: Array) -> Point:
        """A quadratic's second derivatives are the same everywhere."""
        is_known = self.objective.is_quadratic and self._curved.order == self._order_due()
        return self.objective.evaluate(theta, GRADIENT if is_known else self._order_due())

    def _begin_epoch(self) -> EpochPlan:
        anchor = self._anchor.point
        if self._plan is None:
            coordinates = Coordinates(
                self.objective, self._curved, self.steps_per_epoch, self._batch, self._is_spectral
            )
            self._plan = EpochPlan(self.objective, coordinates, anchor, self._active, self._batch)
        plan = self._plan
        self._order = plan.order(self._sampling, self._key, 0 if self._is_cyclic else self.epochs, self.epochs)
        self._origin = plan.coordinates.point(anchor.theta)
        size = plan.coordinates.size
        self._here = plan.coordinates.join(self._origin[:, :size], self._origin[:, size])
        self._full_gradient = plan.full_gradient(anchor, self._origin)
        self._running_loss = 0.0
        return plan

    @np.errstate(all="ignore")
    def advance(self, epochs: int, steps: int) -> Objectives:
        plan = self._plan if self._plan and self.steps_into_epoch else self._begin_epoch()
        n = len(self._order)
        steps = min(steps, plan.burst, self.steps_per_epoch - self.steps_into_epoch)
        begin = self.steps_into_epoch * self._batch
        rate = plan.rate * self._anchor.step_scale
        work = np.empty((2 * self.objective.k, self._batch + 1))
        for draws, first, last, at in plan.views(self._order, begin, min(begin + steps * self._batch, n)):
            self._running_loss += conditioned.damped_steps(
                draws, self.objective.loss, plan.scaling, self._here, self._origin, self._full_gradient,
                first, last, rate * (1 - (at + first) / n), rate / n, work,
            )  # fmt: skip
        self.steps += steps
        self.steps_into_epoch += steps
        return [self._end_epoch()] if self.steps_into_epoch == self.steps_per_epoch else []

    def _end_epoch(self) -> float:
        """Returns its mean objective."""
        anchor = self._anchor
        before = anchor.point
        end = self._theta()
        mean = self._running_loss / len(self._order) + self.objective.penalty.value(end)
        self.epochs += 1
        self.steps_into_epoch = 0
        anchor.move(end)
        if anchor.point is before and self._curved.order != self._order_due():
            anchor.point = self._evaluate(before.theta)
        if anchor.point.order and anchor.point is not self._curved:
            self._curved = anchor.point
            self._plan = self._preconditioner = None
        self._test()
        return mean if math.isfinite(mean) else anchor.point.value

    def _test(self) -> None:
        objective, point = self.objective, self._anchor.point
        if self._preconditioner is None:
            if objective.penalty.has_kinks or self._curved.order == DIAGONAL:
                self._preconditioner = objective.curvature.centred_diagonal(
                    *objective.curvature.diagonal_sums(self._curved)
                )
            else:
                self._preconditioner = objective.preconditioner(self._curved)
        is_exact = isinstance(objective, QuadraticObjective) and objective.measures_gap(point, self._preconditioner)
        if objective.is_quadratic and not isinstance(objective, QuadraticObjective):  # its passes cancel nothing
            is_exact = isinstance(self._preconditioner, Cholesky) and self._preconditioner.is_sound
        self.status = self.convergence.verdict_by_gradient(point, self._preconditioner, is_exact)

    def _theta(self) -> Array:
        theta = self._anchor.point.theta
        if not (self._plan and self.steps_into_epoch):
            return theta
        return self.objective.balanced(self._plan.coordinates.theta(self._here, self._origin, theta))

    @np.errstate(all="ignore")
    def parameters(self) -> Array:
        return self.objective.to_user(self._theta())

    @np.errstate(all="ignore")
    def values(self) -> list[float]:
        is_known = not (self.steps_into_epoch or self.objective.is_quadratic)
        return [self._anchor.point.value if is_known else self.objective.exact_value(self._theta())]

    @np.errstate(all="ignore")
    def running_objective(self) -> float:
        rows_met = min(self.steps_into_epoch * self._batch, len(self._order))
        return self._running_loss / rows_met + self.objective.penalty.value(self._theta())

    def save(self) -> Checkpoint:
        saved = super().save() | self._anchor.save() | {"seed": self._key, "is_spectral": self._is_spectral}
        if self._plan and self.steps_into_epoch:
            size = self._plan.coordinates.size
            saved["inner_point"] = self._here[:, :size].copy()
            saved["inner_intercepts"] = self._here[:, size].copy()
            saved["position"] = self.steps_into_epoch
            saved["running_loss"] = self._running_loss
            saved["epoch_shape"] = [len(self._active), self._batch]
        return saved
