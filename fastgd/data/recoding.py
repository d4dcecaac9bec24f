"""The same columns under another schema: with more levels or fewer, another reference, or other means in their gaps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..kernels.normal_equations import EPSILON
from ..kernels.simd import Array
from .schema import Column, Schema
lazy from .rows import Description, Rows

_ABSENT = -1


class _Refill(NamedTuple):
    """A numeric feature whose gaps change."""

    feature: int  # in the new schema
    old: Column
    filler: float

    @property
    def flag(self) -> int:
        return self.old.start + 1

    @property
    def change(self) -> float:
        return self.filler - self.old.filler


class Recoding:
    """An affine map from the features of one schema to those of another, for rows that both can encode.

    A new feature is an old one, or zero, or one less a column's other levels, or a number plus a multiple of its
    flag. The methods act on an array's last axis, and pass on what follows the features: targets or an intercept.
    """

    def __init__(self, old: Schema, new: Schema) -> None:
        self.old = old
        self.new = new
        self._sources = np.full(new.p, _ABSENT)
        self._complements: list[tuple[int, slice]] = []
        self._refills: list[_Refill] = []
        for before, after in zip(old.columns, new.columns, strict=True):
            if before.is_category:
                self._match_levels(before, after)
                continue
            if after.is_category:  # it had nothing but gaps, whose flag is now the last level
                self._sources[after.features][-1:] = before.start + 1
                continue
            shared = min(before.width, after.width)
            self._sources[after.start : after.start + shared] = range(before.start, before.start + shared)
            if before.had_gaps and after.filler != before.filler:
                self._refills.append(_Refill(after.start, before, after.filler))

    def _match_levels(self, before: Column, after: Column) -> None:
        levels = (
            np.arange(len(after.levels)) if after.levels is before.levels else before.levels.find(after.levels.values)
        )
        if after.had_gaps:
            levels = np.append(levels, len(before.levels) if before.had_gaps else _ABSENT)
        levels = levels[int(after.has_reference) :]
        first = int(before.has_reference)
        self._sources[after.features] = np.where(levels >= first, before.start + levels - first, _ABSENT)
        if before.has_reference:
            self._complements += [(after.start + int(place), before.features) for place in np.flatnonzero(levels == 0)]

    def spread(self, values: Array, fill: float = 0.0) -> Array:
        """Each old feature's entry in its new place, and `fill` for the features that are new."""
        sources = np.append(self._sources, np.arange(self.old.p, values.shape[-1]))
        spread = np.full((*values.shape[:-1], len(sources)), fill, values.dtype)
        is_kept = sources >= 0
        spread[..., is_kept] = values[..., sources[is_kept]]
        return spread

    def apply(self, values: Array) -> Array:
        """The linear part of the map."""
        mapped = self.spread(values)
        for feature, others in self._complements:
            mapped[..., feature] = -values[..., others].sum(axis=-1)
        for refill in self._refills:
            mapped[..., refill.feature] += refill.change * values[..., refill.flag]
        return mapped

    def constant(self, length: int) -> Array:
        """The rest of the map."""
        constant = np.zeros(length)
        constant[[feature for feature, _ in self._complements]] = 1.0
        return constant

    def variances(self, means: Array, variances: Array) -> Array:
        """Indicators and flags have covariances that their means imply."""
        mapped = self.spread(variances)
        for feature, others in self._complements:
            share = means[others].sum()
            mapped[feature] = max(share * (1 - share), 0.0)
        for refill in self._refills:
            covariance = (refill.old.filler - means[refill.old.start]) * means[refill.flag]
            added = refill.change * (2 * covariance + refill.change * variances[refill.flag])
            mapped[refill.feature] = max(mapped[refill.feature] + added, 0.0)
        return mapped

    def parameters(self, theta: Array) -> Array:
        """For the new features, with the same predictions. The new schema must have all the old levels and flags."""
        mapped = self.spread(theta)
        for refill in self._refills:
            mapped[..., refill.feature + 1] -= refill.change * theta[..., refill.old.start]
        return mapped

    def undo(self, theta: Array) -> Array:
        """For the old features, with the same predictions. The schemas must differ only in their means."""
        mapped = theta.copy()
        for refill in self._refills:
            mapped[..., refill.flag] += refill.change * theta[..., refill.feature]
        return mapped

    def description(self, description: Description) -> Description:
        rounding = description.rounding
        spans = tuple(range(column.start, column.start + column.width) for column in self.new.categories)
        return replace(
            description,
            p=self.new.p,
            schema=self.new,
            rounding=None if rounding is None else self.spread(rounding, EPSILON),
            categories=spans if description.categories else (),
        )

    def rows(self, rows: Rows) -> Rows:
        """With their gaps filled anew. The schemas must differ only in their means."""
        columns = {}
        for refill in self._refills:
            values, flags = rows.X.select(np.array([refill.feature, refill.flag])).dense().T
            columns[refill.feature] = np.where(flags, refill.filler, values)
        X = rows.X.replaced(columns) if columns else rows.X
        return replace(rows, X=X, description=replace(rows.description, schema=self.new))


def refilling(description: Description, means: Array) -> Recoding | None:
    """To gaps filled by the means of the rows in which the features have these means. None, if gaps are not filled."""
    schema = description.schema
    return Recoding(schema, schema.refilled(means)) if schema and schema.fills else None
