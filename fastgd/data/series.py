"""One column of pandas, polars or Arrow, read by its own library. No library is imported for another's sake."""

import enum
import sys
from typing import Any, TypeIs

import numpy as np
lazy import pandas
lazy import polars
lazy import pyarrow
lazy import pyarrow.compute as arrow_compute

from ..kernels.simd import Array
from .levels import Categories, code_type, factorize

type Given = Any  # as a user passes it: an array, list, table or column of any library, which share no type


class Content(enum.StrEnum):
    """What a column holds, in words that suit a message."""

    NUMBERS = "numbers"
    BOOLS = "true or false"
    TEXT = "text"
    CATEGORIES = "categories"
    DATES = "dates or times"
    COMPLEX = "complex numbers"
    NESTED = "lists or records"


class Series:
    """A column whose library is hidden."""

    name: str | None
    content: Content

    @property
    def is_numeric(self) -> bool:
        return self.content in (Content.NUMBERS, Content.BOOLS)

    def numbers(self) -> Array:
        """Of a numeric column: in place where that can be, with NaN for a gap. Float32 stays float32."""
        raise NotImplementedError

    def categories(self) -> Categories:
        """Of any column that is not nested, with no value rounded."""
        raise NotImplementedError


class ArraySeries(Series):
    def __init__(self, values: Array, name: str) -> None:
        self._values = values
        self.name = name
        self.content = Content.BOOLS if values.dtype.kind == "b" else Content.NUMBERS

    def numbers(self) -> Array:
        return self._values

    def categories(self) -> Categories:
        return factorize(self._values)


class PandasSeries(Series):
    def __init__(self, series: pandas.Series, name: str | None) -> None:
        self._series = series
        self.name = name
        self.content = self._content()

    def _content(self) -> Content:
        dtype = self._series.dtype
        if isinstance(dtype, pandas.CategoricalDtype):
            return Content.CATEGORIES
        if dtype.kind in "biuf":
            return Content.BOOLS if dtype.kind == "b" else Content.NUMBERS
        match pandas.api.types.infer_dtype(self._series):
            case "boolean":
                return Content.BOOLS
            case "floating" | "integer" | "mixed-integer-float" | "decimal" | "empty":
                return Content.NUMBERS
            case "complex":
                return Content.COMPLEX
            case found if found.startswith(("date", "time", "period")):
                return Content.DATES
            case found if found != "string" and self._series.isna().all():
                return Content.NUMBERS
        return Content.TEXT

    def numbers(self) -> Array:
        dtype = self._series.dtype
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return self._series.to_numpy()
        is_single = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", None)) == np.float32
        return self._series.to_numpy(np.float32 if is_single else np.float64, na_value=np.nan)

    def categories(self) -> Categories:
        if self.content is Content.CATEGORIES:
            array = self._series.array
            return Categories(array.codes, _index_values(array.categories), True, bool(array.ordered))
        try:
            codes, values = pandas.factorize(self._series)
        except TypeError:
            raise ValueError(f"column {self.name!r} holds {Content.NESTED}; leave it out") from None
        return Categories(codes, _index_values(values))


def _index_values(index: pandas.Index) -> Array:
    return np.asarray(index) if index.dtype.kind in "biuf" else np.asarray(index, object)


class PolarsSeries(Series):
    def __init__(self, series: polars.Series, name: str | None) -> None:
        self._series = series
        self.name = name
        self.content = self._content()

    def _content(self) -> Content:
        dtype = self._series.dtype
        if dtype.is_numeric() or dtype == polars.Null:
            return Content.NUMBERS
        if dtype == polars.Boolean:
            return Content.BOOLS
        if dtype in (polars.Enum, polars.Categorical):
            return Content.CATEGORIES
        if dtype in (polars.String, polars.Binary):
            return Content.TEXT
        return Content.DATES if dtype.is_temporal() else Content.NESTED

    def numbers(self) -> Array:
        series = self._series
        is_whole = series.dtype in (polars.Int64, polars.Boolean) and not series.has_nulls()
        return (series if is_whole or series.dtype.is_float() else series.cast(polars.Float64)).to_numpy()

    def categories(self) -> Categories:
        series = self._series
        if isinstance(series.dtype, polars.Enum):
            values = series.dtype.categories.to_numpy()
            return Categories(_signed(series.to_physical(), len(values)), values, True, True)
        distinct = series.unique().drop_nulls()
        if series.dtype in (polars.String, polars.Categorical):
            distinct = distinct.cast(polars.String)
            codes = series.cast(polars.Enum(distinct)).to_physical()
        elif len(distinct):
            distinct = distinct.sort()
            codes = series.rank("dense") - 1
        else:
            return Categories(np.full(len(series), -1, np.int8), np.empty(0))
        return Categories(_signed(codes, len(distinct)), distinct.to_numpy())


def _signed(codes: polars.Series, n_levels: int) -> Array:
    kind = code_type(n_levels)
    if codes.has_nulls():
        return codes.cast(polars.Int32).fill_null(-1).to_numpy().astype(kind, copy=False)
    unsigned = codes.to_numpy()
    return unsigned.view(kind) if unsigned.itemsize == kind.itemsize else unsigned.astype(kind)


class ArrowSeries(Series):
    def __init__(self, array: pyarrow.Array | pyarrow.ChunkedArray, name: str | None) -> None:
        self._array = array
        self.name = name
        self.content = self._content()

    def _content(self) -> Content:
        kind, types = self._array.type, pyarrow.types
        if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind):
            return Content.NUMBERS
        if types.is_boolean(kind):
            return Content.BOOLS
        if types.is_dictionary(kind):
            return Content.CATEGORIES
        if types.is_temporal(kind):
            return Content.DATES
        return Content.NESTED if types.is_nested(kind) else Content.TEXT

    def numbers(self) -> Array:
        array = _whole(self._array)
        if array.type not in (pyarrow.float32(), pyarrow.float16()):
            array = array.cast(pyarrow.float64(), safe=False)
        return _arrow_numbers(array, np.nan)

    def categories(self) -> Categories:
        array = _whole(self._array)
        if self.content is not Content.CATEGORIES:
            array = array.dictionary_encode()
        distinct = array.dictionary
        column = Categories(_arrow_numbers(array.indices.cast(pyarrow.int32()), -1), np.empty(0))
        listed = distinct.to_pylist()
        # A dictionary may list a null or NaN, and list a value twice.
        places = {value: k for k, value in enumerate(dict.fromkeys(v for v in listed if v is not None and v == v))}
        is_plain = ArrowSeries(distinct, None).is_numeric
        values = np.array(list(places)) if is_plain else np.fromiter(places, object, len(places))
        if len(places) < len(listed):
            column = column._replace(codes=column.renumbered(np.array([places.get(value, -1) for value in listed])))
        return Categories(column.codes, values, array.type.ordered, array.type.ordered)


def _whole(array: pyarrow.Array | pyarrow.ChunkedArray) -> pyarrow.Array:
    if not isinstance(array, pyarrow.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _arrow_numbers(array: pyarrow.Array, gap: float) -> Array:
    """By DLPack, since `to_numpy` and Arrow's scalars import pandas. It takes no nulls, so they are put back."""
    if not array.null_count:
        return np.from_dlpack(array)
    stored = pyarrow.Array.from_buffers(array.type, len(array), [None, array.buffers()[1]], 0, array.offset)
    is_null = np.from_dlpack(arrow_compute.is_null(array).cast(pyarrow.uint8()))
    return np.where(is_null, gap, np.from_dlpack(stored))


def is_pandas(value: object) -> TypeIs[pandas.DataFrame | pandas.Series]:
    return "pandas" in sys.modules and isinstance(value, pandas.DataFrame | pandas.Series)


def as_series(value: object) -> Series | None:
    """None for anything but one column of these libraries."""
    if "pandas" in sys.modules and isinstance(value, pandas.Series):
        return PandasSeries(value, None if value.name is None else str(value.name))
    if "polars" in sys.modules and isinstance(value, polars.Series):
        return PolarsSeries(value, value.name or None)
    if "pyarrow" in sys.modules and isinstance(value, pyarrow.Array | pyarrow.ChunkedArray):
        return ArrowSeries(value, None)
    return None
