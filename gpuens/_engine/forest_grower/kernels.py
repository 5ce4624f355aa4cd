"""The kernels that grow nodes, all by `measure`, `find_split` and `apply_split`.

Large nodes of all trees share one frontier: three launches a level, with several teams dividing
the features of each node. Below a size limit, one team finishes a whole subtree.
"""

from typing import Annotated, Any, NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import SOLO, Int32, Int32s, Int64, Pointer, UInt16s, UInt64s, int32, int64
from ..data.ranks import Table
from ..numeric.arithmetic import INFINITY_BITS
from .partition import apply_split, items_at
from .records import Channels, Region, Regions, Rows, Rules, Stats, Targets, Workspace
from .splitting import Split, beats, find_split, no_split
from .statistics import measure

#: The smaller child is grown first, so at most log2(rows) larger ones wait.
_STACK = 32


class Job(NamedTuple):
    """The data, rules and memory that every kernel of a wave takes."""

    table: Table
    targets: Targets
    rules: Rules
    work: Workspace


class RootInputs(NamedTuple):
    """What `init_trees` makes the roots from: each tree's row counts and random key."""

    counts: Int32s  # by the user's rows
    counts_per_tree: Int64
    #: The user's row for each row of the table.
    rows: Int32s
    paths: UInt64s
    items_per_tree: Int64
    roots: Regions


class Batch(NamedTuple):
    """The nodes that one launch grows, and room for their channels."""

    regions: Regions
    channels: Channels


class Level(NamedTuple):
    """What the three launches for a level of large nodes pass on to each other."""

    stats: Annotated[Any, Pointer(Stats)]
    splits: Annotated[Any, Pointer(Split)]  # (n_nodes, n_teams)
    children: Regions  # (n_nodes, 2)
    n_teams: Int32


def init_trees(task: Int32, job: Job, inputs: RootInputs) -> None:
    """List one tree's rows with their counts, and make its root."""
    first = task * inputs.items_per_tree
    items = items_at(job.work, first, 0)
    counts = team.tail(inputs.counts, task * inputs.counts_per_tree)
    n_items = int32(0)
    for start in range(0, job.table.n_rows, team.size()):
        row = start + team.lane()
        count = counts[inputs.rows[row]] if team.covers(row, job.table.n_rows) else int32(0)
        earlier, n_more = team.running_count(count > 0)
        if count > 0 or SOLO:  # a lone lane overwrites what it skips, and saves a branch
            items[n_items + earlier] = (int64(count) << 32) | row
        n_items += n_more
    for slot in range(team.lane(), 2 * int64(n_items), team.size()):
        job.work.marks[2 * first + slot] = 0
    if team.lane() == 0:
        infinity = team.from_bits(INFINITY_BITS)
        path = inputs.paths[task]
        inputs.roots[task] = Region(first, 2 * first, path, -infinity, infinity, n_items, 0, task)


def _rows_of(work: Workspace, batch: Batch, index: Int32, region: Region, home: Int64) -> Rows:
    """A node's items, and buffers from item `home` on. A subtree keeps one home, in cache."""
    return Rows(
        items_at(work, region.first, region.depth),
        team.tail(work.weights, home),
        team.tail(work.weighted_targets, home * work.targets_per_item),
        work.ones,
        team.tail(batch.channels, int64(index) * work.channels_per_node),
        region.n,
    )


def _buffers_of(work: Workspace, home: Int64) -> UInt16s:
    return team.tail(work.keys, home * work.keys_per_item)


def grow_subtrees(task: Int32, job: Job, batch: Batch) -> None:
    """Grow the whole subtree under one node, depth first."""
    waiting = team.scratch(Region, _STACK)
    n_waiting = int32(0)
    region = batch.regions[task]
    home = region.first
    buffers = _buffers_of(job.work, home)
    while True:
        rows = _rows_of(job.work, batch, task, region, home)
        stats = measure(job.targets, job.rules, region, rows)
        split = no_split(job.table)
        if stats.splittable:
            split = find_split(job.table, job.rules, region, rows, stats, buffers, 0, 1)
        children = apply_split(
            job.table, job.targets, job.rules, job.work, region, rows, stats, split, buffers
        )
        if children.left.n > 0:
            region = children.left
            larger = children.right
            if region.n > larger.n:
                region = children.right
                larger = children.left
            if team.lane() == 0:
                waiting[n_waiting] = larger
            n_waiting += 1
        elif n_waiting > 0:
            n_waiting -= 1
            region = waiting[n_waiting]
        else:
            break
        team.sync()


def measure_nodes(task: Int32, job: Job, batch: Batch, level: Level) -> None:
    """Compute the statistics of one large node."""
    region = batch.regions[task]
    rows = _rows_of(job.work, batch, task, region, region.first)
    stats = measure(job.targets, job.rules, region, rows)
    if team.lane() == 0:
        level.stats[task] = stats


def search_nodes(task: Int32, job: Job, batch: Batch, level: Level) -> None:
    """Find the best split of one large node among one team's share of the drawn features."""
    node = task // level.n_teams
    region = batch.regions[node]
    stats = level.stats[node]
    split = no_split(job.table)
    if stats.splittable:
        rows = _rows_of(job.work, batch, node, region, region.first)
        buffers = _buffers_of(job.work, region.first)
        team_index = task % level.n_teams
        split = find_split(
            job.table, job.rules, region, rows, stats, buffers, team_index, level.n_teams
        )
    if team.lane() == 0:
        level.splits[task] = split


def split_nodes(task: Int32, job: Job, batch: Batch, level: Level) -> None:
    """Apply the best of the splits that the teams found for one large node."""
    region = batch.regions[task]
    splits = team.tail(level.splits, int64(task) * level.n_teams)
    split = splits[0]
    for team_index in range(1, level.n_teams):
        if beats(splits[team_index], split, job.rules.n_drawn):
            split = splits[team_index]
    rows = _rows_of(job.work, batch, task, region, region.first)
    buffers = _buffers_of(job.work, region.first)
    children = apply_split(
        job.table, job.targets, job.rules, job.work, region, rows, level.stats[task], split, buffers
    )
    if team.lane() == 0:
        level.children[2 * task] = children.left
        level.children[2 * task + 1] = children.right


INIT_TREES = Kernel(init_trees, lanes=1024)
GROW_SUBTREES = Kernel(grow_subtrees)
MEASURE_NODES = Kernel(measure_nodes, lanes=256)
SEARCH_NODES = Kernel(search_nodes, lanes=256)
SPLIT_NODES = Kernel(split_nodes, lanes=256)
