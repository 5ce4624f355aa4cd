"""The options and records that the stages of the histogram grower share.

Rows are cut into fixed *blocks*, and each block keeps its own rows partitioned by node, so no step
needs a scan across tasks. A block has two *strips*: the rows that the tree learns from, and the
held-out rows (out of the bag, or for validation), which only need to reach their leaves.

A histogram has one or more *planes*, each with an int64 *cell* per feature and bin. A *residual* is
the negative gradient. Each row adds its integer *gradient pair*:

- by class: its weight, to the plane of its class;
- packed: residual << 32 | hessian, to plane 0;
- otherwise: the residual to plane 0, and the hessian to plane 1.

If leaves have a minimum size, a last plane sums weight << count_bits | 1. By class, a row's weight
stands for its hessian. That is at least 1, so a side whose hessians sum to 0 has no rows.

Nodes are numbered as they are made, and siblings are neighbours.
"""

from typing import Annotated, Any, NamedTuple

from ...backend.dialect import (
    Bool,
    Float64,
    Float64s,
    Int8s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    Pointer,
    UInt8s,
    UInt64,
    UInt64s,
    int64,
    option,
)
from ..data.bins import N_BINS, Binned

PACKED: bool = option("packed")

#: Cells per feature. The extra ones keep the features' low bins out of each other's cache sets.
STRIDE = N_BINS + 8
LOW_HALF = int64(0xFFFFFFFF)
#: A row's role in a round. All but `IN_BAG` are held out.
IN_BAG, VALIDATION, OUT_OF_BAG = 0, 1, 2
#: The packed gain of a node that has not been searched; below that of one with no valid cut.
UNSEARCHED = -1 << 20


class Rules(NamedTuple):
    """The parameters of growth: the features to draw, the limits and the constraints."""

    #: Each feature's place in some shuffled orders of `n_choices`, or -1; (n_orders, n_features).
    feature_orders: Int32s
    n_choices: Int32
    n_orders: Int32
    n_drawn: Int32
    max_depth: Int32
    #: If not 0, growth is best-first.
    max_leaves: Int32
    min_rows_split: Int32
    min_rows_leaf: Int32
    min_weight_fraction: Float64
    min_gain: Float64
    ccp_alpha: Float64
    max_value: Float64
    monotonic_cst: Int8s
    has_sizes: Bool
    #: The low bits of a size, which count rows. There may be none if one row is enough for a leaf.
    count_bits: Int32
    #: Weights are in the plane of sizes, since the hessians are not weights.
    weighs_apart: Bool


class Scale(NamedTuple):
    """How one tree's integers relate to the user's numbers."""

    #: The value of a leaf whose residuals and hessians have equal sums.
    value_unit: Float64
    #: From a gain to the unit of `Trees.impurity`.
    gain_unit: Float64
    #: The L2 penalty, as a hessian.
    penalty: Float64


class Inputs(NamedTuple):
    """What the boosting algorithm fills in before each round."""

    gradient_pairs: Int64s  # (n_outputs, n_passes, n_rows)
    scales: Annotated[Any, Pointer(Scale)]  # (n_outputs,)
    roles: UInt8s
    has_held_out: Bool
    labels: Int32s  # by class
    sizes: Int64s  # for the plane of sizes, and for the weights of leaves
    keys: UInt64s  # by round


class Layout(NamedTuple):
    """The sizes of a job's arrays, and how its work is cut into tasks."""

    n_outputs: Int32
    #: Trees that grow together. A round has `n_waves` such waves.
    wave_size: Int32
    n_waves: Int32
    max_nodes: Int64
    #: The most leaves if growth is best-first, else 0.
    max_queued: Int64
    #: The most nodes of a tree that one step splits.
    width: Int32
    #: Pairs whose histograms are in the making at once: `width`, or 1 if each is searched as soon
    #: as it is summed.
    n_live: Int32
    #: Slots whose histograms stay, so that a child's can be had by subtraction.
    n_kept: Int32
    #: Summing fewer rows is faster than fetching a histogram from memory.
    kept_from_rows: Int32
    #: Planes without that of sizes, and cells in all planes.
    n_planes: Int32
    n_cells: Int64
    n_blocks: Int32
    block_rows: Int32
    #: One task sums a band of rows, for one group of features.
    n_bands: Int32
    blocks_per_band: Int32
    n_groups: Int32
    group_size: Int32
    #: Partial histograms per node: one per band on a CPU, which has no cheap atomics.
    n_copies: Int32
    n_search_groups: Int32
    search_size: Int32
    #: Teams that share the pairs of a search group, and the nodes of a block.
    n_pair_teams: Int32
    n_node_teams: Int32
    #: Per leaf: its classes' weights, or its weight, or nothing.
    n_sums: Int32


class Split(NamedTuple):
    """The best split found for a node."""

    packed_gain: Int64
    #: Ties go to the feature that was drawn first.
    draw: Int32
    feature: Int32
    #: The last bin that goes left. For a categorical feature the four words hold a bit per bin.
    cut: Int32
    missing_left: Bool
    word_0: Int64
    word_1: Int64
    word_2: Int64
    word_3: Int64
    value: Float64
    left_value: Float64
    right_value: Float64
    impurity: Float64
    weight: Int64


class ParentInfo(NamedTuple):
    """What a node inherits: its random key, monotonic bounds and depth.

    It also knows whether the split above it gained nothing.
    """

    path: UInt64
    lower: Float64
    upper: Float64
    depth: Int32
    parent_gained_nothing: Bool


class Pair(NamedTuple):
    """The children that the current step makes of one node; or the root, alone."""

    parent: Int32
    child: Int32
    n_children: Int32
    is_searched: Bool
    #: The larger child's slot holds the parent's histogram.
    inherits: Bool
    small_slot: Int32
    large_slot: Int32


class Progress(NamedTuple):
    """How far one tree has grown, and how many pairs the current step has made."""

    n_nodes: Int32
    #: No node before this one is waiting to be split. Best-first, it is the length of the queue.
    cursor: Int32
    n_pairs: Int64


class Waiting(NamedTuple):
    """A node in the queue of best-first growth."""

    #: The `gain_rank` of the node's split.
    rank: Int64
    node: Int64


Queue = Annotated[Any, Pointer(Waiting)]


class Work(NamedTuple):
    """Memory that one wave after another uses. Each array has a part per tree."""

    progress: Annotated[Any, Pointer(Progress)]
    pairs: Annotated[Any, Pointer(Pair)]  # (width,)
    parent_infos: Annotated[Any, Pointer(ParentInfo)]  # (max_nodes,)
    slots: Int32s  # (max_nodes,)
    subtree_gains: Float64s  # (max_nodes,)
    queue: Queue  # (max_queued,)
    candidates: Annotated[Any, Pointer(Split)]  # (width, 2, n_search_groups)
    items: Int32s  # (2, n_rows): nodes at even depths use one half, at odd depths the other
    spans: Int64s  # (n_blocks, 2, max_nodes): first item << 32 | number of items
    histograms: Int64s  # (n_kept + 2 n_live, n_cells)
    partials: Int64s  # (2, n_live, n_copies, n_cells), zero between steps


class Store(NamedTuple):
    """The trees of several rounds, until the host collects them. Each array is (n_trees, ...)."""

    n_nodes: Int32s
    splits: Annotated[Any, Pointer(Split)]
    #: The left child, or 0.
    children: Int32s
    #: The node itself, or the ancestor that pruning has made a leaf.
    owners: Int32s
    values: Float64s
    n_rows: Int64s
    sums: Int64s  # (n_trees, max_nodes, n_sums)


class Job(NamedTuple):
    """The data, rules and memory that every kernel of a round takes."""

    table: Binned
    rules: Rules
    inputs: Inputs
    layout: Layout
    work: Work
    store: Store
    #: For each place in a wave, how many waves have started since the store was emptied.
    clock: Int32s


class Tree(NamedTuple):
    """One tree's part of the job."""

    work: Work
    store: Store
    round: Int32
    #: At or past `n_outputs` for the idle places of a round's last wave.
    output: Int32
