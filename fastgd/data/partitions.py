"""Dask collections. Workers run the same passes on their own partitions, and only the sums travel."""

import functools
import operator
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy import dask
lazy import pandas
lazy from dask.delayed import Delayed

from ..model.options import FIELDS, Options
from . import encoding
from .features import NewLevels, by_position
from .frames import array_frame, as_frame
from .inputs import prepare
from .keys import is_column_list
from .levels import Categories, Levels, level_name, refuse_text, text_array
from .parts import Collection, Part, Parts, compute, is_dask, is_dask_frame, no_rows
from .rows import Description, Source
from .schema import Column, Schema
from .series import Given
from .stream import naming, prepare_part
from .targets import class_order

_FAN_IN = 8


@dataclass
class _Work:
    """A task with its arguments, sealed so that Dask does not take them for a part of its graph."""

    options: Options
    by_row: list[str]  # the options whose values come with each partition
    for_estimator: bool
    description: Description
    new_levels: NewLevels
    task: Callable[..., object]
    arguments: tuple[object, ...]

    def run(self, number: int, X: Part, y: Part, *values: Part) -> object:
        own: dict[str, Given] = dict(zip(self.by_row, values))
        options = replace(self.options, **own)
        with naming(f"partition {number}"):
            rows = prepare_part((X, y), options, self.description, self.new_levels, self.for_estimator)
            return None if rows is None else self.task(rows, *self.arguments)


def _add_up[Sum](*parts: Sum | None) -> Sum | None:
    present = [part for part in parts if part is not None]
    return functools.reduce(operator.add, present) if present else None


class Partitions(Source):
    """A source over a Dask array or DataFrame."""

    def __init__(self, X: Collection, y: Given, weights: Given, options: Options, for_estimator: bool = False) -> None:
        if options.solver == "sgd":
            raise ValueError(
                "solver='sgd' takes rows one after another and cannot be distributed; "
                "'auto', 'lstsq', 'newton', 'lbfgs' and 'gd' can"
            )
        if y is None:
            raise TypeError("y must be an array of targets, not None")
        given = {"sample_weight": weights, "offset": options.offset, "cluster": options.cluster}
        given = {name: value for name, value in given.items() if value is not None}
        by_row = {name: value for name, value in given.items() if _is_by_row(value)}
        kept = {name: getattr(options, name) for name, field in FIELDS.items() if field.metadata["kept"]}
        shared = {name: value for name, value in given.items() if name not in by_row}
        self._options = Options(**kept, **shared, n_jobs=1)
        self._by_row = list(by_row)
        self._for_estimator = for_estimator
        self._new_levels = NewLevels.REFUSE

        parts = Parts(X)
        columns = [parts.delayed]
        columns += [_split(parts, values, name, for_estimator) for name, values in ({"y": y} | by_row).items()]
        if not options.family.is_quadratic:
            (columns,) = dask.persist(columns, optimize_graph=False)
            parts.delayed = columns[0]
        self._chunks = list(zip(*columns))
        self.description = self._describe(parts, y)
        if options.family.takes_labels and not for_estimator:
            self.class_order = class_order(_declared(y))

    def _describe(self, parts: Parts, y: Given) -> Description:
        """From the types alone, unless there are levels to find or gaps to fill."""
        X = no_rows(parts.collection)
        description = self._describe_empty(X, y, None)
        schema = description.schema
        if schema is None:
            return description
        undeclared = [column.name for column in schema.categories if not _declares_levels(parts.collection, column)]
        if not undeclared and not schema.fills:
            return description
        # Every partition must encode the same levels and flags, which takes a pass to learn.
        findings = parts.map(functools.partial(_find_levels, schema, undeclared))
        columns = []
        for column, found in zip(schema.columns, zip(*findings)):
            if column.name in undeclared:
                column = _with_levels(column, found, _series(parts.collection, column).dtype != "category")
            columns.append(_with_gaps(column, found) if schema.fills else column)
        return self._describe_empty(X, y, schema.with_columns(columns))

    def _describe_empty(self, X: Part, y: Given, schema: Schema | None) -> Description:
        """The classes are left for the first pass."""
        options = self._options
        if "offset" in self._by_row:
            options = replace(options, offset=0.0)
        new_levels = NewLevels.ADD_DECLARED if schema is None else NewLevels.IGNORE
        rows, _ = prepare(
            _with_text_typed(X),
            _no_targets(y),
            options.sample_weight,
            options,
            schema,
            is_part=True,
            for_estimator=self._for_estimator,
            new_levels=new_levels,
        )
        return replace(rows.description, classes=None) if options.family.takes_labels else rows.description

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        work = _Work(
            self._options, self._by_row, self._for_estimator, self.description, self._new_levels, task, arguments
        )
        self._new_levels = NewLevels.IGNORE
        run = dask.delayed(functools.partial(_Work.run, work), pure=False)
        add_up = dask.delayed(_add_up, pure=False)
        sums = [run(number, *chunk) for number, chunk in enumerate(self._chunks)]
        while len(sums) > _FAN_IN:
            sums = [add_up(*sums[k : k + _FAN_IN]) for k in range(0, len(sums), _FAN_IN)]
        total = _add_up(*compute(*sums))
        if total is None:
            raise ValueError("X has no rows")
        return total


def _split(parts: Parts, values: Given, name: str, by_position: bool) -> list[Delayed]:
    if name != "cluster" or not is_column_list(values):
        return parts.split(values, name, by_position)
    columns = [parts.split(column, name, by_position) for column in values]
    return [dask.delayed(list(part), pure=False) for part in zip(*columns)]


def _is_by_row(value: object) -> bool:
    """As against a number, or the names of columns."""
    is_names = isinstance(value, list | tuple) and len(value) <= 2 and all(isinstance(name, str) for name in value)
    return not is_names and (is_dask(value) or not np.isscalar(value))


def _declared(y: Given) -> object:
    return y._meta if is_dask_frame(y) else y


def _no_targets(y: Given) -> Part:
    """Numbers with y's names and columns."""
    y = no_rows(y) if is_dask(y) else y
    if (frame := as_frame(y)) is None:
        return np.empty((0, *np.shape(y)[1:]))
    if hasattr(y, "columns"):
        return pandas.DataFrame(np.empty((0, len(frame.names))), columns=frame.names)
    return pandas.Series([], dtype=float, name=getattr(y, "name", None))


def _with_text_typed(X: Part) -> Part:
    """An empty column of objects would pass for numbers."""
    if isinstance(X, np.ndarray):
        return X
    X = X.to_frame() if X.ndim == 1 else X
    return X.astype({label: "string" for label, dtype in X.dtypes.items() if dtype == np.dtype(object)})


def _series(X: Collection, column: Column) -> Collection:
    return X if X.ndim == 1 else next(X[label] for label in X.columns if str(label) == column.name)


def _declares_levels(X: Collection, column: Column) -> bool:
    series = _series(X, column)
    return series.dtype == "category" and series.cat.known


class _Found(NamedTuple):
    """What one partition has in one column."""

    counts: dict[object, int]  # by level
    has_gaps: bool
    mean: float


def _find_levels(schema: Schema, undeclared: list[str], X: Part) -> list[_Found]:
    frame = as_frame(X) or array_frame(X if X.ndim == 2 else X[:, None])
    if not schema.is_named or X.ndim == 1:
        frame = by_position(frame, schema)
    found = []
    for column, values in zip(schema.columns, encoding.read_known(frame, schema)):
        counts = {}
        if column.name in undeclared and isinstance(values, Categories):
            counts = {level: count for level, count in zip(values.values.tolist(), values.counts().tolist()) if count}
        if schema.fills:
            column = encoding.with_gaps(column, values, np.empty(0))
        found.append(_Found(counts, column.had_gaps, column.mean))
    return found


def _with_levels(column: Column, found: tuple[_Found, ...], is_plain_text: bool) -> Column:
    counts: Counter[object] = Counter()
    for part in found:
        counts.update(part.counts)
    is_text = any(isinstance(level, str) for level in counts)
    levels = Levels(text_array([level_name(level) for level in counts]) if is_text else np.array(list(counts)))
    if is_plain_text:
        refuse_text(column.name, levels.names(), np.array(list(counts.values()), int))
    return replace(column, levels=Levels.sorted(levels.values))


def _with_gaps(column: Column, found: tuple[_Found, ...]) -> Column:
    """Any partition's mean will do for the first pass, which finds that of them all."""
    mean = next((part.mean for part in found if not np.isnan(part.mean)), np.nan)
    return replace(column, had_gaps=any(part.has_gaps for part in found), mean=mean)
