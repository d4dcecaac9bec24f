"""The levels of a category: their names, their order, and how one set is found in another."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..kernels.simd import Array

_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[-+]?(\d[\d,.'\s]*|[.,]\d+)([eE][-+]?\d+)?\s*[%$€£)]?\s*")
_PLAIN_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\2\d\d(\d\d)?"
    r"|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4})([T\s].*)?"
)
_DIGITS = re.compile(r"[0-9]+")
_LAST_DIGITS = re.compile(r"0*([0-9]{20,})")
_MOST_INSPECTED = 2000  # levels that are read to judge a column of text


class Categories(NamedTuple):
    """A column as codes into its distinct values."""

    codes: Array  # signed, with -1 for a gap
    values: Array  # some may be unused
    is_declared: bool = False  # the column's type lists the values, in an order that is the user's
    is_ordered: bool = False  # and that order is a ranking

    def counts(self) -> Array:
        """The rows that have each value."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def renumbered(self, places: Array, gap: int = -1) -> Array:
        """The codes with each value's number replaced by its entry of `places`."""
        table = np.append(places, gap)
        return table.astype(code_type(int(table.max()) + 1)).take(self.codes)


def code_type(n_levels: int) -> np.dtype:
    return np.min_scalar_type(-n_levels - 1)


def factorize(numbers: Array) -> Categories:
    """With the values rising. NaN and infinity are gaps."""
    if numbers.dtype.kind == "f" and not (is_known := np.isfinite(numbers)).all():
        known = factorize(numbers[is_known])
        codes = np.full(len(numbers), -1, np.intp)
        codes[is_known] = known.codes
        return Categories(codes, known.values)
    if len(numbers) and numbers.dtype.kind != "b":
        least = numbers.min()
        if abs(int(least)) < 2**53 and int(numbers.max()) - int(least) <= len(numbers):
            whole = numbers.astype(np.intp, copy=False)
            if numbers.dtype.kind != "f" or (whole == numbers).all():  # a table is quicker than sorting
                places = whole - int(least)
                is_used = np.bincount(places) > 0
                values = (np.flatnonzero(is_used) + int(least)).astype(numbers.dtype)
                return Categories((is_used.cumsum() - 1).take(places), values)
    values, codes = np.unique(numbers, return_inverse=True)
    return Categories(codes, values)


def level_name(value: object) -> str:
    """A level as text, in which 3 and 3.0 agree."""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def _is_numeric(values: Array) -> bool:
    return values.dtype.kind in "iuf"


def _names(values: Array) -> list[str]:
    if not _is_numeric(values):
        return values.tolist()
    return list(map(level_name if values.dtype.kind == "f" else str, values.tolist()))


def text_array(names: Sequence[str]) -> Array:
    return np.fromiter(names, object, len(names))


def as_levels(column: Categories) -> Categories:
    """With values that are numbers or else composed (NFC) text, merging those that then agree."""
    if _is_numeric(column.values):
        return column
    names = column.values.tolist() if column.values.dtype.kind in "OUT" else list(column.values)
    if set(map(type, names)) == {str} and all(map(str.isascii, names)):
        return column._replace(values=column.values.astype(object, copy=False))
    names = [unicodedata.normalize("NFC", level_name(name)) for name in names]
    distinct = Levels(text_array(list(dict.fromkeys(names))))
    codes = column.codes if len(distinct) == len(names) else column.renumbered(distinct.find(text_array(names)))
    return column._replace(codes=codes, values=distinct.values)


def natural_order(names: Sequence[str]) -> Array:
    """The positions that sort text with its runs of digits compared as numbers: a2 before a10."""
    padded = map(_DIGITS.sub, itertools.repeat("0" * 19 + r"\g<0>"), names)
    keys = list(zip(map(_LAST_DIGITS.sub, itertools.repeat(r"\1"), padded), names))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


class Levels:
    """Distinct numbers, or distinct composed text in an object array."""

    def __init__(self, values: Array) -> None:
        self.values = values

    @staticmethod
    def sorted(values: Array) -> Levels:
        return Levels(np.sort(values) if _is_numeric(values) else values[natural_order(values.tolist())])

    def __len__(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Levels) and self.names() == other.names()

    def __getstate__(self) -> dict[str, Array]:
        return {"values": self.values}

    def names(self) -> list[str]:
        return _names(self.values)

    def name(self, place: int) -> str:
        return _names(self.values[place : place + 1])[0]

    def are(self, values: Array) -> bool:
        """Whether these are the levels, in order, so that codes into them need no change."""
        return values is self.values or np.array_equal(values, self.values)

    def joined(self, more: Array) -> Levels:
        """Sorted, with values that are not among them yet."""
        if not len(self):
            return Levels.sorted(more)
        if _is_numeric(self.values) and _is_numeric(more):
            return Levels.sorted(np.concatenate([self.values, more]))
        return Levels.sorted(text_array(self.names() + _names(more)))

    def find(self, values: Array) -> Array:
        """The place of each value, or -1. Text matches text exactly, and the number 3 as "3" or "3.0"."""
        if not len(self):
            return np.full(len(values), -1, np.intp)
        if _is_numeric(self.values) and _is_numeric(values):
            places = self._order.take(np.searchsorted(self.values, values, sorter=self._order), mode="clip")
            return np.where(self.values[places] == values, places, -1)
        names = _names(values)
        places = self._look_up(names)
        if _is_numeric(self.values) or _is_numeric(values):
            lacking = np.flatnonzero(places < 0)
            others = [names[k] + ".0" if _is_numeric(values) else names[k].removesuffix(".0") for k in lacking]
            places[lacking] = self._look_up(others)
        return places

    def _look_up(self, names: list[str]) -> Array:
        return np.fromiter(map(self._places.get, names, itertools.repeat(-1)), np.intp, len(names))

    @functools.cached_property
    def _order(self) -> Array:
        return np.argsort(self.values)

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return dict(zip(self.names(), itertools.count()))


def refuse_text(name: str, levels: Sequence[str], counts: Array, as_categories: bool = True) -> None:
    """Raise unless text with these levels and counts is plausibly a set of categories."""
    n = int(counts.sum())
    commonest = np.argsort(-counts, kind="stable")[:_MOST_INSPECTED]
    sample = [levels[k] for k in commonest.tolist()]
    shares = counts[commonest] / max(counts[commonest].sum(), 1)

    def matching(pattern: re.Pattern[str]) -> Array:
        return np.fromiter(map(bool, map(pattern.fullmatch, sample)), bool, len(sample))

    if shares[matching(_DATE)].sum() > 0.5:
        raise ValueError(f"column {name!r} holds dates, such as {sample[0]!r}; turn them into numbers or leave it out")
    is_number = matching(_NUMBER)
    if shares[is_number].sum() > 0.5 or is_number.sum() > max(0.8 * len(sample), 10) or not as_categories:
        odd = list(itertools.islice(itertools.filterfalse(_PLAIN_NUMBER.fullmatch, levels), 5))
        found = f"the text {', '.join(map(repr, odd))}" if odd else "numbers stored as text"
        otherwise = ", or with astype('category') if they are codes" if as_categories else ""
        raise ValueError(
            f"column {name!r} should be numbers but holds {found}; "
            f"convert it with pandas.to_numeric(..., errors='coerce'){otherwise}"
        )
    if (len(levels) >= 20 and len(levels) > 0.5 * n) or len(levels) >= max(0.9 * n, 6):
        raise ValueError(
            f"column {name!r} is text with {len(levels):,} distinct values in {n:,} rows, like a name or an id; "
            "leave it out, or convert it with astype('category') to encode it anyway"
        )
