"""From a frame's columns to a schema, and through a schema to a matrix."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..kernels.normal_equations import EPSILON
from ..kernels.simd import Array
from ..model.options import Options
from .frames import Frame
from .levels import Categories, Levels, as_levels, code_type, refuse_text
from .matrices import DenseMatrix, Matrix, rounding_of
from .schema import Column, Kind, Schema
from .series import Content, Series
from .tables import Codes, from_table

type Values = Array | Categories  # one column, read but not yet encoded

_REMEDIES = {
    Content.DATES: "turn it into numbers, such as days since a start, or leave it out",
    Content.COMPLEX: "keep its real part",
    Content.NESTED: "make a column of each part, or leave it out",
}


def read_new(frame: Frame, options: Options, is_named: bool = True) -> tuple[Schema, list[Values]]:
    """A frame's columns, and a schema of them that has yet to `learn` any level or gap."""
    columns: list[Column] = []
    values: list[Values] = []
    for name in frame.names:
        series = _usable(frame.column(name))
        if series.is_numeric:
            columns.append(Column(name, Kind.BOOL if series.content is Content.BOOLS else Kind.NUMBER, len(columns)))
            values.append(series.numbers())
            continue
        categories = as_levels(series.categories())
        if series.content is Content.TEXT:
            refuse_text(name, Levels(categories.values).names(), categories.counts())
        columns.append(Column(name, Kind.CATEGORY, has_reference=True))
        values.append(categories)
    return release_references(Schema(tuple(columns), options.missing == "fill", is_named), options), values


def release_references(schema: Schema, options: Options) -> Schema:
    """With a feature for every level of a column that is penalised, or whose levels stand in for the intercept."""
    if not schema.categories:
        return schema
    columns = []
    has_constant = bool(options.fit_intercept)
    for column, is_penalised in zip(schema.columns, options.penalised_columns(schema.names)):
        is_released = column.has_reference and (is_penalised or not has_constant)
        columns.append(replace(column, has_reference=False, shares=None) if is_released else column)
        has_constant = has_constant or (column.is_category and not is_penalised)
    return schema.with_columns(columns)


def retype_blanks(schema: Schema, frame: Frame, options: Options) -> Schema:
    """A column that has had nothing but gaps passes for numbers, until its first values show it to be a category."""
    columns = []
    for column in schema.columns:
        is_blank = not column.is_category and column.had_gaps and math.isnan(column.mean)
        if is_blank and column.name in frame.names and not _usable(frame.column(column.name)).is_numeric:
            column = Column(column.name, Kind.CATEGORY, has_reference=True, had_gaps=True)
        columns.append(column)
    retyped = schema.with_columns(columns)
    return schema if retyped is schema else release_references(retyped, options)


def plain_schema(names: list[str], dtypes: list[np.dtype]) -> Schema:
    kinds = [Kind.BOOL if dtype.kind == "b" else Kind.NUMBER for dtype in dtypes]
    return Schema(tuple(map(Column, names, kinds, range(len(names)))))


def read_known(frame: Frame, schema: Schema) -> list[Values]:
    """The schema's columns, found by name. Any others are not looked at."""
    frame.require(schema.names)
    return [_read_as(column, frame.column(column.name)) for column in schema.columns]


def _read_as(column: Column, series: Series) -> Values:
    if column.is_category and series.content is not Content.NESTED:
        return as_levels(series.categories())
    if _usable(series).is_numeric:
        return series.numbers()
    categories = as_levels(series.categories())
    if (counts := categories.counts()).any():
        refuse_text(column.name, Levels(categories.values).names(), counts, as_categories=False)
    return np.full(len(categories.codes), np.nan)


def _usable(series: Series) -> Series:
    if series.content in _REMEDIES:
        raise ValueError(f"column {series.name!r} holds {series.content}; {_REMEDIES[series.content]}")
    return series


def gaps_in(values: Values) -> Array | None:
    """Which rows have no value, if any."""
    if isinstance(values, Categories):
        return values.codes < 0 if values.codes.min(initial=0) < 0 else None
    if values.dtype.kind != "f" or (is_known := np.isfinite(values)).all():
        return None
    return ~is_known


def take(values: Values, rows: Array) -> Values:
    return values._replace(codes=values.codes[rows]) if isinstance(values, Categories) else values[rows]


def learn(schema: Schema, values: list[Values], weights: Array, keeps_declared: bool) -> Schema:
    """With the levels and gaps of the rows that have weight; the same object if none is new.

    If it `keeps_declared` levels, a later part will need no more room for those.
    """
    counted = np.flatnonzero(weights) if len(weights) and not weights.all() else None
    columns = []
    for column, own in zip(schema.columns, values):
        if column.is_category or schema.fills:
            own = own if counted is None else take(own, counted)
            if isinstance(own, Categories):
                column = _with_levels(column, own, keeps_declared)
            if schema.fills:
                column = with_gaps(column, own, weights if counted is None else weights[counted])
        columns.append(column)
    return schema.with_columns(columns)


def _with_levels(column: Column, found: Categories, keeps_declared: bool) -> Column:
    known = column.levels
    if known.are(found.values):
        return column
    is_known = known.find(found.values) >= 0
    if is_known.all():
        return column
    is_wanted = np.ones_like(is_known) if keeps_declared and found.is_declared else _used(found)
    if not (is_new := is_wanted & ~is_known).any():
        return column
    if not found.is_declared or np.count_nonzero(is_known) < len(known):
        return replace(column, levels=known.joined(found.values[is_new]))
    is_wanted |= is_known
    return replace(column, levels=Levels(found.values if is_wanted.all() else found.values[is_wanted]))


def _used(found: Categories) -> Array:
    return Codes(found.codes, len(found.values)).used()


def with_gaps(column: Column, values: Values, weights: Array) -> Column:
    """A number takes its first mean here. If more rows follow, `Schema.refilled` corrects it."""
    if (gaps := gaps_in(values)) is not None and not column.had_gaps:
        column = replace(column, had_gaps=True)
    if isinstance(values, Categories) or not math.isnan(column.mean):
        return column
    present = slice(None) if gaps is None else ~gaps
    if not len(known := values[present].astype(np.float64, copy=False)):
        return column
    with np.errstate(all="ignore"):  # the first pass names values that are too large
        mean = known[0] + np.average(known - known[0], weights=weights[present] if len(weights) else None)
    return replace(column, mean=float(mean))


class Unseen(NamedTuple):
    """The rows in which a column has a level that its schema lacks."""

    column: Column
    rows: Array  # their positions
    found: Categories

    def names(self, most: int) -> list[str]:
        codes = np.unique(self.found.codes[self.rows])[:most].tolist()
        return [Levels(self.found.values).name(code) if code >= 0 else "[missing]" for code in codes]


@dataclass
class Encoded:
    """A schema's features, in parts. A row whose level is unseen or an unfilled gap has none of that column's."""

    n: int
    parts: list[Array | Codes] = field(default_factory=list)
    unseen: list[Unseen] = field(default_factory=list)

    def matrix(self, is_part: bool = False) -> Matrix:
        return from_table(self.parts, is_part) if self.parts else DenseMatrix(np.empty((self.n, 0)))


def encode(schema: Schema, values: list[Values], n: int) -> Encoded:
    encoded = Encoded(n)
    for column, own in zip(schema.columns, values):
        if isinstance(own, Categories):
            codes, rows = _level_numbers(column, own, schema.fills)
            encoded.parts.append(Codes(codes, column.width, int(column.has_reference)))
            if len(rows):
                encoded.unseen.append(Unseen(column, rows, own))
            continue
        gaps = gaps_in(own) if schema.fills else None
        encoded.parts.append(own if gaps is None else np.where(gaps, np.float64(column.filler), own))
        if column.had_gaps:
            encoded.parts.append(np.zeros(n, bool) if gaps is None else gaps)
    return encoded


def _level_numbers(column: Column, found: Categories, fills: bool) -> tuple[Array, Array]:
    """Each row's level or -1, and the rows whose level is unseen. A gap is one, if gaps are filled."""
    if column.levels.are(found.values) and not (fills and gaps_in(found) is not None):
        return found.codes.astype(code_type(column.n_levels), copy=False), np.empty(0, np.intp)
    places = column.levels.find(found.values)
    codes = found.renumbered(places, len(column.levels) if column.had_gaps else -1)
    if codes.min(initial=0) >= 0:
        return codes, np.empty(0, np.intp)
    return codes, np.flatnonzero(codes < 0 if fills else (codes < 0) & (found.codes >= 0))


def feature_rounding(schema: Schema, values: list[Values]) -> Array | None:
    """As `Matrix.rounding`, for the types in which the columns were given."""
    dtypes = [(own.codes if isinstance(own, Categories) else own).dtype for own in values]
    if (by_column := rounding_of(dtypes)) is None:
        return None
    rounding = by_column[schema.inputs]
    rounding[~schema.is_quantity] = EPSILON
    return rounding
