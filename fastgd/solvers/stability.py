"""What to tell a user whose run blew up."""

import numpy as np

from ..kernels.passes import HESSIAN
from ..model.options import Options
from ..objectives.glm import LinearObjective
from ..objectives.quadratic import QuadraticObjective


def stable_rate(objective: LinearObjective, options: Options) -> tuple[float, bool]:
    """A rate to stay under, and whether it is the exact limit."""
    plain = objective.as_given()
    if options.solver == "gd" and plain.is_quadratic and not options.decay:
        return 2 * (1 + options.momentum) / _largest_curvature(plain), True
    moments, p = plain.problem.moments, plain.p
    trace = float((moments.variance[:p] + moments.mean[:p] ** 2).sum()) + 1 + plain.penalty.l2.max()
    trace *= max(1.0, plain.family.typical_curvature(moments.mean[p + plain.target]))
    rate = (0.5 if options.solver == "gd" else 0.1) * (1 - options.momentum) / trace
    return min(rate, options.learning_rate / 10), False


def _largest_curvature(objective: LinearObjective) -> float:
    from scipy.sparse.linalg import LinearOperator, eigsh

    size, moving = objective.p + 1, objective.p + objective.problem.has_intercept
    if isinstance(objective, QuadraticObjective) or size < 3:
        point = objective.evaluate(np.zeros(size), HESSIAN)
        matrix = objective.curvature.blocks(point)[0] + np.diag(objective.penalty.l2)
        return float(np.linalg.eigvalsh(matrix[:moving, :moving])[-1])
    reach = 1e8 * (1 + np.sqrt(objective.null))  # so long that the gradient at zero cannot blur the difference
    base = objective.evaluate(np.zeros(size)).gradient
    product = LinearOperator(
        (size, size),
        lambda v: (objective.evaluate(reach * v.ravel() * objective.free).gradient - base) / reach,
        dtype=float,
    )
    return float(eigsh(product, 1, v0=np.linspace(1, 2, size), tol=1e-8, return_eigenvectors=False)[0])
