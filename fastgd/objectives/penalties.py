"""From the options to a strength and bounds for each of the model's columns."""

import numpy as np

from ..data.rows import Description
from ..kernels.simd import Array
from ..linalg.moments import Moments
from ..model.options import Options
from ..model.penalty import Penalty


def build_penalty(options: Options, description: Description, moments: Moments | None) -> Penalty:
    """Only `standardize` needs the moments."""
    if options.searches_alpha:
        raise ValueError("alpha='cv' needs all the rows at once, as fit and fit_stream have them; pass a number here")
    l1 = float(options.alpha * options.l1_ratio)
    l2 = float(options.alpha * (1 - options.l1_ratio))
    if not options.standardize and options.penalty_factor is None and options.bounds is None:
        return Penalty.uniform(description.p, l1, l2)
    names = description.schema.names if description.schema else description.p
    inputs = description.inputs()
    factors = options.read_factors(names)[inputs]
    lower, upper = options.read_bounds(names)
    scales = _scales(description, moments) if options.standardize else 1.0
    return Penalty(l1 * factors * scales, l2 * factors * scales**2, lower[inputs], upper[inputs])


def _scales(description: Description, moments: Moments | None) -> Array:
    assert moments is not None
    variance = moments.variance[: description.p]
    return np.where((variance > 0) & description.is_quantity(), np.sqrt(variance), 1.0)
