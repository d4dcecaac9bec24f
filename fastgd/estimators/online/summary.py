"""A parabola that stands in for rows that are no longer kept."""

from dataclasses import dataclass, replace

import numpy as np

from ...data.recoding import Recoding
from ...kernels.passes import HESSIAN, VALUE
from ...kernels.simd import Array
from ...linalg.loss_sums import LossSums
from ...objectives.glm import LinearObjective
from ...objectives.problem import Problem


@dataclass
class Summary:
    """The second-order expansion of a summed loss about `point`, in parameters for columns and target less `shift`."""

    shift: Array  # (m,)
    point: Array  # (k, m)
    value: float
    gradient: Array  # (k, m)
    hessian: Array  # (k, m, k, m)

    @staticmethod
    def of(objective: LinearObjective, theta: Array) -> Summary:
        """The objective's rows' summed loss, without its penalty."""
        k, m = objective.shape
        total = objective.problem.moments.total
        sums = LinearObjective._sums(objective, theta, HESSIAN)
        upper = np.triu(sums.second[:, :m, :m])
        blocks = total * (upper + np.triu(upper, 1).transpose(0, 2, 1))
        hessian = np.empty((k, m, k, m))
        for a, b, block in zip(*np.triu_indices(k), blocks):
            hessian[a, :, b] = hessian[b, :, a] = block if a == b else -block
        return Summary(objective.shift, theta.reshape(k, m), total * sums.value, total * sums.gradient, hessian)

    @staticmethod
    def around(shift: Array, point: Array, each_score: Array) -> Summary:
        """With its least value, zero, at that point, and this (m, m) Hessian for each score."""
        hessian = np.einsum("ab,ij->aibj", np.eye(len(point)), each_score)
        return Summary(shift, point, 0.0, np.zeros(point.shape), hessian)

    def at(self, point: Array) -> Summary:
        """The same parabola, expanded about another point."""
        move = point - self.point
        change = np.einsum("aibj,bj->ai", self.hessian, move)
        value = self.value + float(((self.gradient + change / 2) * move).sum())
        return Summary(self.shift, point, value, self.gradient + change, self.hessian)

    def shifted(self, shift: Array) -> Summary:
        """The same parabola, in the parameters that go with another shift."""
        gap = np.append(self.shift[:-1] - shift[:-1], 0.0)
        point = self.point.copy()
        point[:, -1] += self.shift[-1] - shift[-1] - np.einsum("aj,j->a", point, gap)
        hessian = self.hessian + self.hessian[..., -1:] * gap
        hessian += hessian[:, -1:] * gap[:, None, None]
        return Summary(shift, point, self.value, self.gradient + self.gradient[:, -1:] * gap, hessian)

    def recoded(self, recoding: Recoding) -> Summary:
        shift = recoding.apply(self.shift) + recoding.constant(recoding.new.p + 1)
        hessian = recoding.apply(recoding.apply(self.hessian).transpose(2, 3, 0, 1))
        return Summary(shift, recoding.parameters(self.point), self.value, recoding.apply(self.gradient), hessian)

    def __mul__(self, factor: float) -> Summary:
        return replace(self, value=factor * self.value, gradient=factor * self.gradient, hessian=factor * self.hessian)

    def __add__(self, other: Summary) -> Summary:
        """About our point."""
        other = other.shifted(self.shift).at(self.point)
        value = self.value + other.value
        return Summary(self.shift, self.point, value, self.gradient + other.gradient, self.hessian + other.hessian)


class SummarisedObjective(LinearObjective):
    """The problem's moments are of all the rows, and its source has those that `summary` leaves out."""

    def __init__(self, problem: Problem, target: int) -> None:
        super().__init__(problem, target)
        self.separation_floor = 0.0
        self._summary: Summary | None = None

    def include(self, summary: Summary) -> None:
        summary = summary.shifted(self.shift) * (1 / self.problem.moments.total)
        self._summary = summary if self._summary is None else self._summary + summary

    def _sums(self, theta: Array, order: int) -> LossSums:
        sums = super()._sums(theta, order)
        if self._summary is None:
            return sums
        here = self._summary.at(theta.reshape(self.shape))
        if order == HESSIAN:
            m = self.p + 1
            for a, b, block in zip(*np.triu_indices(self.k), sums.second):
                block[:m, :m] += here.hessian[a, :, b] if a == b else -here.hessian[a, :, b]
        gradient = sums.gradient if order == VALUE else sums.gradient + here.gradient
        return LossSums(sums.value + here.value, gradient, sums.second)
