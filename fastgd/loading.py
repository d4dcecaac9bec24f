"""`load`, which must know every kind of model."""

import os

from . import storage
from .groups import GroupsResult
from .result import FitResult


def load(path: str | os.PathLike[str]) -> FitResult | GroupsResult:
    """Read a model that `save` wrote. It predicts exactly as it did, and no code in the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a newer fastgd.
    """
    return storage.read(path)
