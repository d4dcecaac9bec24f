"""The options that say how to read the rows."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from .fields import Changed, choice, flag, option


@dataclass
class DataOptions:
    fit_intercept: bool = flag(True, "fit an intercept")
    sample_weight: ArrayLike | None = option(None, "a weight for each row", kept=False)
    missing: str = choice("raise", "what to do with rows that have a missing value", ("raise", "drop"))

    def check(self, changed: Changed) -> None:
        pass
