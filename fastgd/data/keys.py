"""The keys of groups and clusters: of any type, in one column or several."""

from collections.abc import Sequence

import numpy as np
lazy import pandas

from ..kernels.simd import Array
from .frames import Frame, as_frame, is_frame
from .levels import factorize
from .series import ArraySeries, Content, Given, PandasSeries, Series, as_series, is_pandas
from .targets import aligned, check_length

type Keys = Given  # a key for each row, in one column or several; or the names of columns of X
type KeyColumn = Given  # or a Series

_MOST_CLUSTER_COLUMNS = 2


def key_names(frame: Frame | None, keys: Keys | None) -> list[str]:
    """The columns of X that `keys` names. A list of text that is not all names is a key for each row."""
    if isinstance(keys, str):
        return [keys]
    if frame is None or not isinstance(keys, list | tuple) or len(keys) > len(frame.names):
        return []
    is_text = all(isinstance(name, str) for name in keys)
    return list(keys) if is_text and (len(keys) != frame.n or set(keys) <= set(frame.names)) else []


def _key_columns(keys: Keys, index: pandas.Index | None, option: str) -> list[KeyColumn]:
    """Keys that are not named columns of X, in X's row order."""
    keys = aligned(keys, index, option)
    if is_column_list(keys):
        return [aligned(column, index, option) for column in keys]
    if is_pandas(keys) and keys.ndim == 2:
        return [column for _, column in keys.items()]
    if is_frame(keys) and (frame := as_frame(keys)) is not None:
        return [frame.column(name) for name in frame.names]
    if hasattr(keys, "get_level_values"):
        return [keys.get_level_values(level) for level in range(keys.nlevels)]
    if _is_column(keys) or np.ndim(keys) == 1:
        return [keys]
    if np.ndim(keys) == 2:
        return [column.to_numpy() for _, column in pandas.DataFrame(keys).items()]
    raise ValueError(f"{option} must hold a key for each row, in one column or several, or name columns of X")


def is_column_list(keys: Keys) -> bool:
    return isinstance(keys, list | tuple) and len(keys) > 0 and all(map(_is_column, keys))


def _is_column(value: object) -> bool:
    return getattr(value, "ndim", None) == 1 or as_series(value) is not None


def read_clusters(
    frame: Frame | None, cluster: Keys, index: pandas.Index | None, n: int
) -> tuple[tuple[Array, ...], Array]:
    """One or two arrays of keys, as numbers or objects, and which rows lack one."""
    columns: Sequence[KeyColumn]
    if frame and (names := key_names(frame, cluster)):
        columns = [frame.column(name) for name in names]
    else:
        columns = _key_columns(cluster, index, "cluster")
    if not 1 <= len(columns) <= _MOST_CLUSTER_COLUMNS:
        raise ValueError(f"cluster has {len(columns)} columns of keys; it takes one or two")
    arrays = []
    gaps = np.zeros(n, bool)
    for column in columns:
        keys, is_missing = _key_values(column)
        check_length(keys, n, "cluster")
        gaps |= is_missing
        arrays.append(keys)
    return tuple(arrays), gaps


def _key_values(column: KeyColumn) -> tuple[Array, Array | bool]:
    if isinstance(column, np.ndarray) and not np.ma.isMaskedArray(column) and column.dtype.kind in "biuf":
        series: Series = ArraySeries(column, "cluster")
    else:
        series = _as_series(column) or PandasSeries(pandas.Series(column, copy=False), "cluster")
    if series.is_numeric and (numbers := series.numbers()).dtype.kind != "f":
        return numbers, False
    found = series.categories()
    is_missing = found.codes < 0
    if not len(found.values):
        return found.codes, is_missing
    if found.values.dtype.kind == "f":
        is_missing |= np.isnan(found.values)[found.codes]
    return found.values[found.codes], is_missing


def _as_series(column: KeyColumn) -> Series | None:
    return column if isinstance(column, Series) else as_series(column)


def split_off_keys(X: Given, groups: Keys) -> tuple[Given, list[pandas.Series]]:
    """X without any key columns that `groups` names, and the keys as pandas Series in X's row order."""
    frame = as_frame(X)
    if names := key_names(frame, groups):
        absent = [name for name in names if not frame or name not in frame.names]
        if frame is None or absent:
            raise ValueError(f"groups names the column {absent[0]!r}, which X lacks")
        return _split_named(X, frame, names)
    columns = [_as_pandas(column) for column in _key_columns(groups, X.index if is_pandas(X) else None, "groups")]
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    for column in columns:
        check_length(column, n, "groups")
    return X, columns


def _split_named(X: Given, frame: Frame, names: list[str]) -> tuple[Given, list[pandas.Series]]:
    if is_pandas(X):
        labels = [X.columns[frame.names.index(name)] for name in names]
        return X.drop(columns=labels), [X[label] for label in labels]
    return X.select(frame.without(names).names), [_as_pandas(frame.column(name)) for name in names]


def _as_pandas(column: KeyColumn) -> pandas.Series:
    """By way of codes, so that whole numbers beside a null are not rounded to floats."""
    series = None if is_pandas(column) else _as_series(column)
    if series is None:
        return pandas.Series(column, copy=False)
    if series.content is Content.NESTED:
        raise ValueError(f"groups holds {series.content}; make a column of each part")
    if series.is_numeric and (numbers := series.numbers()).dtype.kind != "f":
        return pandas.Series(numbers, name=series.name, copy=False)
    found = series.categories()
    values = pandas.Index(found.values)
    keys = pandas.Categorical.from_codes(found.renumbered(np.arange(len(values))), np.arange(len(values)))
    keys = keys.remove_categories(np.flatnonzero(values.isna())).rename_categories(values.dropna())
    return pandas.Series(
        keys if found.is_declared else keys.reorder_categories(keys.categories.sort_values()), name=series.name
    )


def number_keys(columns: list[pandas.Series]) -> tuple[Array, list[Array]]:
    """Each row's group number (-1 where a key is missing), and the groups' keys in order, an array for each column."""
    codes, levels = _factorize(columns[0])
    keys = [levels]
    for column in columns[1:]:
        more, levels = _factorize(column)
        is_whole = (codes >= 0) & (more >= 0)
        codes, pairs = pandas.factorize(np.where(is_whole, codes * len(levels) + more, -1), sort=True)
        if not is_whole.all():
            codes = codes - 1
            pairs = pairs[1:]
        keys = [key[pairs // len(levels)] for key in keys] + [levels[pairs % len(levels)]]
    return codes, keys


def _factorize(column: pandas.Series) -> tuple[Array, Array]:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column):
        numbers = column.to_numpy()
        if int(numbers.max()) - int(numbers.min()) <= len(numbers):  # a table is then quicker than hashing
            return factorize(numbers)[:2]
    codes, levels = pandas.factorize(column, sort=True)
    return codes, np.asarray(levels)


def key_index(keys: Sequence[Given], names: list[str | None]) -> pandas.Index:
    if len(keys) > 1:
        return pandas.MultiIndex.from_arrays(keys, names=names)
    return pandas.Index(keys[0], name=names[0], tupleize_cols=False)
