"""Compacts a wave's grown nodes into `Trees`.

Their slots are in preorder already, so closing the gaps between them numbers the nodes.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...backend import Device, Kernel, team
from ...backend.dialect import SOLO, Float64s, Int32, Int32s, Int64, Int64s, int32, int64
from ..data.ranks import Table
from ..numeric.runs import run_starts
from ..tree.flat import (
    Node,
    Nodes,
    Trees,
    TreesBuilder,
    distance_of,
    feature_of,
    is_leaf,
    split_link,
)
from .records import Regions, Workspace
from .thresholds import threshold_in


class Wave(NamedTuple):
    """The roots of the trees to flatten, and the trees' sizes."""

    roots: Regions
    sizes: Int64s  # (n_trees, 2): nodes, and words of extras


class FlatOutput(NamedTuple):
    """The arrays of `Trees` that `collect_nodes` fills."""

    #: The items' memory, free now: one half lists the used slots, the other gives their numbers.
    spare: Int32s
    starts: Int64s  # (n_trees, 2), like `Wave.sizes`
    #: The place that the first of `extras` will have among those of the whole wave.
    first_word: Int64
    nodes: Nodes
    impurity: Float64s
    weight: Float64s
    n_rows: Int32s
    extras: Int64s


def count_nodes(task: Int32, work: Workspace, wave: Wave) -> None:
    """Count one tree's nodes, and its words of extras."""
    root = wave.roots[task]
    n_nodes = int64(0)
    n_marks = int64(0)
    for slot in range(root.slot + team.lane(), root.slot + 2 * int64(root.n), team.size()):
        n_nodes += int64(work.marks[slot] > 0)
        n_marks += work.marks[slot]
    n_nodes = team.sum(n_nodes)
    n_marks = team.sum(n_marks)
    if team.lane() == 0:
        wave.sizes[2 * task] = n_nodes
        wave.sizes[2 * task + 1] = n_marks - n_nodes


def collect_nodes(task: Int32, table: Table, work: Workspace, wave: Wave, flat: FlatOutput) -> None:
    """Copy one tree's nodes into the flat form, and look up its splits' thresholds."""
    root = wave.roots[task]
    marks = team.tail(work.marks, root.slot)
    slots = team.tail(work.slots, root.slot)
    used = team.tail(flat.spare, root.slot)
    numbers = team.tail(used, 2 * work.capacity)
    n_slots = 2 * root.n - 1
    n_nodes = int32(0)
    for start in range(0, n_slots, team.size()):
        slot = start + team.lane()
        is_used = team.covers(slot, n_slots) and marks[slot] > 0
        earlier, n_more = team.running_count(is_used)
        if is_used or SOLO:  # a lone lane overwrites what it skips, and saves a branch
            used[n_nodes + earlier] = slot
            numbers[slot] = n_nodes + earlier
        n_nodes += n_more
    team.sync()

    first_node = flat.starts[2 * task]
    next_word = flat.starts[2 * task + 1]
    n_gaps = int32(0)
    for start in range(0, n_nodes, team.size()):
        number = start + team.lane()
        slot = used[min(number, n_nodes - 1)]
        n_words = int64(marks[slot] - 1 if team.covers(number, n_nodes) else 0)
        words_before, n_more_words = team.running_sum(n_words)
        if team.covers(number, n_nodes):
            grown = slots[slot]
            value = grown.value
            if n_words > 0:
                value = flat.first_word + next_word + words_before
                for word in range(n_words):
                    flat.extras[next_word + words_before + word] = work.extras[grown.value + word]
            leaf = is_leaf(grown.link)
            distance = numbers[slot + team.select(leaf, 0, distance_of(grown.link))] - number
            link = split_link(distance, feature_of(grown.link), grown.link & 3)
            flat.nodes[first_node + number] = Node(value, team.select(leaf, grown.link, link))
            flat.impurity[first_node + number] = grown.impurity
            flat.weight[first_node + number] = grown.weight
            flat.n_rows[first_node + number] = grown.n_rows
        next_word += n_more_words
        has_gap = team.covers(number, n_nodes) & (n_words == 0) & (not is_leaf(slots[slot].link))
        earlier, n_more = team.running_count(has_gap)
        team.sync()
        if has_gap or SOLO:
            used[n_gaps + earlier] = number  # only entries that have been read are reused
        n_gaps += n_more
    team.sync()

    for index in range(team.lane(), n_gaps, team.size()):
        at = first_node + used[index]
        node = flat.nodes[at]
        threshold = threshold_in(table, feature_of(node.link), node.value)
        flat.nodes[at] = Node(team.to_bits(threshold), node.link)


_count_nodes = Kernel(count_nodes, lanes=1024)
_collect_nodes = Kernel(collect_nodes, lanes=1024)


def _collect(device: Device, table: Table, work: Workspace, roots: Any, first_word: int) -> Trees:
    """Flatten some trees. Large arrays stay on the device; extras count from `first_word`."""
    xp, n_trees = device.xp, len(roots)
    wave = Wave(roots, xp.empty((n_trees, 2), np.int64))
    device.launch(_count_nodes, n_trees, work, wave, summand=work.weights.dtype.type)
    starts, extra_starts = map(run_starts, device.to_host(wave.sizes).T)
    n_nodes = int(starts[-1])
    flat = FlatOutput(
        work.items.view(np.int32),
        device.to_device(np.column_stack([starts, extra_starts])),
        first_word,
        device.empty_records(Node, n_nodes),
        xp.empty(n_nodes, np.float64),
        xp.empty(n_nodes, np.float64),
        xp.empty(n_nodes, np.int32),
        xp.empty(int(extra_starts[-1]), np.int64),
    )
    device.launch(_collect_nodes, n_trees, table, work, wave, flat, summand=work.weights.dtype.type)
    arrays = flat.nodes, flat.impurity, flat.weight, flat.n_rows, starts, flat.extras
    return Trees(*arrays, extra_starts + first_word, table.n_features, 0, False)


def flatten(
    device: Device, table: Table, work: Workspace, parts: Iterator[Any], n_trees: int
) -> Trees:
    """Flatten a wave's trees and bring them to the host, a part at a time.

    Taking a part's roots launches its growth, beside which the part before is downloaded. The
    caller fills in `n_outputs` and `has_subsets`.
    """
    trees = _collect(device, table, work, next(parts), 0)
    if device.solo and len(trees) == n_trees:
        return trees
    builder, download = TreesBuilder(n_trees), device.downloader()
    for roots in parts:
        builder.append(trees, download)
        trees = _collect(device, table, work, roots, int(trees.extra_starts[-1]))
        download = device.downloader()
    builder.append(trees, download)
    return builder.finish()
