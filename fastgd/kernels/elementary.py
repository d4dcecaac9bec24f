"""exp and log to about one unit in the last place, and their kin, in straight-line code that runs on vectors."""

import math

from .jit import inlined
from .simd import Lanes, clip, if_less, magnitude, multiply_add, or_bits, shift_bits

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times an exponent is exact
_UNIT = 2.0**52  # adding it leaves a small integer in the low bits
_BIAS = 1023.0
_EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(14)))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in reversed(range(12)))
_TRIGAMMA_SERIES = (-691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6)  # Bernoulli numbers, from the twelfth
_DIGAMMA_SERIES = tuple(number / (12 - 2 * k) for k, number in enumerate(_TRIGAMMA_SERIES))


@inlined
def _polynomial(x: Lanes, series: tuple[float, ...]) -> Lanes:
    """Horner's rule on the odd and even terms apart, which halves the chain of dependent steps."""
    square = x * x
    odd, even = multiply_add(square, series[0], series[2]), multiply_add(square, series[1], series[3])
    for k in range(4, len(series), 2):
        odd, even = multiply_add(odd, square, series[k]), multiply_add(even, square, series[k + 1])
    return multiply_add(odd, x, even)


@inlined
def exp(x: Lanes) -> Lanes:
    """Saturates outside [-400, 709], which keeps infinities and slow subnormal numbers out of the sums."""
    x = clip(x, -400.0, 709.0)
    biased = multiply_add(x, 1 / math.log(2.0), _UNIT + _BIAS)
    power = biased - (_UNIT + _BIAS)
    rest = multiply_add(power, -_LN2_LOW, multiply_add(power, -_LN2_HIGH, x))
    return _polynomial(rest, _EXP_SERIES) * shift_bits(biased, 52)


@inlined
def _log_of_ratio(s: Lanes) -> Lanes:
    """log((1 + s) / (1 - s)) for |s| < 0.2."""
    return s * _polynomial(s * s, _ATANH_SERIES)


@inlined
def log(x: Lanes) -> Lanes:
    """For positive x; finite at zero."""
    power = or_bits(shift_bits(x * math.sqrt(2.0), -52), _UNIT) - (_UNIT + _BIAS)
    rest = x * shift_bits((_UNIT + _BIAS) - power, 52)
    return multiply_add(power, math.log(2.0), _log_of_ratio((rest - 1.0) / (rest + 1.0)))


@inlined
def log1p(x: Lanes) -> Lanes:
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0))  # puts back what the sum lost of a tiny x


@inlined
def log_ratio(a: Lanes, b: Lanes, difference: Lanes) -> Lanes:
    """log(a / b), to all its digits however near or far apart they are, given a - b to all of its."""
    excess = magnitude(difference) / if_less(a, b, a, b)
    rounded = 1.0 + excess
    size = log(rounded) + (excess - (rounded - 1.0)) / rounded
    return if_less(difference, 0.0, -size, size)


@inlined
def digamma_less_log(x: Lanes) -> tuple[Lanes, Lanes]:
    """ψ(x) - log x and its derivative, to twelve digits: eight steps of the recurrence, then Stirling's series."""
    first = second = 0.0 * x
    for k in range(8):
        inverse = 1.0 / (x + k)
        first += inverse
        second += inverse * inverse
    u = 1.0 / (x + 8.0)
    value = -u * (0.5 + u * _polynomial(u * u, _DIGAMMA_SERIES))
    slope = u * u * (0.5 + u * _polynomial(u * u, _TRIGAMMA_SERIES))
    return value + (log_ratio(x + 8.0, x, 8.0) - first), slope + (second - 8.0 * u / x)
