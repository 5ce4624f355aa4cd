"""Allocates the histogram grower's memory on a device, and lists the launches of a round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from ...backend import Device, Kernel, Launch
from ..collective import LOCAL, Communicator
from ..data.bins import N_BINS, Binned
from ..numeric.random import shuffled_orders
from ..tree.limits import Limits
from . import frontier, partition
from .allreduce import HistogramAllreduce
from .histograms import AHEAD, BUILD_HISTOGRAMS
from .layout import bytes_per_node, plan_layout
from .records import (
    Inputs,
    Job,
    Pair,
    ParentInfo,
    Progress,
    Rules,
    Scale,
    Split,
    Store,
    Waiting,
    Work,
)
from .splitting import SEARCH_CHILDREN

#: What a round is made of: launches, and Python between them where it cannot be avoided.
type Step = Launch | Callable[[], None]

_MAX_STORED_ROUNDS = 256
#: Longer growth asks the device, every few steps, whether it has finished.
_MAX_FIXED_STEPS, _MAX_FIXED_LEVELS, _STEPS_PER_LOOK = 256, 16, 8


@dataclass(frozen=True)
class Statistics:
    """What the histograms hold: sums of gradients or of class weights. See `records`."""

    n_outputs: int = 1
    #: If not 0, trees classify, by Gini or by entropy.
    n_classes: int = 0
    entropy: bool = False
    packed: bool = False
    count_bits: int = 32
    #: The weights in `Inputs.sizes` are the rows' own, not their hessians.
    weighs_apart: bool = False
    #: Whether the weights of leaves must be summed from `Inputs.sizes`, as rows differ in weight.
    weighted: bool = False
    max_value: float = np.inf


def run_steps(device: Device, steps: Sequence[Step], times: int = 1) -> None:
    """Run the steps in order, `times` over. Consecutive launches are replayed together."""
    groups = groupby(steps, lambda step: isinstance(step, Launch))
    runs: list[tuple[bool, list[Any]]] = [(key, list(each)) for key, each in groups]
    if len(runs) == 1 and runs[0][0]:
        device.replay(runs[0][1], times)
        return
    for _ in range(times):
        for are_launches, run in runs:
            if are_launches:
                device.replay(run)
            else:
                for function in run:
                    function()


def _drawing_orders(
    device: Device, table: Binned, n_drawn: int, comm: Communicator
) -> tuple[np.ndarray, int]:
    """The shuffled orders in which nodes draw features, and how many they draw.

    A node cannot draw again, so it draws its share of the columns that are not constant.
    """
    varies = np.ones(table.n_features, bool)
    if n_drawn < table.n_features:
        fitted = table.by_column[:, : table.n_fitted]
        low, high = np.full(table.n_features, N_BINS), np.zeros(table.n_features)
        if table.n_fitted:
            low, high = device.to_host(fitted.min(axis=1)), device.to_host(fitted.max(axis=1))
        varies = comm.allreduce_min(low) != comm.allreduce_max(high)
        varies |= not varies.any()
    shuffled = shuffled_orders(int(varies.sum()))
    orders = np.full((len(shuffled), table.n_features), -1, np.int32)
    orders[:, varies] = shuffled
    return orders, max(round(n_drawn * varies.mean()), 1)


class HistGrower:
    """Grows each round's trees on the device, and stores them until they are collected."""

    def __init__(
        self,
        device: Device,
        table: Binned,
        limits: Limits,
        statistics: Statistics,
        n_rounds: int,
        comm: Communicator = LOCAL,
        **inputs: Any,
    ) -> None:
        """`inputs` are the fields of `Inputs` that only the caller knows."""
        xp, self.device, self.comm = device.xp, device, comm
        self.options = {
            "by_class": statistics.n_classes > 0,
            "logarithmic": statistics.entropy,
            "packed": statistics.packed,
        }
        orders, n_drawn = _drawing_orders(device, table, limits.n_drawn_features, comm)
        free = np.zeros(table.n_features, np.int8)
        rules = Rules(
            feature_orders=device.to_device(orders),
            n_orders=len(orders),
            n_choices=int(orders.max()) + 1,
            n_drawn=n_drawn,
            max_depth=limits.max_depth,
            max_leaves=limits.max_leaves or 0,
            min_rows_split=limits.min_rows_split,
            min_rows_leaf=limits.min_rows_leaf,
            min_weight_fraction=limits.min_weight_fraction_leaf,
            min_gain=limits.min_impurity_decrease,
            ccp_alpha=limits.ccp_alpha,
            max_value=statistics.max_value,
            monotonic_cst=device.to_device(
                free if limits.monotonic_cst is None else limits.monotonic_cst
            ),
            has_sizes=limits.min_rows_leaf > 1 or limits.min_weight_fraction_leaf > 0,
            count_bits=statistics.count_bits,
            weighs_apart=statistics.weighs_apart,
        )
        n_outputs, n_sums = statistics.n_outputs, statistics.n_classes or int(statistics.weighted)
        n_planes = statistics.n_classes or 2 - statistics.packed
        self.layout = layout = plan_layout(device, table, rules, n_outputs, n_planes, n_sums, comm)
        round_bytes = n_outputs * layout.max_nodes * bytes_per_node(n_sums)
        fitting = min(device.batch_bytes(), 64 << 20) // round_bytes
        #: The most rounds that may run before `collect`.
        self.capacity = int(comm.allreduce_min(max(min(n_rounds, _MAX_STORED_ROUNDS, fitting), 1)))
        self.job = Job(
            table,
            rules,
            Inputs(
                gradient_pairs=xp.empty((n_outputs, 2, table.n_rows), np.int64),
                scales=device.empty_records(Scale, n_outputs),
                keys=xp.zeros(self.capacity, np.uint64),
                **inputs,
            ),
            layout,
            self._work(table.n_rows),
            self._store(self.capacity * n_outputs),
            xp.zeros(layout.wave_size, np.int32),
        )

    def _work(self, n_rows: int) -> Work:
        xp, records, layout = self.device.xp, self.device.empty_records, self.layout
        n_trees, n_nodes = layout.wave_size, layout.wave_size * layout.max_nodes
        n_live, zeros = 2 * n_trees * layout.n_live, self.device.aligned_zeros
        return Work(
            progress=records(Progress, n_trees),
            pairs=records(Pair, n_trees * layout.width),
            parent_infos=records(ParentInfo, n_nodes),
            slots=xp.empty(n_nodes, np.int32),
            subtree_gains=xp.empty(n_nodes, np.float64),
            queue=records(Waiting, n_trees * layout.max_queued),
            candidates=records(Split, 2 * n_trees * layout.width * layout.n_search_groups),
            items=xp.empty(2 * n_trees * n_rows + AHEAD, np.int32),
            spans=xp.empty(2 * n_nodes * layout.n_blocks, np.int64),
            histograms=zeros((n_trees * layout.n_kept + n_live, layout.n_cells), np.int64),
            partials=zeros((n_live * layout.n_copies, layout.n_cells), np.int64),
        )

    def _store(self, n_trees: int) -> Store:
        xp, shape = self.device.xp, (n_trees, self.layout.max_nodes)
        return Store(
            n_nodes=xp.empty(n_trees, np.int32),
            splits=self.device.empty_records(Split, shape[0] * shape[1]).reshape(*shape, -1),
            children=xp.empty(shape, np.int32),
            owners=xp.empty(shape, np.int32),
            values=xp.empty(shape, np.float64),
            n_rows=xp.empty(shape, np.int64),
            sums=xp.empty((*shape, self.layout.n_sums), np.int64),
        )

    def prepare(self, kernel: Kernel, n_tasks: int, *more: Any, **options: Any) -> Launch:
        """A launch of a kernel that takes the job and then `more`."""
        return self.device.prepare(kernel, n_tasks, self.job, *more, **self.options, **options)

    def round(self, scores: partition.Scores, update_leaves: Sequence[Launch] = ()) -> list[Step]:
        """List the steps that grow a tree per output and add it to `scores`.

        `update_leaves` may replace the leaves' values before they are added.
        """
        layout, rules = self.layout, self.job.rules
        n_trees, n_blocks = layout.wave_size, layout.wave_size * layout.n_blocks
        n_shares = n_blocks * layout.n_node_teams
        n_searches = n_trees * layout.n_search_groups * layout.n_pair_teams
        is_fused = layout.n_live < layout.width
        examine: list[Step] = [self.prepare(SEARCH_CHILDREN, n_searches, sums_too=is_fused)]
        if not is_fused:
            n_sums = n_trees * layout.n_bands * layout.n_groups
            examine.insert(0, self.prepare(BUILD_HISTOGRAMS, n_sums))
        split: list[Step] = [
            self.prepare(frontier.CHOOSE_SPLITS, n_trees),
            self.prepare(partition.PARTITION_ROWS, n_shares),
        ]
        n_steps = layout.max_nodes // 2
        is_bounded = rules.max_leaves and n_steps <= _MAX_FIXED_STEPS
        if not rules.max_leaves and layout.width >= (n_steps + 1) // 2:  # a step takes a level
            n_steps = min(n_steps, rules.max_depth)
            is_bounded = n_steps <= _MAX_FIXED_LEVELS
        wave: list[Step] = [
            self.prepare(frontier.INIT_ROOTS, n_trees),
            self.prepare(partition.INIT_ROWS, n_blocks),
        ]
        if self.comm.size > 1:
            allreduce = HistogramAllreduce(self.device, self.job, self.comm)
            wave.append(allreduce.count_roots)
            examine.insert(1, allreduce.add_histograms)
            split.append(allreduce.count_children)
        if is_bounded:
            wave += (examine + split) * max(n_steps, 1)
        else:
            wave.append(lambda: self._until_finished(examine + split))
        wave.append(self.prepare(frontier.CLOSE_TREES, n_trees))
        if layout.n_sums:
            wave.append(self.prepare(partition.SUM_LEAVES, n_shares))
        wave += [*update_leaves, self.prepare(partition.ADD_LEAVES, n_shares, scores)]
        return wave * layout.n_waves

    def _until_finished(self, step: list[Step]) -> None:
        while True:
            run_steps(self.device, step, _STEPS_PER_LOOK)
            if not self.device.records_to_host(Progress, self.job.work.progress)["n_pairs"].any():
                return

    def rewind(self, keys: np.ndarray) -> None:
        """Empty the store, for as many rounds as there are keys."""
        self.job.inputs.keys[: len(keys)] = self.device.to_device(keys)
        self.job.clock.fill(0)

    def collect(self, n_rounds: int) -> Store:
        """The first rounds' trees on the host, valid until the next `rewind`."""
        n_trees, store = n_rounds * self.layout.n_outputs, self.job.store
        n_nodes = self.device.to_host(store.n_nodes[:n_trees])
        used = slice(n_trees), slice(int(n_nodes.max()))
        if self.layout.n_sums:
            self.comm.allreduce_in_place(self.device, store.sums, used)
        return Store(n_nodes, *(self.device.to_host(array[used]) for array in store[1:]))
