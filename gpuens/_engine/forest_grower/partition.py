"""Applies a split: writes its node, and partitions the rows between its two children."""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    Bool,
    Float64,
    Int32,
    Int64,
    Int64s,
    UInt16s,
    float64,
    int32,
    int64,
    uint16,
    uint64,
)
from ..data.ranks import Table
from ..numeric.arithmetic import clip
from ..numeric.random import derive
from ..tree.categorical import HALF_WORDS, subset_word
from ..tree.flat import IN_EXTRAS, MISSING_LEFT, SUBSET_WORDS, split_link
from ..tree.gain import cut_of, falls_short, gain_of
from ..tree.monotonic import Bounds, child_bounds, middle_value
from .candidates import sum_up_to
from .cuts import refine
from .impurity import as_impurity, mean_of
from .keys import MISSING_GO_LEFT, NONE_MISSING
from .leaves import write_leaf, write_node
from .records import (
    CATEGORICAL,
    RANDOM_CUTS,
    SUMMAND,
    Region,
    Rows,
    Rules,
    Stats,
    Targets,
    Workspace,
    row_of,
)
from .splitting import GAP_BRANCH, LEFT_BRANCH, RIGHT_BRANCH, Split, is_categorical, search_for
from .statistics import weighted_targets_of
from .thresholds import MIDWAY, pack_gap


class Sides(NamedTuple):
    """The size of a cut's left side, and the keys beside the cut."""

    left_weight: Int64
    n_left: Int32
    #: The occupied keys next to the cut.
    below: Int32
    above: Int32


class Children(NamedTuple):
    """A node's two children. Both have no rows if the node became a leaf."""

    left: Region
    right: Region


def items_at(work: Workspace, first: Int64, depth: Int32) -> Int64s:
    """The items of a node at this depth. Children's are in the other half of the array."""
    return team.tail(work.items, (depth & 1) * work.capacity + first)


def _measure_sides(rows: Rows, keys: UInt16s, cut: Int32) -> Sides:
    weight = SUMMAND(0)
    n_left = int32(0)
    to_below = uint16(0xFFFF)
    to_above = uint16(0xFFFF)
    for i in range(team.lane(), rows.n, team.size()):
        key = keys[i]
        goes_left = key <= uint16(cut)
        weight = SUMMAND(weight + (rows.weights[i] & -SUMMAND(goes_left)))
        n_left = int32(n_left + int32(goes_left))
        # Keys on the other side wrap around, and so are the farthest.
        to_below = min(to_below, uint16(cut - key))
        to_above = min(to_above, uint16(key - cut - 1))
    below = cut - team.min(int32(to_below))
    above = cut + 1 + team.min(int32(to_above))
    return Sides(team.sum(weight), team.sum(n_left), below, above)


def _partition(rows: Rows, keys: UInt16s, cut: Int32, n_left: Int32, partitioned: Int64s) -> None:
    """Copy the items, the left side's first. It is stable, so rows stay sorted."""
    n_sent_left = int64(0)
    for start in range(0, rows.n, team.size()):
        i = start + team.lane()
        goes_left = team.covers(i, rows.n) and keys[i] <= cut
        earlier, n_more = team.running_count(goes_left)
        place = n_sent_left + earlier
        if team.covers(i, rows.n):
            partitioned[team.select(goes_left, place, n_left + i - place)] = rows.items[i]
        n_sent_left += n_more


def _gap(region: Region, split: Split, sides: Sides) -> Int64:
    """Where the split's threshold lies between two ranks, packed for `thresholds`."""
    share = int64(MIDWAY)
    if RANDOM_CUTS:
        share = int64(derive(region.path, GAP_BRANCH) >> uint64(33))
    return pack_gap(sides.below, sides.above if sides.above <= split.span.top else int32(0), share)


def _write_subset(
    table: Table, rows: Rows, feature: Int32, keys: UInt16s, cut: Int32, left: Bool, subset: Int64s
) -> Bool:
    """Write the bitset of the categories that go left. Return whether missing values do.

    Categories that the node has not seen go `left` or right.
    """
    others = team.scratch(int32, HALF_WORDS)
    for word in range(team.lane(), HALF_WORDS, team.size()):
        others[word] = 0
    team.sync()
    ranks = team.tail(table.ranks, int64(feature) * table.n_rows)
    for i in range(team.lane(), rows.n, team.size()):
        rank = int32(ranks[row_of(rows.items[i])])
        team.set_bits(others, rank >> 5, int32(int64((keys[i] <= cut) != left) << (rank & 31)))
    team.sync()
    for word in range(team.lane(), SUBSET_WORDS, team.size()):
        subset[word] = subset_word(others, word, left)
    return ((others[0] & 1) == 1) != left


def _middle_value(rows: Rows, stats: Stats, keys: UInt16s, cut: Int32, sides: Sides) -> Float64:
    """The mean of the children's values, which bounds both under a monotonic constraint."""
    channel = rows.channels[stats.n_channels - 1]
    weighted_targets = weighted_targets_of(rows, stats.n_channels - 1)
    channel_sum = (
        int64(sum_up_to(cut, keys, weighted_targets, channel.first, channel.last))
        >> stats.packed_bits
    )
    left = mean_of(channel_sum, sides.left_weight, channel, stats)
    right = mean_of(channel.total - channel_sum, stats.weight - sides.left_weight, channel, stats)
    return middle_value(left, right)


def _child(
    parent: Region, branch: Int32, n_left: Int32, constraint: Int32, middle: Float64
) -> Region:
    is_left = branch == LEFT_BRANCH
    bounds = child_bounds(Bounds(parent.lower, parent.upper), constraint, is_left, middle)
    return Region(
        parent.first if is_left else parent.first + n_left,
        parent.slot + (int64(1) if is_left else 2 * int64(n_left)),
        derive(parent.path, uint64(branch)),
        bounds.lower,
        bounds.upper,
        n_left if is_left else parent.n - n_left,
        parent.depth + 1,
        parent.tree,
    )


def apply_split(
    table: Table,
    targets: Targets,
    rules: Rules,
    work: Workspace,
    region: Region,
    rows: Rows,
    stats: Stats,
    split: Split,
    buffers: UInt16s,
) -> Children:
    """Collective: split the node if `split` gains enough, else make it a leaf."""
    packed_gain = split.packed_gain
    keys = team.tail(buffers, int64(split.buffer) * rows.n)
    search = search_for(rules, region, rows, stats, split.feature, keys, split.span)
    if not RANDOM_CUTS:
        if packed_gain >= 0 and rows.n >= rules.refine_from:
            packed_gain = refine(search, packed_gain, split.span.low, split.span.high)
    gain = as_impurity(gain_of(packed_gain), stats, rules)
    if packed_gain < 0 or falls_short(gain, rules.min_gain):
        write_leaf(targets, rules, work, region, rows, stats)
        nothing = Region(0, 0, 0, 0, 0, 0, 0, 0)
        return Children(nothing, nothing)

    cut = cut_of(packed_gain)
    sides = _measure_sides(rows, keys, cut)
    _partition(rows, keys, cut, sides.n_left, items_at(work, region.first, region.depth + 1))

    missing_left = split.span.missing == MISSING_GO_LEFT
    if split.span.missing == NONE_MISSING:
        missing_left = sides.left_weight > stats.weight - sides.left_weight
    n_words = int32(0)
    value = int64(0)
    if is_categorical(table, split.feature):
        if CATEGORICAL:
            n_words = int32(SUBSET_WORDS)
            position = region.first + sides.n_left
            value = work.capacity * work.leaf_words_per_item + position * SUBSET_WORDS
            subset = team.tail(work.extras, value)
            missing_left = _write_subset(
                table, rows, split.feature, keys, cut, missing_left, subset
            )
    else:
        value = _gap(region, split, sides)
    flags = (MISSING_LEFT if missing_left else 0) | (IN_EXTRAS if n_words > 0 else 0)
    link = split_link(2 * int64(sides.n_left), split.feature, flags)
    write_node(work, rules, region, stats, value, link, n_words, gain)

    middle = float64(0)
    constraint = search.constraint if cut < search.top else int32(0)
    if constraint != 0:
        middle = clip(_middle_value(rows, stats, keys, cut, sides), region.lower, region.upper)
    return Children(
        _child(region, LEFT_BRANCH, sides.n_left, constraint, middle),
        _child(region, RIGHT_BRANCH, sides.n_left, constraint, middle),
    )
