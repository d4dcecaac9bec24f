"""Sums by cluster that merge across chunks, and the categories that lie within clusters."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy import pandas

from ...data.matrices import frozen
from ...data.rows import Rows, Source
from ...kernels.simd import Array

_INT64 = np.iinfo(np.int64)


def _as_integers(keys: Array) -> Array:
    """An int64 for each key that is the same in every chunk: the number itself, or else a hash."""
    if keys.dtype.kind in "biu":
        return np.ascontiguousarray(keys, np.int64)
    if keys.dtype.kind == "f":  # a gap turns a chunk's integers into floats
        is_whole = (keys == np.trunc(keys)) & (np.abs(keys) < 2.0**63)
        return np.where(is_whole, np.where(is_whole, keys, 0).astype(np.int64), keys.astype(float).view(np.int64))
    if keys.dtype.kind in "Mm":
        return pandas.util.hash_array(keys.astype(f"{keys.dtype.kind}8[ns]")).view(np.int64)
    return pandas.util.hash_array(keys.astype(object, copy=False)).view(np.int64)


def with_integer_keys(rows: Rows) -> Rows:
    """As everything else here needs them."""
    return replace(rows, clusters=tuple(map(_as_integers, rows.clusters)))


class Numbering(NamedTuple):
    codes: Array  # each row's cell, as int64
    keys: Array  # (ways, cells); a cell may have no rows


def _number(keys: Array) -> tuple[Array, Array]:
    """Codes, and the key of each. Keys that are few apart need no look-up."""
    low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, -1)
    if high - low < len(keys) // 16 + 1024:
        low = 0 if 0 <= low <= 1024 else low  # which saves a copy
        return keys - low if low else keys, low + np.arange(high - low + 1)
    codes, found = pandas.factorize(keys)
    return codes.astype(np.int64, copy=False), found


def number_cells(ways: tuple[Array, ...] | Array) -> Numbering:
    """A cell is a cluster or, with two ways, the rows that two clusters share."""
    codes, keys = _number(ways[0])
    if len(ways) == 1:
        return Numbering(frozen(codes), keys[None])
    others, other_keys = _number(ways[1])
    codes, pairs = _number(codes * len(other_keys) + others)
    first, second = np.divmod(pairs, max(len(other_keys), 1))
    return Numbering(frozen(codes), np.array([keys[first], other_keys[second]]))


def add_by_code(totals: Array, codes: Array, lines: Array) -> None:
    """totals[codes] += lines. numpy does this quickly only in one dimension."""
    width = totals.shape[1]
    np.add.at(totals.reshape(-1), (codes[:, None] * width + np.arange(width)).ravel(), lines.ravel())


@dataclass
class ClusterSums:
    """Of the cells that have any weight."""

    keys: Array  # (ways, cells)
    totals: Array  # (cells, parameters)

    def _by(self, ways: slice) -> ClusterSums:
        codes, keys = number_cells(self.keys[ways])
        totals = np.zeros((keys.shape[1], self.totals.shape[1]))
        add_by_code(totals, codes, self.totals)
        used = np.bincount(codes, minlength=len(totals)) > 0
        return ClusterSums(keys[:, used], totals[used])

    def __add__(self, other: ClusterSums) -> ClusterSums:
        return ClusterSums(np.hstack([self.keys, other.keys]), np.vstack([self.totals, other.totals]))._by(slice(None))

    def each_way(self) -> list[Array]:
        """The totals by cluster."""
        if len(self.keys) == 1:
            return [self.totals]
        return [self._by(slice(way, way + 1)).totals for way in range(len(self.keys))]


@dataclass
class _KeyRanges:
    """The least and greatest key, (ways, levels), among each level's rows."""

    low: Array
    high: Array

    def __add__(self, other: _KeyRanges) -> _KeyRanges:
        return _KeyRanges(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def _key_ranges(rows: Rows, features: slice) -> _KeyRanges:
    n_levels = features.stop - features.start + 1
    numbers = np.zeros((1, rows.X.p + 1))
    numbers[0, features] = np.arange(1, n_levels)  # the reference scores zero
    counted = rows.weights > 0 if len(rows.weights) else slice(None)
    levels = rows.X.scores(numbers, np.zeros(rows.X.p), rows.n_jobs)[counted, 0].astype(np.intp)
    shape = len(rows.clusters), n_levels
    ranges = _KeyRanges(np.full(shape, _INT64.max), np.full(shape, _INT64.min))
    for keys, low, high in zip(rows.clusters, ranges.low, ranges.high):
        np.minimum.at(low, levels, keys[counted])
        np.maximum.at(high, levels, keys[counted])
    return ranges


def nested_categories(source: Source, n_clusters: int) -> list[tuple[slice, int]]:
    """The features, and the count of levels, of each category whose every level lies within one cluster."""
    schema, found = source.description.schema, []
    for column in schema.categories if schema else ():
        if column.n_levels >= n_clusters:
            ranges = source.reduce(_key_ranges, column.features)
            if (ranges.low >= ranges.high).all(axis=1).any():
                found.append((column.features, int((ranges.low[0] <= ranges.high[0]).sum())))
    return found
