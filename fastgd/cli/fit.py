"""`fastgd fit`."""

import importlib
import math
import os
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import polars as pl

from .columns import Roles, choose_roles
from .files.opening import open_table
from .files.table import LINE, Kind, Table
from .labels import learn_levels
from .output import check_outputs
lazy from .. import plot
lazy from ..api.fit import fit, fit_stream
lazy from ..errors import import_extra
lazy from ..model.families import FAMILIES, LogLoss
lazy from ..model.options import FIELDS, parse_options
lazy from ..results.fit_result import FitResult
lazy from ..results.storage import replacing
lazy from .report import as_json, as_text


def run(flags: Namespace) -> None:
    options = {name: value for name, value in vars(flags).items() if name in FIELDS and name != "sample_weight"}
    parse_options(options)
    check_outputs([flags.file], [flags.save, flags.plot])
    if flags.plot:
        import_extra("matplotlib", "plot").use("Agg")
    wanted = [*filter(None, [flags.target]), *flags.features, *flags.exclude, *flags.categories]
    with open_table(flags, wanted) as table:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(_import_library)
            roles = choose_roles(table, flags)
            table.refuse_totals(roles.categories)
            rows = _Rows(table, roles, options)
        if table.chunk_rows:
            result = fit_stream(rows.chunks, **rows.options | {"progress": False})  # the table shows its own
        else:
            X, y, weights = next(rows.chunks())
            result = fit(X, y, sample_weight=weights, **rows.options)
        result = replace(result, description=replace(result.description, target_names=[roles.target]))
        result = replace(result, file_format=table.notation.to_remember() | {"categories": roles.categories})
        report = as_json(result) if flags.json else as_text(result)
        if flags.plot:
            _draw(result, *next(rows.chunks())[:2], flags.plot)
    if flags.save:
        result.save(flags.save)
    print(report)


def _import_library() -> None:
    """This takes as long as reading a hundred megabytes, and polars leaves Python free meanwhile."""
    for module in "..api.fit", ".report":
        importlib.import_module(module, __package__)


class _Rows:
    """A table's rows as the library takes them. One that is not streamed is read once."""

    def __init__(self, table: Table, roles: Roles, options: dict[str, Any]) -> None:
        self._table = table
        self._roles = roles
        exact = [*roles.categories, *table.declared_categories]
        self._kinds = table.kinds(roles.used) | {name: Kind.TEXT for name in exact if name in roles.used}
        if roles.weight:
            self._kinds[roles.weight] = Kind.NUMBER
        for name, kind in self._kinds.items():
            if kind is Kind.EMPTY:
                raise ValueError(f"column {name!r} has no values; leave it out with --exclude")
        is_labelled = self._kinds[roles.target] is not Kind.NUMBER
        self.options = {"loss": LogLoss.name} | options if is_labelled else options
        self._classifies = FAMILIES[self.options.get("loss", FIELDS["loss"].default)].takes_labels
        self._whole = None if table.chunk_rows else list(table.chunks(self._kinds))
        text: dict[str, Kind] = {name: kind for name, kind in self._kinds.items() if kind is Kind.TEXT}
        self._levels = learn_levels(table, self._whole or table.chunks(text), list(text), exact)

    def chunks(self) -> Iterator[tuple[pl.DataFrame, pl.Series, pl.Series | None]]:
        roles = self._roles
        for chunk in self._whole or self._table.chunks(self._kinds):
            chunk = chunk.with_columns(levels.encode(chunk[name]) for name, levels in self._levels.items())
            if self.options.get("missing", "raise") == "raise":
                self._refuse_missing(chunk)
            X = pl.DataFrame([chunk[name] for name in roles.features])
            yield X, self._target(chunk[roles.target]), chunk[roles.weight] if roles.weight else None

    def _target(self, y: pl.Series) -> pl.Series:
        """Classes that are whole numbers are written back as such."""
        if self._classifies and y.dtype.is_float() and (y % 1 == 0).all():
            return y.cast(pl.Int64)
        return y

    def _refuse_missing(self, chunk: pl.DataFrame) -> None:
        """The library would too, but it cannot name the line."""
        for name in self._roles.used:
            column = chunk[name]
            if not column.has_nulls() and (not column.dtype.is_float() or math.isfinite(column.sum())):
                continue
            is_missing = ~column.is_finite().fill_null(False) if column.dtype.is_float() else column.is_null()
            for at in is_missing.arg_true().head(1):
                fault = "an infinite" if column[at] in (math.inf, -math.inf) else "a missing"
                raise ValueError(
                    f"{self._table.place(chunk[LINE][at])}: column {name!r} has {fault} value; "
                    "pass --missing drop to leave out such rows"
                )


def _draw(result: FitResult, X: pl.DataFrame, y: pl.Series, path: str) -> None:
    if len(result.description.output_names) > 1:
        axes = plot.loss(result)
    elif result.description.p <= 2:
        axes = plot.surface(result, X, y)
    else:
        axes = plot.residuals(result, X, y)
    with replacing(path) as draft:
        axes.figure.savefig(draft, format=os.path.splitext(path)[1][1:] or "png", dpi=130)
