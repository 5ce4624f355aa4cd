"""Finds nearest neighbours by brute force or by a k-d tree, a chunk of queries at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ...backend import Device
from ..cache import derived
from . import kd_tree
from .brute import BruteForce
from .distances import COSINE, MINKOWSKI
from .heaps import NO_ROW
from .kernels import TILE
from .space import Points, Views

#: Products of a query, a row and a feature that a CPU thread does in a fraction of a second.
_CHUNK_WORK = 4e9
_MAX_CHUNK_BYTES = 256 << 20
#: SciPy's tree has no cosine, and high powers underflow in it.
_BRUTE_ONLY = (COSINE, MINKOWSKI)

#: Such a query is left short of neighbours.
OVERFLOW = "X holds values so far from the training rows that distances overflow."


def _wants_tree(device: Device, points: Points, views: Views, n: int, k: int, method: str) -> bool:
    if (
        method == "brute"
        or not device.solo
        or points.metric.code in _BRUTE_ONLY
        or sparse.issparse(points.values)
    ):
        return False
    n_rows, n_features = (np.count_nonzero(each[0]) for each in views)
    is_built = _is_whole(views)  # a kept tree pays for itself over many calls
    return method != "auto" or kd_tree.pays(int(n_rows), int(n_features), n, k, is_built)


def _is_whole(views: Views) -> bool:
    return len(views.rows) == 1 and all((each == 1).all() for each in views)


def _index_of(points: Points, view: Views, leaf_size: int) -> kd_tree.Index:
    """A member's k-d tree. A lone model keeps it; members rebuild theirs, to hold no copies."""
    build = partial(kd_tree.Index, points, view, leaf_size)
    return derived(points, leaf_size, build) if _is_whole(view) else build()


def nearest(
    device: Device,
    points: Points,
    views: Views,
    X: Any,
    k: int,
    method: str,
    leaf_size: int,
    take: Callable[[slice, slice, np.ndarray, np.ndarray], None],
) -> None:
    """Call `take(members, queries, distances, rows)` until each member has met each row of X.

    The arrays have shape (n_members, n_queries, k), nearest first, and each row appears once. A
    member with fewer than k distinct rows fills up with `NO_ROW`. Members come in order.
    """
    n_features, n_members = points.values.shape[1], len(views.rows)
    shapes = views.rows.shape[1:], views.features.shape, X.shape[1:]
    if k < 1 or shapes != (points.values.shape[:1], (n_members, n_features), (n_features,)):
        raise ValueError("The points, the members' draws and X do not fit each other.")

    def chunks(n_at_once: int, most: float) -> Iterator[tuple[slice, np.ndarray]]:
        # Asked only now, when the points have taken their part of a GPU's memory.
        budget = min(device.n_workers * device.batch_bytes(), _MAX_CHUNK_BYTES)
        size = (
            max(int(min(budget // (24 * n_features + 48 * k * n_at_once), most)) // TILE, 1) * TILE
        )
        for first in range(0, X.shape[0], size):
            yield slice(first, first + size), points.queries(device, X[first : first + size])

    def deliver(members: slice, queries: slice, distances: np.ndarray, rows: np.ndarray) -> None:
        rows[np.isinf(distances)] = NO_ROW
        take(
            members,
            queries,
            points.metric.unreduced(distances) / points.scale,
            rows,
        )

    if not _wants_tree(device, points, views, X.shape[0], k, method):
        brute = BruteForce(device, points, views)
        work = np.count_nonzero(views.rows) * np.count_nonzero(views.features[0])
        most = _CHUNK_WORK * device.n_workers / work if device.solo else np.inf
        for own, queries in chunks(n_members, most):
            deliver(slice(0, n_members), own, *brute.search(queries, k))
        return
    for first in range(0, n_members, device.n_workers):
        group = [
            views.member(each) for each in range(first, min(first + device.n_workers, n_members))
        ]
        indexes = device.map(lambda _, view: _index_of(points, view, leaf_size), group)
        for member, (view, index) in enumerate(zip(group, indexes, strict=True), first):
            brute = BruteForce(device, points, view)
            for own, queries in chunks(1, np.inf):
                distances, rows = kd_tree.search(device, index, brute, queries, k)
                deliver(slice(member, member + 1), own, distances[None], rows[None])
