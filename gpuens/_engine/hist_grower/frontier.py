"""Decides which nodes are split: one team per tree, once per step.

A step takes the waiting nodes in the order in which they were made, which is level by level, up to
`width` of them. Best-first growth takes the one that gains most.
"""

from ...backend import Kernel, team
from ...backend.dialect import Bool, Float64, Int32, Int64, int32, int64, uint64
from ..numeric.random import derive
from ..tree.criterion import BY_CLASS
from ..tree.gain import falls_short, gain_of, gain_rank, outranks
from ..tree.monotonic import Bounds, child_bounds, middle_value
from ..tree.pruning import subtree_gain
from .queue import pop, push
from .records import UNSEARCHED, Job, Pair, ParentInfo, Progress, Split, Tree, Waiting
from .views import (
    child_in_turn,
    current_tree,
    may_split,
    needs_histograms,
    partitioned_pair,
    passing_slot,
    tree_at,
)


def no_split(packed_gain: Int32, value: Float64) -> Split:
    """A node's `Split` when it has none: only its value, and a negative packed gain."""
    return Split(packed_gain, 0, 0, 0, False, 0, 0, 0, 0, value, 0, 0, 0, 0)


def beats(packed_gain: Int64, draw: Int32, other: Split) -> Bool:
    """Whether a cut in the feature of this draw is chosen over `other`."""
    return outranks(packed_gain, draw, other.packed_gain, other.draw)


def _make_node(job: Job, tree: Tree, node: Int32, info: ParentInfo, value: Float64) -> None:
    tree.work.parent_infos[node] = info
    tree.work.slots[node] = job.layout.n_kept
    tree.store.splits[node] = no_split(UNSEARCHED, 0)
    tree.store.children[node] = 0
    tree.store.owners[node] = node
    tree.store.values[node] = value
    tree.store.n_rows[node] = 0
    for index in range(job.layout.n_sums):
        tree.store.sums[int64(node) * job.layout.n_sums + index] = 0


def init_roots(task: Int32, job: Job) -> None:
    """Start the next tree at one place of the wave, with just its root."""
    if team.lane() == 0:
        tree = tree_at(job, task, job.clock[task])
        job.clock[task] += 1
        is_live = tree.output < job.layout.n_outputs
        tree.work.progress[0] = Progress(int32(is_live), 0, int32(is_live))
        if is_live:
            path = derive(job.inputs.keys[tree.round], uint64(tree.output))
            _make_node(
                job,
                tree,
                0,
                ParentInfo(path, -job.rules.max_value, job.rules.max_value, 0, False),
                0,
            )
            tree.work.pairs[0] = Pair(0, 0, 1, True, False, 0, 0)


def _is_acceptable(job: Job, tree: Tree, node: Int32, split: Split) -> Bool:
    """Whether a node's best split may be made.

    A split that gains nothing may open the way to one that does, as in exclusive or. In a
    classifying tree a pure node has no split at all. Otherwise purity is unknown, so only one such
    split in a row is tried.
    """
    if split.packed_gain < 0 or not may_split(job, tree, node):
        return False
    if not BY_CLASS:
        if gain_rank(split.packed_gain) == 0 and tree.work.parent_infos[node].parent_gained_nothing:
            return False
    return not falls_short(split.impurity, job.rules.min_gain)


def _adopt_splits(job: Job, tree: Tree, n_pairs: Int32) -> None:
    """Give each node of the last step the best of its groups' candidates."""
    n_groups = job.layout.n_search_groups
    for index in range(team.lane(), 2 * n_pairs, team.size()):
        pair = partitioned_pair(job, tree, index >> 1)
        if (index & 1) < pair.n_children and needs_histograms(job, tree, pair):
            node = child_in_turn(tree, pair, index & 1)
            candidates = team.tail(tree.work.candidates, int64(index) * n_groups)
            best = candidates[0]
            for group in range(1, n_groups):
                if beats(candidates[group].packed_gain, candidates[group].draw, best):
                    best = candidates[group]
            if node == 0:
                tree.store.values[0] = best.value
            if _is_acceptable(job, tree, node, best):
                tree.store.splits[node] = best
            tree.work.slots[node] = pair.large_slot if (index & 1) == 1 else pair.small_slot


def isolates_missing(job: Job, split: Split) -> Bool:
    """Whether a split on a numeric feature sends all numbers left, and only NaN right."""
    return split.cut == job.table.n_bins[split.feature] - 1


def child_info(
    job: Job, info: ParentInfo, split: Split, side: Int32, middle: Float64
) -> ParentInfo:
    """What one child inherits. Under a constraint, `middle` becomes one of its bounds."""
    constraint = (
        int32(0) if isolates_missing(job, split) else int32(job.rules.monotonic_cst[split.feature])
    )
    bounds = child_bounds(Bounds(info.lower, info.upper), constraint, side == 0, middle)
    return ParentInfo(
        derive(info.path, uint64(side)),
        bounds.lower,
        bounds.upper,
        info.depth + 1,
        gain_rank(split.packed_gain) == 0,
    )


def _branch(job: Job, tree: Tree, node: Int32, child: Int32, index: Int32) -> None:
    """Make a node's two children, and list them as pair `index` of the step."""
    split = tree.store.splits[node]
    info = tree.work.parent_infos[node]
    middle = middle_value(split.left_value, split.right_value)
    for side in range(2):
        own = child_info(job, info, split, side, middle)
        _make_node(
            job, tree, child + side, own, split.right_value if side == 1 else split.left_value
        )
    tree.store.children[node] = child

    n_splits = (child + 1) >> 1
    is_searched = info.depth + 1 < job.rules.max_depth and n_splits + 1 != job.rules.max_leaves
    n_kept = job.layout.n_kept
    inherits = tree.work.slots[node] < n_kept
    small_slot = n_splits if n_splits < n_kept else passing_slot(job, index, 0)
    large_slot = tree.work.slots[node] if inherits else passing_slot(job, index, 1)
    tree.work.pairs[index] = Pair(node, child, 2, is_searched, inherits, small_slot, large_slot)


def _is_waiting(tree: Tree, node: Int32) -> Bool:
    return tree.store.splits[node].packed_gain >= 0 and tree.store.children[node] == 0


def _branch_best(job: Job, tree: Tree, progress: Progress) -> Progress:
    """For one lane: queue the last step's nodes, and split the one that gains most."""
    n_nodes = progress.n_nodes
    n_queued = progress.cursor
    if progress.n_pairs == 0 or (n_nodes + 1) >> 1 == job.rules.max_leaves:
        return Progress(n_nodes, 0, 0)
    for node in range(tree.work.pairs[0].child, n_nodes):
        if _is_waiting(tree, node):
            push(
                tree.work.queue,
                n_queued,
                Waiting(gain_rank(tree.store.splits[node].packed_gain), node),
            )
            n_queued += 1
    if n_queued == 0:
        return Progress(n_nodes, 0, 0)
    _branch(job, tree, pop(tree.work.queue, n_queued), n_nodes, 0)
    return Progress(n_nodes + 2, n_queued - 1, 1)


def _branch_in_order(job: Job, tree: Tree, n_nodes: Int32, first: Int32) -> Progress:
    """Split up to `width` waiting nodes, oldest first."""
    n_pairs = int32(0)
    cursor = first
    while cursor < n_nodes and n_pairs < job.layout.width:
        node = cursor + team.lane()
        is_waiting = team.covers(node, n_nodes) and _is_waiting(tree, node)
        earlier, n_more = team.running_count(is_waiting)
        index = n_pairs + earlier
        if is_waiting and index < job.layout.width:
            _branch(job, tree, node, n_nodes + 2 * index, index)
        if n_pairs + n_more <= job.layout.width:
            cursor = min(cursor + team.size(), n_nodes)
        n_pairs = min(n_pairs + n_more, job.layout.width)
    return Progress(n_nodes + 2 * n_pairs, cursor, n_pairs)


def choose_splits(task: Int32, job: Job) -> None:
    """Record the best splits of one tree's newest nodes, and choose the nodes to split next."""
    tree = current_tree(job, task)
    progress = tree.work.progress[0]
    _adopt_splits(job, tree, progress.n_pairs)
    team.sync()
    if job.rules.max_leaves > 0:
        if team.lane() == 0:
            progress = _branch_best(job, tree, progress)
    else:
        progress = _branch_in_order(job, tree, progress.n_nodes, progress.cursor)
    if team.lane() == 0:
        tree.work.progress[0] = progress


def _prune(job: Job, tree: Tree, n_nodes: Int32) -> None:
    """From the leaves up, keep a split if its best subtree gains more than its leaves cost."""
    subtree_gains = tree.work.subtree_gains
    alpha = job.rules.ccp_alpha
    for node in range(n_nodes - 1, -1, -1):
        child = tree.store.children[node]
        split = tree.store.splits[node]
        subtree_gains[node] = 0
        if child > 0:
            gain = split.impurity if alpha > 0 else gain_of(split.packed_gain)
            subtree_gains[node] = subtree_gain(
                gain, alpha, subtree_gains[child] + subtree_gains[child + 1]
            )
    for node in range(n_nodes):
        child = tree.store.children[node]
        if child > 0 and (subtree_gains[node] == 0 or tree.store.owners[node] != node):
            tree.store.owners[child] = tree.store.owners[node]
            tree.store.owners[child + 1] = tree.store.owners[node]


def close_trees(task: Int32, job: Job) -> None:
    """Finish one tree: prune it by cost, and undo the splits that led to no gain."""
    tree = current_tree(job, task)
    n_nodes = tree.work.progress[0].n_nodes
    n_gainless = int32(0)
    if not BY_CLASS:
        for node in range(team.lane(), n_nodes, team.size()):
            n_gainless += int32(tree.work.parent_infos[node].parent_gained_nothing)
    n_gainless = team.sum(n_gainless)
    if team.lane() == 0 and n_nodes > 0:
        tree.store.n_nodes[0] = n_nodes
        if n_gainless > 0 or job.rules.ccp_alpha > 0:
            _prune(job, tree, n_nodes)


INIT_ROOTS = Kernel(init_roots)
CHOOSE_SPLITS = Kernel(choose_splits, lanes=64)
CLOSE_TREES = Kernel(close_trees)
