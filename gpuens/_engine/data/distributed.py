"""Shares the work on a table's columns among workers that each hold some of its rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...backend.foreign import on_host
from ..collective import Communicator
from .columns import dense_floats

_COLUMN_BYTES = 1 << 26


def reduce_columns(
    comm: Communicator,
    X: Any,
    summarize: Callable[[np.ndarray], np.ndarray],
    combine: Callable[[list[np.ndarray], slice], Any],
) -> list[Any]:
    """Collective: summarize and combine each block of columns, and return all the results.

    Each worker summarizes its rows of a block, and one worker combines the summaries. All workers
    get every block's result, in order.
    """
    n_features, results = X.shape[1], []
    width = max(min(_COLUMN_BYTES // (8 * comm.n_rows), n_features // comm.size), 1)
    for first in range(0, n_features, width * comm.size):
        starts = range(first, first + width * comm.size, width)
        parts = [slice(min(x, n_features), min(x + width, n_features)) for x in starts]
        pieces = comm.all_to_all([summarize(dense_floats(on_host(X[:, part]))) for part in parts])
        own = parts[comm.rank]
        results += comm.allgather(combine(pieces, own) if own.start < own.stop else None)
    return [each for each in results if each is not None]
