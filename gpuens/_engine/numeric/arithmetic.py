"""Floating-point helpers that give the same bits on every device."""

import numpy as np

from ...backend import team
from ...backend.dialect import Float64, Float64s, Int32, Int64, float64, int64, vectorized

INFINITY_BITS = int64(0x7FF << 52)

_SQRT_HALF_BITS = float64(np.sqrt(0.5)).view(np.int64)
_LN2 = float64(0.6931471805599453)
#: In two parts, of which the first has so few bits that its multiples are exact.
_LN2_HIGH = float64(np.float32(np.log(2)))
_LN2_LOW = float64(-1.904654299957768e-09)
#: Adding this pushes the fraction out of a float, and leaves the integer in its low bits.
_ROUNDER = float64(3 << 51)
_MAGNITUDE = int64(2**63 - 1)


def exponent_above(value: Float64) -> Int32:
    """The smallest e, from -1022 up, with `value < 2 ** e`. `value` is not negative."""
    return (team.to_bits(value) >> 52) - 1022


def power_of_two(exponent: Int32) -> Float64:
    """`2.0 ** exponent`, clamped to a range in which its inverse is a normal number too."""
    return team.from_bits(int64(min(max(exponent, -1020), 1020) + 1023) << 52)


def clip(value: Float64, lower: Float64, upper: Float64) -> Float64:
    return lower if value < lower else (upper if value > upper else value)


def between(low: Float64, high: Float64, share: Float64) -> Float64:
    """A threshold from `low` up to, but never at, `high`. It cannot overflow."""
    threshold = low * (1 - share) + high * share
    return threshold if (low <= threshold) & (threshold < high) else low


def magnitude(value: Float64) -> Float64:
    """The absolute value."""
    return team.from_bits(team.to_bits(value) & _MAGNITUDE)


def to_order(value: Float64) -> Int64:
    """An integer that compares as the float does."""
    bits = team.to_bits(value)
    return bits ^ ((bits >> 63) & _MAGNITUDE)


def from_order(order: Int64) -> Float64:
    """The inverse of `to_order`."""
    return team.from_bits(order ^ ((order >> 63) & _MAGNITUDE))


def rounded(value: Float64) -> Float64:
    """The nearest whole float, for magnitudes below 2 ** 51."""
    return (value + _ROUNDER) - _ROUNDER


def nearest(value: Float64) -> Int64:
    """The nearest integer, for magnitudes below 2 ** 51."""
    return team.to_bits(value + _ROUNDER) - team.to_bits(_ROUNDER)


@vectorized(32)
def exact_sum(values: Float64s, n: Int32) -> Float64:
    """Collective: a sum that does not depend on order. Not finite if some value is not."""
    largest = int64(0)
    for i in range(team.lane(), n, team.size()):
        largest = max(largest, team.to_bits(values[i]) & _MAGNITUDE)
    largest = team.max(largest)
    if largest >= INFINITY_BITS:
        return team.from_bits(largest)
    scale = power_of_two(62 - team.bit_length(n) - exponent_above(team.from_bits(largest)))
    total = int64(0)
    for i in range(team.lane(), n, team.size()):
        total += int64(values[i] * scale)
    return float64(team.sum(total)) / scale


def exp(value: Float64) -> Float64:
    """The exponential, to about 3e-16.

    The argument is clipped to within 600 of zero, so sums stay finite and positive.
    """
    x = clip(value, -600, 600)
    shifted = x * (1 / _LN2) + _ROUNDER
    whole = shifted - _ROUNDER
    r = (x - whole * _LN2_HIGH) - whole * _LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    early = (float64(1 / 2) + r * float64(1 / 6)) + r2 * (float64(1 / 24) + r * float64(1 / 120))
    middle = float64(1 / 720) + r * float64(1 / 5040)
    middle += r2 * (float64(1 / 40320) + r * float64(1 / 362880))
    late = float64(1 / 3628800) + r * float64(1 / 39916800) + r2 * float64(1 / 479001600)
    series = 1 + (r + r2 * (early + r4 * (middle + r4 * late)))
    return series * team.from_bits((((team.to_bits(shifted) & 0x7FF) + 1023) & 0x7FF) << 52)


def log(value: Float64) -> Float64:
    """The natural logarithm of a positive normal number, to about 1e-16.

    It is finite at zero, so `x * log(x)` is 0.
    """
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
