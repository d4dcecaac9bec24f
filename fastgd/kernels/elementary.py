"""exp and log to about one unit in the last place, in straight-line code that runs on vectors."""

import math

from .jit import inlined
from .simd import Lanes, clip, multiply_add, or_bits, shift_bits

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first times an exponent is exact
_UNIT = 2.0**52  # adding it leaves a small integer in the low bits
_BIAS = 1023.0
_EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(14)))
_ATANH_SERIES = tuple(2 / (2 * k + 1) for k in reversed(range(12)))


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
