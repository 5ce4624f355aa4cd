"""Gives a node's categories an order, so that a cut can divide them."""

from ...backend import team
from ...backend.dialect import (
    Int32,
    Int32s,
    Int64,
    float64,
    int32,
    int64,
)
from ..data.bins import N_BINS
from ..numeric.arithmetic import to_order
from ..tree.categorical import category_key, code_of, count_up_to
from ..tree.criterion import BY_CLASS
from .cuts import Search, sums_at

#: A category's mean is drawn towards the node's, as if it had this many more rows at that mean.
_PRIOR_ROWS = 10


def _heaviest_class(search: Search, n_bins: Int32) -> Int32:
    """The class with the most weight in the node, whose share orders the categories."""
    main_class = int32(0)
    if BY_CLASS:
        heaviest = int64(0)
        for plane in range(search.n_planes):
            total = int64(0)
            for bin_ in range(team.lane(), n_bins, team.size()):
                total += search.cells[plane * search.per_plane + bin_]
            total = team.sum(total)
            main_class = plane if total > heaviest else main_class
            heaviest = max(heaviest, total)
    return main_class


def order_categories(search: Search, n_bins: Int32, n_rows: Int64, bins: Int32s) -> Int32:
    """List the node's categories by their smoothed mean residual; return how many there are."""
    keys = team.scratch(int64, N_BINS)
    main_class = _heaviest_class(search, n_bins)
    sum_residuals = int64(0)
    sum_hessians = int64(0)
    for bin_ in range(team.lane(), n_bins, team.size()):
        sum_residuals += sums_at(search, bin_, main_class).sum_residuals
        sum_hessians += sums_at(search, bin_, main_class).sum_hessians
    sum_hessians = max(team.sum(sum_hessians), int64(1))
    mean = float64(team.sum(sum_residuals)) / float64(sum_hessians)
    prior = float64(sum_hessians) * _PRIOR_ROWS / float64(max(n_rows, int64(1)))
    if BY_CLASS:
        prior = float64(0)

    n_present = int32(0)
    for start in range(0, n_bins, team.size()):
        bin_ = min(start + team.lane(), n_bins - 1)
        own = sums_at(search, bin_, main_class)
        is_present = team.covers(start + team.lane(), n_bins) and own.sum_hessians > 0
        earlier, n_more = team.running_count(is_present)
        if is_present:
            excess = (float64(own.sum_residuals) - mean * float64(own.sum_hessians)) / (
                float64(own.sum_hessians) + prior
            )
            keys[n_present + earlier] = category_key(to_order(excess), bin_)
        n_present += n_more
    team.sync()
    for i in range(team.lane(), n_present, team.size()):
        bins[count_up_to(keys, n_present, keys[i]) - 1] = code_of(keys[i])
    team.sync()
    return n_present
