"""From a file's name and the flags to a `Table`."""

import contextlib
import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..messages import flag_for, note
from . import unpack
from .delimited import DelimitedTable
from .layout import find_layout
from .notation import MISSING_NUMBER, Notation
from .table import Table
lazy from .parquet import ParquetTable
lazy from .workbook import sheet_as_text


@contextlib.contextmanager
def open_table(flags: Namespace, wanted: list[str], remembered: Mapping[str, Any] = frozendict()) -> Iterator[Table]:
    """The table in `flags.file`, whose format is known by its content.

    `wanted` are names that its header should have, and `remembered` is the notation of a model's own file.
    """
    name = "standard input" if flags.file == "-" else flags.file
    notation = Notation(flags.decimal, flags.thousands, flags.na, remembered)
    with tempfile.TemporaryDirectory(prefix="fastgd-") as folder:
        try:
            table = _open(name, flags, notation, wanted, Path(folder))
            table.chunk_rows = flags.chunk_rows or table.chunk_rows
            table.progress = getattr(flags, "progress", None)
            yield table
        except UnicodeError:
            raise ValueError(
                f"{name} is not {flags.encoding or 'UTF-8'} text; name its encoding, as in --encoding cp1252"
            ) from None


def _open(name: str, flags: Namespace, notation: Notation, wanted: list[str], scratch: Path) -> Table:
    path = unpack.decompress(unpack.spool(flags.file, scratch), name, scratch)
    if unpack.first_bytes(path, 4) == b"PAR1":
        _refuse_flags(flags, ["sep", "encoding", "header", "skip_rows", "sheet"], f"{name}, which is Parquet")
        return ParquetTable(path, name, notation)
    if unpack.is_workbook(path):
        _refuse_flags(flags, ["sep", "encoding"], f"{name}, which is a workbook")
        notation.decimal = notation.decimal or "."
        path = sheet_as_text(path, name, flags.sheet, notation.decimal, scratch)
        flags = Namespace(**vars(flags) | {"sep": "\t"})
        row_word = "row"
    else:
        _refuse_flags(flags, ["sheet"], f"{name}, which is not a workbook")
        path = unpack.as_utf8(path, flags.encoding, scratch)
        row_word = "line"
    layout = find_layout(path, name, flags, {*MISSING_NUMBER, *(notation.na or ())}, wanted)
    for count, where in (layout.n_titles, "of title above"), (layout.n_footnotes, "of notes below"):
        if count:
            note(f"skipped {count} {row_word}{'s' if count > 1 else ''} {where} the table")
    notation.points_may_group = layout.separator == ";"
    return DelimitedTable(path, name, layout, notation, row_word)


def _refuse_flags(flags: Namespace, names: list[str], file: str) -> None:
    for name in names:
        if getattr(flags, name) is not None:
            raise ValueError(f"{flag_for(name)} does not apply to {file}; leave it out")
