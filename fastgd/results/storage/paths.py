"""A `PathResult`."""

import numpy as np

from . import fit
from .values import Document
lazy from ..path import PathResult

_BY_ALPHA = ("alphas", "objectives", "losses", "converged", "cv_loss", "cv_std_err")


def write(result: PathResult) -> Document:
    return {
        "coef": result.parameters[..., :-1],
        "intercept": result.parameters[..., -1],
        **{name: getattr(result, name) for name in _BY_ALPHA},
        "first": fit.write(result.first),
    }


def read(saved: Document) -> PathResult:
    first = fit.read(saved["first"])
    parameters = np.concatenate([saved["coef"], saved["intercept"][..., None]], axis=-1)
    lengths = {len(saved[name]) for name in _BY_ALPHA if saved[name] is not None}
    if lengths != {len(parameters)} or parameters.shape[1:] != first.parameters.shape:
        raise ValueError("its coefficients do not match its alphas")
    return PathResult(**{name: saved[name] for name in _BY_ALPHA}, parameters=parameters, first=first)
