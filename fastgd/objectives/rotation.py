"""Orthonormal changes of basis, which an L2 penalty does not mind, for columns that scaling cannot condition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data.matrices import DenseMatrix
from ..data.rows import Description, Rows, Source
from ..data.sparse import append_columns
from ..kernels.simd import Array
from ..linalg.moments import Moments, take_moments
from ..model.options import Options
from .glm import LinearObjective


class Rotation:
    """A source in another basis, and the maps of parameters (k, columns + 1) to and from it."""

    def __init__(self, source: Source, given: Moments) -> None:
        self.source, self.moments = source, replace(source.reduce(take_moments, False), typical=given.typical)

    def rotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def unrotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def objective(self, options: Options, target: int, delta: float) -> RotatedObjective:
        return RotatedObjective(self, options, target, delta)


@dataclass
class ColumnRotation:
    """The `kept` columns as they are, then (X[:, columns] - shift)·Q."""

    columns: Array
    kept: Array
    shift: Array
    Q: Array

    def apply(self, rows: Rows) -> Rows:
        X = rows.select(self.columns).X
        lines = np.zeros((self.Q.shape[1], X.p + 1))
        lines[:, :-1] = self.Q.T
        Z = (DenseMatrix(X.dense()) if X.sparse else X).scores(lines, self.shift, rows.n_jobs)
        return rows.with_columns(append_columns(rows.X.select(self.kept), Z) if len(self.kept) else DenseMatrix(Z))


def _on_turned(rows: Rows, columns_rotation: ColumnRotation, task: Callable[..., Any], *arguments: Any) -> Any:
    return task(columns_rotation.apply(rows), *arguments)


class _RotatedChunks:
    repeatable = True

    def __init__(self, source: Source, columns_rotation: ColumnRotation) -> None:
        self._source, self._turn, kept = source, columns_rotation, len(columns_rotation.kept)
        self.description: Description = replace(
            source.description,
            p=kept + columns_rotation.Q.shape[1],
            schema=None,
            sparse=source.description.sparse and kept > 0,
        )

    def reduce(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return self._source.reduce(_on_turned, self._turn, task, *arguments)


class Basis(Rotation):
    """Rows in memory are turned once, into a copy; chunks are turned on each pass."""

    def __init__(
        self, source: Source, moments: Moments, columns_rotation: ColumnRotation, turned: Rows | None = None
    ) -> None:
        turned = turned or (columns_rotation.apply(source) if isinstance(source, Rows) else None)
        super().__init__(turned or _RotatedChunks(source, columns_rotation), moments)
        self.columns_rotation, self.p = columns_rotation, source.description.p

    def rotated(self, parameters: Array) -> Array:
        columns_rotation, coef = self.columns_rotation, parameters[:, self.columns_rotation.columns]
        return np.column_stack(
            [
                parameters[:, columns_rotation.kept],
                coef @ columns_rotation.Q,
                parameters[:, -1] + coef @ columns_rotation.shift,
            ]
        )

    def unrotated(self, parameters: Array) -> Array:
        columns_rotation, out = self.columns_rotation, np.zeros((len(parameters), self.p + 1))
        out[:, columns_rotation.kept] = parameters[:, : len(columns_rotation.kept)]
        out[:, columns_rotation.columns] = coef = parameters[:, len(columns_rotation.kept) : -1] @ columns_rotation.Q.T
        out[:, -1] = parameters[:, -1] - coef @ columns_rotation.shift
        return out


class RotatedObjective(LinearObjective):
    def __init__(self, rotation: Rotation, options: Options, target: int, delta: float) -> None:
        super().__init__(rotation.source, rotation.moments, options, target, delta)
        self.rotation = rotation

    def to_user(self, theta: Array) -> Array:
        return self.rotation.unrotated(super().to_user(theta))

    def jacobian(self) -> Array:
        return self.rotation.unrotated(super().jacobian())

    def from_user(self, parameters: Array) -> Array:
        return super().from_user(self.rotation.rotated(parameters))
