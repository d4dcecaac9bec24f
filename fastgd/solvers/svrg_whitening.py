"""Linear maps w = T·u that take a Hessian on a unit diagonal to the identity, for SVRG to step in u.

Neither leans on BLAS: its threads wait by spinning, and crawl when another process wants the cores.
"""

import math
from collections.abc import Callable

import numpy as np

from ..data.matrices import DenseMatrix, Matrix
from ..kernels.conditioned import substitute_rows
from ..kernels.simd import Array, aligned_zeros, padded
from ..kernels.threads import Spans, over_rows
from ..kernels.tiles import SIDE
from ..linalg.preconditioners import Cholesky, inner

type Whitening = Spectral | Triangular

_PANEL = 1 << 16  # elements of rows that stay in L2 while the factor streams past


class Spectral:
    """By eigenvectors, which can leave the L2 penalty diagonal as well. For few columns."""

    is_penalty_diagonal = True

    def __init__(self, matrix: Array, scale: Array, l2: Array) -> None:
        curvatures, axes = np.linalg.eigh(matrix)
        self.weakest = float(curvatures[0])
        self.strongest = float(curvatures[-1])
        roots = np.sqrt(np.maximum(curvatures, 0.0) + 1e-12)
        self._forward = scale[:, None] * axes / roots
        self._inverse = axes * roots / scale[:, None]
        self.l2 = np.zeros(len(scale))
        if largest := l2.max():
            weighted = self._forward * np.sqrt(l2 / largest)[:, None]
            lengths, rotation = np.linalg.eigh(weighted.T @ weighted)
            self._forward = self._forward @ rotation
            self._inverse = self._inverse @ rotation
            self.l2 = largest * np.maximum(lengths, 0.0)

    def whiten(self, w: Array) -> Array:
        return np.einsum("aj,ji->ai", w, self._inverse)

    def unwhiten(self, u: Array) -> Array:
        return np.einsum("ai,ji->aj", u, self._forward)

    def gradient(self, slopes: Array) -> Array:
        return np.einsum("aj,ji->ai", slopes, self._forward)

    def rows(self, X: Matrix, columns: Array, shift: Array, n_jobs: int | None) -> Matrix:
        lines = np.zeros((len(columns), X.p + 1))
        lines[:, columns] = self._forward.T
        return DenseMatrix((X if X.is_dense else DenseMatrix(X.dense())).scores(lines, shift, n_jobs))


class Triangular:
    """By the Cholesky factor, which costs a twentieth as much."""

    is_penalty_diagonal = False

    def __init__(self, matrix: Array, scale: Array, l2: Array) -> None:
        self._factor = factor = Cholesky(matrix)
        self._scale = scale
        self.l2 = np.zeros(len(scale))
        self.weakest = 1 / _largest_eigenvalue(factor.solve, len(scale))
        self.strongest = _largest_eigenvalue(lambda vector: np.einsum("ij,j->i", matrix, vector), len(scale))
        pivots = factor.lower.diagonal()
        self._gain = scale * factor.scale / pivots
        self._multipliers = aligned_zeros(padded(len(scale)), padded(len(scale)))
        np.divide(factor.lower, -pivots[:, None], out=self._multipliers[: len(scale), : len(scale)])

    def whiten(self, w: Array) -> Array:
        return np.einsum("aj,ji->ai", w / (self._scale * self._factor.scale), self._factor.lower)

    def unwhiten(self, u: Array) -> Array:
        return self._scale * np.array([self._factor.backward(line) for line in u])

    def gradient(self, slopes: Array) -> Array:
        return np.array([self._factor.forward(line) for line in slopes * self._scale])

    def rows(self, X: Matrix, columns: Array, shift: Array, n_jobs: int | None) -> Matrix:
        size = len(columns)
        Z = aligned_zeros(X.n, len(self._multipliers))
        height = padded(max(32, _PANEL // size), SIDE)

        def task(spans: Spans) -> None:
            panel = aligned_zeros(height, Z.shape[1])
            for first, last in spans:
                for start in range(first, last, height):
                    count = min(height, last - start)
                    values = X.take(slice(start, start + count)).dense()
                    panel[:count, :size] = (values - shift)[:, columns] * self._gain
                    substitute_rows(self._multipliers, panel[: padded(count, SIDE)])
                    Z[start : start + count] = panel[:count]
                    panel[:] = 0.0

        over_rows(task, X.n, X.n * size * size * 1.5e-11, n_jobs)
        return DenseMatrix(Z[:, :size])


def _largest_eigenvalue(product: Callable[[Array], Array], size: int) -> float:
    """Roughly, by power iteration."""
    vector = np.random.default_rng(0).standard_normal(size)
    length = math.sqrt(inner(vector, vector))
    for _ in range(8):
        vector = product(vector / length)
        length = math.sqrt(inner(vector, vector))
    return length
