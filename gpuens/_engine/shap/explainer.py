"""Launches the SHAP kernel. Blocks of trees are added up in one order, on every device."""

from collections.abc import Iterator
from copy import copy
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import roots_legendre

from ...backend import Device
from ..data.columns import upload
from ..predict.prediction import extras_of
from ..tree.flat import Trees
from .kernel import COMPUTE_SHAP_VALUES, TILE, Edge, Model, Stretch, Work

_BLOCK_NODES = 1 << 12


@cache
def _gauss_rule(n_points: int) -> np.ndarray:
    """The points and weights of Gauss-Legendre quadrature, on the interval from 0 to 1."""
    points, weights = roots_legendre(n_points)
    return np.stack([points + 1, weights]) / 2


def _tiled(device: Device, values: np.ndarray) -> Any:
    """SHAP values on the device; shape (n_tiles, n_features, n_outputs, TILE)."""
    padded = np.pad(values, [(0, -len(values) % TILE), (0, 0), (0, 0)])
    return device.to_device(padded.reshape(-1, TILE, *values.shape[1:]).transpose(0, 2, 3, 1))


class _Blocks:
    """Consecutive blocks of trees, as `Model` reads them. `bounds` are numbers of trees."""

    def __init__(
        self,
        trees: Trees,
        depths: np.ndarray,
        leaves: sparse.csr_array,
        bounds: np.ndarray,
        rules: np.ndarray,
    ) -> None:
        self._trees, self._leaves, self._bounds, self._rules = trees, leaves, bounds, rules
        self._depths, starts = depths, trees.starts[bounds].astype(np.int64)
        entries = leaves.indptr.astype(np.int64), leaves.indices.astype(np.int32), leaves.data
        self.arrays = trees.nodes, extras_of(trees), depths, trees.weight, *entries, *rules, starts
        self.n_bytes, self.sizes = sum(each.nbytes for each in self.arrays), np.diff(starts)

    def halves(self) -> Iterator["_Blocks"]:
        middle, trees = len(self.sizes) // 2, self._trees
        for bounds in (self._bounds[: middle + 1], self._bounds[middle:]):
            first, last = bounds[0], bounds[-1]
            nodes = slice(trees.starts[first], trees.starts[last])
            depths, leaves = self._depths[nodes], self._leaves[nodes]
            yield _Blocks(trees.part(first, last), depths, leaves, bounds - first, self._rules)


class Explainer:
    """SHAP values of the sum of `trees` with the values `leaves`.

    It keeps the arrays of `trees` but not the object, under which it may therefore be cached.
    """

    def __init__(self, trees: Trees, leaves: sparse.csr_array) -> None:
        self.n_outputs, self.has_subsets = leaves.shape[1], trees.has_subsets
        depths = trees.depths().astype(np.int32)
        self.n_levels = int(depths.max()) + 1
        self.width = min(self.n_levels, trees.n_features + 1)
        rules = np.hstack([_gauss_rule(n + 1) for n in range(self.width // 2 + 1)])
        # A block of trees must repay the clearing and adding of its contributions.
        size = max(_BLOCK_NODES, trees.n_features * self.n_outputs)
        bounds = np.union1d(np.unique_all(trees.starts // size).indices, len(trees))
        self._blocks = _Blocks(copy(trees), depths, leaves, bounds, rules)

    def values(self, device: Device, X: Any) -> np.ndarray:
        """The SHAP values of X; shape (n_rows, n_features, n_outputs)."""
        result = np.zeros((*X.shape, self.n_outputs))
        self._add(device, self._blocks, X, result)
        return result

    def _add(self, device: Device, blocks: _Blocks, X: Any, result: np.ndarray) -> None:
        """Add the blocks' contributions to `result`, in parts if a GPU cannot hold them all."""
        if len(blocks.sizes) > 1 and not device.can_hold(blocks, blocks.n_bytes):
            for half in blocks.halves():
                self._add(device, half, X, result)
            return
        model = Model._make([*device.resident(blocks, blocks.arrays), self.n_outputs])
        task_bytes = 8 * TILE * (X.shape[1] * (3 * self.n_outputs + 1) + self.width)
        task_bytes += self.n_levels * (4 * self.width + TILE + 24)
        most_tasks = device.n_workers * max(device.batch_bytes() // task_bytes, 1)
        for first in range(0, len(result), most_tasks * TILE):
            rows = slice(first, first + most_tasks * TILE)
            earlier = None if blocks is self._blocks else result[rows]
            result[rows] = self._explain(
                device, model, blocks.sizes, upload(device, X[rows]), earlier, most_tasks
            )

    def _explain(
        self,
        device: Device,
        model: Model,
        block_sizes: np.ndarray,
        X: Any,
        earlier: np.ndarray | None,
        most_tasks: int,
    ) -> np.ndarray:
        xp, (n_rows, n_features), n_blocks = device.xp, X.shape, len(block_sizes)
        n_tiles = -(-n_rows // TILE)
        wanted = device.tuning.enough_tasks * device.n_workers
        at_once = min(max(min(wanted, most_tasks) // n_tiles, 1), n_blocks)
        n_tasks, shape = at_once * n_tiles, (n_tiles, n_features, self.n_outputs, TILE)
        work = Work(
            X=X,
            n_rows=n_rows,
            n_features=n_features,
            n_tiles=n_tiles,
            n_levels=self.n_levels,
            path=device.empty_records(Edge, n_tasks * self.n_levels),
            lasts=xp.empty((n_tasks, self.n_levels, self.width), np.int32),
            width=self.width,
            follows=xp.zeros((n_tasks, self.n_levels, TILE), np.uint8),
            products=device.aligned_zeros((n_tasks, self.width, TILE), np.float64),
            contributions=device.aligned_zeros((at_once, *shape), np.float64),
        )
        totals = xp.zeros(shape, np.float64) if earlier is None else _tiled(device, earlier)
        # Too few tasks to fill the device are no faster for it.
        node_steps = (
            TILE
            * (self.width**2 + self.n_outputs * self.width)
            * max(n_tasks, device.tuning.enough_tasks)
        )
        per_launch = max(device.tuning.launch_steps // node_steps, 1)
        options = {"value": X.dtype.type, "has_subsets": self.has_subsets}
        for first in range(0, n_blocks, at_once):
            n_now, some = (
                min(at_once, n_blocks - first),
                model._replace(tree_blocks=model.tree_blocks[first:]),
            )
            for node in range(0, block_sizes[first : first + n_now].max(), per_launch):
                stretch = Stretch(node, per_launch)
                device.launch(COMPUTE_SHAP_VALUES, n_now * n_tiles, some, work, stretch, **options)
                device.wait()
            for tree_block in range(n_now):
                totals += work.contributions[tree_block]
            work.contributions.fill(0)
        by_row = totals.transpose(0, 3, 1, 2).reshape(-1, n_features, self.n_outputs)
        return device.to_host(by_row[:n_rows])
