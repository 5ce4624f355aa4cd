"""Completes the histograms of a step's new nodes, and finds each node's best split."""

from ...backend import Kernel, team
from ...backend.dialect import (
    SOLO,
    Int32,
    Int64,
    Int64s,
    int32,
    int64,
    option,
    vectorized,
)
from ..data.bins import N_BINS
from ..tree.categorical import HALF_WORDS, subset_word
from ..tree.gain import cut_of, gain_of, gain_rank
from .categories import order_categories
from .cuts import Found, LeftSums, Places, Search, best_cut, left_of, sums_at, value_of
from .frontier import beats, no_split
from .histograms import partial_of, sum_pair
from .records import PACKED, STRIDE, UNSEARCHED, Job, Pair, Scale, Split, Tree
from .screening import UNBOUNDED, gain_upper_bound, padded
from .views import (
    child_in_turn,
    current_tree,
    draw_of,
    is_drawn_by,
    may_split,
    needs_histograms,
    partitioned_pair,
)

#: Each pair is summed right before it is searched, while its cells are in a CPU's cache.
SUMS_TOO: bool = option("sums_too")

#: Features whose upper bounds are compared, so that the likeliest is scored first.
_AT_ONCE = 64


def _histogram_of(job: Job, tree: Tree, slot: Int32) -> Int64s:
    return team.tail(tree.work.histograms, slot * job.layout.n_cells)


def _fetch(cells: Int64s, n: Int32) -> None:
    for line in range(0, n, 8):
        team.prefetch(cells, line)


@vectorized(8)
def _complete(
    job: Job, tree: Tree, pair: Pair, index: Int32, turn: Int32, first: Int64, n: Int32
) -> None:
    """Fill `n` cells of one child's histogram: by subtraction, or from the partial sums."""
    small = team.tail(_histogram_of(job, tree, pair.small_slot), first)
    large = team.tail(_histogram_of(job, tree, pair.large_slot), first)
    if turn == 1 and pair.inherits:
        for cell in range(team.lane(), n, team.size()):
            large[cell] -= small[cell]
    else:
        if SOLO:
            if pair.inherits:
                _fetch(large, n)
        own = team.tail(_histogram_of(job, tree, _slot_in_turn(pair, turn)), first)
        for copy in range(job.layout.n_copies):
            partial = team.tail(partial_of(job, tree, index, turn, copy), first)
            for cell in range(team.lane(), n, team.size()):
                own[cell] = partial[cell] + (own[cell] if copy > 0 else int64(0))
                partial[cell] = 0


def _slot_in_turn(pair: Pair, turn: Int32) -> Int32:
    return pair.large_slot if turn == 1 else pair.small_slot


def _describe(
    search: Search,
    places: Places,
    left_sums: LeftSums,
    found: Found,
    scale: Scale,
    feature: Int32,
    draw: Int32,
) -> Split:
    """The `Split` for a feature's best cut, with its children's values.

    Bins that are empty in this node go to the heavier side, or between numbers to the nearer.
    """
    node_sums = found.node_sums
    value = value_of(search, node_sums.sum_residuals, node_sums.sum_hessians) * scale.value_unit
    if found.packed_gain < 0:
        return no_split(found.packed_gain, value)
    others = team.scratch(int32, HALF_WORDS)
    for word in range(team.lane(), HALF_WORDS, team.size()):
        others[word] = 0
    team.sync()
    place = cut_of(found.packed_gain)
    left = left_of(left_sums, place)
    left_is_heavier = left.sum_hessians > node_sums.sum_hessians - left.sum_hessians
    n_alike = int32(0)
    for other in range(team.lane(), places.n, team.size()):
        n_alike += int32(left_of(left_sums, other).sum_hessians == left.sum_hessians)
    n_alike = team.sum(n_alike)
    cut = places.n if place + n_alike == places.n else place + ((n_alike + 1) >> 1)
    missing_left = left_is_heavier
    if places.is_listed:
        for other in range(team.lane(), places.n, team.size()):
            bin_ = places.bins[other]
            is_other = (other <= place) != left_is_heavier
            team.set_bits(others, bin_ >> 5, int32(int64(is_other) << (bin_ & 31)))
        team.sync()
        missing_left = ((others[0] & 1) == 1) != left_is_heavier
    elif sums_at(search, 0, 0).sum_hessians > 0:
        missing_left = places.missing_left
    right_value = value_of(
        search,
        node_sums.sum_residuals - left.sum_residuals,
        node_sums.sum_hessians - left.sum_hessians,
    )
    split = Split(
        found.packed_gain,
        draw,
        feature,
        cut,
        missing_left,
        subset_word(others, 0, left_is_heavier),
        subset_word(others, 1, left_is_heavier),
        subset_word(others, 2, left_is_heavier),
        subset_word(others, 3, left_is_heavier),
        value,
        value_of(search, left.sum_residuals, left.sum_hessians) * scale.value_unit,
        right_value * scale.value_unit,
        gain_of(found.packed_gain) * scale.gain_unit,
        found.weight,
    )
    team.sync()
    return split


def _search_of(job: Job, tree: Tree, node: Int32, cells: Int64s, feature: Int32) -> Search:
    info = tree.work.parent_infos[node]
    scale = job.inputs.scales[tree.output]
    return Search(
        team.tail(cells, int64(feature) * STRIDE),
        int64(job.table.row_bytes) * STRIDE,
        job.layout.n_planes,
        job.rules,
        info.lower / scale.value_unit,
        info.upper / scale.value_unit,
        scale.penalty,
        job.rules.monotonic_cst[feature],
        tree.store.splits[0].weight,
    )


def _consider(
    job: Job, tree: Tree, node: Int32, cells: Int64s, feature: Int32, draw: Int32, rival: Split
) -> Split:
    """The better of `rival` and this feature's best split."""
    left_sums = LeftSums(
        team.scratch(int64, N_BINS), team.scratch(int64, N_BINS), team.scratch(int64, N_BINS)
    )
    bins = team.scratch(int32, N_BINS)
    search = _search_of(job, tree, node, cells, feature)
    scale = job.inputs.scales[tree.output]
    is_categorical = job.table.categorical[feature] != 0
    n_places = job.table.n_bins[feature] - 1
    n_arrangements = 1 + int32(sums_at(search, 0, 0).sum_hessians > 0 and not is_categorical)
    if is_categorical:
        n_places = order_categories(search, n_places + 1, tree.store.n_rows[node], bins)
    best = rival
    for arrangement in range(n_arrangements):
        places = Places(bins, is_categorical, n_places, arrangement == 1)
        found = best_cut(search, places, left_sums)
        if beats(found.packed_gain, draw, best):
            best = _describe(search, places, left_sums, found, scale, feature, draw)
    return best


def _upper_bound(job: Job, node_search: Search, feature: Int32) -> Int64:
    """A bound on a feature's packed gain; `UNBOUNDED` where there is no cheap one."""
    if SOLO:
        if PACKED:
            if job.table.categorical[feature] == 0:
                cells = team.tail(node_search.cells, int64(feature) * STRIDE)
                return gain_upper_bound(node_search, cells, job.table.n_bins[feature])
    return UNBOUNDED


def _search_child(job: Job, tree: Tree, index: Int32, turn: Int32, group: Int32) -> Split:
    """Complete one child's histograms for a group of features, and return its best split."""
    upper_bounds = team.scratch(int64, _AT_ONCE)
    layout = job.layout
    pair = partitioned_pair(job, tree, index)
    node = child_in_turn(tree, pair, turn)
    info = tree.work.parent_infos[node]
    cells = _histogram_of(job, tree, _slot_in_turn(pair, turn))
    node_search = _search_of(job, tree, node, cells, 0)
    is_searched = node == 0 or may_split(job, tree, node)
    best = no_split(UNSEARCHED, 0)
    start = int32(int64(group) * layout.search_size)
    stop = min(start + layout.search_size, job.table.n_features)
    for first in range(start, stop, _AT_ONCE):
        n = min(stop - first, int32(_AT_ONCE))
        likeliest = int32(0)
        highest = int64(UNSEARCHED)
        for i in range(n):
            feature = first + i
            is_drawn = is_drawn_by(job, info, feature)
            if is_drawn or layout.n_kept > 0:
                for plane in range(layout.n_planes + int32(job.rules.has_sizes)):
                    first_cell = (int64(plane) * job.table.row_bytes + feature) * STRIDE
                    _complete(
                        job, tree, pair, index, turn, first_cell, padded(job.table.n_bins[feature])
                    )
            upper_bound = int64(UNSEARCHED)
            if is_drawn and is_searched:
                upper_bound = _upper_bound(job, node_search, feature)
            if upper_bound > highest and upper_bound != UNBOUNDED:
                likeliest = i
                highest = upper_bound
            if team.lane() == 0:
                upper_bounds[i] = upper_bound
        team.sync()
        for turn_of_feature in range(n):
            i = likeliest + turn_of_feature
            i = i if i < n else i - n
            if upper_bounds[i] != UNSEARCHED and gain_rank(upper_bounds[i]) >= gain_rank(
                best.packed_gain
            ):
                draw = draw_of(job, info, first + i)
                if beats(upper_bounds[i], draw, best):
                    best = _consider(job, tree, node, cells, first + i, draw, best)
        team.sync()
    return best


def search_children(task: Int32, job: Job) -> None:
    """Find the best split in one group of features, for some of one tree's new nodes."""
    layout = job.layout
    group = task // layout.n_pair_teams % layout.n_search_groups
    tree = current_tree(job, task // layout.n_pair_teams // layout.n_search_groups)
    n_pairs = int32(tree.work.progress[0].n_pairs)
    for index in range(task % layout.n_pair_teams, n_pairs, layout.n_pair_teams):
        pair = tree.work.pairs[index]
        if needs_histograms(job, tree, pair):
            if SOLO:
                if SUMS_TOO:
                    sum_pair(job, tree, index, 0, group)
            for turn in range(pair.n_children):
                best = _search_child(job, tree, index, turn, group)
                if team.lane() == 0:
                    place = (2 * int64(index) + turn) * layout.n_search_groups + group
                    tree.work.candidates[place] = best


SEARCH_CHILDREN = Kernel(search_children)
