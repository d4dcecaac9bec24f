"""Checked rows, and the sources that solvers read them from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..kernels.losses import FAMILIES, Loss
from ..kernels.simd import Array
from .matrices import DenseMatrix, Matrix, frozen
from .schema import Schema

NO_WEIGHTS = frozen(np.empty(0))


@dataclass
class Description:
    """What the columns and targets are."""

    p: int
    n_targets: int = 1
    flat_target: bool = True  # y was 1-D
    schema: Schema | None = None
    target_names: list[str] | None = None
    classes: Array | None = None
    sparse: bool = False

    @property
    def feature_names(self) -> list[str]:
        return self.schema.features if self.schema else [f"x{j}" for j in range(self.p)]

    @property
    def n_scores(self) -> int:
        """For each target: one, but for softmax."""
        return len(self.classes) if self.classes is not None and len(self.classes) > 2 else 1

    @property
    def n_outputs(self) -> int:
        """The rows of coefficients."""
        return self.n_targets * self.n_scores

    def build_loss(self, name: str, delta: float) -> Loss:
        return FAMILIES[name].build(delta, 0 if self.classes is None else len(self.classes))

    @property
    def output_names(self) -> list[str]:
        if self.classes is not None:
            return [str(label) for label in self.classes[-self.n_outputs :]]
        return self.target_names or (["y"] if self.flat_target else [f"y{a}" for a in range(self.n_targets)])

    def check(self, loss: str, parameters: Array) -> None:
        """Refuse a loaded model whose parts disagree."""
        is_sized = parameters.shape == (self.n_outputs, self.p + 1) and len(self.feature_names) == self.p
        if not is_sized or parameters.dtype != float:
            raise ValueError("its coefficients do not match its columns")
        if FAMILIES[loss].takes_labels != (self.classes is not None):
            raise ValueError("its classes do not match its loss")


class Source(Protocol):
    """Rows in memory, in a stream or on a cluster."""

    description: Description
    repeatable: bool

    def reduce(self, task: Callable[..., Any], *arguments: Any) -> Any:
        """The sum of `task(rows, *arguments)` over all the rows."""


@dataclass
class Rows:
    X: Matrix
    Y: Array  # (targets, n); class numbers under log loss
    weights: Array  # or NO_WEIGHTS
    description: Description
    n_jobs: int | None = None
    dropped: int = 0
    index: Any = None  # pandas labels, for messages
    repeatable = True

    def reduce(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return task(self, *arguments)

    def weights_or_ones(self) -> Array:
        return self.weights if len(self.weights) else np.ones(self.X.n)

    def take(self, rows: Any) -> Rows:
        weights = frozen(self.weights[rows]) if len(self.weights) else NO_WEIGHTS
        Y = frozen(np.ascontiguousarray(self.Y[:, rows] if isinstance(rows, slice) else self.Y.take(rows, axis=1)))
        return replace(self, X=self.X.take(rows), Y=Y, weights=weights, index=None)

    def with_columns(self, X: Matrix) -> Rows:
        return replace(self, X=X, description=replace(self.description, p=X.p, schema=None, sparse=X.sparse))

    def select(self, columns: Array) -> Rows:
        """The columns at these rising positions."""
        return self.with_columns(self.X if len(columns) == self.X.p else self.X.select(columns, self.n_jobs))

    def slabs(self, least_rows: int = 1) -> Iterator[Rows]:
        """A few rows at a time, made dense."""
        for part, slab in self.X.slabs(least_rows):
            Y, weights = frozen(np.ascontiguousarray(self.Y[:, part])), self.weights[part]
            yield replace(self, X=DenseMatrix(slab), Y=Y, weights=weights, index=None)

    def with_classes(self, classes: Array) -> Rows:
        """Numbered by `classes`, which holds all of these rows' own."""
        own = self.description.classes
        if own is None or not len(own) or len(own) == len(classes):
            return self
        numbers = np.searchsorted(classes, own).astype(float)
        return replace(
            self, Y=frozen(numbers[self.Y.astype(np.intp)]), description=replace(self.description, classes=classes)
        )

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


def missing_error(where: str, incomplete: Array, index: Any, value: float = np.nan) -> ValueError:
    i, count = int(incomplete.argmax()), int(incomplete.sum())
    kind = "a missing value (NaN)" if np.isnan(value) else "an infinite value (inf)"
    return ValueError(
        f"{where} has {kind} in row {i if index is None else index[i]}; "
        f"pass missing='drop' to leave out incomplete rows ({count:,} found)"
    )
