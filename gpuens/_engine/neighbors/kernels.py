"""The brute-force search. A task takes one member, a stripe of its rows and a tile of the queries.

Each lane, or each element of a CPU's vectors, has one query. All read the same point at once,
straight from the one shared table.
"""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    float64,
    int64,
    vectorized,
)
from ..data.columns import Values
from .distances import COSINE, METRIC, Axes, distance_between, extend, finish, squared_norm
from .heaps import Heaps, heap_at, offer, sort

#: Queries per tile. A GPU's team takes one.
TILE = 32
#: Points measured at once, so that each value of a query is loaded once for several.
_BATCH = 4
_BATCH_CELLS = _BATCH * TILE
#: Queries per task where each is a little work of its own.
GROUP = 128
WIDENED_PER_TASK = 1 << 14


class Space(NamedTuple):
    """The training points on the device, and the rows and features that each member sees."""

    points: Values  # (n_points, n_features)
    n_features: Int64
    #: What the first of these points is numbered in the results.
    first_point: Int32
    power: Float64
    #: Each member's features, with repeats, and its distinct rows: ascending, end to end.
    features: Int32s
    feature_starts: Int64s
    rows: Int32s
    row_starts: Int64s


class Queries(NamedTuple):
    """The rows whose neighbours are wanted, and how many stripes the points are cut into."""

    values: Float64s  # (n_tiles, n_features, TILE) for the search; else (n, n_features)
    n: Int32
    n_stripes: Int32


class Pass(NamedTuple):
    """One of `n` launches, each of which takes the next share of every stripe."""

    number: Int64
    n: Int64


class Candidates(NamedTuple):
    """The points that a k-d tree proposes for each query."""

    rows: Int32s  # (n_queries, n)
    n: Int32
    member: Int32


class _Batch(NamedTuple):
    """Four points that are measured together."""

    first: Values
    second: Values
    third: Values
    fourth: Values


def _axes_of(space: Space, member: Int32) -> Axes:
    first = space.feature_starts[member]
    n = space.feature_starts[member + 1] - first
    return Axes(team.tail(space.features, first), n, space.power)


def _point(space: Space, place: Int64) -> Values:
    return team.tail(space.points, space.rows[place] * space.n_features)


def _measure_by_lane(tile: Float64s, batch: _Batch, axes: Axes, totals: Float64s) -> None:
    """Write the distances of a tile's queries to four points, with a lane for each query."""
    first = float64(0)
    second = float64(0)
    third = float64(0)
    fourth = float64(0)
    for axis in range(axes.n):
        feature = int64(axes.features[axis])
        query = tile[feature * TILE + team.lane()]
        first = extend(first, query, batch.first[feature], axes.power)
        second = extend(second, query, batch.second[feature], axes.power)
        third = extend(third, query, batch.third[feature], axes.power)
        fourth = extend(fourth, query, batch.fourth[feature], axes.power)
    totals[team.lane()] = first
    totals[TILE + team.lane()] = second
    totals[2 * TILE + team.lane()] = third
    totals[3 * TILE + team.lane()] = fourth


@vectorized(TILE)
def _extend_tile(queries: Float64s, point: Float64, power: Float64, totals: Float64s) -> None:
    for q in range(TILE):
        totals[q] = extend(totals[q], queries[q], point, power)


def _measure_in_step(tile: Float64s, batch: _Batch, axes: Axes, totals: Float64s) -> None:
    """`_measure_by_lane` for one lane, whose totals stay in vector registers."""
    for cell in range(_BATCH_CELLS):
        totals[cell] = 0
    for axis in range(axes.n):
        feature = int64(axes.features[axis])
        queries = team.tail(tile, feature * TILE)
        _extend_tile(queries, batch.first[feature], axes.power, totals)
        _extend_tile(queries, batch.second[feature], axes.power, team.tail(totals, TILE))
        _extend_tile(queries, batch.third[feature], axes.power, team.tail(totals, 2 * TILE))
        _extend_tile(queries, batch.fourth[feature], axes.power, team.tail(totals, 3 * TILE))


@vectorized(TILE)
def _is_any_closer(totals: Float64s, worst: Float64s) -> Bool:
    is_closer = False
    for q in range(team.lane(), TILE, team.size()):
        is_closer |= (totals[q] < worst[q]) | (totals[TILE + q] < worst[q])
        is_closer |= (totals[2 * TILE + q] < worst[q]) | (totals[3 * TILE + q] < worst[q])
    return is_closer


@vectorized(TILE)
def _find_closer(totals: Float64s, norms: Float64s, point_norm: Float64, worst: Float64s) -> Int64:
    """A bit for each of this lane's queries that takes the point."""
    closer = int64(0)
    for q in range(team.lane(), TILE, team.size()):
        closer |= int64(finish(totals[q], norms[q], point_norm) < worst[q]) << q
    return closer


def search_points(task: Int32, space: Space, queries: Queries, heaps: Heaps, pass_: Pass) -> None:
    """Update the heaps of one tile of queries with one stripe of one member's points.

    Heaps are laid out as (n_members, n_queries, n_stripes).
    """
    totals = team.scratch(float64, _BATCH_CELLS)
    norms = team.scratch(float64, TILE)
    worst = team.scratch(float64, TILE)
    n_tiles = (queries.n - 1) // TILE + 1
    first_query = int64(task % n_tiles) * TILE
    stripe = task // n_tiles % queries.n_stripes
    member = task // n_tiles // queries.n_stripes
    axes = _axes_of(space, member)
    tile = team.tail(queries.values, first_query * space.n_features)
    own = heap_at(heaps, (int64(member) * queries.n + first_query) * queries.n_stripes + stripe)
    for q in range(team.lane(), TILE, team.size()):
        norms[q] = squared_norm(team.tail(tile, q), TILE, axes)
        is_query = first_query + q < queries.n
        worst[q] = (
            heap_at(own, int64(q) * queries.n_stripes).distances[0] if is_query else float64(-1)
        )

    start = space.row_starts[member]
    n_rows = space.row_starts[member + 1] - start
    share = stripe * pass_.n + pass_.number
    n_shares = queries.n_stripes * pass_.n
    last = start + n_rows * (share + 1) // n_shares - 1
    for place in range(start + n_rows * share // n_shares, last + 1, _BATCH):
        batch = _Batch(
            _point(space, place),
            _point(space, min(place + 1, last)),
            _point(space, min(place + 2, last)),
            _point(space, min(place + 3, last)),
        )
        if SOLO:
            _measure_in_step(tile, batch, axes, totals)
        else:
            _measure_by_lane(tile, batch, axes, totals)
        if METRIC != COSINE:
            if not _is_any_closer(totals, worst):
                continue
        for offset in range(min(last + 1 - place, int64(_BATCH))):
            point_norm = squared_norm(_point(space, place + offset), 1, axes)
            distances = team.tail(totals, offset * TILE)
            closer = _find_closer(distances, norms, point_norm, worst)
            while closer != 0:
                q = team.bit_length(closer) - 1
                closer ^= int64(1) << q
                heap = heap_at(own, int64(q) * queries.n_stripes)
                row = space.first_point + space.rows[place + offset]
                offer(heap, finish(distances[q], norms[q], point_norm), row)
                worst[q] = heap.distances[0]


class Given(NamedTuple):
    """Queries in the user's type of float, and the points' scale."""

    values: Values  # (n_queries, n_features)
    n_values: Int64
    scale: Float64


class Widened(NamedTuple):
    """Queries as scaled float64."""

    values: Float64s


def widen_queries(task: Int32, given: Given, widened: Widened) -> None:
    """Convert queries to scaled float64. CuPy would flush a subnormal float32 to zero."""
    first = int64(task) * WIDENED_PER_TASK
    for i in range(first + team.lane(), min(first + WIDENED_PER_TASK, given.n_values), team.size()):
        widened.values[i] = float64(given.values[i]) * given.scale


class Count(NamedTuple):
    """The number of pairs of a member and a query."""

    n_heaps: Int64


def merge_stripes(task: Int32, queries: Queries, heaps: Heaps, count: Count) -> None:
    """Merge each query's heaps into that of its first stripe, and sort it nearest first."""
    first = int64(task) * GROUP
    for index in range(first + team.lane(), min(first + GROUP, count.n_heaps), team.size()):
        heap = heap_at(heaps, index * queries.n_stripes)
        for place in range(int64(heaps.k), int64(heaps.k) * queries.n_stripes):
            offer(heap, heap.distances[place], heap.rows[place])
        sort(heap)


def check_candidates(
    task: Int32, space: Space, queries: Queries, heaps: Heaps, candidates: Candidates
) -> None:
    """Measures the points that another method has picked, as the search itself would."""
    axes = _axes_of(space, candidates.member)
    first = int64(task) * GROUP
    for query in range(first + team.lane(), min(first + GROUP, int64(queries.n)), team.size()):
        heap = heap_at(heaps, query)
        values = team.tail(queries.values, query * space.n_features)
        for index in range(query * candidates.n, (query + 1) * candidates.n):
            row = candidates.rows[index]
            point = team.tail(space.points, row * space.n_features)
            offer(heap, distance_between(values, point, axes), row)
        sort(heap)


WIDEN_QUERIES = Kernel(widen_queries, lanes=256)
SEARCH_POINTS = Kernel(search_points, lanes=TILE)
MERGE_STRIPES = Kernel(merge_stripes, lanes=GROUP)
CHECK_CANDIDATES = Kernel(check_candidates, lanes=GROUP)
