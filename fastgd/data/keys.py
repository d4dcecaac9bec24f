"""Group keys of any type, in one column or several, as numbers."""

from typing import Any

import numpy as np

from ..kernels.simd import Array
from .inputs import aligned
from .schema import as_pandas, is_pandas


def split_off_keys(X: Any, groups: Any) -> tuple[Any, list[Any]]:
    """X without any key columns that `groups` names, and the keys as a list of pandas Series in X's row order."""
    import pandas

    frame = None if type(X) is np.ndarray else as_pandas(X)
    names = [groups] if isinstance(groups, str) else groups
    if isinstance(groups, str) or (
        frame is not None
        and isinstance(names, list)
        and 0 < len(names) < frame.shape[1]
        and all(isinstance(name, str) and name in frame for name in names)
    ):
        if frame is None or names[0] not in frame:
            raise ValueError(f"groups names the column {names[0]!r}, which X lacks")
        return frame.drop(columns=names), [frame[name] for name in names]
    if (
        isinstance(groups, list | tuple)
        and groups
        and all(hasattr(column, "dtype") and column.ndim == 1 for column in groups)
    ):
        columns = list(groups)
    elif (table := None if is_pandas(groups) and groups.ndim == 1 else as_pandas(groups)) is not None:
        columns = [column for _, column in table.items()]
    elif isinstance(groups, pandas.MultiIndex):
        columns = [groups.get_level_values(level) for level in range(groups.nlevels)]
    elif np.ndim(groups) == 2:
        columns = [column.rename(None) for _, column in pandas.DataFrame(groups).items()]
        columns = [column.to_numpy() for column in columns]
    elif np.ndim(groups) == 1:
        columns = [groups]
    else:
        raise ValueError("groups must hold a key for each row, in one column or several, or name columns of X")
    index = X.index if is_pandas(X) else None
    columns = [pandas.Series(aligned(column, index, "groups"), copy=False) for column in columns]
    n = X.shape[0] if hasattr(X, "shape") else len(X)
    if wrong := [len(column) for column in columns if len(column) != n]:
        raise ValueError(f"X has {n:,} rows but groups has {wrong[0]:,}")
    return X, columns


def number_keys(columns: list[Any]) -> tuple[Array, list[Array]]:
    """Each row's group number (-1 where a key is missing), and the groups' keys in order, an array for each column."""
    import pandas

    codes, levels = _factorize(columns[0])
    keys = [levels]
    for column in columns[1:]:
        more, levels = _factorize(column)
        is_whole = (codes >= 0) & (more >= 0)
        codes, pairs = pandas.factorize(np.where(is_whole, codes * len(levels) + more, -1), sort=True)
        if not is_whole.all():
            codes, pairs = codes - 1, pairs[1:]
        keys = [key[pairs // len(levels)] for key in keys] + [levels[pairs % len(levels)]]
    return codes, keys


def _factorize(column: Any) -> tuple[Array, Array]:
    import pandas

    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i" and len(column):
        values = column.to_numpy()
        if int(values.max()) - (least := int(values.min())) <= len(values):  # a table is quicker than hashing
            places = np.subtract(values, least, dtype=np.intp) if least else values
            is_used = np.bincount(places) > 0
            return (is_used.cumsum() - 1).take(places), (is_used.nonzero()[0] + least).astype(values.dtype)
    codes, levels = pandas.factorize(column, sort=True)
    return codes, np.asarray(levels)


def key_index(keys: list[Any], names: list[Any]) -> Any:
    import pandas

    return (
        pandas.MultiIndex.from_arrays(keys, names=names)
        if len(keys) > 1
        else pandas.Index(keys[0], name=names[0], tupleize_cols=False)
    )
