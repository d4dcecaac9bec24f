"""Huber's threshold where none is given: 1.345 robust standard deviations of the fit's own residuals."""

import math
from collections.abc import Callable

import numpy as np

from ..data.rows import Rows
from ..kernels.simd import Array
from ..objectives.glm import LinearObjective

_PER_MEDIAN = 1.345 / 0.6745  # 95% as efficient as least squares when the noise is normal
_SMALLEST, _OCTAVES, _BIN_BITS = 2.0**-30, 40, 47  # 32 bins to an octave
_FIRST_BIN = int(np.float64(_SMALLEST).view(np.int64)) >> _BIN_BITS
_MOST_ROUNDS = 16


def _residual_histogram(rows: Rows, target: int, shift: Array, theta: Array, unit: float) -> Array:
    """The weight of |residual| / unit in logarithmic bins, which add up across chunks where a median would not."""
    sizes = rows.X.scores(theta[None], shift, rows.n_jobs).ravel()
    sizes -= rows.Y[target] - shift[-1]
    np.minimum(np.abs(sizes, out=sizes), _SMALLEST * 2**_OCTAVES * unit, out=sizes)
    bins = np.maximum((np.divide(sizes, unit, out=sizes).view(np.int64) >> _BIN_BITS) - _FIRST_BIN, 0)
    return np.bincount(bins, rows.weights if len(rows.weights) else None, 32 * _OCTAVES + 1).astype(float)


def _median_residual(objective: LinearObjective, theta: Array) -> float:
    unit = math.sqrt(objective.spread[-1]) or 1.0
    weights = objective.source.reduce(_residual_histogram, objective.target, objective.shift, theta, unit)
    below = weights.cumsum()
    k = int(below.searchsorted((0.5 - 1e-9) * below[-1]))
    low, high = ((_FIRST_BIN + k + np.arange(2)) << _BIN_BITS).view(np.float64)
    return unit * float(high - (high - low) * (below[k] - 0.5 * below[-1]) / weights[k])


def find_threshold(
    objective: LinearObjective, improve: Callable[[LinearObjective, Array], Array]
) -> tuple[LinearObjective, Array]:
    """Alternate between the scale and a few steps of the fit. Returns the objective at that threshold, and the fit."""
    theta, delta = objective.null_model(), math.inf
    for _ in range(_MOST_ROUNDS):
        before, delta = delta, _PER_MEDIAN * _median_residual(objective, theta)
        objective = objective.with_threshold(delta)
        if abs(delta - before) < 0.01 * delta:
            break
        theta = improve(objective, theta)
    return objective, theta
