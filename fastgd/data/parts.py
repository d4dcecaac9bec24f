"""A Dask collection as delayed parts, and other values cut to match them."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy import dask
lazy import dask.array as dask_array
lazy import pandas
lazy from dask.delayed import Delayed

from ..kernels.simd import Array
from .frames import as_frame
from .series import Given, is_pandas
from .targets import aligned

type Collection = Any  # a Dask array, DataFrame or Series, which share no typed base
type Part = Array | pandas.DataFrame | pandas.Series


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__")


def is_dask_frame(value: object) -> bool:
    return hasattr(value, "divisions")


def no_rows(values: Collection) -> Part:
    """An empty part, which has the columns and their types."""
    if is_dask_frame(values):
        return values._meta
    if np.isnan(values.shape[1:]).any():
        values = values.copy().compute_chunk_sizes()
    return np.empty((0, *values.shape[1:]), values.dtype)


def compute(*tasks: Delayed) -> tuple[Any, ...]:
    return dask.compute(*tasks, optimize_graph=False)


class Parts:
    """A collection's runs of rows.

    Everything is done on these delayed parts, unoptimised. Collections cut from one table then share its reading, and
    keep the same partitions, which the optimiser would fuse differently for each.
    """

    def __init__(self, collection: Collection) -> None:
        self.is_frame = is_dask_frame(collection)
        if not self.is_frame and collection.ndim > 1 and collection.numblocks[1] > 1:
            if np.isnan(collection.shape[1]):
                collection = collection.copy().compute_chunk_sizes()
            collection = collection.rechunk({1: -1})
        self.collection = collection
        delayed = collection.to_delayed(optimize_graph=False)
        self.delayed: list[Delayed] = list(delayed if self.is_frame else delayed.ravel())
        is_known = not self.is_frame and not np.isnan(collection.shape[0])
        self.known_lengths: tuple[int, ...] | None = collection.chunks[0] if is_known else None

    def map[Result](self, function: Callable[[Part], Result]) -> tuple[Result, ...]:
        return compute(*map(dask.delayed(function, pure=False), self.delayed))

    @functools.cached_property
    def lengths(self) -> tuple[int, ...]:
        return self.known_lengths or self.map(len)

    @functools.cached_property
    def _label_digests(self) -> tuple[tuple[int, int], ...]:
        return self.map(_label_digest)

    def split(self, values: Given, name: str, by_position: bool = False) -> list[Delayed]:
        """`values` in parts that match these, with no pass where they plainly do. Frames are matched by label."""
        if is_dask(values):
            theirs = Parts(values)
            if self._is_cut_like(theirs):
                return theirs.delayed
            if by_position or not (self.is_frame and theirs.is_frame):
                return self._recut(theirs, name)
            if theirs._label_digests == self._label_digests:
                return theirs.delayed
            values = pandas.concat(compute(*theirs.delayed))
        if self.is_frame and is_pandas(values) and not by_position:
            first, *rest = self.map(_index)
            values = aligned(values, first.append(rest), name)
        elif as_frame(values) is None:
            values = np.asanyarray(values)
        self._check_length(len(values) if np.ndim(values) else 0, name)
        ends = itertools.pairwise(itertools.accumulate(self.lengths, initial=0))
        return [dask.delayed(_rows(values, *span), traverse=False, pure=False) for span in ends]

    def _is_cut_like(self, theirs: Parts) -> bool:
        """As far as can be told without a pass. Each part's length and labels are checked as it is read."""
        if len(theirs.delayed) != len(self.delayed):
            return False
        if self.is_frame and theirs.is_frame:
            return not self.delayed[0].dask.keys().isdisjoint(theirs.delayed[0].dask.keys())  # cut from one table
        return None in (self.known_lengths, theirs.known_lengths) or self.known_lengths == theirs.known_lengths

    def _recut(self, theirs: Parts, name: str) -> list[Delayed]:
        self._check_length(sum(theirs.lengths), name)
        starts = np.cumsum([0, *theirs.lengths])
        parts = []
        for first, last in itertools.pairwise(itertools.accumulate(self.lengths, initial=0)):
            overlapping = np.flatnonzero((starts[:-1] < last) & (starts[1:] > first)).tolist() or [0]
            skipped = int(starts[overlapping[0]])
            pieces = [theirs.delayed[k] for k in overlapping]
            parts.append(dask.delayed(_joined_rows, pure=False)(pieces, first - skipped, last - skipped))
        return parts

    def _check_length(self, n: int, name: str) -> None:
        if n != sum(self.lengths):
            raise ValueError(f"X has {sum(self.lengths):,} rows but {name} has {n:,}")


def _index(part: pandas.DataFrame) -> pandas.Index:
    return part.index


def _label_digest(part: pandas.DataFrame) -> tuple[int, int]:
    hashes = pandas.util.hash_pandas_object(part.index).to_numpy()
    return len(part), hash(tuple(hashes.tolist()))


def _rows(values: Part, first: int, last: int) -> Part:
    return values.iloc[first:last] if is_pandas(values) else values[first:last]


def _joined_rows(pieces: Sequence[Part], first: int, last: int) -> Part:
    return _rows(pandas.concat(pieces) if is_pandas(pieces[0]) else np.concatenate(pieces), first, last)


def _keeping_type(function: Callable[..., Array], dtype: np.dtype, *parts: Part) -> Array:
    values = function(*parts)
    if values.dtype != dtype and dtype != np.dtype(object):
        raise ValueError(
            f"a lazy array of {dtype} labels cannot hold a missing prediction; "
            "drop the incomplete rows, or use predict_proba"
        )
    return values.astype(dtype, copy=False)


def map_rows(
    function: Callable[..., Array],
    X: Collection,
    trailing: tuple[int, ...],
    like: Array | None = None,
    offset: object = None,
) -> Collection:
    """A lazy array of `function` on each part of X and of any `offset`: (n, *trailing), and of the type of `like`."""
    dtype = np.dtype(float) if like is None else like.dtype
    dtype = np.dtype(object) if dtype.kind in "UT" else dtype
    parts = Parts(X)
    columns = [parts.delayed] if offset is None else [parts.delayed, parts.split(offset, "offset")]
    run = dask.delayed(functools.partial(_keeping_type, function, dtype), pure=False)
    lengths = parts.known_lengths or [np.nan] * len(parts.delayed)
    blocks = [dask_array.from_delayed(run(*part), (n, *trailing), dtype) for n, *part in zip(lengths, *columns)]
    return dask_array.concatenate(blocks)
