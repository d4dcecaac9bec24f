"""The options that set the penalty."""

from dataclasses import dataclass

from .fields import Changed, amount, is_real, option


@dataclass
class PenaltyOptions:
    alpha: float = amount("the strength of the penalty")
    l1_ratio: float = option(0.0, "L1's share of the penalty", "from 0 to 1", lambda v: is_real(v) and 0 <= v <= 1)

    @property
    def is_penalised(self) -> bool:
        """Whether there is a penalty or a bound."""
        return bool(self.alpha)

    @property
    def has_kinks(self) -> bool:
        """Whether there is an L1 penalty or a bound."""
        return bool(self.alpha and self.l1_ratio)

    @property
    def has_plain_penalty(self) -> bool:
        """Whether all the coefficients are penalised alike."""
        return True

    def check(self, changed: Changed) -> None:
        pass
