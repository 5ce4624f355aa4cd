"""Prediction by small trees on a CPU: a twin of the walk, with the same sums in the same order.

A tile of rows becomes *columns* of bytes, such that every split is `byte & mask > cut`. The tile
then goes through one tree at a time, in two stages:

- *Sifting* the top: the tile meets every split, as vectors. Each row holds a label. A left child
  keeps its parent's, and the tree's k-th split gives label k to those of its rows that go right.
- *Stepping* below: every row takes the same number of steps, and leaves lead to themselves.
"""

from typing import Annotated, Any, NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    Bool,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    Pointer,
    UInt8,
    UInt8s,
    UInt16s,
    int32,
    int64,
    uint8,
    uint16,
    vectorized,
)
from ..data.columns import VALUE, Values
from ..tree.flat import HAS_SUBSETS, subset_bit

TILE = 256
#: The widest vector that LLVM makes.
_QUARTER = TILE // 4
BYTE_VALUES = 256
#: A ladder lists the last threshold of each group, then the groups, then a spare one for NaN.
GROUP = 16
LADDER_SIZE = BYTE_VALUES + 2 * GROUP

Value = Annotated[float, VALUE]


class Sift(NamedTuple):
    """A split near the root, which a whole tile meets at once, and its children's labels."""

    #: Where its column starts in a tile.
    offset: Int32
    cut: UInt8
    mask: UInt8
    left: UInt8
    right: UInt8


Sifts = Annotated[Any, Pointer(Sift)]


def pack_step(offset: Int64, cut: Int64, mask: Int64, left: Int64) -> Int64:
    """A stepped split as one word, since loads set the pace. The right label is `left + 1`."""
    return offset << 32 | left << 16 | mask << 8 | cut


class Encoding(NamedTuple):
    """How features become columns of bytes.

    A *ladder* is a feature's sorted thresholds, and a row's *rung* is how many are below its value.
    It gives two columns, with NaN at the bottom and at the top. After them, each *lookup* gives one
    column, with a bit for each of eight subsets of categories.
    """

    ladder_features: Int32s
    n_rungs: Int32s
    ladders: Values  # (n_ladders, LADDER_SIZE), infinite where unused
    n_ladders: Int64
    lookup_features: Int32s
    lookups: UInt8s  # (n_lookups, BYTE_VALUES)
    n_lookups: Int64


class Plan(NamedTuple):
    """Where one tree's parts are in the `Program`."""

    first_sift: Int64
    n_sifts: Int64
    first_label: Int64
    n_labels: Int64
    n_steps: Int64
    #: Its values have shape (n_outputs, n_labels).
    first_value: Int64
    first_output: Int64
    n_outputs: Int64


class Program(NamedTuple):
    """A model in the form that `predict_tiles` runs."""

    encoding: Encoding
    sifts: Sifts
    steps: Int64s  # by label
    plans: Annotated[Any, Pointer(Plan)]
    values: Float64s
    n_trees: Int32
    n_outputs: Int64


class Rows(NamedTuple):
    """The rows to predict, their sums, and each task's working memory."""

    values: Values
    row_stride: Int64
    column_stride: Int64
    sums: Float64s  # (n, n_outputs), added to
    n: Int64
    per_task: Int64
    #: Room, by task.
    tiles: UInt8s
    tile_sums: Float64s


@vectorized(GROUP)
def _count_below(x: Value, group: Values) -> Int64:
    """How many of a group's thresholds are below `x`. NaN is above them all."""
    count = int32(0)
    for i in range(GROUP):
        count = int32(count + int32(not x <= group[i]))
    return count


@vectorized(1)
def _climb(
    ladder: Values, n_rungs: Int32, values: Values, stride: Int64, n: Int64, rungs: UInt16s
) -> None:
    """Find each row's rung: its group of thresholds first, then its place in the group."""
    groups = team.tail(ladder, GROUP)
    if n_rungs < GROUP:
        for row in range(n):
            rungs[row] = uint16(_count_below(values[row * stride], groups))
    else:
        for row in range(n):
            rungs[row] = uint16(GROUP * _count_below(values[row * stride], ladder))
        for row in range(n):
            group = team.tail(groups, rungs[row])
            rungs[row] = uint16(rungs[row] + _count_below(values[row * stride], group))


@vectorized(_QUARTER)
def _place_missing(rungs: UInt16s, n_rungs: Int32, columns: UInt8s) -> None:
    for row in range(TILE):
        is_missing = rungs[row] > uint16(n_rungs)
        columns[row] = uint8(0) if is_missing else uint8(rungs[row])
        columns[TILE + row] = uint8(BYTE_VALUES - 1) if is_missing else uint8(rungs[row])


@vectorized(1)
def _encode(encoding: Encoding, rows: Rows, first: Int64, n: Int64, tile: UInt8s) -> None:
    """Turn `n` rows into a tile's columns of bytes."""
    found = team.scratch(uint16, TILE)
    own = team.tail(rows.values, first * rows.row_stride)
    for row in range(n, int64(TILE)):
        found[row] = uint16(0)
    for index in range(encoding.n_ladders):
        values = team.tail(own, encoding.ladder_features[index] * rows.column_stride)
        ladder = team.tail(encoding.ladders, index * LADDER_SIZE)
        _climb(ladder, encoding.n_rungs[index], values, rows.row_stride, n, found)
        _place_missing(found, encoding.n_rungs[index], team.tail(tile, 2 * index * TILE))
    if HAS_SUBSETS:
        for index in range(encoding.n_lookups):
            feature = encoding.lookup_features[index]
            if index == 0 or feature != encoding.lookup_features[index - 1]:
                values = team.tail(own, feature * rows.column_stride)
                for row in range(n):
                    found[row] = uint16(subset_bit(values[row * rows.row_stride]))
            lookup = team.tail(encoding.lookups, index * BYTE_VALUES)
            column = team.tail(tile, (2 * encoding.n_ladders + index) * TILE)
            for row in range(0, int64(TILE), 2):
                column[row] = lookup[found[row]]
                column[row + 1] = lookup[found[row + 1]]


def _goes_right(byte: UInt8, cut: UInt8, mask: UInt8) -> Bool:
    if HAS_SUBSETS:
        return uint8(byte & mask) > cut
    return byte > cut


@vectorized(_QUARTER)
def _sift_quarter(labels: UInt8s, column: UInt8s, sift: Sift) -> None:
    for row in range(_QUARTER):
        # In this order only the second comparison waits for the split before.
        offer = sift.right if _goes_right(column[row], sift.cut, sift.mask) else sift.left
        labels[row] = uint8(team.select(labels[row] == sift.left, offer, labels[row]))


@vectorized(_QUARTER)
def _cleared(labels: UInt8s) -> UInt8s:
    for row in range(_QUARTER):
        labels[row] = uint8(0)
    return labels


@vectorized(_QUARTER)
def _widen(labels: UInt8s, wide: UInt16s) -> None:
    for row in range(_QUARTER):
        wide[row] = labels[row]


def _sift(sifts: Sifts, n_sifts: Int64, tile: UInt8s, labels: UInt16s) -> None:
    """Label a tile's rows by a tree's top splits.

    Each quarter's labels stay in a register, and no quarter waits for another.
    """
    first = _cleared(team.scratch(uint8, _QUARTER))
    second = _cleared(team.scratch(uint8, _QUARTER))
    third = _cleared(team.scratch(uint8, _QUARTER))
    fourth = _cleared(team.scratch(uint8, _QUARTER))
    for index in range(n_sifts):
        sift = sifts[index]
        column = team.tail(tile, sift.offset)
        _sift_quarter(first, column, sift)
        _sift_quarter(second, team.tail(column, _QUARTER), sift)
        _sift_quarter(third, team.tail(column, 2 * _QUARTER), sift)
        _sift_quarter(fourth, team.tail(column, 3 * _QUARTER), sift)
    _widen(first, labels)
    _widen(second, team.tail(labels, _QUARTER))
    _widen(third, team.tail(labels, 2 * _QUARTER))
    _widen(fourth, team.tail(labels, 3 * _QUARTER))


def _step_row(steps: Int64s, tile: UInt8s, labels: UInt16s, row: Int64) -> None:
    step = steps[labels[row]]
    goes_right = _goes_right(tile[(step >> 32) + row], uint8(step), uint8(step >> 8))
    labels[row] = uint16((step >> 16) + int64(goes_right))


# Left to itself, LLVM would use vector gathers, which are several times slower.
@vectorized(1)
def _step(steps: Int64s, tile: UInt8s, n: Int64, labels: UInt16s) -> None:
    """Move each row one level down."""
    for row in range(0, n, 4):
        _step_row(steps, tile, labels, row)
        _step_row(steps, tile, labels, row + 1)
        _step_row(steps, tile, labels, row + 2)
        _step_row(steps, tile, labels, row + 3)


@vectorized(1)
def _add_values(values: Float64s, labels: UInt16s, n: Int64, sums: Float64s) -> None:
    for row in range(0, n, 4):
        sums[row] += values[labels[row]]
        sums[row + 1] += values[labels[row + 1]]
        sums[row + 2] += values[labels[row + 2]]
        sums[row + 3] += values[labels[row + 3]]


def _add_trees(program: Program, tile: UInt8s, n: Int64, sums: Float64s) -> None:
    labels = team.scratch(uint16, TILE)
    for tree in range(program.n_trees):
        plan = program.plans[tree]
        _sift(team.tail(program.sifts, plan.first_sift), plan.n_sifts, tile, labels)
        for _ in range(plan.n_steps):
            _step(team.tail(program.steps, plan.first_label), tile, n, labels)
        for output in range(plan.n_outputs):
            values = team.tail(program.values, plan.first_value + output * plan.n_labels)
            _add_values(values, labels, n, team.tail(sums, (plan.first_output + output) * TILE))


def predict_tiles(task: Int32, program: Program, rows: Rows) -> None:
    """Add every tree's leaf values to the sums of one task's rows, a tile at a time."""
    if team.lane() == 0:
        n_columns = 2 * program.encoding.n_ladders + program.encoding.n_lookups
        tile = team.tail(rows.tiles, task * n_columns * TILE)
        sums = team.tail(rows.tile_sums, task * program.n_outputs * TILE)
        last = min((task + 1) * rows.per_task, rows.n)
        for first in range(task * rows.per_task, last, TILE):
            n = min(last - first, int64(TILE))
            own = team.tail(rows.sums, first * program.n_outputs)
            _encode(program.encoding, rows, first, n, tile)
            for output in range(program.n_outputs):
                for row in range(n):
                    sums[output * TILE + row] = own[row * program.n_outputs + output]
            _add_trees(program, tile, n, sums)
            for output in range(program.n_outputs):
                for row in range(n):
                    own[row * program.n_outputs + output] = sums[output * TILE + row]


PREDICT_TILES = Kernel(predict_tiles)
