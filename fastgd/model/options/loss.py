"""The options that name the loss."""

import functools
from dataclasses import dataclass, fields

from ..families import FAMILIES, Family, Quantile, SquaredError, Tweedie
from .fields import Changed, choice, is_positive, is_real, option


@dataclass
class LossOptions:
    loss: str = choice(SquaredError.name, "the loss", FAMILIES)
    huber_delta: float | None = option(None, "Huber's threshold, in y's units", "a positive number", is_positive)
    power: float = option(
        Tweedie.power, "Tweedie's power", "a number from 1 to 2", lambda value: is_real(value) and 1 <= value <= 2
    )
    quantile: float = option(
        Quantile.quantile, "the quantile", "a number between 0 and 1", lambda value: is_real(value) and 0 < value < 1
    )
    theta: float | None = option(
        None,
        "the negative binomial's size, by maximum likelihood if not given",
        "a positive number",
        lambda value: is_real(value) and value > 0,
    )

    @property
    def family(self) -> Family:
        return _family(self.loss, *[getattr(self, name) for name in _parameter_names(self.loss)])

    def check(self, changed: Changed) -> None:
        for name in LossOptions.__dataclass_fields__.keys() & changed:
            takers = [loss for loss in FAMILIES if name in _parameter_names(loss)]
            if takers and self.loss not in takers:
                raise ValueError(f"{name} needs loss={takers[0]!r}, not {self.loss!r}")


@functools.lru_cache(64, typed=True)
def _family(loss: str, *parameters: float | None) -> Family:
    """Kept, since a fit asks several times and a small one would feel it."""
    return FAMILIES[loss](*parameters)


@functools.cache
def _parameter_names(loss: str) -> tuple[str, ...]:
    return tuple(field.name for field in fields(FAMILIES[loss]))
