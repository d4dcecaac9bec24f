"""`fastgd predict`."""

import contextlib
import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import polars as pl

from .columns import blank_columns, row_label_columns
from .files.opening import open_table
from .files.table import LINE, Kind, Table, verbatim
from .labels import LevelMatcher
from .messages import RepeatedWarnings
from .output import as_plain_text, check_csv_name, check_outputs
lazy from .. import load
lazy from ..results.fit_result import FitResult
lazy from ..results.storage import replacing


def run(flags: Namespace) -> None:
    check_outputs([flags.file, flags.model], [flags.output])
    check_csv_name(flags.output)
    model = load(flags.model)
    if not isinstance(model, FitResult):
        raise ValueError(f"{flags.model} holds more than one model; use fastgd.load and its predict in Python")
    schema = model.description.schema
    remembered = model.file_format or {}
    wanted = [*(schema.names if schema else []), *flags.keep]
    with open_table(flags, wanted, remembered) as table, _destination(flags.output) as out:
        kept = list(dict.fromkeys(map(table.find, flags.keep)))
        inputs = _Inputs(table, model, [*map(table.find, flags.categories)], remembered.get("categories", []), kept)
        repeats = RepeatedWarnings(is_streamed=table.chunk_rows is not None)
        for number, chunk in enumerate(table.chunks(inputs.kinds, kept)):
            with repeats.held_back(f"{table.row_word}s {chunk[LINE][0]} to {chunk[LINE][-1]}"):
                predictions = _predictions(model, inputs.features(chunk))
            for name in predictions.keys() & kept:
                raise ValueError(f"--keep {name} would give the output two columns of that name; rename it in the file")
            _write({name: chunk[verbatim(name)] for name in kept} | predictions, out, has_header=number == 0)
        repeats.report()


class _Inputs:
    """The columns of a table that a model needs."""

    def __init__(
        self, table: Table, model: FitResult, exact: list[str], fitted_exact: list[str], kept: list[str]
    ) -> None:
        schema = model.description.schema
        levels = schema.levels if schema else {}
        if schema:
            self._own_names = {name: table.find(name, by_position=False) for name in schema.names}
        else:  # fitted to an array, so its columns go by position
            blank = blank_columns(table)
            unused = [*blank, *row_label_columns(table, blank)]
            names = [name for name in table.names if name not in unused]
            if len(names) > model.description.p:
                names = [name for name in names if name not in kept]
            self._own_names = {name: name for name in names}
        self._matchers = {
            name: LevelMatcher(table, own, levels[name], own in exact or name in fitted_exact)
            for name, own in self._own_names.items()
            if name in levels
        }
        text = {self._own_names[name]: Kind.TEXT for name in self._matchers}
        for name in set(exact) - text.keys():
            raise ValueError(f"--categories names {name!r}, which the model does not take as levels; leave it out")
        found = table.kinds([own for own in self._own_names.values() if own not in text])
        self.kinds = {own: kind if kind is Kind.BOOLEAN else Kind.NUMBER for own, kind in found.items()} | text

    def features(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Under the model's names."""
        return pl.DataFrame(
            {
                name: self._matchers[name].encode(chunk) if name in self._matchers else chunk[own]
                for name, own in self._own_names.items()
            }
        )


def _predictions(model: FitResult, X: pl.DataFrame) -> dict[str, pl.Series]:
    if model.classes is None:
        outputs = model.description.output_names
        names = ["prediction"] if len(outputs) == 1 else [f"prediction_{name}" for name in outputs]
        return dict(zip(names, map(_floats, model.predict(X).reshape(len(X), -1).T)))
    labels = [str(label) for label in model.classes.tolist()]
    shares = model.predict_proba(X)
    best = pl.Series(shares.argmax(axis=1)).set(pl.Series(np.isnan(shares[:, 0])), None)
    columns = {"prediction": pl.Series(labels).gather(best)}
    return columns | {f"probability_{label}": _floats(share) for label, share in zip(labels, shares.T)}


def _floats(values: np.ndarray) -> pl.Series:
    return pl.Series(values, nan_to_null=True)


@contextlib.contextmanager
def _destination(path: str | None) -> Iterator[BinaryIO]:
    if path is None or path == "-":
        yield sys.stdout.buffer
    else:
        with replacing(path) as draft, open(draft, "wb") as file:
            yield file


def _write(columns: dict[str, pl.Series], out: BinaryIO, has_header: bool) -> None:
    names = as_plain_text(pl.Series(list(columns)))
    cells = [as_plain_text(column.cast(pl.String)) if _is_text(column) else column for column in columns.values()]
    # A blank line would be skipped by most readers, and the rows below it would slip.
    gap = '""' if len(cells) == 1 else ""
    text = io.BytesIO()  # writing to `out` itself, polars would not tell a closed pipe from other faults
    pl.DataFrame(dict(zip(names, cells))).write_csv(text, include_header=has_header, null_value=gap)
    out.write(text.getbuffer())


def _is_text(column: pl.Series) -> bool:
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)
