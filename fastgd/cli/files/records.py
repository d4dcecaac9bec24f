"""Lines of text as records of cells, by Python's forgiving reader. It takes what polars will not."""

import csv
from collections.abc import Iterable, Iterator
from typing import NamedTuple

lazy import polars as pl

SPACES = " "  # as a separator: any run of spaces and tabs


class Record(NamedTuple):
    line: int  # from 1
    n_lines: int  # a quoted cell may hold line breaks
    cells: list[str]

    @property
    def is_blank(self) -> bool:
        return not any(cell.strip(" \t\xa0,;\x1a") for cell in self.cells)


def squeeze(text: bytes) -> bytes:
    """Columns that spaces align, with one space between cells."""
    lines = pl.Series([text.decode()]).str.replace_all(r"[ \t]{2,}|\t", " ")
    return lines.str.replace_all(r"(?mR)^ | $", "").item().encode()


def read_records(lines: Iterable[bytes], separator: str, first_line: int = 1) -> Iterator[Record]:
    """Takes from `lines` no more than the records that are asked for need."""
    taken: list[str] = []

    def take() -> Iterator[str]:
        for raw in lines:
            taken.append(raw.decode())
            yield taken[-1]
        taken.append("")  # reached within a record only if its quote is never closed

    line = first_line
    try:
        for cells in csv.reader(take(), delimiter=separator, skipinitialspace=True):
            if len(taken) > 1:  # a stray quote would swallow rows in silence
                list(csv.reader(taken, delimiter=separator, skipinitialspace=True, strict=True))
            yield Record(line, len(taken), cells)
            line += len(taken)
            taken.clear()
    except csv.Error as error:
        raise UnclosedQuoteError(f"line {line} has a quote that is not closed, or is not text ({error})") from None


class UnclosedQuoteError(ValueError):
    """A record does not end where it should."""
