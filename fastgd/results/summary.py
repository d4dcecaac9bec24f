"""Coefficients with their errors, tests and intervals, and the statistics of the fit, without pandas."""

import math
from dataclasses import dataclass

import numpy as np
lazy from scipy import special

from ..kernels.simd import Array
from ..model.options.fields import is_real
from ..model.options.inference import CLASSICAL
from .inference import Covariance
lazy from .fit_result import FitResult

type Attrs = dict[str, object]

_NO_FREEDOM = "there are no more rows than parameters"


def check_level(level: float) -> None:
    if not (is_real(level) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")


@dataclass
class Estimates:
    """A fit's parameters with their uncertainty. Arrays have an entry or a line for each target."""

    parameters: Array  # (targets, scores · (p + 1)), as `Covariance` has them
    covariances: list[Covariance]  # none, or one for each target
    scales: Array  # what multiplies each covariance
    rank: Array
    df_resid: Array
    freedom: Array  # of the t distribution; infinite for the normal
    dispersion: Array | None
    withheld: str

    @property
    def is_normal(self) -> bool:
        return bool(np.isinf(self.freedom).all())

    def multipliers(self, level: float) -> Array:
        """The standard errors on each side of an interval."""
        return -special.stdtrit(self.freedom, (1 - level) / 2)

    def errors(self) -> Array:
        if self.withheld:
            return np.full(self.parameters.shape, np.nan)
        return np.array([one.errors for one in self.covariances]) * np.sqrt(self.scales)[:, None]

    def aliased(self) -> Array:
        mask = np.zeros(self.parameters.shape, bool)
        for line, covariance in zip(mask, self.covariances):
            line[:] = covariance.aliased is not None and covariance.aliased
        return mask


def estimates_of(result: FitResult) -> Estimates:
    inference, description, family = result.inference, result.description, result.family
    n_targets = description.n_targets
    covariances = inference.covariances * (n_targets // max(len(inference.covariances), 1))
    parameters = result.parameters if inference.optimum is None else inference.optimum
    if description.n_scores > 1 and covariances:
        parameters = parameters[1:] - parameters[0]
    full_rank = (description.p if result.rank is None else result.rank) + result.has_intercept
    full_rank *= max(description.n_scores - 1, 1)
    rank = np.array([full_rank if one.rank is None else one.rank for one in covariances] or [full_rank] * n_targets)
    df_resid = np.array([one.n or inference.n for one in covariances] or inference.n) - rank

    dispersion = None
    squares = inference.pearson or (inference.deviances if family.is_quadratic else None)
    if inference.dispersion is not None:
        dispersion = np.full(n_targets, inference.dispersion)
    elif squares is not None:
        dispersion = squares / np.where(df_resid > 0, df_resid, np.nan)

    is_classical = inference.cov_type == CLASSICAL
    is_known = is_classical and inference.dispersion is not None
    if inference.n_clusters:
        freedom = np.full(n_targets, min(inference.n_clusters) - 1.0)
    elif is_known or (family.link_name and not is_classical):
        freedom = np.full(n_targets, math.inf)
    else:
        freedom = np.where(df_resid > 0, df_resid, np.nan)
    if inference.withheld:  # the column keeps its usual name
        freedom = np.full(n_targets, np.nan if family.is_quadratic else math.inf)

    withheld = inference.withheld or ("" if is_known or (df_resid > 0).any() else _NO_FREEDOM)
    scales = dispersion if is_classical and dispersion is not None else np.ones(n_targets)
    flat = parameters.reshape(n_targets, -1)
    return Estimates(flat, covariances, scales, rank, df_resid, freedom, dispersion, withheld)


@np.errstate(all="ignore")
def coefficient_columns(estimates: Estimates, level: float) -> dict[str, Array]:
    """Each is shaped as the parameters."""
    coef, errors = np.where(estimates.aliased(), np.nan, estimates.parameters), estimates.errors()
    statistic, margin = coef / errors, errors * estimates.multipliers(level)[:, None]
    return {
        "coef": coef,
        "std_err": errors,
        "z" if estimates.is_normal else "t": statistic,
        "p_value": 2 * special.stdtr(estimates.freedom[:, None], -np.abs(statistic)),
        "ci_low": coef - margin,
        "ci_high": coef + margin,
    }


@np.errstate(all="ignore")
def fit_statistics(result: FitResult, estimates: Estimates) -> Attrs:
    """Those that are defined for this fit: a number each, or a list for several targets."""
    inference, family = result.inference, result.family
    deviance, null = np.array(inference.deviances), inference.null_deviances
    found: dict[str, Array | list[float] | None] = {}
    if family.is_quadratic:
        df_resid = np.where(estimates.df_resid > 0, estimates.df_resid, np.nan)
        unexplained = deviance / (np.nan if null is None else null)
        found["r_squared"] = 1 - unexplained
        found["residual_sd"] = np.sqrt(deviance / df_resid)
        if not estimates.withheld:
            found["adj_r_squared"] = 1 - unexplained * (inference.n - result.has_intercept) / df_resid
            found |= _f_test(result, estimates)
    if family.has_errors and not family.is_robust and not np.isnan(deviance).any():
        found |= {"deviance": deviance, "null_deviance": null}
    if not estimates.withheld:
        found |= {"df_resid": estimates.df_resid, "dispersion": estimates.dispersion}
        if inference.log_likelihoods is not None:
            twice = 2 * np.array(inference.log_likelihoods)
            as_given = type(family)(
                **{name: result.settings[name] for name in result.settings.keys() & family.parameters}
            )
            count = estimates.rank + (as_given.nuisance is not None)
            found |= {"log_likelihood": twice / 2, "aic": 2 * count - twice}
            found["bic"] = math.log(inference.n) * count - twice

    attrs: Attrs = {"n_rows": result.n_rows, "n_dropped": result.n_dropped}
    for name, values in found.items():
        if values is not None:
            listed = np.asarray(values).tolist()
            attrs[name] = listed[0] if result.description.flat_target else listed
    if not estimates.withheld:
        attrs["cov_type"] = inference.cov_type
        if counts := inference.n_clusters:
            attrs["n_clusters"] = counts[0] if len(counts) == 1 else list(counts)
    return attrs | {"withheld": estimates.withheld or None}


def _f_test(result: FitResult, estimates: Estimates) -> dict[str, Array]:
    """That every slope is zero. With a sandwich it is Wald's test, which needs their whole covariance."""
    inference, n_slopes = result.inference, estimates.rank - result.has_intercept
    if inference.cov_type == CLASSICAL:
        assert inference.null_deviances is not None and estimates.dispersion is not None
        explained = np.subtract(inference.null_deviances, inference.pearson or inference.deviances)
        squares = np.maximum(explained, 0.0) / estimates.dispersion
    else:
        squares = np.array([_wald(*pair) for pair in zip(estimates.covariances, estimates.parameters)])
    if not n_slopes.any() or np.isnan(squares).all():
        return {}
    statistic = squares / n_slopes
    tail = (
        special.chdtrc(n_slopes, squares)
        if estimates.is_normal
        else special.fdtrc(n_slopes, estimates.freedom, statistic)
    )
    return {"f_statistic": statistic, "f_p_value": tail}


def _wald(covariance: Covariance, parameters: Array) -> float:
    errors = covariance.errors[:-1]
    if covariance.root is None or covariance.covered is not None or not (errors > 0).all():
        return math.nan
    # A covariance from fewer clusters than slopes is singular.
    whitened, _, rank, _ = np.linalg.lstsq((covariance.root[:, :-1] / errors).T, parameters[:-1] / errors, rcond=1e-6)
    return float(whitened @ whitened) if rank == len(errors) else math.nan


def covariance_matrix(result: FitResult) -> Array | None:
    estimates = estimates_of(result)
    if estimates.withheld or any(one.root is None for one in estimates.covariances):
        return None
    matrices, width = [], result.description.p + 1
    for covariance, scale in zip(estimates.covariances, estimates.scales):
        assert covariance.root is not None
        root = np.where(np.isnan(covariance.errors[covariance.positions]), np.nan, covariance.root)
        root = root[:, covariance.positions % width < width - 1 + result.has_intercept]
        matrices.append(scale * (root.T @ root))
    return matrices[0] if result.description.flat_target else np.array(matrices)
