"""Grows any number of trees, in waves that fit the device's memory."""

import threading
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ...backend import Device
from ..collective import own_rows
from ..tree.flat import Trees, TreesBuilder, concatenate
from ..tree.limits import Limits
from ..tree.pruning import keep_best_first, prune_by_cost
from .grower import Grower
from .task import Task

#: Several waves per worker even out their loads.
_WAVES_PER_WORKER = 8
#: A smaller wave would spend much of its time in Python, where threads take turns.
_MIN_WAVE_ITEMS = 50_000


def grow_forest(
    device: Device, task: Task, seeds: np.ndarray, report: Callable[[int], None] | None = None
) -> Trees:
    """Grow one tree per seed. `report` is told the number of trees in each finished wave.

    A worker of a cluster grows only its share. If trees are too few for that, it repeats the last.
    """
    comm = own_rows(task.X)[1]
    share = np.array_split(seeds, comm.size)[comm.rank]
    seeds = share if len(share) else seeds[-1:]
    grower = Grower(device, task)
    wave_size = min(len(seeds), device.batch_bytes() // grower.bytes_per_tree(device))
    if device.n_workers > 1:
        n_each = -(-len(seeds) // device.n_workers)
        worthwhile = min(_MIN_WAVE_ITEMS // grower.items_per_tree, n_each)
        wave_size = min(wave_size, max(n_each // _WAVES_PER_WORKER, worthwhile))
    n_waves = -(-len(seeds) // max(wave_size, 1))
    if n_waves > 1:
        n_waves = min(n_waves + -n_waves % device.n_workers, len(seeds))
    waves = np.array_split(seeds, n_waves)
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

    The floor decides how a pruned leaf's sums are rounded. So that no tree depends on its wave,
    the floor comes from a shallow pilot tree with a fixed seed.
    """

    def __init__(self, grow: Callable[..., Trees], limits: Limits, max_leaves: int) -> None:
        self.grow, self.max_leaves = grow, max_leaves
        self.max_depth = min(limits.max_depth, max_leaves - 1)
        lowest = limits.min_impurity_decrease
        shallow = min(self.max_depth, max_leaves.bit_length() + 1)
        pilot = self._grow(np.zeros(1, np.int64), shallow, lowest)
        self.floors = [lowest]
        if pilot.n_leaves()[0] == max_leaves:
            weakest = float(pilot.impurity[pilot.links >= 0].min())
            self.floors[:0] = [floor for floor in (weakest / 2, weakest / 32) if floor > lowest]

    def __call__(self, seeds: np.ndarray, attempt: int = 0) -> Trees:
        trees = self._grow(seeds, self.max_depth, self.floors[attempt])
        short = np.flatnonzero(trees.n_leaves() < self.max_leaves)
        if len(short) == 0 or attempt == len(self.floors) - 1:
            return trees
        regrown = self(seeds[short], attempt + 1)
        better = {index: regrown.tree(place) for place, index in enumerate(short.tolist())}
        return concatenate([better.get(index) or trees.tree(index) for index in range(len(trees))])

    def _grow(self, seeds: np.ndarray, max_depth: int, floor: float) -> Trees:
        trees = self.grow(seeds, max_depth=max_depth, min_gain=floor)
        return keep_best_first(trees, self.max_leaves)
