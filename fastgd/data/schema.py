"""A DataFrame's columns as model columns: names, one-hot levels, and what is refused."""

import functools
import re
import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..kernels.simd import Array
from .matrices import SMALL, DenseMatrix, Matrix, from_columns
from .sparse import SparseMatrix

_MOST_DENSE_LEVELS = 200
_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[-+]?(\d[\d,.'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£)]?\s*")
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\2\d\d(\d\d)?"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4})([T\s].*)?"
)
_NUMERIC_OBJECTS = ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty")


def is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def is_frame(value: Any) -> bool:
    """Whether it is a two-dimensional table with named columns."""
    return type(value) is not np.ndarray and hasattr(value, "columns")


def as_pandas(table: Any) -> Any:
    """A pandas DataFrame for a frame or series of any library; None for anything else."""
    if is_pandas(table):
        return table if table.ndim == 2 else table.to_frame("x0" if table.name is None else table.name)
    if type(table).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return None
    import narwhals
    import pandas

    frame = narwhals.from_native(table, allow_series=True)
    frame = frame.to_frame() if isinstance(frame, narwhals.Series) else frame.lazy().collect()
    columns = {}
    for column in frame.iter_columns():
        columns[column.name] = values = column.to_numpy()
        if column.dtype in (narwhals.Enum, narwhals.Categorical):
            columns[column.name] = pandas.Categorical(values, getattr(column.dtype, "categories", None))
    return pandas.DataFrame(columns, copy=False)


def level_name(value: Any) -> str:
    """Levels are kept as text, in which 3 and 3.0 agree."""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def _numbers(column: Any) -> Array | None:
    """The column's values if they are numbers, with NaN for those that are missing."""
    import pandas

    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    kind = "category" if isinstance(column.dtype, pandas.CategoricalDtype) else pandas.api.types.infer_dtype(column)
    if kind in _NUMERIC_OBJECTS or (kind != "category" and column.dtype == object and column.isna().all()):
        return column.to_numpy(np.float64, na_value=np.nan)
    if kind.startswith(("date", "time", "period", "complex")):
        remedy = (
            "keep its real part"
            if kind == "complex"
            else "turn it into numbers, such as days since a start, or leave it out"
        )
        raise ValueError(
            f"column {column.name!r} holds {'complex numbers' if kind == 'complex' else 'dates or times'}; {remedy}"
        )
    return None


def _codes(column: Any) -> tuple[Array, list[str]]:
    """A number for each row's level (-1 where missing), and the levels' names."""
    import pandas

    if isinstance(column.dtype, pandas.CategoricalDtype):
        return column.cat.codes.to_numpy(), [level_name(level) for level in column.cat.categories]
    codes, levels = pandas.factorize(column)
    return codes, [level_name(level) for level in levels]


def refuse_text(name: str, levels: list[str], counts: Array, as_categories: bool = True) -> None:
    """Raise unless text with these levels and counts is plausibly a set of categories."""
    n, sample = int(counts.sum()), np.argsort(-counts, kind="stable")[:2000]

    def share(pattern: re.Pattern[str]) -> float:
        return sum(counts[k] for k in sample if pattern.fullmatch(levels[k])) / max(counts[sample].sum(), 1)

    if share(_DATE) > 0.5:
        raise ValueError(
            f"column {name!r} holds dates, such as {levels[sample[0]]!r}; turn them into numbers or leave it out"
        )
    numeric = sum(bool(_NUMBER.fullmatch(levels[k])) for k in sample)
    if share(_NUMBER) > 0.5 or (numeric > 0.8 * len(sample) and numeric > 10) or not as_categories:
        odd = [level for level in levels if not re.fullmatch(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", level)]
        found = f"the text {', '.join(map(repr, odd[:5]))}" if odd else "numbers stored as text"
        remedy = "convert it with pandas.to_numeric(..., errors='coerce')"
        raise ValueError(
            f"column {name!r} should be numbers but holds {found}; {remedy}"
            + (", or with astype('category') if they are codes" if as_categories else "")
        )
    if (len(levels) >= 20 and len(levels) > 0.5 * n) or len(levels) >= max(0.9 * n, 6):
        raise ValueError(
            f"column {name!r} is text with {len(levels):,} distinct values in {n:,} rows, like a name or an id; "
            "leave it out, or convert it with astype('category') to encode it anyway"
        )


@dataclass
class Encoded:
    """A frame's columns in a schema's order: numbers, or level numbers with -1 for a missing or unseen one."""

    columns: list[Array]
    unseen: dict[str, list[str]]


@dataclass
class Schema:
    names: list[str]
    levels: dict[str, list[str]]  # of the category and text columns
    drops_first: bool

    @functools.cached_property
    def features(self) -> list[str]:
        return [
            feature
            for name in self.names
            for feature in (
                [f"{name}[{level}]" for level in self.levels[name][self.drops_first :]]
                if name in self.levels
                else [name]
            )
        ]

    def encode(self, frame: Any, forgives: bool = False) -> Encoded:
        """Match columns by name, leaving any others aside. If it `forgives`, an unseen level counts as the first."""
        found = dict(zip(column_names(frame), (column for _, column in frame.items())))
        if absent := [name for name in self.names if name not in found]:
            raise ValueError(f"X lacks the column{'s' * (len(absent) > 1)} {', '.join(map(repr, absent[:10]))}")
        encoded = Encoded([], {})
        for name in self.names:
            values = None if name in self.levels else _numbers(found[name])
            if values is None:
                codes, levels = _codes(found[name])
                counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
                if name not in self.levels and counts.any():
                    refuse_text(name, levels, counts, as_categories=False)
                numbers = _level_numbers(levels, self.levels.get(name, []))
                values = numbers[codes] if name in self.levels else np.full(len(codes), np.nan)
                if unseen := [levels[k] for k in np.flatnonzero((numbers[:-1] < 0) & (counts > 0))]:
                    encoded.unseen[name] = unseen
                    if forgives:
                        values = np.where((values < 0) & (codes >= 0), 0, values)
            encoded.columns.append(values)
        return encoded

    def incomplete(self, columns: list[Array], categories_only: bool = False) -> dict[str, Array]:
        """For each column with a missing value, which rows have one."""
        masks = {
            name: values < 0 if name in self.levels else ~np.isfinite(values)
            for name, values in zip(self.names, columns)
            if name in self.levels or (values.dtype.kind == "f" and not categories_only)
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    def without_unused_levels(self, shares: Array) -> tuple[Schema, list[int]]:
        """Given each feature's mean: the schema of the levels that occur, and which features it keeps."""
        schema, start, first = Schema(self.names, {}, self.drops_first), 0, int(self.drops_first)
        kept: list[int] = []
        for name in self.names:
            width = len(self.levels[name]) - first if name in self.levels else 1
            if name in self.levels:
                own = shares[start : start + width]
                used = np.flatnonzero(np.append([1 - own.sum()] * first, own) > 1e-13)
                schema.levels[name] = [self.levels[name][k] for k in used]
            kept += (start + used[first:] - first).tolist() if name in self.levels else [start]
            start += width
        return schema, kept

    def absent_levels(self, shares: Array) -> list[str]:
        """Given each feature's mean over some rows, the levels that those lack, as `name[level]`."""
        used = self.without_unused_levels(shares)[0].levels
        absent = {name: set(levels) - set(used[name]) for name, levels in self.levels.items()}
        return [f"{name}[{level}]" for name, levels in self.levels.items() for level in levels if level in absent[name]]

    def matrix(self, columns: list[Array], is_part: bool = False) -> Matrix:
        """Sparse where there are many levels, unless it is small and no other part has to be of the same kind."""
        first, is_large = int(self.drops_first), is_part or len(columns[0]) * len(self.features) > 64 * SMALL
        if is_large and sum(map(len, self.levels.values())) > _MOST_DENSE_LEVELS:
            return SparseMatrix(self._sparse(columns))
        lines: list[Array] = []
        for name, values in zip(self.names, columns):
            lines += [values == k for k in range(first, len(self.levels[name]))] if name in self.levels else [values]
        return from_columns(lines) if lines else DenseMatrix(np.empty((len(columns[0]), 0)))

    def _sparse(self, columns: list[Array]) -> Any:
        from scipy import sparse

        shape, start, first = (len(columns[0]), len(columns)), 0, int(self.drops_first)
        values, indices = np.empty(shape), np.empty(shape, np.int32)
        for j, (name, column) in enumerate(zip(self.names, columns)):
            is_level = name in self.levels
            values[:, j] = column >= first if is_level else column
            indices[:, j] = start + (column.astype(np.int32) - first if is_level else 0)
            start += len(self.levels[name]) - first if is_level else 1
        kept = values != 0
        return sparse.csr_array(
            (values[kept], indices[kept], np.append(0, kept.sum(axis=1).cumsum())), (shape[0], start)
        )


def _renumber(codes: Array, levels: list[str], known: list[str]) -> Array:
    return _level_numbers(levels, known)[codes]


def _level_numbers(levels: list[str], known: list[str]) -> Array:
    """Each level's place in `known`, or -1; and -1 last, for missing values. A file may write the code 3 as 3.0."""
    numbers = {level.removesuffix(".0"): k for k, level in enumerate(known)} | {
        level: k for k, level in enumerate(known)
    }
    found = [numbers.get(level, numbers.get(level.removesuffix(".0"), -1)) for level in levels]
    return np.array([*found, -1], np.min_scalar_type(-len(known) - 1))


def column_names(frame: Any) -> list[str]:
    names = [str(name) for name in frame.columns.tolist()]
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}")
    return names


def plain_values(frame: Any) -> Array | None:
    """The frame as one array where that is quick: it is all numbers, and small or a single block."""
    if frame.size > SMALL:
        head = frame.iloc[:2]
        if len(set(frame.dtypes.array)) > 1 or head.dtypes.iloc[0].kind != "f":
            return None
        if not np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()):
            return None
    values = frame.to_numpy()
    return (
        values
        if values.dtype.kind in "biuf" and not any(dtype.name == "category" for dtype in frame.dtypes.array)
        else None
    )


def infer_schema(frame: Any, drops_first: bool) -> tuple[Schema, list[Array]]:
    """The frame's schema with every declared level, and its columns as `Schema.encode` would give them."""
    schema, columns = Schema(column_names(frame), {}, drops_first), []
    for name, (_, column) in zip(schema.names, frame.items()):
        if (values := _numbers(column)) is None:
            codes, levels = _codes(column)
            schema.levels[name] = list(dict.fromkeys(levels))
            if column.dtype.name != "category":
                refuse_text(name, levels, np.bincount(codes + 1, minlength=len(levels) + 1)[1:])
                schema.levels[name].sort()
            values = _renumber(codes, levels, schema.levels[name])
        columns.append(values)
    return schema, columns


def drop_unused_levels(schema: Schema, columns: list[Array], used_rows: Any) -> None:
    """A level that no fitted row has is one that the model has not seen."""
    for j, name in enumerate(schema.names):
        if name in schema.levels:
            levels = schema.levels[name]
            used = np.zeros(len(levels) + 1, bool)
            used[columns[j][used_rows]] = True
            if not used[:-1].all():
                schema.levels[name] = [level for level, is_used in zip(levels, used) if is_used]
                columns[j] = _renumber(columns[j], levels, schema.levels[name])
