"""New rows in the form that a model was fitted on, and their scores."""

import math
from typing import Any

import numpy as np

from ..data.inputs import as_matrix, real_array
from ..data.matrices import SMALL, DenseMatrix, Matrix, is_sparse
from ..data.rows import NO_OFFSET, NO_WEIGHTS, Description, Rows
from ..data.schema import Schema, as_pandas, column_names, is_pandas, plain_values
from ..errors import warn
from ..kernels.passes import Response
from ..kernels.simd import Array
from ..model.families import Family


def _is_one_row(X: Any, schema: Schema) -> bool:
    """As `table.iloc[0]` gives it: a Series labelled by the columns."""
    return (
        is_pandas(X)
        and X.ndim == 1
        and len(schema.names) > 1
        and X.index.astype(str).isin(schema.names).sum() == len(schema.names)
    )


def model_matrix(description: Description, X: Any, n_jobs: int | None = None) -> tuple[Matrix, Array | None, list[str]]:
    """The matrix, the rows with a missing or unseen level, and a phrase for each column that has one."""
    frame, schema = None if type(X) is np.ndarray else as_pandas(X), description.schema
    if frame is not None:
        if schema and _is_one_row(X, schema):
            frame = X.to_frame().T.infer_objects()
        schema = schema or Schema(column_names(frame), {}, True)
        if not schema.levels and column_names(frame) == schema.names and (values := plain_values(frame)) is not None:
            X = values
        elif len(schema.features) != description.p:
            raise ValueError(f"X has {len(schema.features)} columns, but the model has {description.p}")
        else:
            encoded = schema.encode(frame)
            faults = schema.incomplete(encoded.columns, categories_only=True)
            causes = [
                f"column {name!r} has the unseen level {', '.join(map(repr, encoded.unseen[name][:5]))}"
                if name in encoded.unseen
                else f"column {name!r} has a missing value"
                for name in faults
            ]
            return (
                schema.matrix(encoded.columns),
                np.logical_or.reduce(list(faults.values())) if faults else None,
                causes,
            )
    elif schema and schema.levels:
        raise TypeError(f"this model encodes the column {next(iter(schema.levels))!r}, so X must be a DataFrame")
    elif not is_sparse(X) and (X := real_array(X, "X")).ndim == 1 and len(X) == description.p > 1:
        raise ValueError(f"a 1-D X is one column, but the model has {description.p}; pass one row as [[...]]")
    matrix = as_matrix(X, n_jobs)
    if matrix.p != description.p:
        raise ValueError(f"X has {matrix.p} columns, but the model has {description.p}")
    return matrix, None, []


def linear_scores(
    description: Description, theta: Array, X: Any, n_jobs: int | None = None, is_strict: bool = False
) -> Array:
    """(n, k) scores. A row with a missing value or an unseen level gets NaN under one warning, or is refused."""
    is_plain = (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.size <= SMALL
        and X.dtype.kind == "f"
        and X.shape[1] == description.p
    )
    if (
        is_plain
        and not (description.schema and description.schema.levels)
        and is_finite(scores := _small_scores(X, theta))
    ):
        return scores
    matrix, unknown, causes = model_matrix(description, X, n_jobs)
    if isinstance(matrix, DenseMatrix) and matrix.entries <= SMALL:
        scores = _small_scores(matrix.dense(), theta)
    else:
        scores = matrix.scores(theta, np.zeros(description.p), n_jobs)
    if is_strict and not is_finite(scores):
        Rows(matrix, Response(np.empty((0, matrix.n)), NO_WEIGHTS, NO_OFFSET), description).refuse_missing()
    return report_missing(description, matrix, scores, unknown, causes)


def _small_scores(X: Array, theta: Array) -> Array:
    """Quicker than setting up a pass; unlike `@`, einsum gives no warning of its own for an infinite value."""
    return np.einsum("ij,kj->ik", X, theta[:, :-1]) + theta[:, -1]


def report_missing(
    description: Description, matrix: Matrix, scores: Array, unknown: Array | None, causes: list[str]
) -> Array:
    if unknown is not None:
        scores[unknown] = np.nan
    if not is_finite(scores):
        missing = ~np.isfinite(scores).all(axis=1)
        scores[missing] = np.nan
        sample = matrix.take(np.flatnonzero(missing)[: max(1, SMALL // max(description.p, 1))]).dense()
        for j in np.flatnonzero(~np.isfinite(sample).all(axis=0))[:5]:
            causes.append(
                f"column {description.schema.features[j] if description.schema else int(j)!r} has a missing or infinite value"
            )
        warn(
            f"{missing.sum():,} of {matrix.n:,} predictions are missing: {'; '.join(causes) or 'the scores overflow'}",
            UserWarning,
        )
    return scores


def is_finite(values: Array) -> bool:
    return math.isfinite(values.item()) if values.size == 1 else bool(np.isfinite(values).all())


def from_scores(description: Description, family: Family, scores: Array) -> Array:
    """Fitted means, or labels."""
    if description.classes is not None:
        return _class_labels(description.classes, scores)
    return family.mean(scores[:, 0] if description.flat_target else scores)


def _class_labels(classes: Array, scores: Array) -> Array:
    labels = classes.take((scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1))
    if is_finite(scores[:, 0]):
        return labels
    labels = labels.astype(np.float64 if classes.dtype.kind in "iuf" else object)
    labels[np.isnan(scores[:, 0])] = None  # NaN, among floats
    return labels
