"""What every kind of file offers: named columns, and rows that know their place in the file."""

import abc
import enum
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl
lazy from tqdm import tqdm

from .header import is_number
from .notation import MISSING_NUMBER, Notation
lazy from ...limits import memory_limit

LINE = "\0line"  # the column of each row's place in the file; no name that a header can give
_CHUNK_CELLS = 2_000_000
_CELLS_JUDGED = 30  # to tell a column's kind. A wrong guess ends in an error at a cell, never in a wrong value
_POLARS_PATTERN = re.compile(r"^(\*|\^.*\$)$")  # would select other columns, so such a name is put in brackets
_TRUTH = {"true": True, "false": False}


class Kind(enum.Enum):
    NUMBER = enum.auto()
    BOOLEAN = enum.auto()
    TEXT = enum.auto()
    EMPTY = enum.auto()


def verbatim(name: str) -> str:
    """The name under which `Table.chunks` gives a column's cells as they were written."""
    return f"\0verbatim {name}"


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Table(abc.ABC):
    """A file's rows, in chunks if it is large. Subclasses read the cells; this makes values of them."""

    sample: pl.DataFrame  # the first rows
    row_word = "row"  # what messages call a place in the file
    row_labels: Sequence[str] = ()  # columns that the file itself marks as no data
    declared_categories: Sequence[str] = ()

    def __init__(self, name: str, headings: list[str], has_header: bool, n_bytes: int, notation: Notation) -> None:
        self.name = name
        self.has_header = has_header
        self.notation = notation
        self.names = [_POLARS_PATTERN.sub(r"[\g<0>]", heading) or f"col{j}" for j, heading in enumerate(headings, 1)]
        self.unnamed = [name for name, heading in zip(self.names, headings) if not heading]
        self.chunk_rows: int | None = None
        self.progress: bool | None = None
        self._n_passes = 0
        self._sampled_kinds: dict[str, Kind] = {}
        self._n_bytes = n_bytes
        self.stream_past(memory_limit() / 16)
        if len(set(self.names)) < len(self.names):
            raise ValueError(f"{name} has more than one column named {Counter(self.names).most_common(1)[0][0]!r}")

    def stream_past(self, n_bytes: float) -> None:
        if self._n_bytes > n_bytes and self.chunk_rows is None:
            self.chunk_rows = max(100, _CHUNK_CELLS // len(self.names))

    @abc.abstractmethod
    def _blocks(self, names: list[str], numbers: list[str]) -> Iterator[tuple[pl.DataFrame, float]]:
        """`LINE` and these columns, with the share of the file read so far. `numbers` may be parsed already."""

    def refuse_totals(self, categories: list[str]) -> None:  # noqa: B027
        """Raise if the last row is a spreadsheet's row of sums. In `categories`, `Total` is a level like any other."""

    def missing_marks(self, defaults: tuple[str, ...]) -> tuple[str, ...]:
        """The text that stands for a missing label."""
        return self.notation.missing(defaults)

    def place(self, line: int) -> str:
        return f"{self.row_word} {line}"

    def find(self, wanted: str, by_position: bool = True) -> str:
        """The column with this name, in any letter case, or at this position from 1."""
        if wanted in self.names:
            return wanted
        matches = [name for name in self.names if folded(name) == folded(wanted)]
        if len(matches) > 1:
            raise ValueError(f"{wanted!r} could mean the column {matches[0]!r} or {matches[1]!r}; match its case")
        if matches:
            return matches[0]
        if by_position and wanted.isdecimal() and 0 < int(wanted) <= len(self.names):
            return self.names[int(wanted) - 1]
        raise ValueError(f"{self.name} has no column {wanted!r}; it has {', '.join(map(repr, self.names[:30]))}")

    def sampled_kind(self, name: str) -> Kind:
        """What most of the column's first cells hold."""
        if name not in self._sampled_kinds:
            self._sampled_kinds[name] = self._kind_of(self.sample[name])
        return self._sampled_kinds[name]

    def kinds(self, names: list[str]) -> dict[str, Kind]:
        """As `sampled_kind`, but reading on for the columns that begin with missing values."""
        kinds = {name: self.sampled_kind(name) for name in names}
        unknown = [name for name in names if kinds[name] is Kind.EMPTY]
        for block, _ in self._blocks(unknown, []) if unknown else ():
            kinds |= {name: self._kind_of(block[name]) for name in unknown if kinds[name] is Kind.EMPTY}
            if Kind.EMPTY not in kinds.values():
                break
        return kinds

    def _kind_of(self, column: pl.Series) -> Kind:
        marks = self.notation.missing(MISSING_NUMBER)
        cells = (cell.strip() for cell in column.to_list() if cell)
        present = list(itertools.islice((cell for cell in cells if cell not in marks), _CELLS_JUDGED))
        if not present:
            return Kind.EMPTY
        if 2 * sum(map(is_number, present)) > len(present):
            return Kind.NUMBER
        return Kind.BOOLEAN if all(cell.lower() in _TRUTH for cell in present) else Kind.TEXT

    def chunks(self, kinds: dict[str, Kind], copied: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
        """`LINE`, these columns as values of their kinds, and the `copied` ones under their `verbatim` names.

        A file that is not streamed is one chunk.
        """
        names = list(dict.fromkeys([*kinds, *copied]))
        numbers = [name for name, kind in kinds.items() if kind is Kind.NUMBER and name not in copied]
        blocks = self._blocks(names, numbers)
        if self.chunk_rows is None:
            yield pl.concat([self._values(block, kinds, copied) for block, _ in blocks], rechunk=True)
            return
        self._n_passes += 1
        with self._progress_bar() as bar:
            for block, share in blocks:
                yield from self._values(block, kinds, copied).iter_slices(self.chunk_rows)
                bar.update(share - bar.n)

    def _progress_bar(self) -> tqdm:
        """Unasked, it shows only on a terminal and once a pass proves slow."""
        return tqdm(
            desc=f"pass {self._n_passes}",
            total=1.0,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            leave=False,
            disable=None if self.progress is None else not self.progress,
            delay=0 if self.progress else 0.5,
        )

    def _values(self, block: pl.DataFrame, kinds: dict[str, Kind], copied: Sequence[str]) -> pl.DataFrame:
        lines = block[LINE]
        columns = {name: block[name] for name in kinds}
        numbers = [columns[name] for name, kind in kinds.items() if kind is Kind.NUMBER]
        self.notation.learn_decimal([column for column in numbers if column.dtype == pl.String])
        for name, kind in kinds.items():
            if kind is Kind.NUMBER:
                columns[name] = self.notation.numbers(columns[name], lambda at: self.place(lines[at]))
            elif kind is Kind.BOOLEAN:
                columns[name] = self._booleans(columns[name], lines)
            else:
                columns[name] = self._text(columns[name])
        return pl.DataFrame({LINE: lines, **columns, **{verbatim(name): block[name] for name in copied}})

    def _text(self, column: pl.Series) -> pl.Series:
        return column

    def _booleans(self, column: pl.Series, lines: pl.Series) -> pl.Series:
        if column.dtype == pl.Boolean:
            return column
        cells = column.str.strip_chars()
        values = cells.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
        for at in (values.is_null() & ~cells.is_in(self.notation.missing(MISSING_NUMBER))).arg_true().head(1):
            raise ValueError(
                f"{self.place(lines[at])}: column {column.name!r} has {cells[at]!r} among true and false; "
                "correct it, list it in --na, or name the column in --categories"
            )
        return values
