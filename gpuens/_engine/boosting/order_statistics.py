"""Exact weighted quantiles, without a sort.

Each pass spreads buckets over the range that is still open, and keeps the one that holds the
quantile. For a large sample, many teams share the first passes, two launches to a pass. One team
then makes whatever passes are left, which is seldom any.
"""

from typing import Any, NamedTuple

import numpy as np

from ...backend import Device, team
from ...backend.dialect import Float64, Float64s, Int32, Int64, Int64s, float64, int32, int64
from ..hist_grower.records import LOW_HALF
from ..numeric.arithmetic import INFINITY_BITS, clip, from_order, to_order

_BUCKETS = 256
_SHARED_PASSES = 4
#: One for the whole range, and two a pass.
N_SHARED_STEPS = 1 + 2 * _SHARED_PASSES
#: `to_order` of minus infinity.
_LOWEST = int64(-1 - INFINITY_BITS)


class Sample(NamedTuple):
    """Some stretches of values, which have integer weights."""

    values: Float64s
    weights: Int64s
    #: first << 32 | n, at every `span_step`-th place.
    spans: Int64s
    span_step: Int64
    n_spans: Int32


class SharedPasses(NamedTuple):
    """What teams have found together. It is empty between searches."""

    ends: Int64s  # (n_samples, n_passes + 1, 2): the orders of -low and of high
    weights: Int64s  # (n_samples, n_passes, _BUCKETS)


class _Range(NamedTuple):
    """The lowest and highest values that the quantile may still be."""

    low: Float64
    high: Float64


def shared_passes(device: Device, n_samples: int) -> SharedPasses:
    xp: Any = device.xp
    return SharedPasses(
        xp.full((n_samples, _SHARED_PASSES + 1, 2), _LOWEST, np.int64),
        xp.zeros((n_samples, _SHARED_PASSES, _BUCKETS), np.int64),
    )


def passes_of(passes: SharedPasses, sample: Int64) -> SharedPasses:
    return SharedPasses(
        team.tail(passes.ends, sample * (_SHARED_PASSES + 1) * 2),
        team.tail(passes.weights, sample * _SHARED_PASSES * _BUCKETS),
    )


def part_of(sample: Sample, part: Int64, n_parts: Int32) -> Sample:
    first = part * sample.n_spans // n_parts
    n_spans = (part + 1) * sample.n_spans // n_parts - first
    spans = team.tail(sample.spans, first * sample.span_step)
    return Sample(sample.values, sample.weights, spans, sample.span_step, n_spans)


def first_of(sample: Sample, index: Int32) -> Int64:
    return sample.spans[index * sample.span_step] >> 32


def last_of(sample: Sample, index: Int32) -> Int64:
    return first_of(sample, index) + (sample.spans[index * sample.span_step] & LOW_HALF)


def _bucket(value: Float64, bounds: _Range) -> Int32:
    """A value's bucket: 0 below the bounds, and `_BUCKETS - 1` above them."""
    share = (clip(value, bounds.low, bounds.high) - bounds.low) / (bounds.high - bounds.low)
    return int32(share * (_BUCKETS - 3)) + int32(value >= bounds.low) + int32(value > bounds.high)


def _range_in(sample: Sample, bounds: _Range, bucket: Int32) -> _Range:
    """The range of the values in this bucket, or of all values if it is -1."""
    infinity = team.from_bits(INFINITY_BITS)
    low = to_order(infinity)
    high = to_order(-infinity)
    for index in range(sample.n_spans):
        for i in range(first_of(sample, index) + team.lane(), last_of(sample, index), team.size()):
            value = sample.values[i]
            is_inside = (bucket < 0) | (_bucket(value, bounds) == bucket)
            low = min(low, to_order(value if is_inside else infinity))
            high = max(high, to_order(value if is_inside else -infinity))
    return _Range(from_order(team.min(low)), from_order(team.max(high)))


def _weigh_buckets(sample: Sample, bounds: _Range, weights: Int64s) -> None:
    for bucket in range(team.lane(), _BUCKETS, team.size()):
        weights[bucket] = 0
    team.sync()
    for index in range(sample.n_spans):
        for i in range(first_of(sample, index) + team.lane(), last_of(sample, index), team.size()):
            team.add(weights, _bucket(sample.values[i], bounds), sample.weights[i])
    team.sync()


def _bucket_reaching(weights: Int64s, quantile: Float64) -> Int32:
    """The bucket that holds the quantile."""
    total = int64(0)
    for bucket in range(team.lane(), _BUCKETS, team.size()):
        total += weights[bucket]
    wanted = quantile * float64(team.sum(total))
    before = int64(0)
    n_short = int32(0)
    for start in range(0, _BUCKETS, team.size()):
        own = weights[start + team.lane()]
        earlier, added = team.running_sum(own)
        n_short += int32(float64(before + earlier + own) < wanted)
        before += added
    return min(max(team.sum(n_short), int32(1)), int32(_BUCKETS - 2))


def _finish(sample: Sample, quantile: Float64, open_range: _Range) -> Float64:
    weights = team.scratch(int64, _BUCKETS)
    bounds = open_range
    while bounds.low < bounds.high:
        _weigh_buckets(sample, bounds, weights)
        bounds = _range_in(sample, bounds, _bucket_reaching(weights, quantile))
    return bounds.low if bounds.low == bounds.high else float64(0)


def quantile_of(sample: Sample, quantile: Float64) -> Float64:
    """The lowest value with this share of the weight at or below it; 0 if there are no values."""
    return _finish(sample, quantile, _range_in(sample, _Range(0, 1), -1))


def _range_before(passes: SharedPasses, number: Int64) -> _Range:
    return _Range(-from_order(passes.ends[2 * number]), from_order(passes.ends[2 * number + 1]))


def take_shared_step(part: Sample, quantile: Float64, passes: SharedPasses, step: Int64) -> None:
    """Take one step of a search that teams share, over one part of the sample.

    Odd steps weigh the buckets. Even steps find the range that stays open.
    """
    weights = team.scratch(int64, _BUCKETS)
    number = max(step - 1, int64(0)) >> 1
    bounds = _Range(0, 1)
    if step > 0:
        bounds = _range_before(passes, number)
    shared_weights = team.tail(passes.weights, number * _BUCKETS)
    if step & 1 == 0:
        if bounds.low < bounds.high:
            kept = _bucket_reaching(shared_weights, quantile) if step > 0 else int32(-1)
            bounds = _range_in(part, bounds, kept)
        if team.lane() == 0:
            team.global_max(passes.ends, step, to_order(-bounds.low))
            team.global_max(passes.ends, step + 1, to_order(bounds.high))
    elif bounds.low < bounds.high:
        _weigh_buckets(part, bounds, weights)
        for bucket in range(team.lane(), _BUCKETS, team.size()):
            team.global_add(shared_weights, bucket, weights[bucket])


def finish_shared(sample: Sample, quantile: Float64, passes: SharedPasses) -> Float64:
    """`quantile_of`, after the shared steps. It leaves `passes` empty."""
    bounds = _range_before(passes, _SHARED_PASSES)
    team.sync()
    for index in range(team.lane(), 2 * (_SHARED_PASSES + 1), team.size()):
        passes.ends[index] = _LOWEST
    for index in range(team.lane(), _SHARED_PASSES * _BUCKETS, team.size()):
        passes.weights[index] = 0
    return _finish(sample, quantile, bounds)
