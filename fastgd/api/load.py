"""`load`, which must know every kind of model."""

import os

from ..results import storage
from ..results.fit_result import FitResult
from .groups import GroupsResult


def load(path: str | os.PathLike[str]) -> FitResult | GroupsResult:
    """Read a model that `save` wrote. It predicts exactly as it did, and no code in the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a newer fastgd.
    """
    return storage.read(path)
