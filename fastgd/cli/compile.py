"""`fastgd compile`: fill the kernel cache by making each common kind of fit on random rows."""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import polars as pl
lazy from scipy import sparse

from ..model.families import FAMILIES, LogLoss, Poisson, SquaredError
lazy from .. import ConvergenceWarning, fit
lazy from ..results.report.table import tabulate

COMMON_LOSSES = [SquaredError.name, LogLoss.name, Poisson.name]
_SHAPES = ((150, 4), (20_000, 10), (2_000, 150))  # small and wide inputs take routes of their own
_PENALTIES: tuple[dict[str, Any], ...] = ({}, {"alpha": 0.01}, {"alpha": 0.01, "l1_ratio": 1})


def _with_categories(X: np.ndarray) -> pl.DataFrame:
    """One has few levels, and the other one for each hundred rows."""
    row = pl.int_range(pl.len())
    codes = {"few": row % 3, "many": row // 100}
    levels = {name: code.cast(pl.String).cast(pl.Categorical) for name, code in codes.items()}
    return pl.DataFrame(X).with_columns(**levels)


def _as_sparse(X: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(np.where(X > 1.5, X, 0))


LAYOUTS: dict[str, Callable[[np.ndarray], object]] = {
    "array": lambda X: X,
    "float32": lambda X: X.astype(np.float32),
    "frame": lambda X: pl.DataFrame(X),
    "categories": _with_categories,
    "sparse": _as_sparse,
}


def run(losses: list[str], layouts: list[str]) -> None:
    for loss, layout in itertools.product(losses, layouts):
        began = time.perf_counter()
        for shape in _SHAPES:
            X = np.random.default_rng(0).standard_normal(shape)
            _fit_each_way(LAYOUTS[layout](X), _targets(X, loss), loss)
            if shape != _SHAPES[-1]:  # collinear columns have kernels of their own
                X[:, -1] = X[:, 0]
                _fit_each_way(LAYOUTS[layout](X), _targets(X, loss), loss)
        print(f"{loss}, {layout}: {time.perf_counter() - began:.1f} s", flush=True)


def _targets(X: np.ndarray, loss: str) -> list[np.ndarray]:
    """Two classes and three, or else values from 0 to 1, which every loss takes."""
    scores = X[:, 0] + np.random.default_rng(1).logistic(size=len(X))
    if FAMILIES[loss].takes_labels:
        return [np.digitize(scores, edges) for edges in ([0], [-1, 1])]
    return [1 / (1 + np.exp(-scores))]


def _fit_each_way(X: object, targets: list[np.ndarray], loss: str) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the answers are not used
        for y, penalty in itertools.product(targets, _PENALTIES):
            result = fit(X, y, loss=loss, **penalty)
            result.predict(X)
            tabulate(result)
