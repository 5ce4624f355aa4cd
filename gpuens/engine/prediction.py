"""Walks rows down trees. Each row's sum is taken in the order of the trees, on every device."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..backend import Device, Kernel, team
from ..backend.dialect import (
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
from .columns import Values, by_rows, float_type, is_readable, upload
from .crew import own_rows
from .sampling import Bootstrap, draw_counts
from .tiling import add_by_tiles, tiled_program
from .trees import (
    HAS_SUBSETS,
    MISSING_LEFT,
    Node,
    Nodes,
    Trees,
    concatenate,
    distance_of,
    feature_of,
    in_extras,
    is_leaf,
    output_or_size_of,
    run_starts,
    subset_bit,
)

_NO_EXTRAS = np.zeros(1, np.int64)
_PAIR_BITS = 12
_PAIRS = 1 << _PAIR_BITS
#: Rows times trees below which a second thread costs more than it brings.
_MIN_WALKS_PER_TASK = 4096


class Model(NamedTuple):
    nodes: Nodes
    starts: Int64s
    extras: Int64s
    n_trees: Int32
    n_outputs: Int64


class Queries(NamedTuple):
    values: Values  # (n_rows, n_features)
    n_rows: Int64
    n_features: Int64
    rows_per_task: Int32
    #: If `skips`, a tree passes over the rows that it has drawn; (n_trees, counts_per_tree).
    counts: Int32s
    counts_per_tree: Int64
    skips: Bool


class Answers(NamedTuple):
    sums: Float64s  # (n_rows, n_outputs), added to
    leaves: Int32s  # (n_rows, n_trees), instead if `wants_leaves`
    wants_leaves: Bool


def distance_to_child(node: Node, extras: Int64s, row: Values) -> Int64:
    """To the one that the row goes to. Meaningless but safe on a leaf."""
    x = float64(row[feature_of(node.link)])
    missing_left = (node.link & MISSING_LEFT) != 0
    goes_left = (x <= team.from_bits(node.value)) | ((x != x) & missing_left)
    if HAS_SUBSETS:
        is_subset = in_extras(node.link) & (not is_leaf(node.link))
        bit = subset_bit(x)
        word = extras[team.select(is_subset, node.value, 0) + team.select(is_subset, bit >> 6, 0)]
        goes_left = team.select(is_subset, (word >> (bit & 63)) & 1, int64(goes_left)) != 0
    return team.select(goes_left, 1, distance_of(node.link))


def _is_wanted(queries: Queries, tree: Int32, row: Int64) -> Bool:
    return not queries.skips or queries.counts[tree * queries.counts_per_tree + row] == 0


def _deliver(model: Model, answers: Answers, tree: Int32, row: Int64, at: Int64) -> None:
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
    for row in range(first + team.lane(), first + n_rows, team.size()):
        values = team.tail(queries.values, row * queries.n_features)
        for tree in range(model.n_trees):
            if _is_wanted(queries, tree, row):
                at = model.starts[tree]
                node = model.nodes[at]
                while not is_leaf(node.link):
                    at += distance_to_child(node, model.extras, values)
                    node = model.nodes[at]
                _deliver(model, answers, tree, row, at)


def _walk_in_step(
    model: Model, queries: Queries, answers: Answers, first: Int64, n_rows: Int32
) -> None:
    """The twin for one lane: many (tree, row) pairs descend together, a level per pass.

    Their cache misses overlap, and nothing branches on the data.
    """
    walkers = team.scratch(int64, _PAIRS)  # node << _PAIR_BITS | pair
    leaves = team.scratch(int64, _PAIRS)
    row_bits = team.bit_length(n_rows - 1)
    values = team.tail(queries.values, first * queries.n_features)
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
            n_left = int64(0)
            for index in range(n_walking):
                walker = walkers[index]
                node = model.nodes[walker >> _PAIR_BITS]
                row = walker & ((1 << row_bits) - 1)
                step = distance_to_child(
                    node, model.extras, team.tail(values, row * queries.n_features)
                )
                leaves[walker & (_PAIRS - 1)] = walker >> _PAIR_BITS
                walkers[n_left] = walker + (step << _PAIR_BITS)
                team.prefetch(model.nodes, (walker >> _PAIR_BITS) + step)
                n_left += int64(not is_leaf(node.link))
            n_walking = n_left
        for tree in range(n_trees):
            for row in range(n_rows):
                at = leaves[(tree << row_bits) | row]
                if at >= 0:
                    _deliver(model, answers, first_tree + tree, first + row, at)


def walk_trees(task: Int32, model: Model, queries: Queries, answers: Answers) -> None:
    first = int64(task) * queries.rows_per_task
    n_rows = min(queries.n_rows - first, int64(queries.rows_per_task))
    if SOLO:
        _walk_in_step(model, queries, answers, first, n_rows)
    else:
        _walk_by_lane(model, queries, answers, first, n_rows)


_walk_trees = Kernel(walk_trees, lanes=128)


def extras_of(trees: Trees) -> np.ndarray:
    """Never empty, since `distance_to_child` reads word 0."""
    return trees.extras if len(trees.extras) else _NO_EXTRAS


def _model_on(device: Device, trees: Trees) -> Model:
    nodes, starts, extras = device.resident(trees, (trees.nodes, trees.starts, extras_of(trees)))
    return Model(nodes, starts, extras, len(trees), trees.n_outputs)


def _walk(device: Device, trees: Trees, model: Model, queries: Queries, answers: Answers) -> None:
    device.launch(
        _walk_trees,
        -(-queries.n_rows // queries.rows_per_task),
        model,
        queries,
        answers,
        value=queries.values.dtype.type,
        has_subsets=trees.has_subsets,
    )


def _rows_per_task(device: Device, n_rows: int, n_trees: int) -> int:
    most, per_task = device.tuning.predicted_rows_per_task, _MIN_WALKS_PER_TASK // n_trees + 1
    if n_rows > per_task:
        n_tasks = -(-n_rows // (most * device.n_workers)) * device.n_workers
        per_task = max(-(-n_rows // n_tasks), per_task)
    return min(per_task, most)


def _check_width(trees: Trees, X: Any) -> None:
    if X.shape[1] != trees.n_features:
        raise ValueError(f"X has {X.shape[1]} features, not {trees.n_features}.")


def _chunks(
    device: Device, trees: Trees, X: Any, n_results: int
) -> Iterator[tuple[slice, Queries]]:
    _check_width(trees, X)
    size = max(device.batch_bytes() // (8 * (X.shape[1] + n_results)), 1)
    size *= device.n_workers if X.shape[0] > size else 1
    for start in range(0, X.shape[0], size):
        rows = slice(start, start + size)
        values = upload(device, X[rows] if X.shape[0] > size else X)
        per_task = _rows_per_task(device, len(values), len(trees))
        yield rows, Queries(values, len(values), X.shape[1], per_task, None, 0, False)


def predict_sums(device: Device, trees: Trees, X: Any, start: Any = None) -> np.ndarray:
    """`start` plus each row's leaf in each tree, in that order; shape (n_rows, n_outputs)."""
    result = np.empty((X.shape[0], trees.n_outputs))
    result[:] = 0 if start is None else start
    program = tiled_program(device, trees, len(result), float_type(X.dtype))
    if program is not None and isinstance(X, np.ndarray) and is_readable(X) and X.flags.aligned:
        _check_width(trees, X)
        add_by_tiles(device, program, X, result)
        return result
    model = _model_on(device, trees)
    for rows, queries in _chunks(device, trees, X, trees.n_outputs):
        if start is None:
            sums = device.xp.zeros((queries.n_rows, trees.n_outputs), np.float64)
        else:
            sums = device.to_device(result[rows])
        if program is None:
            _walk(device, trees, model, queries, Answers(sums, None, False))
        else:
            add_by_tiles(device, program, queries.values, sums)
        result[rows] = device.to_host(sums)
    return result


def find_leaves(device: Device, trees: Trees, X: Any) -> np.ndarray:
    """Each row's leaf, numbered within its tree; shape (n_rows, n_trees)."""
    result = np.empty((X.shape[0], len(trees)), np.intp)
    model = _model_on(device, trees)
    for rows, queries in _chunks(device, trees, X, len(trees)):
        leaves = device.xp.empty((queries.n_rows, len(trees)), np.int32)
        _walk(device, trees, model, queries, Answers(None, leaves, True))
        result[rows] = device.to_host(leaves)
    return result


def predict_out_of_bag(
    device: Device, trees: Trees, X: Any, bootstrap: Bootstrap, seeds: np.ndarray
) -> np.ndarray:
    """Each row's mean over the trees that did not draw it, or NaN if all did."""
    X, crew = own_rows(X)
    trees = concatenate(crew.gather(trees)[: len(seeds)])
    xp, n_rows, X = device.xp, X.shape[0], by_rows(X)
    model, urn = _model_on(device, trees), bootstrap.urn(device)
    sums, n_votes = xp.zeros((n_rows, trees.n_outputs), np.float64), xp.zeros(n_rows, np.int64)
    wave_size = max(
        device.n_workers * device.batch_bytes() // (16 * bootstrap.n_rows), device.n_workers
    )
    for first in range(0, len(trees), wave_size):
        counts = draw_counts(device, urn, seeds[first : first + wave_size])
        if crew.size > 1:
            counts = xp.take(counts, device.to_device(crew.row_numbers), axis=1)
        n_votes += xp.sum(counts == 0, axis=0)
        wave = model._replace(starts=model.starts[first:], n_trees=len(counts))
        for rows, queries in _chunks(device, trees, X, trees.n_outputs):
            own = counts.reshape(-1)[rows.start :]
            skipping = queries._replace(counts=own, counts_per_tree=n_rows, skips=True)
            _walk(device, trees, wave, skipping, Answers(sums[rows], None, False))
    with np.errstate(invalid="ignore"):
        return crew.join(device.to_host(sums) / device.to_host(n_votes)[:, None])


def decision_paths(trees: Trees, leaves: np.ndarray) -> sparse.csr_matrix:
    """The nodes above the leaves from `find_leaves`; shape (n_rows, n_nodes)."""
    parents, depths = trees.parents(), trees.depths()
    at = (leaves + trees.starts[:-1]).ravel()
    ends = run_starts(depths[at] + 1)
    nodes, place = np.empty(ends[-1], np.int64), ends[1:] - 1
    while len(at):
        nodes[place] = at
        has_parent = parents[at] >= 0
        at, place = parents[at[has_parent]], place[has_parent] - 1
    indicators = np.ones(len(nodes), np.intp), nodes, ends[:: len(trees)]
    return sparse.csr_matrix(indicators, shape=(len(leaves), len(trees.nodes)))
