"""The cuts that a node tries on one feature, and the sums of its rows to the left of each."""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    SOLO,
    Int32,
    Int32s,
    Int64,
    UInt16s,
    int32,
    int64,
    uint16,
    vectorized,
)
from .records import SUMMAND, Summand, Summands

_CELL_BITS = 8
_LANE_BLOCK = 8
MAX_WIDTH = (1 << _CELL_BITS) + _LANE_BLOCK
ONE_CUT, LISTED, CELLS, WINDOW = range(4)
_COPIES_FROM_ROWS = 768
_COPIES = 3 * MAX_WIDTH


class Candidates(NamedTuple):
    """The cuts to try: one, a list, or the ends of equal *cells* (bins) of keys."""

    #: `WINDOW` is `CELLS` over a part of the node's keys.
    method: Int32
    #: The number of cuts, padded for vectors.
    width: Int32
    #: Cell c starts at key `origin + (c << shift)`.
    origin: Int32
    shift: Int32
    #: Where the cells end. In a window, keys lie beyond both ends.
    high: Int32
    cuts: Int32s


def sum_up_to(cut: Int32, keys: UInt16s, summands: Summands, first: Int32, last: Int32) -> Summand:
    """Collective: the sum over the rows from `first` to `last` whose key is at most `cut`."""
    total = SUMMAND(0)
    for i in range(first + team.lane(), last, team.size()):
        total = SUMMAND(total + (summands[i] & -SUMMAND(keys[i] <= uint16(cut))))
    return team.sum(total)


def _cell_cut(origin: Int32, shift: Int32, cell: Int32) -> Int32:
    return origin + int32((cell + 1) << shift) - 1


def cut_at(candidates: Candidates, c: Int32) -> Int32:
    """The highest key that candidate `c` sends left."""
    if candidates.method == LISTED:
        return candidates.cuts[c]
    return _cell_cut(candidates.origin, candidates.shift, c)


@vectorized(16)
def _clear(sums: Summands, width: Int32) -> None:
    for c in range(team.lane(), width, team.size()):
        sums[c] = 0


@vectorized(16)
def _add_to_listed(candidates: Candidates, key: Int32, summand: Summand, sums: Summands) -> None:
    for c in range(team.lane(), candidates.width, team.size()):
        sums[c] += summand if key <= candidates.cuts[c] else SUMMAND(0)


def _cell_of(candidates: Candidates, key: Int64) -> Int64:
    return (key - candidates.origin) >> candidates.shift


@vectorized(1)
def _fill_copies(
    candidates: Candidates,
    keys: UInt16s,
    summands: Summands,
    n: Int64,
    sums: Summands,
    copies: Summands,
) -> None:
    for i in range(0, n, 4):
        sums[_cell_of(candidates, keys[i])] += summands[i]
        copies[_cell_of(candidates, keys[i + 1])] += summands[i + 1]
        copies[_cell_of(candidates, keys[i + 2]) + MAX_WIDTH] += summands[i + 2]
        copies[_cell_of(candidates, keys[i + 3]) + 2 * MAX_WIDTH] += summands[i + 3]


def _fill_cells(
    candidates: Candidates,
    keys: UInt16s,
    summands: Summands,
    first: Int32,
    last: Int32,
    sums: Summands,
) -> None:
    """Sum the rows into a histogram of cells."""
    start = first
    if SOLO:
        # Adds to one cell wait for each other, so a long run takes four copies in turn.
        if last - first >= _COPIES_FROM_ROWS:
            copies = team.scratch(SUMMAND, _COPIES)
            _clear(copies, _COPIES)
            n = (last - first) & -4
            _fill_copies(
                candidates, team.tail(keys, first), team.tail(summands, first), n, sums, copies
            )
            for c in range(candidates.width):
                sums[c] += copies[c] + copies[c + MAX_WIDTH] + copies[c + 2 * MAX_WIDTH]
            start = int32(first + n)
    for i in range(start + team.lane(), last, team.size()):
        team.add(sums, _cell_of(candidates, keys[i]), summands[i])


def _fill_window(
    candidates: Candidates,
    keys: UInt16s,
    summands: Summands,
    first: Int32,
    last: Int32,
    sums: Summands,
) -> None:
    """Sum the rows into a window of cells. Keys below it go to the first; above it, to none."""
    low = _cell_cut(candidates.origin, candidates.shift, 0)
    below = sum_up_to(low, keys, summands, first, last)
    if team.lane() == 0:
        sums[0] = below
    n_inside = uint16(candidates.high - low - 1)
    for i in range(first + team.lane(), last, team.size()):
        if uint16(int32(keys[i]) - low - 1) < n_inside:
            team.add(sums, _cell_of(candidates, keys[i]), summands[i])


def sum_left(
    candidates: Candidates,
    keys: UInt16s,
    summands: Summands,
    first: Int32,
    last: Int32,
    sums: Summands,
) -> None:
    """Collective: for each candidate, the sum of the `summands` of the rows on its left."""
    if candidates.method == ONE_CUT:
        total = sum_up_to(candidates.origin, keys, summands, first, last)
        if team.lane() == 0:
            sums[0] = total
    elif candidates.method == LISTED:
        _clear(sums, candidates.width)
        for row in range(int64(first), int64(last)):
            _add_to_listed(candidates, keys[row], summands[row], sums)
    else:
        for c in range(team.lane(), candidates.width + _LANE_BLOCK, team.size()):
            sums[c] = 0
        team.sync()
        if candidates.method == WINDOW:
            _fill_window(candidates, keys, summands, first, last, sums)
        else:
            _fill_cells(candidates, keys, summands, first, last, sums)
        team.sync()
        if SOLO:
            team.accumulate(sums, candidates.width, 0, sums)
            return
        before = SUMMAND(0)
        for start in range(0, candidates.width, team.size()):
            c = start + team.lane()
            own = sums[c] if team.covers(c, candidates.width) else SUMMAND(0)
            earlier, added = team.running_sum(own)
            if team.covers(c, candidates.width):
                sums[c] = before + earlier + own
            before = SUMMAND(before + added)


def shift_for(n: Int32, low: Int32, high: Int32) -> Int32:
    """The log2 of a cell's width, such that a node gets cells in proportion to its rows."""
    return max(team.bit_length(high - low - 1) - min(_CELL_BITS, team.bit_length(n)), 0)


def spread_cells(method: Int32, n: Int32, low: Int32, high: Int32, cuts: Int32s) -> Candidates:
    """Equal cells over the keys from `low` to `high`.

    The highest key has a cell to itself, so missing values can always be split off.
    """
    shift = shift_for(n, low, high)
    n_cuts = ((high - low - 1) >> shift) + 1
    width = (n_cuts + _LANE_BLOCK - 1) & -_LANE_BLOCK
    return Candidates(method, width, high - int32(n_cuts << shift), shift, high, cuts)
