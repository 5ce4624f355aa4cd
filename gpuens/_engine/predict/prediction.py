"""Evaluates trees on a device, a chunk of rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ...backend import Device
from ..collective import own_rows
from ..data.columns import by_rows, float_type, is_readable, upload, upload_in_parts
from ..data.sampling import Bootstrap, draw_counts
from ..numeric.runs import run_starts
from ..tree.flat import Trees, concatenate
from .tiling import add_by_tiles, tiled_program
from .walk import WALK_TREES, Answers, Model, Queries

_NO_EXTRAS = np.zeros(1, np.int64)
#: Rows times trees below which a second thread costs more than it brings.
_MIN_WALKS_PER_TASK = 4096
#: A row's way down a tree, in the unit of `Tuning.launch_steps`.
_STEPS_PER_WALK = 16


def extras_of(trees: Trees) -> np.ndarray:
    """The trees' extras, but never empty, since `distance_to_child` reads word 0."""
    return trees.extras if len(trees.extras) else _NO_EXTRAS


def _models_on(device: Device, trees: Trees, first: int = 0) -> Iterator[tuple[int, Model]]:
    """The trees, in parts if a GPU cannot hold them all, each with the number of its first."""
    if len(trees) == 1 or device.can_hold(trees, trees.nodes.nbytes + trees.extras.nbytes):
        arrays = device.resident(trees, (trees.nodes, trees.starts, extras_of(trees)))
        yield first, Model(arrays[0], arrays[1], arrays[2], len(trees), trees.n_outputs)
        return
    half = len(trees) // 2
    yield from _models_on(device, trees.part(0, half), first)
    yield from _models_on(device, trees.part(half, len(trees)), first + half)


def _waves(model: Model, size: int) -> Iterator[tuple[int, Model]]:
    for first in range(0, model.n_trees, size):
        n_trees = min(size, model.n_trees - first)
        yield first, model._replace(starts=model.starts[first:], n_trees=n_trees)


def _walk(device: Device, trees: Trees, model: Model, queries: Queries, answers: Answers) -> None:
    device.launch(
        WALK_TREES,
        -(-queries.n_rows // queries.rows_per_task),
        model,
        queries,
        answers,
        value=queries.values.dtype.type,
        has_subsets=trees.has_subsets,
    )


def _add_leaves(device: Device, trees: Trees, model: Model, X: Any, sums: Any) -> None:
    """Add each row's leaf values to `sums`.

    On a GPU, rows travel beside the walk of those before them, and no launch is endless.
    """
    if device.solo:
        _walk(
            device,
            trees,
            model,
            _queries(device, model, upload(device, X)),
            Answers(sums, None, False),
        )
        return
    n_rows = device.tuning.enough_tasks * device.tuning.predicted_rows_per_task
    wave_size = max(device.tuning.launch_steps // (n_rows * _STEPS_PER_WALK), 1)
    for index, values in enumerate(upload_in_parts(device, X, n_rows)):
        queries, answers = (
            _queries(device, model, values),
            Answers(sums[index * n_rows :], None, False),
        )
        for first, wave in _waves(model, wave_size):
            if first:
                device.wait()
            _walk(device, trees, wave, queries, answers)


def _rows_per_task(device: Device, n_rows: int, n_trees: int) -> int:
    most, per_task = device.tuning.predicted_rows_per_task, _MIN_WALKS_PER_TASK // n_trees + 1
    if n_rows > per_task:
        n_tasks = -(-n_rows // (most * device.n_workers)) * device.n_workers
        per_task = max(-(-n_rows // n_tasks), per_task)
    return min(per_task, most)


def check_width(trees: Trees, X: Any) -> None:
    if X.shape[1] != trees.n_features:
        raise ValueError(f"X has {X.shape[1]} features, not {trees.n_features}.")


def _queries(device: Device, model: Model, values: Any) -> Queries:
    per_task = _rows_per_task(device, len(values), model.n_trees)
    return Queries(values, len(values), values.shape[1], per_task, None, 0, False)


def _chunks(device: Device, trees: Trees, X: Any, n_results: int) -> Iterator[tuple[slice, Any]]:
    check_width(trees, X)
    size = max(device.batch_bytes() // (8 * (X.shape[1] + n_results)), 1)
    size *= device.n_workers if X.shape[0] > size else 1
    for start in range(0, X.shape[0], size):
        rows = slice(start, start + size)
        yield rows, X[rows] if X.shape[0] > size else X


def predict_sums(device: Device, trees: Trees, X: Any, start: Any = None) -> np.ndarray:
    """`start` plus each row's leaf in each tree, in that order; shape (n_rows, n_outputs)."""
    result = np.zeros((X.shape[0], trees.n_outputs))
    if start is not None:
        result[:] = start
    program = tiled_program(device, trees, len(result), float_type(X.dtype))
    if program is not None and isinstance(X, np.ndarray) and is_readable(X) and X.flags.aligned:
        check_width(trees, X)
        add_by_tiles(device, program, X, result)
        return result
    for first, model in _models_on(device, trees):
        for rows, chunk in _chunks(device, trees, X, trees.n_outputs):
            if start is None and first == 0:
                sums = device.xp.zeros((chunk.shape[0], trees.n_outputs), np.float64)
            else:
                sums = device.to_device(result[rows])
            if program is None:
                _add_leaves(device, trees, model, chunk, sums)
            else:
                add_by_tiles(device, program, upload(device, chunk), sums)
            result[rows] = device.to_host(sums)
            del sums  # or a GPU would hold two chunks' at once
    return result


def find_leaves(device: Device, trees: Trees, X: Any) -> np.ndarray:
    """Each row's leaf, numbered within its tree; shape (n_rows, n_trees)."""
    result = np.empty((X.shape[0], len(trees)), np.intp)
    for first, model in _models_on(device, trees):
        for rows, chunk in _chunks(device, trees, X, model.n_trees):
            leaves = device.xp.empty((chunk.shape[0], model.n_trees), np.int32)
            queries = _queries(device, model, upload(device, chunk))
            _walk(device, trees, model, queries, Answers(None, leaves, True))
            result[rows, first : first + model.n_trees] = device.to_host(leaves)
            del leaves, queries
    return result


def predict_out_of_bag(
    device: Device, trees: Trees, X: Any, bootstrap: Bootstrap, seeds: np.ndarray
) -> np.ndarray:
    """Each row's mean over the trees that did not draw it, or NaN if all did."""
    X, comm = own_rows(X)
    trees = concatenate(comm.allgather(trees)[: len(seeds)])
    xp, n_rows, X = device.xp, X.shape[0], by_rows(X)
    urn = bootstrap.urn(device)
    sums, n_votes = xp.zeros((n_rows, trees.n_outputs), np.float64), xp.zeros(n_rows, np.int64)
    for offset, model in _models_on(device, trees):
        budget = device.n_workers * device.batch_bytes()
        for first, wave in _waves(model, max(budget // (16 * bootstrap.n_rows), device.n_workers)):
            counts = draw_counts(device, urn, seeds[offset + first :][: wave.n_trees])
            if comm.size > 1:
                counts = xp.take(counts, device.to_device(comm.row_numbers), axis=1)
            n_votes += xp.sum(counts == 0, axis=0)
            for rows, chunk in _chunks(device, trees, X, trees.n_outputs):
                queries = _queries(device, wave, upload(device, chunk))._replace(
                    counts=counts.reshape(-1)[rows.start :], counts_per_tree=n_rows, skips=True
                )
                _walk(device, trees, wave, queries, Answers(sums[rows], None, False))
                del queries
    with np.errstate(invalid="ignore"):
        return comm.join(device.to_host(sums) / device.to_host(n_votes)[:, None])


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
