"""Parquet, whose columns declare their own types."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from .notation import Notation
from .table import LINE, Kind, Table


class ParquetTable(Table):
    def __init__(self, path: Path, name: str, notation: Notation) -> None:
        with _reading(name):
            self._scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            self._n_rows = self._scan.select(pl.len()).collect().item()
            self.sample = self._scan.head(300).collect()
            pandas_notes = json.loads(pl.read_parquet_metadata(path.resolve()).get("pandas", "{}"))
        if not self._n_rows:
            raise ValueError(f"{name} has no rows of data")
        super().__init__(name, self.sample.columns, True, 8 * self._n_rows * self.sample.width, notation)
        self.sample.columns = self.names
        self.row_labels = [label for label in pandas_notes.get("index_columns", []) if isinstance(label, str)]
        self.declared_categories = [
            column.name for column in self.sample if isinstance(column.dtype, pl.Categorical | pl.Enum)
        ]

    def missing_marks(self, defaults: tuple[str, ...]) -> tuple[str, ...]:
        return self.notation.missing(("",))  # Parquet has nulls of its own

    def _kind_of(self, column: pl.Series) -> Kind:
        if column.dtype == pl.Null:
            return Kind.EMPTY
        if column.dtype == pl.Boolean:
            return Kind.BOOLEAN
        return Kind.NUMBER if column.dtype.is_numeric() else Kind.TEXT

    def _values(self, block: pl.DataFrame, kinds: dict[str, Kind], copied: Sequence[str]) -> pl.DataFrame:
        for name, kind in kinds.items():
            dtype = block.schema[name]
            if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
                raise ValueError(f"column {name!r} holds {dtype}, not numbers or labels; leave it out with --exclude")
            if kind is Kind.NUMBER and self._kind_of(block[name]) is Kind.TEXT:
                block = block.with_columns(block[name].cast(pl.String))  # or a date would pass for a count of days
        return super()._values(block, kinds, copied)

    def _text(self, column: pl.Series) -> pl.Series:
        if column.dtype.is_float():
            return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return column.cast(pl.String)

    def _blocks(self, names: list[str], numbers: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        query = self._scan.select(pl.nth(self.names.index(name)).alias(name) for name in names).with_row_index(LINE, 1)
        with _reading(self.name):
            for block in query.collect_batches(chunk_size=self.chunk_rows) if self.chunk_rows else [query.collect()]:
                yield block, block[LINE][-1] / self._n_rows


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot read {name} as Parquet: {str(error).splitlines()[0]}") from None
