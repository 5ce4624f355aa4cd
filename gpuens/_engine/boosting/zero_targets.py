"""Regularizes the Tweedie and gamma losses, which would collapse where targets are zero.

A zero's best score is minus infinity. A leaf that holds only zeros, as many do by chance, therefore
sinks in every round, and the first positive held-out target that falls in it costs without bound.
So scores get a floor, and hessians an extra term. Both grow with the share of zeros, so that they
slow no fit that does not need them.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from ...backend.dialect import Float64, float64
from ..collective import Communicator
from ..numeric.arithmetic import clip, magnitude
from .formulas import Terms

#: Zeros pull a prediction no lower than this share of the mean, times a power of their own share.
_FLOOR, _FLOOR_POWER = 0.01, 6


class ZeroRegularization(NamedTuple):
    """The floor under the scores of zero targets, and the extra hessian."""

    #: The target that counts as zero: the lowest, since a tiny value often stands in for it.
    zero: Float64
    lowest_score: Float64
    #: This much of a positive gradient is added to the hessian. With `power - 1` of it, the hessian
    #: would be its expected value.
    extra_hessian: Float64


NO_REGULARIZATION = ZeroRegularization(0.0, -inf, 0.0)


def regularization_for(
    y: np.ndarray,
    weights: np.ndarray | None,
    total_weight: float,
    extra_hessian: float,
    comm: Communicator,
) -> ZeroRegularization:
    """Collective: the regularization for y. `extra_hessian` is that if all of y were zero."""
    zero = float(comm.allreduce_min(y.min(initial=inf)))
    is_zero = y == zero
    n_zeros = (
        comm.allreduce_sum(np.count_nonzero(is_zero))
        if weights is None
        else comm.total(weights[is_zero])
    )
    share = n_zeros / total_weight
    of_mean = _FLOOR * share**_FLOOR_POWER
    if of_mean * comm.allreduce_max(y.max(initial=0)) <= zero:
        return NO_REGULARIZATION
    floor = of_mean * comm.total(y if weights is None else y * weights) / total_weight
    # Towards a power of 2 a zero's own hessian vanishes, and a few zeros need the whole term.
    extra_hessian *= share ** (2 * (1 - extra_hessian) ** 2)
    return (
        ZeroRegularization(zero, log(floor), extra_hessian) if floor > zero else NO_REGULARIZATION
    )


def regularized(
    terms: Terms, y: Float64, raw: Float64, regularization: ZeroRegularization
) -> Terms:
    """A row's terms with the extra hessian.

    A zero's gradient fades towards the floor, and below it changes sign.
    """
    height = raw - regularization.lowest_score
    faded = magnitude(terms.gradient) * clip(height, -1, 1)
    gradient = faded if (y == regularization.zero) & (height < 1) else terms.gradient
    positive_gradient = terms.gradient if terms.gradient > 0 else float64(0)
    return Terms(
        terms.value, gradient, terms.hessian + regularization.extra_hessian * positive_gradient
    )
