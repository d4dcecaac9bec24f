"""Which of the model's features each input column gives."""

import enum
import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from ..kernels.simd import Array
from .levels import Levels

MISSING = "missing"
_LEAST_SHARE = 1e-13  # of the weight, under which a level's share is only rounding


class Kind(enum.StrEnum):
    NUMBER = "number"
    BOOL = "bool"
    CATEGORY = "category"


NO_LEVELS = Levels(np.empty(0))


@dataclass(slots=True)
class Column:
    """An input column. It is never changed once it is in a schema. Columns are equal if they give the same features."""

    name: str
    kind: Kind = field(default=Kind.NUMBER, compare=False)
    start: int = 0  # its first feature
    levels: Levels = field(default_factory=lambda: NO_LEVELS)
    has_reference: bool = False  # the first level has no feature
    had_gaps: bool = False  # a number is then followed by a flag, and a category has one more level, the last
    mean: float = field(default=math.nan, compare=False)  # what fills a gap in a number
    shares: Array | None = field(default=None, compare=False)  # its features in a row with an unseen level

    @property
    def is_category(self) -> bool:
        return self.kind is Kind.CATEGORY

    @property
    def n_levels(self) -> int:
        return len(self.levels) + self.had_gaps if self.is_category else 0

    @property
    def width(self) -> int:
        return max(self.n_levels - self.has_reference, 0) if self.is_category else 1 + self.had_gaps

    @property
    def features(self) -> slice:
        return slice(self.start, self.start + self.width)

    @property
    def filler(self) -> float:
        """The mean, or zero while the column has had nothing but gaps."""
        return 0.0 if math.isnan(self.mean) else self.mean

    @property
    def reference(self) -> str | None:
        return self.level_name(0) if self.has_reference and self.n_levels else None

    def level_name(self, level: int) -> str:
        if level < len(self.levels):
            return self.levels.name(level)
        is_taken = self.levels.find(np.array([MISSING], object))[0] >= 0
        return f"[{MISSING}]" if is_taken else MISSING

    def feature_name(self, place: int) -> str:
        if self.is_category:
            return f"{self.name}[{self.level_name(place + self.has_reference)}]"
        return f"{self.name}[{MISSING}]" if place else self.name

    def feature_names(self) -> list[str]:
        known = self.levels.names()[self.has_reference :]
        names = [f"{self.name}[{level}]" for level in known]
        return names + [self.feature_name(place) for place in range(len(names), self.width)]

    def used_levels(self, means: Array) -> Array:
        """Which levels occur in rows where the model's features have these means."""
        shares = means[self.features]
        if self.has_reference and self.n_levels:
            shares = np.append(1 - shares.sum(), shares)
        return shares > _LEAST_SHARE

    def as_used(self, means: Array) -> Column:
        """Without the levels or the flag that do not occur in those rows."""
        if not self.is_category:
            return replace(self, had_gaps=False) if self.had_gaps and means[self.start + 1] <= _LEAST_SHARE else self
        is_used = self.used_levels(means)
        if is_used.all():
            return self
        levels = Levels(self.levels.values[is_used[: len(self.levels)]])
        return replace(self, levels=levels, had_gaps=self.had_gaps and bool(is_used[-1]))

    def refilled(self, means: Array) -> Column:
        """With the mean of the values that are present in those rows."""
        if self.is_category:
            return self
        gaps = float(means[self.start + 1]) if self.had_gaps else 0.0
        if gaps > 1 - _LEAST_SHARE:
            return replace(self, mean=math.nan)
        mean = float(means[self.start])
        return replace(self, mean=mean + (mean - self.filler) * gaps / (1 - gaps) if gaps else mean)


@dataclass
class Schema:
    """The input columns of a model, in order. Their features follow one another."""

    columns: tuple[Column, ...]
    fills: bool = False  # gaps are filled
    is_named: bool = True  # the names are the user's, and not x0, x1, ... for an array
    p: int = field(init=False)

    def __post_init__(self) -> None:
        placed = []
        self.p = 0
        for column in self.columns:
            placed.append(column if column.start == self.p else replace(column, start=self.p))
            self.p += column.width
        self.columns = tuple(placed)

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def with_columns(self, columns: Iterable[Column]) -> Schema:
        """The same object, if they are the same objects."""
        columns = tuple(columns)
        return self if all(new is old for new, old in zip(columns, self.columns)) else replace(self, columns=columns)

    @functools.cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @functools.cached_property
    def categories(self) -> list[Column]:
        return [column for column in self.columns if column.is_category]

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether the features are the columns as they stand."""
        return not self.categories and self.p == len(self.columns)

    @functools.cached_property
    def levels(self) -> dict[str, list[str]]:
        return {column.name: column.levels.names() for column in self.categories}

    @functools.cached_property
    def features(self) -> list[str]:
        if self.is_plain:
            return self.names
        return [name for column in self.columns for name in column.feature_names()]

    @functools.cached_property
    def inputs(self) -> Array:
        """For each feature, the position of its column."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @functools.cached_property
    def is_quantity(self) -> Array:
        """For each feature, whether it has units: it is no level's indicator, no flag of a gap and no bool."""
        mask = np.zeros(self.p, bool)
        mask[[column.start for column in self.columns if column.kind is Kind.NUMBER]] = True
        return mask

    def feature_name(self, feature: int) -> str:
        column = self.columns[self.inputs[feature]]
        return column.feature_name(feature - column.start)

    def absent_levels(self, means: Array) -> list[str]:
        """The levels, as `name[level]`, that do not occur in rows where the features have these means."""
        return [
            f"{column.name}[{column.level_name(level)}]"
            for column in self.categories
            for level in np.flatnonzero(~column.used_levels(means)).tolist()
        ]

    def as_used(self, means: Array) -> Schema:
        """With only the levels and flags that occur in those rows."""
        return self.with_columns(column.as_used(means) for column in self.columns)

    def refilled(self, means: Array) -> Schema:
        """With gaps filled by the means of those rows."""
        return self.with_columns(column.refilled(means) for column in self.columns) if self.fills else self
