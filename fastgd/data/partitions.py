"""Dask collections. Workers run the same passes on their own partitions, and only the sums travel."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..model.families import SquaredError
from ..model.options import Options
from .inputs import aligned, prepare
from .rows import Description, Source
from .schema import is_pandas, level_name, refuse_text
from .stream import naming, prepare_part

_FAN_IN = 8


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__")


def _is_frame(value: Any) -> bool:
    return hasattr(value, "divisions")


def _by_rows(array: Any) -> Any:
    return array if _is_frame(array) or array.ndim == 1 or array.numblocks[1] == 1 else array.rechunk({1: -1})


def _delayed_parts(collection: Any) -> Any:
    """Left unfused, so that X and y cut from one table share its reading."""
    parts = collection.to_delayed(optimize_graph=False)
    return parts if _is_frame(collection) else parts.ravel()


def _lengths(collection: Any) -> tuple[int, ...]:
    if _is_frame(collection):
        return tuple(collection.map_partitions(len).compute())
    is_known = not np.isnan(collection.shape[0])
    return tuple((collection if is_known else collection.copy().compute_chunk_sizes()).chunks[0])


def _split_like(values: Any, X: Any, name: str) -> Any:
    """`values` in partitions that match X's, without a pass where they already do."""
    import dask.array

    if is_dask(values) and (values := _by_rows(values)).npartitions == X.npartitions:
        is_known = not any(_is_frame(part) or np.isnan(part.shape[0]) for part in (values, X))
        if not is_known or values.chunks[0] == X.chunks[0]:
            return values
    lengths = _lengths(X)
    if _is_frame(X) and is_pandas(values):
        values = aligned(values, X.index.compute(), name)
    if not is_dask(values):
        values = np.asarray(values)
        values = dask.array.from_array(values, chunks=values.shape, name=False)
    elif _is_frame(values):
        values = values.to_dask_array(lengths=True)
    elif np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    if values.shape[:1] != (sum(lengths),):
        raise ValueError(f"X has {sum(lengths):,} rows but {name} has shape {values.shape}")
    return values.rechunk((lengths, *values.shape[1:]))


def _run_part(work: Callable[..., Any], number: int, *chunk: Any) -> Any:
    return work(chunk, f"partition {number}")


@dataclass
class _Work:
    """A task with its arguments, sealed so that Dask does not take them for a part of its graph."""

    options: Options
    description: Description
    is_reread: bool
    task: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self, chunk: Any, name: str) -> Any:
        rows = prepare_part(chunk, self.options, self.description, name, self.is_reread)
        with naming(name):
            return None if rows is None else self.task(rows, *self.arguments)


def _add_up(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return functools.reduce(operator.add, present) if present else None


class Partitions(Source):
    """A source over a Dask array or DataFrame."""

    _is_reread = False

    def __init__(self, X: Any, y: Any, weights: Any, options: Options) -> None:
        import dask

        if options.solver == "sgd":
            raise ValueError(
                "solver='sgd' takes rows one after another and cannot be distributed; "
                "'auto', 'lstsq', 'newton', 'lbfgs' and 'gd' can"
            )
        self._options = Options(
            loss=options.loss, fit_intercept=options.fit_intercept, missing=options.missing, n_jobs=1
        )
        X = _by_rows(X)
        if _is_frame(X):
            X = X.to_frame() if X.ndim == 1 else X
            text = [
                name
                for name, dtype in X.dtypes.items()
                if dtype.kind == "O" and not (dtype == "category" and X[name].cat.known)
            ]
            X = _categorise(X, text) if text else X
        elif X.ndim == 2 and np.isnan(X.shape[1]):
            X = X.copy().compute_chunk_sizes()
        parts = [X, _split_like(y, X, "y")] + ([] if weights is None else [_split_like(weights, X, "sample_weight")])
        # The persisted collections must stay referenced, or the cluster lets go of them.
        self._kept = parts if options.family.is_quadratic else dask.persist(*parts)
        self._chunks = list(zip(*(_delayed_parts(part) for part in self._kept)))
        no_rows = [part._meta if _is_frame(part) else np.empty((0, *part.shape[1:])) for part in parts[:2]]
        no_rows[1] = no_rows[1].astype(float) if _is_frame(parts[1]) else no_rows[1]
        description = prepare(
            no_rows[0], no_rows[1], None, replace(self._options, loss=SquaredError.name), is_part=True
        )[0].description
        self.description = replace(description, flat_target=True) if options.family.takes_labels else description

    def reduce(self, task: Callable[..., Any], *arguments: Any) -> Any:
        import dask

        run = dask.delayed(
            functools.partial(_run_part, _Work(self._options, self.description, self._is_reread, task, arguments)),
            pure=False,
        )
        self._is_reread = True
        parts = [run(number, *chunk) for number, chunk in enumerate(self._chunks)]
        while len(parts) > _FAN_IN:
            parts = [dask.delayed(_add_up, pure=False)(*parts[k : k + _FAN_IN]) for k in range(0, len(parts), _FAN_IN)]
        total = _add_up(*dask.compute(*parts, optimize_graph=False))
        if total is None:
            raise ValueError("X has no rows")
        return total


def _count_levels(column: Any) -> Any:
    return column.astype(object).value_counts()


def _with_levels(frame: Any, dtypes: dict[Any, Any]) -> Any:
    return frame.astype(dict.fromkeys(dtypes, object)).astype(dtypes)


def _categorise(X: Any, names: list[Any]) -> Any:
    """Every partition must encode the same levels, which takes a pass to learn."""
    import dask
    import pandas

    dtypes = {}
    for name, counts in zip(
        names, dask.compute(*(X[name].map_partitions(_count_levels, meta=(name, int)) for name in names))
    ):
        counts = counts.groupby(level=0).sum()
        if X[name].dtype != "category":
            refuse_text(str(name), [level_name(level) for level in counts.index], counts.to_numpy())
        dtypes[name] = pandas.CategoricalDtype(sorted(counts.index.tolist()))
    return X.map_partitions(_with_levels, dtypes, meta=_with_levels(X._meta, dtypes))


def _keeping_type(function: Callable[[Any], Any], dtype: Any, part: Any) -> Any:
    values = function(part)
    if values.dtype != dtype and dtype != np.dtype(object):
        raise ValueError(
            f"a lazy array of {dtype} labels cannot hold a missing prediction; "
            "drop the incomplete rows, or use predict_proba"
        )
    return values.astype(dtype, copy=False)


def map_rows(function: Callable[[Any], Any], X: Any, trailing: tuple[int, ...], like: Any = None) -> Any:
    """A lazy array of `function` on each partition, of shape (n, *trailing) and of the type of `like`."""
    import dask
    import dask.array

    X, dtype = _by_rows(X), np.dtype(float if like is None else object if like.dtype.kind == "U" else like.dtype)
    lengths = [np.nan] * X.npartitions if _is_frame(X) else X.chunks[0]
    parts = _delayed_parts(X)
    run = dask.delayed(functools.partial(_keeping_type, function, dtype), pure=False)
    return dask.array.concatenate(
        [dask.array.from_delayed(run(part), (n, *trailing), dtype) for part, n in zip(parts, lengths)]
    )
