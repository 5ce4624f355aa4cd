"""Floating-point helpers that give the same bits on every device."""

import numpy as np

from ..backend import team
from ..backend.dialect import Float64, Int32, float64, int64

INFINITY_BITS = int64(0x7FF << 52)

_SQRT_HALF_BITS = float64(np.sqrt(0.5)).view(np.int64)
_LN2 = float64(0.6931471805599453)


def exponent_above(value: Float64) -> Int32:
    """The smallest e, from -1022 up, with `value < 2 ** e`. `value` is not negative."""
    return (team.to_bits(value) >> 52) - 1022


def power_of_two(exponent: Int32) -> Float64:
    """Held to a range in which its inverse is a normal number too."""
    return team.from_bits(int64(min(max(exponent, -1020), 1020) + 1023) << 52)


def clip(value: Float64, lower: Float64, upper: Float64) -> Float64:
    return lower if value < lower else (upper if value > upper else value)


def log(value: Float64) -> Float64:
    """For positive normal numbers, to about 1e-16. It is finite at zero, so `x * log(x)` is 0."""
    bits = team.to_bits(value)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = team.from_bits(bits - exponent * (int64(1) << 52))
    # log(m) = 2 artanh(s), and |s| < 0.172 since m is within a factor of sqrt(2) of 1.
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    early = (float64(2 / 3) + z * float64(2 / 5)) + z2 * (float64(2 / 7) + z * float64(2 / 9))
    late = (float64(2 / 11) + z * float64(2 / 13)) + z2 * (float64(2 / 15) + z * float64(2 / 17))
    series = early + z4 * (late + z4 * float64(2 / 19))
    return float64(exponent) * _LN2 + (2 * s + s * z * series)
