"""A path on all the rows and on each fold's, with the loss of the held-out predictions (Stone, 1974)."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.rows import Rows
from ..kernels.simd import Array
from ..kernels.threads import thread_count
from ..model.options import Options
from .folds import Folds
from .folds_moments import Fold, MomentsByFold, pose_folds
from .path import Points, chooses_method, mean_losses, trace_path
from .path_grid import Origin, Span
from .path_jobs import Progress, in_threads
from .path_row_space import RowSpace

_NEGLIGIBLE = 1e-6  # relative fall in the held-out loss over a decade of alpha
_MOST_DECADES = 9  # by which a grid grows past its span


class Curve(NamedTuple):
    """What is known at some falling alphas."""

    alphas: Array
    points: Points  # on all the rows; `converged` covers the folds too
    fold_losses: Array  # (alphas, folds)
    fold_weights: Array

    @property
    def loss(self) -> Array:
        return np.average(self.fold_losses, axis=1, weights=self.fold_weights)

    @property
    def std_err(self) -> Array:
        count = len(self.fold_weights)
        return self.fold_losses.std(axis=1, ddof=1) / np.sqrt(count) if count > 1 else np.full(len(self.alphas), np.nan)

    @property
    def best(self) -> int:
        return int(np.nan_to_num(self.loss, nan=np.inf).argmin())

    def then(self, lower: Curve) -> Curve:
        points = Points.joined([self.points, lower.points])
        fold_losses = np.vstack([self.fold_losses, lower.fold_losses])
        return Curve(np.append(self.alphas, lower.alphas), points, fold_losses, self.fold_weights)


class Search:
    """`options` give the penalty at an alpha of one. With no folds, it is the path alone."""

    def __init__(self, origin: Origin, options: Options, progress: Progress) -> None:
        self.problem = origin.problem
        self.folds: list[Fold] = []
        self._options = options
        self._has_optimum = origin.has_optimum
        self._progress = progress
        self._origin = origin.parameters
        self._ends: dict[int, Array] = {}  # where each path has got to
        self._space: RowSpace | None = None

    def add_folds(self, folds: Folds, least_alpha: float, measured: MomentsByFold | None = None) -> None:
        """Wide ridge with the same penalty in every fold needs the rows' products only once."""
        options = self._options
        is_shared = chooses_method(options) and not options.standardize and options.missing != "fill"
        if is_shared and (space := RowSpace.of(self.problem)) and least_alpha >= space.least_alpha:
            self._space = space
            self.problem = space.problem
            self._origin = np.zeros((len(self._origin), space.problem.description.p + 1))
            options = replace(options, penalty_factor=None, bounds=None)
        self.folds = pose_folds(self.problem, folds, options, measured)

    def run(self, alphas: Array, goes_on: bool = False) -> Curve:
        """If it `goes_on`, these alphas lie just below those of the last run."""
        count = len(self.folds) + 1
        self._progress.expected += count * len(alphas)
        self._ends = self._ends if goes_on else {}
        threads = thread_count(self._options.n_jobs) if self.problem.source.in_memory else 1
        jobs = [functools.partial(self._trace, k, alphas, max(1, threads // count)) for k in range(count)]
        points, *held_out = in_threads(jobs, threads)
        converged = np.logical_and.reduce([own.converged for own in (points, *held_out)]) & self._has_optimum
        if self._space is not None:
            points = Points(*self._space.unrotated(alphas, points.parameters, points.losses), converged)
        fold_losses = np.array([own.losses.sum(axis=1) for own in held_out]).reshape(-1, len(alphas)).T
        weights = np.array([fold.held_out.moments.total for fold in self.folds])
        return Curve(alphas, points._replace(converged=converged), fold_losses, weights)

    def _trace(self, k: int, alphas: Array, n_jobs: int) -> Points:
        """The path on all the rows if k is zero; otherwise fold k - 1's held-out losses."""
        problem = self.folds[k - 1].training if k else self.problem
        if isinstance(problem.source, Rows):
            problem = replace(problem, source=replace(problem.source, n_jobs=n_jobs))
        points = trace_path(problem, self._options, alphas, self._ends.get(k, self._origin), self._progress.tick)
        self._ends[k] = points.parameters[-1].copy()
        if k:
            fold = self.folds[k - 1]
            losses = mean_losses(fold.held_out, fold.for_held_out(points.parameters, self._options))
            return Points(np.empty(0), losses, points.converged)
        if (is_unknown := np.isnan(points.losses).any(axis=1)).any():
            points.losses[is_unknown] = mean_losses(problem, points.parameters[is_unknown])
        return points

    def last_fits(self) -> list[Array]:
        """Each fold's parameters for its held-out rows, at the last alpha that was run."""
        return [fold.for_held_out(self._ends[k][None], self._options)[0] for k, fold in enumerate(self.folds, 1)]

    def extended(self, curve: Curve, span: Span) -> Curve:
        """By a decade at a time, while the best alpha may lie beyond an end."""
        alphas = curve.alphas
        ratio = min(alphas[1] / alphas[0], 0.999) if len(alphas) > 1 else 0.1
        steps = ratio ** np.arange(1, max(1, round(-1 / np.log10(ratio))) + 1)
        lowest = max(min(span.bottom, span.floor) * 0.1**_MOST_DECADES, self._space.least_alpha if self._space else 0)
        while curve.alphas[-1] * steps[-1] >= lowest and _may_improve_below(curve, span, len(steps)):
            curve = curve.then(self.run(curve.alphas[-1] * steps, goes_on=True))
        for _ in range(0 if self.problem.penalty.has_l1 else _MOST_DECADES):  # above L1's top nothing changes
            if curve.best or not _falls(curve.loss[: len(steps) + 1][::-1]):
                break
            curve = self.run(curve.alphas[0] / steps[::-1]).then(curve)
        return curve


def _falls(losses: Array, least: float = 0.0) -> bool:
    return len(losses) < 2 or bool(losses[0] - losses[-1] > max(_NEGLIGIBLE * losses[-1], least))


def _may_improve_below(curve: Curve, span: Span, decade: int) -> bool:
    """A curve that has flattened may fall again, when columns of a smaller scale come in."""
    loss, best = curve.loss, curve.best
    if curve.alphas[-1] > 10 * span.floor and loss[-1] <= loss[best] + np.nan_to_num(curve.std_err[best]):
        return True
    return best == len(loss) - 1 and _falls(loss[-decade - 1 :], 1e-14 * loss[0])
