"""Approximations of the Hessian that are cheap to solve with: preconditioners, and Newton's own matrix."""

from typing import Protocol

import numpy as np

from ..kernels import normal_equations
from ..kernels.simd import Array

_LEAST_PIVOT = 1e-13  # squared, on a unit diagonal
_SOUND_PIVOT = 1e-6
_LEAST_DAMPING = 1e-10


def inner(a: Array, b: Array) -> float:
    """BLAS would start its threads on a long vector, and they go on spinning through our next pass."""
    return float(a.dot(b) if a.size < 5000 else np.einsum("i,i", a, b))


class Preconditioner(Protocol):
    damping: float  # what was added to a unit diagonal

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        """The step for a flat gradient, among the parameters in `mask` (which only diagonal metrics honour)."""


class Identity:
    damping = 0.0

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        return gradient.copy()


def factor_in_place(L: Array, rank: int) -> bool:
    """Cholesky on the lower triangle of the leading square; False if it is singular."""
    if rank <= 3000:  # until then LAPACK saves less than its threads cost, spinning through what comes next
        return normal_equations.cholesky(L, rank)
    from scipy.linalg import lapack

    upper, failed = lapack.dpotrf(L[:rank, :rank].T, overwrite_a=True, clean=False)
    if not np.shares_memory(upper, L):
        L[:rank, :rank] = upper.T
    return not failed


class Cholesky:
    """A symmetric matrix on a unit diagonal, to which enough is added if it is singular or indefinite."""

    def __init__(self, matrix: Array, damping: float = 0.0) -> None:
        size, matrix = len(matrix), np.ascontiguousarray(matrix)
        self.scale, self.lower = np.empty(size), np.empty((size, size))
        while True:
            is_finite = normal_equations.scale_lower(matrix, self.scale, damping, self.lower)
            pivot = min(self.lower.diagonal().tolist()) ** 2 if is_finite and factor_in_place(self.lower, size) else 0.0
            if pivot > max(_LEAST_PIVOT, damping / 4):
                break
            matrix = matrix if is_finite else np.eye(size)
            damping = max((10 if damping > 1e-4 else 100) * damping, _LEAST_DAMPING)
        self.damping, self.is_sound = damping, not damping and pivot > _SOUND_PIVOT

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        step = self.scale * gradient
        normal_equations.substitute(self.lower, len(step), step)
        return self.scale * step

    def forward(self, vector: Array) -> Array:
        """F⁻¹·vector, where the matrix is F·Fᵀ."""
        normal_equations.substitute_forward(self.lower, len(vector), out := self.scale * vector)
        return out

    def backward(self, vector: Array) -> Array:
        """F⁻ᵀ·vector."""
        normal_equations.substitute_backward(self.lower, len(vector), out := vector.copy())
        return self.scale * out

    def amplification(self) -> float:
        return normal_equations.amplification(self.lower, len(self.lower), np.empty(len(self.lower)))


class CentredDiagonal:
    """The diagonal after centring the columns, each of k scores by its own curvature weights."""

    damping = 0.0

    def __init__(self, centre: Array, gain: Array) -> None:
        self.centre, self.gain = centre, gain  # (k, p + 1): the intercept's centre is zero

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        slopes = gradient.reshape(self.gain.shape)
        step = self.gain * (slopes - self.centre * slopes[:, -1:])
        if mask is not None:
            step *= mask.reshape(step.shape)
        step[:, -1] -= np.einsum("ij,ij->i", self.centre, step)
        return step.ravel()


class RowDiagonal:
    """For data that is a square factor F of the rows' products: diagonal in the rows' scores.

    The loss is exactly diagonal there, however its curvature differs between rows; only the penalty is not.
    `bends` has both, `lift` is the coefficients that add one to every score, and `centre` the columns' shift.
    """

    damping = 0.0

    def __init__(self, factor: Cholesky, curvatures: Array, lift: Array, centre: Array, intercept_gain: float) -> None:
        self.factor, self.curvatures, self.lift, self.centre, self.intercept_gain = (
            factor,
            curvatures,
            lift,
            centre,
            intercept_gain,
        )

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        slopes = gradient[:-1] + self.centre * gradient[-1]
        level = self.intercept_gain * (gradient[-1] - inner(self.lift, slopes))
        step = self.factor.forward(self.factor.backward(slopes) / self.curvatures) - level * self.lift
        return np.append(step, level + inner(self.centre, step))


class PerScore:
    def __init__(self, blocks: list[Preconditioner]) -> None:
        self.blocks, self.damping = blocks, max(block.damping for block in blocks)

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        return np.concatenate(
            [block.solve(part) for block, part in zip(self.blocks, gradient.reshape(len(self.blocks), -1))]
        )


class ZeroSum:
    """Softmax ignores what is added to every class, so steps are kept from doing that."""

    def __init__(self, preconditioner: Preconditioner, k: int) -> None:
        self.preconditioner, self.k, self.damping = preconditioner, k, preconditioner.damping

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        step = self.preconditioner.solve(gradient).reshape(self.k, -1)
        return (step - step.mean(axis=0)).ravel()
