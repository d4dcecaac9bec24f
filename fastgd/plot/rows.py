"""The data that a picture shows, read as its model reads it."""

from typing import Any

import numpy as np

from ..data.inputs import prepare
from ..data.parts import is_dask
from ..data.rows import Rows
from ..model.options import Options
from ..results.fit_result import FitResult

MOST_POINTS = 5000


def read_rows(result: FitResult, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Rows:
    """Without those that are incomplete."""
    if X is None or y is None:
        raise ValueError("this plot needs the data: pass X and y")
    if is_dask(X):
        raise TypeError("a plot needs rows in memory; compute a sample of the Dask collection first")
    description, schema = result.description, result.description.schema
    if offset is None and description.needs_offset and (offset := description.offset_column) is None:
        raise ValueError("this model was fitted with an offset; pass offset= here too")
    if schema is not None and schema.is_named and hasattr(X, "columns"):
        wanted = {*schema.names, *(name for name in (sample_weight, offset) if isinstance(name, str))}
        X = X[[name for name in X.columns if str(name) in wanted]]
    options = Options(loss=result.loss, missing="drop", offset=offset, **result.family.parameters)  # type: ignore[arg-type]
    rows = prepare(X, y, sample_weight, options, schema, is_part=True)[0]
    if (rows.X.p, len(rows.Y)) != (description.p, description.n_targets) or not rows.X.n:
        raise ValueError(f"X and y must have some complete rows, and the model's {description.p} columns")
    return rows if result.classes is None else rows.with_classes(result.classes)


def sample(rows: Rows) -> Rows:
    if rows.X.n <= MOST_POINTS:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).choice(rows.X.n, MOST_POINTS, replace=False)))
