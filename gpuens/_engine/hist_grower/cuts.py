"""Finds a node's best cut in the histogram of one feature.

Bins are visited in an order of *places*: numbers by size, categories by their mean. A cut sends the
places up to its own to the left. `tree.gain` describes the packed gains that rank the cuts.
"""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64,
    Int32,
    Int32s,
    Int64,
    Int64s,
    float64,
    int32,
    int64,
)
from ..data.bins import N_BINS
from ..numeric.arithmetic import clip
from ..tree.criterion import BY_CLASS, side_score, term
from ..tree.gain import NO_CUT, pack_gain
from .records import LOW_HALF, PACKED, Rules

#: A gain below this share of the node's score is rounding error.
_NOISE = float64(1e-13)


class Search(NamedTuple):
    """One feature's histogram in one node, and its limits, in the tree's integer units."""

    cells: Int64s
    per_plane: Int64
    n_planes: Int32
    rules: Rules
    lower: Float64
    upper: Float64
    penalty: Float64
    constraint: Int32
    #: For `min_weight_fraction`. It is 0 in the root, which uses its own weight.
    root_weight: Int64


class Places(NamedTuple):
    """The order in which a feature's bins are visited, and the side of missing values."""

    #: Each place's bin if `is_listed`; else it is the place plus 1.
    bins: Int32s
    is_listed: Bool
    n: Int32
    missing_left: Bool


class LeftSums(NamedTuple):
    """The sums left of each cut, and its gain. Only lane `place % size` writes an entry."""

    sums: Int64s
    hessians: Int64s
    packed_gains: Int64s


class GradientSums(NamedTuple):
    """The sums over some rows of the residuals (negative gradients) and of the hessians.

    In a classifying tree they are the weights of one class and of all classes.
    """

    sum_residuals: Int64
    sum_hessians: Int64


class Found(NamedTuple):
    """A feature's best cut, and the node's sums and weight."""

    packed_gain: Int64
    node_sums: GradientSums
    weight: Int64


def sums_at(search: Search, bin_: Int32, main_class: Int32) -> GradientSums:
    """One bin's sums. In a classifying tree, the residuals are the weight of `main_class`."""
    first = search.cells[bin_]
    if BY_CLASS:
        for plane in range(1, search.n_planes):
            first += search.cells[plane * search.per_plane + bin_]
        return GradientSums(search.cells[main_class * search.per_plane + bin_], first)
    if PACKED:
        return GradientSums(first >> 32, first & LOW_HALF)
    return GradientSums(first, search.cells[search.per_plane + bin_])


def left_of(left_sums: LeftSums, place: Int32) -> GradientSums:
    """The sums left of the cut at this place."""
    if PACKED:
        return GradientSums(left_sums.sums[place] >> 32, left_sums.sums[place] & LOW_HALF)
    return GradientSums(left_sums.sums[place], left_sums.hessians[place])


def value_of(search: Search, sum_residuals: Int64, sum_hessians: Int64) -> Float64:
    """The Newton step, held within the node's bounds."""
    step = float64(sum_residuals) / (float64(max(sum_hessians, int64(1))) + search.penalty)
    return clip(step, search.lower, search.upper)


def _score(search: Search, sum_residuals: Int64, sum_hessians: Int64, value: Float64) -> Float64:
    """Twice the fall in loss that this value brings, to second order."""
    return value * (2 * float64(sum_residuals) - (float64(sum_hessians) + search.penalty) * value)


def _running_sums(cells: Int64s, n: Int32, start: Int64, sums: Int64s) -> Int64:
    before = start
    first = int32(0)
    if SOLO:
        first = n & -8
        before = team.accumulate(cells, first, start, sums)
    for chunk in range(first, n, team.size()):
        place = chunk + team.lane()
        own = cells[place] if team.covers(place, n) else int64(0)
        earlier, added = team.running_sum(own)
        if team.covers(place, n):
            sums[place] = before + earlier + own
        before += added
    return before


def _accumulate(search: Search, plane: Int32, places: Places, sums: Int64s) -> Int64:
    """Write one plane's sum left of each cut. Return its total, missing values included."""
    cells = team.tail(search.cells, plane * search.per_plane)
    missing = int64(0) if places.is_listed else cells[0]
    ordered = team.tail(cells, 1)
    if places.is_listed:
        for place in range(team.lane(), places.n, team.size()):
            sums[place] = cells[places.bins[place]]
        ordered = sums
    total = _running_sums(ordered, places.n, missing if places.missing_left else int64(0), sums)
    return total if places.missing_left else total + missing


def _pack_if_valid(gain: Float64, place: Int32, is_valid: Bool) -> Int64:
    return pack_gain(gain, place) if is_valid else int64(NO_CUT)


def own_score(search: Search, node_sums: GradientSums) -> Float64:
    """The score of the node if it is not split."""
    value = value_of(search, node_sums.sum_residuals, node_sums.sum_hessians)
    return _score(search, node_sums.sum_residuals, node_sums.sum_hessians, value)


def _score_residuals(search: Search, places: Places, left_sums: LeftSums) -> GradientSums:
    """Write each cut's gain in the second-order loss. Return the node's sums."""
    first = _accumulate(search, 0, places, left_sums.sums)
    if PACKED:
        node_sums = GradientSums(first >> 32, first & LOW_HALF)
    else:
        node_sums = GradientSums(first, _accumulate(search, 1, places, left_sums.hessians))
    own = own_score(search, node_sums)
    # With this hessian on the left, only missing values go right, and no constraint orders those.
    present = (
        int64(0)
        if places.missing_left
        else node_sums.sum_hessians - sums_at(search, 0, 0).sum_hessians
    )
    for place in range(team.lane(), places.n, team.size()):
        left = left_of(left_sums, place)
        right = GradientSums(
            node_sums.sum_residuals - left.sum_residuals, node_sums.sum_hessians - left.sum_hessians
        )
        left_value = value_of(search, left.sum_residuals, left.sum_hessians)
        right_value = value_of(search, right.sum_residuals, right.sum_hessians)
        score = _score(search, left.sum_residuals, left.sum_hessians, left_value)
        gain = score + _score(search, right.sum_residuals, right.sum_hessians, right_value) - own
        is_valid = (left.sum_hessians > 0) & (right.sum_hessians > 0)
        rise = (right_value - left_value) * float64(search.constraint)
        is_valid &= (rise >= 0) | (left.sum_hessians == present)
        gain = gain if gain > own * _NOISE and gain > 0 else float64(0)
        left_sums.packed_gains[place] = _pack_if_valid(gain, place, is_valid)
    return node_sums


def _score_classes(search: Search, places: Places, left_sums: LeftSums) -> GradientSums:
    """Write each cut's gain in Gini or entropy. Return the node's weight, as its hessians."""
    left_terms = team.scratch(float64, N_BINS)
    right_terms = team.scratch(float64, N_BINS)
    for place in range(team.lane(), places.n, team.size()):
        left_sums.hessians[place] = 0
        left_terms[place] = 0
        right_terms[place] = 0
    weight = int64(0)
    terms = float64(0)
    n_present = int32(0)
    for plane in range(search.n_planes):
        total = _accumulate(search, plane, places, left_sums.sums)
        if total > 0:
            n_present += 1
            weight += total
            terms += term(float64(total))
            for place in range(team.lane(), places.n, team.size()):
                left_sums.hessians[place] += left_sums.sums[place]
                left_terms[place] += term(float64(left_sums.sums[place]))
                right_terms[place] += term(float64(total - left_sums.sums[place]))
    own = side_score(terms, float64(weight), float64(weight))
    for place in range(team.lane(), places.n, team.size()):
        left = float64(left_sums.hessians[place])
        right = float64(weight - left_sums.hessians[place])
        score = side_score(left_terms[place], left, left) + side_score(
            right_terms[place], right, right
        )
        gain = score - own if score > own else float64(0)
        left_sums.packed_gains[place] = _pack_if_valid(
            gain, place, (left > 0) & (right > 0) & (n_present > 1)
        )
    return GradientSums(0, weight)


def _forbid_small_leaves(
    search: Search, places: Places, left_sums: LeftSums, sum_hessians: Int64
) -> Int64:
    """Rule out cuts that leave a side too few rows or too little weight; return the weight."""
    sizes = team.scratch(int64, N_BINS)
    rules = search.rules
    total = _accumulate(search, search.n_planes, places, sizes)
    count_mask = (int64(1) << rules.count_bits) - 1
    weight = total >> rules.count_bits if rules.weighs_apart else sum_hessians
    whole = search.root_weight if search.root_weight > 0 else weight
    needed = rules.min_weight_fraction * float64(whole)
    for place in range(team.lane(), places.n, team.size()):
        n_left = sizes[place] & count_mask
        left = (
            sizes[place] >> rules.count_bits
            if rules.weighs_apart
            else left_of(left_sums, place).sum_hessians
        )
        is_large = min(n_left, (total & count_mask) - n_left) >= rules.min_rows_leaf
        is_large |= count_mask == 0
        is_large &= float64(min(left, weight - left)) >= needed
        left_sums.packed_gains[place] = left_sums.packed_gains[place] if is_large else int64(NO_CUT)
    return weight


def best_cut(search: Search, places: Places, left_sums: LeftSums) -> Found:
    """Collective: the best valid cut with the bins in this order."""
    if BY_CLASS:
        node_sums = _score_classes(search, places, left_sums)
    else:
        node_sums = _score_residuals(search, places, left_sums)
    weight = node_sums.sum_hessians
    if search.rules.has_sizes:
        weight = _forbid_small_leaves(search, places, left_sums, node_sums.sum_hessians)
    best = int64(NO_CUT)
    for place in range(team.lane(), places.n, team.size()):
        best = max(best, left_sums.packed_gains[place])
    return Found(team.max(best), node_sums, weight)
