"""Stopping on the loss of held-out rows (Prechelt, 1998)."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
lazy import pandas

from ..data.rows import Rows, Source
from ..kernels.simd import Array
from ..linalg.moments import take_moments
from ..model.options import Options
from ..results.fit_result import FitResult
lazy from ..solvers.sgd import random_key

_LEAST_GAIN = 1e-4  # relative


class EarlyStopping:
    """A callback that keeps the epoch with the least held-out loss, and stops `patience` epochs after the last gain."""

    def __init__(self, patience: int, callback: Callable[[FitResult], object] | None) -> None:
        self._patience = patience
        self._callback = callback
        self._best: FitResult | None = None
        self._least = math.inf
        self._idle = 0

    def __call__(self, result: FitResult) -> bool:
        losses = result.trace.bursts[-1].validation
        assert losses is not None
        self._idle = 0 if losses[-1] < self._least * (1 - _LEAST_GAIN) else self._idle + 1
        if losses[-1] < self._least:
            self._best = result
            self._least = losses[-1]
        return bool(self._callback and self._callback(result)) or self._idle >= self._patience

    def best_of(self, last: FitResult) -> FitResult:
        """Under the whole run's history."""
        return last if self._best is None else replace(self._best, trace=last.trace, n_steps=last.n_steps)


def with_early_stopping(source: Source, options: Options, fraction: float, patience: int) -> tuple[Source, Options]:
    """The training rows and the options to fit them with. Rows are held out unless `validation` gives some."""
    if not isinstance(source, Rows) or options.solver == "lstsq" or options.replays:
        raise ValueError("early_stopping needs rows in memory and a solver that works in epochs, such as 'sgd'")
    if not 0 < fraction < 1 or patience < 1:
        raise ValueError(
            f"validation_fraction must be between 0 and 1 and n_iter_no_change 1 or more, not {fraction} and {patience}"
        )
    options = replace(options, callback=EarlyStopping(patience, options.callback))
    if options.validation is None:
        source, options.validation = _split(source, fraction, random_key(options.random_state))
    return source, options


def _split(rows: Rows, fraction: float, key: int) -> tuple[Rows, Rows]:
    """Training and held-out rows."""
    take_moments(rows, False)  # so that a NaN is named by its own row
    order = np.random.default_rng(key).permutation(np.flatnonzero(rows.weights_or_ones()))
    held_out = _whole_clusters(rows, order, fraction) if rows.clusters else _by_class(rows, order, fraction)
    if not len(held_out):
        raise ValueError("there are too few rows to hold any out for early_stopping")
    return rows.take(np.setdiff1d(order, held_out)), rows.take(np.sort(held_out))


def _by_class(rows: Rows, order: Array, fraction: float) -> Array:
    strata = [order]
    if rows.description.classes is not None:
        strata = [order[rows.Y[0, order] == a] for a in range(len(rows.description.classes))]
    return np.concatenate([own[: min(math.ceil(fraction * len(own)), len(own) - 1)] for own in strata])


def _whole_clusters(rows: Rows, order: Array, fraction: float) -> Array:
    """Of the first key. Those that `order` meets first are held out, but never the last."""
    numbers = pandas.factorize(rows.clusters[0][order])[0]
    ends = np.cumsum(np.bincount(numbers))
    is_held = numbers < min(ends.searchsorted(fraction * len(order)) + 1, len(ends) - 1)
    if rows.description.classes is not None and len(np.unique(rows.Y[0, order[~is_held]])) < len(
        np.unique(rows.Y[0, order])
    ):
        raise ValueError("the clusters held out for early_stopping hold all of some class; give rows as validation")
    return order[is_held]
