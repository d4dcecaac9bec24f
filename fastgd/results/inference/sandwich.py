"""Sandwich covariances: HC0 to HC3 (MacKinnon and White, 1985), and by cluster (Cameron, Gelbach and Miller, 2011).

A row's *influence* is its gradient times the inverse's root. Where the columns are well conditioned a kernel adds up
the gradients, and the root is applied to the sums; otherwise it is applied to each row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ...data.matrices import Matrix
from ...data.rows import Description, Rows, mapped
from ...kernels import normal_equations, passes, sandwich
from ...kernels.normal_equations import EPSILON
from ...kernels.simd import LANES, Array, aligned_zeros, padded
from ...kernels.threads import Spans, over_rows
from ...limits import require_memory
from ...model.options.inference import LEVERAGE_POWERS
from .clusters import ClusterSums, add_by_code, nested_categories, number_cells, with_integer_keys
from .information import Optimum, Unavailable, weighted_products
from .inverse import Inverse
from .terms import Fitted, reweighted, shifted

_WORST_CONDITION = 1e6  # of products that are whitened only once they are added up
_WORST_TABLE_CONDITION = 1e11  # at which a table's root still gives leverages to a few digits
_SLAB = 1 << 18  # influence values at a time
_FULL_LEVERAGE = 1e-10  # a row whose leverage is this near to one is fitted exactly, and says nothing of its variance


@dataclass
class _Meat:
    """The pass over the rows, in memory or on a worker."""

    fitted: Fitted
    lines: Array  # (scores, r, p + 1): what turns a gradient, for the columns less the shift, into r influence values
    is_summable: bool  # the gradients may be added up before `lines` is applied
    are_frequencies: bool
    leverage_power: int
    total_weight: float
    root: Array | None  # of the inverse, in terms of the influence values, unless those are whitened

    def is_compiled(self, layout: Matrix | type[Matrix]) -> bool:
        return self.is_summable and layout.is_dense and self.fitted.family.is_smooth

    def _arguments(self, rows: Rows) -> tuple[object, ...]:
        fitted = self.fitted
        loss = rows.description.kernel_loss(fitted.family)
        return rows.X.layout, rows.response.of_target(fitted.target), loss, fitted.shift, fitted.theta

    def _influences(self, rows: Rows) -> Iterator[tuple[slice, Array, Array]]:
        """A few rows at a time: their influence values without the weights, and the weights."""
        n_lines = self.lines.shape[1]
        slopes, curvatures = self.fitted.terms(rows)
        slopes = slopes[-len(self.lines) :]  # softmax's first class has no parameters
        all_weights = rows.weights_or_ones()
        step = max(_SLAB // max(n_lines, 1), 256)
        for start in range(0, rows.X.n, step):
            part = slice(start, start + step)
            X, weights = rows.X.take(part), all_weights[part]
            influence = np.zeros((X.n, n_lines))
            for lines, slope in zip(self.lines, slopes[:, part]):
                whitened = X.scores(lines, self.fitted.shift, rows.n_jobs)
                if self.leverage_power:
                    shares = curvatures[0, part] * (1.0 if self.are_frequencies else weights) / self.total_weight
                    left = 1 - shares * np.einsum("ij,ij->i", whitened, whitened)
                    slope = slope * np.where(left > _FULL_LEVERAGE, left, np.inf) ** (-self.leverage_power / 2)
                whitened *= slope[:, None]
                influence += whitened
            yield part, influence, weights

    def products(self, rows: Rows) -> Array:
        """The sum of the outer products of the rows' influence values."""
        X = rows.X
        if not self.is_compiled(X):
            products = np.zeros((self.lines.shape[1],) * 2)
            for _, influence, weights in self._influences(rows):
                influence *= (np.sqrt(weights) if self.are_frequencies else weights)[:, None]
                products += influence.T @ influence
            return products
        arguments, width = self._arguments(rows), passes.product_width(X.p + 1)

        def task(spans: Spans) -> Array:
            G, block = np.zeros((width, width)), X.block(0, passes.HESSIAN)
            work = passes.scratch(4, block.shape[1] - LANES)
            for first, last in spans:
                sandwich.gradient_products(*arguments, first, last, self.are_frequencies, block, work, G)
            return G

        upper = over_rows(task, X.n, X.seconds(1, 1), rows.n_jobs, width * width * 1e-9)
        whole = np.empty((1, X.p + 1, X.p + 1))
        normal_equations.mirror(upper[None], whole)
        return self.lines[0] @ whole[0] @ self.lines[0].T

    def weighted_by_squares(self, rows: Rows) -> Rows:
        """Rows whose weighted products are those of the gradients."""
        squares = self.fitted.terms(rows).slopes[0] ** 2
        return reweighted(rows, squares if self.are_frequencies else squares * rows.weights_or_ones())

    def by_cluster(self, rows: Rows) -> ClusterSums:
        codes, keys = number_cells(rows.clusters)
        X, n_cells = rows.X, keys.shape[1]
        width = padded(X.p + 1) if self.is_summable else self.lines.shape[1]
        require_memory(4 * n_cells * width, f"{n_cells:,} clusters", "use fewer, or larger ones")
        if self.is_compiled(X):
            totals, sizes = self._dense_totals(rows, codes, n_cells)
            return ClusterSums(keys[:, sizes > 0], totals[sizes > 0, : X.p + 1] @ self.lines[0].T)
        used = np.bincount(codes, rows.weights_or_ones(), n_cells) > 0
        if self.is_summable and not X.is_dense:
            totals = self._sparse_totals(rows, codes, n_cells)
            return ClusterSums(keys[:, used], totals[used, : X.p + 1] @ self.lines[0].T)
        totals = np.zeros((n_cells, self.lines.shape[1]))
        for part, influence, weights in self._influences(rows):
            add_by_code(totals, codes[part], influence * weights[:, None])
        return ClusterSums(keys[:, used], totals[used])

    def _dense_totals(self, rows: Rows, codes: Array, n_cells: int) -> tuple[Array, Array]:
        """Each cell's gradient, and its weight."""
        X, arguments, width = rows.X, self._arguments(rows), padded(rows.X.p + 1)
        split = n_cells * width

        def task(spans: Spans) -> Array:
            out, block = aligned_zeros(1, split + n_cells)[0], X.block()
            scratch = passes.scratch(4, block.shape[1] - LANES), np.zeros(LANES), aligned_zeros(LANES, width)
            for first, last in spans:
                sandwich.cluster_gradients(*arguments, first, last, codes, block, *scratch, out[:split], out[split:])
            return out

        sums = over_rows(task, X.n, 2 * X.seconds(), rows.n_jobs, split * 2e-9)
        return sums[:split].reshape(n_cells, width), sums[split:]

    def _sparse_totals(self, rows: Rows, codes: Array, n_cells: int) -> Array:
        amounts = self.fitted.terms(rows).slopes[0] * rows.weights_or_ones()
        X = rows.X.by_rows(rows.n_jobs).shifted(self.fitted.shift)
        shape = n_cells, padded(X.p + 1)

        def task(spans: Spans) -> Array:
            totals = np.zeros(shape)
            for first, last in spans:
                sandwich.add_rows_by_code(X.layout, amounts, codes, first, last, totals)
            return totals

        return over_rows(task, X.n, 2 * X.seconds(), rows.n_jobs, shape[0] * shape[1] * 2e-9)


def _meat(
    optimum: Optimum, target: int, inverse: Inverse, are_frequencies: bool, leverage_power: int = 0
) -> tuple[_Meat, Array]:
    """The pass, and the bread: what takes its influence values to the parameters."""
    problem, total = optimum.problem, optimum.problem.moments.total
    fitted = Fitted.of(problem, target, optimum.parameters)
    fitted.bandwidth = optimum.bandwidth
    n_scores = max(problem.description.n_scores - 1, 1)
    is_summable = inverse.condition < _WORST_CONDITION and n_scores == 1 and not leverage_power
    lines = bread = inverse.root
    root = None
    if inverse.lines is not None and not (is_summable or leverage_power):
        lines = inverse.lines()
        sizes = np.sqrt(np.einsum("ij,ij->j", inverse.root, inverse.root))
        sizes[sizes == 0] = 1.0
        lines, bread = lines / sizes[: len(lines), None], np.diag(sizes)[: len(lines)]
        root = (inverse.root / sizes)[:, : len(lines)]
    by_score = np.array([shifted(part, fitted.shift) for part in np.split(lines, n_scores, axis=1)])
    return _Meat(fitted, by_score, is_summable, are_frequencies, leverage_power, total, root), bread / total


def _square_root(matrix: Array) -> Array:
    """R with Rᵀ·R = matrix, once any negative eigenvalues are raised to zero."""
    order = np.argsort(-np.abs(matrix.diagonal()))  # with the largest first, the smallest keep their digits
    values, vectors = np.linalg.eigh(matrix[np.ix_(order, order)])
    return (np.sqrt(np.maximum(values, 0.0)) * vectors[np.argsort(order)]).T


def _without_blind_spots(products: Array, meat: _Meat, inverse: Inverse, typical: Callable[[Array], Array]) -> Array:
    """A row or cluster that alone decides a parameter has no residual along it, which would pass for certainty.

    Once the products are whitened, such a direction takes a `typical` variance of the others.
    """
    if not len(products):
        return products
    whitening = None if meat.root is None else np.linalg.pinv(meat.root)
    values, vectors = np.linalg.eigh(products if whitening is None else whitening.T @ products @ whitening)
    growth = min(inverse.condition, _WORST_CONDITION) if meat.is_summable or whitening is not None else 1.0
    is_blind = values < 64 * EPSILON * max(growth, len(values)) * values[-1]
    if is_blind.all() or not is_blind.any():
        return products
    blind = vectors[:, is_blind] if meat.root is None else meat.root.T @ vectors[:, is_blind]
    return products + typical(values[~is_blind]) * blind @ blind.T


def _clipped(covariance: Array, description: Description, covered: Array | None) -> Array:
    """The root of a covariance with negative eigenvalues, which the published rule clips in the user's own units.

    Beside categories the other columns' block is clipped by itself, as if the levels had been absorbed. Otherwise its
    errors would depend on which level is the reference.
    """
    root = _square_root(covariance)
    if not (description.schema and description.schema.categories):
        return root
    is_own = np.append(np.ones(description.p, bool), False)
    for column in description.schema.categories:
        is_own[column.features] = False
    own = np.resize(is_own, len(covariance)) if covered is None else is_own[covered]
    block = _square_root(covariance[np.ix_(own, own)])
    left, _, right = np.linalg.svd(root[:, own] @ block.T, full_matrices=False)
    root[:, own] = left @ right @ block  # turned to lie nearest to what it replaces
    return root


def robust_root(
    optimum: Optimum, target: int, inverse: Inverse, cov_type: str, n: float, are_frequencies: bool
) -> Array:
    """The root of a covariance of one of the HC kinds."""
    problem, power = optimum.problem, LEVERAGE_POWERS[cov_type]
    if power and inverse.lines is not None and inverse.condition > _WORST_TABLE_CONDITION:
        cause = "nearly collinear columns beside categories" if inverse.covered is None else "so many levels"
        raise ValueError(f"cov_type={cov_type!r} needs leverages, which cannot be had with {cause}; use 'HC1'")
    if power and problem.description.n_scores > 1:
        raise ValueError(f"cov_type={cov_type!r} needs leverages, which are undefined past two classes; use 'HC1'")
    meat, bread = _meat(optimum, target, inverse, are_frequencies, power)
    if meat.is_summable and not meat.is_compiled(problem.description.layout):
        gradients = problem.moments.total * weighted_products(problem, meat.weighted_by_squares)
        products = meat.lines[0] @ gradients @ meat.lines[0].T
    else:
        products = problem.source.reduce(meat.products)
    factor = n / max(n - inverse.rank, 1) if cov_type == "HC1" else 1.0
    return _square_root(factor * _without_blind_spots(products, meat, inverse, np.mean)) @ bread


def clustered_root(
    optimum: Optimum, target: int, inverse: Inverse, cov_type: str | None, n: float
) -> tuple[Array, tuple[int, ...]]:
    """The root of the covariance, and the clusters in each way. HC0 leaves out the factor (n - 1)/(n - k)."""
    problem = optimum.problem
    meat, bread = _meat(optimum, target, inverse, are_frequencies=False)
    source = mapped(problem.source, with_integer_keys)
    cells = source.reduce(meat.by_cluster)
    ways = cells.each_way()
    counts = tuple(len(totals) for totals in ways)
    if (fewest := min(counts)) < 2:
        raise Unavailable("all the rows lie in one cluster", inverse.aliased)
    factor = fewest / (fewest - 1)
    nested, n_scores = nested_categories(source, fewest), max(problem.description.n_scores - 1, 1)
    if cov_type != "HC0":
        uncounted = n_scores * sum(n_levels - 1 for _, n_levels in nested)
        factor *= (n - 1) / max(n - inverse.rank + uncounted, 1)
    products = factor * np.sum([totals.T @ totals for totals in ways], axis=0)
    is_indefinite = False
    if len(ways) == 2:
        products -= factor * (cells.totals.T @ cells.totals)
        values = np.linalg.eigvalsh(products)
        is_indefinite = len(values) > 0 and values[0] < -1e-10 * values[-1]
    if is_indefinite:
        root = _clipped(bread.T @ products @ bread, problem.description, inverse.covered)
    elif fewest > len(products):  # with fewer clusters some directions are bound to be empty
        root = _square_root(_without_blind_spots(products, meat, inverse, np.max)) @ bread
    else:
        root = _square_root(products) @ bread
    if nested:  # a level's residuals sum to zero within its cluster, so they say nothing of its error
        is_unknown = np.append(np.zeros(problem.description.p, bool), problem.has_intercept)
        for features, _ in nested:
            is_unknown[features] = True
        root[:, np.tile(is_unknown, n_scores) if inverse.covered is None else is_unknown[inverse.covered]] = np.nan
    return root, counts
