"""A *packed gain* is a cut's gain and position in one int64, so that `max` finds the best cut.

It holds the high 48 bits of the float gain, then 65535 - cut. So among equal gains the lowest cut
wins. It is negative if there is no valid cut.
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
    """The gain in a packed gain."""
    return team.from_bits(packed_gain & ~_CUT_MASK)


def falls_short(gain: Float64, min_gain: Float64) -> Bool:
    """Whether a gain is below `min_gain` by more than packing can have cost it."""
    return gain * _GAIN_SLACK < min_gain


def gain_rank(packed_gain: Int64) -> Int64:
    """An integer that compares as the gains do, and is negative for `NO_CUT`."""
    return packed_gain >> 16


def cut_of(packed_gain: Int64) -> Int32:
    """The cut in a packed gain."""
    return ~packed_gain & _CUT_MASK


def outranks(packed_gain: Int64, draw: Int32, other: Int64, other_draw: Int32) -> Bool:
    """Whether a feature's split beats another's: it gains more, or as much and was drawn first."""
    lead = gain_rank(packed_gain) - gain_rank(other)
    return lead > 0 or (lead == 0 and draw < other_draw)
