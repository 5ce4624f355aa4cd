"""Each query's best neighbours so far, as a heap with the worst on top.

Of two at the same distance, the one with the lower row number is nearer.
"""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import Bool, Float64, Float64s, Int32, Int32s, Int64, int32

#: Stands with an infinite distance in the places that are not yet filled.
NO_ROW = 2**31 - 1


class Heaps(NamedTuple):
    """Heaps of `k` distances and row numbers, end to end."""

    distances: Float64s
    rows: Int32s
    k: Int32


def heap_at(heaps: Heaps, index: Int64) -> Heaps:
    first = index * heaps.k
    return Heaps(team.tail(heaps.distances, first), team.tail(heaps.rows, first), heaps.k)


def _is_beyond(heap: Heaps, place: Int32, distance: Float64, row: Int32) -> Bool:
    own = heap.distances[place]
    return (own > distance) | ((own == distance) & (heap.rows[place] > row))


def _replace_top(heap: Heaps, size: Int32, distance: Float64, row: Int32) -> None:
    hole = int32(0)
    while 2 * hole + 1 < size:
        left = 2 * hole + 1
        right = min(left + 1, size - 1)
        child = left + int32(_is_beyond(heap, right, heap.distances[left], heap.rows[left]))
        if not _is_beyond(heap, child, distance, row):
            break
        heap.distances[hole] = heap.distances[child]
        heap.rows[hole] = heap.rows[child]
        hole = child
    heap.distances[hole] = distance
    heap.rows[hole] = row


def offer(heap: Heaps, distance: Float64, row: Int32) -> None:
    """Put a point in the heap, if it is nearer than the farthest one there."""
    if _is_beyond(heap, 0, distance, row):
        _replace_top(heap, heap.k, distance, row)


def sort(heap: Heaps) -> None:
    """Sort a heap in place, nearest first."""
    for size in range(heap.k - 1, 0, -1):
        distance = heap.distances[0]
        row = heap.rows[0]
        _replace_top(heap, size, heap.distances[size], heap.rows[size])
        heap.distances[size] = distance
        heap.rows[size] = row
