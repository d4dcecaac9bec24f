"""A table of pandas, polars or Arrow, whose columns are read by name and only when asked for."""

import sys
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
lazy import pandas
lazy import polars
lazy import pyarrow

from ..kernels.simd import Array
from .matrices import SMALL
from .series import ArraySeries, ArrowSeries, PandasSeries, PolarsSeries, Series, as_series

type PandasFrame = pandas.DataFrame  # named in a dataclass, it would import pandas


@dataclass
class Frame:
    """A table whose library is hidden."""

    names: list[str]
    n: int
    column: Callable[[str], Series]
    native: PandasFrame | None = None  # while it is the whole of one

    def __post_init__(self) -> None:
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"X has more than one column named {Counter(self.names).most_common(1)[0][0]!r}")

    def without(self, names: Collection[str]) -> Frame:
        return replace(self, names=[name for name in self.names if name not in names], native=None)

    def require(self, names: Collection[str]) -> None:
        own = set(self.names)
        if absent := [name for name in names if name not in own]:
            noun = "columns" if len(absent) > 1 else "column"
            raise ValueError(f"X lacks the {noun} {', '.join(map(repr, absent[:10]))}")

    def as_array(self) -> tuple[Array, list[np.dtype]] | None:
        """One array and each column's type, where that is quick: it is all numbers, and small or a single block."""
        if (frame := self.native) is None or not self.names:
            return None
        dtypes = list(frame.dtypes.array)
        if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(dtypes)):
            return None
        if self.n * len(dtypes) > SMALL:
            head = frame.iloc[:2]
            if len(set(dtypes)) > 1 or dtypes[0].kind != "f":
                return None
            if not np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()):
                return None
        values = frame.to_numpy()
        return (values, dtypes) if values.dtype.kind in "biuf" else None


def is_frame(value: object) -> bool:
    """Whether it is a two-dimensional table with named columns."""
    return type(value) is not np.ndarray and hasattr(value, "columns")


def as_frame(table: object) -> Frame | None:
    """For a table of these libraries, or one column of them; None for anything else."""
    if type(table) is np.ndarray:
        return None
    if "pandas" in sys.modules and isinstance(table, pandas.DataFrame):
        labels = table.columns.tolist()
        names = list(map(str, labels))
        label_of = dict(zip(names, labels))
        return Frame(names, len(table), lambda name: PandasSeries(table[label_of[name]], name), table)
    if "polars" in sys.modules and isinstance(table, polars.DataFrame | polars.LazyFrame):
        frame = table.collect() if isinstance(table, polars.LazyFrame) else table
        return Frame(frame.columns, frame.height, lambda name: PolarsSeries(frame.get_column(name), name))
    if "pyarrow" in sys.modules and isinstance(table, pyarrow.Table | pyarrow.RecordBatch):
        return Frame(table.column_names, table.num_rows, lambda name: ArrowSeries(table.column(name), name))
    if (series := as_series(table)) is None:
        return None
    series.name = series.name or "x0"
    return Frame([series.name], len(table), lambda name: series)  # type: ignore[arg-type]


def array_frame(array: Array, names: list[str] | None = None) -> Frame:
    """The columns of a 2-D array of numbers."""
    names = names or [f"x{j}" for j in range(array.shape[1])]
    columns = dict(zip(names, array.T))
    return Frame(names, len(array), lambda name: ArraySeries(columns[name], name))
