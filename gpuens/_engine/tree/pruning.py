"""Prunes trees to their best few leaves, or by cost and complexity.

Forests are pruned here, on the host. Boosting calls `subtree_gain` on the device, since it must
prune before it updates its scores.
"""

import heapq
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...backend import Kernel, team
from ...backend.cpu.device import Cpu
from ...backend.dialect import Bool, Float64, Float64s, Int32, Int32s, Int64, Int64s, float64, int64
from ..numeric.runs import enumerate_runs, run_starts
from .flat import IN_EXTRAS, SUBSET_WORDS, Nodes, Trees, distance_of, in_extras, is_leaf, leaf_link

#: An alpha taken from the pruning path must prune its link, despite rounding.
_ALPHA_SLACK = float64(1 + 1e-9)


def subtree_gain(gain: Float64, alpha: Float64, below: Float64) -> Float64:
    """What the best subtree under a split gains, less `alpha` for each split; 0 if it is pruned.

    This is the step of cost-complexity pruning. `below` is the sum of the children's results.
    """
    net = gain - alpha * _ALPHA_SLACK + below
    return net if net > 0 else float64(0)


class Pruning(NamedTuple):
    """The trees to prune, the limit, and the kernels' results by node."""

    nodes: Nodes
    gains: Float64s
    starts: Int64s
    #: Out: 1 for the splits that stay, provided that their ancestors do.
    keeps: Int32s
    #: Out: the node itself if it stays, else the new leaf that takes it in.
    owners: Int64s
    subtree_gains: Float64s
    max_leaves: Int64
    alpha: Float64


def _find_owners(pruning: Pruning, first: Int64, last: Int64) -> None:
    """Map each node of one tree to itself, or to the ancestor that becomes a leaf."""
    pruning.owners[first] = first
    for node in range(first, last):
        link = pruning.nodes[node].link
        if not is_leaf(link):
            owner = pruning.owners[node]
            stays = owner == node and pruning.keeps[node] == 1
            pruning.owners[node + 1] = node + 1 if stays else owner
            pruning.owners[node + distance_of(link)] = node + distance_of(link) if stays else owner


def _goes_first(gains: Float64s, node: Int64, other: Int64) -> Bool:
    return gains[node] > gains[other] or (gains[node] == gains[other] and node < other)


def _push(heap: Int64s, size: Int64, gains: Float64s, node: Int64) -> None:
    while size > 0 and _goes_first(gains, node, heap[(size - 1) >> 1]):
        heap[size] = heap[(size - 1) >> 1]
        size = (size - 1) >> 1
    heap[size] = node


def _drop_top(heap: Int64s, size: Int64, gains: Float64s) -> None:
    """Remove the heap's top: walk the hole to the bottom, and push the last entry in there."""
    hole = int64(0)
    while 2 * hole + 2 < size:
        child = 2 * hole + 1
        child += int64(_goes_first(gains, heap[child + 1], heap[child]))
        heap[hole] = heap[child]
        hole = child
    if hole < size - 1:
        _push(heap, hole, gains, heap[size - 1])


def choose_best_first(task: Int32, pruning: Pruning) -> None:
    """Keep the splits of one tree that best-first growth to `max_leaves` would make."""
    if team.lane() == 0:
        first = pruning.starts[task]
        heap = team.tail(pruning.owners, first)
        heap[0] = first
        size = int64(not is_leaf(pruning.nodes[first].link))
        n_leaves = int64(1)
        while size > 0 and n_leaves < pruning.max_leaves:
            node = heap[0]
            _drop_top(heap, size, pruning.gains)
            size -= 1
            pruning.keeps[node] = 1
            n_leaves += 1
            for side in range(2):
                child = node + (distance_of(pruning.nodes[node].link) if side == 1 else int64(1))
                if not is_leaf(pruning.nodes[child].link):
                    _push(heap, size, pruning.gains, child)
                    size += 1
        _find_owners(pruning, first, pruning.starts[task + 1])


def choose_by_cost(task: Int32, pruning: Pruning) -> None:
    """From the leaves up, keep a split if its best subtree gains more than its leaves cost."""
    if team.lane() == 0:
        first = pruning.starts[task]
        for node in range(pruning.starts[task + 1] - 1, first - 1, -1):
            link = pruning.nodes[node].link
            net_gain = float64(0)
            if not is_leaf(link):
                below = (
                    pruning.subtree_gains[node + 1]
                    + pruning.subtree_gains[node + distance_of(link)]
                )
                net_gain = subtree_gain(pruning.gains[node], pruning.alpha, below)
            pruning.keeps[node] = 1 if net_gain > 0 else 0
            pruning.subtree_gains[node] = net_gain
        _find_owners(pruning, first, pruning.starts[task + 1])


_choose_best_first = Kernel(choose_best_first)
_choose_by_cost = Kernel(choose_by_cost)


def keep_best_first(trees: Trees, max_leaves: int) -> Trees:
    """Prune each tree to the `max_leaves` leaves that best-first growth would give."""
    if trees.n_leaves().max() <= max_leaves:
        return trees
    return _prune(trees, _choose_best_first, max_leaves, 0.0)


def prune_by_cost(trees: Trees, alpha: float) -> Trees:
    """Apply minimal cost-complexity pruning to each tree."""
    return _prune(trees, _choose_by_cost, 0, alpha) if alpha > 0 else trees


def _prune(trees: Trees, choose: Kernel, max_leaves: int, alpha: float) -> Trees:
    """Build the trees that remain when only the splits that `choose` keeps are left."""
    n = len(trees.nodes)
    keeps, owners = np.zeros(n, np.int32), np.empty(n, np.int64)
    pruning = Pruning(
        trees.nodes, trees.impurity, trees.starts, keeps, owners, np.empty(n), max_leaves, alpha
    )
    Cpu().launch(choose, len(trees), pruning)

    stays = owners == np.arange(n)
    numbers = run_starts(stays)
    kept, new_owners = np.flatnonzero(stays), numbers[owners]
    # A new leaf's value is the weighted mean of the leaves that it takes in.
    shares = trees.weight / trees.weight[owners], (new_owners, np.arange(n))
    entries = sparse.csr_array(shares, shape=(len(kept), n)) @ trees.leaf_values()
    entries.sort_indices()
    nodes = trees.nodes[kept]
    values, links = nodes.T
    splits = keeps[kept] == 1
    distances = numbers[kept[splits] + distance_of(links[splits])] - np.flatnonzero(splits)
    links[splits] = (distances << 32) | (links[splits] & 0xFFFFFFFF)

    sizes = np.diff(entries.indptr).astype(np.int64)
    subsets, listed, single = splits & in_extras(links), sizes > 1, sizes == 1
    offsets = run_starts(SUBSET_WORDS * subsets + 2 * sizes * listed)
    extras = np.empty(offsets[-1], np.int64)
    for word in range(SUBSET_WORDS):
        extras[offsets[:-1][subsets] + word] = trees.extras[values[subsets] + word]
    node, position = enumerate_runs(sizes)
    pairs, bits = (offsets[node] + 2 * position)[listed[node]], entries.data.view(np.int64)
    extras[pairs], extras[pairs + 1] = entries.indices[listed[node]], bits[listed[node]]

    values[~splits], links[~splits] = 0, leaf_link(0, 0)
    values[single] = bits[single[node]]
    links[single] = leaf_link(entries.indices[single[node]].astype(np.int64), 0)
    links[listed] = leaf_link(sizes[listed], IN_EXTRAS)
    values[subsets | listed] = offsets[:-1][subsets | listed]
    starts = numbers[trees.starts]
    return Trees(
        nodes,
        np.bincount(new_owners, trees.impurity),
        trees.weight[kept],
        trees.n_rows[kept],
        starts,
        extras,
        offsets[starts],
        trees.n_features,
        trees.n_outputs,
        trees.has_subsets,
    )


def pruning_path(tree: Trees) -> tuple[np.ndarray, np.ndarray]:
    """The alphas at which one tree loses a link, and the impurity of its leaves after each.

    Each subtree keeps a heap of its links (gain per leaf, gain, leaves). A split absorbs the links
    below it that are stronger than itself, since they would go when it goes.
    """
    heaps: list[list[tuple[float, float, int]]] = []
    for link, gain in zip(tree.links[::-1].tolist(), tree.impurity[::-1].tolist(), strict=True):
        if is_leaf(link):
            heaps.append([])
            continue
        smaller, heap = sorted((heaps.pop(), heaps.pop()), key=len)
        for entry in smaller:
            heapq.heappush(heap, entry)
        n_leaves = 1
        while heap and -heap[0][0] >= gain / n_leaves:
            _, more_gain, more_leaves = heapq.heappop(heap)
            gain, n_leaves = gain + more_gain, n_leaves + more_leaves
        heapq.heappush(heap, (-gain / n_leaves, gain, n_leaves))
        heaps.append(heap)
    links = sorted(heaps[0], reverse=True)
    remaining = tree.impurity[is_leaf(tree.links)].sum()
    alphas = np.array([0.0, *(-strength for strength, _, _ in links)])
    return alphas, np.cumsum([remaining, *(gain for _, gain, _ in links)])
