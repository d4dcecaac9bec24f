"""The checks that turn X, y and the like into `Rows`. NaN in numeric columns is left for the first pass to find."""

from dataclasses import dataclass, field, replace

import numpy as np
lazy import pandas

from ..kernels.passes import Response
from ..kernels.simd import Array
from ..model.options import Options
from .encoding import release_references, retype_blanks
from .features import Built, Features, NewLevels, read_features
from .frames import Frame, as_frame
from .keys import key_names, read_clusters
from .matrices import as_floats, frozen
from .rows import NO_OFFSET, NO_WEIGHTS, Description, Rows, missing_error
from .schema import Schema
from .series import Given, is_pandas
from .targets import (
    aligned,
    is_label_matrix,
    read_label_matrix,
    read_labels,
    read_offset,
    read_targets,
    read_weights,
    target_names,
)

_LEAST_WEIGHT = 1e-100  # for the heaviest row, so that sums of weighted squares stay in range
_MOST_WEIGHT = 1e100


@dataclass(slots=True)
class _Beside:
    """What is given for each row beside X, with the rows first."""

    y: Array
    classes: Array | None = None
    weights: Array = field(default_factory=lambda: NO_WEIGHTS)
    offset: Array | None = None
    clusters: tuple[Array, ...] = ()
    gaps: dict[str, Array] = field(default_factory=dict)  # masks of the incomplete rows, by argument

    def take(self, rows: Array) -> _Beside:
        weights = self.weights[rows] if len(self.weights) else self.weights
        offset = None if self.offset is None else self.offset[rows]
        return _Beside(self.y[rows], self.classes, weights, offset, tuple(keys[rows] for keys in self.clusters))

    def drop_unused_classes(self, classes: Array) -> None:
        numbers = self.y.astype(np.intp)
        counted = numbers[self.weights > 0] if len(self.weights) else numbers
        is_used = np.bincount(counted, minlength=len(classes)) > 0
        if not is_used.all():
            self.classes = classes[is_used]
            self.y = np.maximum(np.cumsum(is_used) - 1.0, 0)[numbers]


def prepare(
    X: Given,
    y: Given,
    weights: Given,
    options: Options,
    schema: Schema | None = None,
    is_part: bool = False,
    *,
    for_estimator: bool = False,
    new_levels: NewLevels | None = None,
) -> tuple[Rows, Array | None]:
    """Checked rows, and the positions of those kept if any were dropped.

    Parameters
    ----------
    schema
        That of earlier rows. A level that it lacks is refused, unless `new_levels` says otherwise.
    is_part
        The rows are a part of larger data, and so there may be none.
    for_estimator
        Follow scikit-learn: match rows by position, sort the classes, need a column, and take several labels a row.
    """
    if schema and options.resume is not None:
        _check_references(schema, options)
    frame = as_frame(X)
    if frame and schema and schema.fills and new_levels in (NewLevels.ADD, NewLevels.ADD_DECLARED):
        schema = retype_blanks(schema, frame, options)
    named = _named_columns(frame, weights, options)
    features = read_features(X, frame.without(named) if frame and named else frame, options, schema)
    _check_shape(features, is_part, needs_column=for_estimator or not options.fit_intercept)

    index = X.index if frame and is_pandas(X) else None
    if index is None and type(y) is not np.ndarray and is_pandas(y):
        index = y.index
    beside = _read_beside(frame, features.n, y, weights, options, None if for_estimator else index, for_estimator)

    n_given = features.n
    kept = _complete_rows(features.gaps(options.missing) | beside.gaps, options.missing, index, is_part)
    if kept is not None:
        features = features.take(kept)
        beside = beside.take(kept)
        index = None
    if len(beside.weights):
        _check_heaviest(beside.weights.max(), is_part)
    if beside.classes is not None and beside.y.ndim == 1 and (kept is not None or len(beside.weights)):
        beside.drop_unused_classes(beside.classes)

    if new_levels is None:
        new_levels = NewLevels.ADD if schema is None else NewLevels.REFUSE
    built = features.build(beside.weights, new_levels, is_part)
    response = _response(beside, options)
    description = _describe(X, y, built, beside, response, options)
    rows = Rows(built.matrix, response, description, options.n_jobs, n_given - features.n, index, beside.clusters)
    if description.has_offset and not (is_part and beside.classes is not None):
        rows.check_offset()
    return rows, kept


def prepare_batch(X: Given, y: Given, weights: Given, options: Options, earlier: Description | None) -> Rows:
    """A batch of `partial_fit`. Its schema is the earlier one itself, unless the batch has a new level or flag."""
    schema = earlier.schema if earlier else None
    schema = schema and release_references(schema, options)
    rows, _ = prepare(X, y, weights, options, schema, True, for_estimator=True, new_levels=NewLevels.ADD)
    return rows if earlier is None else conform(rows, earlier)


def conform(rows: Rows, earlier: Description) -> Rows:
    """With the targets in the order of earlier rows, whose columns, targets and offset these must have."""
    own = rows.description
    width = own.p if earlier.schema is None else own.n_inputs
    if width != earlier.n_inputs or own.n_targets != earlier.n_targets:
        raise ValueError(
            f"it has {width} columns and {own.n_targets} targets, "
            f"but the earlier rows have {earlier.n_inputs} and {earlier.n_targets}"
        )
    if earlier.schema is None and own.schema and not own.schema.is_plain:
        raise ValueError("the earlier rows were an array, so these cannot have columns that need encoding")
    if own.needs_offset != earlier.needs_offset:
        raise ValueError("an offset must be given for all the rows, earlier ones included, or for none")
    names = earlier.target_names
    if own.n_targets == 1 or not (names and own.target_names) or own.target_names == names:
        return rows
    if sorted(own.target_names) != sorted(set(names)):
        raise ValueError(f"y has the columns {own.target_names!r:.100}, but the earlier rows have {names!r:.100}")
    rows = rows.with_response(Y=frozen(rows.Y[[own.target_names.index(name) for name in names]]))
    return replace(rows, description=replace(own, target_names=names))


def _check_references(schema: Schema, options: Options) -> None:
    """A model of format 1, which has no shares, goes on with the references that it was fitted with."""
    for column, wanted in zip(schema.columns, release_references(schema, options).columns):
        if wanted is not column and column.shares is not None:
            raise ValueError(
                f"with these options every level of column {column.name!r} needs a coefficient, "
                "but the earlier fit has none for the first; fit afresh, without resume"
            )


def _named_columns(frame: Frame | None, weights: Given, options: Options) -> list[str]:
    """The columns of X that are not features."""
    if weights is None and options.offset is None and options.cluster is None:
        return []
    given = {"sample_weight": weights, "offset": options.offset}
    named = [(option, name) for option, name in given.items() if isinstance(name, str)]
    named += [("cluster", name) for name in key_names(frame, options.cluster)]
    for option, name in named:
        if frame is None:
            raise TypeError(f"{option} names the column {name!r}, so X must be a DataFrame")
        if name not in frame.names:
            raise ValueError(f"{option} names the column {name!r}, which X lacks")
    return [name for _, name in named]


def _check_shape(features: Features, is_part: bool, needs_column: bool) -> None:
    shape = (features.n, features.width)
    if not features.n and not is_part:
        raise ValueError(f"X has no rows: its shape is {shape}")
    if not features.width and needs_column:
        raise ValueError(f"X has no columns: its shape is {shape}; only fastgd.fit with an intercept needs none")


def _read_beside(
    frame: Frame | None,
    n: int,
    y: Given,
    weights: Given,
    options: Options,
    index: pandas.Index | None,
    for_estimator: bool,
) -> _Beside:
    if y is None:
        raise TypeError("y must be an array of targets, not None")
    if isinstance(y, str):
        raise TypeError(f"y must hold the targets, not a name; pass X[{y!r}], and leave that column out of X")
    y = aligned(y, index, "y")
    family = options.family
    classes = None
    if family.takes_labels and for_estimator and is_label_matrix(y):
        classes, y = read_label_matrix(y)
    elif family.takes_labels:
        classes, y = read_labels(y, keeps_order=not for_estimator)
    beside = _Beside(read_targets(y, n, family), classes, NO_WEIGHTS)
    if weights is not None:
        beside.weights = read_weights(row_values(frame, weights, index, "sample_weight"), n)
        if n and not beside.weights.max() < np.inf:
            beside.gaps["sample_weight"] = ~np.isfinite(beside.weights)
    if options.offset is not None:
        beside.offset = read_offset(row_values(frame, options.offset, index, "offset"), n)
        beside.gaps["offset"] = ~np.isfinite(beside.offset).all(axis=1)
    if options.cluster is not None:
        beside.clusters, beside.gaps["cluster"] = read_clusters(frame, options.cluster, index, n)
    if options.missing != "raise" or classes is not None:
        is_known = np.isfinite(beside.y)
        beside.gaps["y"] = ~(is_known if is_known.ndim == 1 else is_known.all(axis=1))
    return beside


def row_values(frame: Frame | None, given: Given, index: pandas.Index | None, option: str) -> Given:
    """What an option gives for each row, as an array in X's order or as a column that it names."""
    if frame is None or not isinstance(given, str):
        return aligned(given, index, option)
    series = frame.column(given)
    if not series.is_numeric:
        raise ValueError(f"{option} names the column {given!r}, which holds {series.content}, not numbers")
    return series.numbers()


def _complete_rows(gaps: dict[str, Array], missing: str, index: pandas.Index | None, is_part: bool) -> Array | None:
    """The positions of the rows to keep, unless that is all of them."""
    if not (gaps := gaps and {where: mask for where, mask in gaps.items() if mask.any()}):
        return None
    if missing == "raise":
        where, mask = next(iter(gaps.items()))
        raise missing_error(where, mask, index)
    kept = np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))
    if not len(kept) and not is_part:
        raise ValueError(f"no rows are left: every one has a missing value (in {'; '.join(gaps)})")
    return kept


def _check_heaviest(weight: float, is_part: bool) -> None:
    if weight == 0 and not is_part:
        raise ValueError("sample_weight is zero for every row")
    if weight and not _LEAST_WEIGHT < weight < _MOST_WEIGHT:
        raise ValueError(f"the largest sample_weight is {weight:.3g}; rescale them to between 1e-100 and 1e100")


def _response(beside: _Beside, options: Options) -> Response:
    Y = as_floats(beside.y[None] if beside.y.ndim == 1 else beside.y.T)
    weights = frozen(beside.weights) if len(beside.weights) else NO_WEIGHTS
    if beside.offset is None:
        return Response(frozen(Y), weights, NO_OFFSET)
    offset = as_floats(beside.offset.T)
    if options.family.link_name or options.family.takes_labels:
        return Response(frozen(Y), weights, frozen(offset))
    if len(offset) not in (1, len(Y)):
        raise ValueError(f"offset has {len(offset)} columns; it needs one, or one for each of y's {len(Y)}")
    return Response(frozen(Y - offset), weights, NO_OFFSET)


def _describe(X: Given, y: Given, built: Built, beside: _Beside, response: Response, options: Options) -> Description:
    matrix = built.matrix
    return Description(
        p=matrix.p,
        n_targets=len(response.Y),
        flat_target=beside.y.ndim == 1,
        schema=built.schema,
        target_names=target_names(y),
        classes=beside.classes,
        layout=type(matrix),
        rounding=built.rounding,
        has_offset=response.offset is not NO_OFFSET,
        categories=matrix.categories,
        needs_offset=beside.offset is not None,
        offset_column=options.offset if isinstance(options.offset, str) else None,
        is_bool=built.schema is None and hasattr(X, "dtype") and X.dtype.kind == "b",
    )
