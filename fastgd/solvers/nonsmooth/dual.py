"""Coordinate ascent on the multipliers, for problems whose columns are too many to multiply out."""

import math

import numpy as np

from ...data.matrices import DenseMatrix, Matrix
from ...kernels import dual
from ...kernels.dual import AMOUNT, AT, GIVE, LEAST, MOST
from ...kernels.simd import LANES, Array
from ...kernels.threads import BURST_SECONDS, Spans, over_rows
from ...limits import require_memory
from ...linalg.preconditioners import inner
from ..base import Checkpoint
from .base import Goal, KinkedSolver
from .duality import Saddle

SWEEPS = 3  # the work in an epoch, in passes over all the rows
_SWEEP_OVERHEAD = 200  # rows
_STRIDE = 1.4  # over-relaxation
_MARGIN = 10  # mean violations, beyond which a row is set aside until the next epoch


def _shifted_rows(saddle: Saddle) -> Matrix:
    """Row operations subtract nothing, so dense columns are centred in a copy."""
    X = saddle.rows.X
    if not X.is_dense:
        return X.by_rows(saddle.rows.n_jobs).shifted(saddle.shift)
    require_memory(X.entries, "a centred copy of X for this loss", "use a smooth loss, or solver='sgd' and a rate")
    return DenseMatrix(np.subtract(X.dense(), saddle.shift[:-1], order="C"))


def _padded(values: Array) -> Array:
    return np.append(values, np.zeros(LANES))


class DualAscent(KinkedSolver):
    """Hsieh, Chang, Lin, Keerthi and Sundararajan (2008), with any L1 and bounds as in Shalev-Shwartz and Zhang (2016).

    A parameter with no L2, such as the intercept, is given some about its value after the last sweep. That is the
    method of multipliers, and the extra penalty vanishes as the parameter settles.
    """

    name = method = "dual_ascent"
    budget = 1000

    def __init__(self, saddle: Saddle, goal: Goal, theta: Array, saved: Checkpoint | None = None) -> None:
        super().__init__(saddle.objective, goal, theta)
        self.saddle = saddle
        self.X = _shifted_rows(saddle)
        penalty = saddle.penalty
        gain, lengths = self._gains()
        self.anchored = np.flatnonzero((penalty.l2 == 0) & (gain > 0))
        is_plain = bool(saddle.objective.problem.penalty.ridge) and not penalty.has_kinks
        pull, start, l1, lower, upper = map(_padded, (0 * theta, theta, penalty.l1, penalty.lower, penalty.upper))
        self.primal = dual.Primal(pull, start, _padded(gain), l1, lower, upper, is_plain)

        self.records = records = np.empty((self.X.n, 5))
        records[:, AT] = saddle.at
        records[:, LEAST] = saddle.shares * saddle.low
        records[:, MOST] = records[:, LEAST] + saddle.shares
        records[:, GIVE] = 1 / np.maximum(lengths, 1e-100)
        amounts = self.resume(saved or {}).get("amounts", ())
        records[:, AMOUNT] = np.clip(amounts if len(amounts) == self.X.n else 0.0, records[:, LEAST], records[:, MOST])
        self._set_pull(saddle.pull(self._multipliers()))
        self.order = np.flatnonzero(saddle.shares)
        self.margin = math.inf
        self.generator = np.random.default_rng(self.epochs)  # the optimum does not depend on it

    def _lengths(self, gain: Array) -> Array:
        lengths = np.empty(self.X.n)
        padded = _padded(gain)

        def task(spans: Spans) -> None:
            for first, last in spans:
                dual.write_lengths(self.X.layout, padded, first, last, lengths)

        over_rows(task, self.X.n, self.X.seconds(), self.saddle.rows.n_jobs)
        return lengths

    def _gains(self) -> tuple[Array, Array]:
        """How far a unit of pull moves each parameter, and each row's own score."""
        saddle, objective = self.saddle, self.objective
        l2 = saddle.penalty.l2
        ample = saddle.scale * objective.problem.moments.count  # one row's whole range then moves a score by its scale
        invented = 3 * ample / objective.p / np.where(objective.free, objective.spread, np.inf)
        gain = np.divide(1.0, l2, out=invented, where=l2 > 0)
        lengths = self._lengths(gain)
        typical = inner(saddle.shares, lengths) / (saddle.shares.sum() or 1.0)
        gain[-1] = objective.free[-1] * 0.05 * max(typical, ample)
        return gain, lengths + gain[-1]

    def _multipliers(self) -> Array:
        shares = self.saddle.shares
        return np.divide(self.records[:, AMOUNT], shares, out=np.zeros_like(shares), where=shares > 0)

    def _parameters_at(self, where: Array | slice) -> Array:
        pull, _, gain, l1, lower, upper = (part[where] for part in self.primal[:-1])
        return (gain * (pull - pull.clip(-l1, l1))).clip(lower, upper)

    def _set_pull(self, pull: Array) -> None:
        """From sums taken afresh, which drops the rounding that the steps have gathered."""
        primal, anchored = self.primal, self.anchored
        primal.pull[: len(pull)] = pull
        self._anchors = primal.theta[anchored]
        primal.pull[anchored] += self._anchors / primal.gain[anchored]
        primal.theta[:] = self._parameters_at(slice(None))

    def _move_anchors(self) -> None:
        primal, anchored = self.primal, self.anchored
        anchors = self._parameters_at(anchored)
        primal.pull[anchored] += (anchors - self._anchors) / primal.gain[anchored]
        primal.theta[anchored] = self._parameters_at(anchored)
        self._anchors = anchors

    def _sweep(self) -> float:
        """Once over the rows in play, in a random order. Returns the gap that it met."""
        self._move_anchors()
        order = self.order
        self.generator.shuffle(order)
        burst = 1 + int(BURST_SECONDS * self.X.n / self.X.seconds())
        gap = np.zeros(1)
        kept = 0
        for first in range(0, len(order), burst):
            last = min(first + burst, len(order))
            kept = dual.sweep(
                self.X.layout, self.records, self.primal, order, first, last, kept, self.margin, _STRIDE, gap
            )
        self.order = order[:kept]
        return float(gap[0])

    def iterate(self) -> float:
        """Sweep until the rows in play are solved or a few passes' work is done, then test all the rows."""
        saddle, n = self.saddle, self.X.n
        enough = 0.0
        if self.certificate:
            enough = max(0.5 * self.allowed(self.required, self.certificate.value), 0.01 * self.gap)
        work = 0
        while work < SWEEPS * n:
            count = len(self.order)
            work += count + _SWEEP_OVERHEAD
            gap = self._sweep()
            self.margin = _MARGIN * gap * self.objective.problem.moments.count / max(count, 1)
            if gap <= enough:
                break
        self.theta = self._parameters_at(slice(len(self.theta)))
        found = saddle.certify(self.theta, self._multipliers())
        self.keep(found)
        self.is_spent = self.is_proven
        ends = np.where(found.residuals > 0, self.records[:, MOST], self.records[:, LEAST])
        is_in_play = (ends != self.records[:, AMOUNT]) | (np.abs(found.residuals) <= self.margin)
        self.order = np.flatnonzero(is_in_play & (saddle.shares > 0))
        return found.value

    def state(self) -> Checkpoint:
        return {"amounts": self.records[:, AMOUNT].copy()}
