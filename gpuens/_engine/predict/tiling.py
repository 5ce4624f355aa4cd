"""Decides whether trees are small enough for `tiled`, and writes them out as its program."""

from collections import Counter
from typing import Any

import numpy as np

from ...backend import Device
from ...backend.dialect import record_dtype
from ..cache import derived
from ..numeric.runs import enumerate_runs, run_starts
from ..tree.flat import (
    MISSING_LEFT,
    Trees,
    distance_of,
    feature_of,
    in_extras,
    rounded_down,
    subset_members,
)
from .tiled import (
    BYTE_VALUES,
    GROUP,
    LADDER_SIZE,
    PREDICT_TILES,
    TILE,
    Encoding,
    Program,
    Rows,
    Sift,
    pack_step,
)

#: Rough nanoseconds per row: to sift a split, to step, to walk a step, to add an output, and to
#: fill a column.
_SIFT, _STEP, _WALK, _OUTPUT, _COLUMN = 0.008, 0.4, 1.8, 0.3, 0.5
#: Beyond this, stepping waits for memory, and the walk overlaps its misses better.
_MAX_TREE_NODES = 1 << 14
_MAX_VALUES = 1 << 25
_MIN_ROWS = 24
_TASKS_PER_THREAD = 4
_MIN_TASK_WALKS = 400_000
_FULL = BYTE_VALUES - 1


def _group_keys(features: Any, keys: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Each feature's distinct keys go, in order, into groups of at most `size`.

    Return each key's group and place in it, and each group's feature.
    """
    _, ranks = np.unique(keys, return_inverse=True)
    distinct, which = np.unique(features * len(keys) + ranks, return_inverse=True)
    owners = distinct // max(len(keys), 1)
    places = enumerate_runs(np.unique_counts(owners).counts)[1] % size
    return (np.cumsum(places == 0) - 1)[which], places[which], owners[places == 0].astype(np.int32)


def _encode_splits(trees: Trees, dtype: Any) -> tuple[Encoding, Any]:
    """The encoding, and each node's column, cut and mask. A leaf's send no row right."""
    links, words = trees.links, trees.nodes[:, 0]
    columns, cuts, masks = tests = np.repeat([[0], [_FULL], [_FULL]], len(links), axis=1)

    numeric = np.flatnonzero((links >= 0) & ~in_extras(links))
    thresholds = rounded_down(words[numeric].view(np.float64), dtype)
    ladder, rung, ladder_features = _group_keys(feature_of(links[numeric]), thresholds, _FULL)
    ladders = np.full((len(ladder_features), LADDER_SIZE), np.inf, dtype)
    ladders[ladder, GROUP + rung] = thresholds
    ladders[:, :GROUP] = ladders[:, 2 * GROUP - 1 : -GROUP : GROUP]
    n_rungs = np.zeros(len(ladders), np.int32)
    np.maximum.at(n_rungs, ladder, (rung + 1).astype(np.int32))
    columns[numeric], cuts[numeric] = 2 * ladder + 1 - (links[numeric] & MISSING_LEFT), rung

    listed = np.flatnonzero((links >= 0) & in_extras(links))
    goes_right = ~subset_members(trees, listed)
    keys = np.packbits(goes_right, axis=1).view(f"V{BYTE_VALUES // 8}")[:, 0]
    lookup, bit, lookup_features = _group_keys(feature_of(links[listed]), keys, 8)
    bits = np.zeros((len(lookup_features), 8, BYTE_VALUES), bool)
    bits[lookup, bit] = goes_right
    columns[listed], cuts[listed], masks[listed] = 2 * len(ladders) + lookup, 0, 1 << bit
    lookups = np.packbits(bits, axis=1, bitorder="little")
    encoding = ladder_features, n_rungs, ladders, len(ladders), lookup_features, lookups, len(bits)
    return Encoding(*encoding), tests


def _choose_depths(trees: Trees, tree: np.ndarray, depths: np.ndarray) -> tuple[Any, Any, float]:
    """How many levels of each tree are sifted and how many stepped, and the cost of it all."""
    n_levels, splits = int(depths.max()) + 1, trees.links >= 0
    places = tree[splits] * n_levels + depths[splits] + 1
    by_level = np.bincount(places, minlength=len(trees) * n_levels).reshape(-1, n_levels)
    n_steps = np.maximum(np.count_nonzero(by_level, axis=1)[:, None] - np.arange(n_levels), 0)
    n_sifts = by_level.cumsum(axis=1)
    costs = np.where(n_sifts > _FULL, np.inf, _SIFT * n_sifts + _STEP * n_steps)
    best = costs.argmin(axis=1)
    return best, n_steps[np.arange(len(best)), best], costs.min(axis=1).sum()


def _label_nodes(
    trees: Trees, tree: np.ndarray, levels: list[np.ndarray], sifted: np.ndarray
) -> np.ndarray:
    """Each node's label. Sifting gives out the first; a stepped split's children the next two."""
    stepped = (trees.links >= 0) & ~sifted
    sifts_before, steps_before = run_starts(sifted), run_starts(stepped)
    first, last = trees.starts[tree], trees.starts[tree + 1]
    lefts = (
        sifts_before[last] - sifts_before[first] + 1 + 2 * (steps_before[:-1] - steps_before[first])
    )
    rights = np.where(sifted, sifts_before[1:] - sifts_before[first], lefts + 1)
    labels = np.zeros(len(tree), np.int64)
    for level in levels:
        splits = level[trees.links[level] >= 0]
        labels[splits + 1] = np.where(sifted[splits], labels[splits], lefts[splits])
        labels[splits + distance_of(trees.links[splits])] = rights[splits]
    return labels


def _write(trees: Trees, dtype: Any) -> Program | None:
    """The trees as a `Program`, or None if the walk would be faster."""
    n_nodes = np.diff(trees.starts)
    if n_nodes.max() > _MAX_TREE_NODES:
        return None
    tree, entries = np.arange(len(trees)).repeat(n_nodes), trees.leaf_values()
    levels, depths = list(trees.levels()), trees.depths()
    n_sifted_levels, n_steps, cost = _choose_depths(trees, tree, depths)
    bounds = entries.indptr[trees.starts[:-1]]
    lowest = np.minimum.reduceat(entries.indices, bounds).astype(np.int64)
    widths = np.maximum.reduceat(entries.indices, bounds) - lowest + 1
    n_leaves = trees.n_leaves()
    walk_cost = np.sum(_WALK * (np.log2(n_leaves) + 1) + _OUTPUT * entries.nnz / n_leaves.sum())
    saving = walk_cost - cost - _OUTPUT * widths.sum()
    if saving < 0 or np.sum(widths * n_nodes) > _MAX_VALUES:
        return None
    encoding, tests = _encode_splits(trees, dtype)
    if saving < _COLUMN * (2 * encoding.n_ladders + encoding.n_lookups):
        return None

    splits = trees.links >= 0
    sifted = splits & (depths < n_sifted_levels[tree])
    labels = _label_nodes(trees, tree, levels, sifted)
    n_sifts = np.bincount(tree[sifted], minlength=len(trees))
    n_labels = n_nodes - n_sifts
    label_starts, value_starts = run_starts(n_labels), run_starts(widths * n_labels)
    steps, below = np.empty(label_starts[-1], np.int64), np.flatnonzero(~sifted)
    tests[0] *= TILE
    offsets, cuts, masks = tests[:, below]
    onwards = pack_step(offsets, cuts, masks, labels[below + splits[below]])
    steps[label_starts[tree[below]] + labels[below]] = onwards
    rights = labels[np.flatnonzero(sifted) + distance_of(trees.links[sifted])]
    sifts = np.rec.fromarrays([*tests[:, sifted], labels[sifted], rights], record_dtype(Sift))
    values, at = np.zeros(value_starts[-1]), np.arange(len(tree)).repeat(np.diff(entries.indptr))
    rows = entries.indices - lowest[tree[at]]
    values[value_starts[tree[at]] + rows * n_labels[tree[at]] + labels[at]] = entries.data
    plans = run_starts(n_sifts)[:-1], n_sifts, label_starts[:-1], n_labels, n_steps
    return Program(
        encoding=encoding,
        sifts=np.asarray(sifts).view(np.int64),
        steps=steps,
        plans=np.column_stack([*plans, value_starts[:-1], lowest, widths]),
        values=values,
        n_trees=len(trees),
        n_outputs=trees.n_outputs,
    )


def tiled_program(device: Device, trees: Trees, n_rows: int, dtype: Any) -> Program | None:
    """The trees' cached `Program`, or None if the walk is faster for this many rows."""
    if not device.solo or n_rows < _MIN_ROWS:
        return None
    # It is written once the walks so far have taken about as long as writing it will.
    n_walks = derived(trees, "walks", Counter)
    n_walks[dtype] += n_rows * len(trees)
    if n_walks[dtype] < 12 * len(trees.nodes) + 50_000:
        return None
    return derived(trees, ("tiled", dtype), lambda: _write(trees, dtype))


def add_by_tiles(device: Device, program: Program, X: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's leaf values to `sums`. X holds floats, by row or by column."""
    n_rows, n_features = X.shape
    n_tasks = n_rows * (program.n_trees + program.encoding.n_ladders) // _MIN_TASK_WALKS + 1
    if n_tasks > 1:
        n_tasks = min(_TASKS_PER_THREAD * device.n_workers, n_tasks)
    per_task = -(-n_rows // n_tasks)
    per_task += -per_task % TILE if per_task > TILE else 0
    n_columns = 2 * program.encoding.n_ladders + program.encoding.n_lookups
    tiles = device.aligned_zeros((n_tasks, n_columns + 1, TILE), np.uint8)
    tile_sums = np.zeros((n_tasks, program.n_outputs, TILE))
    values, down, across = (X, n_features, 1) if X.flags.c_contiguous else (X.T, 1, n_rows)
    rows = Rows(values, down, across, sums, n_rows, per_task, tiles, tile_sums)
    has_subsets = program.encoding.n_lookups > 0
    device.launch(
        PREDICT_TILES, n_tasks, program, rows, value=X.dtype.type, has_subsets=has_subsets
    )
