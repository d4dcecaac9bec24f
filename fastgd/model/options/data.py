"""The options that say how to read the rows."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from .fields import Changed, choice, flag, option


@dataclass
class DataOptions:
    fit_intercept: bool = flag(True, "fit an intercept")
    sample_weight: ArrayLike | str | None = option(None, "a weight for each row, or a column's name", kept=False)
    offset: ArrayLike | str | None = option(None, "what to add to each row's score, or a column's name", kept=False)
    missing: str = choice("raise", "what to do with a missing value", ("raise", "drop", "fill"))

    def check(self, changed: Changed) -> None:
        pass
