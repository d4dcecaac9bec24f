"""The options of gradient descent."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from .fields import Changed, amount, count, flag, is_positive, is_real, option

SAMPLINGS = ("shuffle", "replacement", "cyclic")
BATCH_OPTIONS = ("batch_size", "sampling")


@dataclass
class DescentOptions:
    learning_rate: float | Literal["auto", "line_search"] = option(
        "auto",
        "the step size",
        "'auto', 'line_search' or a positive number",
        lambda v: v in ("auto", "line_search") if isinstance(v, str) else is_positive(v),
    )
    decay: float = amount("update t uses rate / t**decay")
    momentum: float = option(0.0, "heavy-ball momentum", "from 0 to below 1", lambda v: is_real(v) and 0 <= v < 1)
    average: bool = flag(False, "return the mean iterate")
    batch_size: int | None = count("rows in each sgd update")
    sampling: Any = option(
        None,
        "the order in which sgd meets the rows",
        f"one of {', '.join(map(repr, SAMPLINGS))}, or an array of row indices",
        lambda v: v in SAMPLINGS if isinstance(v, str) else np.ndim(v) == 1,
    )

    @property
    def has_numeric_rate(self) -> bool:
        return not isinstance(self.learning_rate, str)

    @property
    def replays(self) -> bool:
        return self.sampling is not None and not isinstance(self.sampling, str)

    def check(self, changed: Changed) -> None:
        if self.has_numeric_rate:
            return
        for name in changed:
            if name in ("decay", "momentum", "average") or (name == "sampling" and self.replays):
                raise ValueError(
                    f"this {name} needs a numeric learning_rate; {self.learning_rate!r} picks its own steps"
                )


DESCENT_OPTIONS = tuple(field.name for field in fields(DescentOptions))
