"""Ridge on more columns than rows. Every optimum lies in the span of the rows, so n columns can stand in for them."""

from dataclasses import dataclass

import numpy as np

from ..data.matrices import DenseMatrix
from ..data.rows import Rows
from ..kernels.simd import Array
from ..limits import fits_in_memory
from ..linalg.path_passes import combine_many
from ..linalg.wide import RowProducts, factor_row_products
from ..model.penalty import Penalty
from ..objectives.problem import Problem
from ..tuning import FEW_COLUMNS, LARGEST_HESSIAN

_JITTER = 1e-12  # of the rows' mean square, added to their products so that equal rows have a factor too
_LEAST_RIDGE = 1e-5  # of that mean square, over the number of rows: the jitter then moves no fit by more than 1e-7


@dataclass
class RowSpace:
    """`problem` has a Cholesky factor of the rows' products for its columns, and an L2 strength of one."""

    problem: Problem
    given: Problem
    products: RowProducts
    least_alpha: float
    jitter: float

    @staticmethod
    def of(given: Problem) -> RowSpace | None:
        rows, penalty, moments, p = given.source, given.penalty, given.moments, given.description.p
        if not isinstance(rows, Rows) or moments.full or penalty.has_kinks or not penalty.l2.all():
            return None
        n = rows.X.n
        if p <= max(n, FEW_COLUMNS) or n > LARGEST_HESSIAN or not fits_in_memory(20 * n * n):
            return None
        squares = moments.variance[:p] if given.has_intercept else moments.variance[:p] + moments.mean[:p] ** 2
        size = float((squares / penalty.l2).sum())
        scales = None if penalty.ridge == 1 else penalty.l2**-0.5
        products = factor_row_products(rows, moments, given.has_intercept, _JITTER * size, scales)
        if products is None:
            return None
        factor = DenseMatrix(products.factor.lower / products.factor.scale[:, None])
        problem = given.on(rows.with_columns(factor), Penalty.uniform(n, l2=1.0), given.family.is_quadratic)
        return RowSpace(problem, given, products, _LEAST_RIDGE * size / n, _JITTER * size)

    def count_reached(self, alphas: Array) -> int:
        return int(np.count_nonzero(alphas >= self.least_alpha))

    def unrotated(self, alphas: Array, parameters: Array, losses: Array) -> tuple[Array, Array]:
        """The given problem's optima (alphas, outputs, p + 1) and their losses, from ours."""
        rows, products = self.given.source, self.products
        assert isinstance(rows, Rows)
        lines = parameters.reshape(-1, parameters.shape[-1])
        amounts = np.array([products.factor.backward(line) for line in lines[:, :-1]])
        out = np.empty((len(lines), rows.X.p + 1))
        coef = np.divide(combine_many(rows, amounts, products.shift), self.given.penalty.l2, out=out[:, :-1])
        out[:, -1] = lines[:, -1] + products.level * amounts.sum(axis=1) - np.einsum("ij,j->i", coef, products.shift)
        # The jitter adds its multiple of a row's amount to the score, where the slope is -alpha times that amount.
        gains = self.jitter * alphas[:, None] * (amounts**2).reshape(*losses.shape, -1).sum(axis=2)
        return out.reshape(*parameters.shape[:2], -1), losses + gains
