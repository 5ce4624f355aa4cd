"""The leaf values of the robust losses, which are quantiles of the residuals, not Newton steps."""

from typing import NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import Bool, Float64, Float64s, Int32, Int64, Int64s, float64, int32, int64
from ..arithmetic import INFINITY_BITS, clip, from_order, magnitude, to_order
from ..levels.frontier import child_bud, isolates_missing
from ..levels.records import IN_BAG, LOW_HALF, Job, Tree
from ..levels.views import current_tree, items_at, span_of
from .chunks import chunk_at
from .gradients import Fit

_BUCKETS = 256


class Residuals(NamedTuple):
    #: Integer weights, by row, if the fit is weighted.
    row_weights: Int64s
    #: These two are laid out as the items are, so that each node's are contiguous in each block.
    values: Float64s
    weights: Int64s
    #: One span that covers them all.
    whole: Int64s
    leaf_quantile: Float64
    #: For Huber's loss, the share of the residuals that count as inliers; else 0.
    inlier_share: Float64
    n_teams: Int32


class Sample(NamedTuple):
    """Some stretches of the residuals."""

    residuals: Residuals
    spans: Int64s
    span_step: Int64
    n_spans: Int32


class _Range(NamedTuple):
    low: Float64
    high: Float64


def _first_of(sample: Sample, index: Int32) -> Int64:
    return sample.spans[index * sample.span_step] >> 32


def _last_of(sample: Sample, index: Int32) -> Int64:
    return _first_of(sample, index) + (sample.spans[index * sample.span_step] & LOW_HALF)


def _bucket(value: Float64, bounds: _Range) -> Int32:
    """0 below the bounds, and `_BUCKETS - 1` above them."""
    share = (clip(value, bounds.low, bounds.high) - bounds.low) / (bounds.high - bounds.low)
    return int32(share * (_BUCKETS - 3)) + int32(value >= bounds.low) + int32(value > bounds.high)


def _range_in(sample: Sample, bounds: _Range, bucket: Int32) -> _Range:
    """Of the values in this bucket, or of all if it is -1."""
    infinity = team.from_bits(INFINITY_BITS)
    low = to_order(infinity)
    high = to_order(-infinity)
    for index in range(sample.n_spans):
        for i in range(
            _first_of(sample, index) + team.lane(), _last_of(sample, index), team.size()
        ):
            value = sample.residuals.values[i]
            is_inside = (bucket < 0) | (_bucket(value, bounds) == bucket)
            low = min(low, to_order(value if is_inside else infinity))
            high = max(high, to_order(value if is_inside else -infinity))
    return _Range(from_order(team.min(low)), from_order(team.max(high)))


def _bucket_reaching(weights: Int64s, quantile: Float64) -> Int32:
    total = int64(0)
    for start in range(0, _BUCKETS, team.size()):
        bucket = start + team.lane()
        earlier, added = team.running_sum(weights[bucket])
        weights[bucket] += total + earlier
        total += added
    n_short = int32(0)
    for bucket in range(team.lane(), _BUCKETS, team.size()):
        n_short += int32(float64(weights[bucket]) < quantile * float64(total))
    return min(max(team.sum(n_short), int32(1)), int32(_BUCKETS - 2))


def _quantile(sample: Sample, quantile: Float64) -> Float64:
    """The lowest value with this share of the weight at or below it; 0 if there are no values.

    Each pass spreads buckets over the range that is still open, and keeps one.
    """
    weights = team.scratch(int64, _BUCKETS)
    bounds = _range_in(sample, _Range(0, 1), -1)
    while bounds.low < bounds.high:
        for bucket in range(team.lane(), _BUCKETS, team.size()):
            weights[bucket] = 0
        team.sync()
        for index in range(sample.n_spans):
            for i in range(
                _first_of(sample, index) + team.lane(), _last_of(sample, index), team.size()
            ):
                team.add(
                    weights,
                    _bucket(sample.residuals.values[i], bounds),
                    sample.residuals.weights[i],
                )
        team.sync()
        bounds = _range_in(sample, bounds, _bucket_reaching(weights, quantile))
    return bounds.low if bounds.low == bounds.high else float64(0)


def _pull(sample: Sample, centre: Float64, reach: Float64) -> Float64:
    """The weighted mean of the distances from `centre`, each held within `reach`."""
    total = int64(0)
    weight = int64(0)
    for index in range(sample.n_spans):
        for i in range(
            _first_of(sample, index) + team.lane(), _last_of(sample, index), team.size()
        ):
            share = clip(sample.residuals.values[i] - centre, -reach, reach) / reach
            total += int64(share * float64(sample.residuals.weights[i]))
            weight += sample.residuals.weights[i]
    return reach * (float64(team.sum(total)) / float64(max(team.sum(weight), int64(1))))


def _weight_of(fit: Fit, residuals: Residuals, row: Int64) -> Int64:
    return residuals.row_weights[row] if fit.weighted else int64(1) << 31


def gather_distances(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    chunk = chunk_at(task, fit.n_fitted)
    for row in range(chunk.first + team.lane(), chunk.first + chunk.n, team.size()):
        residuals.values[row] = magnitude(fit.y[row] - fit.scores[row])
        in_bag = job.inputs.roles[row] == IN_BAG
        residuals.weights[row] = _weight_of(fit, residuals, row) if in_bag else int64(0)


def set_huber_reach(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    reach = _quantile(Sample(residuals, residuals.whole, 0, 1), residuals.inlier_share)
    if team.lane() == 0:
        fit.parameter[0] = reach


def gather_residuals(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    tree = current_tree(job, 0)
    for node in range(tree.work.progress[0].n_nodes):
        if tree.store.children[node] == 0:
            span = span_of(job, tree, 2 * task, node)
            items = items_at(job, tree, tree.work.buds[node].depth, span.first)
            for i in range(team.lane(), span.n, team.size()):
                residuals.values[span.first + i] = fit.y[items[i]] - fit.scores[items[i]]
                residuals.weights[span.first + i] = _weight_of(fit, residuals, items[i])


def _is_leaf(tree: Tree, node: Int32) -> Bool:
    child = tree.store.children[node]
    return tree.store.owners[node] == node and (child == 0 or tree.store.owners[child] == node)


def revalue_leaves(task: Int32, job: Job, fit: Fit, residuals: Residuals) -> None:
    tree = current_tree(job, 0)
    layout = job.layout
    for node in range(task, tree.work.progress[0].n_nodes, residuals.n_teams):
        if _is_leaf(tree, node):
            spans = team.tail(tree.work.spans, node)
            sample = Sample(residuals, spans, 2 * layout.max_nodes, layout.n_blocks)
            value = _quantile(sample, residuals.leaf_quantile)
            if residuals.inlier_share > 0 and fit.parameter[0] > 0:
                value += _pull(sample, value, fit.parameter[0])
            if team.lane() == 0:
                tree.store.values[node] = value


def restore_monotony(task: Int32, job: Job) -> None:
    """New leaf values need new walls: halfway between the means of a constrained split's sides."""
    tree = current_tree(job, 0)
    values = tree.store.values
    buds = tree.work.buds
    n_nodes = tree.work.progress[0].n_nodes
    if team.lane() == 0:
        for node in range(n_nodes - 1, -1, -1):
            child = tree.store.children[node]
            if tree.store.owners[node] == node and not _is_leaf(tree, node):
                share = float64(tree.store.n_rows[child]) / float64(tree.store.n_rows[node])
                split = tree.store.splits[node]
                if job.rules.directions[split.feature] != 0 and isolates_missing(job, split):
                    share = float64(1)  # the walls above belong between numbers
                values[node] = values[child] * share + values[child + 1] * (1 - share)
        for node in range(n_nodes):
            child = tree.store.children[node]
            bud = buds[node]
            values[node] = clip(values[node], bud.lower, bud.upper)
            if child > 0:
                middle = values[child] * float64(0.5) + values[child + 1] * float64(0.5)
                wall = clip(middle, bud.lower, bud.upper)
                for side in range(2):
                    buds[child + side] = child_bud(job, bud, tree.store.splits[node], side, wall)


GATHER_DISTANCES = Kernel(gather_distances, lanes=256)
SET_HUBER_REACH = Kernel(set_huber_reach, lanes=256)
GATHER_RESIDUALS = Kernel(gather_residuals, lanes=256)
REVALUE_LEAVES = Kernel(revalue_leaves, lanes=256)
RESTORE_MONOTONY = Kernel(restore_monotony)
