"""The nodes that wait to be split in best-first growth: a binary heap, which one lane keeps."""

from ...backend.dialect import Bool, Int32, int32
from .records import Queue, Waiting


def _precedes(first: Waiting, second: Waiting) -> Bool:
    """Of equal gains, the older node goes first."""
    return first.rank > second.rank or (first.rank == second.rank and first.node < second.node)


def push(queue: Queue, n: Int32, entry: Waiting) -> None:
    """Add to a queue of `n` entries."""
    place = n
    while place > 0 and _precedes(entry, queue[(place - 1) >> 1]):
        queue[place] = queue[(place - 1) >> 1]
        place = int32((place - 1) >> 1)
    queue[place] = entry


def pop(queue: Queue, n: Int32) -> Int32:
    """Take the first node from a queue of `n` entries."""
    first = queue[0].node
    last = queue[n - 1]
    place = int32(0)
    while place < (n - 1) >> 1:
        child = int32(2 * place + 1)
        if child + 2 < n and _precedes(queue[child + 1], queue[child]):
            child = int32(child + 1)
        if _precedes(last, queue[child]):
            break
        queue[place] = queue[child]
        place = child
    queue[place] = last
    return first
