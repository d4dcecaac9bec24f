"""Columns of text as levels: which spellings are one level, and which text is no set of levels at all."""

import enum
import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from .files.notation import MISSING_TEXT
from .files.table import LINE, Table
from .messages import note, quoted
lazy from ..data.levels import natural_order

_CODE = re.compile(r"[A-Z]{2}|EMEA|APAC|LATAM")  # the company that NA keeps as North America or Namibia
_NUMBER = r"[-+−]?(?:\d+(?:[.,' ]\d+)*|[.,]\d+)(?:[eE][-+]?\d+)?"
_QUANTITY = (
    rf"^\(?[-+−]?(?<currency>(?:[A-Z]{{1,2}})?\p{{Sc}}|USD|EUR|GBP|CHF)? ?(?<number>{_NUMBER})"
    r"(?<unit> ?[%‰\p{Sc}]| ?[\p{L}°][\p{L}°/²³. ]{1,15}[23]?| \p{L}|[gklmshKLM°])?\)?$"
)
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}"
    r"|[A-Z][a-z]{2,8} \d\d?, \d{4}|\d{4} (Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)"
    r"|\d\d?:\d\d(:[\d.]+)?)([T ].*)?$"
)
_ROWS_TO_JUDGE_IDS = 1_000_000  # counting on would fill the memory


def tidy(cell: str) -> str:
    """Without the differences that cannot be seen."""
    return " ".join(unicodedata.normalize("NFC", cell).strip("\0\u200b\ufeff").split())


def _differ_in_style(spellings: Iterable[str]) -> bool:
    """Whether these are just a word's lower, UPPER and Title case. `AA` and `Aa` may well be different things."""
    return all(
        sum(map(str.isalpha, text)) >= 3 and text in (text.lower(), text.upper(), text.title(), text.capitalize())
        for text in spellings
    )


class Text(enum.Enum):
    """What a column of text is taken to hold."""

    LABELS = enum.auto()  # if it looks so; styles of letter case are one level
    KEYS = enum.auto()  # the same, however it looks: ids and dates are welcome
    EXACT = enum.auto()  # a level for each spelling, NA included


@dataclass
class Levels:
    """A column's levels, and the one that each cell stands for. Cells that it lacks are missing."""

    of_cell: dict[str, str]
    is_natural: bool = False  # in the order that the library gives a feature's levels: a2 before a10

    @functools.cached_property
    def _type(self) -> pl.Enum:
        levels = sorted(set(self.of_cell.values()))
        return pl.Enum([levels[k] for k in natural_order(levels)] if self.is_natural else levels)

    def encode(self, column: pl.Series) -> pl.Series:
        if all(cell == level for cell, level in self.of_cell.items()):
            return column.cast(self._type, strict=False)
        return column.replace_strict(self.of_cell, default=None, return_dtype=self._type)


def _count_cells(chunk: pl.DataFrame, name: str) -> pl.DataFrame:
    cells = pl.DataFrame({"cell": chunk[name], "line": chunk[LINE]}).drop_nulls()
    return cells.group_by("cell").agg(pl.len().cast(pl.Int64).alias("count"), pl.min("line"))


def _n_rows(counts: pl.DataFrame) -> int:
    return int(counts["count"].sum())


def learn_levels(table: Table, chunks: Iterable[pl.DataFrame], columns: dict[str, Text]) -> dict[str, dict[str, str]]:
    """For each column, the level of each cell that is not missing."""
    counts: dict[str, pl.DataFrame] = {}
    for chunk in chunks if columns else ():
        for name, text in columns.items():
            found = _count_cells(chunk, name)
            if name in counts:
                found = pl.concat([counts[name], found]).group_by("cell").agg(pl.sum("count"), pl.min("line"))
            if text is Text.LABELS and _n_rows(found) > _ROWS_TO_JUDGE_IDS:
                _refuse_ids(name, found)
            counts[name] = found
    return {name: _levels(table, name, counts[name], text) for name, text in columns.items()}


def _levels(table: Table, name: str, counts: pl.DataFrame, text: Text) -> dict[str, str]:
    counts = counts.sort("count", "line", descending=[True, False])
    counts = counts.with_columns(level=pl.Series(map(tidy, counts["cell"]), dtype=pl.String))
    marks = table.missing_marks(("",) if text is Text.EXACT else MISSING_TEXT)
    present = counts.filter(~pl.col("level").is_in(marks))
    of_cell = dict(zip(present["cell"], present["level"]))
    if text is Text.LABELS and len(present):
        _refuse_other_values(table, name, present)
        _refuse_ids(name, present)
    if text is not Text.EXACT:
        if table.notation.na is None and "NA" in marks:
            _refuse_code_as_missing(table, name, counts, set(present["level"]))
        commonest = _merge_cases(table, name, present)
        of_cell = {cell: commonest[level.casefold()] for cell, level in of_cell.items()}
    if len(set(of_cell.values())) < len(of_cell):
        _note_spellings(name, of_cell)
    return of_cell


def _merge_cases(table: Table, name: str, counts: pl.DataFrame) -> dict[str, str]:
    """The commonest spelling of each level, by its folded case."""
    lines: dict[str, dict[str, int]] = defaultdict(dict)
    for level, line in zip(counts["level"], counts["line"]):
        lines[level.casefold()].setdefault(level, line)
    for spellings in lines.values():
        if len(spellings) > 1 and not _differ_in_style(spellings):
            usual, other, *_ = spellings
            raise _case_error(table, name, spellings[other], other, usual)
    return {key: next(iter(spellings)) for key, spellings in lines.items()}


def _case_error(table: Table, name: str, line: int, cell: str, usual: str) -> ValueError:
    return ValueError(
        f"{table.place(line)}: column {name!r} has {quoted(cell)}, which differs from {quoted(usual)} only in case; "
        "spell them alike, or name the column in --categories to keep them apart"
    )


def _note_spellings(name: str, of_cell: dict[str, str]) -> None:
    changed = [f"{quoted(cell)} as {quoted(level)}" for cell, level in of_cell.items() if cell != level]
    more = f", and {len(changed) - 3:,} more like them" if len(changed) > 3 else ""
    note(f"in column {name!r}, read {', '.join(changed[:3])}{more}")


def _refuse_other_values(table: Table, name: str, counts: pl.DataFrame) -> None:
    """Dates and amounts make poor levels, and the fit would not show it."""
    parts = counts.with_columns(pl.col("level").str.extract_groups(_QUANTITY).struct.unnest())
    unit = pl.col("unit").str.strip_chars()
    # `1 High` and `2 Low` share no unit, and `4th` and `5th` are ranks.
    is_shared = (pl.col("number").n_unique().over(unit) > 1) & ~unit.is_in(["st", "nd", "rd", "th"])
    is_amount = pl.col("currency").is_not_null() | unit.str.contains(r"[%\p{Sc}]") | is_shared
    is_bare = pl.col("number").is_not_null() & unit.is_null() & pl.col("currency").is_null()
    for condition, fault in (
        (pl.col("level").str.contains(_DATE), "a date or a time; turn it into a number, use --exclude"),
        (is_amount | is_bare, "an amount as text; write plain numbers in one unit"),
    ):
        matches = parts.filter(condition)
        is_most = 2 * _n_rows(matches) > _n_rows(counts)
        if not (is_most or len(matches) > max(10, 0.8 * len(counts))):
            continue
        if 2 * _n_rows(parts.filter(is_bare)) > _n_rows(matches) and len(odd := parts.filter(~is_bare)):
            matches = odd
            fault = "which is not a number, as most of its cells are; correct it, list it in --na"
        first = matches.sort("line").row(0, named=True)
        raise ValueError(
            f"{table.place(first['line'])}: column {name!r} has {quoted(first['level'])}, {fault}, "
            "or name the column in --categories if it holds labels"
        )


def _refuse_ids(name: str, counts: pl.DataFrame) -> None:
    n_levels = len(counts)
    n_rows = _n_rows(counts)
    if (n_levels >= 20 and n_levels > 0.5 * n_rows) or n_levels >= max(0.9 * n_rows, 6):
        raise ValueError(
            f"column {name!r} is text with {n_levels:,} distinct values in {n_rows:,} rows, like a name or an id; "
            "leave it out with --exclude, or name it in --categories to encode it anyway"
        )


def _refuse_code_as_missing(table: Table, name: str, counts: pl.DataFrame, levels: set[str]) -> None:
    lines = counts.filter(pl.col("level") == "NA")["line"]
    codes = sorted(filter(_CODE.fullmatch, levels))
    if len(lines) and 2 * len(codes) > len(levels):
        raise ValueError(
            f"{table.place(lines.sort()[0])}: column {name!r} has 'NA' beside codes such as {codes[0]!r}; "
            "pass --na NA if it is a missing value, or name the column in --categories if it is a level"
        )


class LevelMatcher:
    """Reads new cells as a model's levels, by the rules under which those were learnt."""

    def __init__(self, table: Table, name: str, known: list[str], is_exact: bool) -> None:
        self._table = table
        self._name = name
        self._is_exact = is_exact
        self._marks = table.missing_marks(("",) if is_exact else MISSING_TEXT)
        self._known = {tidy(level): level for level in known} | {level: level for level in known}
        self._by_case: dict[str, list[str]] = defaultdict(list)
        for level in known:
            self._by_case[tidy(level).casefold()].append(level)
        self._has_noted = False

    def encode(self, chunk: pl.DataFrame) -> pl.Series:
        counts = _count_cells(chunk, self._name).sort("line")
        matches = {cell: self._match(cell, line) for cell, line in zip(counts["cell"], counts["line"])}
        of_cell = {cell: level for cell, level in matches.items() if level is not None}
        if not self._has_noted and any(cell.lstrip() != level for cell, level in of_cell.items()):
            _note_spellings(self._name, of_cell)
            self._has_noted = True
        return Levels(of_cell).encode(chunk[self._name])

    def _match(self, cell: str, line: int) -> str | None:
        """A known level, or the cell as an unseen one; None if it is missing."""
        text = tidy(cell)
        as_code = re.sub(r"^(-?\d+)\.0+$", r"\1", text)  # a column of codes with gaps is often saved as floats
        for spelling in cell, text, as_code:
            if spelling in self._known:
                return self._known[spelling]
        if text in self._marks:
            return None
        similar = self._by_case.get(text.casefold(), [])
        if self._is_exact or len(similar) != 1:
            return text
        if not _differ_in_style([text, tidy(similar[0])]):
            raise _case_error(self._table, self._name, line, text, similar[0])
        return similar[0]
