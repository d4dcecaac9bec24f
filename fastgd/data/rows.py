"""Checked rows, and the sources that solvers read them from."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..kernels.losses import Loss
from ..kernels.normal_equations import EPSILON
from ..kernels.passes import Response
from ..kernels.simd import Array
from ..model.families import Family
from .matrices import DenseMatrix, Matrix, frozen
from .schema import Schema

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

    @property
    def feature_names(self) -> list[str]:
        return self.schema.features if self.schema else [f"x{j}" for j in range(self.p)]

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
        if self.classes is not None:
            return [str(label) for label in self.classes[-self.n_outputs :]]
        return self.target_names or (["y"] if self.flat_target else [f"y{a}" for a in range(self.n_targets)])

    def inputs(self) -> Array:
        """For each feature, the position of its input column."""
        if (schema := self.schema) is None:
            return np.arange(self.p)
        widths = [len(schema.levels[n]) - schema.drops_first if n in schema.levels else 1 for n in schema.names]
        return np.repeat(np.arange(len(widths)), widths)

    def is_quantity(self) -> Array:
        """For each feature, whether it has units: it is no level's indicator, no flag of a gap and no bool."""
        if (schema := self.schema) is None:
            return np.ones(self.p, bool)
        return np.array([name not in schema.levels for name in schema.names])[self.inputs()]

    def kernel_loss(self, family: Family) -> Loss:
        return family.kernel(0 if self.classes is None else len(self.classes))

    def column_rounding(self) -> Array:
        return np.full(self.p, EPSILON) if self.rounding is None else self.rounding

    def of_one_quantity(self) -> Description:
        """The same columns, with one numeric target in place of ours."""
        return replace(self, n_targets=1, flat_target=True, target_names=None, classes=None, has_offset=False)

    def check(self, family: Family, parameters: Array) -> None:
        """Refuse a loaded model whose parts disagree."""
        is_sized = parameters.shape == (self.n_outputs, self.p + 1) and len(self.feature_names) == self.p
        if not is_sized or parameters.dtype != float:
            raise ValueError("its coefficients do not match its columns")
        if family.takes_labels != (self.classes is not None):
            raise ValueError("its classes do not match its loss")


class Source(Protocol):
    """Rows in memory, in a stream or on a cluster."""

    description: Description
    in_memory: bool = False
    repeatable: bool = True

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        """The sum of `task(rows, *arguments)` over all the rows."""

    def settle(self, means: Array, class_weights: dict[Any, float] | None) -> list[int] | None:
        """Learn the classes and the levels in use from a first pass. Returns the columns of [X, Y] left, if not all."""
        description, schema = self.description, self.description.schema
        if class_weights is not None and description.classes is None:
            self.description = replace(description, classes=np.array(sorted(class_weights)))
        if not (schema and schema.levels):
            return None
        used, kept = schema.without_unused_levels(means)
        if used.levels == schema.levels:
            return None
        self.description = replace(self.description, p=len(kept), schema=used, rounding=None)
        return kept + list(range(description.p, description.p + description.n_targets))


@dataclass
class Rows(Source):
    X: Matrix
    response: Response
    description: Description
    n_jobs: int | None = None
    dropped: int = 0
    index: Any = None  # pandas labels, for messages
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

    def of_target(self, target: int) -> Rows:
        return replace(
            self, response=self.response.of_target(target), description=replace(self.description, n_targets=1)
        )

    def take(self, rows: slice | Array) -> Rows:
        return replace(self, X=self.X.take(rows), response=_take(self.response, rows), index=None)

    def with_columns(self, X: Matrix, rounding: Array | None = None) -> Rows:
        description = replace(
            self.description, p=X.p, schema=None, layout=type(X), rounding=rounding, categories=X.categories
        )
        return replace(self, X=X, description=description)

    def select(self, columns: Array) -> Rows:
        """The columns at these rising positions."""
        X, rounding = (
            self.X if len(columns) == self.X.p else self.X.select(columns, self.n_jobs),
            self.description.rounding,
        )
        return self.with_columns(X, None if rounding is None else rounding[columns])

    def slabs(self, least_rows: int = 1) -> Iterator[Rows]:
        """A few rows at a time, made dense."""
        for part, slab in self.X.slabs(least_rows):
            yield replace(self, X=DenseMatrix(slab), response=_take(self.response, part), index=None)

    def with_classes(self, classes: Array) -> Rows:
        """Numbered by `classes`, which holds all of these rows' own."""
        own = self.description.classes
        if own is None or not len(own) or len(own) == len(classes):
            return self
        numbers = np.searchsorted(classes, own).astype(float)
        rows = self.with_response(Y=frozen(numbers[self.Y.astype(np.intp)]))
        return replace(rows, description=replace(self.description, classes=classes))

    def column_name(self, j: int) -> str:
        """Column j of [X, Y], for a message."""
        description = self.description
        if j < description.p:
            return f"X, column {description.schema.features[j]!r}" if description.schema else f"X, column {j}"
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


def missing_error(where: str, incomplete: Array, index: Any, value: float = np.nan) -> ValueError:
    i, count = int(incomplete.argmax()), int(incomplete.sum())
    kind = "a missing value (NaN)" if np.isnan(value) else "an infinite value (inf)"
    return ValueError(
        f"{where} has {kind} in row {i if index is None else index[i]}; "
        f"pass missing='drop' to leave out incomplete rows ({count:,} found)"
    )
