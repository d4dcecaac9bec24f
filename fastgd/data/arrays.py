"""Whatever a user passes as numbers, as a real array or a matrix."""

import numpy as np
lazy import pandas

from ..kernels.simd import Array
from ..limits import MOST_ROWS
from .frames import as_frame
from .matrices import DenseMatrix, Matrix, is_sparse
from .series import Given, is_pandas
from .sparse import SparseMatrix

_MOST_INSPECTED = 1000  # cells of text, among which one that is not a number makes the best example


def real_array(values: Given, name: str, remedy: str = "") -> Array:
    """An array of real numbers, with NaN where a value is masked or missing."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, real_array(values.data, name, remedy))
    if values is None or is_sparse(values):
        raise TypeError(f"{name} must be a dense array of numbers, not {type(values).__name__}")
    if not is_pandas(values) and (frame := as_frame(values)) is not None:
        columns = [frame.column(label) for label in frame.names]
        if columns and all(column.is_numeric for column in columns):
            numbers = [column.numbers() for column in columns]
            return np.array(numbers).T if hasattr(values, "columns") else numbers[0]
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} is ragged: its rows differ in length") from None
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind not in "OUST":
        found = "complex ones" if array.dtype.kind == "c" else array.dtype
        raise ValueError(f"{name} must hold real numbers, not {found}")
    return _from_objects(np.asarray(values, object), name, remedy)


def _from_objects(cells: Array, name: str, remedy: str) -> Array:
    text = [(at, cell) for at, cell in np.ndenumerate(cells) if isinstance(cell, str | bytes)][:_MOST_INSPECTED]
    if text:
        words = (item for item in text if pandas.isna(pandas.to_numeric(item[1], errors="coerce")))
        at, cell = next(words, text[0])
        place = "".join(f" {word} {k}" for word, k in zip(("in row", "of column"), at))
        raise ValueError(f"{name} must hold numbers, but has the text {cell!r}{place}{remedy}")
    try:
        return np.where(pandas.isna(cells), np.nan, cells).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}") from None


def as_table(X: Given) -> Array:
    """A 2-D array of real numbers; a 1-D X is one column."""
    array = real_array(X, "X", "; pass a DataFrame to have text columns one-hot encoded")
    if array.ndim not in (1, 2):
        raise ValueError(f"X must be 1-D or 2-D, but its shape is {array.shape}")
    if len(array) > MOST_ROWS:
        raise ValueError(f"X has {len(array):,} rows; the limit is {MOST_ROWS:,}, past which there is fit_stream")
    return array if array.ndim == 2 else array[:, None]


def as_matrix(X: Given, n_jobs: int | None) -> Matrix:
    """Anything but a DataFrame."""
    if type(X) is np.ndarray or not is_sparse(X):
        return DenseMatrix(as_table(X))
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X must hold real numbers, not {X.dtype}")
    return SparseMatrix(X if X.ndim == 2 else X.reshape((-1, 1)), n_jobs)
