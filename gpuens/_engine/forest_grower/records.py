"""The options and records that the stages of the forest grower share.

A tree's rows are a sorted list of *items* (count << 32 | row), and a node owns a stretch of it.
Rows are stored by class and partitions are stable, so a node holds one run per class present.

A node's statistics are *channels*: sums of weight times target, as integers. With one class label
per row, a channel is one class's run, and its weighted targets are just the weights. Otherwise it
is one target column over all the node's rows.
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
    UInt16s,
    UInt64,
    option,
)

#: One random cut per feature, as in extra trees.
RANDOM_CUTS: bool = option("random_cuts")
#: Some feature is categorical.
CATEGORICAL: bool = option("categorical")
#: The type of weights and weighted targets: int32 when they are plain counts, else int64.
SUMMAND = option("summand")

Summand = Annotated[int, SUMMAND]
Summands = Annotated[Any, Pointer(SUMMAND)]


class Targets(NamedTuple):
    """y and the sample weights, in the order of the table's rows."""

    labels: Int32s  # by class
    class_ends: Int32s  # by class
    values: Float64s  # otherwise; (n_rows, n_outputs)
    n_outputs: Int32
    #: Real weights that multiply the counts, if `weighted`.
    weights: Float64s
    weights_per_tree: Int64
    weighted: Bool


class Rules(NamedTuple):
    """The parameters of growth: the features to draw, the limits and the constraints."""

    #: The features that each tree chooses among, if `has_subspaces`; (n_trees, n_choices).
    subspaces: Int32s
    has_subspaces: Bool
    n_choices: Int32
    feature_orders: Int32s  # (n_orders, n_choices)
    n_orders: Int32
    n_drawn: Int32
    max_depth: Int32
    min_rows_split: Int32
    min_rows_leaf: Int32
    #: Nodes of at least this many rows narrow the winning cut down to a single rank.
    refine_from: Int32
    #: Many categories that explain little of the classes are left in the order of their codes.
    doubts_categories: Bool
    min_weight_leaf: Float64
    min_gain: Float64
    #: From weight times impurity to the unit of `Trees.impurity`.
    impurity_scale: Float64
    #: From the engine's weights to the user's.
    weight_scale: Float64
    monotonic_cst: Int8s
    monotonic: Bool
    #: Each side needs a positive sum of each target.
    positive: Bool


class Region(NamedTuple):
    """A node that waits to be grown. It owns `n` items and `2 n - 1` slots for its subtree."""

    first: Int64
    slot: Int64
    #: A hash of the tree's seed and the way here, from which the node's random numbers derive.
    path: UInt64
    #: The bounds that monotonic constraints put on its values.
    lower: Float64
    upper: Float64
    n: Int32
    depth: Int32
    tree: Int32


Regions = Annotated[Any, Pointer(Region)]


class Channel(NamedTuple):
    """One class or one target column in a node: its sum, and the items that it covers."""

    total: Int64
    #: The target value for which a weighted target is zero.
    origin: Float64
    first: Int32
    last: Int32
    output: Int32


Channels = Annotated[Any, Pointer(Channel)]


class Rows(NamedTuple):
    """A node's items, and room for what `measure` works out from them."""

    items: Int64s
    weights: Summands
    weighted_targets: Summands
    ones: Summands
    channels: Channels
    n: Int32


class Stats(NamedTuple):
    """A node's total weight and score, and the scales of its integers."""

    weight: Int64
    min_weight_leaf: Int64
    #: The size of one integer step of weight, and of target, in this node.
    weight_unit: Float64
    value_unit: Float64
    #: The sum over channels of their totals.
    target_sum: Float64
    score: Float64
    n_channels: Int32
    #: If not 0, this many low bits of each weighted target hold the weight, which saves a pass.
    packed_bits: Int32
    pure: Bool
    splittable: Bool


class GrownNode(NamedTuple):
    """A finished node in its slot. Distances still count slots, used or not."""

    value: Int64
    link: Int64
    impurity: Float64
    weight: Float64
    n_rows: Int32


class Workspace(NamedTuple):
    """Memory for a wave of trees. A node finds its share from its first item, with no atomics."""

    items: Int64s  # (2, capacity): nodes at even depths use one half, at odd depths the other
    keys: UInt16s
    weights: Summands
    weighted_targets: Summands
    ones: Summands
    slots: Annotated[Any, Pointer(GrownNode)]
    #: Per slot: 0 if unused, else 1 plus the node's number of words in `extras`.
    marks: Int32s
    extras: Int64s
    capacity: Int64
    keys_per_item: Int32
    targets_per_item: Int32
    leaf_words_per_item: Int32
    channels_per_node: Int32


def row_of(item: Int64) -> Int64:
    """An item's row in the table."""
    return item & 0xFFFFFFFF


def count_of(item: Int64) -> Int32:
    """How often an item's row was drawn, or its whole weight."""
    return item >> 32
