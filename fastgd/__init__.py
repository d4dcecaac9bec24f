"""Fast linear models by gradient descent, Newton's method and least squares."""

import concurrent.futures.thread  # noqa: F401  SciPy imports it, which fails once the main thread has ended

# Each name loads on first use: Numba, scikit-learn and matplotlib are slow to import, and the reference needs none.
lazy from . import plot, reference
lazy from .api.fit import fit, fit_stream
lazy from .api.groups import fit_groups
lazy from .api.metrics import accuracy, round_to_labels
lazy from .api.minimize import minimize
lazy from .api.path import fit_path
lazy from .api.rolling import fit_rolling
lazy from .errors import ConvergenceWarning, DivergenceError
lazy from .estimators.models import GDClassifier, GDRegressor
lazy from .results.fit_result import FitResult
lazy from .results.storage import load, restore  # noqa: F401 (pickles name it)

__version__ = "0.2.0"
__all__ = [
    "ConvergenceWarning",
    "DivergenceError",
    "FitResult",
    "GDClassifier",
    "GDRegressor",
    "accuracy",
    "fit",
    "fit_groups",
    "fit_path",
    "fit_rolling",
    "fit_stream",
    "load",
    "minimize",
    "plot",
    "reference",
    "round_to_labels",
]
