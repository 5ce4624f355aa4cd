"""Finds the best cut among a node's keys.

A small node tries every row's key. A larger one spreads cells over its own range of keys, so
resolution grows with depth. However the sums left of each candidate are obtained, one loop scores
them. The result is a *merit*: the gain's high 48 bits, then 65535 - cut, so that the maximum is
the best gain and, among equals, the lowest cut.
"""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    UInt16s,
    float64,
    int32,
    int64,
    uint16,
    vectorized,
)
from .criterion import mean_of, split_score, term
from .records import AMOUNT, BY_CLASS, LOGARITHMIC, Amount, Amounts, Rows, Rules, Stats
from .statistics import amounts_of

NO_CUT = -1
#: Nodes of at most this many rows are searched exactly.
FEW_ROWS = 32

_CELL_BITS = 8
_LANE_BLOCK = 8
_MAX_WIDTH = (1 << _CELL_BITS) + _LANE_BLOCK
_CUT_MASK = 0xFFFF
_FORBIDDEN = float64(-1e300)
#: Gains lose their last bits, which must not drop one that equals `min_gain`.
_GAIN_SLACK = float64(1 + 1e-9)

_ONE_CUT, _LISTED, _CELLS, _WINDOW = range(4)
_COPIES_FROM_ROWS = 768
_COPIES = 3 * _MAX_WIDTH
_COUNT_PASS, _WEIGHT_PASS = -2, -1


class Search(NamedTuple):
    rows: Rows
    stats: Stats
    rules: Rules
    keys: UInt16s
    #: The feature's monotonic constraint, and the node's bounds.
    direction: Int32
    lower: Float64
    upper: Float64


class Candidates(NamedTuple):
    method: Int32
    width: Int32
    #: Cell c starts at key `origin + (c << shift)`.
    origin: Int32
    shift: Int32
    #: Where the cells end. In a window, keys lie beyond both ends.
    high: Int32
    cuts: Int32s


class Tally(NamedTuple):
    """Per candidate. Only lane `c % size` touches entry c, except while cells are filled."""

    sums: Amounts
    left_weight: Amounts
    left_mass: Float64s
    left_terms: Float64s
    right_terms: Float64s


def gain_of(merit: Int64) -> Float64:
    return team.from_bits(merit & ~_CUT_MASK)


def falls_short(gain: Float64, min_gain: Float64) -> Bool:
    return gain * _GAIN_SLACK < min_gain


def gain_rank(merit: Int64) -> Int64:
    """Compares as gains do, and is negative for `NO_CUT`."""
    return merit >> 16


def cut_of(merit: Int64) -> Int32:
    return ~merit & _CUT_MASK


def sum_up_to(cut: Int32, keys: UInt16s, amounts: Amounts, first: Int32, last: Int32) -> Amount:
    total = AMOUNT(0)
    for i in range(first + team.lane(), last, team.size()):
        total = AMOUNT(total + (amounts[i] & -AMOUNT(keys[i] <= uint16(cut))))
    return team.sum(total)


def _cell_cut(origin: Int32, shift: Int32, cell: Int32) -> Int32:
    return origin + int32((cell + 1) << shift) - 1


def _cut_at(candidates: Candidates, c: Int32) -> Int32:
    if candidates.method == _LISTED:
        return candidates.cuts[c]
    return _cell_cut(candidates.origin, candidates.shift, c)


@vectorized(16)
def _clear(sums: Amounts, width: Int32) -> None:
    for c in range(team.lane(), width, team.size()):
        sums[c] = 0


@vectorized(16)
def _add_to_listed(candidates: Candidates, key: Int32, amount: Amount, sums: Amounts) -> None:
    for c in range(team.lane(), candidates.width, team.size()):
        sums[c] += amount if key <= candidates.cuts[c] else AMOUNT(0)


def _cell_of(candidates: Candidates, key: Int64) -> Int64:
    return (key - candidates.origin) >> candidates.shift


@vectorized(1)
def _fill_copies(
    candidates: Candidates,
    keys: UInt16s,
    amounts: Amounts,
    n: Int64,
    sums: Amounts,
    copies: Amounts,
) -> None:
    for i in range(0, n, 4):
        sums[_cell_of(candidates, keys[i])] += amounts[i]
        copies[_cell_of(candidates, keys[i + 1])] += amounts[i + 1]
        copies[_cell_of(candidates, keys[i + 2]) + _MAX_WIDTH] += amounts[i + 2]
        copies[_cell_of(candidates, keys[i + 3]) + 2 * _MAX_WIDTH] += amounts[i + 3]


def _fill_cells(
    candidates: Candidates,
    keys: UInt16s,
    amounts: Amounts,
    first: Int32,
    last: Int32,
    sums: Amounts,
) -> None:
    start = first
    if SOLO:
        # Adds to one cell wait for each other, so a long run takes four copies in turn.
        if last - first >= _COPIES_FROM_ROWS:
            copies = team.scratch(AMOUNT, _COPIES)
            _clear(copies, _COPIES)
            n = (last - first) & -4
            _fill_copies(
                candidates, team.tail(keys, first), team.tail(amounts, first), n, sums, copies
            )
            for c in range(candidates.width):
                sums[c] += copies[c] + copies[c + _MAX_WIDTH] + copies[c + 2 * _MAX_WIDTH]
            start = int32(first + n)
    for i in range(start + team.lane(), last, team.size()):
        team.add(sums, _cell_of(candidates, keys[i]), amounts[i])


def _fill_window(
    candidates: Candidates,
    keys: UInt16s,
    amounts: Amounts,
    first: Int32,
    last: Int32,
    sums: Amounts,
) -> None:
    """Few keys are inside. Those below count to the first cell, and those above to none."""
    low = _cell_cut(candidates.origin, candidates.shift, 0)
    below = sum_up_to(low, keys, amounts, first, last)
    if team.lane() == 0:
        sums[0] = below
    n_inside = uint16(candidates.high - low - 1)
    for i in range(first + team.lane(), last, team.size()):
        if uint16(int32(keys[i]) - low - 1) < n_inside:
            team.add(sums, _cell_of(candidates, keys[i]), amounts[i])


def _sum_left(
    candidates: Candidates,
    keys: UInt16s,
    amounts: Amounts,
    first: Int32,
    last: Int32,
    sums: Amounts,
) -> None:
    if candidates.method == _ONE_CUT:
        total = sum_up_to(candidates.origin, keys, amounts, first, last)
        if team.lane() == 0:
            sums[0] = total
    elif candidates.method == _LISTED:
        _clear(sums, candidates.width)
        for row in range(int64(first), int64(last)):
            _add_to_listed(candidates, keys[row], amounts[row], sums)
    else:
        for c in range(team.lane(), candidates.width + _LANE_BLOCK, team.size()):
            sums[c] = 0
        team.sync()
        if candidates.method == _WINDOW:
            _fill_window(candidates, keys, amounts, first, last, sums)
        else:
            _fill_cells(candidates, keys, amounts, first, last, sums)
        team.sync()
        if SOLO:
            team.accumulate(sums, candidates.width, 0, sums)
            return
        before = AMOUNT(0)
        for start in range(0, candidates.width, team.size()):
            c = start + team.lane()
            own = sums[c] if team.covers(c, candidates.width) else AMOUNT(0)
            earlier, added = team.running_sum(own)
            if team.covers(c, candidates.width):
                sums[c] = before + earlier + own
            before = AMOUNT(before + added)


def _add_channel(search: Search, width: Int32, tally: Tally, total: Amount) -> None:
    bits = search.stats.packed_bits
    for c in range(team.lane(), width, team.size()):
        left = tally.sums[c]
        if BY_CLASS:
            tally.left_weight[c] += left
        else:
            tally.left_weight[c] |= left & ((int64(1) << bits) - 1)
            left >>= bits
        tally.left_terms[c] += term(float64(left))
        tally.right_terms[c] += term(float64(AMOUNT(total - left)))
        if LOGARITHMIC:
            tally.left_mass[c] += float64(left)
            if search.rules.positive and (left == 0 or left == total):
                tally.left_terms[c] = _FORBIDDEN


def _keeps_direction(search: Search, left_amount: Int64, left_weight: Int64) -> Bool:
    """The last channel is the only target, or the positive class."""
    stats = search.stats
    channel = search.rows.channels[stats.n_channels - 1]
    left = mean_of(left_amount, left_weight, channel, stats)
    right = mean_of(channel.total - left_amount, stats.weight - left_weight, channel, stats)
    low = left if search.direction > 0 else right
    high = right if search.direction > 0 else left
    return (search.lower <= low) & (low <= high) & (high <= search.upper)


def _best_candidate(search: Search, candidates: Candidates) -> Int64:
    tally = Tally(
        team.scratch(AMOUNT, _MAX_WIDTH),
        team.scratch(AMOUNT, _MAX_WIDTH),
        team.scratch(float64, _MAX_WIDTH),
        team.scratch(float64, _MAX_WIDTH),
        team.scratch(float64, _MAX_WIDTH),
    )
    rows = search.rows
    stats = search.stats
    width = candidates.width
    for c in range(team.lane(), width, team.size()):
        tally.left_weight[c] = 0
        tally.left_terms[c] = 0
        tally.right_terms[c] = 0
        if LOGARITHMIC:
            tally.left_mass[c] = 0

    # Row counts and weights are summed as channels are, in passes of their own if they need one.
    min_rows = search.rules.min_rows_leaf
    weighs_apart = stats.packed_bits == 0 and not BY_CLASS
    first_pass = _COUNT_PASS if min_rows > 1 else (_WEIGHT_PASS if weighs_apart else 0)
    for step in range(first_pass, stats.n_channels):
        if step == _WEIGHT_PASS and not weighs_apart:
            continue
        channel = rows.channels[max(step, 0)]
        amounts = amounts_of(rows, max(step, 0))
        first = channel.first
        last = channel.last
        if step < 0:
            amounts = rows.weights
            if step == _COUNT_PASS:
                amounts = rows.ones
            last = rows.n
        _sum_left(candidates, search.keys, amounts, first, last, tally.sums)
        if step >= 0:
            _add_channel(search, width, tally, channel.total)
        elif step == _WEIGHT_PASS:
            for c in range(team.lane(), width, team.size()):
                tally.left_weight[c] = tally.sums[c]
        else:
            for c in range(team.lane(), width, team.size()):
                enough = (tally.sums[c] >= min_rows) & (tally.sums[c] <= rows.n - min_rows)
                tally.left_terms[c] = 0 if enough else _FORBIDDEN

    if search.direction != 0:
        for c in range(team.lane(), width, team.size()):
            left_amount = tally.sums[c] >> stats.packed_bits
            if not _keeps_direction(search, left_amount, tally.left_weight[c]):
                tally.left_terms[c] = _FORBIDDEN

    best = int64(NO_CUT)
    for c in range(team.lane(), width, team.size()):
        left = tally.left_weight[c]
        mass = float64(0)
        if LOGARITHMIC:
            mass = tally.left_mass[c]
        score = split_score(tally.left_terms[c], tally.right_terms[c], mass, left, stats)
        gain = score - stats.score if score > stats.score else float64(0)
        merit = (team.to_bits(gain) | _CUT_MASK) - _cut_at(candidates, c)
        heavy = (left >= stats.min_weight_leaf) & (left <= stats.weight - stats.min_weight_leaf)
        best = max(best, merit if heavy & (tally.left_terms[c] >= 0) else int64(NO_CUT))
    team.sync()
    return team.max(best)


def merit_of_cut(search: Search, cut: Int32) -> Int64:
    return _best_candidate(search, Candidates(_ONE_CUT, 1, cut, 0, 0, team.scratch(int32, 1)))


def _shift_for(n: Int32, low: Int32, high: Int32) -> Int32:
    """A node gets cells in proportion to its rows."""
    return max(team.bit_length(high - low - 1) - min(_CELL_BITS, team.bit_length(n)), 0)


def _cells(method: Int32, n: Int32, low: Int32, high: Int32, cuts: Int32s) -> Candidates:
    """The highest key has a cell to itself, so missing values can always be split off."""
    shift = _shift_for(n, low, high)
    n_cuts = ((high - low - 1) >> shift) + 1
    width = (n_cuts + _LANE_BLOCK - 1) & -_LANE_BLOCK
    return Candidates(method, width, high - int32(n_cuts << shift), shift, high, cuts)


def best_cut(search: Search, low: Int32, high: Int32) -> Int64:
    cuts = team.scratch(int32, FEW_ROWS)
    n = search.rows.n
    cells = _cells(_CELLS, n, low, high, cuts)
    if SOLO:
        # Sixteen candidates fit a CPU's vector registers, where a row costs less than a cell does.
        if n <= 16 or high - low <= 16:
            if high - low <= 16:
                for c in range(16):
                    cuts[c] = low + c
            else:
                for c in range(16):
                    cuts[c] = search.keys[min(c, n - 1)]
            return _best_candidate(search, Candidates(_LISTED, 16, 0, 0, 0, cuts))
    if n <= FEW_ROWS:
        for c in range(team.lane(), FEW_ROWS, team.size()):
            cuts[c] = search.keys[min(c, n - 1)]
        return _best_candidate(search, Candidates(_LISTED, FEW_ROWS, 0, 0, 0, cuts))
    return _best_candidate(search, cells)


def refine(search: Search, merit: Int64, low: Int32, high: Int32) -> Int64:
    """Zoom in on the cells beside the cut until they are single keys."""
    n = search.rows.n
    shift = _shift_for(n, low, high)
    while n > FEW_ROWS and shift > 0:
        low = max(low, cut_of(merit) - int32(1 << shift))
        high = min(high, cut_of(merit) + int32(1 << shift) + 1)
        cells = _cells(_WINDOW, n, low, high, team.scratch(int32, 1))
        merit = _best_candidate(search, cells)
        shift = cells.shift
    return merit
