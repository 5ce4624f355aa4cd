"""From a node's integer sums to the score of a split, an impurity and a mean."""

from ...backend.dialect import Float64, Int64, float64
from ..tree.criterion import LOGARITHMIC, side_score
from .records import Channel, Rules, Stats


def split_score(
    left_terms: Float64, right_terms: Float64, left_target_sum: Float64, left: Int64, stats: Stats
) -> Float64:
    """The sum of the two sides' scores. `left` is the left side's weight."""
    left_weight = float64(left)
    right_weight = float64(stats.weight - left)
    if LOGARITHMIC:
        right_score = side_score(right_terms, stats.target_sum - left_target_sum, right_weight)
        return side_score(left_terms, left_target_sum, left_weight) + right_score
    # One division: it is the slow step, and one rounding keeps equal scores equal.
    return (left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight)


def as_impurity(score: Float64, stats: Stats, rules: Rules) -> Float64:
    """Convert a difference of this node's scores to the unit of `Trees.impurity`."""
    impurity = score * stats.weight_unit * rules.impurity_scale * stats.value_unit
    if LOGARITHMIC:
        return impurity
    return impurity * stats.value_unit


def mean_of(channel_sum: Int64, weight: Int64, channel: Channel, stats: Stats) -> Float64:
    """The weighted mean of a target, or the share of a class, from its integer sum."""
    return channel.origin + float64(channel_sum) / float64(weight) * stats.value_unit
