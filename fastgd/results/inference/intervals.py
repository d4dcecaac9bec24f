"""Intervals for predictions: made for the score, and then taken through the link."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...data.design import Design, read_design
from ...data.parts import is_dask
from ...errors import warn
from ...kernels.simd import Array
from ...model.families import Family
from ..prediction import Offset
from ..summary import Estimates, check_level, estimates_of
lazy from ..fit_result import FitResult

_LINES = 16  # of a root, whose scores are held at a time


class Intervals(NamedTuple):
    """Each is (n,), or (n, targets)."""

    prediction: Array
    low: Array
    high: Array


def why_none(result: FitResult, estimates: Estimates) -> str:
    """Why this fit has no intervals, if it has none."""
    if result.description.n_scores > 1:
        return "there are more than two classes"
    if estimates.withheld:
        return estimates.withheld
    if any(covariance.covered is not None for covariance in estimates.covariances):
        return "no errors are worked out for the levels of a large category"
    if any(covariance.root is None for covariance in estimates.covariances):
        return "this model has no covariance (a saved one keeps none if it is large, or was saved by fastgd 0.1)"
    if any(covariance.has_nested_levels for covariance in estimates.covariances):
        return "levels that each lie within one cluster have no clustered errors"
    return ""


def _scores_under(design: Design, lines: Array) -> Iterator[Array]:
    for first in range(0, len(lines), _LINES):
        yield design.scores(np.ascontiguousarray(lines[first : first + _LINES]))


def _variances(design: Design, root: Array, null: Array | None) -> Array:
    """Of each row's score; NaN where the training rows say nothing of it."""
    variances = np.zeros(design.n)
    for scores in _scores_under(design, root):
        variances += np.einsum("ij,ij->i", scores, scores)
    for scores in () if null is None else _scores_under(design, null):
        variances[(np.abs(scores) > 1).any(axis=1)] = np.nan
    for unseen in design.unseen:  # a typical level's error is not that of an unknown one
        variances[unseen.rows] = np.nan
    return variances


def intervals(
    result: FitResult, X: object, level: float = 0.95, kind: str = "mean", offset: Offset = None
) -> Intervals:
    check_level(level)
    family = result.family
    if kind not in ("mean", "observation"):
        raise ValueError(f"kind must be 'mean' or 'observation', not {kind!r}")
    if kind == "observation" and not family.is_quadratic:
        raise ValueError(f"kind='observation' assumes normal noise, which loss={family.name!r} does not; use 'mean'")
    if reason := why_none(result, estimates_of(result)):
        raise ValueError(f"there are no intervals, since {reason}")
    if is_dask(X):
        raise TypeError("intervals need rows in memory; use X.map_partitions(result.predict_interval)")
    return intervals_of(result, read_design(result.description, X, offset), level, kind == "observation")


def intervals_of(result: FitResult, design: Design, level: float, is_of_observation: bool = False) -> Intervals:
    family, inference, estimates = result.family, result.inference, estimates_of(result)
    scores = design.finish(design.scores(result.parameters))
    centres = scores
    if inference.optimum is not None:
        centres = scores + design.scores(inference.optimum - result.parameters)
    variances = np.empty(scores.shape)
    for target, covariance in enumerate(estimates.covariances):
        assert covariance.root is not None
        variances[:, target] = estimates.scales[target] * _variances(design, covariance.root, covariance.null)
    if count := int((np.isnan(variances) & ~np.isnan(scores)).any(axis=1).sum()):
        warn(
            f"{count:,} of {design.n:,} intervals are missing: they rest on unseen levels, or on coefficients that "
            "are not estimable",
            UserWarning,
        )
    if is_of_observation:
        assert estimates.dispersion is not None
        variances += estimates.dispersion * inference.n / inference.total_weight  # for a row of average weight
    margins = np.sqrt(variances) * estimates.multipliers(level)

    shape = -1 if result.description.flat_target else scores.shape
    return Intervals(
        *(means_of(family, part).reshape(shape) for part in (scores, centres - margins, centres + margins))
    )


def means_of(family: Family, scores: Array) -> Array:
    """Of (n, targets) scores; for two classes, the probability of the second."""
    if family.takes_labels:
        return family.probabilities(scores.reshape(-1, 1))[:, 1].reshape(scores.shape)
    return family.mean(scores)
