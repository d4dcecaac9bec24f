"""What a table's factor says of its coefficients: which are aliased, the shortest solution, and the covariance."""

import functools

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import splu

from .. import tuning
from ..data.rows import Source
from ..kernels.simd import Array
from .category_factor import TOLERANCE, TableFactor, whitened
from .category_products import as_sparse
from .moments import Moments

_NOISE = 1e-9  # in a null vector whose own column, at unit spread, has a one
_ALIASED = 1e-6


def _cleaned(vectors: sparse.sparray) -> sparse.csr_array:
    vectors = sparse.csr_array(vectors)
    vectors.data[np.abs(vectors.data) < _NOISE] = 0.0
    vectors.eliminate_zeros()
    return vectors


class TableInverse:
    """A generalised inverse of the mean products of [x, 1], in the user's units. Each part is worked out on demand."""

    def __init__(self, factor: TableFactor) -> None:
        self._factor = factor
        self.rank = factor.rank  # with the intercept
        self.is_rank_exact = len(factor.elimination.components) < 2  # or else an upper bound
        q = len(factor.slots.places)
        self._units = np.ones(factor.p + 1)  # each column's spread, as far as it is not about one
        self._units[factor.slots.places] = np.where(factor.spread[:q] > 0, factor.spread[:q], 1.0)

    def _level_dependences(self) -> sparse.csr_array:
        factor, inner = self._factor, self._factor.elimination
        size, coding = inner.coding.size, inner.coding
        dense = np.array([factor.residual(j) for j in factor.levels.basis[factor.levels.rank :]])
        dense = dense.reshape(-1, len(inner.dense))
        further = np.empty((len(dense), 0)) if inner.further is None else -dense @ inner.regression
        blocks = [sparse.csr_array(np.hstack([dense[:, : inner.middle.start], further]))]
        for found in inner.components:
            kept = found.slots < inner.middle.stop
            entries = found.signs[kept], (found.labels[kept], found.slots[kept])
            blocks.append(sparse.csr_array(entries, shape=(found.n_sets, inner.middle.stop)))
        rest = _cleaned(sparse.vstack(blocks))
        ones = _cleaned(sparse.csr_array(np.append(dense[:, -1], np.zeros(rest.shape[0] - len(dense)))[:, None]))
        widest = (as_sparse(inner.cross, inner.middle.stop) @ rest.T).T
        widest += ones @ sparse.csr_array(inner.weights[None, inner.widest])
        lines = sparse.csr_array((rest.shape[0], size - inner.widest.stop - 1))
        vectors = sparse.hstack([rest, _cleaned(widest * -inner.gain), lines, ones], format="csr")
        return vectors @ sparse.csr_array((coding.signs, (coding.inner, coding.parameters)), (size, factor.p + 1))

    @functools.cached_property
    def null_space(self) -> sparse.csr_array | None:
        """A row for each known way to change the parameters and no score, other than by a level with no rows."""
        factor, vectors = self._factor, []
        if factor.levels.rank < len(factor.levels.basis) or any(part.n_sets for part in factor.elimination.components):
            vectors.append(_cleaned(self._level_dependences()))
        if len(factor.dependences):
            numbers = factor.dependences @ factor.lines[: len(factor.slots.places)] * self._units
            numbers /= np.abs(numbers[:, factor.slots.places]).max(axis=1, keepdims=True)
            vectors.append(_cleaned(sparse.csr_array(numbers)) * (1 / self._units))
        return sparse.csr_array(sparse.vstack(vectors)) if vectors else None

    def shorten(self, theta: Array) -> None:
        """Make each line, for centred columns, the one of its fit with the shortest coefficients."""
        if (vectors := self.null_space) is None:
            return
        coefficients = vectors[:, :-1]
        gram = coefficients @ coefficients.T
        solver = splu(sparse.csc_array(gram + sparse.diags_array(1e-14 * gram.diagonal())))
        theta -= (vectors.T @ solver.solve(coefficients @ theta[:, :-1].T)).T

    @functools.cached_property
    def aliased(self) -> Array:
        """Which of the p + 1 parameters the data cannot identify."""
        factor, inner = self._factor, self._factor.elimination
        aliased = np.zeros(factor.p + 1, bool)
        empty = factor.slots.columns[inner.weights == 0]
        aliased[empty[empty >= 0]] = True
        if (vectors := self.null_space) is not None:
            aliased[vectors.indices[np.abs(vectors.data) * self._units[vectors.indices] > _ALIASED]] = True
            aliased[-1] = np.abs(vectors @ np.append(-factor.centre[: factor.p], 1.0)).max() > _ALIASED
        if inner.further is not None and not self.is_rank_exact:
            # What a solve cannot recover of a random vector lies in the null space.
            probe = np.zeros(inner.coding.size)
            probe[inner.middle] = np.random.default_rng(0).uniform(1, 2, len(inner.further.graph.gain))
            probe *= inner.coding.is_free
            probe[inner.middle] -= inner.further.solve(inner.further.multiply(probe[inner.middle])[None], 1e-13, 0)[0][
                0
            ]
            aliased |= np.abs(inner.coding.to_parameters(inner.complete(probe))) > _ALIASED
        aliased[-1] &= factor.has_intercept
        return aliased

    @functools.cached_property
    def covered(self) -> Array:
        """The parameters that get standard errors: all but the levels of large categories."""
        slots, inner = self._factor.slots, self._factor.elimination
        is_widest_small = inner.further is None and len(inner.gain) <= tuning.LARGE_LEVELS + 1
        levels = slots.columns[: None if is_widest_small else inner.middle.start]
        intercept = np.full(int(self._factor.has_intercept), slots.p)
        return np.sort(np.concatenate([slots.places, levels[levels >= 0], intercept]))

    def _line(self, j: int, tolerance: float = TOLERANCE) -> Array:
        factor = self._factor
        centre = factor.centre[: factor.p]
        unit = np.append(-centre * (j == factor.p), 0.0)
        unit[j] = 1.0
        line = factor.solve(unit, tolerance)
        line[-1] -= np.einsum("i,i", centre, line[:-1])
        return line

    @functools.cached_property
    def lines(self) -> Array:
        """The inverse's rows at `covered`."""
        return np.array([self._line(j) for j in self.covered.tolist()]).reshape(-1, self._factor.p + 1)

    @functools.cached_property
    def covariance(self) -> Array:
        """The inverse's rows and columns at `covered`."""
        factor, inner, covered = self._factor, self._factor.elimination, self.covered
        coding = inner.coding
        row = np.full(factor.p + 1, -1)
        row[covered] = np.arange(len(covered))
        is_dense = (coding.inner < inner.middle.start) | (coding.inner >= inner.widest.stop)
        kept = is_dense & (row[coding.parameters] >= 0)
        lines = np.zeros((len(covered), len(inner.dense)))
        lines[row[coding.parameters[kept]], np.searchsorted(inner.dense, coding.inner[kept])] = coding.signs[kept]
        numbers = factor.lines[: len(factor.slots.places), covered].T
        roots = np.hstack([np.sqrt(factor.total) * whitened(factor.levels, lines), whitened(factor.numbers, numbers)])
        covariance = roots @ roots.T
        needs_solve = np.zeros(factor.p + 1, bool)
        needs_solve[coding.parameters[~is_dense]] = needs_solve[-1] = True
        for at in np.flatnonzero(needs_solve[covered]).tolist():
            # Conjugate gradients reach only the intercept's variance here, whose error is the square of theirs.
            covariance[at] = covariance[:, at] = self._line(covered[at], 1e-6)[covered]
        return covariance


def invert_table(source: Source, moments: Moments, has_intercept: bool) -> TableInverse | None:
    """Under the source's own weights; None unless it is a table that can be read again."""
    if not (source.description.categories and source.repeatable):
        return None
    return TableInverse(TableFactor(source, moments, np.zeros(source.description.p), has_intercept))
