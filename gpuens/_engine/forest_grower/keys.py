"""Loads one feature of a node as *keys*: integers such that every split is `key <= cut`.

Numeric ranks are keys already. Missing values and categories have no order, so they are given
one or more *arrangements*, and the search for a cut never needs to know about them.
"""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    SOLO,
    Bool,
    Int32,
    Int64,
    Int64s,
    UInt16s,
    UInt64,
    float64,
    int32,
    int64,
    uint16,
    uint64,
    vectorized,
)
from ..data.ranks import MISSING, Table
from ..numeric.random import derive, integer_below
from ..tree.categorical import N_CODES, category_key, code_of, count_up_to
from ..tree.criterion import BY_CLASS
from .records import CATEGORICAL, RANDOM_CUTS, Rows, Rules, Stats, row_of
from .statistics import weighted_targets_of

NONE_MISSING, MISSING_GO_RIGHT, MISSING_GO_LEFT = 0, 1, 2

#: With more than two classes, or several targets, no one order of the categories is best.
_MAX_CATEGORY_ORDERS = 3
_FEW_CATEGORIES = 8
_UNROLLED_FROM = 128
#: A share of the variance, beyond what chance gives: twice as much, as a bootstrap repeats rows.
_MIN_EXPLAINED, _CHANCE = float64(0.02), float64(2)


class Span(NamedTuple):
    """The range of a node's keys for one feature, and where missing values are among them."""

    low: Int32
    high: Int32
    #: The highest key of a value that is not missing.
    top: Int32
    missing: Int32
    n_arrangements: Int32


@vectorized(1)
def _gather(table: Table, rows: Rows, feature: Int32, keys: UInt16s) -> None:
    """Copy the feature's rank for each of the node's rows into `keys`."""
    if rows.n < table.by_row_below:
        ranks = team.tail(table.ranks_by_row, feature)
        for i in range(team.lane(), rows.n, team.size()):
            keys[i] = ranks[row_of(rows.items[i]) * table.n_features]
    else:
        ranks = team.tail(table.ranks, int64(feature) * table.n_rows)
        first = int32(0)
        if SOLO:  # four at a time, as the loop costs more than its loads
            first = rows.n & -4 if rows.n >= _UNROLLED_FROM else int32(0)
            for quad in range(0, int64(first), 4):
                keys[quad] = ranks[row_of(rows.items[quad])]
                keys[quad + 1] = ranks[row_of(rows.items[quad + 1])]
                keys[quad + 2] = ranks[row_of(rows.items[quad + 2])]
                keys[quad + 3] = ranks[row_of(rows.items[quad + 3])]
        for i in range(first + team.lane(), rows.n, team.size()):
            keys[i] = ranks[row_of(rows.items[i])]


def _arrange_missing(keys: UInt16s, n: Int32, high: Int32, arrangement: Int32) -> Span:
    """Give missing values a key: above all values in arrangement 0, else the lowest one's.

    Above all values, they can also be split off alone.
    """
    lowest = uint16(high)
    for i in range(team.lane(), n, team.size()):
        lowest = min(lowest, uint16(high) if keys[i] == MISSING else keys[i])
    low = team.min(int32(lowest))
    stand_in = high + 1 if arrangement == 0 else low
    for i in range(team.lane(), n, team.size()):
        keys[i] = uint16(stand_in) if keys[i] == MISSING else keys[i]
    return Span(
        low, max(high, stand_in), high, MISSING_GO_RIGHT + arrangement, 1 + int32(low < high)
    )


def _explains_enough(
    weights: Int64s, sums: Int64s, high: Int32, n_present: Int32, n_rows: Int32, weight: Int64
) -> Bool:
    """Whether the categories explain clearly more of a class's variance than chance would."""
    squares = float64(0)
    total = float64(0)
    for code in range(high + 1):
        channel_sum = float64(sums[code])
        squares += channel_sum * channel_sum / float64(max(weights[code], int64(1)))
        total += channel_sum
    level = total * total / float64(weight)
    share = _MIN_EXPLAINED + _CHANCE * float64(n_present - 1) / float64(n_rows)
    return squares - level > share * (total - level)


def _arrange_categories(
    rules: Rules,
    rows: Rows,
    stats: Stats,
    keys: UInt16s,
    low: Int32,
    high: Int32,
    arrangement: Int32,
    noise: UInt64,
) -> Span:
    """Order the categories by their mean in one channel, or at random for extra trees."""
    weights = team.scratch(int64, N_CODES)
    sums = team.scratch(int64, N_CODES)
    present = team.scratch(int64, N_CODES)
    for code in range(team.lane(), high + 1, team.size()):
        weights[code] = 0
        sums[code] = 0
    team.sync()
    for i in range(team.lane(), rows.n, team.size()):
        team.add(weights, keys[i], rows.weights[i])
    n_arrangements = int32(1)
    if not RANDOM_CUTS:
        index = (integer_below(noise, stats.n_channels) + arrangement) % stats.n_channels
        weighted_targets = weighted_targets_of(rows, index)
        channel = rows.channels[index]
        for i in range(channel.first + team.lane(), channel.last, team.size()):
            team.add(sums, keys[i], weighted_targets[i])
        if stats.n_channels > 1 + int32(BY_CLASS):
            n_arrangements = min(stats.n_channels, int32(_MAX_CATEGORY_ORDERS))
    team.sync()

    n_present = int32(0)
    for start in range(0, high + 1, team.size()):
        code = start + team.lane()
        is_present = team.covers(code, high + 1) and weights[code] > 0
        earlier, n_new = team.running_count(is_present)
        if is_present:
            if RANDOM_CUTS:
                order = int64(derive(noise, uint64(code)) >> uint64(1))
            else:
                mean = float64(sums[code] >> stats.packed_bits) / float64(weights[code])
                order = team.to_bits(mean)
            present[n_present + earlier] = category_key(order, code)
        n_present += n_new
    team.sync()

    if BY_CLASS:
        if not RANDOM_CUTS:
            if rules.doubts_categories and n_present > _FEW_CATEGORIES:
                is_informative = _explains_enough(
                    weights, sums, high, n_present, rows.n, stats.weight
                )
                team.sync()  # every lane has read the sums, which are reused next
                if not is_informative:
                    return Span(low, high, high, NONE_MISSING, 1)

    places = sums
    for i in range(team.lane(), n_present, team.size()):
        places[code_of(present[i])] = count_up_to(present, n_present, present[i])
    team.sync()
    for i in range(team.lane(), rows.n, team.size()):
        keys[i] = uint16(places[keys[i]])
    return Span(1, n_present, n_present, NONE_MISSING, n_arrangements)


def load_keys(
    table: Table,
    rules: Rules,
    rows: Rows,
    stats: Stats,
    feature: Int32,
    arrangement: Int32,
    noise: UInt64,
    keys: UInt16s,
) -> Span:
    """Collective: fill `keys` and return their range. `low == high` for a constant feature."""
    _gather(table, rows, feature, keys)
    # Apart from the gather, since a CPU does this loop many keys at a time.
    lowest = uint16(0xFFFF)
    highest = uint16(0)
    for i in range(team.lane(), rows.n, team.size()):
        lowest = min(lowest, keys[i])
        highest = max(highest, keys[i])
    low = team.min(int32(lowest))
    high = team.max(int32(highest))
    span = Span(low, high, high, NONE_MISSING, 1)
    if low < high:
        is_categorical = False
        if CATEGORICAL:
            is_categorical = table.columns[feature].categorical
            if is_categorical:
                span = _arrange_categories(rules, rows, stats, keys, low, high, arrangement, noise)
        if low == MISSING and not is_categorical:
            span = _arrange_missing(keys, rows.n, high, arrangement)
    team.sync()
    return span
