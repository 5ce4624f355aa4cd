"""Partitions the rows at each split, and sums and updates the rows that reach each leaf.

A task is one block, or on a GPU some of the nodes in one block.
"""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    UInt8s,
    float64,
    int32,
    int64,
    uint8,
    vectorized,
)
from ..data.bins import N_BINS
from ..tree.criterion import BY_CLASS
from .records import IN_BAG, Job, Split, Tree
from .views import current_tree, items_at, span_index, span_of

_SUMS_AT_ONCE = 256
_VECTOR, _FLAGS = 16, 512


class Scores(NamedTuple):
    """The rows' raw predictions, and the factor on the leaf values that are added to them."""

    values: Float64s  # (n_outputs, n_rows)
    rate: Float64


class _Task(NamedTuple):
    tree: Tree
    block: Int32
    #: It takes every `n_node_teams`-th node or pair, from this one.
    first: Int32


def _task_at(job: Job, task: Int32) -> _Task:
    part = task // job.layout.n_node_teams
    tree = current_tree(job, part // job.layout.n_blocks)
    return _Task(tree, part % job.layout.n_blocks, task % job.layout.n_node_teams)


def _set_span(job: Job, tree: Tree, strip: Int32, node: Int32, first: Int64, n: Int32) -> None:
    if team.lane() == 0:
        tree.work.spans[span_index(job, strip, node)] = (first << 32) | n


def _count_rows(tree: Tree, node: Int32, n: Int32) -> None:
    if team.lane() == 0:
        team.global_add(tree.store.n_rows, node, n)


def _place(goes_left: Bool, index: Int64, n_left: Int64, n: Int64) -> Int64:
    """A row's index after a partition.

    Left rows fill a span from its front and right rows from its back, so one pass is enough.
    """
    return team.select(goes_left, n_left, n - 1 - (index - n_left))


def _list_by_role(job: Job, first: Int64, n: Int64, items: Int32s) -> Int64:
    """List a block's in-bag rows before its held-out ones. Return how many are in the bag."""
    n_in_bag = int64(0)
    for start in range(0, n, team.size()):
        i = start + team.lane()
        in_bag = team.covers(i, n) and job.inputs.roles[first + i] == IN_BAG
        earlier, n_more = team.running_count(in_bag)
        if team.covers(i, n):
            items[_place(in_bag, i, n_in_bag + earlier, n)] = int32(first + i)
        n_in_bag += n_more
    return n_in_bag


def init_rows(task: Int32, job: Job) -> None:
    """Put one block's rows in the root of one tree."""
    tree = current_tree(job, task // job.layout.n_blocks)
    block = task % job.layout.n_blocks
    if tree.output < job.layout.n_outputs:
        first = int64(block) * job.layout.block_rows
        n = min(job.table.n_rows - first, int64(job.layout.block_rows))
        items = items_at(job, tree, 0, first)
        n_in_bag = n
        if job.inputs.has_held_out:
            n_in_bag = _list_by_role(job, first, n, items)
        else:
            for i in range(team.lane(), n, team.size()):
                items[i] = int32(first + i)
        _set_span(job, tree, 2 * block, 0, first, n_in_bag)
        _set_span(job, tree, 2 * block + 1, 0, first + n_in_bag, n - n_in_bag)
        _count_rows(tree, 0, n_in_bag)


def _list_sides(job: Job, split: Split, goes_left: UInt8s) -> None:
    """For each bin of the split's feature, write whether it goes left."""
    if job.table.categorical[split.feature] != 0:
        for code in range(team.lane(), N_BINS, team.size()):
            low = split.word_0 if code < 64 else split.word_1
            high = split.word_2 if code < 192 else split.word_3
            goes_left[code] = uint8(((low if code < 128 else high) >> (code & 63)) & 1)
    else:
        for code in range(team.lane(), N_BINS, team.size()):
            goes_left[code] = uint8(split.missing_left if code == 0 else code <= split.cut)


@vectorized(1)
def _partition_by_vector(
    items: Int32s, n: Int64, column: UInt8s, goes_left: UInt8s, partitioned: Int32s
) -> Int64:
    """A CPU's twin of `_partition`, for the first `_n_by_vector(n)` rows."""
    flags = team.scratch(uint8, _FLAGS)
    n_left = int64(0)
    last = _n_by_vector(n)
    for start in range(0, last, _FLAGS):
        own = team.tail(items, start)
        n_own = min(last - start, int64(_FLAGS))
        for i in range(0, n_own, 4):
            flags[i] = goes_left[column[own[i]]]
            flags[i + 1] = goes_left[column[own[i + 1]]]
            flags[i + 2] = goes_left[column[own[i + 2]]]
            flags[i + 3] = goes_left[column[own[i + 3]]]
        for i in range(0, n_own, _VECTOR):
            back = team.tail(partitioned, n - (start + i - n_left))
            n_left += team.deal_out(
                team.tail(own, i), team.tail(flags, i), team.tail(partitioned, n_left), back
            )
    return n_left


def _n_by_vector(n: Int64) -> Int64:
    """How many rows vectors can partition before their spare writes reach the other side."""
    return max(n - _VECTOR, int64(0)) & -_VECTOR


def _partition(
    items: Int32s, n: Int64, column: UInt8s, goes_left: UInt8s, partitioned: Int32s
) -> Int32:
    """Copy a node's rows, the left side's first. Return how many go left."""
    n_left = int64(0)
    first = int64(0)
    if SOLO:
        first = _n_by_vector(n)
        n_left = _partition_by_vector(items, n, column, goes_left, partitioned)
    for start in range(first, n, team.size()):
        i = start + team.lane()
        row = items[i] if team.covers(i, n) else int32(0)
        is_left = team.covers(i, n) and goes_left[column[row]] != 0
        earlier, n_more = team.running_count(is_left)
        if team.covers(i, n):
            partitioned[_place(is_left, i, n_left + earlier, n)] = row
        n_left += n_more
    return n_left


def partition_rows(task: Int32, job: Job) -> None:
    """Divide one block's rows between the children of the step's splits, and count them."""
    goes_left = team.scratch(uint8, N_BINS)
    own = _task_at(job, task)
    tree = own.tree
    block = own.block
    for index in range(own.first, int32(tree.work.progress[0].n_pairs), job.layout.n_node_teams):
        pair = tree.work.pairs[index]
        split = tree.store.splits[pair.parent]
        depth = tree.work.parent_infos[pair.parent].depth
        column = team.tail(job.table.by_column, int64(split.feature) * job.table.n_rows)
        _list_sides(job, split, goes_left)
        team.sync()
        for strip in range(2 * block, 2 * block + 2):
            span = span_of(job, tree, strip, pair.parent)
            items = items_at(job, tree, depth, span.first)
            partitioned = items_at(job, tree, depth + 1, span.first)
            n_left = _partition(items, span.n, column, goes_left, partitioned)
            _set_span(job, tree, strip, pair.child, span.first, n_left)
            _set_span(job, tree, strip, pair.child + 1, span.first + n_left, span.n - n_left)
            if strip == 2 * block:
                _count_rows(tree, pair.child, n_left)
                _count_rows(tree, pair.child + 1, span.n - n_left)
        team.sync()


def sum_leaves(task: Int32, job: Job) -> None:
    """Add one block's rows to each leaf's weight, or to that of each class in it."""
    sums = team.scratch(int64, _SUMS_AT_ONCE)
    own = _task_at(job, task)
    tree = own.tree
    n_sums = job.layout.n_sums
    for node in range(own.first, tree.work.progress[0].n_nodes, job.layout.n_node_teams):
        span = span_of(job, tree, 2 * own.block, node)
        if tree.store.children[node] == 0 and span.n > 0:
            items = items_at(job, tree, tree.work.parent_infos[node].depth, span.first)
            totals = team.tail(tree.store.sums, int64(tree.store.owners[node]) * n_sums)
            if BY_CLASS:
                for first in range(0, n_sums, _SUMS_AT_ONCE):
                    n = min(n_sums - first, int32(_SUMS_AT_ONCE))
                    for index in range(team.lane(), n, team.size()):
                        sums[index] = 0
                    team.sync()
                    for i in range(team.lane(), span.n, team.size()):
                        index = job.inputs.labels[items[i]] - first
                        if index >= 0 and index < n:
                            team.add(sums, index, job.inputs.gradient_pairs[items[i]])
                    team.sync()
                    for index in range(team.lane(), n, team.size()):
                        team.global_add(totals, first + index, sums[index])
            else:
                total = int64(0)
                for i in range(team.lane(), span.n, team.size()):
                    total += job.inputs.sizes[items[i]] >> job.rules.count_bits
                total = team.sum(total)
                if team.lane() == 0:
                    team.global_add(totals, 0, total)


def _value_of(job: Job, tree: Tree, leaf: Int32) -> Float64:
    """A leaf's value; in a classifying tree, the number of its heaviest class."""
    if BY_CLASS:
        sums = team.tail(tree.store.sums, int64(leaf) * job.layout.n_sums)
        best = int32(0)
        for index in range(1, job.layout.n_sums):
            best = index if sums[index] > sums[best] else best
        return float64(best)
    return tree.store.values[leaf]


def add_leaves(task: Int32, job: Job, scores: Scores) -> None:
    """Add to each row's score the value of its leaf, times the rate."""
    own = _task_at(job, task)
    tree = own.tree
    block = own.block
    values = team.tail(scores.values, int64(tree.output) * job.table.n_rows)
    for node in range(own.first, tree.work.progress[0].n_nodes, job.layout.n_node_teams):
        if tree.store.children[node] == 0:
            step = _value_of(job, tree, tree.store.owners[node]) * scores.rate
            for strip in range(2 * block, 2 * block + 2):
                span = span_of(job, tree, strip, node)
                items = items_at(job, tree, tree.work.parent_infos[node].depth, span.first)
                for i in range(team.lane(), span.n, team.size()):
                    values[items[i]] += step


INIT_ROWS = Kernel(init_rows, lanes=256)
PARTITION_ROWS = Kernel(partition_rows, lanes=256)
SUM_LEAVES = Kernel(sum_leaves, lanes=256)
ADD_LEAVES = Kernel(add_leaves, lanes=256)
