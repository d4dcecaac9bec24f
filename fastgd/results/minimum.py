"""What `minimize` returns."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas

from ..kernels.simd import Array
from ..solvers.driver import Trace
from .storage import Stored


@dataclass(eq=False)
class MinimizeResult(Stored):
    x: Array
    objective: float
    converged: bool
    status: str  # how the run ended, in words
    solver: str
    trace: Trace = field(repr=False)
    function: Callable[[Array], ArrayLike] | None = field(default=None, repr=False)  # for contour plots

    kind = "minimum"

    @property
    def n_iter(self) -> int:
        return self.trace.n_iter

    @functools.cached_property
    def history(self) -> pandas.DataFrame:
        return self.trace.table()

    @property
    def path(self) -> Array | None:
        return None if self.trace.path is None else np.array(self.trace.path)[:, 0]
