"""The cut of extra trees: the rank at a point that is uniform between a node's extreme values."""

from ...backend import team
from ...backend.dialect import (
    Float64,
    Float64s,
    Int32,
    Int64,
    UInt64,
    float64,
    int32,
    int64,
    vectorized,
)
from ..data.ranks import KNOT_GROUP, N_KNOTS, Column
from ..numeric.random import fraction, integer_below
from .keys import Span

#: Smaller nodes take the values to be linear between the column's knots, which stay in cache.
_EXACT_FROM = 4096


def _between(low: Float64, high: Float64, share: Float64) -> Float64:
    return low * (1 - share) + high * share


def _step_holding(point: Float64, values: Float64s, stride_bits: Int32, n_steps: Int64) -> Int64:
    """The last of `n_steps` ascending values that is at most `point`, or else the first."""
    step = int64(0)
    while n_steps > 1:
        half = n_steps >> 1
        step += team.select(values[(step + half) << stride_bits] <= point, half, 0)
        n_steps -= half
    return step


@vectorized(KNOT_GROUP)
def _last_up_to(point: Float64, knots: Float64s) -> Int64:
    """Like `_step_holding` for one group of knots, which a CPU compares all at once."""
    count = int32(0)
    for i in range(KNOT_GROUP):
        count = int32(count + int32(knots[i] <= point))
    return max(count - 1, 0)


def _value_by_knots(knots: Float64s, shift: Int32, rank: Int32) -> Float64:
    """A rank's approximate value, interpolated between knots."""
    step = (rank - 1) >> shift
    share = float64(rank - 1 - (step << shift)) * team.from_bits(int64(1023 - shift) << 52)
    return _between(knots[step], knots[step + 1], share)


def _cut_by_knots(knots: Float64s, shift: Int32, span: Span, noise: UInt64) -> Int32:
    low = _value_by_knots(knots, shift, span.low)
    point = _between(low, _value_by_knots(knots, shift, span.top), fraction(noise))
    step = KNOT_GROUP * _last_up_to(point, team.tail(knots, N_KNOTS))
    step += _last_up_to(point, team.tail(knots, step))
    share = (point - knots[step]) / (knots[step + 1] - knots[step])
    cut = span.low + integer_below(noise, span.top - span.low)  # stands if a value is infinite
    if (share >= 0) & (share <= 1):
        cut = int32((step << shift) + 1 + int64(share * float64(int64(1) << shift)))
    return int32(max(min(cut, span.top - 1), span.low))


def random_cut(values: Float64s, column: Column, span: Span, n: Int32, noise: UInt64) -> Int32:
    """A cut at a uniform value in the node's range, or at a uniform place among categories."""
    if column.categorical:
        return int32(span.low + integer_below(noise, span.high - span.low))
    if column.knot_shift > 0 and n < _EXACT_FROM:
        return _cut_by_knots(team.tail(values, column.first_knot), column.knot_shift, span, noise)
    own = team.tail(values, column.first_value + (int64(span.low - 1) << column.paired))
    n_steps = int64(span.top - span.low)
    point = _between(own[0], own[n_steps << column.paired], fraction(noise))
    return int32(span.low + _step_holding(point, own, column.paired, n_steps))
