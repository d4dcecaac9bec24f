"""The losses. Nothing outside this folder names one: the rest of the package asks a `Family`."""

from .base import FAMILIES, Family, Kink, NullModel, Target
from .log_link import Gamma, NegativeBinomial, Poisson, Tweedie
from .logit import Binomial, LogLoss
from .margins import Hinge, SquaredHinge
from .regression import Huber, Quantile, SquaredError

__all__ = [
    "FAMILIES",
    "Binomial",
    "Family",
    "Gamma",
    "Hinge",
    "Huber",
    "Kink",
    "LogLoss",
    "NegativeBinomial",
    "NullModel",
    "Poisson",
    "Quantile",
    "SquaredError",
    "SquaredHinge",
    "Target",
    "Tweedie",
]
