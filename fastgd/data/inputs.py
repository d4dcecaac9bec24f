"""The checks that turn X, y and weights into `Rows`. NaN in numeric columns is left for the first pass to find."""

from typing import Any

import numpy as np

from ..kernels.passes import Response
from ..kernels.simd import Array
from ..limits import MOST_CLASSES, MOST_ROWS
from ..model.options import Options
from .matrices import DenseMatrix, Matrix, as_floats, frozen, is_sparse
from .rows import NO_OFFSET, NO_WEIGHTS, Description, Rows, missing_error
from .schema import Schema, as_pandas, column_names, drop_unused_levels, infer_schema, is_pandas, plain_values
from .sparse import SparseMatrix


def real_array(values: Any, name: str, remedy: str = "") -> Array:
    """An array of real numbers, with NaN where a value is masked or missing."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, real_array(values.data, name, remedy))
    if values is None or is_sparse(values):
        raise TypeError(f"{name} must be a dense array of numbers, not {type(values).__name__}")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUST":
        raise ValueError(
            f"{name} must hold real numbers, not {'complex ones' if array.dtype.kind == 'c' else array.dtype}"
        )
    import pandas

    cells = np.asarray(values, object)
    if text := [(at, cell) for at, cell in np.ndenumerate(cells) if isinstance(cell, str | bytes)][:1000]:
        at, cell = next((item for item in text if pandas.isna(pandas.to_numeric(item[1], errors="coerce"))), text[0])
        place = "".join(f" {word} {k}" for word, k in zip(("in row", "of column"), at))
        raise ValueError(f"{name} must hold numbers, but has the text {cell!r}{place}{remedy}")
    try:
        return np.where(pandas.isna(cells), np.nan, cells).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def as_matrix(X: Any, n_jobs: int | None) -> Matrix:
    """Anything but a DataFrame; a 1-D X is one column."""
    if type(X) is not np.ndarray and is_sparse(X):
        if X.dtype.kind not in "biuf":
            raise ValueError(f"X must hold real numbers, not {X.dtype}")
        return SparseMatrix(X if X.ndim == 2 else X.reshape((-1, 1)), n_jobs)
    array = real_array(X, "X", "; pass a DataFrame to have text columns one-hot encoded")
    if array.ndim not in (1, 2):
        raise ValueError(f"X must be 1-D or 2-D, but its shape is {array.shape}")
    if len(array) > MOST_ROWS:
        raise ValueError(f"X has {len(array):,} rows; the limit is {MOST_ROWS:,}, past which there is fit_stream")
    return DenseMatrix(array if array.ndim == 2 else array[:, None])


def aligned(values: Any, index: Any, name: str) -> Any:
    """pandas `values` in the order of `index`."""
    if (
        index is None
        or not is_pandas(values)
        or values.index is index
        or values.index.equals(index)
        or len(values) != len(index)
    ):
        return values
    order = values.index.get_indexer(index) if values.index.is_unique and index.is_unique else np.array([-1])
    if (order < 0).any():
        raise ValueError(
            f"the index labels of {name} do not match X's one to one; "
            f"align them, or pass {name}.to_numpy() to match by position"
        )
    return values.iloc[order]


def _check_length(values: Array, n: int, name: str) -> None:
    if values.ndim == 0 or len(values) != n:
        raise ValueError(f"X has {n:,} rows but {name} has {f'{len(values):,}' if values.ndim else 'none'}")


def read_weights(weights: Any, n: int) -> Array:
    weights = real_array(weights, "sample_weight")
    if weights.ndim > 1:
        raise ValueError(f"sample_weight must be 1-D, but its shape is {weights.shape}")
    weights = as_floats(np.full(n, weights) if weights.ndim == 0 else weights)
    _check_length(weights, n, "sample_weight")
    if n and np.fmin.reduce(weights) < 0:
        i = int(np.argmax(weights < 0))
        raise ValueError(f"sample_weight must not be negative, but is {weights[i]} in row {i}")
    return weights


def _read_targets(y: Any, n: int, options: Options) -> Array:
    values = real_array(y, "y", f", which loss={options.loss!r} cannot fit; use loss='log_loss' to classify")
    _check_length(values, n, "y")
    if values.ndim > 2 or values.shape[1:] == (0,):
        raise ValueError(f"y must be 1-D, or 2-D with a column for each target, but its shape is {values.shape}")
    options.family.check_targets(values)
    return values


def read_labels(y: Any) -> tuple[Array, Array]:
    """The sorted classes, and each row's class number as a float, NaN where it is missing."""
    is_text = is_pandas(y) and y.ndim == 1 and y.dtype.kind == "O"
    labels: Any = y if is_text else np.where(y.mask, None, y.data) if np.ma.is_masked(y) else np.asarray(y)
    if isinstance(y, list | tuple) and labels.dtype.kind == "U":
        labels = np.asarray(y, object)  # or a NaN among text would become the class "nan"
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise ValueError(f"loss='log_loss' needs a 1-D y of class labels, but its shape is {labels.shape}")
    labels = labels if is_text else labels.reshape(-1)
    if labels.dtype.kind in "biuf" and len(labels):
        low, high = labels.min(), labels.max()
        is_high = labels == high
        if low != high and (is_high | (labels == low)).all() and np.isfinite([low, high]).all():
            return np.array([low, high]), is_high.astype(np.float64)
    import pandas

    if labels.dtype.kind == "f":
        labels = np.where(np.isinf(labels), np.nan, labels)
    codes, found = pandas.factorize(labels)
    kinds = {isinstance(label, str) for label in found[:MOST_CLASSES]}
    if len(kinds) > 1:
        raise ValueError("y mixes text and numbers as class labels; convert it to one or the other")
    classes, numbers = np.unique(
        found if isinstance(found, np.ndarray) and found.dtype != object else list(found), return_inverse=True
    )
    if len(classes) > MOST_CLASSES or (classes.dtype.kind == "f" and len(classes) > 20 and (classes % 1).any()):
        raise ValueError(
            f"y has {len(classes):,} distinct values and looks continuous; loss='log_loss' takes up to "
            f"{MOST_CLASSES:,} class labels, and loss='squared_error' fits a quantity"
        )
    return classes, np.append(numbers, np.nan)[codes]


def _drop_unused_classes(classes: Array, numbers: Array, used_rows: Any) -> tuple[Array, Array]:
    used = np.bincount(numbers[used_rows].astype(np.intp), minlength=len(classes)) > 0
    if used.all():
        return classes, numbers
    return classes[used], np.maximum(np.cumsum(used) - 1.0, 0)[numbers.astype(np.intp)]


def prepare(
    X: Any,
    y: Any,
    weights: Any,
    options: Options,
    schema: Schema | None = None,
    is_part: bool = False,
    is_reread: bool = False,
) -> tuple[Rows, Array | None]:
    """Checked rows, and the positions of those kept if any were dropped.

    A part of larger data may be empty, and keeps its unused levels; those after the first are given its `schema`.
    If it `is_reread`, a level that the schema lacks is known to occur only in rows that do not count.
    """
    frame: Any = None if type(X) is np.ndarray else as_pandas(X)
    index = X.index if frame is not None and is_pandas(X) else None
    columns, matrix = None, None
    if frame is None:
        matrix = as_matrix(X, options.n_jobs)
    elif schema is not None:
        columns = _encode_part(frame, schema, is_reread)
    elif (values := plain_values(frame)) is not None:
        schema, matrix = Schema(column_names(frame), {}, options.fit_intercept), DenseMatrix(values)
    else:
        schema, columns = infer_schema(frame, options.fit_intercept)
    rounding = matrix and matrix.rounding
    n, p = (matrix.n, matrix.p) if matrix is not None else frame.shape
    if not p or not (n or is_part):
        raise ValueError(f"X has no {'columns' if n else 'rows'}: its shape is {(n, p)}")

    names, classes = None, None
    if type(y) is not np.ndarray:
        if is_pandas(y):
            y, index = aligned(y, index, "y"), y.index if index is None else index
            names = [str(name) for name in y.columns] if y.ndim == 2 else None if y.name is None else [str(y.name)]
        elif y is None:
            raise TypeError("y must be an array of targets, not None")
    if options.family.takes_labels:
        classes, y = read_labels(y)
    y = _read_targets(y, n, options)
    weights = NO_WEIGHTS if weights is None else read_weights(aligned(weights, index, "sample_weight"), n)

    faults = schema.incomplete(columns, options.missing == "raise") if schema and columns else {}
    faults = {f"X, column {name!r}": mask for name, mask in faults.items()}
    if len(weights) and not weights.max() < np.inf:
        faults["sample_weight"] = ~np.isfinite(weights)
    if options.missing == "drop" or classes is not None:
        faults["y"] = ~np.isfinite(y if y.ndim == 1 else y.sum(axis=1))
    if options.missing == "drop" and matrix is not None:
        faults["X"] = matrix.incomplete_rows()
    kept = None
    if faults := {where: mask for where, mask in faults.items() if mask.any()}:
        if options.missing == "raise":
            raise missing_error(*next(iter(faults.items())), index)
        kept = np.flatnonzero(~np.logical_or.reduce(list(faults.values())))
        if not len(kept) and not is_part:
            raise ValueError(f"no rows are left: every one has a missing value (in {'; '.join(faults)})")
        y, weights, index = y[kept], weights[kept] if len(weights) else weights, None
        matrix, columns = matrix and matrix.take(kept), columns and [column[kept] for column in columns]

    used_rows: Any = slice(None)
    if len(weights):
        heaviest = weights.max(initial=0.0)
        if heaviest == 0 and not is_part:
            raise ValueError("sample_weight is zero for every row")
        if heaviest and not 1e-100 < heaviest < 1e100:
            raise ValueError(f"the largest sample_weight is {heaviest:.3g}; rescale them to between 1e-100 and 1e100")
        used_rows = weights > 0 if classes is not None or columns else used_rows
    if classes is not None and (kept is not None or len(weights)):
        classes, y = _drop_unused_classes(classes, y, used_rows)
    if matrix is None:
        assert schema is not None and columns is not None
        if not is_part:
            drop_unused_levels(schema, columns, used_rows)
        matrix = schema.matrix(columns, is_part)
        rounding = matrix.rounding
    Y = frozen(as_floats(y[None] if y.ndim == 1 else y.T))
    description = Description(
        matrix.p, len(Y), y.ndim == 1, schema, names, classes, type(matrix), rounding, categories=matrix.categories
    )
    weights = frozen(weights) if len(weights) else NO_WEIGHTS
    return Rows(matrix, Response(Y, weights, NO_OFFSET), description, options.n_jobs, n - matrix.n, index), kept


def _encode_part(frame: Any, schema: Schema, is_reread: bool) -> list[Array]:
    if extra := sorted(set(column_names(frame)) - set(schema.names)):
        raise ValueError(f"X has the column {extra[0]!r}, which the first rows lack")
    encoded = schema.encode(frame, is_reread)
    for name, levels in () if is_reread else encoded.unseen.items():
        raise ValueError(
            f"column {name!r} has the level {levels[0]!r}, which the first rows lack; "
            "give the column a pandas.CategoricalDtype that lists every level"
        )
    return encoded.columns
