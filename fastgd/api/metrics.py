"""Classifying by regression."""

from typing import Any

import numpy as np

from ..data.inputs import aligned, real_array
from ..data.schema import is_pandas
from ..kernels.simd import Array


def round_to_labels(values: Any, labels: Any) -> Array:
    """The nearest of the numeric `labels` to each value, with halves going up. NaN stays NaN."""
    values, labels = real_array(values, "values"), np.unique(real_array(labels, "labels"))
    if not len(labels) or not np.isfinite(labels).all():
        raise ValueError("labels must be one or more finite numbers")
    nearest = labels[np.searchsorted(labels[:-1] / 2 + labels[1:] / 2, values, side="right")]
    return np.where(np.isnan(values), np.nan, nearest) if np.isnan(values).any() else nearest


def accuracy(y: Any, predicted: Any) -> float:
    """The fraction of `predicted` that equals `y`."""
    y, predicted = np.asarray(y), np.asarray(aligned(predicted, y.index if is_pandas(y) else None, "predicted"))
    if y.shape != predicted.shape or not y.size:
        raise ValueError(f"y and predicted must have the same, non-empty shape, not {y.shape} and {predicted.shape}")
    return float(np.mean(y == predicted))
