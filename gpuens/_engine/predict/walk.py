"""Walks rows down trees. Each row's sum is taken in the order of the trees, on every device."""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    float64,
    int32,
    int64,
)
from ..data.columns import Values
from ..tree.flat import (
    HAS_SUBSETS,
    MISSING_LEFT,
    Node,
    Nodes,
    distance_of,
    feature_of,
    in_extras,
    is_leaf,
    output_or_size_of,
    subset_bit,
)

_PAIR_BITS = 12
_PAIRS = 1 << _PAIR_BITS


class Model(NamedTuple):
    """The arrays of `Trees` that prediction reads, on the device."""

    nodes: Nodes
    starts: Int64s
    extras: Int64s
    n_trees: Int32
    n_outputs: Int64


class Queries(NamedTuple):
    """The rows to predict."""

    values: Values  # (n_rows, n_features)
    n_rows: Int64
    n_features: Int64
    rows_per_task: Int32
    #: If `skips`, a tree passes over the rows that it has drawn; (n_trees, counts_per_tree).
    counts: Int32s
    counts_per_tree: Int64
    skips: Bool


class Answers(NamedTuple):
    """Where the results go: sums of leaf values, or the leaves' numbers."""

    sums: Float64s  # (n_rows, n_outputs), added to
    leaves: Int32s  # (n_rows, n_trees), instead if `wants_leaves`
    wants_leaves: Bool


def distance_to_child(node: Node, extras: Int64s, row: Values, has_missing: Bool) -> Int64:
    """The number of nodes to the child that the row goes to. Meaningless but safe on a leaf."""
    x = float64(row[feature_of(node.link)])
    missing_left = (node.link & MISSING_LEFT) != 0
    goes_left = (x <= team.from_bits(node.value)) | (has_missing & (x != x) & missing_left)
    if HAS_SUBSETS:
        is_subset = in_extras(node.link) & (not is_leaf(node.link))
        bit = subset_bit(x)
        word = extras[team.select(is_subset, node.value, 0) + team.select(is_subset, bit >> 6, 0)]
        goes_left = team.select(is_subset, (word >> (bit & 63)) & 1, int64(goes_left)) != 0
    return team.select(goes_left, 1, distance_of(node.link))


def _is_wanted(queries: Queries, tree: Int32, row: Int64) -> Bool:
    return not queries.skips or queries.counts[tree * queries.counts_per_tree + row] == 0


def _deliver(model: Model, answers: Answers, tree: Int32, row: Int64, at: Int64) -> None:
    """Add a row's leaf to its sums, or record the leaf's number."""
    if answers.wants_leaves:
        answers.leaves[row * model.n_trees + tree] = int32(at - model.starts[tree])
    else:
        leaf = model.nodes[at]
        sums = team.tail(answers.sums, row * model.n_outputs)
        if in_extras(leaf.link):
            for pair in range(leaf.value, leaf.value + 2 * output_or_size_of(leaf.link), 2):
                sums[model.extras[pair]] += team.from_bits(model.extras[pair + 1])
        else:
            sums[output_or_size_of(leaf.link)] += team.from_bits(leaf.value)


def _walk_by_lane(
    model: Model, queries: Queries, answers: Answers, first: Int64, n_rows: Int32
) -> None:
    """Walk on a GPU, where each lane takes a row through all the trees."""
    for row in range(first + team.lane(), first + n_rows, team.size()):
        values = team.tail(queries.values, row * queries.n_features)
        for tree in range(model.n_trees):
            if _is_wanted(queries, tree, row):
                at = model.starts[tree]
                node = model.nodes[at]
                while not is_leaf(node.link):
                    at += distance_to_child(node, model.extras, values, True)
                    node = model.nodes[at]
                _deliver(model, answers, tree, row, at)


class _Batch(NamedTuple):
    """Pairs of a tree and a row that descend together."""

    values: Values
    n_features: Int64
    row_mask: Int64
    #: node << _PAIR_BITS | pair
    walkers: Int64s
    leaves: Int64s


def _advance(model: Model, batch: _Batch, n_walking: Int64, has_missing: Bool) -> Int64:
    """Move each pair one level down. Return how many have not reached a leaf."""
    n_left = int64(0)
    for index in range(n_walking):
        walker = batch.walkers[index]
        node = model.nodes[walker >> _PAIR_BITS]
        row = team.tail(batch.values, (walker & batch.row_mask) * batch.n_features)
        step = distance_to_child(node, model.extras, row, has_missing)
        batch.leaves[walker & (_PAIRS - 1)] = walker >> _PAIR_BITS
        batch.walkers[n_left] = walker + (step << _PAIR_BITS)
        team.prefetch(model.nodes, (walker >> _PAIR_BITS) + step)
        n_left += int64(not is_leaf(node.link))
    return n_left


def _has_missing(values: Values, n: Int64) -> Bool:
    found = False
    for i in range(n):
        found |= values[i] != values[i]
    return found


def _walk_in_step(
    model: Model, queries: Queries, answers: Answers, first: Int64, n_rows: Int32
) -> None:
    """Walk on a CPU, where many (tree, row) pairs descend together, a level per pass.

    Their cache misses overlap, and nothing branches on the data.
    """
    walkers = team.scratch(int64, _PAIRS)
    leaves = team.scratch(int64, _PAIRS)
    row_bits = team.bit_length(n_rows - 1)
    values = team.tail(queries.values, first * queries.n_features)
    batch = _Batch(values, queries.n_features, (1 << row_bits) - 1, walkers, leaves)
    # Without them a step is shorter, which repays a look at the values if trees are many.
    is_wide = queries.n_features > 4 * model.n_trees
    has_missing = is_wide or _has_missing(values, n_rows * queries.n_features)
    for first_tree in range(0, model.n_trees, _PAIRS >> row_bits):
        n_trees = min(model.n_trees - first_tree, _PAIRS >> row_bits)
        n_walking = int64(0)
        for tree in range(n_trees):
            start = (model.starts[first_tree + tree] << _PAIR_BITS) | (tree << row_bits)
            for row in range(n_rows):
                walkers[n_walking] = start | row
                leaves[(tree << row_bits) | row] = -1
                n_walking += int64(_is_wanted(queries, first_tree + tree, first + row))
        while n_walking > 0:
            if has_missing:
                n_walking = _advance(model, batch, n_walking, True)
            else:
                n_walking = _advance(model, batch, n_walking, False)
        for tree in range(n_trees):
            for row in range(n_rows):
                at = leaves[(tree << row_bits) | row]
                if at >= 0:
                    _deliver(model, answers, first_tree + tree, first + row, at)


def walk_trees(task: Int32, model: Model, queries: Queries, answers: Answers) -> None:
    """Walk one task's rows down every tree."""
    first = int64(task) * queries.rows_per_task
    n_rows = min(queries.n_rows - first, int64(queries.rows_per_task))
    if SOLO:
        _walk_in_step(model, queries, answers, first, n_rows)
    else:
        _walk_by_lane(model, queries, answers, first, n_rows)


WALK_TREES = Kernel(walk_trees, lanes=128)
