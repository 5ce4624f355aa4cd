"""Directs the brute-force search: all members in one launch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ...backend import Device
from ..columns import dense_floats
from .kernels import GROUP, MERGE_STRIPES, SEARCH_POINTS, TILE, Count, Queries, Space
from .space import Points, Views, empty_heaps, rows_near_one, space_on

_MIN_STRIPE_ROWS = 256
#: Products of a query, a row and a feature, below which a second thread is not worth waking.
_MIN_TASK_WORK = 4_000_000


class BruteForce:
    def __init__(self, device: Device, points: Points, views: Views) -> None:
        self.device, self.points, self.views, self.metric = device, points, views, points.metric
        self.whole = None
        if not sparse.issparse(points.values):
            (values,) = device.resident(points, [points.values])
            self.whole = space_on(device, values, 0, views, self.metric)

    def _spaces(self) -> Iterator[Space]:
        """Sparse points are made dense a slab at a time."""
        if self.whole is not None:
            yield self.whole
            return
        device, (n_rows, n_features) = self.device, self.points.values.shape
        size = max(min(device.batch_bytes(), 256 << 20) // (8 * n_features), 1)
        for first in range(0, n_rows, size):
            values = device.to_device(dense_floats(self.points.values[first : first + size]))
            values = rows_near_one(device.xp, values) if self.metric.is_cosine else values
            yield space_on(device, values, first, self.views, self.metric)

    def _tiles(self, queries: Any) -> Any:
        xp, (n, n_features) = self.device.xp, queries.shape
        padded = xp.zeros((-(-n // TILE) * TILE, n_features), np.float64)
        padded[:n] = queries
        tiles = self.device.aligned_zeros((len(padded) // TILE, n_features, TILE), np.float64)
        tiles[...] = padded.reshape(-1, TILE, n_features).transpose(0, 2, 1)
        return tiles

    def search(self, queries: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Reduced distances and rows; shapes (n_members, n_queries, k)."""
        device, n_members, n = self.device, len(self.views.rows), len(queries)
        n_rows, n_features = self.points.values.shape
        n_tasks = n_members * -(-n // TILE)
        # Few queries are spread over stripes of the rows.
        wanted = min(device.n_workers, TILE * n_rows * n_features // _MIN_TASK_WORK)
        wanted = wanted if device.solo else device.tuning.enough_tasks
        n_stripes = max(min(-(-wanted // n_tasks), n_rows // max(_MIN_STRIPE_ROWS, 8 * k)), 1)
        tiles = Queries(self._tiles(queries), n, n_stripes)
        heaps = empty_heaps(device, n_members, n, n_stripes, k)
        options = {"metric": self.metric.code, "value": self.points.values.dtype.type}
        for space in self._spaces():
            device.launch(SEARCH_POINTS, n_tasks * n_stripes, space, tiles, heaps, **options)
        device.launch(MERGE_STRIPES, -(-n_members * n // GROUP), tiles, heaps, Count(n_members * n))
        return device.to_host(heaps.distances[:, :, 0]), device.to_host(heaps.rows[:, :, 0])
