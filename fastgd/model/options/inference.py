"""The options that concern standard errors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from ..families import Family
from .fields import Changed, choice, is_positive, option

CLASSICAL = "classical"
LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # of the 1 - h that divides a row's squared gradient


@dataclass
class InferenceOptions:
    weight_type: str = choice(
        "relative",
        "in standard errors, whether weights count only in proportion, or each is that many rows",
        ("relative", "frequency"),
    )
    dispersion: float | None = option(
        None, "fix the scale of classical errors; 1 gives the textbook Poisson", "a positive number", is_positive
    )
    cov_type: str | None = choice(
        None, "the kind of standard error; HC0 to HC3 allow for unequal variances", (CLASSICAL, *LEVERAGE_POWERS)
    )
    cluster: ArrayLike | None = option(
        None, "a key for each row, two columns of keys, or their names in X: errors allow for clusters", kept=False
    )

    if TYPE_CHECKING:

        @property
        def family(self) -> Family: ...

    @property
    def asks_for_errors(self) -> bool:
        return self.cov_type is not None or self.cluster is not None

    @property
    def asks_for_sandwich(self) -> bool:
        return self.cov_type in LEVERAGE_POWERS or self.cluster is not None

    def check(self, changed: Changed) -> None:
        if not self.asks_for_errors and self.dispersion is None:
            return
        family, needs_leverage = self.family, LEVERAGE_POWERS.get(self.cov_type or "")
        if not family.has_errors and (self.cov_type is not None or self.dispersion is not None):
            raise ValueError(f"loss={family.name!r} has no standard errors; leave out cov_type and dispersion")
        if self.cluster is not None and (self.cov_type == CLASSICAL or needs_leverage):
            raise ValueError(f"cluster cannot be used with cov_type={self.cov_type!r}; leave cov_type out")
        if family.is_robust and (self.cov_type == CLASSICAL or self.dispersion is not None):
            raise ValueError(
                f"classical errors do not hold for loss={family.name!r}; leave out cov_type and dispersion"
            )
        if self.dispersion is not None and self.asks_for_sandwich:
            raise ValueError("dispersion scales only classical errors; leave it out, or leave out cov_type and cluster")
        if needs_leverage and not family.is_smooth:
            raise ValueError(f"loss={family.name!r} has no leverage for cov_type={self.cov_type!r}; use 'HC1'")
