"""What a loss must say of itself."""

import dataclasses
import math
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np

lazy from ...kernels.losses import Loss
lazy from ...kernels.simd import Array

FAMILIES: dict[str, type[Family]] = {}


class Target(NamedTuple):
    """What the first pass learnt of one target."""

    mean: float
    variance: float
    spread: float  # the variance, or the mean square where there is no intercept
    class_shares: np.ndarray | None
    lightest_share: float  # of the total weight, in the lightest row


class NullModel(NamedTuple):
    """The intercept-only fit."""

    scores: np.ndarray  # (k,); where the loss depends on the residual alone, they are relative to y's mean
    loss: float  # roughly: it sets the scale against which the objective is judged
    noise: float = 0.0  # rounding in the loss that does not shrink with it
    separation_floor: float = 0.0  # a mean loss that only separable rows can get under


class Kink(NamedTuple):
    """A loss of two straight pieces: each row's is the largest a·(at - z) for a from `low` to `low` + 1."""

    at: np.ndarray
    low: np.ndarray


@dataclasses.dataclass(frozen=True)
class Family:
    """A loss with its link. A subclass's fields are the options of `fit` that only it takes.

    Defining a subclass with a `name` makes it available everywhere. The defaults describe a loss of y - z.
    """

    name: ClassVar[str]
    link_name: ClassVar[str] = ""  # none: the score is the prediction, and shifting y shifts it
    takes_labels: ClassVar[bool] = False
    has_probabilities: ClassVar[bool] = False
    is_quadratic: ClassVar[bool] = False
    is_smooth: ClassVar[bool] = True
    proven_gap: ClassVar[float] = 0.0  # of a loss that is not smooth: the relative duality gap that a fit must reach
    is_robust: ClassVar[bool] = False  # y's median and spread then matter more than its mean and variance
    is_relative: ClassVar[bool] = False  # with several scores, adding the same to each changes nothing
    lowest_target: ClassVar[float] = -math.inf
    separation: ClassVar[str] = ""  # why the optimum can lie at infinity
    nuisance_tolerance: ClassVar[float] = 1e-7  # the relative change at which an estimate has settled
    is_scored_by_deviance: ClassVar[bool] = False  # D² is then the measure of fit, in place of R²
    has_errors: ClassVar[bool] = True  # standard errors mean something
    is_canonical: ClassVar[bool] = False  # the second derivative is the Fisher information
    has_scale: ClassVar[bool] = False  # the density has a dispersion of its own
    unit_dispersion: ClassVar[Literal["always", "without_relative_weights", "never"]] = "never"  # by default
    weights_are_trials: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "name" in cls.__dict__:
            FAMILIES[cls.name] = cls

    @property
    def parameters(self) -> dict[str, float | None]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def kernel(self, n_classes: int) -> Loss:
        """The compiled loss."""
        raise NotImplementedError

    def smoothed(self, width: float) -> Family:
        """With any kink rounded over about this width, in the units of the score."""
        return self

    def link(self, mean: Array) -> Array:
        return mean

    def mean(self, scores: Array) -> Array:
        """The inverse of the link."""
        return scores

    def probabilities(self, scores: Array) -> Array:
        """(n, classes), from (n, k) scores."""
        raise ValueError(f"predict_proba needs loss='log_loss', but this model has loss={self.name!r}")

    def check_targets(self, y: Array) -> None:
        """Raise for a value outside the loss's domain. NaN and infinity are left for the first pass."""

    def check_mean(self, mean: float) -> None:
        """Raise if a target with this mean leaves the intercept no optimum."""

    def null_model(self, target: Target) -> NullModel:
        return NullModel(np.zeros(1), (target.spread or target.mean**2 or 1.0) / 2)

    def curvature(self, scores: Array) -> Array | None:
        """The (k, k) second derivatives at k scores, if y has no say in them."""
        return None

    def typical_curvature(self, mean: float) -> float:
        """The second derivative in a typical row's score, for a target with this mean."""
        return 1.0

    def gap_scale(self, value: float, null_loss: float) -> float:
        """What the gap is measured against, at this value of the objective."""
        return value

    @property
    def nuisance(self) -> str | None:
        """The name of a parameter that is left for the data to settle."""
        return next((name for name, value in self.parameters.items() if value is None), None)

    def first_guess(self, target: Target) -> Self:
        """With a value for the nuisance parameter."""
        return self

    def nuisance_sums(self, y: Array, scores: Array, weights: Array | None) -> Array:
        """Sums over these rows, which add up across chunks, for `re_estimated`."""
        raise NotImplementedError

    def re_estimated(self, sums: Array) -> Self:
        """With a nuisance parameter that suits the present scores better."""
        raise NotImplementedError

    def kink(self, y: Array) -> Kink:
        """Of a loss that is not smooth, for one score."""
        raise NotImplementedError

    def score_scale(self, target: Target) -> float:
        """Of a loss that is not smooth: a change of score that would matter."""
        return 1.0

    def deviances(self, y: Array, scores: Array | float) -> Array:
        """Twice each row's loss, where there is one score."""
        raise NotImplementedError

    def variance(self, mean: Array) -> Array:
        """Of y, for a dispersion of one."""
        return np.ones_like(mean)

    def fisher_weights(self, scores: Array) -> Array:
        """The second derivative's expectation over y."""
        return np.ones_like(scores)

    def saturated_log_density(self, y: Array, precision: Array | float) -> Array | None:
        """Each row's log density where the mean is y, if it has a closed form. `precision` is weight / dispersion."""
        return None

    def sandwich_terms(self, residuals: Array, bandwidth: float) -> tuple[Array, Array]:
        """Of a robust loss: each row's slope, and its share in the expected second derivative."""
        raise NotImplementedError

    def bandwidth(self, spread: float, n: float) -> float:
        """For `sandwich_terms`, where n residuals have this spread."""
        return 0.0


def times_log(factor: Array, x: Array) -> Array:
    """factor·log(x), and zero where the factor is."""
    return factor * np.log(np.where(factor == 0, 1.0, x))


def log_gamma(x: Array | float) -> Array:
    """Of positive numbers. Counts and weights repeat, and importing SciPy takes longer than most fits."""
    distinct = np.unique(x)
    return np.fromiter(map(math.lgamma, distinct.tolist()), float, len(distinct))[distinct.searchsorted(x)]


def refuse_targets(y: Array, outside: Array, complaint: str, remedy: str) -> None:
    """Name the first finite value that is `outside` a loss's domain."""
    if outside.any() and (outside := outside & np.isfinite(y)).any():
        at = tuple(np.argwhere(outside)[0])
        raise ValueError(f"{complaint}, but y is {y[at]} in row {at[0]}; {remedy}")
