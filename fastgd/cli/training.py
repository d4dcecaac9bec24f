"""A table's rows, and the flags that name its columns, as the library takes them."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from .columns import Roles
from .files.table import LINE, Kind, Table
from .labels import Levels, Text, learn_levels
lazy from ..model.families import FAMILIES, LogLoss
lazy from ..model.options import FIELDS, parse_options

COLUMN_OPTIONS = ("sample_weight", "offset", "cluster", "penalty_factor", "bounds")


class TrainingData:
    """A table that is not streamed is read once. One that is takes a pass first, if it has text."""

    def __init__(self, table: Table, roles: Roles, given: dict[str, Any]) -> None:
        self._table = table
        self._roles = roles
        texts = self._texts()
        self._kinds = table.kinds([name for name in roles.used if name not in texts])
        for name, kind in self._kinds.items():
            if kind is Kind.EMPTY:
                raise ValueError(f"column {name!r} has no values; leave it out with --exclude")
        self._kinds |= dict.fromkeys(texts, Kind.TEXT) | dict.fromkeys(roles.amounts, Kind.NUMBER)
        self.options = self._options(given)
        texts = {name: texts.get(name, Text.LABELS) for name, kind in self._kinds.items() if kind is Kind.TEXT}
        self._whole = None if table.chunk_rows else list(table.chunks(self._kinds))
        learnt = learn_levels(table, self._whole or table.chunks(dict.fromkeys(texts, Kind.TEXT)), texts)
        self._levels = {name: Levels(of_cell, name in roles.features) for name, of_cell in learnt.items()}
        self._lines = pl.Series(dtype=pl.UInt32)  # of the latest chunk

    def _texts(self) -> dict[str, Text]:
        """The columns that are text whatever their cells look like."""
        roles = self._roles
        keys = {name: Text.KEYS for name in roles.clusters if name not in (*roles.features, roles.target)}
        exact = {*roles.categories, *self._table.declared_categories}
        return keys | {name: Text.EXACT for name in roles.used if name in exact}

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        roles = self._roles
        options = {name: value for name, value in given.items() if name not in COLUMN_OPTIONS}
        if self._kinds[roles.target] is not Kind.NUMBER:
            options.setdefault("loss", LogLoss.name)
        if roles.offset:
            options["offset"] = roles.offset
        if keys := [_as_key(name) for name in roles.clusters]:
            options["cluster"] = keys if len(keys) > 1 else keys[0]
        for name in "penalty_factor", "bounds":
            if name in given:
                options[name] = self._by_feature(given[name])
        parse_options(options)  # before the file is read
        return options

    def _by_feature(self, settings: list[tuple[str, object]]) -> dict[str, object]:
        """A setting for a column overrides one for all."""
        for_all = {name: value for column, value in settings if not column for name in self._roles.features}
        return for_all | {self._table.find(column): value for column, value in settings if column}

    def chunks(self) -> Iterator[tuple[pl.DataFrame, pl.Series, pl.Series | None]]:
        """X, with the columns that options name; y; and the weights."""
        roles = self._roles
        for chunk in self._whole or self._table.chunks(self._kinds):
            chunk = chunk.with_columns(levels.encode(chunk[name]) for name, levels in self._levels.items())
            self._lines = chunk[LINE]
            if self.options.get("missing", "raise") == "raise":
                self._refuse_missing(chunk)
            columns = [chunk[name] for name in (*roles.features, roles.offset) if name]
            columns += [chunk[name].alias(_as_key(name)) for name in roles.clusters]
            weights = chunk[roles.weight] if roles.weight else None
            yield pl.DataFrame(columns), self._target(chunk[roles.target]), weights

    def _target(self, y: pl.Series) -> pl.Series:
        """Classes that are whole numbers are written back as such."""
        family = FAMILIES[self.options.get("loss", FIELDS["loss"].default)]
        if family.takes_labels and y.dtype.is_float() and ((y % 1 == 0) & (y.abs() < 2**53)).all():
            return y.cast(pl.Int64)
        return y

    def _refuse_missing(self, chunk: pl.DataFrame) -> None:
        """The library would too, but without the file's names and flags."""
        for name in self._roles.used:
            column = chunk[name]
            if not column.has_nulls() and (not column.dtype.is_float() or math.isfinite(column.sum())):
                continue
            is_missing = ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()
            for at in is_missing.arg_true().head(1):
                fault = "an infinite" if column[at] in (math.inf, -math.inf) else "a missing"
                otherwise = ", or --missing fill to keep them" if name in self._roles.features else ""
                raise ValueError(
                    f"{self._table.place(self._lines[at])}: column {name!r} has {fault} value; "
                    f"pass --missing drop to leave out such rows{otherwise}"
                )

    @contextlib.contextmanager
    def naming_lines(self) -> Iterator[None]:
        """Turn the library's position in a chunk into the place in the file."""
        try:
            yield
        except ValueError as error:
            message = re.sub(r"^chunk \d+: ", "", str(error))
            raise ValueError(
                re.sub(r"\bin row (\d+)", lambda row: f"in {self._table.place(self._lines[int(row[1])])}", message)
            ) from None


def _as_key(name: str) -> str:
    """A name of its own for a column of clusters, which may be a feature as well."""
    return f"{name} (cluster)"
