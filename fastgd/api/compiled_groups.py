"""All the groups at once, with their ranks and classical errors."""

from collections.abc import Collection

import numpy as np

from ..data.matrices import frozen
from ..data.rows import Rows
from ..kernels.groups import Fits, Terms
from ..kernels.simd import Array
from ..linalg.grouped import (
    GOOD_ENOUGH,
    Grouped,
    least_squares_by_group,
    newton_by_group,
    scores_by_group,
    side_by_side,
)
from ..linalg.moments import take_moments
from ..model.options import Options
from ..results.groups import GroupsResult, GroupStatus
from . import many


def is_compiled(options: Options, changed: Collection[str], rows: Rows) -> bool:
    family = options.family
    honoured = many.PLAIN_OPTIONS | {"loss", "bounds", "tol", *family.parameters}
    is_plain = options.solver in ("auto", "lstsq", "newton") and options.tol is not None and honoured >= set(changed)
    is_small = rows.description.n_scores * rows.X.p <= many.MOST_COMPILED_COLUMNS
    return is_plain and is_small and family.is_smooth and not (family.nuisance or options.searches_alpha)


def fit_all(grouped: Grouped, options: Options, result: GroupsResult) -> Array:
    """Returns which groups are so hard that they need `fit`."""
    rows, family, has_rows = grouped.rows, options.family, result.n_rows > 0
    terms = many.shared_terms(options, rows.description)
    if family.is_quadratic:
        fits = plain = least_squares_by_group(grouped, many.without_ridge(terms))
        if options.has_kinks:
            fits = _by_newton(grouped, options, terms)._replace(spreads=plain.spreads)
        elif options.is_penalised:
            fits = least_squares_by_group(grouped, terms)
        else:
            result.errors = many.linear_errors(fits, _sample_sizes(grouped, options), terms.intercept)
        ranks = plain.ranks
    else:
        take_moments(rows, False)  # names any NaN
        fits = _by_newton(grouped, options, terms)
        if options.is_penalised or family.is_robust or not family.has_errors or rows.description.n_scores > 1:
            ranks = least_squares_by_group(grouped, many.without_ridge(terms)).ranks
        else:
            result.errors, ranks = _fisher_errors(grouped, fits, options, terms)
    is_solved = has_rows & (fits.errors <= GOOD_ENOUGH)
    if (is_separable := fits.errors < 0).any():  # unless some class is absent, which the caller tells
        counts = [grouped.sums(rows.Y[0] == label) for label in range(max(rows.description.n_scores, 2))]
        is_solved &= ~is_separable | np.all(counts, axis=0)
    many.record(result, fits, ranks, is_solved, terms.intercept)
    result.statuses[is_separable] = GroupStatus.NOT_CONVERGED
    if result.errors is not None:
        result.errors[~is_solved | is_separable] = np.nan
    return has_rows & ~is_solved


def _sample_sizes(grouped: Grouped, options: Options) -> Array:
    are_frequencies = options.weight_type == "frequency" and not options.family.weights_are_trials
    return grouped.sums(grouped.rows.weights_or_ones()) if are_frequencies else np.diff(grouped.starts)


@np.errstate(all="ignore")
def _fisher_errors(grouped: Grouped, fits: Fits, options: Options, terms: Terms) -> tuple[Array, Array]:
    """Classical errors, and the ranks. The information is the products of the columns under Fisher's weights."""
    rows, family, n = grouped.rows, options.family, _sample_sizes(grouped, options)
    weights, errors = rows.weights_or_ones(), np.empty(fits.theta[:, :, :-1].shape)
    total = grouped.sums(weights)
    are_alike = np.full(len(n), True)
    if options.weight_type == "relative" and len(rows.weights):
        are_alike = np.isclose(grouped.sums(weights * weights) * n, total * total, rtol=1e-10, atol=0)
    all_scores = scores_by_group(
        rows.X.slabs(), np.where((fits.errors == 0)[:, None, None], fits.theta, 0.0), grouped.codes
    )
    for target, scores in enumerate(all_scores.T):
        scores = scores + rows.response.offset[0] if rows.description.has_offset else scores
        precisions = weights * family.fisher_weights(scores)
        weighted = grouped._replace(rows=rows.of_target(target).with_response(weights=frozen(precisions)))
        information = least_squares_by_group(weighted, terms)
        dispersion = np.where(are_alike, total / n, np.nan)  # a label's weight is no precision
        if family.unit_dispersion != "always":
            mean = family.mean(scores)
            freedom = n - information.ranks - terms.intercept
            pearson = grouped.sums(weights * (rows.Y[target] - mean) ** 2 / family.variance(mean))
            estimated = pearson / np.where(freedom > 0, freedom, np.nan)
            dispersion = np.where(are_alike & (family.unit_dispersion != "never"), dispersion, estimated)
        errors[:, target] = np.sqrt(information.variances * (dispersion / grouped.sums(precisions))[:, None])
    return errors, information.ranks


def _by_newton(grouped: Grouped, options: Options, terms: Terms) -> Fits:
    tol = 1e-7 if isinstance(options.tol, str) else max(options.tol or 0.0, 1e-12)  # the last step is taken, too
    targets = (grouped._replace(rows=grouped.rows.of_target(a)) for a in range(len(grouped.rows.Y)))
    return side_by_side([newton_by_group(one, terms, options.family, tol) for one in targets])
