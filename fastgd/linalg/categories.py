"""A table's normal equations with its large categories eliminated (a Schur complement).

The widest category's block is diagonal, so it goes exactly. Further large ones go by conjugate gradients. What is
left, the small categories and the lines, is a dense matrix. An *inner* vector has an entry for each slot, and then
for each line.
"""

import itertools
from collections.abc import Callable

import numpy as np

from ..kernels import categories
from ..kernels.simd import Array
from ..kernels.threads import Spans, over_rows
from ..limits import require_memory
from .category_graph import Components, FurtherLevels, floating_components
from .category_products import Products
from .preconditioners import Cholesky

ROUNDING = 1e-28  # of a sum of squares, the least share that a residual's square can be brought to
_STEP_TOLERANCE = 1e-7  # of conjugate gradients within a Newton step
_LEAST_PIVOT = 1e-12  # squared, as a share of the diagonal before elimination
_LEAST_DAMPING = 1e-10
_FLOOR = 1e-14  # a reference level's slope is a difference of the others', and must not be chased into its rounding


class Coding:
    """The map from inner vectors to parameters (p + 1,), as the entries of a sparse matrix.

    A rare reference level would leave the other levels nearly collinear with the intercept. So within, wherever
    that changes no fit, the heaviest level is the reference, and the widest category stands in for the intercept.
    """

    def __init__(self, products: Products, weights: Array, l2: Array, free: Array) -> None:
        """`weights` has one for each slot; `l2` and `free`, one for each parameter."""
        slots = products.slots
        self.p = slots.p
        self.size = len(weights) + products.n_lines
        own = np.full(self.size, -1)
        own[: len(weights)] = np.where(weights > 0, slots.columns, -1)
        own[len(weights) : len(weights) + len(slots.places)] = slots.places
        own[-1] = self.p
        self.is_free = (own >= 0) & free[own]
        self.l2 = np.where(self.is_free, l2[own], 0.0)
        inner = np.flatnonzero(self.is_free)
        self.references: list[int] = []  # the slots that have a coefficient only within
        entries = [(own[inner], inner, np.ones(len(inner)))]
        for c, (first, last) in enumerate(itertools.pairwise(slots.bounds.tolist())):
            is_whole = (self.is_free[first + 1 : last] == (weights[first + 1 : last] > 0)).all()
            if free[-1] and weights[first] > 0 and is_whole and not self.l2[first:last].any():
                levels = own[first:last][self.is_free[first:last]]
                signs = np.append(np.full(len(levels), -1.0), 1.0)
                entries.append((np.append(levels, self.p), np.full(len(signs), first), signs))
                is_eliminated = last == len(weights) and c >= products.n_paired
                self.references.append(first)
                self.is_free[first] = True
                self.is_free[-1 if is_eliminated else first + weights[first:last].argmax()] = False
        self.parameters, self.inner, self.signs = map(np.concatenate, zip(*entries))

    def to_parameters(self, inner: Array) -> Array:
        return np.bincount(self.parameters, self.signs * inner[self.inner], self.p + 1)

    def to_inner(self, gradient: Array) -> Array:
        """The transpose of `to_parameters`."""
        return np.bincount(self.inner, self.signs * gradient[self.parameters], self.size)


class Elimination:
    """Of the products plus diag(l2), among the `free` parameters. It holds no rows.

    `matrix` is what is left, at the inner positions `dense`; `diagonal` is what its diagonal was before.
    """

    further: FurtherLevels | None = None

    def __init__(
        self, products: Products, l2: Array, free: Array, tolerance: float, n_jobs: int | None, floor: float = 0.0
    ) -> None:
        """The reference levels get a `floor` of that share of the total weight."""
        bounds, n_lines = products.slots.bounds, products.n_lines
        widest = max(len(bounds) - 2, products.n_paired)
        paired, rest, n_slots = bounds[[products.n_paired, widest, -1]].tolist()
        by_slot, self.matrix = products.slots.unpack(products.sums, n_lines, products.n_paired)
        self.weights = by_slot[:, n_lines - 1].copy()
        self.coding = coding = Coding(products, self.weights, l2, free)
        self.dense = np.append(np.arange(paired), np.arange(n_slots, n_slots + n_lines))
        self.middle = slice(paired, rest)  # the further large categories' slots
        self.widest = slice(rest, n_slots)
        added = coding.l2.copy()
        added[coding.references] = floor * self.matrix[-1, -1]
        np.einsum("ii->i", self.matrix)[:] += added[self.dense]
        self.diagonal = self.matrix.diagonal().copy()
        diagonal = self.weights + added[:n_slots]
        self.gain = np.divide(1.0, diagonal[rest:], out=np.zeros(n_slots - rest), where=coding.is_free[self.widest])
        self.cross = products.cross_of(widest, len(bounds) - 1)
        self._sums = by_slot[self.widest]
        self.components: list[Components] = []
        if rest == n_slots:
            return
        require_memory(6 * (rest - paired) * len(self.dense), "this table's large categories", "use solver='lbfgs'")
        taken = self._eliminate_widest(n_jobs)
        if rest > paired:
            is_loose = coding.is_free & (coding.l2 == 0)
            for c in range(products.n_paired, widest):
                self.components.append(floating_components(products, c, self.weights, is_loose))
                coding.is_free[self.components[-1].pinned] = False
            self.further = FurtherLevels(
                products, diagonal[self.middle], coding.is_free[self.middle], self.gain, n_jobs
            )
            self._eliminate_further(products, by_slot[self.middle, :n_lines], taken, tolerance)

    def _eliminate_widest(self, n_jobs: int | None) -> Array:
        """Returns what that takes from the further categories' products with the dense columns."""
        paired, rest = self.middle.start, self.middle.stop
        shape = rest + len(self.dense) - paired, len(self.dense)

        def task(spans: Spans) -> Array:
            out = np.zeros(shape)
            for first, last in spans:
                categories.add_eliminated(self.cross, self._sums, self.gain, paired, first, last, out)
            return out

        entries = (self.cross.starts[-1] - self.cross.starts[0]) / len(self.gain) + shape[1] - paired
        seconds = len(self.gain) * entries * (3e-9 + entries * 4e-10)
        taken = over_rows(task, len(self.gain), seconds, n_jobs, shape[0] * shape[1] * 1e-9)
        half = np.vstack([taken[:paired], taken[rest:] / 2])
        half[np.arange(paired), np.arange(paired)] /= 2
        self.matrix -= half + half.T
        return taken[self.middle]

    def _eliminate_further(self, products: Products, sums: Array, taken: Array, tolerance: float) -> None:
        assert self.further is not None
        paired = self.middle.start
        coupling = -taken
        coupling[:, paired:] += sums
        cross = products.cross_of(products.n_paired, len(products.slots.bounds) - 2)
        rows = np.repeat(np.arange(len(sums)), np.diff(cross.starts))
        kept = np.flatnonzero(cross.slots[: len(rows)] < paired)
        coupling[rows[kept], cross.slots[kept]] += cross.weights[kept]
        coupling = np.ascontiguousarray(coupling.T)
        coupling[:paired] *= self.coding.is_free[:paired, None]
        coupling[-1] *= self.coding.is_free[-1]
        self.regression, residuals = self.further.solve(coupling, tolerance, ROUNDING * self.diagonal)
        # With the residuals' term, the error is of second order in theirs.
        taken = np.einsum("if,jf->ij", self.regression, coupling + residuals)
        self.matrix -= (taken + taken.T) / 2

    def complete(self, inner: Array) -> Array:
        """Add to the large levels, in place, what best offsets the dense entries (and the widest, all the others)."""
        if self.further is not None:
            inner[self.middle] -= np.einsum("i,if->f", inner[self.dense], self.regression)
        if len(self.gain):
            lines = inner[self.widest.stop :]
            categories.pull_from_rest(self.cross, self._sums, self.gain, inner, lines, inner[self.widest])
        return inner

    def solve(
        self, gradient: Array, solve_dense: Callable[[Array], Array], tolerance: float, negligible: float = 0.0
    ) -> Array:
        """For parameters (p + 1,), given a solver for `matrix`."""
        inner = self.coding.to_inner(gradient)
        if len(self.gain):
            inner[self.widest] *= self.gain
            categories.push_to_rest(self.cross, self._sums, inner[self.widest], inner, inner[self.widest.stop :])
        dense = inner[self.dense]
        if self.further is not None:
            dense -= np.einsum("if,f->i", self.regression, inner[self.middle])
            inner[self.middle] = self.further.solve(inner[None, self.middle], tolerance, negligible)[0][0]
        inner[self.dense] = solve_dense(dense)
        return self.coding.to_parameters(self.complete(inner))


class TableHessian:
    """One score's Hessian as a preconditioner, damped as `Cholesky` is if it is singular.

    The products have `total` weight, and the parameters are those of columns that lie `offset` below theirs.
    """

    def __init__(
        self, products: Products, total: float, l2: Array, free: Array, offset: Array, value: float, damping: float,
        n_jobs: int | None,
    ) -> None:  # fmt: skip
        self._elimination = elimination = Elimination(products, total * l2, free, _STEP_TOLERANCE, n_jobs, _FLOOR)
        self._total = total
        self._offset = offset
        self._negligible = 100 * ROUNDING * total * abs(value)
        self._kept = np.flatnonzero(elimination.coding.is_free[elimination.dense])
        matrix = elimination.matrix[self._kept[:, None], self._kept]
        self._factor, self.damping = _damped(matrix, elimination.diagonal[self._kept], damping)

    def _solve_dense(self, gradient: Array) -> Array:
        step = np.zeros(len(gradient))
        if self._factor is not None:
            step[self._kept] = self._factor.solve(gradient[self._kept])
        return step

    def solve(self, gradient: Array, mask: Array | None = None) -> Array:
        slopes = self._total * (gradient + np.append(self._offset, 0.0) * gradient[-1])
        step = self._elimination.solve(slopes, self._solve_dense, _STEP_TOLERANCE, self._negligible)
        step[-1] += np.einsum("i,i", self._offset, step[:-1])
        return step


def _damped(matrix: Array, diagonal: Array, damping: float) -> tuple[Cholesky | None, float]:
    """A column that the large levels absorb is left as rounding, so pivots are judged by the `diagonal` before."""
    while len(matrix):
        factor = Cholesky(matrix + np.diag(damping * diagonal))
        pivots = (factor.lower.diagonal() / factor.scale) ** 2
        if damping > 1 or (not factor.damping and (pivots >= max(_LEAST_PIVOT, damping / 4) * diagonal).all()):
            return factor, damping
        damping = max(100 * damping, _LEAST_DAMPING)
    return None, damping
