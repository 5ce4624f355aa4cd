"""Grows any number of trees, in waves that fit the device's memory."""

import threading
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...backend import Device
from ..pruning import keep_best_first, prune_by_cost
from ..trees import Trees, TreesBuilder, is_leaf
from .grower import Grower
from .task import Limits, Task

#: Several waves per worker even out their loads.
_WAVES_PER_WORKER = 8


def grow_forest(
    device: Device, task: Task, seeds: np.ndarray, report: Callable[[int], None] | None = None
) -> Trees:
    """One tree per seed. `report` is told the number of trees in each finished wave."""
    grower = Grower(device, task)
    wave_size = min(len(seeds), device.batch_bytes() // grower.bytes_per_tree(device))
    if device.n_workers > 1:
        wave_size = min(wave_size, len(seeds) // (_WAVES_PER_WORKER * device.n_workers))
    waves = np.array_split(seeds, -(-len(seeds) // max(wave_size, 1)))
    builder, early, n_joined, joining = TreesBuilder(len(seeds)), {}, 0, threading.Lock()

    def join(index: int, wave: Trees) -> None:
        nonlocal n_joined
        with joining:
            early[index] = wave
            while len(waves) > 1 and n_joined in early:
                builder.append(early.pop(n_joined))
                n_joined += 1

    def grow_waves(worker: Device, queue: Iterator[int]) -> None:
        grow: Callable[..., Trees]
        grow = partial(grower.grow, worker, grower.workspace(worker, len(waves[0])))
        if task.limits.max_leaves is not None:
            grow = _BestFirst(grow, task.limits, task.limits.max_leaves)
        for index in queue:
            join(index, prune_by_cost(grow(waves[index]), task.limits.ccp_alpha))
            if report is not None:
                report(len(waves[index]))

    device.share(range(len(waves)), grow_waves)
    return builder.finish() if len(waves) > 1 else early[0]


class _BestFirst:
    """The trees that best-first growth would give, from growth in any order.

    A split depends only on its node, so a best-first tree is a pruned full tree. To avoid growing
    the full one, splits below a floor of gain are left out. That is exact whenever enough leaves
    still come out, since best-first growth would have made all of them before any split below.
    """

    def __init__(self, grow: Callable[..., Trees], limits: Limits, max_leaves: int) -> None:
        self.grow, self.max_leaves = grow, max_leaves
        self.max_depth = min(limits.max_depth, max_leaves - 1)
        self.lowest_floor = limits.min_impurity_decrease
        self.floor: float | None = None

    def __call__(self, seeds: np.ndarray) -> Trees:
        if self.floor is None:
            shallow = min(self.max_depth, self.max_leaves.bit_length() + 1)
            self.floor = self._weakest_gain(self._grow(seeds, shallow, self.lowest_floor))
        floor = max(self.floor, self.lowest_floor)
        trees = self._grow(seeds, self.max_depth, floor)
        if floor > self.lowest_floor and trees.n_leaves().min() < self.max_leaves:
            trees = self._grow(seeds, self.max_depth, self.lowest_floor)
        self.floor = self._weakest_gain(trees) / 2
        return trees

    def _grow(self, seeds: np.ndarray, max_depth: int, floor: float) -> Trees:
        trees = self.grow(seeds, max_depth=max_depth, min_gain=floor)
        return keep_best_first(trees, self.max_leaves)

    def _weakest_gain(self, trees: Trees) -> float:
        if trees.n_leaves().min() < self.max_leaves:
            return 0.0
        return float(trees.impurity[~np.asarray(is_leaf(trees.links))].min())
