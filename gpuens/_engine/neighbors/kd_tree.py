"""The search by SciPy's k-d tree, on the CPU, held to the result of brute force.

The tree only proposes candidates. They are measured as brute force would, and a query is final
once its last neighbour is clearly nearer than anything that the tree left out.
"""

import numpy as np
from scipy.spatial import KDTree

from ...backend import Device
from .brute import BruteForce
from .kernels import CHECK_CANDIDATES, GROUP, Candidates, Queries
from .space import Points, Views, empty_heaps

_ROUNDING = 1e-9
#: Each try asks for this many times as many candidates, for the queries that ties left open.
_WIDENING, _MAX_TRIES = 4, 4


def pays(n_rows: int, n_features: int, n_queries: int, k: int, is_built: bool) -> bool:
    """Whether a k-d tree beats brute force.

    It goes by rough costs in nanoseconds, for points that fill all their dimensions.
    """
    brute = max(n_queries, 32) * n_rows * (0.035 * n_features + 0.08)
    build = 0 if is_built else 14 * n_rows * np.log2(n_rows + 1)
    query = 450 * 1.65 ** min(n_features, 40) * (k / 5) ** 0.6 + 100 * k
    return build + n_queries * query + 100_000 < brute


class Index:
    """A k-d tree of one member's distinct rows. A feature drawn twice is stretched instead."""

    def __init__(self, points: Points, view: Views, leaf_size: int) -> None:
        self.rows = np.flatnonzero(view.rows[0]).astype(np.int32)
        self.features = np.flatnonzero(view.features[0])
        self.stretch = view.features[0, self.features] ** (1 / points.power)
        self.origin = points.values[self.rows[0], self.features].astype(np.float64)
        own = self.place(points.values[self.rows])
        self.reach = np.abs(own).max() if (self.stretch != 1).any() else 0.0
        self.tree = KDTree(own, leaf_size, balanced_tree=False, compact_nodes=False)

    def place(self, values: np.ndarray) -> np.ndarray:
        """Rows in the tree's coordinates. Stretching starts from a point, so as to round less."""
        own = values[:, self.features]
        return (own - self.origin) * self.stretch if (self.stretch != 1).any() else own


def search(
    device: Device, index: Index, brute: BruteForce, queries: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `brute.search`, for its only member; shapes (n_queries, k)."""
    metric, placed = brute.metric, index.place(queries)
    distances, rows, _ = empty_heaps(device, len(queries), k)
    waiting, n_candidates = np.arange(len(queries)), k + 1
    options = {"metric": metric.code, "value": brute.points.values.dtype.type}
    for _ in range(_MAX_TRIES):
        if not len(waiting) or n_candidates > len(index.rows) or not np.isfinite(placed).all():
            break
        far, places = index.tree.query(
            placed[waiting], n_candidates, p=metric.power, workers=device.n_workers
        )
        candidates = Candidates(index.rows.take(places, mode="clip"), n_candidates, 0)
        heaps, own = (
            empty_heaps(device, len(waiting), k),
            Queries(queries[waiting], len(waiting), 1),
        )
        n_tasks = -(-len(waiting) // GROUP)
        device.launch(CHECK_CANDIDATES, n_tasks, brute.whole, own, heaps, candidates, **options)
        distances[waiting], rows[waiting] = heaps.distances, heaps.rows
        bound = far[:, -1] * (1 - _ROUNDING) - index.reach * _ROUNDING**1.5
        is_final = (metric.unreduced(heaps.distances[:, -1]) < bound) & np.isfinite(bound)
        waiting, n_candidates = waiting[~is_final], _WIDENING * n_candidates
    if len(waiting):
        (distances[waiting],), (rows[waiting],) = brute.search(queries[waiting], k)
    return distances, rows
