"""The options that set the penalty."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable
lazy import difflib

import numpy as np
from numpy.typing import ArrayLike

from .fields import Changed, flag, is_amount, is_real, is_whole, option
lazy from ...kernels.simd import Array

type Interval = tuple[ArrayLike | None, ArrayLike | None]
type Names = list[str] | int  # of the input columns, or how many there are if they have none


@runtime_checkable
class Splitter(Protocol):
    """As scikit-learn's."""

    def split(self, X: object, y: object, groups: object = None) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


type Splitting = int | ArrayLike | Splitter | Iterable[tuple[ArrayLike, ArrayLike]]


def _is_by_name(value: object) -> bool:
    """Whether it is a dict, or a pandas Series that is labelled by names."""
    if isinstance(value, Mapping):
        return True
    return hasattr(value, "keys") and any(isinstance(key, str) for key in value.keys())  # noqa: SIM118


def _are_numbers(value: object, ndims: tuple[int, ...]) -> bool:
    try:
        array = np.asarray(value)
    except ValueError:  # it is ragged
        return False
    return array.dtype.kind in "biuf" and array.ndim in ndims and not np.isnan(array).any()


def _are_factors(value: Mapping[str, float]) -> bool:
    factors = list(dict(value).values()) if _is_by_name(value) else value
    if not _are_numbers(factors, (1,)):
        return False
    array = np.asarray(factors)
    return bool((np.isfinite(array) & (array >= 0)).all())


def _is_interval(value: object, ndims: tuple[int, ...]) -> bool:
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    return is_pair and all(end is None or _are_numbers(end, ndims) for end in value)  # type: ignore[attr-defined]


def _are_bounds(value: object) -> bool:
    if isinstance(value, Mapping):
        return all(_is_interval(interval, (0,)) for interval in value.values())
    return _is_interval(value, (0, 1))


def _listed(names: Names) -> list[str]:
    return [f"x{j}" for j in range(names)] if isinstance(names, int) else names


def _by_position(given: object, default: float, option: str, names: Names) -> Array:
    """A value for each column, from one for all, one for each, or some by name."""
    count = names if isinstance(names, int) else len(names)
    if _is_by_name(given):
        return _from_names(dict(given), default, option, _listed(names))  # type: ignore[call-overload]
    values = np.array(default if given is None else given, float)
    if values.ndim and len(values) != count:
        raise ValueError(f"{option} has {len(values):,} values, but X has {count:,} columns; give one for each")
    return np.full(count, values)


def _from_names(named: dict[object, float | None], default: float, option: str, names: list[str]) -> Array:
    positions = {name: j for j, name in enumerate(names)}
    values = np.full(len(names), default)
    for name, value in named.items():
        if str(name) not in positions:
            similar = difflib.get_close_matches(str(name), names[:10_000], 1)
            hint = f"did you mean {similar[0]!r}?" if similar else f"they begin {', '.join(map(repr, names[:5]))}"
            raise ValueError(f"{option} names {name!r}, which is not one of X's columns; {hint}")
        values[positions[str(name)]] = default if value is None else value
    return values


@dataclass
class PenaltyOptions:
    alpha: float = option(  # it is "cv" only until that has been chosen
        0.0,
        "the strength of the penalty; 'cv' chooses it by cross-validation",
        "a finite number, zero or more, or 'cv'",
        lambda v: v == "cv" if isinstance(v, str) else is_amount(v),
    )
    cv: Splitting | None = option(
        None,
        "the folds for alpha='cv'",
        "a number of folds (two or more), a fold label for each row, a splitter, or a list of (train, test) indices",
        lambda v: v >= 2 if is_whole(v) else isinstance(v, Iterable | Splitter) and not isinstance(v, str | type),
        kept=False,
    )
    l1_ratio: float = option(0.0, "L1's share of the penalty", "from 0 to 1", lambda v: is_real(v) and 0 <= v <= 1)
    standardize: bool = flag(False, "penalise numeric columns in standard deviations, so that units do not matter")
    penalty_factor: ArrayLike | Mapping[str, float] | None = option(
        None,
        "how strongly each column is penalised; 0 frees it",
        "a finite number, zero or more, for each column, or {name: number}",
        _are_factors,
    )
    bounds: Interval | Mapping[str, Interval] | None = option(
        None,
        "the limits of the coefficients",
        "(lower, upper), each a number, None or an array; or {name: (lower, upper)}",
        _are_bounds,
    )

    @property
    def has_bounds(self) -> bool:
        if self.bounds is None:
            return False
        intervals = self.bounds.values() if isinstance(self.bounds, Mapping) else [self.bounds]
        return any(end is not None and np.isfinite(end).any() for interval in intervals for end in interval)

    def read_factors(self, names: Names) -> Array:
        """One for each input column."""
        return _by_position(self.penalty_factor, 1.0, "penalty_factor", names)

    def read_bounds(self, names: Names) -> tuple[Array, Array]:
        """The lower and the upper, for each input column."""
        ends: Sequence[object] = (None, None) if self.bounds is None else self.bounds  # type: ignore[assignment]
        if isinstance(self.bounds, Mapping):
            ends = [{name: interval[side] for name, interval in self.bounds.items()} for side in (0, 1)]
        lower = _by_position(ends[0], -np.inf, "bounds", names)
        upper = _by_position(ends[1], np.inf, "bounds", names)
        if (is_empty := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
            j = int(is_empty.argmax())
            raise ValueError(
                f"the bounds of {_listed(names)[j]!r} are crossed: no number lies from {lower[j]:g} up to "
                f"{upper[j]:g}; give them as (lower, upper)"
            )
        return lower, upper

    def penalised_columns(self, names: list[str]) -> list[bool]:
        """Whether each input column has a penalty or a bound."""
        if self.penalty_factor is None and self.bounds is None:
            return [bool(self.alpha)] * len(names)
        is_bounded = np.isfinite(self.read_bounds(names)).any(axis=0)
        return (is_bounded | ((self.read_factors(names) > 0) & bool(self.alpha))).tolist()

    @property
    def is_penalised(self) -> bool:
        """Whether there is a penalty or a bound."""
        return bool(self.alpha) or self.has_bounds

    @property
    def has_kinks(self) -> bool:
        """Whether there is an L1 penalty or a bound."""
        return bool(self.alpha and self.l1_ratio) or self.has_bounds

    @property
    def has_plain_penalty(self) -> bool:
        """Whether all the coefficients are penalised alike, and none is bounded."""
        is_uneven = self.standardize or self.penalty_factor is not None
        return not (self.alpha and is_uneven) and not self.has_bounds

    @property
    def may_free_columns(self) -> bool:
        """Whether there may be a penalty on some columns and none on others."""
        factors = self.penalty_factor
        if not self.alpha or factors is None:
            return False
        return not np.all(list(dict(factors).values()) if _is_by_name(factors) else factors)  # type: ignore[arg-type]

    @property
    def searches_alpha(self) -> bool:
        return isinstance(self.alpha, str)

    def check(self, changed: Changed) -> None:
        if self.cv is not None and not self.searches_alpha:
            raise ValueError("cv needs alpha='cv'; for the held-out loss at alphas of your own, use fit_path")
