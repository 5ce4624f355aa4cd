"""Sums of floats that do not depend on how the rows are grouped, even among machines.

A value is cut into 32-bit *digits* at fixed powers of two. An `ExactSum` holds the sums of the
three highest digits that its values use. Merging sums drops the digits that fall below the highest
three, as would have happened had all the values been together.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from ...backend import Device, team
from ...backend.dialect import Float64, Float64s, Int32, Int64, Pointer, float64, int64, vectorized
from .arithmetic import INFINITY_BITS, exponent_above, magnitude, nearest, power_of_two, rounded

_DIGIT = float64(2**32)
#: Places are clamped to the range of `power_of_two`. The next stands for infinity, then for NaN.
_LOWEST, _HIGHEST = -31, 31


class ExactSum(NamedTuple):
    """A sum of floats, as the integer sums of three of their digits."""

    #: A unit of the high digit is 2 ** (32 * place).
    place: Int64
    high: Int64
    middle: Int64
    low: Int64


ExactSums = Annotated[Any, Pointer(ExactSum)]


@vectorized(32)
def exact_sum_of(values: Float64s, n: Int32) -> ExactSum:
    """Collective: the sum of `n` floats."""
    largest = int64(0)
    for i in range(team.lane(), n, team.size()):
        largest = max(largest, team.to_bits(magnitude(values[i])))
    largest = team.max(largest)
    # Values stay below half a unit of the place above, so that its digit would be zero.
    place = max(exponent_above(team.from_bits(largest)) >> 5, _LOWEST)
    if place > _HIGHEST:
        return ExactSum(_HIGHEST + 1 + int64(largest > INFINITY_BITS), 0, 0, 0)
    scale = power_of_two(-32 * place)
    high = int64(0)
    middle = int64(0)
    low = int64(0)
    for i in range(team.lane(), n, team.size()):
        rest = values[i] * scale
        high += nearest(rest)
        rest = (rest - rounded(rest)) * _DIGIT
        middle += nearest(rest)
        low += nearest((rest - rounded(rest)) * _DIGIT)
    return ExactSum(place, team.sum(high), team.sum(middle), team.sum(low))


def merged(partial_sums: ExactSums, n: Int32) -> ExactSum:
    """Collective: the sum of `n` partial sums."""
    place = int64(_LOWEST)
    for i in range(team.lane(), n, team.size()):
        place = max(place, partial_sums[i].place)
    place = team.max(place)
    high = int64(0)
    middle = int64(0)
    low = int64(0)
    for i in range(team.lane(), n, team.size()):
        own = partial_sums[i]
        if own.place == place:
            high += own.high
            middle += own.middle
            low += own.low
        elif own.place == place - 1:
            middle += own.high
            low += own.middle
        elif own.place == place - 2:
            low += own.high
    return ExactSum(place, team.sum(high), team.sum(middle), team.sum(low))


def to_float(exact: ExactSum) -> Float64:
    """The value of a sum."""
    if exact.place > _HIGHEST:
        return team.from_bits(INFINITY_BITS + ((exact.place - _HIGHEST - 1) << 51))
    fraction = (float64(exact.middle) + float64(exact.low) / _DIGIT) / _DIGIT
    return (float64(exact.high) + fraction) * power_of_two(32 * exact.place)


def zero_sums(device: Device, n: int) -> Any:
    """An array of `n` empty sums, on the device."""
    partial_sums = device.xp.zeros((n, len(ExactSum._fields)), np.int64)
    partial_sums[:, 0] = _LOWEST
    return partial_sums
