"""What to tell a user whose run blew up."""

import numpy as np
lazy from scipy.sparse.linalg import LinearOperator, eigsh

from ..kernels.passes import HESSIAN
from ..kernels.simd import Array
from ..model.options import Options
from ..objectives.glm import LinearObjective
from ..objectives.quadratic import QuadraticObjective


def stable_rate(objective: LinearObjective, options: Options) -> tuple[float, bool]:
    """A rate to stay under, and whether it is the exact limit."""
    plain = objective.as_given()
    momentum = options.momentum
    tenth = float(options.learning_rate) / 10
    if options.optimizer not in ("plain", "nesterov"):  # the rate is then a distance, whatever the curvature
        return tenth, False
    if options.solver == "gd" and plain.is_quadratic and not options.decay:
        look_ahead = 1 + 2 * momentum if options.optimizer == "nesterov" else 1.0
        return 2 * (1 + momentum) / look_ahead / _largest_curvature(plain), True
    mean, variance = plain.problem.moments.mean, plain.problem.moments.variance
    trace = float((variance + mean**2)[: plain.p].sum()) + 1 + plain.penalty.l2.max()
    trace *= max(1.0, plain.family.typical_curvature(mean[plain.p + plain.target]))
    share = 0.5 if options.solver == "gd" else 0.1
    return min(share * (1 - momentum) / trace, tenth), False


def _largest_curvature(objective: LinearObjective) -> float:
    size = objective.p + 1
    if isinstance(objective, QuadraticObjective) or size < 3:
        point = objective.evaluate(np.zeros(size), HESSIAN)
        matrix = objective.curvature.blocks(point)[0] + np.diag(objective.penalty.l2)
        moving = objective.p + objective.problem.has_intercept
        return float(np.linalg.eigvalsh(matrix[:moving, :moving])[-1])
    reach = 1e8 * (1 + np.sqrt(objective.null))  # so long that the gradient at zero cannot blur the difference
    base = objective.evaluate(np.zeros(size)).gradient

    def product(vector: Array) -> Array:
        return (objective.evaluate(reach * vector.ravel() * objective.free).gradient - base) / reach

    operator = LinearOperator((size, size), product, dtype=float)
    return float(eigsh(operator, 1, v0=np.linspace(1, 2, size), tol=1e-8, return_eigenvectors=False)[0])
