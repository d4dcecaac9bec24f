"""How an epoch of SVRG draws its rows, and how far it steps.

Rows are met in proportion to the curvature that they add (Zhao and Zhang, 2015), which is what rare one-hot
columns, heavy tails and uneven weights need.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Rows
from ..kernels import conditioned
from ..kernels.sampling import Draws, draw_order
from ..kernels.simd import Array
from ..kernels.threads import BURST_SECONDS, Spans, over_rows
from ..limits import fits_in_memory
from ..objectives.base import Point
from ..objectives.glm import LinearObjective
from .coordinates import Coordinates
from .sgd import make_draws, seconds_per_row

_FIRST_RATE = 0.75  # over the curvature that a step meets
_GOLDEN = 0.6180339887
_SLAB = 1 << 16  # elements whitened at a time, where they are not kept
_MOST_KEPT = 1 << 18
_MOST_KEPT_IF_WIDE = 1 << 25  # whitening a long row costs hundreds of steps


class EpochPlan:
    """For epochs from anchors whose curvature is like this one's. `active` lists the rows of positive weight."""

    def __init__(
        self, objective: LinearObjective, coordinates: Coordinates, anchor: Point, active: Array, batch: int
    ) -> None:
        rows = objective.problem.source
        assert isinstance(rows, Rows)
        self.coordinates = coordinates
        self._objective = objective
        self._active = active
        self._batch = batch
        self._whitens_as_it_goes = False
        size = rows.X.n * rows.X.p
        if not coordinates.whitening:
            rows = replace(rows, X=rows.X.shifted(objective.shift))
        elif size <= _MOST_KEPT or (rows.X.p > 64 and size <= _MOST_KEPT_IF_WIDE and fits_in_memory(4 * size)):
            rows = replace(rows, X=coordinates.whitened(rows.X, rows.n_jobs))
        else:
            self._whitens_as_it_goes = True
        self._rows = rows

        row_seconds = 2 * seconds_per_row(rows.X, objective.k)
        if self._whitens_as_it_goes:
            row_seconds += rows.X.p**2 * 5e-11
        self.burst = 1 + int(BURST_SECONDS / (batch * row_seconds))  # steps in one call

        n = len(active)
        lipschitz = self._row_lipschitz(coordinates.point(anchor.theta), row_seconds)
        total = max(float(lipschitz.sum()), 1e-300)
        self._shares = 0.5 + lipschitz * (0.5 * n / total)
        self._shares *= n / self._shares.sum()
        weights = np.zeros(rows.X.n)
        weights[active] = n / objective.problem.moments.total / self._shares
        self._rows = rows.with_response(weights=frozen(weights * rows.weights if len(rows.weights) else weights))

        self._rarity: Array | float = 1.0
        self.scaling = coordinates.scaling
        if not (rows.X.is_dense or coordinates.whitening):
            self._rarity = self._inverse_frequencies()
            self.scaling = self.scaling._replace(l1=self.scaling.l1 * self._rarity, l2=self.scaling.l2 * self._rarity)
        self.rate = self._first_rate(anchor, total / objective.problem.moments.total)

    def views(self, order: Array, first: int, last: int) -> Iterator[tuple[Draws, int, int, int]]:
        """Draws that cover order[first:last], each with its own range and the offset of that in `order`."""
        rows, target, batch = self._rows, self._objective.target, self._batch
        if not self._whitens_as_it_goes:
            yield make_draws(rows, target, 1.0, order, batch), first, last, 0
            return
        length = batch * max(1, _SLAB // (rows.X.p * batch), 256 // batch)
        for start in range(first, last, length):
            part = rows.take(order[start : min(start + length, last)])
            part = replace(part, X=self.coordinates.whitened(part.X, 1))
            yield make_draws(part, target, 1.0, np.arange(part.X.n, dtype=np.uint32), batch), 0, part.X.n, start

    def order(self, sampling: int, key: int, epoch: int, phase: int) -> Array:
        """An epoch's draws. Each row gets its share, rounded up or down according to `phase`."""
        pool = np.empty_like(self._active)
        conditioned.allot(self._shares, self._active, (0.5 + phase * _GOLDEN) % 1.0, pool)
        order = np.empty_like(pool)
        draw_order(sampling, key, epoch, pool, order)
        return order

    def full_gradient(self, anchor: Point, origin: Array) -> Array:
        """As each step applies it."""
        gradient = self.coordinates.full_gradient(anchor.gradient, origin)
        gradient *= self._rarity
        return gradient

    def _row_lipschitz(self, here: Array, row_seconds: float) -> Array:
        objective, scaling = self._objective, self.coordinates.scaling
        out = np.empty(len(self._active))

        def task(spans: Spans) -> None:
            work = np.empty((2 * objective.k, 1))
            for span in spans:
                for draws, first, last, at in self.views(self._active, *span):
                    conditioned.row_lipschitz(draws, objective.loss, scaling, here, first, last, work, out[at:])

        over_rows(task, len(out), len(out) * row_seconds / 2, self._rows.n_jobs)
        return out

    def _inverse_frequencies(self) -> Array:
        """Of the columns among the draws."""
        X, n = self._rows.X, len(self._active)

        def task(spans: Spans) -> Array:
            presence = np.zeros(self.coordinates.width)
            for first, last in spans:
                conditioned.add_presence(X.layout, self._active, self._shares, first, last, presence)
            return presence

        presence = over_rows(task, n, X.seconds(), self._rows.n_jobs, X.p * 1e-9)
        presence[X.p] = n  # the intercept's
        return n / np.where(presence > 0, presence, np.inf)

    def _first_rate(self, anchor: Point, mean_lipschitz: float) -> float:
        coordinates = self.coordinates
        curvature = (mean_lipschitz + 1) / self._batch
        if self._batch > 1:
            is_known = not math.isnan(coordinates.strongest)
            curvature += coordinates.strongest if is_known else self._strongest_curvature(anchor)
        rate = _FIRST_RATE / curvature
        if not coordinates.weakest:
            return rate
        return min(rate, coordinates.folds / (-(-len(self._active) // self._batch) * coordinates.weakest))

    def _strongest_curvature(self, anchor: Point) -> float:
        """Power iteration, on differences of gradients."""
        objective, coordinates = self._objective, self.coordinates
        origin = coordinates.point(anchor.theta)
        base = coordinates.full_gradient(anchor.gradient, origin)
        roots = np.sqrt(coordinates.scaling.gain)
        roots[coordinates.size] = math.sqrt(coordinates.scaling.intercept_gain)
        reach = 1e-4 * math.sqrt(objective.null)
        noise = np.random.default_rng(0).standard_normal((objective.k, coordinates.size + 1)) + 1.0
        probe = coordinates.join(noise[:, :-1], noise[:, -1])
        for _ in range(6):
            there = origin + probe * roots * (reach / max(_length(probe), 1e-300))
            gradient = objective.evaluate(coordinates.theta(there, origin, anchor.theta)).gradient
            probe = (coordinates.full_gradient(gradient, there) - base) * roots / reach
        return max(_length(probe), 1.0)


def _length(lines: Array) -> float:
    return math.sqrt((lines * lines).sum())
