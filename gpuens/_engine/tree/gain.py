"""A *merit* ranks a cut: its gain's high 48 bits, then 65535 - cut.

So the maximum is the best gain and, among equals, the lowest cut. Both growers use it.
"""

from ...backend import team
from ...backend.dialect import (
    Bool,
    Float64,
    Int32,
    Int64,
    float64,
)

NO_CUT = -1
CUT_MASK = 0xFFFF
#: Gains lose their last bits, which must not drop one that equals `min_gain`.
_GAIN_SLACK = float64(1 + 1e-9)


def gain_of(merit: Int64) -> Float64:
    return team.from_bits(merit & ~CUT_MASK)


def falls_short(gain: Float64, min_gain: Float64) -> Bool:
    return gain * _GAIN_SLACK < min_gain


def gain_rank(merit: Int64) -> Int64:
    """Compares as gains do, and is negative for `NO_CUT`."""
    return merit >> 16


def cut_of(merit: Int64) -> Int32:
    return ~merit & CUT_MASK
