"""`fastgd predict`."""

import contextlib
import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from .columns import blank_columns, row_label_columns
from .files.opening import open_table
from .files.table import LINE, Kind, Table, verbatim
from .labels import LevelMatcher
from .messages import RepeatedWarnings
from .output import as_plain_text, check_csv_name, check_outputs
lazy from .. import FitResult, load
lazy from ..data.rows import Description
lazy from ..results.inference.intervals import intervals, why_none
lazy from ..results.prediction import Offset
lazy from ..results.storage import replacing
lazy from ..results.summary import estimates_of

_MOST_BYTES_AT_ONCE = 50_000_000  # past this, reusing the memory of one chunk is quicker


def run(flags: Namespace) -> None:
    check_outputs([flags.file, flags.model], [flags.output])
    check_csv_name(flags.output)
    model = load(flags.model)
    if not isinstance(model, FitResult):
        raise ValueError(f"{flags.model} holds more than one model; use fastgd.load and its predict in Python")
    interval = _interval_settings(model, flags)
    schema = model.description.schema
    wanted = [*(schema.names if schema else []), *flags.keep]
    with open_table(flags, wanted, model.file_format or {}) as table, _destination(flags.output) as out:
        table.stream_past(_MOST_BYTES_AT_ONCE)
        kept = list(dict.fromkeys(map(table.find, flags.keep)))
        inputs = _Inputs(table, model, flags)
        repeats = RepeatedWarnings(is_streamed=table.chunk_rows is not None)
        for number, chunk in enumerate(table.chunks(inputs.kinds, kept)):
            with repeats.held_back(f"{table.row_word}s {chunk[LINE][0]} to {chunk[LINE][-1]}"):
                predictions = _predictions(model, inputs.features(chunk), inputs.offset(chunk), interval)
            for name in predictions.keys() & kept:
                raise ValueError(f"--keep {name} would give the output two columns of that name; rename it in the file")
            _write({name: chunk[verbatim(name)] for name in kept} | predictions, out, has_header=number == 0)
        repeats.report()


def _interval_settings(model: FitResult, flags: Namespace) -> dict[str, Any] | None:
    """The arguments of `intervals` that the flags give, or None if they ask for no intervals."""
    settings = {name: value for name in ("level", "kind") if (value := getattr(flags, name)) is not None}
    if not flags.interval:
        for name in settings:
            raise ValueError(f"--{name} needs --interval")
        return None
    if reason := why_none(model, estimates_of(model)):
        raise ValueError(f"this model gives no --interval, since {reason}")
    return settings


class _Inputs:
    """The columns of a table that a model needs."""

    def __init__(self, table: Table, model: FitResult, flags: Namespace) -> None:
        description = model.description
        self._offset = _offset_column(table, description, flags.offset)
        self._own_names = _match_columns(table, description, [*map(table.find, flags.keep)], self._offset)
        levels = description.schema.levels if description.schema else {}
        exact = [table.find(name) for name in flags.categories]
        fitted_exact = (model.file_format or {}).get("categories", [])
        self._matchers = {
            name: LevelMatcher(table, own, levels[name], own in exact or name in fitted_exact)
            for name, own in self._own_names.items()
            if name in levels
        }
        text = {self._own_names[name]: Kind.TEXT for name in self._matchers}
        for name in set(exact) - text.keys():
            raise ValueError(f"--categories names {name!r}, which the model does not take as levels; leave it out")
        found = table.kinds([own for own in (*self._own_names.values(), self._offset) if own and own not in text])
        self.kinds = {own: kind if kind is Kind.BOOLEAN else Kind.NUMBER for own, kind in found.items()} | text
        self._no_offset = 0.0 if description.needs_offset else None

    def features(self, chunk: pl.DataFrame) -> pl.DataFrame:
        """Under the model's names."""
        return pl.DataFrame(
            {
                name: self._matchers[name].encode(chunk) if name in self._matchers else chunk[own]
                for name, own in self._own_names.items()
            }
        )

    def offset(self, chunk: pl.DataFrame) -> Offset:
        return chunk[self._offset].to_numpy() if self._offset else self._no_offset


def _offset_column(table: Table, description: Description, given: str | None) -> str | None:
    if given is not None:
        if not description.needs_offset:
            raise ValueError("the model was fitted with no offset; leave out --offset")
        return None if given == "0" else table.find(given)
    if description.offset_column:
        with contextlib.suppress(ValueError):
            return table.find(description.offset_column, by_position=False)
    if description.needs_offset:
        fitted = f", {description.offset_column!r}" if description.offset_column else ""
        raise ValueError(f"the model needs its offset{fitted}; name the column with --offset, or pass --offset 0")
    return None


def _match_columns(table: Table, description: Description, kept: list[str], offset: str | None) -> dict[str, str]:
    """The table's name for each of the model's columns. A model of an array takes them by position."""
    schema = description.schema
    if schema and schema.is_named:
        return {name: table.find(name, by_position=False) for name in schema.names}
    blank = blank_columns(table)
    unused = [*blank, *row_label_columns(table, blank), offset]
    names = [name for name in table.names if name not in unused]
    if len(names) > description.n_inputs:
        names = [name for name in names if name not in kept]
    return {f"x{j}": name for j, name in enumerate(names)}


def _predictions(
    model: FitResult, X: pl.DataFrame, offset: Offset, interval: dict[str, Any] | None
) -> dict[str, pl.Series]:
    """The output's columns. For two classes an interval is of the second's probability."""
    values = {} if interval is None else intervals(model, X, offset=offset, **interval)._asdict()
    if model.classes is not None:
        return _classes(model, X, offset) | {name: _floats(values[name]) for name in values if name != "prediction"}
    values = values or {"prediction": model.predict(X, offset=offset)}
    targets = model.description.output_names
    suffixes = [""] if len(targets) == 1 else [f"_{name}" for name in targets]
    return {
        name + suffix: _floats(column)
        for name, columns in values.items()
        for suffix, column in zip(suffixes, columns.reshape(len(X), -1).T)
    }


def _classes(model: FitResult, X: pl.DataFrame, offset: Offset) -> dict[str, pl.Series]:
    assert model.classes is not None
    labels = [str(label) for label in model.classes.tolist()]
    scores = model.decision_function(X, offset=offset).reshape(len(X), -1)
    best = scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.intp)
    columns = {"prediction": pl.Series(labels).gather(pl.Series(best).set(pl.Series(np.isnan(scores[:, 0])), None))}
    if model.family.has_probabilities:
        shares = model.family.probabilities(scores)
        columns |= {f"probability_{label}": _floats(share) for label, share in zip(labels, shares.T)}
    return columns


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
