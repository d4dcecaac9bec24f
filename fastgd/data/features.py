"""X on its way to a matrix. Its gaps are found, and rows dropped, before any level is counted."""

import enum
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

from ..kernels.simd import Array
from ..model.options import Options
from . import encoding
from .arrays import as_matrix, as_table
from .encoding import Values
from .frames import Frame, array_frame
from .levels import Categories
from .matrices import DenseMatrix, Matrix, is_sparse, rounding_of
from .schema import Schema
from .series import Given


class NewLevels(enum.Enum):
    """What to do with a level that the schema lacks."""

    ADD = enum.auto()  # if a row that counts has it
    ADD_DECLARED = enum.auto()  # also if the column's type only lists it
    REFUSE = enum.auto()
    IGNORE = enum.auto()  # an earlier pass has shown that only rows that do not count have one


class Built(NamedTuple):
    matrix: Matrix
    schema: Schema | None
    rounding: Array | None


class Features(Protocol):
    n: int
    width: int  # in input columns

    def gaps(self, missing: str) -> dict[str, Array]:
        """Masks of incomplete rows, by where the gap is. Under "raise", numbers are left for the first pass."""

    def take(self, rows: Array) -> Self: ...

    def build(self, weights: Array, new_levels: NewLevels, is_part: bool) -> Built: ...


class _Numbers:
    """A matrix that needs no encoding."""

    def __init__(self, built: Built) -> None:
        self._built = built
        self.n = built.matrix.n
        self.width = built.matrix.p

    def gaps(self, missing: str) -> dict[str, Array]:
        return {"X": self._built.matrix.incomplete_rows()} if missing == "drop" else {}

    def take(self, rows: Array) -> _Numbers:
        return _Numbers(self._built._replace(matrix=self._built.matrix.take(rows)))

    def build(self, weights: Array, new_levels: NewLevels, is_part: bool) -> Built:
        return self._built


@dataclass
class _Columns:
    """Columns to be encoded one by one."""

    schema: Schema
    values: list[Values]
    n: int
    width: int
    array: Array | None = None  # that holds them all

    def gaps(self, missing: str) -> dict[str, Array]:
        if self.schema.fills:
            return {}
        return {
            f"X, column {name!r}": mask
            for name, values in zip(self.schema.names, self.values)
            if (missing != "raise" or isinstance(values, Categories)) and (mask := encoding.gaps_in(values)) is not None
        }

    def take(self, rows: Array) -> _Columns:
        return replace(self, values=[encoding.take(values, rows) for values in self.values], n=len(rows), array=None)

    def build(self, weights: Array, new_levels: NewLevels, is_part: bool) -> Built:
        schema = self.schema
        if new_levels in (NewLevels.ADD, NewLevels.ADD_DECLARED):
            schema = encoding.learn(schema, self.values, weights, new_levels is NewLevels.ADD_DECLARED)
        encoded = encoding.encode(schema, self.values, self.n)
        if new_levels is NewLevels.REFUSE:
            for unseen in encoded.unseen:
                counted = unseen._replace(rows=unseen.rows[weights[unseen.rows] > 0]) if len(weights) else unseen
                if names := counted.names(1):
                    raise ValueError(f"column {unseen.column.name!r} has the level {names[0]!r}, which the model lacks")
        is_untouched = schema.is_plain and all(part is own for part, own in zip(encoded.parts, self.values))
        matrix = DenseMatrix(self.array) if is_untouched and self.array is not None else encoded.matrix(is_part)
        return Built(matrix, schema, encoding.feature_rounding(schema, self.values))


def read_features(X: Given, frame: Frame | None, options: Options, schema: Schema | None) -> Features:
    """`frame` is X's features, if X is a table. A `schema` is that of earlier rows."""
    fills = schema.fills if schema else options.missing == "fill"
    if schema and schema.fills != (options.missing == "fill") and options.missing != "drop":
        raise ValueError("missing='fill' cannot be turned on or off once a model has columns; fit a new one")
    if frame is None and not fills:
        require_plain(schema)
        matrix = as_matrix(X, options.n_jobs)
        if schema and matrix.p != schema.p:
            raise ValueError(f"X has {matrix.p} columns, but the model has {schema.p}")
        return _Numbers(Built(matrix, schema, matrix.rounding))
    if frame is not None and schema is None and not fills and (plain := frame.as_array()) is not None:
        whole, dtypes = plain
        return _Numbers(Built(DenseMatrix(whole), encoding.plain_schema(frame.names, dtypes), rounding_of(dtypes)))
    array = None
    if frame is None:
        require_plain(schema)
        array = dense_for_filling(X)
        frame = array_frame(array)
    if schema is None:
        schema, values = encoding.read_new(frame, options, is_named=array is None)
        return _Columns(schema, values, frame.n, len(values), array)
    if array is not None or not schema.is_named:
        frame = by_position(frame, schema)
    if extra := sorted(set(frame.names) - set(schema.names)):
        raise ValueError(f"X has the column {extra[0]!r}, which the first rows lack")
    return _Columns(schema, encoding.read_known(frame, schema), frame.n, len(schema.columns), array)


def require_plain(schema: Schema | None) -> None:
    """For an X that is no table."""
    if schema and schema.categories:
        raise TypeError(f"this model encodes the column {schema.categories[0].name!r}, so X must be a DataFrame")


def dense_for_filling(X: Given) -> Array:
    if is_sparse(X):
        raise TypeError("missing='fill' needs a dense array or a DataFrame; for sparse X there is missing='drop'")
    return as_table(X)


def by_position(frame: Frame, schema: Schema) -> Frame:
    """The frame's columns under the schema's names."""
    if len(frame.names) != len(schema.names):
        raise ValueError(f"X has {len(frame.names)} columns, but the model has {len(schema.names)}")
    own_name = dict(zip(schema.names, frame.names))
    return Frame(schema.names, frame.n, lambda name: frame.column(own_name[name]))
