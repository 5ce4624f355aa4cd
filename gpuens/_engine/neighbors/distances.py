"""Distances by direct differences, in float64 and in the order of the features.

So they suffer no cancellation, and every device and method gets the same bits. They are *reduced*:
the Euclidean one is squared.
"""

from typing import Any, NamedTuple

from ...backend import team
from ...backend.dialect import Float64, Float64s, Int32, Int32s, Int64, float64, option
from ..data.columns import Values
from ..numeric.arithmetic import exp, log, magnitude

METRIC: int = option("metric")
EUCLIDEAN, MANHATTAN, MINKOWSKI, CHEBYSHEV, COSINE = range(5)


class Axes(NamedTuple):
    """The features that a member sees, with repeats."""

    features: Int32s
    n: Int32
    power: Float64


def extend(total: Float64, query: Float64, point: Float64, power: Float64) -> Float64:
    """A distance with one more feature."""
    gap = magnitude(query - point)
    if METRIC == EUCLIDEAN:
        return team.multiply_add(query - point, query - point, total)
    if METRIC == MANHATTAN:
        return total + gap
    if METRIC == MINKOWSKI:
        # The distance itself is kept, since high powers of it would leave the range of floats.
        larger = gap if gap > total else total
        smaller = total if gap > total else gap
        growth = exp(log(1 + exp(power * log(smaller / larger))) / power)
        return larger * growth if (smaller > 0) & (smaller / larger > 0) else larger
    if METRIC == CHEBYSHEV:
        return gap if gap > total else total
    return team.multiply_add(query, point, total)


def squared_norm(values: Any, step: Int64, axes: Axes) -> Float64:
    """A vector's squared length under cosine, the only metric that needs it; else 0."""
    total = float64(0)
    if METRIC == COSINE:
        for axis in range(axes.n):
            value = float64(values[axes.features[axis] * step])
            total = extend(total, value, value, 0)
    return total


def finish(total: Float64, query_norm: Float64, point_norm: Float64) -> Float64:
    """The reduced distance from its running total. Under cosine, zeros are at 1 from all."""
    if METRIC == COSINE:
        norms = team.sqrt(query_norm * point_norm)
        distance = 1 - total / norms if norms > 0 else float64(1)
        return distance if distance > 0 else float64(0)
    return total


def distance_between(query: Float64s, point: Values, axes: Axes) -> Float64:
    """The reduced distance from one query to one point."""
    total = float64(0)
    for axis in range(axes.n):
        feature = axes.features[axis]
        total = extend(total, query[feature], point[feature], axes.power)
    return finish(total, squared_norm(query, 1, axes), squared_norm(point, 1, axes))
