"""Prediction by small trees on a CPU: twins of the walk, with the same sums in the same order.

A tile of rows is laid out by column, and goes through one tree at a time in one of two ways:

- *Sifting*, for the smallest trees: the tile meets every split, as vectors. A row holds the first
  leaf under the node that it has reached, and a split moves on those of its rows that go right.
- *Stepping*: every row takes as many steps as the tree is deep, and leaves lead to themselves.
"""

from typing import Annotated, Any, NamedTuple

from ..backend import Kernel, team
from ..backend.dialect import (
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    Pointer,
    UInt16s,
    int64,
    uint16,
    vectorized,
)
from .arithmetic import INFINITY_BITS
from .columns import VALUE, Values
from .trees import HAS_SUBSETS, subset_bit

TILE = 64

Value = Annotated[float, VALUE]


class Plan(NamedTuple):
    """One tree's."""

    first_test: Int64
    last_test: Int64
    #: 0 if it is sifted.
    n_steps: Int64
    #: Its values have shape (n_outputs, n_nodes).
    first_value: Int64
    n_nodes: Int64
    first_output: Int64
    n_outputs: Int64


class Program(NamedTuple):
    #: A tile has a column for each feature and side that missing values take: feature << 1 | left.
    sources: Int32s
    n_columns: Int32
    #: By *test*: each split of a sifted tree, and each node of a stepped one.
    thresholds: Values
    offsets: Int32s  # of the test's column in a tile
    sides: UInt16s  # (n_tests, 2): in sifting, first leaves; in stepping, children
    subsets: Int64s  # an offset into `extras`, or -1
    extras: Int64s
    plans: Annotated[Any, Pointer(Plan)]
    values: Float64s
    n_trees: Int32
    n_outputs: Int64


class Rows(NamedTuple):
    values: Values  # (n, n_features)
    sums: Float64s  # (n, n_outputs), added to
    n: Int64
    n_features: Int64
    per_task: Int64
    #: Room, by task.
    tiles: Values
    tile_sums: Float64s


@vectorized(TILE)
def _sift_number(at: UInt16s, column: Values, threshold: Value, sides: UInt16s) -> None:
    left = sides[0]
    right = sides[1]
    for row in range(TILE):
        at[row] = at[row] if (at[row] != left) | (column[row] <= threshold) else right


@vectorized(TILE)
def _sift_subset(at: UInt16s, column: Values, subset: Int64s, sides: UInt16s) -> None:
    left = sides[0]
    right = sides[1]
    first = subset[0]
    second = subset[1]
    third = subset[2]
    fourth = subset[3]
    for row in range(TILE):
        bit = subset_bit(column[row])
        word = (first if bit < 64 else second) if bit < 128 else (third if bit < 192 else fourth)
        at[row] = at[row] if (at[row] != left) | ((word >> (bit & 63)) & 1 == 1) else right


@vectorized(TILE)
def _fill(at: UInt16s, node: Int32) -> None:
    for row in range(TILE):
        at[row] = uint16(node)


@vectorized(TILE)
def _copy(source: UInt16s, target: UInt16s) -> None:
    for row in range(TILE):
        target[row] = source[row]


def _sift(program: Program, plan: Plan, tile: Values, leaves: UInt16s) -> None:
    at = team.scratch(uint16, TILE)  # apart from `leaves`, so that it stays in registers
    _fill(at, program.sides[2 * plan.first_test] if plan.n_nodes > 1 else uint16(0))
    for test in range(plan.first_test, plan.last_test):
        column = team.tail(tile, program.offsets[test])
        sides = team.tail(program.sides, 2 * test)
        if HAS_SUBSETS:
            if program.subsets[test] >= 0:
                _sift_subset(at, column, team.tail(program.extras, program.subsets[test]), sides)
                continue
        _sift_number(at, column, program.thresholds[test], sides)
    _copy(at, leaves)


def _step_row(
    thresholds: Values, offsets: Int32s, sides: UInt16s, values: Values, at: Int64
) -> Int64:
    return sides[2 * at + 1 - int64(values[offsets[at]] <= thresholds[at])]


# Left to itself, LLVM would use vector gathers, which are several times slower.
@vectorized(1)
def _step(program: Program, plan: Plan, tile: Values, at: UInt16s) -> None:
    thresholds = team.tail(program.thresholds, plan.first_test)
    offsets = team.tail(program.offsets, plan.first_test)
    sides = team.tail(program.sides, 2 * plan.first_test)
    _fill(at, 0)
    for _ in range(plan.n_steps):
        for row in range(0, TILE, 2):
            values = team.tail(tile, row)
            first = _step_row(thresholds, offsets, sides, values, at[row])
            second = _step_row(thresholds, offsets, sides, team.tail(values, 1), at[row + 1])
            at[row] = uint16(first)
            at[row + 1] = uint16(second)


def _add_values(values: Float64s, leaves: UInt16s, sums: Float64s) -> None:
    for row in range(0, TILE, 4):
        sums[row] += values[leaves[row]]
        sums[row + 1] += values[leaves[row + 1]]
        sums[row + 2] += values[leaves[row + 2]]
        sums[row + 3] += values[leaves[row + 3]]


def _load_tile(program: Program, rows: Rows, first: Int64, n: Int64, tile: Values) -> None:
    for column in range(int64(program.n_columns)):
        source = program.sources[column]
        values = team.tail(rows.values, first * rows.n_features + (source >> 1))
        own = team.tail(tile, column * TILE)
        for row in range(n):
            own[row] = values[row * rows.n_features]
        if source & 1 == 1:
            lowest = VALUE(-team.from_bits(INFINITY_BITS))
            for row in range(n):
                own[row] = own[row] if own[row] == own[row] else lowest


def _add_trees(program: Program, tile: Values, sums: Float64s) -> None:
    leaves = team.scratch(uint16, TILE)
    for tree in range(program.n_trees):
        plan = program.plans[tree]
        if plan.n_steps == 0:
            _sift(program, plan, tile, leaves)
        else:
            _step(program, plan, tile, leaves)
        for output in range(plan.n_outputs):
            values = team.tail(program.values, plan.first_value + output * plan.n_nodes)
            _add_values(values, leaves, team.tail(sums, (plan.first_output + output) * TILE))


def predict_tiles(task: Int32, program: Program, rows: Rows) -> None:
    if team.lane() == 0:
        tile = team.tail(rows.tiles, int64(task) * program.n_columns * TILE)
        sums = team.tail(rows.tile_sums, task * program.n_outputs * TILE)
        last = min((task + 1) * rows.per_task, rows.n)
        for first in range(task * rows.per_task, last, TILE):
            n = min(last - first, int64(TILE))
            own = team.tail(rows.sums, first * program.n_outputs)
            _load_tile(program, rows, first, n, tile)
            for output in range(program.n_outputs):
                for row in range(n):
                    sums[output * TILE + row] = own[row * program.n_outputs + output]
            _add_trees(program, tile, sums)
            for output in range(program.n_outputs):
                for row in range(n):
                    own[row * program.n_outputs + output] = sums[output * TILE + row]


PREDICT_TILES = Kernel(predict_tiles)
