"""How an option is declared: its default, its meaning and its check."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

type Changed = Collection[str]  # the names of the options that differ from their defaults


def is_real(value: object) -> bool:
    return type(value) is float or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def is_whole(value: object) -> bool:
    return type(value) is int or (isinstance(value, numbers.Integral) and not isinstance(value, bool))


def is_positive(value: Any) -> bool:
    return is_real(value) and 0 < value < math.inf


def is_amount(value: Any) -> bool:
    return is_real(value) and 0 <= value < math.inf


def option(
    default: object, meaning: str, expected: str = "", test: Callable[[Any], object] | None = None, *, kept: bool = True
) -> Any:
    """A `kept` option is saved with a result, and carries over to a run that resumes it."""
    metadata = {"meaning": meaning, "expected": expected, "test": test, "kept": kept}
    return dataclasses.field(default=default, metadata=metadata)


def choice(default: str | None, meaning: str, choices: Collection[str]) -> Any:
    expected = f"one of {', '.join(map(repr, choices))}"
    return option(default, meaning, expected, lambda value: isinstance(value, str) and value in choices)


def flag(default: bool | None, meaning: str, *, kept: bool = True) -> Any:
    return option(default, meaning, "True or False", lambda value: isinstance(value, bool | np.bool_), kept=kept)


def amount(meaning: str) -> Any:
    return option(0.0, meaning, "a finite number, zero or more", is_amount)


def count(meaning: str, *, kept: bool = True) -> Any:
    return option(None, meaning, "a whole number, one or more", lambda value: is_whole(value) and value >= 1, kept=kept)
