"""From the options to a strength and bounds for each of the model's columns."""

from ..data.rows import Description
from ..linalg.moments import Moments
from ..model.options import Options
from ..model.penalty import Penalty


def build_penalty(options: Options, description: Description, moments: Moments) -> Penalty:
    l1 = float(options.alpha * options.l1_ratio)
    l2 = float(options.alpha * (1 - options.l1_ratio))
    return Penalty.uniform(description.p, l1, l2)
