"""How a file writes numbers and missing values."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from ..messages import note, quoted

MISSING_TEXT = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>", "NULL")
MISSING_NUMBER = (*MISSING_TEXT, "null", "None", "na", ".", "-")
_OTHER_MARK = {".": ",", ",": "."}
_LOOKALIKES = {"−": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "\x1a": ""} | dict(
    zip("０１２３４５６７８９．－", "0123456789.-")
)

Place = Callable[[int], str]  # from a position in a column to words such as "line 12"


def _grouped(decimal: str, thousands: str) -> str:
    """The pattern of a number whose digits come in threes, or in the Indian way: 12,34,567."""
    mark = f"[{re.escape(thousands)}]"
    whole = rf"[1-9]\d{{0,2}}({mark}\d{{3}})+|[1-9]\d?({mark}\d\d)+{mark}\d{{3}}"
    return rf"^[-+]?({whole})({re.escape(decimal)}\d*)?$"


def _could_have_decimal(cells: pl.Series, decimal: str) -> pl.Series:
    plain = rf"^[-+]?(\d+[{decimal}]\d*|[{decimal}]\d+)([eE][-+]?\d+)?$"
    return cells.str.contains(f"{plain}|{_grouped(decimal, _OTHER_MARK[decimal] + " '")}")


def _tidy(cells: pl.Series) -> pl.Series:
    return cells.str.replace_many(_LOOKALIKES).str.strip_chars()


@dataclass
class Notation:
    """The marks that flags give, completed by what the file's cells prove. Nothing is guessed from `1.200` alone."""

    decimal: str | None = None
    thousands: str | None = None
    na: list[str] | None = None  # in place of the defaults
    remembered: Mapping[str, Any] = field(default_factory=dict)  # from the file that a model was fitted to
    points_may_group: bool = False  # semicolon files come from places that write 1.200 for twelve hundred

    def __post_init__(self) -> None:
        for flag, mark in ("--decimal", self.decimal), ("--thousands", self.thousands):
            if mark is not None and not re.fullmatch(r"[^\d+\-eE]", mark):
                raise ValueError(f"{flag} must be one mark, such as . or a comma, not {mark!r}")
        if self.thousands is not None:
            self.thousands = _LOOKALIKES.get(self.thousands, self.thousands)
            self.decimal = self.decimal or _OTHER_MARK.get(self.thousands)
            if self.decimal == self.thousands:
                raise ValueError(f"--decimal and --thousands cannot both be {self.decimal!r}")
        na = self.remembered.get("na") if self.na is None else self.na
        self.na = None if na is None else [mark.strip() for mark in na]

    def to_remember(self) -> dict[str, Any]:
        return {"decimal": self.decimal, "thousands": self.thousands, "na": self.na}

    def missing(self, defaults: tuple[str, ...]) -> tuple[str, ...]:
        """The cells that stand for a missing value. An empty one always does."""
        return defaults if self.na is None else ("", *self.na)

    def learn_decimal(self, columns: list[pl.Series]) -> None:
        """Settle the decimal mark, if these columns of numbers as text can."""
        if self.decimal is not None or not columns:
            return
        cells = pl.concat(columns)
        cells = _tidy(cells.filter(cells.str.contains("[.,．]")))
        as_point = _could_have_decimal(cells, ".")
        as_comma = _could_have_decimal(cells, ",")
        point_proofs = cells.filter(as_point & ~as_comma)
        comma_proofs = cells.filter(as_comma & ~as_point)
        if len(comma_proofs) > len(point_proofs):
            self.decimal = ","
            if self.remembered.get("decimal") != ",":
                note(f"read {quoted(comma_proofs[0])} and the like with a decimal comma")
        elif len(point_proofs):
            self.decimal = "."
        elif len(doubtful := cells.filter(as_point)):
            self.decimal = self._usual_decimal({mark for mark in ".," if doubtful.str.contains_any([mark]).any()})

    def _usual_decimal(self, marks: set[str]) -> str | None:
        """For a file in which each of these marks has three digits after it."""
        if marks <= {self.remembered.get("decimal"), self.remembered.get("thousands")}:
            return self.remembered.get("decimal")
        is_foreign = self.points_may_group or self.remembered.get("decimal") == ","
        return "." if marks == {"."} and not is_foreign else None

    def numbers(self, column: pl.Series, place: Place) -> pl.Series:
        """A column as floats, null where they are missing. Raises at the first cell that is no number."""
        if column.dtype == pl.String:
            column = self._parse(column, place)
        elif not column.dtype.is_float():
            column = column.cast(pl.Float64)
        if self.na:  # -999 stands for -999.0 too
            codes = self._cast(pl.Series(self.na)).drop_nulls().cast(column.dtype)
            column = column.set(column.is_in(codes.implode()).fill_null(False), None)
        return column

    def _parse(self, column: pl.Series, place: Place) -> pl.Series:
        cells = _tidy(column)
        cells = cells.set(cells.is_in(self.missing(MISSING_NUMBER)).fill_null(False), None)
        values = self._cast(cells)
        if values.null_count() > cells.null_count() and self._learn_thousands(cells.filter(values.is_null())):
            values = self._cast(cells)
        if values.null_count() > cells.null_count():
            at = (values.is_null() & cells.is_not_null()).arg_true()[0]
            found = f"{place(at)}: column {column.name!r} has {quoted(column[at].strip())}"
            raise ValueError(f"{found}, {self._diagnosis(cells[at])}")
        return values

    def _cast(self, cells: pl.Series) -> pl.Series:
        """Null where a cell does not follow this notation."""
        cell = pl.first()
        if self.thousands:
            is_grouped = cell.str.contains(_grouped(self.decimal or ".", self.thousands))
            cell = pl.when(is_grouped).then(cell.str.replace_all(self.thousands, "", literal=True)).otherwise(cell)
        if self.decimal != ".":
            cell = pl.when(~cell.str.contains(".", literal=True)).then(cell)
        if self.decimal not in (".", None):
            cell = cell.str.replace(self.decimal, ".", literal=True)
        return cells.to_frame().select(cell.cast(pl.Float64, strict=False)).to_series()

    def _learn_thousands(self, unread: pl.Series) -> bool:
        if self.thousands is not None:
            return False
        unread = unread.drop_nulls()
        usual = self.remembered.get("thousands") or " "
        for mark in dict.fromkeys([usual, " ", "'", _OTHER_MARK.get(self.decimal or "", " ")]):
            grouped = unread.filter(unread.str.contains(_grouped(self.decimal or ".", mark)))
            if mark == self.decimal or (mark in _OTHER_MARK and self.decimal is None):
                continue
            if mark == "." != usual:  # a column pasted from elsewhere may have decimal points
                grouped = grouped.filter(grouped.str.contains(r"\..*[.,]"))
            if len(grouped):
                self.thousands = mark
                if mark != self.remembered.get("thousands"):
                    note(f"read {quoted(grouped[0])} and the like with {mark!r} between thousands")
                return True
        return False

    def _diagnosis(self, cell: str) -> str:
        if self.thousands is None and (doubt := re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,])\d{3}", cell)):
            mark = doubt[1]
            return f"in which {mark!r} could mark decimals or thousands; pass --decimal {mark} or --thousands {mark}"
        if re.fullmatch(r"[-+]?[0-9]+([.,' ][0-9]+)+", cell):
            marks = f"{self.decimal or '.'!r} marks decimals"
            if self.thousands:
                marks += f" and {self.thousands!r} comes before each group of three digits"
            return f"which is not a number where {marks}; correct it, or set --decimal and --thousands"
        return (
            "which is not a number; correct it, list it in --na if it stands for a missing value, "
            "or name the column in --categories if it holds labels"
        )
