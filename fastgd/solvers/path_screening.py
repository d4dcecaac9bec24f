"""A path on many columns: follow it on the few that are likely to be used, then check the rest.

After the strong rules of Tibshirani and others (2012), with several alphas checked in one pass as in Qian and others'
batch screening (2020).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..data.rows import Rows
from ..kernels.simd import Array
from ..linalg.path_passes import combine_many, row_slopes
from ..objectives.glm import LinearObjective
from ..objectives.problem import Problem
from ..tuning import LARGEST_HESSIAN

_STRETCH = 16  # alphas between checks, and up to three times as many while the checks pass
_CROWDED = 0.7  # share of the spare columns in use
_FEWEST_SPARE = 8  # columns
_ROUNDING = 1e-12  # of a gradient, relative to the null model's


class Run(NamedTuple):
    """One target's optima at consecutive alphas."""

    parameters: Array  # (alphas, k, p + 1)
    losses: Array

    @staticmethod
    def joined(runs: list[Run]) -> Run:
        return runs[0] if len(runs) == 1 else Run(*map(np.concatenate, zip(*runs)))


type Route = Callable[[Problem, int, Array, Array], Iterator[Run]]  # of a problem, a target, alphas and a start


def is_worth_screening(problem: Problem) -> bool:
    """Where some coefficients can rest at zero, and a pass takes long enough for leaving them out to show."""
    is_large = problem.description.p > 128 or (problem.description.p > 32 and problem.shape.pass_seconds() > 5e-4)
    return is_large and problem.penalty.has_kinks and isinstance(problem.source, Rows)


class _Screen:
    def __init__(self, problem: Problem, target: int) -> None:
        assert isinstance(problem.source, Rows)
        self.problem = replace(problem, families=[problem.families[target]])
        self.rows = problem.source.of_target(target)
        self._y = problem.description.p + target
        objective = LinearObjective(problem, target)
        self._shift = objective.shift
        spread = objective.spread[:-1]
        self._scales = np.divide(1.0, np.sqrt(spread), out=np.zeros(len(spread)), where=spread > 0)
        self._rounding = _ROUNDING * math.sqrt(objective.null)

    def part(self, columns: Array) -> Problem:
        problem, rows = self.problem, self.rows.select(columns)
        penalty = problem.penalty.select(columns)
        if problem.family.is_quadratic or problem.family.is_robust or not rows.X.is_dense:
            return problem.on(rows, penalty, problem.family.is_quadratic)
        moments = problem.moments.select([*columns.tolist(), self._y])
        return replace(problem, source=rows, moments=replace(moments, entries=rows.X.entries), penalty=penalty)

    def excess(self, part: Rows, parameters: Array, alphas: Array) -> Array:
        """(alphas, p): how much harder each column is pulled from zero than the penalty holds it, on its own scale."""
        penalty = self.problem.penalty
        slopes = row_slopes(part, self.problem.family, 0, parameters)
        gradient = combine_many(self.rows, slopes, self._shift).reshape(len(alphas), -1, self.rows.X.p)
        pull = penalty.pull(gradient)
        excess = pull[:, 0] if pull.shape[1] == 1 else pull.max(axis=1)
        excess /= self.problem.moments.total
        excess -= np.outer(alphas, penalty.l1)
        excess *= self._scales
        excess -= self._rounding
        return excess


def _until_crowded(runs: Iterator[Run], n_kept: int, count: int) -> tuple[list[Run], bool]:
    """Once many of the spare columns are in use, others are likely to be wanted. Also says if the runs had ended."""
    taken = []
    for run in runs:
        taken.append(run)
        if np.count_nonzero(run.parameters[-1:, :, :-1].any(axis=(0, 1))) > n_kept + _CROWDED * (count - n_kept):
            return taken, False
    return taken, True


def follow_screened(route: Route, problem: Problem, target: int, alphas: Array, start: Array) -> Iterator[Run]:
    """Runs of optima by `route`. They stop where it does, or where too many columns are in use for a Hessian."""
    screen = _Screen(problem, target)
    k, p = len(start), problem.description.p
    # A spare column costs products with every other, and a column too few costs another pass over them all.
    spare = int(max(_FEWEST_SPARE, min(p / 25, math.sqrt(p) * (2 if problem.family.is_quadratic else 1))))
    is_kept = start[:, :-1].any(axis=0)
    promise = screen.excess(screen.rows, start[None], alphas[:1])[0]
    length = _STRETCH
    while len(alphas):
        n_kept = int(np.count_nonzero(is_kept))
        wanted = int(np.count_nonzero((promise > 0) & ~is_kept))
        count = n_kept + spare + n_kept // 4 + min(wanted, max(n_kept, spare))
        if count > 0.75 * p:
            yield from route(problem, target, alphas, start)
            return
        if k * count > LARGEST_HESSIAN:
            return
        columns = np.sort(np.argpartition(np.where(is_kept, -np.inf, -promise), count)[:count])
        places, part = np.append(columns, p), screen.part(columns)
        runs, has_stopped = _until_crowded(route(part, 0, alphas[:length], start[:, places]), n_kept, count)
        if not sum(len(run.losses) for run in runs):
            return
        found = Run.joined(runs)
        assert isinstance(part.source, Rows)
        excess = screen.excess(part.source, found.parameters, alphas[: len(found.losses)])
        promise = excess[-1].copy()
        excess[:, columns] = -np.inf
        passed = int(np.append(excess.max(axis=1) <= 0, False).argmin())
        if passed:
            parameters = np.zeros((passed, k, p + 1))
            parameters[:, :, places] = found.parameters[:passed]
            yield Run(parameters, found.losses[:passed])
            if has_stopped and passed == len(found.losses) < min(length, len(alphas)):
                return
            start, alphas = parameters[-1], alphas[passed:]
            is_kept = np.zeros(p, bool)
        is_kept[columns] |= found.parameters[max(passed - 1, 0) :, :, :-1].any(axis=(0, 1))
        if passed < len(found.losses):
            promise = np.maximum(promise, excess[passed])
            is_kept[excess[passed].argmax()] = True  # so that the set grows until the first alpha passes
        length = min(length + _STRETCH, 3 * _STRETCH) if passed == len(found.losses) else _STRETCH
