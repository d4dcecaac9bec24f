"""Checked rows, and the sources that solvers read them from."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
lazy import pandas

from ..kernels.losses import Loss
from ..kernels.normal_equations import EPSILON
from ..kernels.passes import Response
from ..kernels.simd import Array
from ..model.families import Family
from .matrices import DenseMatrix, Matrix, frozen
from .recoding import Recoding
from .schema import Schema

type Labels = pandas.Index  # named in a dataclass, it would import pandas

NO_WEIGHTS = frozen(np.empty(0))
NO_OFFSET = frozen(np.empty((0, 0)))


@dataclass
class Description:
    """What the columns and targets are."""

    p: int
    n_targets: int = 1
    flat_target: bool = True  # y was 1-D
    schema: Schema | None = None
    target_names: list[str] | None = None
    classes: Array | None = None
    layout: type[Matrix] = DenseMatrix
    rounding: Array | None = None  # as `Matrix.rounding`
    has_offset: bool = False  # the rows' responses hold one
    categories: tuple[range, ...] = ()  # as `Matrix.categories`
    needs_offset: bool = False  # one was given, whether it is in the responses or was taken off the targets
    offset_column: str | None = None
    is_bool: bool = False  # X is an array of them

    @property
    def n_inputs(self) -> int:
        """The columns before they are encoded."""
        return len(self.schema.columns) if self.schema else self.p

    @property
    def feature_names(self) -> list[str]:
        return self.schema.features if self.schema else [f"x{j}" for j in range(self.p)]

    @property
    def is_multilabel(self) -> bool:
        """Each target is a label that a row has or lacks."""
        return self.classes is not None and not self.flat_target

    @property
    def n_scores(self) -> int:
        """For each target: one, or one for each of more than two classes."""
        return len(self.classes) if self.classes is not None and len(self.classes) > 2 else 1

    @property
    def n_outputs(self) -> int:
        """The rows of coefficients."""
        return self.n_targets * self.n_scores

    @property
    def output_names(self) -> list[str]:
        if self.classes is not None and self.flat_target:
            return [str(label) for label in self.classes[-self.n_outputs :]]
        return self.target_names or (["y"] if self.flat_target else [f"y{a}" for a in range(self.n_targets)])

    def inputs(self) -> Array:
        """For each feature, the position of its input column."""
        return self.schema.inputs if self.schema else np.arange(self.p)

    def is_quantity(self) -> Array:
        """For each feature, whether it has units: it is no level's indicator, no flag of a gap and no bool."""
        return self.schema.is_quantity if self.schema else np.full(self.p, not self.is_bool)

    def kernel_loss(self, family: Family) -> Loss:
        return family.kernel(0 if self.classes is None else len(self.classes))

    def column_rounding(self) -> Array:
        return np.full(self.p, EPSILON) if self.rounding is None else self.rounding

    def of_one_quantity(self) -> Description:
        """The same columns, with one numeric target in place of ours."""
        return replace(self, n_targets=1, flat_target=True, target_names=None, classes=None, has_offset=False)

    def matches(self, other: Description) -> bool:
        """Whether coefficients for the one mean the same for the other. Names count where both have them."""
        if (self.p, self.n_outputs, self.needs_offset) != (other.p, other.n_outputs, other.needs_offset):
            return False
        if self.schema and other.schema and self.feature_names != other.feature_names:
            return False
        if self.n_targets > 1 and self.target_names and other.target_names and self.target_names != other.target_names:
            return False
        return np.array_equal(self.classes, other.classes)  # type: ignore[arg-type]

    def check(self, family: Family, parameters: Array) -> None:
        """Refuse a loaded model whose parts disagree."""
        is_sized = parameters.shape == (self.n_outputs, self.p + 1) and (not self.schema or self.schema.p == self.p)
        if not is_sized or parameters.dtype != float:
            raise ValueError("its coefficients do not match its columns")
        if family.takes_labels != (self.classes is not None):
            raise ValueError("its classes do not match its loss")


class Source(Protocol):
    """Rows in memory, in a stream or on a cluster."""

    description: Description
    in_memory: bool = False
    repeatable: bool = True
    class_order: list[object] | None = None  # as an ordered categorical target declares it

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        """The sum of `task(rows, *arguments)` over all the rows."""

    def finish_first_pass(self, means: Array, class_weights: dict[object, float] | None) -> Recoding | None:
        """Learn the classes, the levels in use and the means that fill gaps, which no one chunk can tell.

        Later passes see the rows so encoded. Returns the change, if there is one, for the first pass's sums.
        """
        if class_weights is not None and self.description.classes is None:
            self.description = replace(self.description, classes=_in_order(list(class_weights), self.class_order))
        schema = self.description.schema
        if schema is None or (settled := schema.refilled(means).as_used(means)) is schema:
            return None
        recoding = Recoding(schema, settled)
        self.description = recoding.description(self.description)
        return recoding


def _in_order(labels: list, declared: list[object] | None) -> Array:
    if declared is None or not set(labels) <= set(declared):
        return np.array(sorted(labels))
    return np.array(sorted(labels, key=declared.index))


@dataclass
class Rows(Source):
    X: Matrix
    response: Response
    description: Description
    n_jobs: int | None = None
    dropped: int = 0
    index: Labels | None = None  # for messages
    clusters: tuple[Array, ...] = ()  # none, one or two columns of keys, as numbers or objects
    in_memory = True

    @property
    def Y(self) -> Array:
        return self.response.Y

    @property
    def weights(self) -> Array:
        return self.response.weights

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        return task(self, *arguments)

    def weights_or_ones(self) -> Array:
        return self.weights if len(self.weights) else np.ones(self.X.n)

    def scores(self, theta: Array, shift: Array) -> Array:
        """(n, k), with any offset, under theta (k, p + 1) for columns less `shift`."""
        scores = self.X.scores(theta, shift, self.n_jobs)
        if len(self.response.offset):
            scores += self.response.offset.T
        return scores

    def with_response(self, **parts: Array) -> Rows:
        return replace(self, response=self.response._replace(**parts))

    def of_target(self, target: int, count: int = 1) -> Rows:
        response = self.response._replace(Y=self.Y[target : target + count])
        return replace(self, response=response, description=replace(self.description, n_targets=len(response.Y)))

    def take(self, rows: slice | Array) -> Rows:
        return self._part(self.X.take(rows), rows)

    def _part(self, X: Matrix, rows: slice | Array) -> Rows:
        clusters = tuple(keys[rows] for keys in self.clusters)
        return replace(self, X=X, response=_take(self.response, rows), index=None, clusters=clusters)

    def with_columns(self, X: Matrix, rounding: Array | None = None) -> Rows:
        description = replace(
            self.description, p=X.p, schema=None, layout=type(X), rounding=rounding, categories=X.categories
        )
        return replace(self, X=X, description=description)

    def select(self, columns: Array) -> Rows:
        """The columns at these rising positions."""
        X = self.X if len(columns) == self.X.p else self.X.select(columns, self.n_jobs)
        rounding = self.description.rounding
        return self.with_columns(X, None if rounding is None else rounding[columns])

    def slabs(self, least_rows: int = 1) -> Iterator[Rows]:
        """A few rows at a time, made dense."""
        for part, slab in self.X.slabs(least_rows):
            yield self._part(DenseMatrix(slab), part)

    def with_classes(self, classes: Array) -> Rows:
        """Numbered by `classes`, which holds all of these rows' own."""
        own = self.description.classes
        if own is None or not len(own):
            return self
        rows = self
        if not np.array_equal(own, classes):
            places = {label: place for place, label in enumerate(classes.tolist())}
            if unknown := [label for label in own.tolist() if label not in places]:
                raise ValueError(
                    f"y has the label {unknown[0]!r}, which is not among the classes {list(places)!r:.100}"
                )
            numbers = np.array([places[label] for label in own.tolist()], float)
            rows = self.with_response(Y=frozen(numbers[self.Y.astype(np.intp)]))
            rows.description = replace(self.description, classes=classes)
        rows.check_offset()
        return rows

    def check_offset(self) -> None:
        """It must have a line for each score."""
        width = len(self.response.offset)
        n_scores = self.description.n_scores
        if width in (0, n_scores):
            return
        if n_scores > 1:
            raise ValueError(f"offset needs a column for each of the {n_scores} classes, but has {width}")
        remedy = "; fit the targets one at a time if their offsets differ" if len(self.Y) > 1 else ""
        raise ValueError(f"offset has {width} columns, but this loss takes one{remedy}")

    def column_name(self, j: int) -> str:
        """Column j of [X, Y], for a message."""
        description = self.description
        if j < description.p:
            return f"X, column {description.schema.feature_name(j)!r}" if description.schema else f"X, column {j}"
        if description.target_names:
            return f"y ({description.target_names[j - description.p]!r})"
        return "y" if description.flat_target else f"y, column {j - description.p}"

    def refuse_missing(self) -> None:
        """Raise for the first NaN or infinity, if there is one."""
        incomplete = self.X.incomplete_rows() | ~np.isfinite(self.Y).all(axis=0)
        if incomplete.any():
            i = int(incomplete.argmax())
            row = np.append(self.X.take(slice(i, i + 1)).dense(), self.Y[:, i])
            j = int(np.isfinite(row).argmin())
            raise missing_error(self.column_name(j), incomplete, self.index, row[j])


def _take(response: Response, rows: slice | Array) -> Response:
    def part(values: Array) -> Array:
        if not len(values):
            return values
        return frozen(
            np.ascontiguousarray(values[..., rows] if isinstance(rows, slice) else values.take(rows, axis=-1))
        )

    return Response(*map(part, response))


def concatenate(parts: list[Rows], description: Description, class_order: list[object] | None) -> Rows:
    """One after another, numbered by the classes of them all."""
    if labelled := [part.description.classes for part in parts if part.description.classes is not None]:
        classes = _in_order(list({label for own in labelled for label in own.tolist()}), class_order)
        parts = [part.with_classes(classes) for part in parts]
        description = replace(description, classes=classes)
    matrices = [part.X for part in parts]
    while len(matrices) > 1:  # in pairs, so that no row is copied once for each part
        pairs = itertools.batched(matrices, 2, strict=False)
        matrices = [pair[0].stacked(pair[1]) if pair[1:] else pair[0] for pair in pairs]
    is_weighted = any(len(part.weights) for part in parts)
    response = Response(
        frozen(np.hstack([part.Y for part in parts])),
        frozen(np.hstack([part.weights_or_ones() for part in parts])) if is_weighted else NO_WEIGHTS,
        frozen(np.hstack([part.response.offset for part in parts])),
    )
    return Rows(matrices[0], response, description, parts[0].n_jobs, sum(part.dropped for part in parts))


def _on_mapped[Sum](change: Callable[[Rows], Rows], task: Callable[..., Sum], rows: Rows, *arguments: object) -> Sum:
    return task(change(rows), *arguments)


class _MappedChunks(Source):
    def __init__(self, source: Source, change: Callable[[Rows], Rows], description: Description) -> None:
        self._source = source
        self._change = change
        self.description = description

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        return self._source.reduce(functools.partial(_on_mapped, self._change, task), *arguments)


def mapped(source: Source, change: Callable[[Rows], Rows], description: Description | None = None) -> Source:
    """Rows in memory are changed once; chunks are changed on each pass, so `change` must pickle."""
    if isinstance(source, Rows):
        return change(source)
    return _MappedChunks(source, change, description or source.description)


def missing_error(where: str, incomplete: Array, index: Labels | None, value: float = np.nan) -> ValueError:
    i = int(incomplete.argmax())
    kind = "a missing value (NaN)" if np.isnan(value) else "an infinite value (inf)"
    if where == "offset":
        kind = "a missing or infinite value"
    otherwise = ", or missing='fill' to fill the gaps" if where.startswith("X") else ""
    return ValueError(
        f"{where} has {kind} in row {i if index is None else index[i]}; "
        f"pass missing='drop' to leave out incomplete rows ({incomplete.sum():,} found){otherwise}"
    )
