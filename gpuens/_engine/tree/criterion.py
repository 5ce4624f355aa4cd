"""The split criteria. A side's score is its weighted impurity, negated, up to a constant."""

from ...backend.dialect import Float64, option
from ..numeric.arithmetic import log

#: Trees classify, so they sum the weight of each class, not targets or gradients.
BY_CLASS: bool = option("by_class")
#: Entropy or Poisson deviance, not Gini or squared error.
LOGARITHMIC: bool = option("logarithmic")


def term(total: Float64) -> Float64:
    """What one channel adds to a side's `terms`. Never negative."""
    if LOGARITHMIC:
        return total * log(total)
    return total * total


def side_score(terms: Float64, target_sum: Float64, weight: Float64) -> Float64:
    if LOGARITHMIC:
        return terms - target_sum * log(weight)
    return terms / weight
