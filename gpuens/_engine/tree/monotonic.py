"""The bounds on node values that keep a tree monotonic in its constrained features.

A split on such a feature sets a middle value between its children's values. One child's subtree
must stay at or below it, and the other's at or above. A forest rejects a split whose values are out
of bounds, and boosting clips them.
"""

from typing import NamedTuple

from ...backend.dialect import Bool, Float64, Int32, float64


class Bounds(NamedTuple):
    """The range of the values that a subtree may predict."""

    lower: Float64
    upper: Float64


def middle_value(left: Float64, right: Float64) -> Float64:
    """The mean of two children's values. It cannot overflow."""
    return left * float64(0.5) + right * float64(0.5)


def child_bounds(parent: Bounds, constraint: Int32, is_left: Bool, middle: Float64) -> Bounds:
    """One child's bounds, under a split whose `constraint` is -1, 0 or 1."""
    rise = -constraint if is_left else constraint
    return Bounds(middle if rise > 0 else parent.lower, middle if rise < 0 else parent.upper)
