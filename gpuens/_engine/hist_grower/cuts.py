"""Finds a node's best cut in the histogram of one feature.

Bins are visited in an order of *places*: numbers by size, categories by their mean. A cut sends
the places up to its own to the left. Merits are those of `growth.packed_gains`.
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
    """One feature of one node. Values are in the tree's integer units."""

    cells: Int64s
    per_plane: Int64
    n_planes: Int32
    rules: Rules
    lower: Float64
    upper: Float64
    penalty: Float64
    constraint: Int32
    #: 0 in the root, which knows its own.
    root_weight: Int64


class Places(NamedTuple):
    #: Each place's bin if `is_listed`; else it is the place plus 1.
    bins: Int32s
    is_listed: Bool
    n: Int32
    missing_left: Bool


class Tally(NamedTuple):
    """Sums left of each cut. Only lane `place % size` writes an entry."""

    amounts: Int64s
    masses: Int64s
    packed_gains: Int64s


class Totals(NamedTuple):
    residual: Int64
    mass: Int64


class Found(NamedTuple):
    packed_gain: Int64
    totals: Totals
    weight: Int64


def totals_at(search: Search, bin_: Int32, favourite: Int32) -> Totals:
    """By class, the residual is the weight of class `favourite`."""
    first = search.cells[bin_]
    if BY_CLASS:
        for plane in range(1, search.n_planes):
            first += search.cells[plane * search.per_plane + bin_]
        return Totals(search.cells[favourite * search.per_plane + bin_], first)
    if PACKED:
        return Totals(first >> 32, first & LOW_HALF)
    return Totals(first, search.cells[search.per_plane + bin_])


def left_of(tally: Tally, place: Int32) -> Totals:
    if PACKED:
        return Totals(tally.amounts[place] >> 32, tally.amounts[place] & LOW_HALF)
    return Totals(tally.amounts[place], tally.masses[place])


def value_of(search: Search, residual: Int64, mass: Int64) -> Float64:
    """The Newton step, held within the node's bounds."""
    step = float64(residual) / (float64(max(mass, int64(1))) + search.penalty)
    return clip(step, search.lower, search.upper)


def _score(search: Search, residual: Int64, mass: Int64, value: Float64) -> Float64:
    """Twice the fall in loss that this value brings, to second order."""
    return value * (2 * float64(residual) - (float64(mass) + search.penalty) * value)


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
    """Return the total, which counts missing values on whichever side they are."""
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


def own_score(search: Search, totals: Totals) -> Float64:
    value = value_of(search, totals.residual, totals.mass)
    return _score(search, totals.residual, totals.mass, value)


def _score_residuals(search: Search, places: Places, tally: Tally) -> Totals:
    first = _accumulate(search, 0, places, tally.amounts)
    if PACKED:
        totals = Totals(first >> 32, first & LOW_HALF)
    else:
        totals = Totals(first, _accumulate(search, 1, places, tally.masses))
    own = own_score(search, totals)
    # With this mass on the left, only missing values go right, and no constraint orders those.
    present = int64(0) if places.missing_left else totals.mass - totals_at(search, 0, 0).mass
    for place in range(team.lane(), places.n, team.size()):
        left = left_of(tally, place)
        right = Totals(totals.residual - left.residual, totals.mass - left.mass)
        left_value = value_of(search, left.residual, left.mass)
        right_value = value_of(search, right.residual, right.mass)
        score = _score(search, left.residual, left.mass, left_value)
        gain = score + _score(search, right.residual, right.mass, right_value) - own
        is_valid = (left.mass > 0) & (right.mass > 0)
        rise = (right_value - left_value) * float64(search.constraint)
        is_valid &= (rise >= 0) | (left.mass == present)
        gain = gain if gain > own * _NOISE and gain > 0 else float64(0)
        tally.packed_gains[place] = _pack_if_valid(gain, place, is_valid)
    return totals


def _score_classes(search: Search, places: Places, tally: Tally) -> Totals:
    left_terms = team.scratch(float64, N_BINS)
    right_terms = team.scratch(float64, N_BINS)
    for place in range(team.lane(), places.n, team.size()):
        tally.masses[place] = 0
        left_terms[place] = 0
        right_terms[place] = 0
    mass = int64(0)
    terms = float64(0)
    n_present = int32(0)
    for plane in range(search.n_planes):
        total = _accumulate(search, plane, places, tally.amounts)
        if total > 0:
            n_present += 1
            mass += total
            terms += term(float64(total))
            for place in range(team.lane(), places.n, team.size()):
                tally.masses[place] += tally.amounts[place]
                left_terms[place] += term(float64(tally.amounts[place]))
                right_terms[place] += term(float64(total - tally.amounts[place]))
    own = side_score(terms, float64(mass), float64(mass))
    for place in range(team.lane(), places.n, team.size()):
        left = float64(tally.masses[place])
        right = float64(mass - tally.masses[place])
        score = side_score(left_terms[place], left, left) + side_score(
            right_terms[place], right, right
        )
        gain = score - own if score > own else float64(0)
        tally.packed_gains[place] = _pack_if_valid(
            gain, place, (left > 0) & (right > 0) & (n_present > 1)
        )
    return Totals(0, mass)


def _forbid_small_leaves(search: Search, places: Places, tally: Tally, mass: Int64) -> Int64:
    """Return the node's weight."""
    sizes = team.scratch(int64, N_BINS)
    rules = search.rules
    total = _accumulate(search, search.n_planes, places, sizes)
    count_mask = (int64(1) << rules.count_bits) - 1
    weight = total >> rules.count_bits if rules.weighs_apart else mass
    whole = search.root_weight if search.root_weight > 0 else weight
    needed = rules.min_weight_fraction * float64(whole)
    for place in range(team.lane(), places.n, team.size()):
        n_left = sizes[place] & count_mask
        left = (
            sizes[place] >> rules.count_bits if rules.weighs_apart else left_of(tally, place).mass
        )
        is_large = min(n_left, (total & count_mask) - n_left) >= rules.min_rows_leaf
        is_large |= count_mask == 0
        is_large &= float64(min(left, weight - left)) >= needed
        tally.packed_gains[place] = tally.packed_gains[place] if is_large else int64(NO_CUT)
    return weight


def best_cut(search: Search, places: Places, tally: Tally) -> Found:
    if BY_CLASS:
        totals = _score_classes(search, places, tally)
    else:
        totals = _score_residuals(search, places, tally)
    weight = totals.mass
    if search.rules.has_sizes:
        weight = _forbid_small_leaves(search, places, tally, totals.mass)
    best = int64(NO_CUT)
    for place in range(team.lane(), places.n, team.size()):
        best = max(best, tally.packed_gains[place])
    return Found(team.max(best), totals, weight)
