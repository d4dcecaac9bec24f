"""Fast linear models by gradient descent, Newton's method and least squares."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import plot, reference
    from .errors import ConvergenceWarning, DivergenceError
    from .estimators import GDClassifier, GDRegressor
    from .fitting import fit, fit_stream
    from .functions import minimize
    from .groups import fit_groups
    from .labels import accuracy, round_to_labels
    from .loading import load
    from .result import FitResult

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "FitResult",
    "GDClassifier",
    "GDRegressor",
    "accuracy",
    "fit",
    "fit_groups",
    "fit_stream",
    "load",
    "minimize",
    "plot",
    "reference",
    "round_to_labels",
]

# Each name loads on first use: Numba, scikit-learn and matplotlib are slow to import, and the reference needs none.
_HOMES = {
    "ConvergenceWarning": "errors",
    "DivergenceError": "errors",
    "FitResult": "result",
    "GDClassifier": "estimators",
    "GDRegressor": "estimators",
    "accuracy": "labels",
    "fit": "fitting",
    "fit_groups": "groups",
    "fit_stream": "fitting",
    "load": "loading",
    "minimize": "functions",
    "round_to_labels": "labels",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'fastgd' has no attribute {name!r}")
    module = importlib.import_module(f".{_HOMES.get(name, name)}", __name__)
    globals()[name] = value = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
