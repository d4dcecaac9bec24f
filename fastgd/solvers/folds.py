"""Which rows each fold trains on and holds out."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.rows import Rows, Source
from ..data.series import is_pandas
from ..data.targets import aligned
from ..kernels.simd import Array
from ..model.options import Options
from ..model.options.fields import is_whole
from ..model.options.penalty import Splitter

DEFAULT_COUNT = 5


class Folds:
    count: int

    def split(self, rows: Rows, fold: int) -> tuple[Array, Array]:
        """The positions of the rows that are trained on, and of those held out."""
        raise NotImplementedError


class Partition(Folds):
    """Each row is held out by one fold, and trained on by all the others."""

    def labels(self, rows: Rows) -> Array:
        raise NotImplementedError

    def split(self, rows: Rows, fold: int) -> tuple[Array, Array]:
        is_held_out = self.labels(rows) == fold
        return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)


@dataclass
class Labelled(Partition):
    count: int
    numbers: Array

    def labels(self, rows: Rows) -> Array:
        return self.numbers


@dataclass
class Dealt(Partition):
    """For chunks, which do not know their place: each is dealt alike on every pass, by a seed from its own values."""

    count: int
    seed: int

    def labels(self, rows: Rows) -> Array:
        if keys := _cluster_keys(rows):
            values, codes = np.unique(keys[0], return_inverse=True)
            digests = [zlib.crc32(f"{self.seed} {value}".encode()) for value in values.tolist()]
            return (np.array(digests, np.int64) * 0x61C88647 % 2**32 * self.count >> 32)[codes]
        # A frame's encoding and the classes' numbers may change after the first pass.
        sample = rows.Y[0, :200] if rows.description.classes is None else rows.Y[0, :200] == rows.Y[0, :1]
        if rows.description.schema is None:
            sample = np.append(sample, rows.X.take(slice(1)).dense())
        rng = np.random.default_rng([self.seed, rows.X.n, zlib.crc32(sample.tobytes())])
        return (_deal(rows, self.count, rng) + rng.integers(self.count)) % self.count


@dataclass
class Listed(Folds):
    splits: list[tuple[Array, Array]]

    def __post_init__(self) -> None:
        self.count = len(self.splits)

    def split(self, rows: Rows, fold: int) -> tuple[Array, Array]:
        return self.splits[fold]


def _cluster_keys(rows: Rows) -> tuple[Array, ...]:
    keys = rows.clusters
    if len(keys) > 1:
        raise ValueError("folds cannot keep two kinds of cluster whole; give cv a fold label for each row")
    return keys


def _deal(rows: Rows, count: int, rng: np.random.Generator) -> Array:
    """In turn, class by class, with the rows of no weight last."""
    order = rng.permutation(rows.X.n)
    if rows.description.classes is not None:
        order = order[np.argsort(rows.Y[0].astype(np.int16)[order], kind="stable")]
    if len(rows.weights):
        order = order[np.argsort(rows.weights[order] == 0, kind="stable")]
    labels = np.empty(rows.X.n, np.min_scalar_type(-2 * count))
    for fold in range(count):
        labels[order[fold::count]] = fold
    return labels


def random_folds(source: Source, count: int, options: Options) -> Partition:
    """The same for the same rows, unless `random_state` says otherwise."""
    seed = options.random_state or 0
    if isinstance(seed, np.random.Generator | np.random.RandomState):
        seed = int.from_bytes(seed.bytes(8))
    if not isinstance(source, Rows):
        return Dealt(count, int(seed))
    rng, keys = np.random.default_rng(seed), _cluster_keys(source)
    codes = np.unique(keys[0], return_inverse=True)[1] if keys else None
    available = source.X.n if codes is None else codes.max() + 1
    if count > available:
        kind = "clusters" if keys else "rows"
        raise ValueError(f"cv={count} would leave a fold with no rows: there are only {available:,} {kind}")
    return Labelled(count, _deal(source, count, rng) if codes is None else (rng.permutation(available) % count)[codes])


def read_folds(cv: object, X: object, rows: Rows, kept: Array | None) -> object:
    """A count as it is; anything else as `Folds` of `rows`, which are the user's at the positions `kept`."""
    if cv is None or is_whole(cv):
        return cv
    n = rows.X.n + rows.dropped
    if isinstance(cv, Splitter):
        cv = _ask_splitter(cv, X, rows, kept)
    elif isinstance(cv, Iterator):
        cv = list(cv)
    if isinstance(cv, list | tuple) and all(isinstance(pair, list | tuple) for pair in cv):
        return _from_splits([_read_split(pair, fold, n, kept) for fold, pair in enumerate(cv)], rows.X.n)
    return _from_labels(np.asarray(aligned(cv, X.index if is_pandas(X) else None, "cv")), n, kept)


def _ask_splitter(splitter: Splitter, X: object, rows: Rows, kept: Array | None) -> list[object]:
    """It sees all the user's rows. A dropped one, whose target may be missing, poses as the next that was kept."""
    keys, classes = _cluster_keys(rows), rows.description.classes
    y = rows.Y[0] if classes is None else classes[rows.Y[0].astype(np.intp)]
    if kept is not None:
        nearest = np.minimum(np.searchsorted(kept, np.arange(rows.X.n + rows.dropped)), len(kept) - 1)
        y = y[nearest]
        keys = tuple(values[nearest] for values in keys)
    return list(splitter.split(X, y, *keys))


def _from_labels(labels: Array, n: int, kept: Array | None) -> Folds:
    if labels.shape != (n,):
        raise ValueError(f"cv needs a fold label for each of the {n:,} rows, but has shape {labels.shape}")
    labels = labels if kept is None else labels[kept]
    try:
        values, numbers = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("cv's fold labels must all be numbers or all be text, with none missing") from None
    if (values != values).any():  # noqa: PLR0124
        raise ValueError("cv has a missing fold label; give one for each row")
    if len(values) < 2:
        raise ValueError("cv has only one fold label, which leaves no rows to train on")
    return Labelled(len(values), numbers)


def _read_split(pair: Iterable[object], fold: int, n: int, kept: Array | None) -> tuple[Array, Array]:
    parts = [np.asarray(part) for part in pair]
    if len(parts) != 2:
        raise ValueError(f"fold {fold} of cv must be a pair of (train, test) indices, but has {len(parts)} parts")
    positions = []
    for part in parts:
        if part.dtype == bool and part.shape == (n,):
            part = np.flatnonzero(part)
        if part.ndim != 1 or (part.size and (part.dtype.kind not in "iu" or part.min() < 0 or part.max() >= n)):
            raise ValueError(f"fold {fold} of cv must hold positions of rows, from 0 to {n - 1:,}")
        part = part.astype(np.intp, copy=False)
        positions.append(part if kept is None else np.searchsorted(kept, part[np.isin(part, kept)]))
    return positions[0], positions[1]


def _from_splits(splits: list[tuple[Array, Array]], n: int) -> Folds:
    """As a partition where they are one, since that needs each row's products only once."""
    if not splits:
        raise ValueError("cv has no folds")
    labels = np.full(n, -1)
    for fold, (train, test) in enumerate(splits):
        if (labels[test] >= 0).any() or (np.bincount(np.append(train, test), minlength=n) != 1).any():
            return Listed(splits)
        labels[test] = fold
    return Labelled(len(splits), labels) if labels.min() >= 0 and len(splits) > 1 else Listed(splits)
