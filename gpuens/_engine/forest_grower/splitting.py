"""Draws a node's features and finds the best split among them."""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    Bool,
    Int32,
    Int64,
    UInt16s,
    UInt64,
    int32,
    int64,
    uint64,
)
from ..data.ranks import Table
from ..numeric.random import derive, integer_below
from ..tree.gain import NO_CUT, gain_rank, outranks
from .cuts import Search, best_cut, score_cut
from .keys import NONE_MISSING, Span, load_keys
from .random_cuts import random_cut
from .records import CATEGORICAL, RANDOM_CUTS, Region, Rows, Rules, Stats

#: What `derive` makes of a node's path: its children's paths, and its own random numbers.
LEFT_BRANCH, RIGHT_BRANCH, GAP_BRANCH, _ORDER_BRANCH, _FIRST_FEATURE_BRANCH = range(5)


class Split(NamedTuple):
    """The best split found for a node so far."""

    packed_gain: Int64
    span: Span
    feature: Int32
    #: Which draw found it. `n_features` if every feature tried was constant.
    draw: Int32
    #: Which of the node's key buffers holds the feature's keys.
    buffer: Int32


def no_split(table: Table) -> Split:
    return Split(NO_CUT, Span(0, 0, 0, NONE_MISSING, 0), 0, table.n_features, 0)


def beats(split: Split, other: Split, n_drawn: Int32) -> Bool:
    """Whether `split` is chosen over `other`.

    Of the first `n_drawn` draws the best wins, and the earliest among equals. A later draw counts
    only if all before it were constant.
    """
    lateness = max(split.draw, n_drawn - 1) - max(other.draw, n_drawn - 1)
    is_better = outranks(split.packed_gain, split.draw, other.packed_gain, other.draw)
    return lateness < 0 or (lateness == 0 and is_better)


def _drawn_feature(rules: Rules, tree: Int32, key: UInt64, draw: Int32) -> Int32:
    """The feature that a node gets at its `draw`-th draw.

    It walks one of the shuffled orders from a random start, either way round, so none is favoured.
    """
    n_features = rules.n_choices
    order = int32((key >> uint64(1)) & uint64(rules.n_orders - 1))
    step = draw if key & uint64(1) == uint64(1) else n_features - draw
    place = integer_below(key, n_features) + step
    place = place if place < n_features else place - n_features
    choice = rules.feature_orders[int64(order) * n_features + place]
    return rules.subspaces[int64(tree) * n_features + choice] if rules.has_subspaces else choice


def is_categorical(table: Table, feature: Int32) -> Bool:
    if CATEGORICAL:
        return table.columns[feature].categorical
    return False


def search_for(
    rules: Rules,
    region: Region,
    rows: Rows,
    stats: Stats,
    feature: Int32,
    keys: UInt16s,
    span: Span,
) -> Search:
    """The `Search` of one feature in one node."""
    constraint = int32(rules.monotonic_cst[feature]) if rules.monotonic else int32(0)
    return Search(rows, stats, rules, keys, constraint, region.lower, region.upper, span.top)


def _score_random_cut(search: Search, span: Span, cut: Int32) -> Int64:
    """The packed gain of a random cut or, under a constraint, of splitting off missing values.

    If they had to take a side, they would drag the middle value past the values that are there.
    """
    packed_gain = int64(NO_CUT)
    for turn in range(1 + int32(search.constraint != 0 and span.top < span.high)):
        packed_gain = max(packed_gain, score_cut(search, cut if turn == 0 else span.top))
    return packed_gain


def find_split(
    table: Table,
    rules: Rules,
    region: Region,
    rows: Rows,
    stats: Stats,
    buffers: UInt16s,
    team_index: Int32,
    n_teams: Int32,
) -> Split:
    """Collective: a node's best split among every `n_teams`-th of its drawn features.

    It draws more while all were constant. Each team has two key buffers, and keeps its best
    feature's keys in one of them.
    """
    best = no_split(table)
    order_key = derive(region.path, _ORDER_BRANCH)
    spare = 2 * team_index
    draw = team_index
    arrangement = int32(0)
    while draw < rules.n_choices and (draw < rules.n_drawn or best.draw >= draw):
        feature = _drawn_feature(rules, region.tree, order_key, draw)
        noise = derive(region.path, uint64(_FIRST_FEATURE_BRANCH + draw))
        keys = team.tail(buffers, int64(spare) * rows.n)
        span = load_keys(table, rules, rows, stats, feature, arrangement, noise, keys)
        if span.low < span.high:
            search = search_for(rules, region, rows, stats, feature, keys, span)
            if RANDOM_CUTS:
                cut = random_cut(table.values, table.columns[feature], span, rows.n, noise)
                packed_gain = _score_random_cut(search, span, cut)
            else:
                packed_gain = best_cut(search, span.low, span.high)
            if best.draw == table.n_features or gain_rank(packed_gain) > gain_rank(
                best.packed_gain
            ):
                best = Split(packed_gain, span, feature, draw, spare)
                spare ^= 1
            if rows.n == 2 and packed_gain >= 0:  # no other split can differ
                break
        arrangement += 1
        if arrangement >= span.n_arrangements:
            arrangement = 0
            draw += n_teams
    return best
