"""Any loss on few columns, a batch at a time, with no tuning."""

import copy
from dataclasses import replace

import numpy as np

from ...data.matrices import DenseMatrix, frozen
from ...data.recoding import Recoding
from ...data.rows import Rows
from ...kernels.passes import HESSIAN, write_curvatures
from ...kernels.simd import Array
from ...linalg.loss_sums import mean_loss
from ...linalg.moments import take_moments
from ...objectives.glm import LinearObjective
from ...objectives.problem import Problem
from ...results.fit_result import FitResult
from ...results.storage.values import Document
from ...solvers.convergence import ConvergenceTest
from ...solvers.newton import Newton
from .base import Learner, reweighted, total_weight, typical_curvature
from .rows import recode_rows, restore_rows, save_rows
from .summary import SummarisedObjective, Summary

_LEAST_KEPT = 1000
_KEPT_PER_PARAMETER = 8
_PRIOR = 0.01  # rows
_WIDTH = 0.3  # of the mean loss, over which a kink is rounded
_TOLERANCE = 1e-4
_MOST_STEPS = 50
_MOST_ROUNDS = 30
_MOST_PARTS = 32


class NewtonLearner(Learner):
    """Newton's method on a bounded number of rows, and a parabola for the rest (after Luo and Song, 2020).

    Once as many rows have arrived as are kept, the model is refitted and those whose scores are the surest join the
    parabola. Reading the model refits it too, but changes nothing that later batches see.
    """

    kind = "newton"
    saved = (*Learner.saved, "summaries", "width")

    def begin(self, fit: FitResult | None) -> None:
        self.kept: list[Document] = []  # the rows that outlasted the last refit, whose parameters are `start`
        self.fresh: list[Document] = []  # the batches since
        self.summaries: list[Document] = []  # one for each target
        self.width = 0.0

    @property
    def _capacity(self) -> int:
        return max(_LEAST_KEPT, _KEPT_PER_PARAMETER * self.description.n_scores * (self.description.p + 1))

    def learn(self, rows: Rows, fade: float) -> None:
        if not rows.X.is_dense:
            description = replace(rows.description, layout=DenseMatrix, categories=())
            rows = replace(rows, X=DenseMatrix(rows.X.dense()), description=description)
        if self.start is not None and not (self.kept or self.fresh or self.summaries):
            self._inherit(rows)
        self.total = self.add_moments(rows, fade).total
        if fade < 1:
            self.summaries = [vars(Summary(**saved) * fade) for saved in self.summaries]
            self.kept = [_faded(part, fade) for part in self.kept]
            self.fresh = [_faded(part, fade) for part in self.fresh]
        self.fresh = [*self.fresh, save_rows(rows)]
        self.steps += 1
        if len(self.fresh) > _MOST_PARTS:
            self.fresh = [_joined(self.fresh)]
        if sum(len(part["weights"]) for part in self.fresh) >= self._capacity:
            self._retire(self._refit())

    def build_result(self) -> FitResult:
        learner = copy.copy(self)
        if self.fresh:
            learner._refit()
        return Learner.build_result(learner)

    def save(self) -> Document:
        """Without the rows, which may be private: they all join the parabola."""
        learner = copy.copy(self)
        if self.fresh:
            learner._summarise(learner._refit())
        elif self.kept:
            learner._summarise(restore_rows(_joined(self.kept), self.description))
        return Learner.save(learner)

    def parameters(self) -> Array:
        return self.starting_parameters()

    def recode(self, recoding: Recoding) -> None:
        self.kept = [recode_rows(part, recoding, self.description) for part in self.kept]
        self.fresh = [recode_rows(part, recoding, self.description) for part in self.fresh]
        self.summaries = [vars(Summary(**saved).recoded(recoding)) for saved in self.summaries]
        super().recode(recoding)

    def _objectives(self, rows: Rows) -> list[SummarisedObjective]:
        assert self.moments
        moments = self.moments
        if (classes := self.description.classes) is not None:  # one that is yet to occur needs some share
            weights = moments.class_weights or {}
            least = 0.5 * moments.total / max(moments.count, 2)
            moments = replace(moments, class_weights={label: weights.get(label) or least for label in classes.tolist()})
        problem = Problem(rows, moments, self.families(), self.penalty(), bool(self.options.fit_intercept))
        targets = [problem.target(target) for target in range(len(rows.Y))]
        self.guess_nuisances(targets)
        if not (self.width or problem.family.is_smooth):
            self.width = _WIDTH * min(problem.family.null_model(target).loss for target in targets)
        problem.families = [family.smoothed(self.width) for family in self.families()]
        return [SummarisedObjective(problem, target) for target in range(len(targets))]

    def _starts(self) -> list[Array]:
        return np.split(self.starting_parameters(), self.description.n_targets)

    def _inherit(self, rows: Rows) -> None:
        """Summarise a fit whose rows are gone, as if each had had the typical curvature."""
        moments = self.moments = self.moments or reweighted(take_moments(rows, False), self.total)
        self.summaries = []
        for objective, family, start in zip(self._objectives(rows), self.families(), self._starts()):
            second = objective.curvature.from_moments(HESSIAN)[0] if moments.full else np.diag(objective.spread)
            second *= typical_curvature(family, objective.problem.target(objective.target))
            theta = objective.from_user(start)
            slopes = objective.penalty.l2 * theta + objective.penalty.l1 * np.sign(theta)
            summary = Summary.around(objective.shift, theta.reshape(start.shape), second)
            summary.value = objective.null
            summary.gradient = -slopes.reshape(start.shape)
            self.summaries.append(vars(summary * self.total))
        self.moments = replace(moments.diagonal(), class_weights=moments.class_weights)

    def _refit(self) -> Rows:
        """Set `start`, and return the rows. The loss's own parameter and width alternate with the fit."""
        rows = restore_rows(_joined(self.kept + self.fresh), self.description)
        fresh = rows.take(slice(sum(len(part["weights"]) for part in self.kept), None))
        share = min(1.0, 2 * total_weight(fresh) / self.total)
        for _ in range(_MOST_ROUNDS if share == 1 else 1):
            self._solve(rows)
            before = np.array([self.width, *self.nuisances])
            if self.nuisances:
                self.revise_nuisances(self.nuisance_sums(fresh, self.starting_parameters(), np.zeros(fresh.X.p)), share)
            if self.width:
                loss = mean_loss(fresh, self.families(), self.starting_parameters()) / self.description.n_outputs
                self.width += share * (max(_WIDTH * loss, self.width / 10) - self.width)
            if np.allclose(before, [self.width, *self.nuisances], rtol=0.03, atol=0.0):
                break
        return rows

    def _solve(self, rows: Rows) -> None:
        parameters = []
        self.mean_loss = 0.0
        for objective, start in zip(self._objectives(rows), self._starts()):
            if self.summaries:
                objective.include(Summary(**self.summaries[objective.target]))
            if objective.family.link_name:
                objective.include(_prior(objective, rows))
            theta = objective.null_model() if self.start is None else objective.start_at(start)
            solver = Newton(objective, ConvergenceTest(objective, _TOLERANCE), theta, {}).finish(_MOST_STEPS)
            parameters.append(solver.parameters())
            self.mean_loss += solver.values()[0]
        self.start = np.vstack(parameters)

    def _retire(self, rows: Rows) -> None:
        if self._lacks_contrast():
            self.kept = [save_rows(_thinned(rows, self._capacity))]
            self.fresh = []
            return
        risk = sum(map(_risk, self._objectives(rows), self._starts()))
        order = np.argpartition(-risk, self._capacity - 1)
        self.kept = [save_rows(rows.take(np.sort(order[: self._capacity])))]
        self.fresh = []
        if len(retired := np.sort(order[self._capacity :])):
            self._summarise(rows.take(retired))

    def _summarise(self, rows: Rows) -> None:
        summaries = [
            Summary.of(objective, objective.from_user(start))
            for objective, start in zip(self._objectives(rows), self._starts())
        ]
        for target, saved in enumerate(self.summaries):
            summaries[target] += Summary(**saved)
        self.summaries = list(map(vars, summaries))

    def _lacks_contrast(self) -> bool:
        """Whether the stream looks sorted by label, with a class to come. A parabola would forget the others."""
        assert self.moments
        if self.description.classes is None:
            return bool(self.options.family.separation) and not self.moments.variance[self.description.p :].all()
        seen = sum(weight > 0 for weight in (self.moments.class_weights or {}).values())
        lately = len(np.unique(_joined(self.fresh)["Y"]))
        return seen < len(self.description.classes) and lately < max(seen, 2)


def _faded(part: Document, fade: float) -> Document:
    return part | {"weights": np.maximum(fade * part["weights"], 1e-200)}


def _joined(parts: list[Document]) -> Document:
    return {name: np.concatenate([part[name] for part in parts], axis=0 if name == "X" else -1) for name in parts[0]}


def _thinned(rows: Rows, count: int) -> Rows:
    """A systematic sample by weight, with the same total."""
    ends = np.cumsum(rows.weights)
    picked, times = np.unique(ends.searchsorted((np.arange(count) + 0.5) * (ends[-1] / count)), return_counts=True)
    return rows.take(picked).with_response(weights=frozen(times * (ends[-1] / count)))


def _prior(objective: LinearObjective, rows: Rows) -> Summary:
    """A faint ridge on what has no penalty, as the rows so far may be separable. Wild values do not scale it."""
    moments = objective.problem.moments
    sample = rows.X.dense()[:: 1 + rows.X.n // 64]
    middle = len(sample) // 2
    distances = np.sort(np.abs(sample - np.sort(sample, axis=0)[middle]), axis=0)[middle]
    spread = objective.spread.copy()
    spread[:-1] = np.where(distances > 0, distances * distances, spread[:-1])
    curvature = min(1.0, 4 * typical_curvature(objective.family, objective.problem.target(objective.target)))
    strength = _PRIOR * curvature * moments.total / moments.count
    is_free = (objective.penalty.l1 + objective.penalty.l2)[: len(spread)] == 0
    centre = objective.null_model().reshape(objective.shape)
    return Summary.around(objective.shift, centre, np.diag(strength * spread * is_free))


def _risk(objective: LinearObjective, parameters: Array) -> Array:
    """Roughly, how wrong each row's parabola may turn out: its size, times the cube of how far its score may move."""
    rows = objective.problem.source
    assert isinstance(rows, Rows)
    k, p = objective.k, objective.p
    work = np.empty((2 * k, rows.X.n))
    work[:k] = rows.scores(parameters, np.zeros(p)).T
    curvatures = np.empty((k, rows.X.n))
    write_curvatures(objective.loss, rows.Y[objective.target], work, curvatures)
    squared_slopes = (work[:k] ** 2).sum(axis=0)
    curvature = curvatures.sum(axis=0)
    size = curvature / max(curvature.mean(), 1e-300) + squared_slopes / max(squared_slopes.mean(), 1e-300)
    gain = objective.free[:p] / np.maximum(objective.spread[:p], 1e-300)
    leverage = 1 + np.einsum("ij,j->i", (rows.X.dense() - objective.shift[:p]) ** 2, gain)
    return rows.weights * size * leverage**1.5
