"""Exact path-dependent SHAP values, by quadrature.

On the path to a leaf, feature j keeps a share z of the weight, and a row either follows all of the
path's splits on j (o = 1) or not (o = 0). The leaf then gives feature i its value times

    (o_i - z_i) * integral from 0 to 1 of the product over j != i of (z_j (1 - t) + o_j t) dt.

For d distinct features that is a polynomial of degree d - 1, which (d + 1) // 2 Gauss points
integrate exactly. Every factor is positive, so nothing cancels at any depth.

A task takes a tile of rows through a block of trees.
"""

from typing import Annotated, Any, NamedTuple

from ...backend import Kernel, team
from ...backend.dialect import (
    SOLO,
    Bool,
    Float64,
    Float64s,
    Int32,
    Int32s,
    Int64,
    Int64s,
    Pointer,
    UInt8s,
    float64,
    int32,
    int64,
    uint8,
    vectorized,
)
from ..data.columns import Values
from ..predict.walk import distance_to_child
from ..tree.flat import Nodes, feature_of, is_leaf

#: A task's rows. They share the work of following the tree.
TILE = 64
_VECTORS_FROM_ROWS = 3


class Model(NamedTuple):
    """The trees, their leaves' values and the quadrature rules, on the device."""

    nodes: Nodes
    extras: Int64s
    depths: Int32s
    weights: Float64s
    #: The leaves' values, as a CSR matrix of shape (n_nodes, n_outputs).
    first_entries: Int64s
    outputs: Int32s
    values: Float64s
    #: The rule of q points starts at q (q - 1) / 2.
    points: Float64s
    point_weights: Float64s
    #: Each block's first node, from the launch's first block on.
    tree_blocks: Int64s
    n_outputs: Int64


class Edge(NamedTuple):
    """One step of the path from the root to the current node."""

    #: Where it leads. Edge 0 leads to the root, and has no feature.
    node: Int64
    feature: Int64
    #: z, over this edge and those above it on the same feature.
    share: Float64


class Work(NamedTuple):
    """The rows, and each task's path and results. Every array but X has a part per task."""

    X: Values
    n_rows: Int64
    n_features: Int64
    n_tiles: Int32
    n_levels: Int64
    path: Annotated[Any, Pointer(Edge)]  # (n_levels,)
    #: By depth, and in order: the edges down to there that are the last on their feature.
    lasts: Int32s  # (n_levels, width), after their number
    width: Int64
    follows: UInt8s  # (n_levels, TILE): o
    products: Float64s  # (width, TILE), by point
    contributions: Float64s  # (n_features, n_outputs, TILE), zero at the start


class Stretch(NamedTuple):
    """The nodes of each block that one launch takes. Where a task stands is all in `Work`."""

    first: Int64
    n: Int64


def _part_of(work: Work, model: Model, task: Int32) -> Work:
    levels = task * work.n_levels
    first_row = int64(task % work.n_tiles) * TILE
    return Work(
        team.tail(work.X, first_row * work.n_features),
        min(work.n_rows - first_row, int64(TILE)),
        work.n_features,
        work.n_tiles,
        work.n_levels,
        team.tail(work.path, levels),
        team.tail(work.lasts, levels * work.width),
        work.width,
        team.tail(work.follows, levels * TILE),
        team.tail(work.products, task * work.width * TILE),
        team.tail(work.contributions, task * work.n_features * model.n_outputs * TILE),
    )


def _descend(model: Model, work: Work, node: Int64, depth: Int64) -> None:
    """Extend the path to `node`, and record which rows follow it."""
    parent = work.path[depth - 1].node
    split = model.nodes[parent]
    feature = feature_of(split.link)
    above = team.tail(work.lasts, (depth - 1) * work.width)
    own = team.tail(work.lasts, depth * work.width)
    earlier = int64(0)
    n_lasts = int32(1)
    for index in range(1, above[0] + 1):
        if work.path[above[index]].feature == feature:
            earlier = int64(above[index])
        else:
            if team.lane() == 0:
                own[n_lasts] = above[index]
            n_lasts += 1
    if team.lane() == 0:
        own[0] = n_lasts
        own[n_lasts] = int32(depth)
        share = work.path[earlier].share * (model.weights[node] / model.weights[parent])
        work.path[depth] = Edge(node, feature, share)
    for row in range(team.lane(), work.n_rows, team.size()):
        step = distance_to_child(
            split, model.extras, team.tail(work.X, row * work.n_features), True
        )
        follows = work.follows[earlier * TILE + row] if parent + step == node else uint8(0)
        work.follows[depth * TILE + row] = follows


def _factor(share: Float64, t: Float64, follows: Bool) -> Float64:
    """One feature's factor of the integrand, z (1 - t) + o t."""
    return share * (1 - t) + (t if follows else float64(0))


def _coefficient(share: Float64, t: Float64, follows: Bool) -> Float64:
    """(o - z) over the feature's own factor."""
    if follows:
        return (1 - share) / _factor(share, t, True)
    return 1 / (t - 1)


def _contributions_of(model: Model, work: Work, feature: Int64, entry: Int64) -> Float64s:
    return team.tail(work.contributions, (feature * model.n_outputs + model.outputs[entry]) * TILE)


@vectorized(1)
def _credit_by_lane(model: Model, work: Work, leaf: Int64, lasts: Int32s) -> None:
    """Add a leaf's contribution to each feature on its path, with a lane for each row."""
    n_points = (int64(lasts[0]) + 1) >> 1
    rule = (n_points * (n_points - 1)) >> 1
    for row in range(team.lane(), work.n_rows, team.size()):
        for point in range(n_points):
            product = model.point_weights[rule + point]
            for index in range(1, lasts[0] + 1):
                follows = work.follows[int64(lasts[index]) * TILE + row] != 0
                product *= _factor(
                    work.path[lasts[index]].share, model.points[rule + point], follows
                )
            work.products[point * TILE + row] = product
        for index in range(1, lasts[0] + 1):
            edge = work.path[lasts[index]]
            follows = work.follows[int64(lasts[index]) * TILE + row] != 0
            total = float64(0)
            for point in range(n_points):
                coefficient = _coefficient(edge.share, model.points[rule + point], follows)
                total += work.products[point * TILE + row] * coefficient
            for entry in range(model.first_entries[leaf], model.first_entries[leaf + 1]):
                contributions = _contributions_of(model, work, edge.feature, entry)
                contributions[row] += total * model.values[entry]


@vectorized(8)
def _scale(products: Float64s, follows: UInt8s, n: Int64, yes: Float64, no: Float64) -> None:
    for row in range(n):
        products[row] *= yes if follows[row] != 0 else no


@vectorized(8)
def _gather(
    sums: Float64s, products: Float64s, follows: UInt8s, n: Int64, yes: Float64, no: Float64
) -> None:
    for row in range(n):
        sums[row] += products[row] * (yes if follows[row] != 0 else no)


def _credit_by_vector(model: Model, work: Work, leaf: Int64, lasts: Int32s) -> None:
    """`_credit_by_lane` for one lane with several rows, which share the divisions."""
    sums = team.scratch(float64, TILE)
    n = (work.n_rows + 7) & -8
    n_points = (int64(lasts[0]) + 1) >> 1
    rule = (n_points * (n_points - 1)) >> 1
    for point in range(n_points):
        products = team.tail(work.products, point * TILE)
        t = model.points[rule + point]
        for row in range(n):
            products[row] = model.point_weights[rule + point]
        for index in range(1, lasts[0] + 1):
            share = work.path[lasts[index]].share
            follows = team.tail(work.follows, int64(lasts[index]) * TILE)
            _scale(products, follows, n, _factor(share, t, True), _factor(share, t, False))

    for index in range(1, lasts[0] + 1):
        edge = work.path[lasts[index]]
        follows = team.tail(work.follows, int64(lasts[index]) * TILE)
        for row in range(n):
            sums[row] = 0
        for point in range(n_points):
            t = model.points[rule + point]
            yes = _coefficient(edge.share, t, True)
            products = team.tail(work.products, point * TILE)
            _gather(sums, products, follows, n, yes, _coefficient(edge.share, t, False))
        for entry in range(model.first_entries[leaf], model.first_entries[leaf + 1]):
            contributions = _contributions_of(model, work, edge.feature, entry)
            value = model.values[entry]
            for row in range(n):
                contributions[row] += sums[row] * value


def _credit_leaf(model: Model, work: Work, leaf: Int64, lasts: Int32s) -> None:
    if SOLO:
        if work.n_rows >= _VECTORS_FROM_ROWS:
            _credit_by_vector(model, work, leaf, lasts)
            return
    _credit_by_lane(model, work, leaf, lasts)


def compute_shap_values(task: Int32, model: Model, whole: Work, stretch: Stretch) -> None:
    """Add the contributions of a stretch of one block's nodes, for one tile of rows."""
    work = _part_of(whole, model, task)
    tree_block = task // whole.n_tiles
    for row in range(team.lane(), work.n_rows, team.size()):
        work.follows[row] = uint8(1)
    first = model.tree_blocks[tree_block] + stretch.first
    for node in range(first, min(first + stretch.n, model.tree_blocks[tree_block + 1])):
        depth = int64(model.depths[node])
        if depth > 0:
            _descend(model, work, node, depth)
        elif team.lane() == 0:
            work.path[0] = Edge(node, -1, 1)
            work.lasts[0] = 0
        team.sync()
        if is_leaf(model.nodes[node].link):
            _credit_leaf(model, work, node, team.tail(work.lasts, depth * work.width))
            team.sync()


COMPUTE_SHAP_VALUES = Kernel(compute_shap_values, lanes=TILE)
