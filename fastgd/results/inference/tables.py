"""The inverse for a table whose categories are held as codes, of which only a block may be affordable."""

import numpy as np
lazy from scipy.linalg import lapack

from ...kernels.simd import Array
from ...linalg.category_inverse import TableInverse
from .inverse import Columns, Inverse

_MOST_LEVELS = 100  # that get sandwich errors beside a large category, since each takes a solve and a pass
_ROW_SLACK = 1e-6  # of a dependence's terms, by which a new row may miss it


def root_of(matrix: Array) -> Array:
    """R with Rᵀ·R = matrix, which may be singular."""
    scale = np.sqrt(np.maximum(matrix.diagonal(), 0.0))
    if not scale.any():
        return np.empty((0, len(matrix)))
    divisor = np.where(scale > 0, scale, 1.0)
    upper, pivots, rank, _ = lapack.dpstrf(matrix / divisor / divisor[:, None])
    return np.triu(upper)[:rank, np.argsort(pivots)] * scale


def invert(
    table: TableInverse, columns: Columns, categories: tuple[range, ...], curvature: float, is_classical: bool
) -> Inverse:
    """`table` inverts the mean products, which `curvature` times makes the mean Hessian."""
    p = columns.p
    is_whole = len(table.covered) == p + columns.has_intercept
    if not (is_whole or is_classical):
        is_level = np.zeros(p + 1, bool)
        for levels in categories:
            is_level[levels.start : levels.stop] = True
        if is_level[table.covered].sum() > _MOST_LEVELS:
            table.covered = table.covered[~is_level[table.covered]]
    root = root_of(table.covariance / curvature)
    inverse = Inverse(root, table.aliased, table.rank, covered=table.covered, lines=lambda: table.lines / curvature)
    inverse.is_rank_exact = table.is_rank_exact
    if not is_whole:
        return inverse

    inverse.covered = None
    inverse.root = np.pad(root, ((0, 0), (0, p + 1 - len(table.covered))))
    # The block was formed for uncentred columns, so their offsets count against its digits.
    squares = np.append(columns.moments.variance[:p] + columns.moments.mean[:p] ** 2, 1.0)
    inverse.condition = float((table.covariance.diagonal() * squares[table.covered]).max())
    if (null := table.null_space) is not None:
        lines = null.toarray()
        lines[:, p] = -lines[:, :p] @ columns.centre  # they came for centred columns
        inverse.null = lines / (_ROW_SLACK * np.maximum(np.abs(lines) @ np.sqrt(squares), 1e-100))[:, None]
    if (is_empty := squares == 0).any():
        absent = np.eye(p + 1)[is_empty] / 1e-100
        inverse.null = absent if inverse.null is None else np.vstack([inverse.null, absent])
    return inverse
