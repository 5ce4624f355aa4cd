"""The leaf values of the robust losses, which are quantiles of the residuals, not Newton steps."""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import Bool, Float64, Float64s, Int32, Int64, Int64s, float64, int64
from ..hist_grower.frontier import child_info, isolates_missing
from ..hist_grower.records import IN_BAG, Job, Tree
from ..hist_grower.views import current_tree, items_at, span_of
from ..numeric.arithmetic import clip, magnitude
from ..tree.monotonic import middle_value
from .chunks import chunk_at
from .derivatives import Fit
from .order_statistics import (
    Sample,
    SharedPasses,
    finish_shared,
    first_of,
    last_of,
    part_of,
    passes_of,
    quantile_of,
    take_shared_step,
)

#: Later nodes are in trees of so many leaves that a team for each is enough.
MAX_SHARED_NODES = 511


class Residuals(NamedTuple):
    """The rows' `y - score` and weights, grouped by leaf, and room to find their quantiles."""

    #: Integer weights, by row, if the fit is weighted.
    row_weights: Int64s
    #: These two are laid out as the items are, so that each node's are contiguous in each block.
    values: Float64s
    weights: Int64s
    #: The fitted rows as a span per block.
    blocks: Int64s
    leaf_quantile: Float64
    #: For Huber's loss, the share of the residuals that count as inliers; else 0.
    inlier_share: Float64
    #: By node: the weighted sum of the distances from its value, and the weight. Zero at rest.
    deviations: Int64s
    passes: SharedPasses
    #: A leaf of more rows than this is cut into `n_parts`.
    shared_from_rows: Int64
    n_parts: Int32
    n_leaf_teams: Int32


class Step(NamedTuple):
    """Which step of a shared quantile search a launch takes, in how many parts per sample."""

    number: Int32
    n_parts: Int32


def _weight_of(fit: Fit, residuals: Residuals, row: Int64) -> Int64:
    return residuals.row_weights[row] if fit.weighted else int64(1) << 31


def gather_distances(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    """Write one chunk's absolute residuals, with weight 0 for rows out of the bag."""
    chunk = chunk_at(task, fit.n_fitted)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        residuals.values[row] = magnitude(fit.y[row] - fit.scores[row])
        in_bag = job.inputs.roles[row] == IN_BAG
        residuals.weights[row] = _weight_of(fit, residuals, row) if in_bag else int64(0)


def _all_rows(job: Job, residuals: Residuals) -> Sample:
    return Sample(residuals.values, residuals.weights, residuals.blocks, 1, job.layout.n_blocks)


def narrow_huber_delta(task: Int32, job: Job, residuals: Residuals, step: Step) -> None:
    """Take one shared step towards the quantile of the absolute residuals."""
    part = part_of(_all_rows(job, residuals), task, step.n_parts)
    take_shared_step(part, residuals.inlier_share, residuals.passes, step.number)


def set_huber_delta(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    """Set Huber's delta to the `inlier_share` quantile of the absolute residuals."""
    sample = _all_rows(job, residuals)
    if job.layout.n_blocks > 1:
        delta = finish_shared(sample, residuals.inlier_share, residuals.passes)
    else:
        delta = quantile_of(sample, residuals.inlier_share)
    if team.lane() == 0:
        fit.parameter[0] = delta


def gather_residuals(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    """Write one block's in-bag residuals and weights, leaf by leaf."""
    tree = current_tree(job, 0)
    for node in range(tree.work.progress[0].n_nodes):
        if tree.store.children[node] == 0:
            span = span_of(job, tree, 2 * task, node)
            items = items_at(job, tree, tree.work.parent_infos[node].depth, span.first)
            for i in range(team.lane(), span.n, team.size()):
                residuals.values[span.first + i] = fit.y[items[i]] - fit.scores[items[i]]
                residuals.weights[span.first + i] = _weight_of(fit, residuals, items[i])


def _is_leaf(tree: Tree, node: Int32) -> Bool:
    child = tree.store.children[node]
    return tree.store.owners[node] == node and (child == 0 or tree.store.owners[child] == node)


def _rows_of(job: Job, tree: Tree, residuals: Residuals, leaf: Int32) -> Sample:
    spans = team.tail(tree.work.spans, leaf)
    step = 2 * job.layout.max_nodes
    return Sample(residuals.values, residuals.weights, spans, step, job.layout.n_blocks)


def _is_shared(tree: Tree, residuals: Residuals, leaf: Int32) -> Bool:
    return leaf < MAX_SHARED_NODES and tree.store.n_rows[leaf] > residuals.shared_from_rows


def narrow_leaves(task: Int32, job: Job, residuals: Residuals, step: Step) -> None:
    """Take one shared step towards the quantile of each large leaf."""
    tree = current_tree(job, 0)
    for node in range(task // step.n_parts, tree.work.progress[0].n_nodes, residuals.n_leaf_teams):
        if _is_leaf(tree, node) and _is_shared(tree, residuals, node):
            part = part_of(_rows_of(job, tree, residuals, node), task % step.n_parts, step.n_parts)
            passes = passes_of(residuals.passes, node)
            take_shared_step(part, residuals.leaf_quantile, passes, step.number)


def set_leaf_quantiles(task: Int32, job: Job, residuals: Residuals) -> None:
    """Set the values of some leaves to the quantile of their residuals."""
    tree = current_tree(job, 0)
    for node in range(task, tree.work.progress[0].n_nodes, residuals.n_leaf_teams):
        if _is_leaf(tree, node):
            sample = _rows_of(job, tree, residuals, node)
            if _is_shared(tree, residuals, node):
                passes = passes_of(residuals.passes, node)
                value = finish_shared(sample, residuals.leaf_quantile, passes)
            else:
                value = quantile_of(sample, residuals.leaf_quantile)
            if team.lane() == 0:
                tree.store.values[node] = value


def _add_deviations(sample: Sample, centre: Float64, delta: Float64, deviations: Int64s) -> None:
    """Add up the weighted deviations from `centre`, clipped to `delta` and as shares of it."""
    total = int64(0)
    weight = int64(0)
    for index in range(sample.n_spans):
        for i in range(first_of(sample, index) + team.lane(), last_of(sample, index), team.size()):
            share = clip(sample.values[i] - centre, -delta, delta) / delta
            total += int64(share * float64(sample.weights[i]))
            weight += sample.weights[i]
    total = team.sum(total)
    weight = team.sum(weight)
    if team.lane() == 0:
        team.global_add(deviations, 0, total)
        team.global_add(deviations, 1, weight)


def sum_deviations(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    """Add up a part of some leaves' clipped deviations from their medians."""
    tree = current_tree(job, 0)
    n_parts = residuals.n_parts
    for node in range(task // n_parts, tree.work.progress[0].n_nodes, residuals.n_leaf_teams):
        if _is_leaf(tree, node) and fit.parameter[0] > 0:
            part = part_of(_rows_of(job, tree, residuals, node), task % n_parts, n_parts)
            deviations = team.tail(residuals.deviations, 2 * int64(node))
            _add_deviations(part, tree.store.values[node], fit.parameter[0], deviations)


def shift_huber_leaves(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    """Add to each leaf's median the mean of the clipped deviations from it: Huber's value."""
    tree = current_tree(job, 0)
    for node in range(team.lane(), tree.work.progress[0].n_nodes, team.size()):
        deviations = team.tail(residuals.deviations, 2 * int64(node))
        if deviations[1] > 0:
            tree.store.values[node] += fit.parameter[0] * (
                float64(deviations[0]) / float64(deviations[1])
            )
            deviations[0] = 0
            deviations[1] = 0


def enforce_monotonic_cst(task: Int32, job: Job) -> None:
    """Clip the new leaf values to monotonic bounds, which are recomputed from them."""
    tree = current_tree(job, 0)
    values = tree.store.values
    parent_infos = tree.work.parent_infos
    n_nodes = tree.work.progress[0].n_nodes
    if team.lane() == 0:
        for node in range(n_nodes - 1, -1, -1):
            child = tree.store.children[node]
            if tree.store.owners[node] == node and not _is_leaf(tree, node):
                share = float64(tree.store.n_rows[child]) / float64(tree.store.n_rows[node])
                split = tree.store.splits[node]
                if job.rules.monotonic_cst[split.feature] != 0 and isolates_missing(job, split):
                    share = float64(1)  # missing values must not move the bounds
                values[node] = values[child] * share + values[child + 1] * (1 - share)
        for node in range(n_nodes):
            child = tree.store.children[node]
            info = parent_infos[node]
            values[node] = clip(values[node], info.lower, info.upper)
            if child > 0:
                middle = clip(
                    middle_value(values[child], values[child + 1]), info.lower, info.upper
                )
                for side in range(2):
                    parent_infos[child + side] = child_info(
                        job, info, tree.store.splits[node], side, middle
                    )


GATHER_DISTANCES = Kernel(gather_distances, lanes=256)
NARROW_HUBER_DELTA = Kernel(narrow_huber_delta, lanes=256)
SET_HUBER_DELTA = Kernel(set_huber_delta, lanes=256)
GATHER_RESIDUALS = Kernel(gather_residuals, lanes=256)
NARROW_LEAVES = Kernel(narrow_leaves, lanes=256)
SET_LEAF_QUANTILES = Kernel(set_leaf_quantiles, lanes=256)
SUM_DEVIATIONS = Kernel(sum_deviations, lanes=256)
SHIFT_HUBER_LEAVES = Kernel(shift_huber_leaves, lanes=256)
ENFORCE_MONOTONIC_CST = Kernel(enforce_monotonic_cst)
