"""The large categories other than the widest: their connected components, and conjugate gradients on them."""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from ..kernels import categories
from ..kernels.categories import Graph
from ..kernels.simd import LANES, Array, aligned_zeros
from ..kernels.threads import Spans, over_rows
from .category_products import Products, as_cross, as_sparse

_SHORT_LINK = 8  # other levels that one of the widest category's meets, up to which their products are written out
_STEPS_FOR_EACH_LEVEL = 4  # in exact arithmetic one would do


class Components(NamedTuple):
    """Sets of levels in which one category's coefficients can rise, and a wider one's fall, with no score changed."""

    n_sets: int
    labels: Array  # the set that each of `slots` is in
    slots: Array
    signs: Array
    pinned: Array  # the heaviest slot of the narrower category in each


def floating_components(products: Products, c: int, weights: Array, is_loose: Array) -> Components:
    """For category c, with the wider one that gives most. A slot `is_loose` if it is free and has no penalty."""
    wider = range(c + 1, len(products.slots.bounds) - 1)
    return max((_components(products, c, other, weights, is_loose) for other in wider), key=lambda found: found.n_sets)


def _components(products: Products, c: int, wider: int, weights: Array, is_loose: Array) -> Components:
    low, high = products.slots.bounds[c : c + 2].tolist()
    slots = np.append(np.arange(low, high), np.arange(*products.slots.bounds[wider : wider + 2]))
    roots = np.empty(len(slots), np.int64)
    categories.label_components(products.cross_of(wider, wider + 1), low, high, roots)
    is_held = np.zeros(len(slots), bool)
    is_held[roots[~is_loose[slots]]] = True
    floats = ~is_held[roots]
    slots = slots[floats]
    labels = np.unique(roots[floats], return_inverse=True)[1]
    own = np.flatnonzero(slots < high)
    own = own[np.argsort(-weights[slots[own]], kind="stable")]
    pinned = slots[own[np.unique(labels[own], return_index=True)[1]]]
    return Components(len(pinned), labels, slots, np.where(slots < high, 1.0, -1.0), pinned)


class FurtherLevels:
    """Their matrix once the widest category is eliminated, in memory that grows no faster than the rows."""

    has_converged = True  # in every solve so far

    def __init__(self, products: Products, diagonal: Array, is_free: Array, gain: Array, n_jobs: int | None) -> None:
        """`diagonal` and `is_free` are these slots'; `gain` is the inverse diagonal of the widest category's."""
        self._n_jobs = n_jobs
        widest = len(products.slots.bounds) - 2
        first = int(products.slots.bounds[products.n_paired])
        last = first + len(diagonal)
        links = as_sparse(products.cross_of(widest, widest + 1), last)[:, first:]
        lengths = np.diff(links.indptr)
        links.data = links.data * np.sqrt(gain).repeat(lengths)
        is_long = lengths > _SHORT_LINK
        short, long = (links[~is_long] if is_long.any() else links), links[is_long]
        edges = as_sparse(products.cross_of(products.n_paired, widest), last)[:, first:]
        edges = sparse.csr_array(edges + edges.T - short.T @ short)
        reduced = diagonal + edges.diagonal() - np.bincount(long.indices, long.data**2, len(diagonal))
        inverse = np.divide(1.0, np.maximum(reduced, 1e-12 * diagonal), out=np.zeros(len(reduced)), where=is_free)
        self.graph = Graph(diagonal, inverse, as_cross(long), as_cross(edges))
        self._step_seconds = 1e-9 * (3 * long.nnz + edges.nnz + 6 * len(diagonal))

    def most_steps(self) -> int:
        return 1000 + _STEPS_FOR_EACH_LEVEL * len(self.graph.gain)

    def multiply(self, vector: Array) -> Array:
        x, out = aligned_zeros(len(vector), LANES), aligned_zeros(len(vector), LANES)
        x[:, 0] = vector
        categories.multiply(self.graph, x, out)
        return out[:, 0]

    def solve(self, lines: Array, tolerance: float, negligible: Array | float) -> tuple[Array, Array]:
        """Jacobi-preconditioned conjugate gradients (Hestenes and Stiefel, 1952) for each line.

        One stops when its residual has shrunk by `tolerance`, or its square is `negligible`. Returns those too.
        """
        solutions, residuals = np.zeros(lines.shape), lines.copy()
        sizes = np.einsum("ij,ij,j->i", lines, lines, self.graph.gain)
        enough = np.maximum(tolerance**2 * sizes, negligible)
        unsolved = np.flatnonzero(sizes > enough)

        def task(spans: Spans) -> None:
            for first, last in spans:
                for batch in range(first, last):
                    at = unsolved[batch * LANES : (batch + 1) * LANES]
                    solutions[at], residuals[at] = self._solve_batch(lines[at], sizes[at], enough[at])

        if n_batches := -(-len(unsolved) // LANES):
            over_rows(task, n_batches, 100 * n_batches * self._step_seconds, self._n_jobs)
        return solutions, residuals

    def _solve_batch(self, lines: Array, sizes: Array, enough: Array) -> tuple[Array, Array]:
        count, n_slots = lines.shape
        x, residual, direction, product = (aligned_zeros(n_slots, LANES) for _ in range(4))
        residual[:, :count] = lines.T
        np.multiply(residual, self.graph.gain[:, None], out=direction)
        sizes, enough = (np.append(values, np.zeros(LANES - count)) for values in (sizes, enough))
        for _ in range(self.most_steps()):
            if not categories.conjugate_step(self.graph, x, residual, direction, product, sizes, enough):
                break
        else:
            self.has_converged = False
        return x.T[:count], residual.T[:count]
