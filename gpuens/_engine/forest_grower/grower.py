"""Puts a forest's task on a device, and launches the kernels that grow a wave of trees."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...backend import Device
from ...backend.dialect import record_dtype
from ..data import ranks
from ..data.sampling import draw_counts
from ..numeric.random import shuffled_orders, tree_keys
from ..tree.flat import SUBSET_WORDS, Trees
from . import kernels
from .cuts import FEW_ROWS
from .flatten import flatten
from .kernels import Batch, Job, Level, RootInputs
from .records import Channel, GrownNode, Region, Rules, Stats, Targets, Workspace
from .splitting import Split
from .task import Task

_PATHS = 2
#: Below this many visits of a row per level, threads cost a lone tree more than they bring.
_MIN_SHARED_VISITS = 1_000_000
#: Ctrl-C waits for the running task, so a subtree visits at most this many rows per level.
_MAX_TASK_VISITS = 8_000_000
_SUBTREES_PER_THREAD = 8


def _split_weights(weights: np.ndarray) -> tuple[np.ndarray, Any, float]:
    """Weights as counts, real factors (None if the faster counts suffice) and a common scale."""
    live = weights > 0
    if np.ptp(weights[live]) == 0:
        return live.astype(np.int32), None, float(weights.max())
    if weights.max() < 2**31 and weights.sum() < 2**31 and np.all(weights == np.floor(weights)):
        return weights.astype(np.int32), None, 1.0
    scale = float(np.ldexp(0.5, np.frexp(weights.max())[1]))
    return live.astype(np.int32), np.maximum(weights / scale, 2.0**-900) * live, scale


def _ordered_rows(device: Device, task: Task) -> tuple[Any, Any]:
    """On the device: the rows of positive weight, class by class if there are classes; their y."""
    xp, by_class = device.xp, task.y.ndim == 1
    y = device.to_device(task.y, np.min_scalar_type(task.n_outputs) if by_class else np.float64)
    rows = xp.arange(len(y), dtype=np.int32)
    if task.weights is not None:
        rows = device.to_device(np.flatnonzero(task.weights), np.int32)
        y = xp.take(y, rows, axis=0)
    if not by_class:
        return rows, y + 0.0  # -0.0 becomes 0.0
    order = xp.argsort(y, kind="stable")
    return rows[order], y[order].astype(np.int32)


class Grower:
    """Grows waves of trees from one ranked table. Several threads may call `grow` at once."""

    def __init__(self, device: Device, task: Task) -> None:
        self.task = task
        n_given, n_features = task.X.shape
        xp, by_class = device.xp, task.y.ndim == 1
        rows, y = _ordered_rows(device, task)
        self.rows = rows
        self.table = ranks.encode(device, task.X, rows, task.categorical)

        factors, weight_scale, total_weight = None, 1.0, float(n_given)
        if task.bootstrap is None:
            self.urn, self.items_per_tree = None, len(rows) + 1
            if task.weights is None:
                self.counts = xp.ones(n_given, np.int32)
            else:
                counts, factors, weight_scale = _split_weights(task.weights)
                self.counts = device.to_device(counts)
                total_weight = float(
                    (counts if factors is None else factors)[device.to_host(rows)].sum()
                )
        else:
            self.urn, self.counts = task.bootstrap.urn(device), None
            total_weight = task.bootstrap.n_draws
            self.items_per_tree = min(len(rows), task.bootstrap.n_draws) + 1

        weighted, class_ends = factors is not None or task.reweigh is not None, None
        if by_class:
            classes = xp.arange(task.n_outputs, dtype=np.int32)
            class_ends = xp.searchsorted(y, classes, side="right").astype(np.int32)
        self.targets = Targets(
            labels=y if by_class else None,
            class_ends=class_ends,
            values=None if by_class else y,
            n_outputs=task.n_outputs,
            weights=None if factors is None else device.to_device(factors)[rows],
            weights_per_tree=0,
            weighted=weighted,
        )
        n_choices = len(next(iter(task.features.values()))) if task.features else n_features
        limits, orders = task.limits, shuffled_orders(n_choices)
        per_bit = 1 / np.log(2) if task.criterion == "entropy" else 1.0
        self.rules = Rules(
            subspaces=None,
            has_subspaces=False,
            n_choices=n_choices,
            feature_orders=device.to_device(orders),
            n_orders=len(orders),
            n_drawn=limits.n_drawn_features,
            max_depth=limits.max_depth,
            min_rows_split=limits.min_rows_split,
            min_rows_leaf=limits.min_rows_leaf,
            refine_from=task.refine_from,
            doubts_categories=task.doubts_categories,
            min_weight_leaf=limits.min_weight_fraction_leaf * total_weight,
            min_gain=limits.min_impurity_decrease,
            impurity_scale=per_bit / (total_weight * task.n_targets),
            weight_scale=weight_scale,
            monotonic_cst=None
            if limits.monotonic_cst is None
            else device.to_device(limits.monotonic_cst),
            monotonic=limits.monotonic_cst is not None,
            positive=task.criterion == "poisson",
        )
        logarithmic = task.criterion in ("entropy", "poisson")
        self.options: dict[str, Any] = {
            "by_class": by_class,
            "logarithmic": logarithmic,
            "random_cuts": task.random_cuts,
            "categorical": bool(task.categorical.any()),
            "summand": np.int32 if by_class and not (weighted or logarithmic) else np.int64,
        }
        self.targets_per_item = 0 if by_class else task.n_outputs
        # A leaf lists at most one class per row, or both classes if a bound moves it.
        n_listed = 1 + self.rules.monotonic if by_class else task.n_outputs * (task.n_outputs > 1)
        self.leaf_words_per_item = 2 * n_listed
        self.extras_per_item = 2 * n_listed + SUBSET_WORDS * self.options["categorical"]

    def bytes_per_tree(self, device: Device) -> int:
        """A bound on one tree's memory: its workspace, bootstrap and finished nodes."""
        words = 3 + self.targets_per_item + 2 * self.extras_per_item
        per_slot = 2 * record_dtype(GrownNode).itemsize + 4
        per_item = 8 * words + 2 * per_slot + 4 * self._n_teams(device)
        return self.items_per_tree * per_item + 12 * self.task.X.shape[0]

    def workspace(self, device: Device, n_trees: int) -> Workspace:
        """Allocate the memory for a wave of `n_trees`."""
        xp, summand_type = device.xp, self.options["summand"]
        capacity = n_trees * self.items_per_tree
        keys_per_item = 2 * self._n_teams(device)
        return Workspace(
            items=xp.empty(2 * capacity, np.int64),
            keys=xp.empty(capacity * keys_per_item, np.uint16),
            weights=xp.empty(capacity, summand_type),
            weighted_targets=xp.empty(capacity * self.targets_per_item, summand_type),
            ones=xp.ones(self.items_per_tree, summand_type)
            if self.rules.min_rows_leaf > 1
            else None,
            slots=device.empty_records(GrownNode, 2 * capacity),
            marks=xp.empty(2 * capacity, np.int32),
            extras=xp.empty(capacity * self.extras_per_item, np.int64),
            capacity=capacity,
            keys_per_item=keys_per_item,
            targets_per_item=self.targets_per_item,
            leaf_words_per_item=self.leaf_words_per_item,
            channels_per_node=self.task.n_outputs,
        )

    def grow(self, device: Device, work: Workspace, seeds: np.ndarray, **changes: Any) -> Trees:
        """Grow one wave, a tree per seed, under the task's `Rules` with `changes`."""
        if self.task.features:
            # A pilot tree has a seed of its own, and any tree's features.
            first = next(iter(self.task.features.values()))
            subspaces = np.array(
                [self.task.features.get(seed, first) for seed in seeds.tolist()], np.int32
            )
            changes |= {"subspaces": device.to_device(subspaces), "has_subspaces": True}
        job = Job(self.table, self.targets, self.rules._replace(**changes), work)
        counts, counts_per_tree = self.counts, 0
        if self.urn is not None:
            counts, counts_per_tree = draw_counts(device, self.urn, seeds), self.urn.n_rows
        if self.task.reweigh is not None:
            rows = device.to_host(self.rows)
            factors = [self.task.reweigh(each)[rows] for each in device.to_host(counts)]
            weights = device.to_device(np.stack(factors))
            targets = job.targets._replace(weights=weights, weights_per_tree=len(self.rows))
            job = job._replace(targets=targets)
        roots = device.empty_records(Region, len(seeds))
        paths = device.to_device(tree_keys(seeds, _PATHS))
        inputs = RootInputs(counts, counts_per_tree, self.rows, paths, self.items_per_tree, roots)
        device.launch(kernels.INIT_TREES, len(seeds), job, inputs, **self.options)

        parts = self._grow_in_parts(device, job, roots)
        trees = flatten(device, self.table, work, parts, len(seeds))
        return replace(
            trees, n_outputs=self.task.n_outputs, has_subsets=self.options["categorical"]
        )

    def _grow_in_parts(self, device: Device, job: Job, roots: Any) -> Iterator[Any]:
        """Launch the growth of some trees, and yield their roots; and so on."""
        limit, parts = self._subtree_rows(device), [(roots, roots)]
        if self.items_per_tree > limit:
            small = self._grow_large_nodes(device, job, roots, limit)
            worthwhile = max(len(small) // device.tuning.enough_tasks, 1)
            n_parts = min(device.tuning.download_parts, len(roots), worthwhile)
            tree, parts = small["tree"], []
            for first, last in pairwise(np.arange(n_parts + 1) * len(roots) // n_parts):
                is_own = (first <= tree) & (tree < last)
                parts.append((roots[first:last], _largest_first(device, small, is_own)))
        for own_roots, subtrees in parts:
            batch = self._batch(device, subtrees)
            device.launch(kernels.GROW_SUBTREES, len(subtrees), job, batch, **self.options)
            yield own_roots

    def _subtree_rows(self, device: Device) -> int:
        """The most rows of a node whose whole subtree one team grows."""
        limit = min(device.tuning.subtree_rows, _MAX_TASK_VISITS // self.rules.n_drawn)
        visits = self.items_per_tree * self.rules.n_drawn
        if device.n_workers > 1 and visits >= _MIN_SHARED_VISITS:
            limit = min(limit, self.items_per_tree // (_SUBTREES_PER_THREAD * device.n_workers))
        return max(limit, FEW_ROWS)

    def _n_teams(self, device: Device) -> int:
        """The number of teams that divide the features of a large node."""
        if self.items_per_tree <= self._subtree_rows(device):
            return 1
        return min(device.tuning.teams_per_node, self.rules.n_drawn)

    def _batch(self, device: Device, regions: Any) -> Batch:
        return Batch(regions, device.empty_records(Channel, len(regions) * self.task.n_outputs))

    def _grow_large_nodes(self, device: Device, job: Job, roots: Any, limit: int) -> np.ndarray:
        """Split level by level, with one wait each; return the regions that are left."""
        frontier, small = device.records_to_host(Region, roots), []
        n_teams = job.work.keys_per_item // 2
        while True:
            is_large = frontier["n"] > limit
            small.append(_take(frontier, np.flatnonzero(~is_large & (frontier["n"] > 0))))
            n_nodes = int(is_large.sum())
            if n_nodes == 0:
                return np.concatenate(small).reshape(-1).view(frontier.dtype)
            batch = self._batch(device, _largest_first(device, frontier, is_large))
            level = Level(
                device.empty_records(Stats, n_nodes),
                device.empty_records(Split, n_nodes * n_teams),
                device.empty_records(Region, 2 * n_nodes),
                n_teams,
            )
            for kernel, n_tasks in (
                (kernels.MEASURE_NODES, n_nodes),
                (kernels.SEARCH_NODES, n_nodes * n_teams),
                (kernels.SPLIT_NODES, n_nodes),
            ):
                device.launch(kernel, n_tasks, job, batch, level, **self.options)
            frontier = device.records_to_host(Region, level.children)


def _take(regions: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`regions[indices]` as rows of int64, which NumPy copies many times faster than records."""
    return regions.view(np.int64).reshape(-1, regions.itemsize // 8).take(indices, axis=0)


def _largest_first(device: Device, regions: np.ndarray, is_chosen: np.ndarray) -> Any:
    """The chosen regions on the device, largest first; sizes within 1% count as equal.

    A launch then does not end waiting for one long task.
    """
    chosen = np.flatnonzero(is_chosen)
    sizes = (regions["n"][chosen].astype(np.float32).view(np.int32) >> 16).astype(np.int16)
    return device.to_device(_take(regions, chosen[np.argsort(-sizes, kind="stable")]))
