"""What fastgd raises and warns with."""

import importlib
import os
import sys
import warnings
from types import ModuleType
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep


class ConvergenceWarning(UserWarning):
    """A fit ended short of the optimum, or there is no optimum to reach."""


class DivergenceError(ArithmeticError):
    """A run blew up. `result` holds it up to its last finite point, and `rate` is a rate to stay under."""

    def __init__(self, message: str, result: Any = None, rate: float | None = None) -> None:
        super().__init__(message)
        self.result = result
        self.rate = rate


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the user's own line."""
    frame, level = sys._getframe(1), 2
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}: run 'pip install {package}', or install fastgd's [{extra}] extra"
        ) from None
