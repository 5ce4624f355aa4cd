"""Launches the brute-force search, for all members of an ensemble at once."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ...backend import Device
from ..data.columns import dense_floats
from .distances import MINKOWSKI
from .kernels import GROUP, MERGE_STRIPES, SEARCH_POINTS, TILE, Count, Pass, Queries, Space
from .space import Points, Views, empty_heaps, rows_near_one, space_on

_MIN_STRIPE_ROWS = 256
#: Products of a query, a row and a feature, below which a second thread is not worth waking.
_MIN_TASK_WORK = 4_000_000
#: For two logarithms and two exponentials.
_MINKOWSKI_STEPS = 100
#: An entry in a member's list of rows.
_LISTED_ROW_BYTES = 4


class BruteForce:
    """Finds each member's nearest points by measuring every distance."""

    def __init__(self, device: Device, points: Points, views: Views) -> None:
        self.device, self.points, self.views, self.metric = device, points, views, points.metric
        self.whole = None
        list_bytes = _LISTED_ROW_BYTES * int(np.count_nonzero(views.rows))
        if (
            not sparse.issparse(points.values)
            and device.can_hold(points, points.values.nbytes + list_bytes)
            and device.can_hold(self, list_bytes)  # the points may be there already
        ):
            (values,) = device.resident(points, [points.values])
            self.whole = space_on(device, values, 0, views, self.metric)

    def _spaces(self) -> Iterator[Space]:
        """Points that are sparse, or too many for a GPU, come a dense slab at a time."""
        if self.whole is not None:
            yield self.whole
            return
        device, (n_rows, n_features) = self.device, self.points.values.shape
        row_bytes = 8 * n_features + _LISTED_ROW_BYTES * len(self.views.rows)
        size = max(min(device.batch_bytes(), 256 << 20) // row_bytes, 1)
        for first in range(0, n_rows, size):
            values = dense_floats(self.points.values[first : first + size])
            values = rows_near_one(np, values) if self.metric.is_cosine else values
            yield space_on(device, device.to_device(values), first, self.views, self.metric)

    def _tiles(self, queries: Any) -> Any:
        xp, (n, n_features) = self.device.xp, queries.shape
        padded = xp.zeros((-(-n // TILE) * TILE, n_features), np.float64)
        padded[:n] = queries
        tiles = self.device.aligned_zeros((len(padded) // TILE, n_features, TILE), np.float64)
        tiles[...] = padded.reshape(-1, TILE, n_features).transpose(0, 2, 1)
        return tiles

    def _n_passes(self, n_rows: int, n_tasks: int, n_stripes: int, k: int) -> int:
        """How many launches keep each one short. `n_rows` is summed over the members.

        Too few tasks to fill the device are no faster for it.
        """
        tuning, n_features = self.device.tuning, int(self.views.features[0].sum())
        per_feature = _MINKOWSKI_STEPS if self.metric.code == MINKOWSKI else 1
        task_rows = n_rows // (len(self.views.rows) * n_stripes) + 1
        task_steps = task_rows * TILE * (n_features * per_feature + 8 * k.bit_length())
        steps = task_steps * max(n_tasks, tuning.enough_tasks)
        return min(-(-steps // tuning.launch_steps), task_rows)

    def search(self, queries: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Reduced distances and rows; shapes (n_members, n_queries, k)."""
        device, n_members, n = self.device, len(self.views.rows), len(queries)
        n_rows, n_features = self.points.values.shape
        n_tasks = n_members * -(-n // TILE)
        # Few queries are spread over stripes of the rows.
        wanted = min(device.n_workers, TILE * n_rows * n_features // _MIN_TASK_WORK)
        wanted = wanted if device.solo else device.tuning.enough_tasks
        n_stripes = min(-(-wanted // n_tasks), n_rows // max(_MIN_STRIPE_ROWS, 8 * k))
        n_stripes = max(min(n_stripes, device.batch_bytes() // (24 * n_members * n * k)), 1)
        tiles = Queries(self._tiles(queries), n, n_stripes)
        heaps = empty_heaps(device, n_members, n, n_stripes, k)
        options = {"metric": self.metric.code, "value": self.points.values.dtype.type}
        for space in self._spaces():
            n_passes = self._n_passes(len(space.rows), n_tasks * n_stripes, n_stripes, k)
            for number in range(n_passes):
                part = Pass(number, n_passes)
                device.launch(
                    SEARCH_POINTS, n_tasks * n_stripes, space, tiles, heaps, part, **options
                )
                device.wait()
            del space  # or a GPU would hold two slabs at once
        device.launch(MERGE_STRIPES, -(-n_members * n // GROUP), tiles, heaps, Count(n_members * n))
        return device.to_host(heaps.distances[:, :, 0]), device.to_host(heaps.rows[:, :, 0])
