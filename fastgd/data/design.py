"""New rows, in the form that a model was fitted on."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..errors import warn
from ..kernels.simd import Array
from . import encoding
from .arrays import as_matrix, real_array
from .encoding import Unseen
from .features import by_position, dense_for_filling, require_plain
from .frames import Frame, array_frame, as_frame
from .inputs import row_values
from .levels import Categories
from .matrices import SMALL, DenseMatrix, Matrix, is_sparse
from .rows import Description
from .schema import Schema
from .series import Given, is_pandas
from .targets import read_offset

_MOST_NAMED = 5  # levels or columns in one warning
_NO_ROWS = np.empty(0, np.intp)


def is_finite(values: Array) -> bool:
    return math.isfinite(values.item()) if values.size == 1 else bool(np.isfinite(values).all())


def small_scores(X: Array, theta: Array) -> Array:
    """Quicker than setting up a pass; unlike `@`, einsum gives no warning of its own for an infinite value."""
    return np.einsum("ij,kj->ik", X, theta[:, :-1]) + theta[:, -1]


@dataclass
class Design:
    """Rows to predict, and what stands between some of them and a prediction."""

    description: Description
    matrix: Matrix
    offset: Array | None = None  # (1 or k, n)
    unseen: list[Unseen] = field(default_factory=list)  # levels that their column's shares stand for
    gaps: dict[str, Array] = field(default_factory=dict)  # the positions of rows that get no prediction, by cause
    causes: list[str] = field(default_factory=list)  # of scores that the caller has made NaN

    @property
    def n(self) -> int:
        return self.matrix.n

    def scores(self, theta: Array, n_jobs: int | None = None) -> Array:
        """(n, k) under theta (k, p + 1), without the offset."""
        if self._is_small:
            scores = small_scores(self.matrix.dense(), theta)
        else:
            scores = self.matrix.scores(theta, np.zeros(self.matrix.p), n_jobs)
        for unseen, effect in zip(self.unseen, self._unseen_effects(theta)):
            scores[unseen.rows] += effect
        return scores

    def predict(
        self, theta: Array, convert: Callable[[Array], Array] | None, n_jobs: int | None = None, is_strict: bool = False
    ) -> tuple[Array, Array]:
        """The finished scores, or what `convert` makes of them; and the positions of the rows whose scores are NaN.

        They are converted a run of rows at a time, so no array is held but the one returned.
        """
        if self._is_small:
            scores = self.scores(theta)
            missing = self._complete(slice(0, self.n), scores, are_finite=False)
            self.report(missing, is_strict)
            return (convert(scores) if convert else scores), missing
        like = np.empty((0, len(theta)))
        like = convert(like) if convert else like
        out = np.empty((self.n, *like.shape[1:]), like.dtype)
        effects = self._unseen_effects(theta)
        found = [_NO_ROWS]

        def visit(part: slice, scores: Array, are_finite: bool) -> None:
            for unseen, effect in zip(self.unseen, effects):
                scores[_within(unseen.rows, part)] += effect
            found.append(self._complete(part, scores, are_finite))
            if convert:
                out[part] = convert(scores)

        self.matrix.visit_scores(theta, np.zeros(self.matrix.p), n_jobs, visit, None if convert else out)
        missing = np.sort(np.concatenate(found))
        self.report(missing, is_strict)
        return out, missing

    @property
    def _is_small(self) -> bool:
        return isinstance(self.matrix, DenseMatrix) and self.matrix.entries <= SMALL

    def _unseen_effects(self, theta: Array) -> list[Array]:
        return [(theta[:, column.features] * column.shares).sum(axis=1) for column, _, _ in self.unseen]

    def slabs(self) -> Iterator[tuple[slice, Array]]:
        """The features of a few rows at a time, dense."""
        for part, slab in self.matrix.slabs():
            slab = slab.astype(np.float64) if self.unseen else slab
            for column, rows, _ in self.unseen:
                slab[_within(rows, part), column.features] = column.shares
            yield part, slab

    def finish(self, scores: Array, is_strict: bool = False) -> Array:
        """Add the offset, and make the scores of incomplete rows NaN under one warning, or else refuse those rows."""
        self.report(self._complete(slice(0, self.n), scores, are_finite=False), is_strict)
        return scores

    def _complete(self, part: slice, scores: Array, are_finite: bool) -> Array:
        """`finish` for the scores of some rows, which may be known to be finite. Returns the rows made NaN."""
        if self.offset is not None:
            with np.errstate(invalid="ignore"):
                scores += self.offset.T[part]
        for rows in self.gaps.values():
            scores[_within(rows, part)] = np.nan
        if (are_finite and self.offset is None and not self.gaps) or is_finite(scores):
            return _NO_ROWS
        missing = np.flatnonzero(~np.isfinite(scores).all(axis=1))
        scores[missing] = np.nan
        return missing + part.start

    def report(self, missing: Array, is_strict: bool = False) -> None:
        """Warn of unseen levels and of the rows at these positions, which have no prediction."""
        notes = [_unseen_note(unseen) for unseen in self.unseen[:_MOST_NAMED]]
        if len(missing):
            causes = "; ".join([*self.gaps, *self.causes, *self._numeric_causes(missing)])
            if is_strict and causes:
                raise ValueError(
                    f"X cannot be predicted, first in row {missing[0]}: {causes}. Fit with missing='fill' to give "
                    "every row a prediction, or set missing='drop' to give such rows none"
                )
            notes.insert(
                0, f"{len(missing):,} of {self.n:,} predictions are missing: {causes or 'the scores overflow'}"
            )
        if notes:
            warn("; ".join(notes), UserWarning)

    def _numeric_causes(self, missing: Array) -> list[str]:
        schema = self.description.schema
        sample = self.matrix.take(missing[: max(1, SMALL // max(self.matrix.p, 1))]).dense()
        faulty = np.flatnonzero(~np.isfinite(sample).all(axis=0))[:_MOST_NAMED].tolist()
        names = [schema.feature_name(j) for j in faulty] if schema else faulty
        causes = [f"column {name!r} has a missing or infinite value (NaN or inf)" for name in names]
        if self.offset is not None and not np.isfinite(self.offset[:, missing]).all():
            causes.append("the offset has a missing or infinite value")
        return causes


def _within(rows: Array, part: slice) -> Array:
    """Of rising positions, those in the slice, counted from its start."""
    first, last = np.searchsorted(rows, [part.start, part.stop])
    return rows[first:last] - part.start


def _unseen_phrase(unseen: Unseen) -> str:
    return f"column {unseen.column.name!r} has the unseen level {', '.join(map(repr, unseen.names(_MOST_NAMED)))}"


def _unseen_note(unseen: Unseen) -> str:
    count = len(unseen.rows)
    return f"{_unseen_phrase(unseen)} in {count:,} {'row' if count == 1 else 'rows'}, predicted as a typical level"


def read_design(description: Description, X: Given, offset: Given = None, n_jobs: int | None = None) -> Design:
    """A frame's columns are found by name, and any others are not looked at."""
    schema = description.schema
    if schema and _is_one_row(X, schema):
        X = X.to_frame().T.infer_objects()
    frame = as_frame(X)
    if offset is None and description.needs_offset:
        offset = description.offset_column
        if offset is None or frame is None or offset not in frame.names:
            column = "" if offset is None else f"give X the column {offset!r}, or "
            raise ValueError(f"this model was fitted with an offset; {column}pass offset=, with offset=0 for rates")
    if isinstance(offset, str) and (frame is None or offset not in frame.names):
        raise ValueError(f"offset names the column {offset!r}, which X lacks")

    if frame is None:
        design = _from_array(description, X, n_jobs)
    else:
        design = _from_frame(description, frame.without([offset]) if isinstance(offset, str) else frame)
    if offset is not None:
        index = X.index if is_pandas(X) else None
        design.offset = read_offset(row_values(frame, offset, index, "offset"), design.n).T
        if len(design.offset) not in (1, description.n_outputs):
            raise ValueError(
                f"offset has {len(design.offset)} columns, but the model has {description.n_outputs} scores"
            )
    return design


def _is_one_row(X: Given, schema: Schema) -> bool:
    """As `table.iloc[0]` gives it: a Series labelled by the columns."""
    if not is_pandas(X) or X.ndim != 1 or len(schema.names) < 2:
        return False
    return X.index.astype(str).isin(schema.names).sum() == len(schema.names)


def _from_array(description: Description, X: Given, n_jobs: int | None) -> Design:
    schema = description.schema
    require_plain(schema)
    width = description.n_inputs
    if not is_sparse(X) and (X := real_array(X, "X")).ndim == 1 and len(X) == width > 1:
        raise ValueError(f"a 1-D X is one column, but the model has {width}; pass one row as [[...]]")
    if schema and schema.fills:
        return _encoded(description, by_position(array_frame(dense_for_filling(X)), schema), schema)
    matrix = as_matrix(X, n_jobs)
    if matrix.p != width:
        raise ValueError(f"X has {matrix.p} columns, but the model has {width}")
    return Design(description, matrix)


def _from_frame(description: Description, frame: Frame) -> Design:
    schema = description.schema
    if schema is None:
        if len(frame.names) != description.p:
            raise ValueError(f"X has {len(frame.names)} columns, but the model has {description.p}")
        schema = encoding.plain_schema(frame.names, [np.dtype(float)] * description.p)
    elif not schema.is_named:
        frame = by_position(frame, schema)
    if schema.is_plain and not schema.fills and frame.names == schema.names and (plain := frame.as_array()):
        return Design(description, DenseMatrix(plain[0]))
    return _encoded(description, frame, schema)


def _encoded(description: Description, frame: Frame, schema: Schema) -> Design:
    values = encoding.read_known(frame, schema)
    encoded = encoding.encode(schema, values, frame.n)
    design = Design(description, encoded.matrix())
    for unseen in encoded.unseen:
        if unseen.column.shares is None:
            design.gaps[_unseen_phrase(unseen)] = unseen.rows
        else:
            design.unseen.append(unseen)
    for name, own in zip(schema.names, values):
        if isinstance(own, Categories) and not schema.fills and (mask := encoding.gaps_in(own)) is not None:
            design.gaps[f"column {name!r} has a missing value"] = np.flatnonzero(mask)
    return design
