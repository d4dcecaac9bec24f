"""Where the table is in a text file: its separator, any title above it, and whether it has a header."""

import csv
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL")
MISSING_NUMBER = (*MISSING, "null", "None", "na", ".", "-")
SPACES = r"\s+"
_SEPARATORS = ("\t", ";", "|", ",")  # a comma comes late, since it may be a decimal mark
_NUMBER = re.compile(r"[-+−(]?[$€£]?[-+]?(\d[\d,.' \xa0\u202f]*|[.,]\d+|inf)([eE][-+]?\d+)?\s?[%€)]?", re.IGNORECASE)
_LINES_READ = 300

Row = tuple[int, list[str]]  # the count of records above it, and its cells


@dataclass
class Layout:
    separator: str
    skipped: int  # records above the first row of data
    names: list[str]  # "" where the header has none
    has_header: bool
    is_text: list[bool]
    n_titles: int
    has_spaces: bool  # in the first rows of data


def _rows(lines: list[str], separator: str) -> list[Row]:
    if separator == SPACES:
        lines, separator = [line.replace("\t", " ").strip() + "\n" for line in lines], " "
    try:
        records = enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        return [
            (at, [cell.strip() for cell in cells])
            for at, cells in records
            if any(cell.strip(" \t,;") for cell in cells)
        ]
    except csv.Error as error:
        raise ValueError(f"the file is not a table of text: {error}") from None


def _width(rows: list[Row]) -> tuple[int, float]:
    """The commonest number of cells in the later rows, and its share of them."""
    later = rows[min(len(rows) // 2, 20) :]
    width, count = Counter(len(cells) for _, cells in later).most_common(1)[0] if later else (0, 0)
    return width, count / max(len(later), 1)


def _choose_separator(lines: list[str]) -> str:
    tables = {mark: _rows(lines, mark) for mark in _SEPARATORS if any(mark in line for line in lines)}
    if usable := [mark for mark, rows in tables.items() if _width(rows)[0] > 1]:
        return max(usable, key=lambda mark: (_width(tables[mark])[1] > 0.9, _has_number(tables[mark])))
    spaced = _rows(lines, SPACES)
    return SPACES if _width(spaced)[0] > 1 and _has_number(spaced[-1:]) else ","


def _has_number(rows: list[Row]) -> bool:
    return any(_is_number(cell) for _, cells in rows for cell in cells)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _numeric_columns(rows: list[Row], width: int) -> list[bool]:
    columns = zip(*(cells for _, cells in rows[min(len(rows) // 2, 20) :] if len(cells) == width))
    present = ([cell for cell in column if cell not in MISSING_NUMBER] for column in columns)
    return [bool(cells) and 2 * sum(map(_is_number, cells)) > len(cells) for cells in present]


def _first_data_row(rows: list[Row], numeric: list[bool], wanted: list[str]) -> int:
    """The position in `rows` of the first that is not a title or a header."""
    width = len(numeric)
    for at, (line, cells) in enumerate(rows):
        if sum(map(bool, cells)) < 2 and width > 1 and not any(map(_is_number, cells)):
            continue
        if not any(numeric):  # only text: names do not come up again as values
            return at + (
                not any(cell == later[j] for _, later in rows[at + 1 :] for j, cell in enumerate(cells[: len(later)]))
            )
        own = [cell for cell, is_numeric in zip(cells, numeric) if is_numeric and cell not in MISSING_NUMBER]
        words, numbers = [cell for cell in own if not _is_number(cell)], [cell for cell in own if _is_number(cell)]
        named = [cell for cell in cells if cell]
        is_counting = len(named) > 2 and named == [str(j) for j in range(len(named))]
        if at == 0 and (
            is_counting or any(name in cells and not 0 < int(name) <= width for name in wanted if name.isdigit())
        ):
            return 1
        if not words and (len(cells) == width or not any(cell and not _is_number(cell) for cell in cells)):
            return at
        if words and numbers and len(cells) == width:
            if (
                at
                and not any(map(_is_number, rows[at - 1][1]))
                and sum(map(bool, rows[at - 1][1])) >= max(width - 1, 2)
                and len(numbers) >= len(words)
            ):
                return at  # a bad cell in the first row under a header
            if not all(re.fullmatch(r"\d{4}", number) for number in numbers) and len(numbers) >= len(words):
                raise ValueError(
                    f"line {line + 1} could be a header or data, having {words[0]!r} beside numbers; "
                    "pass --header or --no-header"
                )
    return len(rows)


def find_layout(path: str, flags: Any, wanted: list[str]) -> Layout:
    """`wanted` are the columns that the command names."""
    try:
        with open(path, encoding=flags.encoding, newline="") as file:
            lines = list(itertools.islice(file, _LINES_READ + (flags.skip_rows or 0)))
    except LookupError:
        raise ValueError(f"--encoding {flags.encoding} is unknown; try cp1252 or utf-16") from None
    if any("\0" in line for line in lines):
        raise UnicodeError
    separator = {"\\t": "\t", "tab": "\t", " ": SPACES}.get(flags.sep, flags.sep) or _choose_separator(
        lines[flags.skip_rows or 0 :]
    )
    if len(separator) > 1 and separator != SPACES:
        raise ValueError(f"--sep must be one character, not {separator!r}")
    rows = [row for row in _rows(lines, separator) if row[0] >= (flags.skip_rows or 0)]
    if not rows:
        raise ValueError(f"{path} has no rows")
    width = _width(rows)[0]
    numeric = _numeric_columns(rows, width)
    if flags.header is None:
        first = _first_data_row(rows, numeric, wanted)
        has_header = first > 0 and (sum(map(bool, rows[first - 1][1])) > 1 or width == 1 or rows[first - 1][1][0] == "")
    else:
        has_header = flags.header
        first = has_header + next(
            (
                at
                for at, (_, cells) in enumerate(rows)
                if flags.skip_rows is not None or sum(map(bool, cells)) >= min(2, width)
            ),
            0,
        )
    if first >= len(rows):
        raise ValueError(f"{path} has no rows of data")
    if has_header and first > 1 and width > 2 and len(rows[first - 2][1]) == width and all(rows[first - 2][1]):
        raise ValueError(
            f"lines {rows[first - 2][0] + 1} and {rows[first - 1][0] + 1} both look like a header; "
            "delete one, or pass --skip-rows"
        )
    names = _names(rows[first - 1], rows[first:], width) if has_header else [f"col{j + 1}" for j in range(width)]
    if len(rows[first][1]) > len(names) and any(rows[first][1][len(names) :]):
        raise ValueError(
            f"line {rows[first][0] + 1} has {len(rows[first][1])} cells, but the table has {len(names)} columns"
        )
    is_text = [
        not (j < width and numeric[j])
        and any(
            cell not in MISSING_NUMBER and cell.lower() not in ("true", "false")
            for _, cells in rows[first:]
            for cell in cells[j : j + 1]
        )
        for j in range(len(names))
    ]
    has_spaces = any(" " in line for line in lines[rows[first][0] :])
    return Layout(separator, rows[first][0], names, has_header, is_text, first - has_header, has_spaces)


def _names(header: Row, data: list[Row], width: int) -> list[str]:
    names = header[1]
    if len(names) == width - 1:
        if not any(cells[-1] for _, cells in data if len(cells) == width):  # the rows end with a separator
            return [*names, ""]
        labels = [cells[0] for _, cells in data]
        is_counted = all(label.isdigit() for label in labels) and all(
            int(b) == int(a) + 1 for a, b in itertools.pairwise(labels)
        )
        if is_counted or (
            len(set(labels)) == len(labels) and not any(map(_is_number, labels))
        ):  # R gives row names no heading
            return ["", *names]
    if len(names) < width or any(names[width:]):
        raise ValueError(
            f"the header in line {header[0] + 1} has {len(names)} names, but the rows have {width} cells; "
            "check the separator (--sep) and the decimal mark (--decimal)"
        )
    return names
