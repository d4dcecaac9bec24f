"""The options that concern standard errors."""

from dataclasses import dataclass

from .fields import Changed


@dataclass
class InferenceOptions:
    def check(self, changed: Changed) -> None:
        pass
