"""Encodes features as 16-bit ranks, the only form in which forests see them.

A numeric value's rank is its place, from 1, among the distinct values of its column. In a column
with more than `MAX_RANK` of them, neighbours share a rank. A category's rank is its code plus 1.
"""

from itertools import chain
from typing import Annotated, Any, NamedTuple

import numpy as np

from ...backend import Device, Kernel, team
from ...backend.dialect import (
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Pointer,
    UInt16s,
    float64,
    int32,
    int64,
    record_dtype,
    uint16,
)
from ..collective import Shard
from .columns import Block, Values, map_columns, n_parts, part_at
from .distributed import reduce_columns
from .sorting import sort_rows

MISSING = 0
#: One value is kept free above the ranks, for sending missing values right.
MAX_RANK = 65534

#: A column of many ranks has knots: the value of every `2 ** knot_shift`-th rank, then the highest,
#: then NaN up to `N_KNOTS`. A copy of the first of each `KNOT_GROUP` follows.
KNOT_GROUP = 16
N_KNOTS = KNOT_GROUP**2 + 1

_SEARCH_CHUNK = 256
_UNSHARED = 1 << 32

#: A copy laid out row by row pays once columns no longer fit in cache, if rows are short.
_BY_ROW_FROM_BYTES = 2 << 20
_BY_ROW_MAX_FEATURES = 128
_BY_ROW_SPARSENESS = 64


class Column(NamedTuple):
    """How one feature's ranks map back to its values."""

    #: Where the column's values start in `Table.values`.
    first_value: Int64
    #: Where its knots start there. It has none if `knot_shift` is 0.
    first_knot: Int64
    knot_shift: Int32
    #: Ranks per distinct value, times 2**32.
    density: Int64
    n_ranks: Int32
    #: 1 if each rank has a lowest and a highest value, 0 if one value is both.
    paired: Int32
    categorical: Bool


Columns = Annotated[Any, Pointer(Column)]


class Table(NamedTuple):
    """The ranks of X, and the values that they stand for."""

    ranks: UInt16s  # (n_features, n_rows)
    ranks_by_row: UInt16s  # (n_rows, n_features), read for nodes below `by_row_below` rows
    values: Float64s
    columns: Columns
    n_rows: Int32
    n_features: Int32
    by_row_below: Int32


def lowest_value(values: Float64s, column: Column, rank: Int32) -> Float64:
    """The lowest training value that has this rank."""
    return values[column.first_value + (int64(rank - 1) << column.paired)]


def highest_value(values: Float64s, column: Column, rank: Int32) -> Float64:
    """The highest training value that has this rank."""
    return values[column.first_value + (int64(rank - 1) << column.paired) + column.paired]


class Counts(NamedTuple):
    """The numbers of distinct values in the parts of a block's columns."""

    #: By column and part: the distinct values in the part; for tabulating, those before it.
    n_distinct: Int32s


class Encoded(NamedTuple):
    """Where the kernels write one block's ranks and values."""

    columns: Columns
    values: Float64s
    ranks: UInt16s


def _is_new(ordered: Values, i: Int32) -> Bool:
    """Whether a sorted value differs from the one before. NaN is last, and is never new."""
    return ordered[i] == ordered[i] if i == 0 else ordered[i] > ordered[i - 1]


def count_distinct(task: Int32, block: Block, counts: Counts) -> None:
    """Count the distinct values in a part of one sorted column."""
    part = part_at(block, task)
    ordered = team.tail(block.values, int64(part.column) * block.n_rows)
    n_distinct = int32(0)
    for i in range(part.first + team.lane(), part.last, team.size()):
        n_distinct += int32(_is_new(ordered, i))
    n_distinct = team.sum(n_distinct)
    if team.lane() == 0:
        counts.n_distinct[task] = n_distinct


def _set_knot(knots: Float64s, index: Int64, value: Float64) -> None:
    knots[index] = value
    if index % KNOT_GROUP == 0 and index < N_KNOTS - 1:
        knots[N_KNOTS + index // KNOT_GROUP] = value


def tabulate_values(task: Int32, block: Block, counts: Counts, encoded: Encoded) -> None:
    """Write the values and knots of the ranks in a part of one sorted column."""
    part = part_at(block, task)
    ordered = team.tail(block.values, int64(part.column) * block.n_rows)
    column = encoded.columns[part.column]
    values = team.tail(encoded.values, column.first_value)
    knots = team.tail(encoded.values, column.first_knot)
    n_seen = int64(counts.n_distinct[task])
    for start in range(part.first, part.last, team.size()):
        i = start + team.lane()
        is_new = team.covers(i, part.last) and _is_new(ordered, i)
        earlier, n_new = team.running_count(is_new)
        if is_new:
            place = n_seen + earlier
            index = (place * column.density) >> 32
            if place == 0 or index != ((place - 1) * column.density) >> 32:
                values[index << column.paired] = ordered[i]
                if column.knot_shift > 0 and index & ((int64(1) << column.knot_shift) - 1) == 0:
                    _set_knot(knots, index >> column.knot_shift, ordered[i])
                if column.paired == 1 and place > 0:
                    values[2 * index - 1] = ordered[i - 1]
        if column.knot_shift > 0 and team.covers(i, part.last) and ordered[i] == ordered[i]:
            if i == block.n_rows - 1 or ordered[i + 1] != ordered[i + 1]:
                _set_knot(knots, ((column.n_ranks - 1) >> column.knot_shift) + 1, ordered[i])
                if column.paired == 1:
                    values[2 * column.n_ranks - 1] = ordered[i]
        n_seen += n_new


def assign_ranks(task: Int32, block: Block, encoded: Encoded) -> None:
    """Rank a part of one column.

    Binary searches advance together, a step at a time, so that their cache misses overlap.
    """
    found = team.scratch(int32, _SEARCH_CHUNK)
    part = part_at(block, task)
    column = encoded.columns[part.column]
    offset = int64(part.column) * block.n_rows
    for start in range(part.first, part.last, _SEARCH_CHUNK):
        values = team.tail(block.values, offset + start)
        n = int32(min(part.last - start, int64(_SEARCH_CHUNK)))
        for i in range(team.lane(), n, team.size()):
            found[i] = 1
        n_open = int32(0) if column.categorical else column.n_ranks
        while n_open > 1:
            half = n_open >> 1
            for i in range(team.lane(), n, team.size()):
                reached = lowest_value(encoded.values, column, found[i] + half) <= values[i]
                found[i] += int32(team.select(reached, half, 0))
            n_open -= half
        for i in range(team.lane(), n, team.size()):
            rank = int32(MISSING)
            if values[i] == values[i]:
                rank = int32(float64(values[i]) + 1) if column.categorical else found[i]
            encoded.ranks[offset + start + i] = uint16(rank)


_count_distinct = Kernel(count_distinct, lanes=256)
_tabulate_values = Kernel(tabulate_values, lanes=256)
_assign_ranks = Kernel(assign_ranks, lanes=256)


def _encode_columns(
    device: Device, X: Any, rows: Any, categorical: np.ndarray
) -> tuple[Any, list[tuple[np.ndarray, Any]]]:
    """The ranks, and what `_encode_block` returns for each block."""
    ranks = device.xp.empty((X.shape[1], len(rows)), np.uint16)

    def encode_part(worker: Device, block: Block, part: slice) -> tuple[np.ndarray, Any]:
        return _encode_block(worker, block, categorical[part], ranks[part])

    return ranks, map_columns(device, X, rows, encode_part)


def _encode_distributed(
    device: Device, X: Shard, rows: Any, categorical: np.ndarray
) -> tuple[Any, list[tuple[np.ndarray, Any]]]:
    """Collective: `_encode_columns`, with each worker ranking some of the columns."""

    def combine(pieces: list[np.ndarray], part: slice) -> Any:
        ranks, blocks = _encode_columns(device, X.comm.in_order(pieces), rows, categorical[part])
        return device.to_host(ranks), [(own, device.to_host(values)) for own, values in blocks]

    ranks, blocks = zip(*reduce_columns(X.comm, X.own, np.asarray, combine), strict=True)
    own_blocks = [
        (own.astype(record_dtype(Column)), device.to_device(x)) for own, x in chain(*blocks)
    ]
    return device.to_device(np.concatenate(ranks)), own_blocks


def encode(device: Device, X: Any, rows: Any, categorical: np.ndarray) -> Table:
    """Rank `X[rows]`. X is a real array, a CSC matrix or a `Shard`."""
    xp, n_rows, n_features = device.xp, len(rows), X.shape[1]
    encode_all = _encode_distributed if isinstance(X, Shard) else _encode_columns
    ranks, parts = encode_all(device, X, rows, categorical)
    n_values = 0
    for columns, values in parts:
        columns["first_value"] += n_values
        columns["first_knot"] += n_values
        n_values += len(values)
    by_row = ranks.nbytes >= _BY_ROW_FROM_BYTES and 1 < n_features <= _BY_ROW_MAX_FEATURES
    return Table(
        ranks=ranks,
        ranks_by_row=xp.ascontiguousarray(ranks.T) if by_row else None,
        values=xp.concatenate([values for _, values in parts]),
        columns=device.records_to_device(
            np.concatenate([columns for columns, _ in parts], dtype=record_dtype(Column))
        ),
        n_rows=n_rows,
        n_features=n_features,
        by_row_below=n_rows // _BY_ROW_SPARSENESS if by_row else 0,
    )


def _encode_block(
    device: Device, block: Block, categorical: np.ndarray, ranks: Any
) -> tuple[np.ndarray, Any]:
    """Fill `ranks`; return the block's `Column` records and its table of values."""
    xp, value, n_columns = device.xp, block.values.dtype.type, block.n_columns
    ordered = block._replace(values=sort_rows(device, block.values))
    counts = Counts(xp.empty((n_columns, n_parts(block)), np.int32))
    n_tasks = counts.n_distinct.size
    device.launch(_count_distinct, n_tasks, ordered, counts, value=value)
    by_part = device.to_host(counts.n_distinct)
    n_distinct = by_part.sum(axis=1, dtype=np.int64)
    earlier = Counts(device.to_device(by_part.cumsum(axis=1) - by_part, np.int32))

    columns = np.zeros(n_columns, record_dtype(Column))
    columns["categorical"] = categorical
    columns["paired"] = n_distinct > MAX_RANK
    columns["density"] = (MAX_RANK * _UNSHARED) // np.maximum(n_distinct, MAX_RANK)
    columns["n_ranks"] = ((n_distinct - 1) * columns["density"] >> 32) + 1
    columns["knot_shift"] = np.frexp(np.maximum(columns["n_ranks"] - 1, 0) // KNOT_GROUP**2)[1]
    n_knots = (N_KNOTS + KNOT_GROUP) * (columns["knot_shift"] > 0)
    sizes = (columns["n_ranks"].astype(np.int64) << columns["paired"]) + n_knots
    columns["first_value"] = np.cumsum(sizes) - sizes
    columns["first_knot"] = np.cumsum(sizes) - n_knots

    values = xp.full(int(sizes.sum()), np.nan)
    encoded = Encoded(device.records_to_device(columns), values, ranks)
    device.launch(_tabulate_values, n_tasks, ordered, earlier, encoded, value=value)
    device.launch(_assign_ranks, n_tasks, block, encoded, value=value)
    return columns, values
