"""A fit as `fastgd fit` prints it."""

import json
import math

import numpy as np

from ..results.fit_result import FitResult

_ATTRIBUTES = ("intercept", "n_rows", "n_dropped", "loss", "solver", "converged", "n_iter", "rank", "objective")


def as_text(result: FitResult) -> str:
    return f"{result}\n\n{result.summary()}"


def as_json(result: FitResult) -> str:
    """The coefficients, then each column of the summary by name, then the summary's statistics."""
    summary = result.summary()
    report: dict[str, object] = {"coef": dict(zip(result.feature_names, result.coef.T))}
    report |= {name: getattr(result, name) for name in _ATTRIBUTES}
    report["target"] = (result.description.target_names or ["y"])[0]
    if result.classes is not None:
        report["classes"] = result.classes
    if not summary.attrs["withheld"]:
        report |= {name: dict(zip(summary.index, summary[name])) for name in summary.columns if name != "coef"}
    report |= {name: value for name, value in summary.attrs.items() if name != "notes"}
    return json.dumps(_plain(report), allow_nan=False, ensure_ascii=False)


def _plain(value: object) -> object:
    """In JSON's types, with null for what is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
