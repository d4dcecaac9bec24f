"""Delimited text. polars reads it a block at a time; a block that breaks its rules goes to Python's reader."""

import functools
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import polars as pl

from ..messages import note, quoted
from .layout import Layout
from .notation import Notation
from .records import SPACES, Record, read_records, squeeze
from .table import LINE, Kind, Table

BLOCK_BYTES = 1 << 23
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


class DelimitedTable(Table):
    def __init__(self, path: Path, name: str, layout: Layout, notation: Notation, row_word: str) -> None:
        super().__init__(name, layout.names, layout.has_header, layout.end - layout.start, notation)
        self.row_word = row_word
        self._path = path
        self._layout = layout
        self._noted: set[str] = set()
        self.sample = self._frame_of(layout.sample)
        numbers = [self.sample[name] for name in self.names if self.sampled_kind(name) is Kind.NUMBER]
        notation.learn_decimal(numbers)
        self._irregular: set[str] = set()  # columns of numbers with cells that polars does not parse
        self._find_irregular(numbers)

    def refuse_totals(self, categories: list[str]) -> None:
        for name, cell in zip(self.names, self._layout.last_row):
            if _TOTAL.fullmatch(cell) and name not in categories and cell not in self.sample[name][:-1]:
                line = max(block[LINE][-1] for block, _ in self._blocks([], []))
                raise ValueError(
                    f"{self.place(line)} looks like a row of totals ({cell!r}); "
                    f"delete it, or name {name!r} in --categories if that is one of its levels"
                )

    def _blocks(self, names: list[str], numbers: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        position = self._layout.start
        line = self._layout.sample[0].line
        read = functools.partial(self._read_span, numbers=numbers)
        # With two blocks under way, one is parsed while the other is fetched or used.
        with ThreadPoolExecutor(2) as pool, open(self._path, "rb") as file:
            while position < self._layout.end:
                for span, text, frame in pool.map(read, self._spans(position), buffersize=2):
                    file.seek(span.stop)
                    if frame is None:
                        frame, n_lines = self._read_irregular(text, line, file)
                    else:
                        n_lines = len(frame)
                        frame = frame.with_row_index(LINE, line)
                    line += n_lines
                    position = file.tell()
                    if len(frame := self._without_blank_rows(frame)):
                        yield pl.DataFrame([frame[name] for name in (LINE, *names)]), position / self._layout.end
                    if position > span.stop:
                        break  # a quoted cell ran on, so the blocks read ahead began inside it

    def _spans(self, start: int) -> Iterator[range]:
        """The bytes of each block of whole lines."""
        with open(self._path, "rb") as file:
            while start < self._layout.end:
                stop = min(file.seek(start + BLOCK_BYTES) + len(file.readline()), self._layout.end)
                yield range(start, stop)
                start = stop

    def _read_span(self, span: range, numbers: list[str]) -> tuple[range, bytes, pl.DataFrame | None]:
        with open(self._path, "rb") as file:
            file.seek(span.start)
            text = file.read(len(span))
        if self._layout.separator == SPACES:
            text = squeeze(text)
        return span, text, self._read_regular(text, numbers)

    def _read_regular(self, text: bytes, numbers: list[str]) -> pl.DataFrame | None:
        """A row for each line, or None if the block needs the forgiving reader."""
        has_quotes = b'"' in text
        if has_quotes and f'{self._layout.separator} "'.encode() in text:
            return None  # polars would keep those quotes as part of the cell
        typed = dict.fromkeys(set(numbers) - self._irregular, self._number_type(text))
        frame = self._parse(text, typed)
        if frame is None and typed and (frame := self._parse(text, {})) is not None:
            self._find_irregular([frame[name] for name in typed])
        if frame is None or (has_quotes and len(frame) != text.count(b"\n") + (not text.endswith(b"\n"))):
            return None
        return None if self._has_short_rows(frame, text) else frame

    def _number_type(self, text: bytes) -> type[pl.DataType]:
        """The type under which polars either reads a number rightly or fails."""
        if self.notation.decimal == "." or (self.notation.decimal == "," and b"." not in text):
            return pl.Float64
        return pl.Int64 if self.notation.decimal is None else pl.String

    def _parse(self, text: bytes, typed: dict[str, type[pl.DataType]]) -> pl.DataFrame | None:
        try:
            return pl.read_csv(
                text,
                has_header=False,
                separator=self._layout.separator,
                schema={name: typed.get(name, pl.String) for name in self.names},
                decimal_comma=self.notation.decimal == ",",
                missing_columns="insert",
            )
        except pl.exceptions.PolarsError, OSError:  # the latter where a block starts as compressed data would
            return None

    def _find_irregular(self, columns: list[pl.Series]) -> None:
        for column in columns:
            cells = column.str.replace(",", ".", literal=True) if self.notation.decimal == "," else column
            if cells.cast(pl.Float64, strict=False).null_count() > cells.null_count():
                self._irregular.add(column.name)

    def _has_short_rows(self, frame: pl.DataFrame, text: bytes) -> bool:
        """polars pads them in silence, though a lost cell shifts those after it."""
        last = frame[self.names[-1]]
        if not last.has_nulls() or last.name in self.unnamed or "short" in self._noted:
            return False
        lines = pl.Series([text.decode()]).str.split("\n")[0].gather(last.is_null().arg_true())
        n_separators = lines.str.count_matches(self._layout.separator, literal=True)
        return ((n_separators < len(self.names) - 1) & (lines.str.strip_chars() != "")).any()

    def _read_irregular(self, text: bytes, line: int, file: BinaryIO) -> tuple[pl.DataFrame, int]:
        """The rows, and the number of lines read: more than the block's if it ends inside a quoted cell."""
        lines = text.splitlines(keepends=True)
        records = []
        n_lines = 0
        for record in read_records(itertools.chain(lines, file), self._layout.separator, line):
            records.append(record)
            n_lines += record.n_lines
            if n_lines >= len(lines):
                break
        return self._frame_of(records), n_lines

    def _frame_of(self, records: list[Record]) -> pl.DataFrame:
        width = len(self.names)
        rows = [record.cells if len(record.cells) == width else self._fitted(record) for record in records]
        columns = {name: pl.Series(cells, dtype=pl.String) for name, cells in zip(self.names, zip(*rows))}
        lines = pl.Series(LINE, [record.line for record in records], pl.UInt32)
        return pl.DataFrame(columns).select(lines, pl.all().replace("", None))

    def _fitted(self, record: Record) -> list[str]:
        """The cells of a row that is too long or too short."""
        width = len(self.names)
        if record.is_blank:
            return [""] * width
        count = f"{self.place(record.line)} has {len(record.cells)} cells, but the table has {width} columns"
        for cell in record.cells[width:]:
            if cell.strip():
                raise ValueError(
                    f"{count}; {quoted(cell)} is left over: put quotes round a cell that holds a separator"
                )
        if not set(self.names[len(record.cells) :]) <= set(self.unnamed if self.has_header else ()):
            self._note_once("short", f"{count}; in such rows the last values count as missing")
        return (record.cells + [""] * width)[:width]

    def _without_blank_rows(self, frame: pl.DataFrame) -> pl.DataFrame:
        columns = [frame[name] for name in self.names]
        if any(column.dtype != pl.String and not column.has_nulls() for column in columns):
            return frame
        is_blank = pl.repeat(True, len(frame), eager=True)
        for column in columns:
            cells = column.str.strip_chars().replace("", None) if column.dtype == pl.String else column
            is_blank &= cells.is_null()
            if not is_blank.any():
                return frame
        if len(columns) == 1:
            line = frame[LINE].filter(is_blank)[0]
            self._note_once("blank", f"skipped blank lines, from line {line}; write NA in one that is a missing value")
        return frame.filter(~is_blank)

    def _note_once(self, subject: str, message: str) -> None:
        if subject not in self._noted:
            self._noted.add(subject)
            note(message)
