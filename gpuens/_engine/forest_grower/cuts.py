"""Finds the best cut among a node's keys.

A small node tries every row's key. A larger one spreads cells over its own range of keys, so
resolution grows with depth. However the sums left of each candidate are obtained, one loop scores
them.
"""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64,
    Float64s,
    Int32,
    Int64,
    UInt16s,
    float64,
    int32,
    int64,
)
from ..tree.criterion import BY_CLASS, LOGARITHMIC, term
from ..tree.gain import NO_CUT, cut_of, pack_gain
from .candidates import (
    CELLS,
    LISTED,
    MAX_WIDTH,
    ONE_CUT,
    WINDOW,
    Candidates,
    cut_at,
    shift_for,
    spread_cells,
    sum_left,
)
from .impurity import mean_of, split_score
from .records import SUMMAND, Rows, Rules, Stats, Summand, Summands
from .statistics import weighted_targets_of

#: Nodes of at most this many rows are searched exactly.
FEW_ROWS = 32

_FORBIDDEN = float64(-1e300)

_COUNT_PASS, _WEIGHT_PASS = -2, -1


class Search(NamedTuple):
    """One feature of one node, with all that scoring a cut needs."""

    rows: Rows
    stats: Stats
    rules: Rules
    keys: UInt16s
    #: The feature's monotonic constraint, and the node's bounds.
    constraint: Int32
    lower: Float64
    upper: Float64
    #: A cut from this key up sends only missing values right, and no constraint orders those.
    top: Int32


class LeftSums(NamedTuple):
    """For each candidate, the sums on its left and the criterion's terms on both sides.

    Only lane `c % size` touches entry c, except while cells are filled.
    """

    sums: Summands
    left_weight: Summands
    left_target_sum: Float64s
    left_terms: Float64s
    right_terms: Float64s


def _add_channel(search: Search, width: Int32, left_sums: LeftSums, total: Summand) -> None:
    """Add one class's or target's sums to every candidate's terms."""
    bits = search.stats.packed_bits
    for c in range(team.lane(), width, team.size()):
        left = left_sums.sums[c]
        if BY_CLASS:
            left_sums.left_weight[c] += left
        else:
            left_sums.left_weight[c] |= left & ((int64(1) << bits) - 1)
            left >>= bits
        left_sums.left_terms[c] += term(float64(left))
        left_sums.right_terms[c] += term(float64(SUMMAND(total - left)))
        if LOGARITHMIC:
            left_sums.left_target_sum[c] += float64(left)
            if search.rules.positive and (left == 0 or left == total):
                left_sums.left_terms[c] = _FORBIDDEN


def _is_monotonic(search: Search, left_total: Int64, left_weight: Int64) -> Bool:
    """Whether the sides' values are in the constraint's order, and within the node's bounds.

    The last channel is the only target, or the positive class.
    """
    stats = search.stats
    channel = search.rows.channels[stats.n_channels - 1]
    left = mean_of(left_total, left_weight, channel, stats)
    right = mean_of(channel.total - left_total, stats.weight - left_weight, channel, stats)
    low = left if search.constraint > 0 else right
    high = right if search.constraint > 0 else left
    return (search.lower <= low) & (low <= high) & (high <= search.upper)


def _best_candidate(search: Search, candidates: Candidates) -> Int64:
    """Collective: the packed gain of the best valid candidate, or `NO_CUT`."""
    left_sums = LeftSums(
        team.scratch(SUMMAND, MAX_WIDTH),
        team.scratch(SUMMAND, MAX_WIDTH),
        team.scratch(float64, MAX_WIDTH),
        team.scratch(float64, MAX_WIDTH),
        team.scratch(float64, MAX_WIDTH),
    )
    rows = search.rows
    stats = search.stats
    width = candidates.width
    for c in range(team.lane(), width, team.size()):
        left_sums.left_weight[c] = 0
        left_sums.left_terms[c] = 0
        left_sums.right_terms[c] = 0
        if LOGARITHMIC:
            left_sums.left_target_sum[c] = 0

    # Row counts and weights are summed as channels are, in passes of their own if they need one.
    min_rows = search.rules.min_rows_leaf
    weighs_apart = stats.packed_bits == 0 and not BY_CLASS
    first_pass = _COUNT_PASS if min_rows > 1 else (_WEIGHT_PASS if weighs_apart else 0)
    for step in range(first_pass, stats.n_channels):
        if step == _WEIGHT_PASS and not weighs_apart:
            continue
        channel = rows.channels[max(step, 0)]
        summands = weighted_targets_of(rows, max(step, 0))
        first = channel.first
        last = channel.last
        if step < 0:
            summands = rows.weights
            if step == _COUNT_PASS:
                summands = rows.ones
            last = rows.n
        sum_left(candidates, search.keys, summands, first, last, left_sums.sums)
        if step >= 0:
            _add_channel(search, width, left_sums, channel.total)
        elif step == _WEIGHT_PASS:
            for c in range(team.lane(), width, team.size()):
                left_sums.left_weight[c] = left_sums.sums[c]
        else:
            for c in range(team.lane(), width, team.size()):
                enough = (left_sums.sums[c] >= min_rows) & (left_sums.sums[c] <= rows.n - min_rows)
                left_sums.left_terms[c] = 0 if enough else _FORBIDDEN

    if search.constraint != 0:
        for c in range(team.lane(), width, team.size()):
            left_total = left_sums.sums[c] >> stats.packed_bits
            is_ordered = cut_at(candidates, c) < search.top
            if is_ordered and not _is_monotonic(search, left_total, left_sums.left_weight[c]):
                left_sums.left_terms[c] = _FORBIDDEN

    best = int64(NO_CUT)
    for c in range(team.lane(), width, team.size()):
        left = left_sums.left_weight[c]
        target_sum = float64(0)
        if LOGARITHMIC:
            target_sum = left_sums.left_target_sum[c]
        score = split_score(
            left_sums.left_terms[c], left_sums.right_terms[c], target_sum, left, stats
        )
        gain = score - stats.score if score > stats.score else float64(0)
        packed_gain = pack_gain(gain, cut_at(candidates, c))
        heavy = (left >= stats.min_weight_leaf) & (left <= stats.weight - stats.min_weight_leaf)
        best = max(best, packed_gain if heavy & (left_sums.left_terms[c] >= 0) else int64(NO_CUT))
    team.sync()
    return team.max(best)


def score_cut(search: Search, cut: Int32) -> Int64:
    """Collective: the packed gain of one cut, or `NO_CUT`."""
    return _best_candidate(search, Candidates(ONE_CUT, 1, cut, 0, 0, team.scratch(int32, 1)))


def best_cut(search: Search, low: Int32, high: Int32) -> Int64:
    """Collective: the packed gain of the best cut among keys from `low` to `high`."""
    cuts = team.scratch(int32, FEW_ROWS)
    n = search.rows.n
    cells = spread_cells(CELLS, n, low, high, cuts)
    if SOLO:
        # Sixteen candidates fit a CPU's vector registers, where a row costs less than a cell does.
        if n <= 16 or high - low <= 16:
            if high - low <= 16:
                for c in range(16):
                    cuts[c] = low + c
            else:
                for c in range(16):
                    cuts[c] = search.keys[min(c, n - 1)]
            return _best_candidate(search, Candidates(LISTED, 16, 0, 0, 0, cuts))
    if n <= FEW_ROWS:
        for c in range(team.lane(), FEW_ROWS, team.size()):
            cuts[c] = search.keys[min(c, n - 1)]
        return _best_candidate(search, Candidates(LISTED, FEW_ROWS, 0, 0, 0, cuts))
    return _best_candidate(search, cells)


def refine(search: Search, packed_gain: Int64, low: Int32, high: Int32) -> Int64:
    """Collective: improve a cut by searching the cells beside it, until they are single keys."""
    n = search.rows.n
    shift = shift_for(n, low, high)
    while n > FEW_ROWS and shift > 0:
        low = max(low, cut_of(packed_gain) - int32(1 << shift))
        high = min(high, cut_of(packed_gain) + int32(1 << shift) + 1)
        cells = spread_cells(WINDOW, n, low, high, team.scratch(int32, 1))
        packed_gain = _best_candidate(search, cells)
        shift = cells.shift
    return packed_gain
