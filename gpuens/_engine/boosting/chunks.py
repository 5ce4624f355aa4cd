"""Cuts rows into chunks, and rounds into batches.

A chunk's size is fixed, since AdaBoost's draws depend on it.
"""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ...backend.dialect import Int32, Int64, int64

CHUNK = 1024
#: The purpose from which `tree_keys` derives each round's key.
ROUNDS = 3

#: Rounds run in batches about this long, between which the host can stop them.
_BATCH_SECONDS = 0.1
_MAX_GROWTH = 256


class Chunk(NamedTuple):
    """The rows that one task takes."""

    first: Int64
    n: Int32


def n_chunks(n_rows: Int32) -> Int32:
    return max(n_rows - 1, 0) // CHUNK + 1


def chunk_at(index: Int32, n_rows: Int32) -> Chunk:
    first = int64(index) * CHUNK
    return Chunk(first, max(min(n_rows - first, int64(CHUNK)), int64(0)))


def batches(n_rounds: int, most: int, agree: Callable[[int], int] = int) -> Iterator[slice]:
    """Slices of at most `most` rounds, each sized by the time the caller spent on the last."""
    first, size = 0, 1
    while first < n_rounds:
        start = time.perf_counter()
        yield slice(first, min(first + size, n_rounds))
        growth = min(_BATCH_SECONDS / max(time.perf_counter() - start, 1e-9), _MAX_GROWTH)
        first, size = first + size, int(agree(min(max(int(size * growth), 1), most)))
