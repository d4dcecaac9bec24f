"""Deviances, Pearson's χ² and log-likelihoods."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.matrices import DenseMatrix
from ...data.rows import Rows, mapped
from ...kernels.simd import Array
from ...kernels.threads import Spans, over_rows
from ...model.families import Family
from ...objectives.glm import LinearObjective
from ...objectives.problem import Problem
from .information import polish
from .record import Weights
from .terms import Fitted

_ROW_SECONDS = 1e-8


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


def _counted(y: Array, weights: Array) -> tuple[Array, Array]:
    """The rows that have any weight."""
    return (y[weights > 0], weights[weights > 0]) if len(weights) else (y, np.ones(len(y)))


def _tally(y: Array, weights: Array) -> tuple[Array, Array]:
    """Small whole numbers as their distinct values with the weight of each, so that dear functions see few."""
    if not (y.max(initial=0.0) < len(y) and ((counts := y.astype(np.intp)) == y).all()):
        return _counted(y, weights)
    totals = np.bincount(counts, weights if len(weights) else None)
    values = np.flatnonzero(totals)
    return values.astype(float), totals[values].astype(float)


def _dot(a: Array, b: Array) -> float:
    """BLAS would leave its threads spinning."""
    return float(np.einsum("i,i", a, b))


def _in_parts(rows: Rows, sums_of: Callable[[slice], Array]) -> Array:
    """numpy lets go of the GIL, and a part's temporaries stay in cache."""

    def task(spans: Spans) -> Array:
        return np.sum([sums_of(slice(first, last)) for first, last in spans], axis=0)

    return over_rows(task, rows.X.n, rows.X.n * _ROW_SECONDS, rows.n_jobs)


def _log_density(family: Family, y: Array, weights: Array, are_precisions: bool, dispersion: float) -> float:
    """Where every mean is its own y, for positive weights. NaN if the family has no density to give."""
    densities = family.saturated_log_density(y, (weights if are_precisions else 1.0) / dispersion)
    if densities is None:
        return math.nan
    return float(densities.sum()) if are_precisions else _dot(weights, densities)


def saturated_log_likelihood(rows: Rows, family: Family, target: int, weights: Weights, dispersion: float) -> float:
    """Of a family with a scale, whose density had to wait for the dispersion."""

    def sums_of(part: slice) -> Array:
        y, own = _counted(rows.Y[target, part], rows.weights[part])
        return np.array([_log_density(family, y, own, weights is Weights.RELATIVE, dispersion)])

    return float(_in_parts(rows, sums_of)[0])


def residual_sums(rows: Rows, fitted: Fitted, null_score: float) -> Array:
    """Pearson's χ², the deviance at one score for all, the squared weights, and the saturated log-likelihood."""
    family, scores = fitted.family, fitted.scores(rows)[:, 0]

    def sums_of(part: slice) -> Array:
        y, weights, mean = rows.Y[fitted.target, part], rows.weights[part], family.mean(scores[part])
        residuals = y - mean
        scaled = residuals / np.maximum(family.variance(mean), 1e-300)
        pearson = _dot(scaled * weights if len(weights) else scaled, residuals)
        squared_weights = _dot(weights, weights) if len(weights) else len(y)
        values, totals = _counted(y, weights) if family.weights_are_trials or family.has_scale else _tally(y, weights)
        null_deviance = _dot(totals, family.deviances(values, null_score))
        saturated = math.nan if family.has_scale else _log_density(family, values, totals, family.weights_are_trials, 1)
        return np.array([pearson, null_deviance, squared_weights, saturated])

    return _in_parts(rows, sums_of)
