"""Orthonormal changes of basis, which an L2 penalty does not mind, for columns that scaling cannot condition."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .data.matrices import DenseMatrix
from .data.rows import Description, Rows, Source
from .data.sparse import append_columns
from .kernels.vectors import Array
from .linear import LinearObjective
from .moments import Moments, survey
from .options import Options


class Rotation:
    """A source in another basis, and the maps of parameters (k, columns + 1) to and from it."""

    def __init__(self, source: Source, given: Moments) -> None:
        self.source, self.moments = source, replace(source.reduce(survey, False), typical=given.typical)

    def rotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def unrotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def objective(self, options: Options, target: int, delta: float) -> "RotatedObjective":
        return RotatedObjective(self, options, target, delta)


@dataclass
class Turn:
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


def _on_turned(rows: Rows, turn: Turn, task: Callable[..., Any], *arguments: Any) -> Any:
    return task(turn.apply(rows), *arguments)


class _TurnedChunks:
    repeatable = True

    def __init__(self, source: Source, turn: Turn) -> None:
        self._source, self._turn, kept = source, turn, len(turn.kept)
        self.about: Description = replace(
            source.about, p=kept + turn.Q.shape[1], schema=None, sparse=source.about.sparse and kept > 0
        )

    def reduce(self, task: Callable[..., Any], *arguments: Any) -> Any:
        return self._source.reduce(_on_turned, self._turn, task, *arguments)


class Basis(Rotation):
    """Rows in memory are turned once, into a copy; chunks are turned on each pass."""

    def __init__(self, source: Source, moments: Moments, turn: Turn, turned: Rows | None = None) -> None:
        turned = turned or (turn.apply(source) if isinstance(source, Rows) else None)
        super().__init__(turned or _TurnedChunks(source, turn), moments)
        self.turn, self.p = turn, source.about.p

    def rotated(self, parameters: Array) -> Array:
        turn, coef = self.turn, parameters[:, self.turn.columns]
        return np.column_stack([parameters[:, turn.kept], coef @ turn.Q, parameters[:, -1] + coef @ turn.shift])

    def unrotated(self, parameters: Array) -> Array:
        turn, out = self.turn, np.zeros((len(parameters), self.p + 1))
        out[:, turn.kept] = parameters[:, : len(turn.kept)]
        out[:, turn.columns] = coef = parameters[:, len(turn.kept) : -1] @ turn.Q.T
        out[:, -1] = parameters[:, -1] - coef @ turn.shift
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
