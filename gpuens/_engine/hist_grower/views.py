"""Index arithmetic on a `Job`: where a tree's arrays, a node's rows and a pair's children are."""

from typing import NamedTuple

from ...backend import team
from ...backend.dialect import (
    Bool,
    Int32,
    Int32s,
    Int64,
    int32,
    int64,
    uint64,
)
from ..numeric.random import integer_below
from .records import LOW_HALF, Job, Layout, Pair, ParentInfo, Store, Tree, Work


def _output_at(layout: Layout, place: Int32, wave: Int32) -> Int64:
    return int64(wave % layout.n_waves) * layout.wave_size + place


def store_index(layout: Layout, place: Int32, wave: Int32) -> Int64:
    """The store's index of the tree at this place of this wave. It also takes host arrays."""
    return int64(wave // layout.n_waves) * layout.n_outputs + _output_at(layout, place, wave)


def n_summed_children(is_searched: Bool, inherits: Bool, n_children: Int32) -> Int32:
    """How many of a pair's children are summed from rows. It also takes host arrays.

    The smaller is first. If the larger inherits its parent's histogram, subtraction gives its own.
    """
    return int64(is_searched) * (n_children - int32(inherits))


def tree_at(job: Job, place: Int32, wave: Int32) -> Tree:
    """The arrays of the tree at this place of this wave."""
    layout = job.layout
    index = store_index(layout, place, wave)
    own = place * layout.max_nodes
    pairs = int64(place) * layout.width
    live = 2 * int64(place) * layout.n_live
    work = Work(
        team.tail(job.work.progress, place),
        team.tail(job.work.pairs, pairs),
        team.tail(job.work.parent_infos, own),
        team.tail(job.work.slots, own),
        team.tail(job.work.subtree_gains, own),
        team.tail(job.work.queue, place * layout.max_queued),
        team.tail(job.work.candidates, 2 * pairs * layout.n_search_groups),
        team.tail(job.work.items, 2 * int64(place) * job.table.n_rows),
        team.tail(job.work.spans, 2 * own * layout.n_blocks),
        team.tail(job.work.histograms, (int64(place) * layout.n_kept + live) * layout.n_cells),
        team.tail(job.work.partials, live * layout.n_copies * layout.n_cells),
    )
    first = index * layout.max_nodes
    store = Store(
        team.tail(job.store.n_nodes, index),
        team.tail(job.store.splits, first),
        team.tail(job.store.children, first),
        team.tail(job.store.owners, first),
        team.tail(job.store.values, first),
        team.tail(job.store.n_rows, first),
        team.tail(job.store.sums, first * layout.n_sums),
    )
    return Tree(work, store, wave // layout.n_waves, _output_at(layout, place, wave))


def current_tree(job: Job, place: Int32) -> Tree:
    """The tree that is growing at this place of the wave."""
    return tree_at(job, place, job.clock[place] - 1)


def rounds_done(job: Job) -> Int32:
    """The number of rounds in the store, for kernels that run between rounds."""
    return job.clock[0] // job.layout.n_waves


class Span(NamedTuple):
    """The items of one node in one strip of a block."""

    first: Int32
    n: Int32


def span_index(job: Job, strip: Int32, node: Int32) -> Int64:
    return strip * job.layout.max_nodes + node


def span_of(job: Job, tree: Tree, strip: Int32, node: Int32) -> Span:
    packed = tree.work.spans[span_index(job, strip, node)]
    return Span(packed >> 32, packed & LOW_HALF)


def items_at(job: Job, tree: Tree, depth: Int32, first: Int32) -> Int32s:
    """A tree's items from `first` on, in the half that nodes at this depth use."""
    return team.tail(tree.work.items, int64(depth & 1) * job.table.n_rows + first)


def child_in_turn(tree: Tree, pair: Pair, turn: Int32) -> Int32:
    """A pair's smaller child in turn 0, and its larger one in turn 1."""
    if pair.n_children == 1:
        return pair.child
    right_is_smaller = tree.store.n_rows[pair.child + 1] < tree.store.n_rows[pair.child]
    return pair.child + (turn ^ int32(right_is_smaller))


def passing_slot(job: Job, index: Int32, turn: Int32) -> Int32:
    """The slot of a histogram that is dropped once it has been searched."""
    return (
        job.layout.n_kept
        + index % job.layout.n_live
        + (job.layout.n_live if turn == 1 else int32(0))
    )


def partitioned_pair(job: Job, tree: Tree, index: Int32) -> Pair:
    """A pair, with its slots revised now that its rows are counted.

    A child of few rows is summed, and its histogram is not kept.
    """
    pair = tree.work.pairs[index]
    keeps_small = tree.store.n_rows[child_in_turn(tree, pair, 0)] >= job.layout.kept_from_rows
    keeps_large = tree.store.n_rows[child_in_turn(tree, pair, 1)] >= job.layout.kept_from_rows
    return Pair(
        pair.parent,
        pair.child,
        pair.n_children,
        pair.is_searched,
        pair.inherits and keeps_large,
        pair.small_slot if keeps_small else passing_slot(job, index, 0),
        pair.large_slot if keeps_large else passing_slot(job, index, 1),
    )


def may_split(job: Job, tree: Tree, node: Int32) -> Bool:
    return tree.store.n_rows[node] >= job.rules.min_rows_split


def needs_histograms(job: Job, tree: Tree, pair: Pair) -> Bool:
    """Whether either child may be split. The root always needs one, for its value."""
    if pair.n_children == 1:
        return True
    return pair.is_searched and may_split(job, tree, child_in_turn(tree, pair, 1))


def draw_of(job: Job, info: ParentInfo, feature: Int32) -> Int32:
    """When this node would draw the feature: its place in a shuffled order, rotated at random."""
    n_features = job.table.n_features
    order = int64(info.path & uint64(job.rules.n_orders - 1))
    draw = job.rules.feature_orders[order * n_features + feature]
    if draw < 0:
        return n_features
    draw += integer_below(info.path, job.rules.n_choices)
    return draw if draw < job.rules.n_choices else draw - job.rules.n_choices


def is_drawn_by(job: Job, info: ParentInfo, feature: Int32) -> Bool:
    draws_all = job.rules.n_drawn == job.table.n_features
    return draws_all or draw_of(job, info, feature) < job.rules.n_drawn
