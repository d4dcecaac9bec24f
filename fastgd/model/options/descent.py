"""The options of gradient descent."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .fields import Changed, amount, choice, count, flag, is_positive, is_real, option

OPTIMIZERS = ("plain", "nesterov", "adagrad", "rmsprop", "adam")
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
    optimizer: str = choice("plain", "the update rule under a numeric rate", OPTIMIZERS)
    decay: float = amount("update t uses rate / t**decay")
    momentum: float = option(
        0.0, "the share of velocity kept", "from 0 to below 1", lambda v: is_real(v) and 0 <= v < 1
    )
    average: bool = flag(False, "return the mean iterate")
    batch_size: int | None = count("rows in each sgd update")
    sampling: str | ArrayLike | None = option(
        None,
        "the order in which sgd meets the rows",
        f"one of {', '.join(map(repr, SAMPLINGS))}, or an array of row indices",
        lambda v: v in SAMPLINGS if isinstance(v, str) else np.ndim(v) == 1,
    )
    validation: Any = option(  # early stopping sets checked `Rows`, which lie in a higher layer
        None,
        "held-out rows, whose loss after each epoch goes into the history",
        "a pair (X, y)",
        lambda v: isinstance(v, tuple | list) and len(v) == 2,
        kept=False,
    )

    @property
    def has_numeric_rate(self) -> bool:
        return not isinstance(self.learning_rate, str)

    @property
    def replays(self) -> bool:
        return self.sampling is not None and not isinstance(self.sampling, str)

    @property
    def takes_plain_steps(self) -> bool:
        """Whether an update depends on no earlier gradient."""
        return self.optimizer == "plain" and not self.momentum

    def check(self, changed: Changed) -> None:
        if not self.has_numeric_rate:
            for name in changed:
                if name in ("optimizer", "decay", "momentum", "average") or (name == "sampling" and self.replays):
                    raise ValueError(
                        f"this {name} needs a numeric learning_rate; {self.learning_rate!r} picks its own steps"
                    )
        if self.optimizer == "nesterov" and not self.momentum:
            raise ValueError("optimizer='nesterov' needs momentum, such as momentum=0.9")
        if self.optimizer in ("adagrad", "adam") and self.momentum:
            raise ValueError(
                f"optimizer={self.optimizer!r} cannot honour momentum; "
                "set momentum=0, or use optimizer='plain', 'nesterov' or 'rmsprop'"
            )


DESCENT_OPTIONS = tuple(field.name for field in fields(DescentOptions) if field.name != "validation")
