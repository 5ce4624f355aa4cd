"""Encodes features as one-byte bins, the only form in which boosting sees them.

Bin 0 holds missing values. A number is in bin b if `edges[b - 1] < x <= edges[b]`, and a category
is in bin `code + 1`. A column of few distinct values has a bin for each. Otherwise bins hold equal
numbers of rows, except that they shrink geometrically towards both ends, where rare classes live.
A few chosen rows may be *isolated*: their values get bins of their own, in every column.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...backend import Device, Kernel, team
from ...backend.dialect import (
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    UInt8s,
    float64,
    int32,
    int64,
    uint8,
)
from ...backend.foreign import on_host
from ..collective import LOCAL, Communicator
from ..numeric.arithmetic import INFINITY_BITS, between, exp, log
from .columns import Block, Values, dense_floats, map_columns, n_parts, part_at, rows_of
from .distributed import reduce_columns
from .sorting import sort_rows

N_BINS = 256
#: Rows are padded to a multiple of this many features.
QUAD = 4

#: An eighth of the bins cover each outer fortieth of the rows, if there are bins to spare.
_TAIL_ROWS, _TAIL_MARKS, _TAILS_FROM = 40, 8, 64
#: The outermost bins hold one row in this many.
_END_ROWS = 10_000
_MAX_MARKS_PER_BIN = 64
_TILE = 256


class Binned(NamedTuple):
    """The binned X, in two layouts: by column for partitioning, and by row for histograms."""

    by_column: UInt8s  # (n_features, n_rows)
    by_row: UInt8s  # (n_rows, row_bytes)
    #: Counts the bin of missing values.
    n_bins: Int32s
    categorical: UInt8s
    n_rows: Int32
    n_features: Int32
    row_bytes: Int32
    #: The first rows, which decided the edges.
    n_fitted: Int32


class Edges(NamedTuple):
    """Each column's bin edges (scikit-learn's bin thresholds), and the values to isolate."""

    values: Float64s  # (n_columns, N_BINS), infinite where unused
    n_bins: Int32s
    categorical: UInt8s
    max_bins: Int32
    isolated: Float64s  # (n_columns, n_isolated)
    n_isolated: Int32


class Output(NamedTuple):
    """Where `assign_bins` writes a block's bins."""

    #: From the block's first column and first row in `Binned.by_column`.
    bins: UInt8s
    n_rows: Int64


def _count_below(ordered: Values, n: Int32, value: Float64, or_equal: Bool) -> Int32:
    """How many of `n` sorted values are below `value`, or at it if `or_equal`."""
    low = int32(0)
    high = n
    while low < high:
        middle = low + ((high - low) >> 1)
        if ordered[middle] < value or (or_equal and ordered[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low


def _position(mark: Int32, n_marks: Int32, n: Int32) -> Int32:
    """The index of a *mark* among `n` sorted values. Each asks for an edge just above it."""
    if n_marks >= n:
        return mark
    n_tail = n_marks // _TAIL_MARKS if n_marks >= _TAILS_FROM else int32(0)
    reach = max(n // _TAIL_ROWS, n_tail) if n_tail > 0 else int32(0)
    inwards = min(mark, n_marks - 1 - mark)
    if inwards < n_tail:
        nearest = float64(n // _END_ROWS + 1)
        ratio = float64(reach - n_tail + 1) / nearest
        growth = exp(log(ratio) * float64(inwards) / float64(n_tail - 1))
        distance = inwards + int32(nearest * growth) - 1
        return distance if inwards == mark else n - 2 - distance
    covered = int64(n - 1 - 2 * reach) * (mark - n_tail + 1) // (n_marks - 2 * n_tail + 1)
    return reach + int32(covered)


def _edge_before(ordered: Values, index: Int32) -> Float64:
    return between(ordered[index - 1], ordered[index], float64(0.5))


def _place_edges(
    ordered: Values, n: Int32, n_marks: Int32, limit: Int32, edges: Float64s, writes: Bool
) -> Int32:
    """Count the edges that these marks give, up to a little past `limit`; maybe write them."""
    n_edges = int32(0)
    start = int32(0)
    while start < n_marks and n_edges <= limit:
        mark = start + team.lane()
        below = int32(0)
        above = int32(0)
        if team.covers(mark, n_marks):
            value = ordered[_position(mark, n_marks, n)]
            before = _position(max(mark - 1, 0), n_marks, n)
            if mark == 0 or ordered[before] < value:
                above = _count_below(ordered, n, value, True)
                above = above if above < n else int32(0)
                # A value that several marks hit gets a bin to itself.
                if mark + 1 < n_marks and ordered[_position(mark + 1, n_marks, n)] == value:
                    below = _count_below(ordered, n, value, False)
                    if mark > 0 and ordered[below - 1] == ordered[before]:
                        below = int32(0)
        earlier, n_more = team.running_sum(int32(below > 0) + int32(above > 0))
        if writes and below > 0:
            edges[1 + n_edges + earlier] = _edge_before(ordered, below)
        if writes and above > 0:
            edges[1 + n_edges + earlier + int32(below > 0)] = _edge_before(ordered, above)
        n_edges += n_more
        start += team.size()
        if n_marks >= n and start < n:  # the rest of a run of equal values brings no edge
            start = _count_below(ordered, n, ordered[start - 1], True)
    return n_edges


def _most_marks(ordered: Values, n: Int32, most: Int32, reserved: Int32, edges: Float64s) -> Int32:
    """The number of marks that nearly uses up the unreserved edges, as ties merge marks."""
    if _place_edges(ordered, n, n, most, edges, False) <= most:
        return n
    limit = int32(most - reserved)
    fitting = limit
    too_many = min(n, _MAX_MARKS_PER_BIN * limit)
    trial = limit
    while too_many - fitting > 1 + (fitting >> 4):
        n_edges = _place_edges(ordered, n, trial, limit, edges, False)
        if n_edges > limit:
            too_many = trial
        elif n_edges >= limit - (limit >> 4):
            return trial
        else:
            fitting = trial
        trial = min(2 * fitting, (fitting + too_many) >> 1)
    return fitting


def _insert_edge(edges: Float64s, n_edges: Int32, edge: Float64) -> Int32:
    """Insert an edge in order, unless it is there already. Return the new number of edges."""
    place = n_edges
    while place > 0 and edges[place] > edge:
        place -= 1
    if place > 0 and edges[place] == edge:
        return n_edges
    for later in range(n_edges, place, -1):
        edges[later + 1] = edges[later]
    edges[place + 1] = edge
    return int32(n_edges + 1)


def _isolate(ordered: Values, n: Int32, value: Float64, edges: Float64s, n_edges: Int32) -> Int32:
    """For one lane: put an edge on each side of `value`. Nothing is below NaN, so it gets none."""
    n_now = n_edges
    for side in range(2):
        index = _count_below(ordered, n, value, side == 1)
        if index > 0 and index < n:
            n_now = _insert_edge(edges, n_now, _edge_before(ordered, index))
    return n_now


def find_edges(task: Int32, block: Block, edges: Edges) -> None:
    """Find one column's bin edges, from its values sorted with NaN last."""
    ordered = team.tail(block.values, int64(task) * block.n_rows)
    own = team.tail(edges.values, int64(task) * N_BINS)
    n = _count_below(ordered, block.n_rows, team.from_bits(INFINITY_BITS), True)
    n_bins = int32(2)
    if edges.categorical[task] == 0:
        n_marks = _most_marks(ordered, n, edges.max_bins - 1, 2 * edges.n_isolated, own)
        n_edges = _place_edges(ordered, n, n_marks, N_BINS, own, True)
        team.sync()
        if team.lane() == 0:
            isolated = team.tail(edges.isolated, int64(task) * edges.n_isolated)
            for i in range(edges.n_isolated):
                n_edges = _isolate(ordered, n, isolated[i], own, n_edges)
        n_bins += n_edges
    elif n > 0:
        n_bins += int32(ordered[n - 1])
    if team.lane() == 0:
        edges.n_bins[task] = n_bins


def assign_bins(task: Int32, block: Block, edges: Edges, output: Output) -> None:
    """Bin a part of one column.

    Binary searches advance together, a step at a time, so that none waits for its loads.
    """
    found = team.scratch(int32, _TILE)
    part = part_at(block, task)
    column = part.column
    own = team.tail(edges.values, int64(column) * N_BINS)
    categorical = edges.categorical[column] != 0
    n_steps = int32(0) if categorical else team.bit_length(edges.n_bins[column] - 2)
    for start in range(part.first, part.last, _TILE):
        values = team.tail(block.values, int64(column) * block.n_rows + start)
        bins = team.tail(output.bins, column * output.n_rows + start)
        n = int32(min(part.last - start, int64(_TILE)))
        for i in range(team.lane(), n, team.size()):
            found[i] = int32(values[i]) if categorical and values[i] >= 0 else int32(0)
        for step in range(n_steps - 1, -1, -1):
            half = int32(1 << step)
            for i in range(team.lane(), n, team.size()):
                found[i] += int32(team.select(own[found[i] + half] < values[i], half, 0))
        for i in range(team.lane(), n, team.size()):
            bins[i] = uint8(found[i] + 1 if values[i] == values[i] else 0)


def lay_out_rows(task: Int32, table: Binned) -> None:
    """Transpose a tile of rows from `by_column` into `by_row`."""
    first = int64(task) * _TILE
    for feature in range(table.n_features):
        column = team.tail(table.by_column, int64(feature) * table.n_rows)
        for row in range(first + team.lane(), min(first + _TILE, int64(table.n_rows)), team.size()):
            table.by_row[row * table.row_bytes + feature] = column[row]


_find_edges = Kernel(find_edges, lanes=256)
_assign_bins = Kernel(assign_bins, lanes=256)
_lay_out_rows = Kernel(lay_out_rows, lanes=256)


def most_isolated(max_bins: int) -> int:
    """The most rows that may be isolated: as many as take half of the edges."""
    return (max_bins - 1) // 4


def _values_of(X: Any, rows: np.ndarray, comm: Communicator) -> np.ndarray:
    """Collective: the values of all workers' `rows`; shape (n_features, n)."""
    own = dense_floats(on_host(rows_of(X, rows))) if len(rows) else np.empty((0, X.shape[1]))
    return np.ascontiguousarray(np.concatenate(comm.allgather(own)).T, np.float64)


def _no_edges(
    device: Device, categorical: np.ndarray, max_bins: int, isolated: np.ndarray
) -> Edges:
    xp, n, flags = device.xp, len(categorical), device.to_device(categorical.astype(np.uint8))
    values, n_bins = xp.full((n, N_BINS), np.inf), xp.empty(n, np.int32)
    own = device.to_device(isolated) if isolated.size else xp.empty(isolated.shape, np.float64)
    return Edges(values, n_bins, flags, max_bins, own, isolated.shape[1])


def _edges_from(edges: Edges, column: int) -> Edges:
    by_column = "values", "n_bins", "categorical", "isolated"
    return edges._replace(**{name: getattr(edges, name)[column:] for name in by_column})


def _decide_edges(edges: Edges, worker: Device, block: Block, part: slice) -> None:
    n_sorted = max(worker.batch_bytes() // (2 * block.values[0].nbytes), 1)  # at once
    for first in range(0, block.n_columns, n_sorted):
        ordered = block._replace(values=sort_rows(worker, block.values[first:][:n_sorted]))
        own, value = _edges_from(edges, part.start + first), block.values.dtype.type
        worker.launch(_find_edges, len(ordered.values), ordered, own, value=value)
        del ordered


def _agree_on_edges(
    device: Device, X: Any, rows: np.ndarray, edges: Edges, comm: Communicator
) -> None:
    """Collective: find the bin edges of all workers' rows.

    Each column's values go to one worker. They travel sorted, and so apart from their rows.
    """
    categorical, isolated = device.to_host(edges.categorical), device.to_host(edges.isolated)

    def combine(pieces: list[np.ndarray], part: slice) -> list[np.ndarray]:
        columns = np.concatenate(pieces, axis=1).T
        own = _no_edges(device, categorical[part], edges.max_bins, isolated[part])
        map_columns(device, columns, np.arange(len(columns)), partial(_decide_edges, own))
        return [device.to_host(own.values), device.to_host(own.n_bins)]

    found = reduce_columns(comm, X, lambda columns: np.sort(columns[rows].T.copy()), combine)
    edges.values[...], edges.n_bins[...] = (
        device.to_device(np.concatenate(each)) for each in zip(*found, strict=True)
    )


def encode(
    device: Device,
    parts: list[tuple[Any, np.ndarray]],
    categorical: np.ndarray,
    max_bins: int,
    comm: Communicator = LOCAL,
    isolated: np.ndarray | None = None,
) -> tuple[Binned, np.ndarray]:
    """Bin the rows of each (X, rows) in turn. Return them, and the edges.

    The first part alone decides the edges. `isolated` are positions among its rows: `most_isolated`
    at most, over all workers.
    """
    xp, n_features = device.xp, len(categorical)
    n_rows, first_row = sum(len(rows) for _, rows in parts), 0
    row_bytes = -(-n_features // QUAD) * QUAD
    by_column, (X, rows) = xp.empty((n_features, n_rows), np.uint8), parts[0]
    values = _values_of(X, rows[:0] if isolated is None else rows[isolated], comm)
    edges = _no_edges(device, categorical, max_bins, values)
    if comm.size > 1:
        _agree_on_edges(device, X, rows, edges, comm)

    def encode_block(worker: Device, block: Block, part: slice) -> None:
        if first_row == 0 and comm.size == 1:
            _decide_edges(edges, worker, block, part)
        output = Output(by_column[part].reshape(-1)[first_row:], n_rows)
        n_tasks, own = block.n_columns * n_parts(block), _edges_from(edges, part.start)
        worker.launch(_assign_bins, n_tasks, block, own, output, value=block.values.dtype.type)

    for X, rows in parts:
        if len(rows):
            map_columns(device, X, rows, encode_block)
        first_row += len(rows)
    by_row, n_fitted = xp.zeros((n_rows, row_bytes), np.uint8), len(parts[0][1])
    table = Binned(
        by_column, by_row, edges.n_bins, edges.categorical, n_rows, n_features, row_bytes, n_fitted
    )
    device.launch(_lay_out_rows, -(-n_rows // _TILE), table)
    return table, device.to_host(edges.values)
