"""The split criteria. A side's score is its weighted impurity, negated, up to a constant."""

from ...backend.dialect import Float64, Int64, float64
from ..forest_grower.records import LOGARITHMIC, Channel, Rules, Stats
from ..numeric.arithmetic import log


def term(amount: Float64) -> Float64:
    """What one channel adds to a side's `terms`. Never negative."""
    if LOGARITHMIC:
        return amount * log(amount)
    return amount * amount


def side_score(terms: Float64, mass: Float64, weight: Float64) -> Float64:
    if LOGARITHMIC:
        return terms - mass * log(weight)
    return terms / weight


def split_score(
    left_terms: Float64, right_terms: Float64, left_mass: Float64, left: Int64, stats: Stats
) -> Float64:
    """The two sides' scores, added. `left` is the left side's weight."""
    left_weight = float64(left)
    right_weight = float64(stats.weight - left)
    if LOGARITHMIC:
        right_score = side_score(right_terms, stats.mass - left_mass, right_weight)
        return side_score(left_terms, left_mass, left_weight) + right_score
    # One division: it is the slow step, and one rounding keeps equal scores equal.
    return (left_terms * right_weight + right_terms * left_weight) / (left_weight * right_weight)


def as_impurity(score: Float64, stats: Stats, rules: Rules) -> Float64:
    """From a difference of this node's scores to the unit of `Trees.impurity`."""
    impurity = score * stats.weight_unit * rules.impurity_scale * stats.value_unit
    if LOGARITHMIC:
        return impurity
    return impurity * stats.value_unit


def mean_of(amount: Int64, weight: Int64, channel: Channel, stats: Stats) -> Float64:
    return channel.origin + float64(amount) / float64(weight) * stats.value_unit
