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
_CUT_MASK = 0xFFFF
#: Gains lose their last bits, which must not drop one that equals `min_gain`.
_GAIN_SLACK = float64(1 + 1e-9)


def pack_gain(gain: Float64, cut: Int32) -> Int64:
    """The packed gain of a cut. `gain` is not negative."""
    return (team.to_bits(gain) | _CUT_MASK) - cut


def gain_of(packed_gain: Int64) -> Float64:
    return team.from_bits(packed_gain & ~_CUT_MASK)


def falls_short(gain: Float64, min_gain: Float64) -> Bool:
    return gain * _GAIN_SLACK < min_gain


def gain_rank(packed_gain: Int64) -> Int64:
    """Compares as gains do, and is negative for `NO_CUT`."""
    return packed_gain >> 16


def cut_of(packed_gain: Int64) -> Int32:
    return ~packed_gain & _CUT_MASK


def outranks(packed_gain: Int64, draw: Int32, other: Int64, other_draw: Int32) -> Bool:
    """Whether a feature's split beats another's: it gains more, or as much and was drawn first."""
    lead = gain_rank(packed_gain) - gain_rank(other)
    return lead > 0 or (lead == 0 and draw < other_draw)
