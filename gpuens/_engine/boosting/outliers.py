"""Finds the few rows whose target or weight outweighs all the others.

A row is an *outlier* if it counts for a good part of what all lesser rows add up to: by its weight,
or by its target's squared distance from the centre. Trees spend their first splits on such a row,
and whatever shares its leaf is spoilt. No result here depends on the order of the rows or on who
holds them. Samples serve only to prove quickly that there is nothing to find.
"""

from math import frexp, ldexp
from typing import NamedTuple

import numpy as np

from ..collective import Communicator

_OUTLIER_SHARE = 1 / 8
#: Among fewer rows, chance alone gives one that share. It must then be 256 times their mean.
_MANY_ROWS = 2048
#: A long tail has no outliers, and held-out rows are better served if it stays in wide bins. So
#: some target must be this many times as far out as the next, or as the start of the tails.
_BEYOND_NEXT, _BEYOND_TAILS = 4, 1024
_SAMPLED_ROWS, _SAMPLED_ONE_IN = 8192, 32

#: An outlier costs the others too many bits if its distance is this many times all theirs.
_WIDE_SUMS_DISTANCE = 8
#: A weight is tiny if it is below both these shares: of the total, and of the mean.
_TINY_OF_TOTAL, _TINY_OF_MEAN = 2.0**-22, 1 / 32
#: Light rows matter if more than this share of the rows is light.
_LIGHT_SHARE = 1 / 4
#: The widest of these gaps is left that keeps all weights within `_RANGE_BITS` of the light rows'.
_GAP_BITS, _RANGE_BITS = (22, 18, 14, 10, 6), 30
_LOWEST_EXPONENT = -1021

_NO_ROWS = np.empty(0, np.intp)


class Outliers(NamedTuple):
    """The outlying rows, and whether gradients need 64-bit sums of their own."""

    #: This worker's, ascending.
    rows: np.ndarray
    #: The other rows' gradients need more than a packed sum's bits.
    needs_wide_sums: bool


_NOTHING = Outliers(_NO_ROWS, False)


def _outermost(values: np.ndarray, n: int, sign: int, comm: Communicator) -> np.ndarray:
    """Collective: the `n` highest of all workers' values, or the lowest, from the end inwards."""
    own = values
    if len(values) > n * _SAMPLED_ONE_IN:
        # Ties with the sample's n-th may be most of the rows, so they are not copied.
        bound = sign * np.sort(sign * values[::_SAMPLED_ONE_IN])[-n]
        own = np.append(values[values > bound if sign > 0 else values < bound], np.full(n, bound))
    return sign * np.sort(np.concatenate(comm.allgather(np.sort(sign * own)[-n:])))[::-1][:n]


def _outlier_share(n_rows: int) -> float:
    """The share of all lesser rows' sum that makes a row an outlier."""
    return _OUTLIER_SHARE * max(_MANY_ROWS / n_rows, 1)


def _dominant(sizes: np.ndarray, most: int, comm: Communicator) -> np.ndarray:
    """Collective: the outlying rows by these sizes, of which one at least is positive."""
    top = _outermost(sizes, most + 1, 1, comm)
    top = top[: max(np.count_nonzero(top), 2)]  # a few values among zeros are judged by each other
    excess = top[:-1] - top[-1]
    later = np.append(np.cumsum(excess[:0:-1])[::-1], 0)
    lesser = comm.total(np.minimum(sizes, top[-1])) + later
    share = _outlier_share(comm.allreduce_sum(np.count_nonzero(sizes)))
    outlying = top[:-1][(excess > 0) & (top[:-1] > share * lesser)]
    return np.flatnonzero(sizes >= outlying[-1]) if len(outlying) else _NO_ROWS


def _least_scatter(y: np.ndarray, reach: float, n_left_out: int) -> float:
    """At most the sum of squared distances from any centre, with any `n_left_out` rows left out."""
    sample = y[:: min(max(len(y) // _SAMPLED_ROWS, 1), _SAMPLED_ONE_IN)].copy()
    half = len(sample) // 2
    if half <= n_left_out:
        return 0.0
    by_pair = np.square((sample[:half] - sample[half : 2 * half]) / reach) / 2
    return float(np.partition(by_pair, -n_left_out)[:-n_left_out].sum())


def _has_a_break(lowest: np.ndarray, highest: np.ndarray) -> bool:
    """Whether the tails have a gap that is wider than all the tail before it.

    Both are given from their ends inwards.
    """
    middle = lowest[-1] / 2 + highest[-1] / 2
    out = np.sort(np.abs(np.concatenate([lowest, highest]) - middle))
    if out[-1] > _BEYOND_TAILS * out[0]:
        return True
    return bool(out[0] > 0 and (out[1:] / out[:-1] > (out[:-1] / out[0]).clip(_BEYOND_NEXT)).any())


def _outlying_targets(y: np.ndarray, most: int, comm: Communicator) -> Outliers:
    n_rows = comm.allreduce_sum(len(y))
    if not 0 < 2 * most < n_rows:
        return _NOTHING
    reach = comm.allreduce_max(y.max(initial=-np.inf)) - comm.allreduce_min(y.min(initial=np.inf))
    if (
        reach == 0
        or _outlier_share(n_rows) * comm.allreduce_max(_least_scatter(y, reach, most)) > 1
    ):
        return _NOTHING
    lowest, highest = (_outermost(y, most + 1, sign, comm) for sign in (-1, 1))
    if not _has_a_break(lowest, highest):
        return _NOTHING
    low, high = lowest[-1], highest[-1]
    centre = low + comm.total(np.clip(y, low, high) - low) / n_rows
    distances = np.abs(y - centre) / reach
    rows = _dominant(np.square(distances), most, comm)
    if not comm.allreduce_sum(len(rows)):
        return _NOTHING
    own = comm.total(distances[rows])
    distances[rows] = 0
    return Outliers(rows, own > _WIDE_SUMS_DISTANCE * comm.total(distances))


def _outlying_weights(weights: np.ndarray, total: float, most: int, comm: Communicator) -> Outliers:
    n_rows, rows = comm.allreduce_sum(len(weights)), _NO_ROWS
    if 0 < 2 * most < n_rows and _outlier_share(n_rows) * (total - most) < 1:
        rows = _dominant(weights, most, comm)
    is_tiny = weights < total * min(_TINY_OF_TOTAL, _TINY_OF_MEAN / n_rows)
    return Outliers(
        rows, bool(comm.allreduce_sum(np.count_nonzero(is_tiny)) > _LIGHT_SHARE * n_rows)
    )


def find_outliers(
    y: np.ndarray | None,
    weights: np.ndarray | None,
    total_weight: float,
    most: int,
    comm: Communicator,
) -> Outliers:
    """Collective: at most `most` outliers, by target or by weight. Weights are at most 1."""
    heavy = far = _NOTHING
    if weights is not None:
        heavy = _outlying_weights(weights, total_weight, most, comm)
    if y is not None:
        far = _outlying_targets(y, most - comm.allreduce_sum(len(heavy.rows)), comm)
    return Outliers(np.union1d(heavy.rows, far.rows), heavy.needs_wide_sums or far.needs_wide_sums)


def _lowerings(counts: np.ndarray, l2: float, gap_bits: int) -> tuple[np.ndarray, bool]:
    """By how many bits the weights of each exponent must fall, and whether that is enough."""
    lowerings, n_light = np.zeros(len(counts), np.int64), _LIGHT_SHARE * counts.sum()
    n_seen, light, below = 0, l2, l2
    for index in np.flatnonzero(counts):
        exponent = int(index + _LOWEST_EXPONENT - lowerings[index])
        excess = max(exponent - frexp(below)[1] - gap_bits, 0) if n_seen > n_light else 0
        lowerings[index:] += excess
        below += ldexp(counts[index], exponent - excess)
        light = light if n_seen > n_light else below
        n_seen += counts[index]
    return lowerings, frexp(below)[1] - frexp(light)[1] <= _RANGE_BITS


def narrow_gaps(weights: np.ndarray, l2: float, comm: Communicator) -> tuple[np.ndarray, float]:
    """Collective: these weights and this penalty, with the light ones raised by powers of two.

    A row that outweighs all lighter ones millions of times over decides any leaf's value. More
    weight would hardly change a tree, but would round the lighter rows out of sums and gains.
    """
    weights = np.maximum(weights, np.finfo(float).tiny)
    indices = np.frexp(weights)[1] - _LOWEST_EXPONENT
    counts = comm.allreduce_sum(np.bincount(indices, minlength=2 - _LOWEST_EXPONENT))
    for gap_bits in _GAP_BITS:
        lowerings, is_enough = _lowerings(counts, l2, gap_bits)
        if is_enough:
            break
    lift = int(lowerings[-1])
    return np.ldexp(weights, lift - lowerings[indices]), ldexp(l2, lift)
