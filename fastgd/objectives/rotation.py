"""Orthonormal changes of basis, which a plain ridge does not mind, for columns that scaling cannot condition."""

from dataclasses import dataclass, replace

import numpy as np

from ..data.matrices import DenseMatrix
from ..data.rows import Description, Rows, Source, mapped
from ..data.tables import selected_categories
from ..kernels.simd import Array
from ..model.penalty import Penalty
from .glm import LinearObjective
from .problem import Problem


class Rotation:
    """A problem in another basis, and the maps of parameters (k, columns + 1) to and from it."""

    def __init__(self, given: Problem, source: Source, penalty: Penalty) -> None:
        self.problem = given.on(source, penalty, full=False)

    def rotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def unrotated(self, parameters: Array) -> Array:
        raise NotImplementedError

    def objective(self, problem: Problem, target: int) -> RotatedObjective:
        """`problem` is ours, perhaps with other families."""
        return RotatedObjective(problem, target, self)


@dataclass
class ColumnRotation:
    """The `kept` columns as they are, then (X[:, columns] - shift)·Q."""

    columns: Array
    kept: Array
    shift: Array
    Q: Array

    def __call__(self, rows: Rows) -> Rows:
        X = rows.select(self.columns).X
        lines = np.zeros((self.Q.shape[1], X.p + 1))
        lines[:, :-1] = self.Q.T
        Z = (X if X.is_dense else DenseMatrix(X.dense())).scores(lines, self.shift, rows.n_jobs)
        return rows.with_columns(rows.X.select(self.kept).appended(Z) if len(self.kept) else DenseMatrix(Z))


def selected(description: Description, columns: Array) -> Description:
    """Of chunks, what `Rows.select` will make of each."""
    categories = selected_categories(description.categories, columns)
    is_dense = not len(columns) or (description.categories and not categories)
    rounding = None if description.rounding is None else description.rounding[columns]
    layout = DenseMatrix if is_dense else description.layout
    return replace(description, p=len(columns), schema=None, layout=layout, rounding=rounding, categories=categories)


class Basis(Rotation):
    """Some columns rotated. They must share one L2 strength, and have no kinks."""

    def __init__(self, given: Problem, rotation: ColumnRotation, rotated: Rows | None = None) -> None:
        self.rotation = rotation
        self.p = given.description.p
        alike = np.append(rotation.kept, rotation.columns[: rotation.Q.shape[1]])
        description = replace(selected(given.description, rotation.kept), p=len(alike), rounding=None)
        super().__init__(given, rotated or mapped(given.source, rotation, description), given.penalty.select(alike))

    def rotated(self, parameters: Array) -> Array:
        rotation, coef = self.rotation, parameters[:, self.rotation.columns]
        intercept = parameters[:, -1] + coef @ rotation.shift
        return np.column_stack([parameters[:, rotation.kept], coef @ rotation.Q, intercept])

    def unrotated(self, parameters: Array) -> Array:
        rotation, out = self.rotation, np.zeros((len(parameters), self.p + 1))
        out[:, rotation.kept] = parameters[:, : len(rotation.kept)]
        out[:, rotation.columns] = coef = parameters[:, len(rotation.kept) : -1] @ rotation.Q.T
        out[:, -1] = parameters[:, -1] - coef @ rotation.shift
        return out


class RotatedObjective(LinearObjective):
    def __init__(self, problem: Problem, target: int, rotation: Rotation) -> None:
        super().__init__(problem, target)
        self.rotation = rotation

    def to_user(self, theta: Array) -> Array:
        return self.rotation.unrotated(super().to_user(theta))

    def jacobian(self) -> Array:
        return self.rotation.unrotated(super().jacobian())

    def from_user(self, parameters: Array) -> Array:
        return super().from_user(self.rotation.rotated(parameters))
