"""Where the table is in a text file: its separator, its names, and its first and last rows."""

import codecs
import contextlib
import itertools
import re
from argparse import Namespace
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from .header import HeaderSearch, is_number, later_rows
from .records import SPACES, Record, UnclosedQuoteError, read_records, squeeze

_SEPARATORS = ("\t", ";", "|", ",")  # a comma comes last, since it may be a decimal mark
_ONE_NAME = re.compile(rb"[^,;\t|\d+.-][^,;\t|]*")
_ONE_NUMBER = re.compile(rb"[-+]?\d[\d.]*(,\d+)?|NA")
_SAMPLE_LINES = 300
_FEWEST_SAMPLE_LINES = 60  # for a very wide table
_SAMPLE_BYTES = 1 << 18


@dataclass
class Layout:
    separator: str
    names: list[str]  # "" where the header has none
    has_header: bool
    sample: list[Record]  # the first rows of data
    start: int  # the bytes that hold the rows
    end: int
    n_titles: int
    n_footnotes: int
    last_row: list[str]


def find_layout(path: Path, name: str, flags: Namespace, missing: Collection[str], wanted: list[str]) -> Layout:
    """`wanted` are the columns that the command or the model names."""
    start, first_line, lines = _first_lines(path, flags.skip_rows or 0)
    if 20 * sum(line.count(0) for line in lines) > sum(map(len, lines)):
        raise ValueError(f"{name} is not text, a workbook or Parquet")
    separator = _given_separator(flags.sep) or _choose_separator(lines)
    rows = _rows(lines, separator, first_line)
    if not rows:
        list(read_records(lines, separator, first_line))  # an unclosed quote would be the cause
        raise ValueError(f"{name} has no rows")
    width = _width(rows)[0]
    header: Record | None
    if flags.header and flags.skip_rows is not None:
        header, data = rows[0], rows[1:]
    else:
        header, data = HeaderSearch(rows, width, missing, wanted).find(flags.header)
    if not data:
        list(read_records(lines, separator, first_line))
        raise ValueError(f"{name} has no rows of data")
    names = _names(header, data, width) if header else [""] * width
    start += sum(map(len, lines[: data[0].line - first_line]))
    end, n_footnotes, last_row = _find_end(path, start, separator, data)
    if n_footnotes:
        data = list(itertools.dropwhile(lambda row: _is_footnote(row.cells, data), data[::-1]))[::-1]
    n_titles = rows.index(header or data[0])
    return Layout(separator, names, header is not None, data, start, end, n_titles, n_footnotes, last_row)


def _first_lines(path: Path, n_skipped: int) -> tuple[int, int, list[bytes]]:
    """The offset and the number of the first line that is not skipped, and a sample of lines from there."""
    with open(path, "rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        for _ in itertools.islice(file, n_skipped):
            pass
        start = file.tell()
        lines: list[bytes] = []
        for line in itertools.islice(file, _SAMPLE_LINES):
            lines += line.splitlines(keepends=True)
            if len(lines) >= _FEWEST_SAMPLE_LINES and file.tell() - start > _SAMPLE_BYTES:
                break
    return start, n_skipped + 1, lines


def _rows(lines: list[bytes], separator: str, first_line: int = 1) -> list[Record]:
    """The records that are not blank, with their cells trimmed."""
    if separator == SPACES:
        lines = squeeze(b"".join(lines)).splitlines(keepends=True)
    rows = []
    with contextlib.suppress(UnclosedQuoteError):  # the sample may end inside a cell
        for record in read_records(lines, separator, first_line):
            if not record.is_blank:
                rows.append(record._replace(cells=[cell.strip() for cell in record.cells]))
    return rows


def _width(rows: list[Record]) -> tuple[int, float]:
    """The commonest number of cells in the later rows, and its share of them."""
    later = Counter(len(row.cells) for row in later_rows(rows))
    overall = Counter(len(row.cells) for row in rows)
    width = max(later, key=lambda n: (later[n], overall[n], n), default=0)
    return width, later[width] / max(later.total(), 1)


def _given_separator(given: str | None) -> str | None:
    separator = "\t" if given in ("\\t", "tab") else given
    if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise ValueError(f"--sep must be one ASCII character other than a quote, or tab, not {given!r}")
    return separator


def _choose_separator(lines: list[bytes]) -> str:
    filled = [line.strip() for line in lines if line.strip()]
    if filled and _ONE_NAME.fullmatch(filled[0]) and all(map(_ONE_NUMBER.fullmatch, filled[1:])):
        return ";"  # one column, whose commas are decimal marks
    unindented = b"".join(filled)
    tables = {mark: _rows(lines, mark) for mark in _SEPARATORS if mark.encode() in unindented}
    if usable := [mark for mark, rows in tables.items() if _width(rows)[0] > 1]:
        return max(usable, key=lambda mark: (_width(tables[mark])[1] > 0.9, _has_number(tables[mark])))
    spaced = _rows(lines, SPACES)
    width = _width(spaced)[0]
    # Under a single name, `10 kg` is one cell.
    is_one_column = spaced and len(spaced[0].cells) == 1 and width == 2 and not is_number(spaced[-1].cells[-1])
    return SPACES if width > 1 and _has_number(later_rows(spaced)) and not is_one_column else ","


def _has_number(rows: list[Record]) -> bool:
    return any(is_number(cell) for row in rows for cell in row.cells)


def _names(header: Record, data: list[Record], width: int) -> list[str]:
    names = header.cells
    if len(names) > width and (not any(names[width:]) or any(len(row.cells) == len(names) for row in data)):
        return names if any(names[width:]) else names[:width]
    if len(names) < width and not any(cell for row in data for cell in row.cells[len(names) :]):
        return names + [""] * (width - len(names))  # the rows end with a separator
    if len(names) == width - 1 and _are_row_names([row.cells[0] for row in data if len(row.cells) > 1]):
        return ["", *names]  # R gives them no heading
    if len(names) != width:
        raise ValueError(
            f"the header in line {header.line} has {len(names)} names, but the rows have {width} cells; "
            "check the separator (--sep), and that cells which hold it are in quotes"
        )
    return names


def _are_row_names(cells: list[str]) -> bool:
    if all(cell.isdecimal() for cell in cells):
        return all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells))
    return len(set(cells)) == len(cells) and not any(map(is_number, cells))


def _is_footnote(cells: list[str], data: list[Record]) -> bool:
    """Words alone on their line, which could not be a row with its other values missing."""
    if len(data[0].cells) < 2 or not cells or is_number(cells[0]) or len(cells[0]) < 3 or any(cells[1:]):
        return False
    return len(cells) == 1 or (is_number(data[0].cells[0]) and " " in cells[0])


def _find_end(path: Path, start: int, separator: str, data: list[Record]) -> tuple[int, int, list[str]]:
    """The offset of any footnotes or else of the file's end, their number, and the last row's cells."""
    end = path.stat().st_size
    with open(path, "rb") as file:
        is_cut = file.seek(max(start, end - _SAMPLE_BYTES)) > start
        lines = file.read().splitlines(keepends=True)[is_cut:]
    n_footnotes = 0
    for line in reversed(lines):
        if line.count(b'"') % 2:  # perhaps the end of a cell of several lines
            break
        cells = next((row.cells for row in _rows([line], separator)), None)
        if cells and not _is_footnote(cells, data):
            return end, n_footnotes, cells
        n_footnotes += bool(cells)
        end -= len(line)
    return end, n_footnotes, []
