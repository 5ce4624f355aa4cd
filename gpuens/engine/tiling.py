"""Decides whether trees are small enough for `tiled`, and writes them out as its program."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..backend import Device
from .tiled import PREDICT_TILES, TILE, Program, Rows
from .trees import MISSING_LEFT, Trees, distance_of, feature_of, in_extras, is_leaf, run_starts

#: Rough nanoseconds per row: to sift a split of float32, to step, to walk a step, to add an output.
_SIFT, _STEP, _WALK, _OUTPUT = 0.045, 0.6, 1.8, 0.5
_SUBSET_FACTOR = 4
#: Beyond this, stepping waits for memory, and the walk overlaps its misses better.
_MAX_TREE_NODES = 1 << 12
_MAX_VALUES = 1 << 25
_MIN_ROWS = 24
_TASKS_PER_THREAD = 4
_MIN_TASK_WALKS = 50_000

_programs: WeakKeyDictionary[Trees, dict[Any, Program | None]] = WeakKeyDictionary()


def _rounded_down(thresholds: np.ndarray, dtype: Any) -> np.ndarray:
    """Values of this type compare with these as they do with the thresholds themselves."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = thresholds.astype(dtype)
        return np.where(rounded > thresholds, np.nextafter(rounded, dtype(-np.inf)), rounded)


def _choose_steps(trees: Trees, tree: np.ndarray, dtype: Any) -> tuple[np.ndarray, float]:
    """Each tree's number of steps, or 0 for sifting; and the cost of them all."""
    depths = np.zeros(len(trees), np.int64)
    for depth, level in enumerate(trees.levels()):
        depths[tree[level]] = depth
    n_subsets = np.bincount(tree, (trees.links >= 0) & in_extras(trees.links))
    n_sifts = (trees.n_leaves() - 1 + _SUBSET_FACTOR * n_subsets) * np.dtype(dtype).itemsize / 4
    stepping = np.where(n_subsets > 0, np.inf, _STEP * depths)
    return depths * (stepping < _SIFT * n_sifts), np.minimum(stepping, _SIFT * n_sifts).sum()


def _write(trees: Trees, dtype: Any) -> Program | None:
    """None if the walk would be faster."""
    n_nodes = np.diff(trees.starts)
    if n_nodes.max() > _MAX_TREE_NODES:
        return None
    tree, entries = np.arange(len(trees)).repeat(n_nodes), trees.leaf_values()
    n_steps, cost = _choose_steps(trees, tree, dtype)
    bounds = entries.indptr[trees.starts[:-1]]
    lowest = np.minimum.reduceat(entries.indices, bounds).astype(np.int64)
    widths = np.maximum.reduceat(entries.indices, bounds) - lowest + 1
    value_starts, n_leaves = run_starts(widths * n_nodes), trees.n_leaves()
    walk_cost = np.sum(_WALK * (np.log2(n_leaves) + 1) + _OUTPUT * entries.nnz / n_leaves.sum())
    if cost + _OUTPUT * widths.sum() > walk_cost or value_starts[-1] > _MAX_VALUES:
        return None

    node = np.arange(len(tree))
    own_number = node - trees.starts[tree]
    values, at = np.zeros(value_starts[-1]), node.repeat(np.diff(entries.indptr))
    rows = entries.indices - lowest[tree[at]]
    values[value_starts[tree[at]] + rows * n_nodes[tree[at]] + own_number[at]] = entries.data

    leaves: Any = is_leaf(trees.links)
    tests = np.flatnonzero(~leaves | (n_steps[tree] > 0))
    words, links = trees.nodes[tests].T
    children = np.column_stack([tests + 1, tests + distance_of(links)])
    children = np.where(leaves[tests, None], tests[:, None], children)
    first_leaves = np.flatnonzero(leaves)[run_starts(leaves)[children]]
    sides = own_number[np.where(n_steps[tree[tests], None] > 0, children, first_leaves)]
    sources, columns = np.unique(feature_of(links) << 1 | links & MISSING_LEFT, return_inverse=True)
    test_starts = run_starts(np.bincount(tree[tests], minlength=len(trees)))
    plans = test_starts[:-1], test_starts[1:], n_steps, value_starts[:-1], n_nodes, lowest, widths
    return Program(
        sources=sources.astype(np.int32),
        n_columns=len(sources),
        thresholds=_rounded_down(words.view(np.float64), dtype),
        offsets=(columns * TILE).astype(np.int32),
        sides=sides.astype(np.uint16),
        subsets=np.where(in_extras(links), words, -1),
        extras=trees.extras,
        plans=np.column_stack(plans),
        values=values,
        n_trees=len(trees),
        n_outputs=trees.n_outputs,
    )


def add_by_tiles(device: Device, trees: Trees, values: Any, sums: Any) -> bool:
    """Add the trees to `sums` if this way is the faster, and say whether it was."""
    n_rows, dtype = len(values), values.dtype.type
    if not device.solo or n_rows < _MIN_ROWS:
        return False
    written = _programs.setdefault(trees, {})
    if dtype not in written:
        if n_rows * len(trees) < 8 * len(trees.nodes) + 50_000:  # writing it would take longer
            return False
        written[dtype] = _write(trees, dtype)
    if (program := written[dtype]) is None:
        return False
    n_tasks = min(_TASKS_PER_THREAD * device.n_workers, n_rows * len(trees) // _MIN_TASK_WALKS + 1)
    per_task = -(-n_rows // (n_tasks * TILE)) * TILE
    tiles = device.aligned_zeros((n_tasks, program.n_columns, TILE), dtype)
    tile_sums = np.zeros((n_tasks, trees.n_outputs, TILE))
    rows = Rows(values, sums, n_rows, values.shape[1], per_task, tiles, tile_sums)
    device.launch(PREDICT_TILES, n_tasks, program, rows, value=dtype, has_subsets=trees.has_subsets)
    return True
