"""A fit as `fastgd fit` prints it."""

import json
import math

import numpy as np

from ..results.fit_result import FitResult
from ..results.report.table import tabulate

_ALWAYS = ("intercept", "n_rows", "n_dropped", "loss", "solver", "converged", "n_iter", "rank", "objective", "alpha")
_WHERE_DEFINED = ("classes", "theta", "huber_delta")


def as_text(result: FitResult) -> str:
    return f"{result}\n\n{tabulate(result)}"


def as_json(result: FitResult) -> str:
    """The coefficients, then each column of the summary by name, then the summary's statistics."""
    summary = tabulate(result)
    report: dict[str, object] = {"coef": dict(zip(result.feature_names, result.coef.T))}
    report |= {name: getattr(result, name) for name in _ALWAYS}
    report |= {name: value for name in _WHERE_DEFINED if (value := getattr(result, name)) is not None}
    report["target"] = (result.description.target_names or ["y"])[0]
    report["aliased"] = result.aliased
    if not summary.attrs["withheld"]:
        columns = dict(summary.columns)
        estimates = columns.pop("coef")
        if summary.outputs is not None:  # the errors are of each later class against the first
            columns = {"contrast": estimates} | columns
            columns = {name: values.reshape(len(summary.outputs), -1).T for name, values in columns.items()}
        report |= {name: dict(zip(summary.names, values)) for name, values in columns.items()}
    report |= summary.attrs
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
