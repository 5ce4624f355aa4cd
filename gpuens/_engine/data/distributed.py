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
    """Collective: every member gets the digests of all columns, a few columns to a digest.

    One member makes each, from what all `summarize` of those columns of their X.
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
