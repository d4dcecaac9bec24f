"""What the objective leaves open about a category: its levels' common shift, and a level that it never saw."""

from dataclasses import replace

import numpy as np

from ..kernels.simd import Array
from ..model.options import Options
from ..model.penalty import Penalty
from .rows import Description
from .schema import Column, Schema

_SLACK = 1e-9  # relative: slopes that differ by less are equal


def finish_model(
    parameters: Array, description: Description, means: Array, penalty: Penalty, options: Options
) -> tuple[Array, Description]:
    """The parameters (k, p + 1) and the description to predict with, given the features' means in training."""
    schema = description.schema
    if schema is None or not schema.categories:
        return parameters, description
    if penalty.has_l1 and not options.has_numeric_rate:  # a textbook iterate is returned as it is
        parameters = _centred(parameters, schema, penalty, bool(options.fit_intercept))
    columns = [_with_shares(column, means, penalty) if column.is_category else column for column in schema.columns]
    return parameters, replace(description, schema=schema.with_columns(columns))


def _with_shares(column: Column, means: Array, penalty: Penalty) -> Column:
    own = column.features
    is_penalised = penalty.l1[own].any() or penalty.l2[own].any()
    return replace(column, shares=np.zeros(column.width) if is_penalised else means[own].copy())


def _centred(parameters: Array, schema: Schema, penalty: Penalty, has_intercept: bool) -> Array:
    """Adding t to all of a column's levels, and taking it from the intercept or another column's, changes no fit.

    Under L1 alone a range of t may leave the penalty unchanged too. Solvers stop anywhere in it; this takes its middle.
    """
    whole = [column.features for column in schema.categories if column.width and not column.has_reference]
    free = [own for own in whole if penalty.unpenalised[own].all()]
    kinked = [own for own in whole if penalty.l1[own].all() and not penalty.l2[own].any()]
    if has_intercept:
        free = [slice(-1, None)]
    if len(kinked) < (1 if free else 2):
        return parameters
    parameters = parameters.copy()
    for theta in parameters:
        if not np.isfinite(theta).all():
            continue
        slope = 0.0 if free else _shared_slope(theta, kinked, penalty)
        low, high = np.transpose([_open_range(theta, own, penalty, slope) for own in kinked])
        if free:
            shifts = (low + high) / 2
            theta[free[0]] -= shifts.sum()
        else:
            shifts = _balanced(low, high)
        for own, shift in zip(kinked, shifts):
            theta[own] = np.clip(theta[own] + shift, penalty.lower[own], penalty.upper[own])
    return parameters


def _balanced(low: Array, high: Array) -> Array:
    """Shifts that add up to zero, each equally far along its range."""
    if np.isfinite(low).all():
        high = np.minimum(high, low - low.sum())
    if np.isfinite(high).all():
        low = np.maximum(low, high - high.sum())
    if not (np.isfinite([low, high]).all() and low.sum() <= 0 <= high.sum() and (high > low).any()):
        return np.zeros(len(low))
    return low - low.sum() * (high - low) / (high - low).sum()


def _shared_slope(theta: Array, columns: list[slice], penalty: Penalty) -> float:
    """With nothing free to take up a shift, an optimum is where every column's penalty rises at one rate in t."""
    below = max(float(np.where(theta[own] > 0, 1, -1) @ penalty.l1[own]) for own in columns)
    above = min(float(np.where(theta[own] < 0, -1, 1) @ penalty.l1[own]) for own in columns)
    return (below + above) / 2


def _open_range(theta: Array, own: slice, penalty: Penalty, slope: float) -> tuple[float, float]:
    """The shifts t within the bounds that minimise sum(l1·|w + t|) - slope·t: a weighted quantile's range."""
    w = theta[own]
    order = np.argsort(-w)
    kinks = np.concatenate([[-np.inf], -w[order], [np.inf]])
    passed = np.append(0.0, np.cumsum(penalty.l1[own][order]))
    slopes = 2 * passed - passed[-1] - slope  # between one kink and the next
    slack = _SLACK * passed[-1]
    ends = kinks[[np.searchsorted(slopes, -slack), np.searchsorted(slopes, slack)]]
    low, high = np.clip(ends, (penalty.lower[own] - w).max(), (penalty.upper[own] - w).min())
    return low, high
