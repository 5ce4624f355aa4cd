"""The split criteria. A side's *score* is its weighted impurity, negated, up to a constant.

Gini is squared error on class indicators, and entropy is Poisson deviance on them, so two formulas
serve four criteria.
"""

from ...backend.dialect import Float64, option
from ..numeric.arithmetic import log

#: Trees classify, so they sum the weight of each class, not targets or gradients.
BY_CLASS: bool = option("by_class")
#: Entropy or Poisson deviance, not Gini or squared error.
LOGARITHMIC: bool = option("logarithmic")


def term(total: Float64) -> Float64:
    """What one class's weight, or one target's sum, adds to a side's `terms`. Never negative."""
    if LOGARITHMIC:
        return total * log(total)
    return total * total


def side_score(terms: Float64, target_sum: Float64, weight: Float64) -> Float64:
    """The score of a set of rows. `target_sum` adds the totals that gave its `terms`."""
    if LOGARITHMIC:
        return terms - target_sum * log(weight)
    return terms / weight
