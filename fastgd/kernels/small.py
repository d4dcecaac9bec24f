"""The steps of a direct least-squares fit in one call, for problems that take less time than the calls would."""

import math

from .jit import kernel
from .layouts import Layout
from .normal_equations import centre_products, cholesky, correct, scale_gram, solve_moments
from .passes import leading_mean, product_sums
from .residuals import gather_lanes, residual_sums
from .simd import Array


@kernel
def fit_small(
    X: Layout, Y: Array, s: Array, intercept: bool, l2: Array, shift: Array, G: Array, L: Array, basis: Array,
    scale: Array, theta: Array, squares: Array, block: Array, work: Array, h: Array, x: Array, origin: Array,
    lanes: Array, sums: Array,
) -> float:  # fmt: skip
    """The relative error after one refinement; infinite unless the columns are ordinary and of full rank.

    The arrays from `shift` on start as zeros.
    """
    n = Y.shape[1]
    leading_mean(X, Y, s, 0, n, block, h, shift)
    product_sums(X, Y, s, shift, 0, n, block, h, G)
    if centre_products(G, shift):
        return math.inf
    rank = scale_gram(G, shift, intercept, l2, L, basis, scale)
    if rank < X.p or not cholesky(L, rank):
        return math.inf
    contraction = solve_moments(G, shift, intercept, L, rank, basis, scale, x, theta, squares)
    if not contraction < 1:
        return math.inf
    residual_sums(X, Y, s, origin, theta, 0, n, block, work, lanes)
    gather_lanes(lanes, shift if intercept else origin, sums)
    return contraction * correct(sums, G, shift, intercept, l2, L, rank, basis, scale, x, theta, squares)
