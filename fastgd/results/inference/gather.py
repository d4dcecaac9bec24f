"""Takes from the rows, while they are at hand, all that standard errors and fit statistics need."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...data.rows import Description, Rows, Source
from ...kernels.simd import Array
from ...linalg.least_squares import Solution
from ...linalg.moments import Moments
from ...model.families import Family
from ...model.options import Options
from ...model.options.inference import CLASSICAL
from ...model.penalty import Penalty
from ...objectives.problem import Problem
from ...solvers.driver import Trace
from ...solvers.lstsq import Direct
from ...solvers.solve import Outcome
from ...solvers.status import Status
from . import statistics
from .information import NOT_CONVERGED, SMALL_MOMENTS, Optimum, Unavailable, find_optimum, inverter_of, n_parameters
from .inverse import Inverse
from .record import CLUSTER, PENALISED, Covariance, Inference, Weights
from .terms import Fitted
lazy from .sandwich import clustered_root, robust_root

_VISIBLE = 0.01  # a squared distance from the optimum, in standard errors
_ALIKE = 1 - 1e-10  # weights that differ by no more than the rounding of their sum are equal

type Later = Callable[[], Covariance]


def gather(outcome: Outcome, options: Options) -> Inference | Callable[[], Inference]:
    """Unweighted least squares needs no rows, so a small fit, which would feel even the sums, puts it all off."""
    problem, solver = outcome.problem, outcome.solver
    source = problem.source
    if (
        type(solver) is Direct
        and type(source) is Rows
        and problem.moments.full
        and source.X.p <= SMALL_MOMENTS
        and not (len(source.weights) or source.description.categories or options.asks_for_sandwich)
    ):
        parts = problem.moments, problem.families, problem.penalty, problem.has_intercept
        settled = solver.solution, outcome.status, options.dispersion
        return functools.partial(_gather_without_rows, source.description, parts, *settled)
    return _gather(outcome, options)


@dataclass
class _NoRows(Source):
    description: Description

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        raise RuntimeError("the rows of a finished fit cannot be read again")


def _gather_without_rows(
    description: Description,
    parts: tuple[Moments, list[Family], Penalty, bool],
    solution: Solution | None,
    status: Status,
    dispersion: float | None,
) -> Inference:
    problem = Problem(_NoRows(description), *parts)
    return _gather(Outcome(problem, Direct.solved(problem, solution), Trace(), status), Options(dispersion=dispersion))


def _gather(outcome: Outcome, options: Options) -> Inference:
    problem, parameters = outcome.problem, outcome.solver.parameters()
    moments, family, weights = problem.moments, problem.family, _kind_of_weights(problem, options)
    if options.asks_for_sandwich and not problem.source.repeatable:
        raise ValueError(
            "cov_type and cluster need a second pass over the rows; pass a list, or a function that returns the "
            "chunks afresh"
        )
    n = moments.total if weights is Weights.FREQUENCY else moments.count
    inference = Inference(moments.total, n, statistics.deviances(problem, outcome.values, parameters), weights=weights)
    if family.is_quadratic:
        inference.null_deviances = statistics.sums_of_squares(problem)
    inference.withheld = _why_withheld(outcome)
    if inference.withheld:
        return inference

    _choose_errors(inference, problem, options)
    if family.is_quadratic:
        squares, dispersion = inference.deviances, options.dispersion
        inference.log_likelihoods = statistics.normal_log_likelihoods(problem, squares, n, weights, dispersion)
    elif family.takes_labels:
        inference.null_deviances = [
            statistics.null_deviance_of_labels(problem, target) for target in range(len(problem.families))
        ]
        inference.log_likelihoods = [-deviance / 2 for deviance in inference.deviances]
    if inference.cov_type == CLASSICAL and (invert := inverter_of(outcome.solver, is_classical=True)):
        inference.pearson = inference.deviances
        inference.pending = functools.partial(_each, [functools.partial(_classical, invert, moments.total, None)])
    else:
        _examine_targets(inference, outcome, options, parameters)
    return inference


def _kind_of_weights(problem: Problem, options: Options) -> Weights:
    source, moments = problem.source, problem.moments
    if problem.family.weights_are_trials:
        return Weights.TRIALS
    if isinstance(source, Rows):
        is_weighted = len(source.weights) > 0
    else:
        is_weighted = moments.total != moments.count or moments.log_weights != 0 or moments.lightest != 1
    return Weights(options.weight_type) if is_weighted else Weights.NONE


def _why_withheld(outcome: Outcome) -> str:
    problem = outcome.problem
    if not problem.penalty.is_absent:
        return PENALISED
    if not problem.family.has_errors:
        return f"loss={problem.family.name!r} has none"
    return "" if outcome.status in (Status.CONVERGED, Status.SEPARATED) else NOT_CONVERGED


def _choose_errors(inference: Inference, problem: Problem, options: Options) -> None:
    """Their kind, and the dispersion if it is fixed."""
    family, moments = problem.family, problem.moments
    inference.dispersion = options.dispersion
    inference.cov_type = CLUSTER if options.cluster is not None else options.cov_type
    is_unit = family.unit_dispersion == "always" and options.dispersion is None
    if inference.cov_type is None:
        # The weight of a label is no precision, since its variance is fixed by its mean.
        is_unequal = inference.weights is Weights.RELATIVE and moments.lightest * moments.count < moments.total * _ALIKE
        inference.cov_type = "HC1" if family.is_robust or (is_unit and is_unequal) else CLASSICAL
    if is_unit:
        inference.dispersion = 1.0


def _each(makers: list[Later]) -> list[Covariance]:
    return [make() for make in makers]


def _classical(invert: Callable[[], Inverse], weight: float, n: float | None) -> Covariance:
    inverse = invert()
    return inverse.covariance(inverse.root / math.sqrt(weight), n)


def _examine_targets(inference: Inference, outcome: Outcome, options: Options, parameters: Array) -> None:
    problem, solver = outcome.problem, outcome.solver
    k, n_targets = problem.description.n_scores, len(problem.families)
    optima: list[Optimum | Unavailable] = []
    for target in range(n_targets):
        member = solver if isinstance(solver, Direct) else solver.members[target]
        separations = [one for one in outcome.separations if one.output // k == target]
        kind = {"is_classical": inference.cov_type == CLASSICAL, "is_asked": options.asks_for_errors}
        try:
            optima.append(find_optimum(problem, target, member, separations, **kind))
        except Unavailable as unavailable:
            optima.append(unavailable.with_traceback(None))

    best, values = parameters.copy(), list(outcome.values)
    for target, optimum in enumerate(optima):
        if isinstance(optimum, Optimum) and optimum.problem is problem:
            if (values[target] - optimum.value) * problem.moments.count > _VISIBLE * values[target]:
                inference.optimum = best
            best[k * target : k * (target + 1)] = optimum.parameters
            values[target] = optimum.value
    if problem.family.is_quadratic:
        inference.pearson = statistics.deviances(problem, values, best)
    elif not (problem.family.takes_labels or problem.family.is_robust):
        _add_statistics(inference, problem, best, optima)

    makers: list[Later] = []
    reasons = []
    for target, optimum in enumerate(optima):
        try:
            if isinstance(optimum, Unavailable):
                raise optimum
            makers.append(_covariance_maker(inference, options, optimum, target, optimum.problem is not problem))
        except Unavailable as unavailable:
            reasons.append(unavailable.reason)
            makers.append(functools.partial(Covariance.without_errors, n_parameters(problem), unavailable.aliased))
    inference.pending = functools.partial(_each, makers)
    if len(reasons) == n_targets:
        inference.withheld = reasons[0]


def _covariance_maker(inference: Inference, options: Options, optimum: Optimum, target: int, is_part: bool) -> Later:
    moments, are_frequencies = optimum.problem.moments, inference.weights is Weights.FREQUENCY
    n = moments.total if are_frequencies else moments.count
    own_n = n if is_part else None
    if inference.cov_type == CLASSICAL:
        is_rescaled = inference.dispersion is not None and options.dispersion is None  # so the weights' scale is void
        return functools.partial(_classical, optimum.invert, n if is_rescaled else moments.total, own_n)
    inverse = optimum.invert()
    if inference.cov_type == CLUSTER:
        root, inference.n_clusters = clustered_root(optimum, target, inverse, options.cov_type, n)
    else:
        assert inference.cov_type is not None
        root = robust_root(optimum, target, inverse, inference.cov_type, n, are_frequencies)
    return functools.partial(inverse.covariance, root, own_n)


def _add_statistics(
    inference: Inference, problem: Problem, parameters: Array, optima: list[Optimum | Unavailable]
) -> None:
    """Those of a family with a variance function, which take a pass."""
    source, moments, family = problem.source, problem.moments, problem.family
    inference.pearson, inference.null_deviances, saturated = [], [], []
    for target, optimum in enumerate(optima):
        fitted = Fitted.of(problem, target, parameters[target : target + 1])
        null_score = float(fitted.family.null_model(problem.target(target)).scores[0]) * problem.has_intercept
        sums = source.reduce(statistics.residual_sums, fitted, null_score)
        pearson, null_deviance, squared_weights, log_likelihood = sums.tolist()
        inference.pearson.append(pearson)
        if problem.description.has_offset:
            null_deviance = statistics.fitted_null_deviance(problem, target)
        inference.null_deviances.append(null_deviance)
        dispersion = 1.0
        if family.has_scale:
            rank = optimum.invert().rank if isinstance(optimum, Optimum) else problem.description.p + 1
            dispersion = inference.dispersion or pearson / max(inference.n - rank, 1) or math.nan
            arguments = fitted.family, target, inference.weights, dispersion
            log_likelihood = source.reduce(statistics.saturated_log_likelihood, *arguments)
        saturated.append(log_likelihood - inference.deviances[target] / (2 * dispersion))
    inference.log_likelihoods = None if np.isnan(saturated).any() else saturated
    is_unequal = (
        inference.weights is not Weights.FREQUENCY and squared_weights * moments.count * _ALIKE > moments.total**2
    )
    if family.unit_dispersion == "without_relative_weights" and inference.dispersion is None and not is_unequal:
        inference.dispersion = 1.0
