"""What fastgd raises and warns with, and its limits of size."""

import importlib
import os
import sys
import warnings
from types import ModuleType
from typing import Any

MOST_ROWS = 2**32 - 1  # in one array; streams and Dask have no such limit
MOST_COLUMNS = 2**31 - 1
MOST_CLASSES = 10_000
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


def memory_limit() -> float:
    """Bytes that this process may use: the least of the machine's, its container's and its own limit."""
    if sys.platform == "win32":
        return 32e9  # the standard library cannot ask
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits += [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    if os.path.exists(container := "/sys/fs/cgroup/memory.max"):
        with open(container) as file:
            limits += [int(word) for word in file.read().split() if word.isdigit()]
    return min(limit for limit in limits if limit > 0)


def fits_in_memory(n_floats: float) -> bool:
    return n_floats < 4e6 or 8 * n_floats < memory_limit() / 2


def require_memory(n_floats: float, what: str, remedy: str) -> None:
    if not fits_in_memory(n_floats):
        raise ValueError(f"{what} would need {8 * n_floats / 1e9:,.1f} GB, over half of the memory here; {remedy}")
