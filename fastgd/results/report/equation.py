"""A fit as `print` shows it."""

import numpy as np

from ...kernels.simd import Array
from .layout import NOT_ESTIMABLE, aligned, outline, parameter_name
lazy from ..fit_result import FitResult

_WIDEST_EQUATION = 8  # columns
_MOST_OUTPUTS = 10


def as_text(result: FitResult) -> str:
    description, aliased = result.description, _aliased(result)
    sides = [_left_side(result, name) for name in description.output_names[:_MOST_OUTPUTS]]
    if description.p <= _WIDEST_EQUATION and not aliased.any():
        lines = [f"{side} = {_sum(result, theta)}" for side, theta in zip(sides, result.parameters.tolist())]
    else:

        def row(j: int) -> list[str]:
            pairs = zip(result.parameters[: len(sides), j].tolist(), aliased[:, j].tolist())
            return [parameter_name(description, j), *(NOT_ESTIMABLE if hidden else f"{w:.6g}" for w, hidden in pairs)]

        places = [description.p, *outline(description)] if result.has_intercept else outline(description)
        lines = aligned(["", *sides], [place if isinstance(place, str) else row(place) for place in places])
    if (more := description.n_outputs - len(sides)) > 0:
        lines.append(f"... and {more:,} more {'classes' if description.n_scores > 1 else 'targets'}")
    return "\n".join([*lines, f"({status(result)})"])


def _aliased(result: FitResult) -> Array:
    """Shaped as the parameters. Under softmax, one class's aliased coefficient leaves every class's open."""
    mask = result.aliased_mask()
    if mask is None:
        return np.zeros(result.parameters.shape, bool)
    return np.broadcast_to(mask.any(axis=0) if result.description.n_scores > 1 else mask, result.parameters.shape)


def _left_side(result: FitResult, name: str) -> str:
    link = result.family.link_name
    if result.classes is None or result.description.is_multilabel:
        return f"{link}({name})" if link else name
    target = (result.description.target_names or ["y"])[0]
    return f"{link if link and len(result.classes) == 2 else 'score'}({target} is {name})"


def _sum(result: FitResult, theta: list[float]) -> str:
    terms = [f"{theta[-1]:.6g}"] if result.has_intercept else []
    terms += [f"{value:.6g}*{name}" for value, name in zip(theta, result.feature_names)]
    if result.description.needs_offset:
        terms.append(result.description.offset_column or "offset")
    first, *rest = terms or ["0"]
    return first + "".join(f" - {term[1:]}" if term[0] == "-" else f" + {term}" for term in rest)


def status(result: FitResult) -> str:
    parts = [result.solver, f"{result.n_rows:,} rows"]
    if result.n_dropped:
        parts.append(f"{result.n_dropped:,} dropped for missing values")
    if result.cv is not None:
        parts.append(f"alpha {result.alpha:.3g} by cross-validation")
    parts.append(f"objective {result.objective:.6g}")
    if result.rank is not None and result.rank < result.description.p:
        parts.append(f"rank {result.rank} of {result.description.p}")
    if result.solver != "lstsq" or not result.converged:
        shortfall = "untested" if result.settings.get("tol", 0) is None else "not converged"
        epochs = "1 epoch" if result.n_iter == 1 else f"{result.n_iter:,} epochs"
        parts.append(f"{'converged' if result.converged else shortfall} after {epochs}")
    return ", ".join(parts)
