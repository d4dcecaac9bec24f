"""Which of a file's first rows are titles, which is the header, and where the data starts."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass

from ..messages import quoted
from .records import Record

_NUMBER = re.compile(
    r"[-+−(]?[$€£]?[-+]?(\d[\d,.．'’ \xa0\u202f]*|[.,]\d+|inf(inity)?)([eE][-+]?\d+)?\s?[%€)]?", re.IGNORECASE
)
_YEAR = re.compile(r"(1[89]|2[01])\d\d")


def is_number(cell: str) -> bool:
    """Whether it looks like one, in any notation."""
    return bool(_NUMBER.fullmatch(cell))


def later_rows(rows: list[Record]) -> list[Record]:
    """Those that are surely below any titles and header."""
    return rows[min(len(rows) // 2, 50) :]


def _n_filled(row: Record) -> int:
    return sum(map(bool, row.cells))


def _doubt(row: Record, reason: str) -> ValueError:
    return ValueError(f"line {row.line} could be a header or data, having {reason}; pass --header or --no-header")


@dataclass
class HeaderSearch:
    """A header has words above columns of numbers. Where that does not settle it, the user is asked."""

    rows: list[Record]  # none is blank, and cells are trimmed
    width: int
    missing: Collection[str]
    wanted: Collection[str]  # the names that the command or the model asks for

    def __post_init__(self) -> None:
        whole_rows = (row.cells for row in later_rows(self.rows) if len(row.cells) >= self.width)
        self._columns = [[cell for cell in column if cell not in self.missing] for column in zip(*whole_rows)]
        self._numeric = [j for j, cells in enumerate(self._columns) if 2 * sum(map(is_number, cells)) > len(cells)]

    def find(self, has_header: bool | None) -> tuple[Record | None, list[Record]]:
        """The header if there is one, and the rows of data."""
        rows = list(itertools.dropwhile(self._is_title, self.rows)) or self.rows
        if has_header is False:
            return None, rows
        header = self._heading(rows)
        if header is None:
            if not (has_header or self._is_header_without_words(rows)):
                return None, rows
            header = rows[0]
        elif not has_header:
            self._refuse_doubtful(header)
        data = rows[rows.index(header) + 1 :]
        if data and len(self._words(data[0])) > 1 and not self._numbers(data[0]):
            raise ValueError(
                f"lines {header.line} and {data[0].line} both look like a header ({quoted(self._words(data[0])[0])}); "
                f"delete one, or pass --skip-rows {data[0].line - 1} to take the names from the second"
            )
        return header, data

    def _heading(self, rows: list[Record]) -> Record | None:
        """The fullest row of words above the data. Any others are details of the export, or names of groups."""
        n_above = next((at for at, row in enumerate(rows) if self._is_data(row)), 1)
        headings = [row for row in rows[:n_above] if self._words(row)]
        if headings:
            headings += filter(self._has_several_years, rows[n_above : n_above + 1])
        return max(headings, key=lambda row: (self._n_names(row), self._follows_gap(row)), default=None)

    def _n_names(self, row: Record) -> int:
        n_values = 0 if self._has_years_as_names(row) else len(self._numbers(row))
        has_unnamed_index = not row.cells[0]
        return _n_filled(row) - n_values + has_unnamed_index

    def _in_numeric_columns(self, row: Record) -> dict[int, str]:
        return {j: row.cells[j] for j in self._numeric if j < len(row.cells) and row.cells[j] not in self.missing}

    def _numbers(self, row: Record) -> list[str]:
        return [cell for cell in self._in_numeric_columns(row).values() if is_number(cell)]

    def _words(self, row: Record) -> list[str]:
        """Those that stand where numbers should."""
        words = [cell for cell in self._in_numeric_columns(row).values() if not is_number(cell)]
        if len(row.cells) == self.width - 1 and not any(map(is_number, row.cells)) and self._numeric:
            return words or row.cells  # R's header has no cell above the row names
        return words

    def _is_title(self, row: Record) -> bool:
        if self.width == 1 or _n_filled(row) > 1:
            return len(row.cells) < self.width - 1 and not all(map(is_number, filter(None, row.cells)))
        if self.width == 2 and not row.cells[0]:
            return False  # one name, beside unnamed row labels
        return not (self._numbers(row) and len(row.cells) > 1) and not self._is_wanted(row)

    def _is_data(self, row: Record) -> bool:
        return 2 * len(self._numbers(row)) > len(self._numeric) and not self._words(row)

    def _follows_gap(self, row: Record) -> bool:
        at = self.rows.index(row)
        return at > 0 and self.rows[at - 1].line + self.rows[at - 1].n_lines < row.line

    def _is_wanted(self, row: Record) -> bool:
        """Whether it holds a name that was asked for, other than a column's position."""
        names = {name.casefold() for name in self.wanted if not (name.isdigit() and int(name) <= self.width)}
        return any(cell.casefold() in names for cell in row.cells)

    def _has_years_as_names(self, row: Record) -> bool:
        """Whether all its numbers are different years, above columns that hold nothing like them."""
        numbers = {j: cell for j, cell in self._in_numeric_columns(row).items() if is_number(cell)}
        return len(set(numbers.values())) == len(numbers) > 0 and all(
            _YEAR.fullmatch(cell) and 2 * sum(map(bool, map(_YEAR.fullmatch, self._columns[j]))) < len(self._columns[j])
            for j, cell in numbers.items()
        )

    def _refuse_doubtful(self, header: Record) -> None:
        words = self._words(header)
        if len(self._numbers(header)) >= len(words) and not (
            self._is_wanted(header) or self._has_years_as_names(header)
        ):
            raise _doubt(header, f"{quoted(words[0])} beside numbers")

    def _has_several_years(self, row: Record) -> bool:
        return len(self._numbers(row)) > 1 and self._has_years_as_names(row)

    def _is_header_without_words(self, rows: list[Record]) -> bool:
        first, *others = rows
        named = [cell for cell in first.cells if cell]
        if self._is_wanted(first) or (len(named) > 2 and named == [str(j) for j in range(len(named))]):
            return True  # pandas numbers the columns that have no names
        if not self._numeric:  # names do not come up again as values
            return not any(name == cell for row in others for name, cell in zip(first.cells, row.cells) if name)
        numbers = self._numbers(first)
        has_label = 0 not in self._numeric
        if has_label and self._has_several_years(first):
            return True
        if not numbers and len(named) == self.width and not set(named) <= set(self.missing):
            raise _doubt(first, "no number")
        if others and (self._has_several_years(first) or (has_label and self._has_labelled_scale(first, others))):
            raise _doubt(first, f"{quoted(numbers[0])} where a name could be")
        return False

    def _has_labelled_scale(self, first: Record, others: list[Record]) -> bool:
        """As in `country,2019` or `dose,10,20,30`: a label that is not met again, then years or a rising scale."""
        if any(row.cells[0] == first.cells[0] for row in others):
            return False
        if self._has_years_as_names(first) or self._counts_years(first):
            return True
        return self._rises(first) and 2 * sum(map(self._rises, others)) < len(others)

    def _rises(self, row: Record) -> bool:
        """Whether its numbers are three or more whole ones, in equal steps."""
        numbers = self._numbers(row)
        if len(numbers) < 3 or not all(cell.isdecimal() for cell in numbers):
            return False
        steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers)}
        return len(steps) == 1 and min(steps) > 0

    def _counts_years(self, row: Record) -> bool:
        numbers = self._numbers(row)
        are_years = len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers))
        return are_years and all(abs(int(b) - int(a)) == 1 for a, b in itertools.pairwise(numbers))
