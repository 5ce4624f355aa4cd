"""Builds the partial histograms of a step's new nodes from their rows.

Where the parent's histogram is at hand, only the smaller child is summed.
"""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import SOLO, Bool, Int32, Int32s, Int64, Int64s, UInt8s, int32, int64
from ..data.bins import QUAD
from ..tree.criterion import BY_CLASS
from .records import PACKED, STRIDE, Job, Pair, Tree
from .views import (
    child_in_turn,
    current_tree,
    is_drawn_by,
    items_at,
    n_summed_children,
    needs_histograms,
    partitioned_pair,
    span_of,
)

#: Features times planes that a GPU's team sums in scratch memory.
SCRATCH_FEATURES = 16
#: A CPU fetches the rows this far ahead. The items are padded by as many.
AHEAD = 32

_LANES = 512
_SCRATCH_CELLS = SCRATCH_FEATURES * STRIDE
#: With fewer rows, emptying the scratch would take more global atomics than it saves.
_SCRATCH_FROM_ROWS = 512


class Pass(NamedTuple):
    """One pass over a node's rows, which adds one array to the cells of a group of features."""

    summands: Int64s
    cells: Int64s
    #: A row's plane is this far from the first, times its label.
    class_step: Int64
    first_feature: Int32
    n_features: Int32


class Blocks(NamedTuple):
    """A range of the blocks of rows."""

    first: Int32
    last: Int32


def _cells_for(job: Job, pass_: Pass, row: Int64) -> Int64s:
    if BY_CLASS:
        return team.tail(pass_.cells, job.inputs.labels[row] * pass_.class_step)
    return pass_.cells


def _add(cells: Int64s, index: Int64, summand: Int64, is_shared: Bool) -> None:
    if is_shared:
        team.global_add(cells, index, summand)
    else:
        team.add(cells, index, summand)


def _add_quad(cells: Int64s, bins: UInt8s, summand: Int64, is_shared: Bool) -> None:
    _add(cells, int64(bins[0]), summand, is_shared)
    _add(cells, int64(bins[1]) + STRIDE, summand, is_shared)
    _add(cells, int64(bins[2]) + 2 * STRIDE, summand, is_shared)
    _add(cells, int64(bins[3]) + 3 * STRIDE, summand, is_shared)


def _add_by_quad(job: Job, pass_: Pass, items: Int32s, n: Int32, is_shared: Bool) -> None:
    """Sum `n` rows on a GPU, where neighbouring lanes read neighbouring features of a row."""
    n_quads = pass_.n_features // QUAD
    n_across = min(n_quads, team.size())
    n_down = team.size() // n_across
    if team.lane() // n_across < n_down:
        for quad in range(team.lane() % n_across, n_quads, n_across):
            first = int64(quad) * QUAD
            table = team.tail(job.table.by_row, pass_.first_feature + first)
            for i in range(team.lane() // n_across, n, n_down):
                row = int64(items[i])
                cells = team.tail(_cells_for(job, pass_, row), first * STRIDE)
                bins = team.tail(table, row * job.table.row_bytes)
                _add_quad(cells, bins, team.not_scratch(pass_.summands)[row], is_shared)


def _add_by_row(job: Job, pass_: Pass, items: Int32s, n: Int32) -> None:
    """Sum `n` rows on a CPU. Its pace is one store per feature, so it leaves out the padding."""
    n_features = int64(min(pass_.n_features, job.table.n_features - pass_.first_feature))
    table = team.tail(job.table.by_row, pass_.first_feature)
    for i in range(int64(n)):
        ahead = int64(items[i + AHEAD])
        team.prefetch(table, ahead * job.table.row_bytes)
        team.prefetch(table, ahead * job.table.row_bytes + pass_.n_features - 1)
        team.prefetch(pass_.summands, ahead)
        row = int64(items[i])
        bins = team.tail(table, row * job.table.row_bytes)
        cells = _cells_for(job, pass_, row)
        summand = team.not_scratch(pass_.summands)[row]
        for first in range(0, n_features & -QUAD, QUAD):
            _add_quad(team.tail(cells, first * STRIDE), team.tail(bins, first), summand, False)
        for feature in range(n_features & -QUAD, n_features):
            team.add(cells, feature * STRIDE + bins[feature], summand)


def _add_blocks(
    job: Job, tree: Tree, node: Int32, pass_: Pass, blocks: Blocks, is_shared: Bool
) -> None:
    for block in range(blocks.first, blocks.last):
        span = span_of(job, tree, 2 * block, node)
        items = items_at(job, tree, tree.work.parent_infos[node].depth, span.first)
        if job.layout.n_kept == 0:
            _add_drawn(job, tree, node, pass_, items, span.n, is_shared)
        elif SOLO:
            _add_by_row(job, pass_, items, span.n)
        else:
            _add_by_quad(job, pass_, items, span.n, is_shared)


def _add_through_scratch(job: Job, tree: Tree, node: Int32, pass_: Pass, blocks: Blocks) -> None:
    """Sum a node's rows in a GPU's shared memory first, if they are many and the cells fit."""
    scratch = team.scratch(int64, _SCRATCH_CELLS)
    per_plane = int64(pass_.n_features) * STRIDE
    n_cells = per_plane * (job.layout.n_planes if pass_.class_step > 0 else int32(1))
    n_rows = tree.store.n_rows[node] * (blocks.last - blocks.first) // job.layout.n_blocks
    if n_rows < _SCRATCH_FROM_ROWS or n_cells > _SCRATCH_CELLS:
        _add_blocks(job, tree, node, pass_, blocks, True)
        return
    for cell in range(team.lane(), n_cells, team.size()):
        scratch[cell] = 0
    team.sync()
    step = per_plane if pass_.class_step > 0 else int64(0)
    local = Pass(pass_.summands, scratch, step, pass_.first_feature, pass_.n_features)
    _add_blocks(job, tree, node, local, blocks, False)
    team.sync()
    for plane in range(job.layout.n_planes if pass_.class_step > 0 else int32(1)):
        for cell in range(team.lane(), per_plane, team.size()):
            summand = scratch[plane * per_plane + cell]
            if summand != 0:
                team.global_add(pass_.cells, plane * pass_.class_step + cell, summand)
    team.sync()


def _add_drawn(
    job: Job, tree: Tree, node: Int32, pass_: Pass, items: Int32s, n: Int32, is_shared: Bool
) -> None:
    """Sum only the features that the node draws. When they are few, that beats subtraction."""
    last = min(pass_.first_feature + pass_.n_features, job.table.n_features)
    for feature in range(pass_.first_feature, last):
        if is_drawn_by(job, tree.work.parent_infos[node], feature):
            column = team.tail(job.table.by_column, int64(feature) * job.table.n_rows)
            first = int64(feature - pass_.first_feature) * STRIDE
            for i in range(team.lane(), n, team.size()):
                cells = _cells_for(job, pass_, items[i])
                _add(
                    cells,
                    first + column[items[i]],
                    team.not_scratch(pass_.summands)[items[i]],
                    is_shared,
                )


def _pass_for(job: Job, tree: Tree, number: Int32, cells: Int64s, group: Int32) -> Pass:
    """A node's `number`-th pass: the gradient pairs, then any unpacked hessians, then sizes."""
    per_plane = int64(job.table.row_bytes) * STRIDE
    first = int32(int64(group) * job.layout.group_size)
    n_features = min(job.table.row_bytes - first, job.layout.group_size)
    own = team.tail(cells, int64(first) * STRIDE)
    if number == n_passes():
        sizes = team.tail(own, job.layout.n_planes * per_plane)
        return Pass(job.inputs.sizes, sizes, 0, first, n_features)
    summands = team.tail(
        job.inputs.gradient_pairs, (2 * int64(tree.output) + number) * job.table.n_rows
    )
    step = per_plane * int64(BY_CLASS)
    return Pass(summands, team.tail(own, number * per_plane), step, first, n_features)


def n_passes() -> Int32:
    """The number of passes that a node's gradients and hessians take."""
    if BY_CLASS:
        return 1
    return 2 - int32(PACKED)


def partial_of(job: Job, tree: Tree, index: Int32, turn: Int32, copy: Int32) -> Int64s:
    """One copy of the partial histogram of a pair's smaller (`turn` 0) or larger child."""
    n_live = job.layout.n_live
    number = (int64(turn) * n_live + index % n_live) * job.layout.n_copies + copy
    return team.tail(tree.work.partials, number * job.layout.n_cells)


def _n_summed(job: Job, tree: Tree, pair: Pair) -> Int32:
    """How many of the pair's children are summed, the smaller first."""
    return n_summed_children(needs_histograms(job, tree, pair), pair.inherits, pair.n_children)


def _sum_child(
    job: Job, tree: Tree, index: Int32, turn: Int32, blocks: Blocks, copy: Int32, group: Int32
) -> None:
    node = child_in_turn(tree, tree.work.pairs[index], turn)
    cells = partial_of(job, tree, index, turn, copy)
    for number in range(n_passes() + int32(job.rules.has_sizes)):
        pass_ = _pass_for(job, tree, number, cells, group)
        if SOLO:
            _add_blocks(job, tree, node, pass_, blocks, False)
        else:
            _add_through_scratch(job, tree, node, pass_, blocks)


def sum_pair(job: Job, tree: Tree, index: Int32, band: Int32, group: Int32) -> None:
    """Sum a pair's rows in one band, on a CPU. A band keeps its blocks, in one core's cache."""
    first = int32(int64(band) * job.layout.blocks_per_band)
    blocks = Blocks(first, min(first + job.layout.blocks_per_band, job.layout.n_blocks))
    for turn in range(_n_summed(job, tree, partitioned_pair(job, tree, index))):
        _sum_child(job, tree, index, turn, blocks, band, group)


def _rows_to_sum(job: Job, tree: Tree, child: Int32) -> Int64:
    """The number of a child's rows to sum. `child` is twice a pair's index, plus a turn."""
    if child >= 2 * tree.work.progress[0].n_pairs:
        return int64(0)
    pair = partitioned_pair(job, tree, child >> 1)
    if (child & 1) >= _n_summed(job, tree, pair):
        return int64(0)
    return tree.store.n_rows[child_in_turn(tree, pair, child & 1)]


def _sum_share(job: Job, tree: Tree, band: Int32, group: Int32) -> None:
    """Sum one band on a GPU: an equal share of the rows of all the children, end to end.

    So a team meets few nodes at any depth, and seldom has to empty its scratch.
    """
    ends = team.scratch(int64, _LANES)
    n_children = int32(2 * tree.work.progress[0].n_pairs)
    total = int64(0)
    for child in range(team.lane(), n_children, team.size()):
        total += _rows_to_sum(job, tree, child)
    total = team.sum(total)
    low = total * band // job.layout.n_bands
    high = total * (band + 1) // job.layout.n_bands
    start = int64(0)
    for first in range(0, n_children, team.size()):
        own = _rows_to_sum(job, tree, first + team.lane())
        earlier, _ = team.running_sum(own)
        ends[team.lane()] = start + earlier + own
        team.sync()
        for i in range(min(n_children - first, team.size())):
            n = ends[i] - start
            if n > 0 and start < high and ends[i] > low:
                blocks = Blocks(
                    max(low - start, int64(0)) * job.layout.n_blocks // n,
                    min(high - start, n) * job.layout.n_blocks // n,
                )
                _sum_child(job, tree, (first + i) >> 1, (first + i) & 1, blocks, 0, group)
            start = ends[i]
        team.sync()


def build_histograms(task: Int32, job: Job) -> None:
    """Sum one band of one tree's rows into its new nodes' histograms, for a group of features."""
    layout = job.layout
    band = task // layout.n_groups % layout.n_bands
    tree = current_tree(job, task // layout.n_groups // layout.n_bands)
    if SOLO:
        for index in range(tree.work.progress[0].n_pairs):
            sum_pair(job, tree, index, band, task % layout.n_groups)
    else:
        _sum_share(job, tree, band, task % layout.n_groups)


BUILD_HISTOGRAMS = Kernel(build_histograms, lanes=_LANES)
