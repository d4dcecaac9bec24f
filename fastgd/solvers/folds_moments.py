"""Each fold's two problems, of its training rows and its held-out rows, with no copy of either.

The moments of a partition's folds merge into every training part, so all of them take one pass.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..data.finishing import finish_model
from ..data.matrices import frozen
from ..data.recoding import Recoding, refilling
from ..data.rows import Rows, Source, mapped
from ..kernels.simd import Array
from ..kernels.threads import Spans, over_rows, thread_count
from ..linalg.moments import Moments, take_moments
from ..model.options import Options
from ..model.penalty import Penalty
from ..objectives.problem import Problem
from .folds import Folds, Partition
from .prepare import pose_problem

_PIECE = 1 << 18  # entries gathered at a time, which stay in cache


class Fold(NamedTuple):
    training: Problem
    held_out: Problem
    refill: Recoding | None  # to gaps that hold the training rows' means; the held-out rows are left as they were

    def for_held_out(self, parameters: Array, options: Options) -> Array:
        """Parameters (models, outputs, p + 1) that predict as a `fit` of the training rows alone would."""
        schema = self.training.description.schema
        if schema and schema.categories:
            parameters = _with_unseen_levels(self.training, parameters, options)
        return self.refill.undo(parameters) if self.refill else parameters


def _with_unseen_levels(training: Problem, parameters: Array, options: Options) -> Array:
    """A level that only held-out rows have takes no part in settling the others', and then stands for their mean."""
    penalty, shares = training.penalty, training.moments.mean[: training.description.p]
    is_unseen = np.abs(shares) < 1e-13
    is_unseen &= ~training.description.is_quantity()
    l1 = np.where(is_unseen, 1e-30 * penalty.l1, penalty.l1)
    loose = Penalty(l1, penalty.l2, *np.where(is_unseen, [[-np.inf], [np.inf]], [penalty.lower, penalty.upper]))
    lines = parameters.reshape(-1, parameters.shape[-1]).copy()
    lines, description = finish_model(lines, training.description, shares, loose, options)
    assert description.schema is not None
    for column in description.schema.categories:
        assert column.shares is not None
        own = lines[:, column.features]
        effect = np.einsum("ij,j->i", own, column.shares)[:, None]
        own[:, is_unseen[column.features]] = effect
        if column.has_reference and training.has_intercept and column.shares.sum() > 1 - 1e-13:
            own -= effect
            lines[:, -1:] += effect
    return lines.reshape(parameters.shape)


@dataclass
class MomentsByFold:
    parts: dict[int, Moments]

    def __add__(self, other: MomentsByFold) -> MomentsByFold:
        shared = {fold: self.parts[fold] + other.parts[fold] for fold in self.parts.keys() & other.parts.keys()}
        return MomentsByFold(self.parts | other.parts | shared)

    __iadd__ = __add__

    def recoded(self, recoding: Recoding) -> MomentsByFold:
        return MomentsByFold({fold: part.recoded(recoding) for fold, part in self.parts.items()})

    @functools.cached_property
    def _running(self) -> list[Moments]:
        return list(itertools.accumulate(self.parts[fold] for fold in sorted(self.parts)))

    @property
    def whole(self) -> Moments:
        return self._running[-1]

    @property
    def count(self) -> int:
        return self.whole.count

    @property
    def mean(self) -> Array:
        return self.whole.mean

    @property
    def class_weights(self) -> dict[object, float] | None:
        return self.whole.class_weights

    def complements(self) -> list[Moments]:
        """For each part, all the others. They are added up, since taking it from the whole could cancel."""
        before = self._running[:-1]
        after = list(itertools.accumulate(self.parts[fold] for fold in sorted(self.parts)[:0:-1]))[::-1]
        return [after[0], *map(operator.add, before[:-1], after[1:]), before[-1]]


def _total[Sum](parts: Iterable[Sum]) -> Sum:
    return functools.reduce(operator.add, parts)


def _pieces(rows: Rows, positions: Array, least_rows: int) -> list[Array]:
    length = max(least_rows, _PIECE * rows.X.n // max(rows.X.entries, 1))
    return np.array_split(positions, max(1, round(len(positions) / length)))


def _measure(rows: Rows, groups: list[Array], full: bool, with_r_factor: bool, robustly: bool) -> MomentsByFold:
    """Of the rows at each of these sets of positions."""
    least_rows = 8 * rows.X.p if full else 200 * rows.X.p * rows.X.n // max(rows.X.entries, 1)  # to pay for a merge
    pieces = [(k, piece) for k, group in enumerate(groups) for piece in _pieces(rows, group, least_rows) if len(piece)]
    is_shared = len(pieces) >= 4 * thread_count(rows.n_jobs)
    inner = replace(rows, dropped=0, n_jobs=1 if is_shared else rows.n_jobs)

    def task(spans: Spans) -> MomentsByFold:
        total = MomentsByFold({})
        for first, last in spans:
            for k, piece in pieces[first:last]:
                total += MomentsByFold({k: take_moments(inner.take(piece), full, with_r_factor, robustly)})
        return total

    if not pieces:
        return MomentsByFold({0: take_moments(rows, full, with_r_factor, robustly)})
    try:
        found = over_rows(task, len(pieces), rows.X.seconds(1, full), rows.n_jobs if is_shared else 1)
    except ValueError:
        take_moments(rows, full=False)  # which names a bad value's row as the user knows it
        raise
    found.parts[pieces[0][0]].dropped = rows.dropped
    return found


def moments_by_fold(rows: Rows, folds: Partition, full: bool, with_r_factor: bool, robustly: bool) -> MomentsByFold:
    labels = folds.labels(rows)
    ends = np.bincount(labels, minlength=folds.count).cumsum()
    return _measure(rows, np.split(np.argsort(labels, kind="stable"), ends[:-1]), full, with_r_factor, robustly)


def _for_training(folds: Folds, fold: int, refill: Recoding | None, rows: Rows) -> Rows:
    weights = np.bincount(folds.split(rows, fold)[0], minlength=rows.X.n).astype(float)
    rows = refill.rows(rows) if refill else rows
    return rows.with_response(weights=frozen(weights * rows.weights if len(rows.weights) else weights))


def _on_held_out[Sum](rows: Rows, folds: Folds, fold: int, task: Callable[..., Sum], *arguments: object) -> Sum:
    pieces = _pieces(rows, folds.split(rows, fold)[1], 1024)
    return _total(task(rows.take(piece), *arguments) for piece in pieces)


class _HeldOut(Source):
    def __init__(self, source: Source, folds: Folds, fold: int) -> None:
        self._source = source
        self._place = folds, fold
        self.description = source.description

    def reduce[Sum](self, task: Callable[..., Sum], *arguments: object) -> Sum:
        return self._source.reduce(_on_held_out, *self._place, task, *arguments)


def pose_folds(problem: Problem, folds: Folds, options: Options, measured: MomentsByFold | None = None) -> list[Fold]:
    """Each training part has the penalty that `options` give on its own rows."""
    source, full, robustly = problem.source, problem.moments.full, problem.family.is_robust
    if isinstance(folds, Partition):
        measured = measured or source.reduce(moments_by_fold, folds, full, False, robustly)
        held_out = [_with_rows(measured.parts.get(fold), fold, "held-out") for fold in range(folds.count)]
        training = measured.complements()
    else:
        assert isinstance(source, Rows)
        groups = [part for fold in range(folds.count) for part in folds.split(source, fold)]
        parts = _measure(source, groups, full, False, robustly).parts if any(map(len, groups)) else {}
        training = [_with_rows(parts.get(2 * fold), fold, "training") for fold in range(folds.count)]
        held_out = [_with_rows(parts.get(2 * fold + 1), fold, "held-out") for fold in range(folds.count)]
    posed = []
    for fold, moments in enumerate(training):
        refill = refilling(source.description, moments.mean)
        moments = moments.recoded(refill) if refill else moments
        rows = mapped(source, functools.partial(_for_training, folds, fold, refill))
        rows.repeatable = source.repeatable
        own = replace(_pose_training(rows, moments, options, fold), families=problem.families)
        posed.append(Fold(own, replace(own, source=_HeldOut(source, folds, fold), moments=held_out[fold]), refill))
    return posed


def _with_rows(moments: Moments | None, fold: int, kind: str) -> Moments:
    if moments is None or not moments.count:
        raise ValueError(f"fold {fold} of cv has no {kind} rows with a positive weight; use fewer folds, or others")
    return moments


def _pose_training(source: Source, moments: Moments, options: Options, fold: int) -> Problem:
    if (classes := source.description.classes) is not None:
        for label in classes.tolist():
            if not (moments.class_weights or {}).get(label):
                raise ValueError(
                    f"fold {fold} of cv has no training rows of the class {label!r}; "
                    "each class needs rows in two folds at least"
                )
    try:
        return pose_problem(source, moments, options)
    except ValueError as error:
        raise ValueError(f"in the training rows of fold {fold} of cv, {error}") from None
