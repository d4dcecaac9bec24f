"""What `fit_groups` and `fit_rolling` share: the kernels' terms from the options, and a result from their fits."""

from dataclasses import replace

import numpy as np

from ..data.finishing import finish_model
from ..data.rows import Description, Rows
from ..kernels.groups import Fits, Terms
from ..kernels.simd import Array
from ..limits import require_memory
from ..linalg.moments import take_moments
from ..model.options import Options
from ..objectives.penalties import build_penalty
from ..results.groups import GroupsResult, GroupStatus

MOST_COMPILED_COLUMNS = 512  # past that, a call of `fit` costs nothing beside the arithmetic
PLAIN_OPTIONS = frozenset(
    ("alpha", "l1_ratio", "standardize", "penalty_factor", "fit_intercept", "sample_weight", "offset", "missing")
    + ("weight_type", "solver", "n_jobs", "random_state")
)


def shared_terms(options: Options, description: Description) -> Terms:
    penalty = build_penalty(replace(options, standardize=False), description, None)
    is_standardized = description.is_quantity() & bool(options.standardize)
    parts = penalty.l1, penalty.l2, penalty.lower, penalty.upper, is_standardized, description.column_rounding()
    return Terms(bool(options.fit_intercept), *(np.array(part) for part in parts))


def without_ridge(terms: Terms) -> Terms:
    return terms._replace(l2=np.zeros(len(terms.l2)))


def unfitted(
    description: Description, options: Options, keys: list[Array], names: list[str | None], n_rows: Array
) -> GroupsResult:
    count, p, k = len(n_rows), description.p, description.n_outputs
    require_memory(count * (2 * k + 2) * (p + 3), f"{count:,} models of {p:,} columns", "fit fewer at a time")
    return GroupsResult(
        parameters=np.full((count, k, p + 1), np.nan),
        description=description,
        family=options.family,
        keys=keys,
        key_names=names,
        n_rows=n_rows,
        ranks=np.full(count, -1),
        r_squared=np.full(count, np.nan),
        statuses=np.full(count, GroupStatus.NO_ROWS.value, np.int8),
        n_dropped=0,
    )


@np.errstate(all="ignore")
def record(result: GroupsResult, fits: Fits, ranks: Array, is_solved: Array, has_intercept: bool) -> None:
    """`ranks` are those of the columns alone, without any penalty."""
    result.parameters = fits.theta
    result.parameters[~is_solved] = np.nan
    result.ranks = ranks
    if result.family.is_quadratic:
        explained = np.where(fits.spreads > 0, 1 - np.maximum(fits.squares, 0.0) / fits.spreads, np.nan)
        result.r_squared = np.where(is_solved, explained.mean(axis=1), np.nan)
    statuses = rank_status(ranks, result.n_rows, result.description.p, has_intercept)
    np.copyto(result.statuses, statuses, where=is_solved)


@np.errstate(all="ignore")
def linear_errors(fits: Fits, n: Array, has_intercept: bool) -> Array:
    """Classical ones (models, k, p), of least squares on n rows each."""
    freedom = n - fits.ranks - has_intercept
    dispersion = np.maximum(fits.squares, 0.0) / np.where(freedom > 0, freedom, np.nan)[:, None]
    return np.sqrt(dispersion[:, :, None] * fits.variances[:, None, :])


def finish(result: GroupsResult, rows: Rows, options: Options) -> GroupsResult:
    """Settle what the objective leaves open about categories. An unseen level stands for the mix in all the rows."""
    description = rows.description
    if description.schema and description.schema.categories:
        moments = take_moments(rows, False)
        alike = replace(options, alpha=1.0) if options.searches_alpha else options  # any strength settles them alike
        penalty = build_penalty(alike, description, moments)
        lines = result.parameters.reshape(-1, description.p + 1)
        lines, result.description = finish_model(lines, description, moments.mean, penalty, options)
        result.parameters = lines.reshape(result.parameters.shape)
    return result


def rank_status(ranks: Array, n_rows: Array, p: int, has_intercept: bool) -> Array:
    statuses = ((ranks >= 0) & (ranks < p)) * np.int8(GroupStatus.RANK_DEFICIENT)
    return np.where(n_rows < p + has_intercept, np.int8(GroupStatus.TOO_FEW_ROWS), statuses)
