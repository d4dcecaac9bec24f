"""Classifying by regression."""

import numpy as np
from numpy.typing import ArrayLike

from ..data.arrays import real_array
from ..data.series import is_pandas
from ..data.targets import aligned
from ..kernels.simd import Array


def round_to_labels(values: ArrayLike, labels: ArrayLike) -> Array:
    """The nearest of the numeric `labels` to each value, with halves going up. NaN stays NaN."""
    values = real_array(values, "values")
    labels = np.unique(real_array(labels, "labels"))
    if not len(labels) or not np.isfinite(labels).all():
        raise ValueError("labels must be one or more finite numbers")
    nearest = labels[np.searchsorted(labels[:-1] / 2 + labels[1:] / 2, values, side="right")]
    return np.where(np.isnan(values), np.nan, nearest) if np.isnan(values).any() else nearest


def accuracy(y: ArrayLike, predicted: ArrayLike) -> float:
    """The fraction of `predicted` that equals `y`."""
    predicted = np.asarray(aligned(predicted, y.index if is_pandas(y) else None, "predicted", "y"))
    y = np.asarray(y)
    if y.shape != predicted.shape or not y.size:
        raise ValueError(f"y and predicted must have the same, non-empty shape, not {y.shape} and {predicted.shape}")
    return float(np.mean(y == predicted))
