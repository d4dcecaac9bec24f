"""What a summary needs once the data is gone."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...kernels.simd import Array

CLUSTER = "cluster"  # as a `cov_type`
PENALISED = "the fit is penalised or bounded, which biases the coefficients"


class Weights(enum.StrEnum):
    """What a row's weight stands for."""

    NONE = "none"
    RELATIVE = "relative"
    FREQUENCY = "frequency"
    TRIALS = "trials"


@dataclass
class Covariance:
    """Of one target's p + 1 parameters, the intercept last; if classical, for a dispersion of one.

    Under softmax the parameters are those of each class but the first, less the first's.
    """

    errors: Array  # NaN where there is none
    aliased: Array | None = None  # a mask; None if that was not examined
    rank: int | None = None  # the parameters that the data identify
    n: float | None = None  # the observations, where separated rows make them fewer than the fit's
    root: Array | None = None  # the covariance is rootᵀ·root, wherever it is estimable
    covered: Array | None = None  # the parameters that `root` has columns for, if not all
    null: Array | None = None  # x is a combination that the data identify if no entry of null·x passes one
    is_rank_exact: bool = True  # or else an upper bound

    @staticmethod
    def without_errors(size: int, aliased: Array | None) -> Covariance:
        return Covariance(np.full(size, np.nan), aliased)

    @property
    def has_nested_levels(self) -> bool:
        """Whether some levels have no errors because each lies within one cluster."""
        return self.root is not None and bool(np.isnan(self.root).any())

    @property
    def positions(self) -> Array:
        """Of the parameters that `root` covers."""
        return np.arange(len(self.errors)) if self.covered is None else self.covered


@dataclass
class Inference:
    """Lists have an entry for each target."""

    total_weight: float
    n: float  # observations: the rows, or the sum of their frequencies
    deviances: list[float]  # twice the weighted sum of the loss
    null_deviances: list[float] | None = None
    log_likelihoods: list[float] | None = None
    weights: Weights = Weights.NONE
    withheld: str = ""  # why there are no errors
    cov_type: str | None = None
    dispersion: float | None = None  # where it is fixed
    pearson: list[float] | None = None  # χ², where the dispersion is estimated
    n_clusters: tuple[int, ...] = ()
    optimum: Array | None = None  # the parameters there, if the solver stopped visibly short of it
    pending: Callable[[], list[Covariance]] | list[Covariance] = field(default_factory=list)

    @property
    def covariances(self) -> list[Covariance]:
        """One for each target, or one that they share. Work that needs no rows is put off until now."""
        if callable(self.pending):
            self.pending = self.pending()
        return self.pending

    def withholding(self, reason: str) -> Inference:
        return Inference(self.total_weight, self.n, self.deviances, self.null_deviances, withheld=reason)
