"""The options of a run, whatever its method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .fields import Changed, choice, count, flag, is_amount, is_whole, option

SOLVERS = ("auto", "gd", "sgd", "newton", "lbfgs", "lstsq")

type Tolerance = float | Literal["auto"] | None
type Seed = int | np.random.Generator | np.random.RandomState | None


@dataclass
class RunOptions:
    solver: str = choice("auto", "the method", SOLVERS)
    max_iter: int | None = count("the most epochs or iterations", kept=False)
    max_steps: int | None = count("the most updates", kept=False)
    tol: Tolerance = option(
        "auto",
        "stop within about tol² of the optimal objective, relative to it",
        "'auto', None, or a number, zero or more",
        lambda v: v == "auto" if isinstance(v, str) else v is None or is_amount(v),
    )
    coef_init: ArrayLike | None = option(None, "the starting coefficients", kept=False)
    intercept_init: ArrayLike | None = option(None, "the starting intercept", kept=False)
    resume: Any = option(  # a FitResult, which lies in a higher layer
        None, "an earlier result to go on from", "a FitResult", lambda v: hasattr(v, "checkpoint"), kept=False
    )
    random_state: Seed = option(
        None,
        "the seed for sgd's row order",
        "a seed (a whole number, zero or more) or a numpy Generator",
        lambda v: (is_whole(v) and v >= 0) or isinstance(v, np.random.Generator | np.random.RandomState),
        kept=False,
    )
    n_jobs: int | None = option(None, "threads", "a whole number other than 0", lambda v: is_whole(v) and v, kept=False)
    record_path: bool = flag(False, "keep the parameters after each update")
    progress: bool | None = flag(None, "show a progress bar", kept=False)
    callback: Callable[[Any], object] | None = option(
        None, "called after each epoch", "a function", callable, kept=False
    )

    def check(self, changed: Changed) -> None:
        if self.resume is not None and (self.coef_init is not None or self.intercept_init is not None):
            raise ValueError("resume sets the starting point; leave out coef_init and intercept_init")
