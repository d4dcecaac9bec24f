"""Deviances, Pearson's χ² and log-likelihoods."""

import math
from dataclasses import replace

import numpy as np

from ...data.matrices import DenseMatrix
from ...data.rows import Rows, mapped
from ...kernels.simd import Array
from ...model.families import Family
from ...objectives.glm import LinearObjective
from ...objectives.problem import Problem
from .information import polish
from .record import Weights
from .terms import Fitted

_SLAB = 1 << 14  # rows whose temporaries stay in cache


def deviances(problem: Problem, values: list[float], parameters: Array) -> list[float]:
    """From each target's objective."""
    if not problem.penalty.is_absent:
        penalties = np.reshape([problem.penalty.value(line) for line in parameters[:, :-1]], (len(values), -1))
        values = np.maximum(values - penalties.sum(axis=1), 0.0).tolist()
    total = problem.moments.total
    return [2 * total * value for value in values]


def sums_of_squares(problem: Problem) -> list[float]:
    """Each target's about its mean or, with no intercept, about zero."""
    moments, p = problem.moments, problem.description.p
    spreads = moments.variance[p:] if problem.has_intercept else moments.variance[p:] + moments.mean[p:] ** 2
    total = moments.total
    return [total * spread for spread in spreads.tolist()]


def normal_log_likelihoods(
    problem: Problem, squares: list[float], n: float, weights: Weights, dispersion: float | None
) -> list[float] | None:
    """At the given dispersion, or else the likeliest."""
    log_weights = 0.0
    if weights is Weights.RELATIVE:
        if isinstance(source := problem.source, Rows):
            log_weights = float(np.log(source.weights[source.weights > 0]).sum())
        elif not (log_weights := problem.moments.log_weights):
            return None  # of batches that are gone
    if dispersion is not None:
        return [(log_weights - n * math.log(math.tau * dispersion) - one / dispersion) / 2 for one in squares]
    return [(log_weights - n * (math.log(math.tau * one / n) + 1)) / 2 if one else math.inf for one in squares]


def _without_columns(rows: Rows) -> Rows:
    return rows.with_columns(DenseMatrix(np.empty((rows.X.n, 0))))


def fitted_null_deviance(problem: Problem, target: int) -> float:
    """Of the model with no columns, which under an offset has to be fitted."""
    description = replace(problem.description, p=0, schema=None, layout=DenseMatrix, rounding=None, categories=())
    source = mapped(problem.source, _without_columns, description)
    objective = LinearObjective(problem.on(source, problem.penalty.select(np.arange(0)), full=False), target)
    return 2 * problem.moments.total * polish(objective, objective.null_model()).point.value


def null_deviance_of_labels(problem: Problem, target: int) -> float:
    description, measured = problem.description, problem.target(target)
    if description.has_offset:
        return fitted_null_deviance(problem, target)
    shares = measured.class_shares if description.n_scores > 1 else np.array([1 - measured.mean, measured.mean])
    assert shares is not None
    entropy = -sum(share * math.log(share) for share in shares.tolist() if share > 0)
    return 2 * problem.moments.total * (entropy if problem.has_intercept else math.log(len(shares)))


def _tally(y: Array, weights: Array) -> tuple[Array, Array]:
    """Small whole numbers as their distinct values with the weight of each, so that dear functions see few."""
    if len(y) > _SLAB and y.max() < _SLAB and ((counts := y.astype(np.intp)) == y).all():
        totals = np.bincount(counts, weights if len(weights) else None)
        values = np.flatnonzero(totals)
        return values.astype(float), totals[values].astype(float)
    if not len(weights):
        return y, np.ones(len(y))
    return y[weights > 0], weights[weights > 0]


def _dot(a: Array, b: Array) -> float:
    """BLAS would leave its threads spinning."""
    return float(np.einsum("i,i", a, b))


def saturated_log_likelihood(rows: Rows, family: Family, target: int, weights: Weights, dispersion: float) -> float:
    """Where every mean is its own y. NaN if the family has no density to give."""
    y = rows.Y[target]
    if weights is Weights.TRIALS or (weights is Weights.RELATIVE and family.has_scale):
        precisions = rows.weights_or_ones()
        densities = family.saturated_log_density(y[precisions > 0], precisions[precisions > 0] / dispersion)
        return math.nan if densities is None else float(densities.sum())
    values, totals = _tally(y, rows.weights)
    densities = family.saturated_log_density(values, 1 / dispersion)
    return math.nan if densities is None else _dot(totals, densities)


def residual_sums(rows: Rows, fitted: Fitted, null_score: float, weights: Weights) -> Array:
    """Pearson's χ², the deviance at one score for all, the squared weights, and the saturated log-likelihood."""
    family, y, scores = fitted.family, rows.Y[fitted.target], fitted.scores(rows)[:, 0]
    pearson = 0.0
    for start in range(0, len(y), _SLAB):
        part = slice(start, start + _SLAB)
        mean = family.mean(scores[part])
        residuals = y[part] - mean
        scaled = residuals / np.maximum(family.variance(mean), 1e-300)
        pearson += _dot(scaled * rows.weights[part] if len(rows.weights) else scaled, residuals)
    values, totals = _tally(y, rows.weights)
    null_deviance = _dot(totals, family.deviances(values, np.full(len(values), null_score)))
    squared_weights = _dot(rows.weights, rows.weights) if len(rows.weights) else len(y)
    # With a scale, the density must wait for the dispersion.
    saturated = math.nan if family.has_scale else saturated_log_likelihood(rows, family, fitted.target, weights, 1.0)
    return np.array([pearson, null_deviance, squared_weights, saturated])
