"""The losses. Nothing outside this folder names one: the rest of the package asks a `Family`."""

from .base import FAMILIES, Family, NullModel, Target
from .counts import Poisson
from .labels import LogLoss
from .regression import Huber, SquaredError

__all__ = ["FAMILIES", "Family", "Huber", "LogLoss", "NullModel", "Poisson", "SquaredError", "Target"]
