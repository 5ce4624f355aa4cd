"""Converts the *gap* that a split lies in to its threshold.

A gap is the occupied ranks on both sides and a share of the way between them. Growth stores just
that, since looking up values misses the cache, and in flattening many lookups overlap.
"""

from ...backend import team
from ...backend.dialect import Float64, Int32, Int64, float64, int32, int64
from ..data.ranks import Table, highest_value, lowest_value
from ..numeric.arithmetic import INFINITY_BITS, between

MIDWAY = 1 << 30


def pack_gap(below: Int32, above: Int32, share: Int64) -> Int64:
    """A gap as one int64.

    `above` is 0 if only missing values go right. `share` is below `2 * MIDWAY`.
    """
    return (share << 32) | (int64(above) << 16) | below


def threshold_in(table: Table, feature: Int64, gap: Int64) -> Float64:
    """The threshold that a gap stands for; infinity if only missing values go right."""
    above = int32((gap >> 16) & 0xFFFF)
    if above == 0:
        return team.from_bits(INFINITY_BITS)
    column = table.columns[feature]
    low = highest_value(table.values, column, int32(gap & 0xFFFF))
    high = lowest_value(table.values, column, above)
    return between(low, high, float64(gap >> 32) / float64(2 * int64(MIDWAY)))
