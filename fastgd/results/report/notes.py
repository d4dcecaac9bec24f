"""The sentences under a summary's table."""

import math

import numpy as np

from ...model.options.inference import CLASSICAL
from ..inference.record import CLUSTER, Weights
from ..summary import Attrs, Estimates
from .layout import listed, p_value
lazy from ..fit_result import FitResult

_FEW_CLUSTERS = 30
_MOST_VALUES = 5
_FIT = {"r_squared": "R²", "adj_r_squared": "adjusted R²", "residual_sd": "residual SD"}
_DEVIANCE = {"deviance": "deviance", "null_deviance": "null deviance"}
_LIKELIHOOD = {"log_likelihood": "log-likelihood", "aic": "AIC", "bic": "BIC"}
_WEIGHTS = {
    Weights.RELATIVE: "Weights are relative: their scale has no effect on the errors.",
    Weights.FREQUENCY: "A weight counts as that many repeats of its row.",
    Weights.TRIALS: "Weights are numbers of trials.",
}


def write_notes(result: FitResult, estimates: Estimates, attrs: Attrs, level: float) -> list[str]:
    notes = _statistics(result, attrs)
    if estimates.withheld:
        notes.append(f"Standard errors are withheld: {estimates.withheld}.")
    else:
        notes += _errors(result, estimates, level)
    notes += _references(result, estimates)
    if (aliased := result.aliased_mask()) is not None and aliased.any():
        cause = "constant, or combinations of other columns" if result.converged else "separated, or aliased"
        notes.append(f"Not estimable ({cause}): {listed(result.description, aliased.any(axis=0))}.")
    return notes


def _figure(values: object, form: str = ".6g") -> str:
    each = np.ravel(values).tolist()  # type: ignore[call-overload]
    shown = [f"{value:,.1f}" if 1e4 <= abs(value) < 1e12 else f"{value:{form}}" for value in each[:_MOST_VALUES]]
    return ", ".join(shown) + (", ..." if len(each) > _MOST_VALUES else "")


def _statistics(result: FitResult, attrs: Attrs) -> list[str]:
    def phrases(labels: dict[str, str], form: str = ".6g") -> list[str]:
        return [f"{label} {_figure(attrs[name], form)}" for name, label in labels.items() if name in attrs]

    rows = f"{result.n_rows:,} rows"
    if result.n_dropped:
        rows += f" ({result.n_dropped:,} with missing values left out)"
    is_linear = result.family.is_quadratic
    first = "; ".join([rows, *(phrases(_FIT, ".4g") if is_linear else phrases(_DEVIANCE))])
    if is_linear and not result.has_intercept:
        first += " (R² is uncentred: there is no intercept)"
    second = phrases(_LIKELIHOOD)
    if "f_statistic" in attrs and result.description.flat_target:
        tail = p_value(float(attrs["f_p_value"]))  # type: ignore[arg-type]
        second.insert(0, f"F {_figure(attrs['f_statistic'], '.4g')} (p {tail})")
    second += [
        f"{name} {_figure([family.parameters[name] for family in result.families], '.4g')}"
        for name in result.family.parameters
    ]
    return [first, "; ".join(second)] if second else [first]


def _errors(result: FitResult, estimates: Estimates, level: float) -> list[str]:
    inference, counts = result.inference, result.inference.n_clusters
    if inference.cov_type == CLUSTER:
        kind = f"clustered ({' and '.join(f'{count:,}' for count in counts)} clusters)"
    elif inference.cov_type != CLASSICAL:
        kind = f"robust to unequal variances ({inference.cov_type})"
    elif inference.dispersion is not None and "dispersion" not in result.settings:
        kind = "classical, with a dispersion of 1"
    elif inference.dispersion is not None:
        kind = f"classical, with the dispersion fixed at {inference.dispersion:g}"
    elif result.family.is_quadratic:
        kind = "classical (independent rows, equal variances)"
    else:
        kind = f"classical, with Pearson's dispersion of {_figure(estimates.dispersion, '.4g')}"
    freedom = float(np.nanmin(estimates.freedom))
    tests = "z tests" if freedom == math.inf else f"t tests on {freedom:,.10g} df"
    notes = [f"Standard errors are {kind}; {tests}; {100 * level:g}% intervals."]

    is_as_given = inference.weights is Weights.RELATIVE and "dispersion" in result.settings
    if inference.weights in _WEIGHTS and not is_as_given:
        notes.append(_WEIGHTS[inference.weights])
    if counts and min(counts) < _FEW_CLUSTERS:
        notes.append(f"With only {min(counts)} clusters these errors are rough, and tend to be too small.")
    if estimates.covariances[0].has_nested_levels:
        notes.append("Levels that each lie within one cluster have no clustered errors, nor then has the intercept.")
    if inference.optimum is not None:
        notes.append(f"The table is of the optimum, which {result.solver} stopped short of; a smaller tol gets nearer.")
    if not estimates.covariances[0].is_rank_exact:
        notes.append("With three or more large categories the rank is an upper bound, so the df are conservative.")
    if (covered := estimates.covariances[0].covered) is not None:
        left_out = np.ones(result.description.p + 1, bool)
        left_out[covered] = left_out[-1] = False
        notes.append(f"No errors are worked out for {listed(result.description, left_out)}.")
    return notes


def _references(result: FitResult, estimates: Estimates) -> list[str]:
    description, notes = result.description, []
    if description.n_scores > 1 and estimates.covariances:
        notes.append(f"Each class is compared with the reference class, {description.output_names[0]}.")
    columns = description.schema.categories if description.schema else []
    levels = [f"{column.name}[{column.reference}]" for column in columns if column.reference is not None]
    if levels:
        more = f" and {len(levels) - 20:,} more" if len(levels) > 20 else ""
        notes.append(f"Reference level{'s' if len(levels) > 1 else ''}: {', '.join(levels[:20])}{more}.")
    return notes
