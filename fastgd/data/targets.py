"""What each row has besides its columns: a target or label, a weight and an offset."""

import numpy as np
lazy import pandas

from ..kernels.simd import Array
from ..limits import MOST_CLASSES
from ..model.families import Family
from .arrays import real_array
from .frames import as_frame, is_frame
from .levels import Categories, factorize
from .matrices import as_floats, is_sparse
from .series import Content, Given, as_series, is_pandas

_MOST_FRACTIONAL_CLASSES = 20


def aligned[Values](values: Values, index: pandas.Index | None, name: str, owner: str = "X") -> Values:
    """pandas `values` in the order of `index`, which is that of `owner`."""
    if index is None or not is_pandas(values):
        return values
    own = values.index
    if own is index or len(own) != len(index) or own.equals(index):
        return values
    by_position = f"pass {name}.to_numpy() to match by position"
    order = own.get_indexer(index) if own.is_unique and index.is_unique else None
    if order is None or (order < 0).any():
        raise ValueError(f"the index labels of {name} do not match {owner}'s one to one; align them, or {by_position}")
    plain = pandas.RangeIndex(len(index))
    if own.equals(plain) or index.equals(plain):
        raise ValueError(
            f"the index labels of {name} are in another order than {owner}'s, and one index is plain 0, 1, 2, ..., "
            f"so it may have been reset; pass {name}.loc[{owner}.index] to match by label, or {by_position}"
        )
    return values.iloc[order]


def check_length(values: Array, n: int, name: str) -> None:
    if values.ndim == 0:
        raise ValueError(f"X has {n:,} rows but {name} has none")
    if len(values) != n:
        raise ValueError(f"X has {n:,} rows but {name} has {len(values):,}")


def read_weights(weights: Given, n: int) -> Array:
    values = real_array(weights, "sample_weight")
    if values.ndim > 1:
        raise ValueError(f"sample_weight must be 1-D, but its shape is {values.shape}")
    values = as_floats(np.full(n, values) if values.ndim == 0 else values)
    check_length(values, n, "sample_weight")
    if n and np.fmin.reduce(values) < 0:
        i = int(np.argmax(values < 0))
        raise ValueError(f"sample_weight must not be negative, but is {values[i]} in row {i}")
    return values


def read_offset(offset: Given, n: int) -> Array:
    """(n, 1), or a column for each score."""
    values = real_array(offset, "offset")
    if values.ndim == 0:
        values = np.broadcast_to(values, n)
    check_length(values, n, "offset")
    if values.ndim > 2 or values.shape[1:] == (0,):
        raise ValueError(f"offset must be 1-D, or 2-D with a column for each score, but its shape is {values.shape}")
    return values if values.ndim == 2 else values[:, None]


def read_targets(y: Given, n: int, family: Family) -> Array:
    if type(y) is not np.ndarray or y.dtype.kind not in "biuf":
        y = real_array(y, "y", f", which loss={family.name!r} cannot fit; use loss='log_loss' to classify")
    check_length(y, n, "y")
    if y.ndim > 2 or y.shape[1:] == (0,):
        raise ValueError(f"y must be 1-D, or 2-D with a column for each target, but its shape is {y.shape}")
    family.check_targets(y)
    return y


def target_names(y: Given) -> list[str] | None:
    if type(y) is np.ndarray:
        return None
    if (series := as_series(y)) is not None:
        return None if series.name is None else [series.name]
    if is_pandas(y):
        return [str(name) for name in y.columns]
    frame = as_frame(y)
    return frame.names if frame else None


def class_order(y: Given) -> list[object] | None:
    """All the labels that an ordered categorical target declares."""
    labels = _library_labels(y)
    return labels.values.tolist() if labels and labels.is_ordered else None


def read_labels(y: Given, keeps_order: bool = False) -> tuple[Array, Array]:
    """The classes that occur, and each row's class number as a float, NaN where it is missing.

    The classes are sorted, unless it `keeps_order` and y is an ordered categorical.
    """
    labels = _library_labels(y)
    if labels is None:
        array = _label_array(y)
        if array.dtype.kind in "biuf" and len(array):
            low = array.min()
            high = array.max()
            is_high = array == high
            if low != high and (is_high | (array == low)).all() and np.isfinite([low, high]).all():
                return np.array([low, high]), is_high.astype(np.float64)
        labels = factorize(array) if array.dtype.kind in "biuf" else Categories(*pandas.factorize(array))
    is_used = labels.counts() > 0
    if labels.values.dtype.kind == "f":
        is_used &= np.isfinite(labels.values)
    classes = _as_classes(labels.values[is_used])
    order = np.arange(len(classes)) if keeps_order and labels.is_ordered else np.argsort(classes)
    numbers = np.full(len(is_used) + 1, np.nan)
    numbers[np.flatnonzero(is_used)[order]] = np.arange(len(classes))
    return classes[order], numbers[labels.codes]


def is_label_matrix(y: Given) -> bool:
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def read_label_matrix(y: Given) -> tuple[Array, Array]:
    """As `read_labels`, for a column of zeros and ones for each of several labels."""
    remedy = "; several labels a row must be given as a column of 0 and 1 for each"
    values = real_array(y.toarray() if is_sparse(y) else y, "y", remedy)
    if (is_other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        row, column = np.argwhere(is_other)[0]
        raise ValueError(f"y is {values[row, column]} in row {row} of column {column}{remedy}")
    return np.array([0, 1]), values


def _library_labels(y: Given) -> Categories | None:
    """The labels as their own library encodes them, unless numpy would do as well."""
    if type(y) is np.ndarray:
        return None
    frame = as_frame(y) if not is_frame(y) or y.shape[1] == 1 else None
    if frame is None:
        return None
    series = frame.column(frame.names[0])
    if is_pandas(y) and series.content is not Content.CATEGORIES and np.ravel(y.dtypes)[0].kind != "O":
        return None
    return series.categories()


def _label_array(y: Given) -> Array:
    array = np.asarray(y)
    if np.ma.is_masked(y):
        array = array.astype(object)
        array[y.mask] = None
    if isinstance(y, list | tuple) and array.dtype.kind == "U":
        array = np.asarray(y, object)  # or a NaN among text would become the class "nan"
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"a classifier needs a 1-D y of class labels, but its shape is {array.shape}")
    return array.reshape(-1)


def _as_classes(values: Array) -> Array:
    """In an array of their own type."""
    if len({isinstance(label, str) for label in values[:MOST_CLASSES]}) > 1:
        raise ValueError("y mixes text and numbers as class labels; convert it to one or the other")
    classes = np.array(values.tolist()) if values.dtype == object else values
    classes = classes if classes.ndim == 1 else values
    is_fractional = classes.dtype.kind == "f" and len(classes) > _MOST_FRACTIONAL_CLASSES and (classes % 1).any()
    if len(classes) > MOST_CLASSES or is_fractional:
        raise ValueError(
            f"y has {len(classes):,} distinct values and looks continuous; loss='log_loss' takes up to "
            f"{MOST_CLASSES:,} class labels, and loss='squared_error' fits a quantity"
        )
    return classes
