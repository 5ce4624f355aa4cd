"""Trees as the operator `TreeEnsemble`, in double precision."""

from typing import Any

import numpy as np

from .._engine.numeric.runs import enumerate_runs, run_starts
from .._engine.tree.flat import MISSING_LEFT, Trees, distance_of, feature_of, in_extras
from .._model.tree_sum import TreeSum
from ._common import codes_apart_from_missing
from ._onnx_graph import Graph

_AT_MOST, _MEMBER = 0, 6
#: ONNX's reference evaluator takes a zero for the end of a set.
_FIRST_CODE = 1.0
#: A protocol buffer holds 2 GiB, and a split with its leaf takes up to about this many bytes.
_MAX_BYTES, _SPLIT_BYTES = 2**31, 48


def sum_of_leaves(graph: Graph, total: TreeSum, X: str) -> str:
    """Shape (n_rows, n_scores)."""
    columns, repeated = _columns(total.trees)
    if len(repeated):
        codes = graph("Add", graph("Gather", X, repeated, axis=1), _FIRST_CODE)
        X = graph("Concat", X, codes, axis=1)
    return graph("TreeEnsemble", X, domain="ai.onnx.ml", **_attributes(total, columns))


def _columns(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """The column that each node reads, and the features that are repeated after X's own.

    ONNX Runtime merges a set split with a child that is a set split on the same column, if the
    subtrees of their members look alike. It compares neither the leaves' targets nor the sides of
    missing values. So even and odd levels read a copy of the feature each.
    """
    columns: Any = feature_of(trees.links)
    is_subset = (trees.links >= 0) & in_extras(trees.links)
    copies, places = np.unique((2 * columns + trees.depths() % 2)[is_subset], return_inverse=True)
    columns[is_subset] = trees.n_features + places
    return columns, copies // 2


def _layout(trees: Trees) -> tuple[np.ndarray, np.ndarray]:
    """The nodes in preorder with true branches first, and the distance to each one's false branch.

    ONNX's reference evaluator takes the sets in that order. A set lists the side that missing
    values do not take, so a true branch may be a right child.
    """
    places, sizes, distances = np.zeros((3, len(trees.nodes)), np.int64)
    places[trees.starts[:-1]], sizes[trees.starts[:-1]] = trees.starts[:-1], np.diff(trees.starts)
    for level in trees.levels():
        splits = level[trees.links[level] >= 0]
        links = trees.links[splits]
        left, right = splits + 1, splits + distance_of(links)
        sizes[left], sizes[right] = right - left, sizes[splits] - (right - splits)
        is_flipped = in_extras(links) & ((links & MISSING_LEFT) != 0)
        if_true, if_false = np.where(is_flipped, [right, left], [left, right])
        distances[splits] = 1 + sizes[if_true]
        places[if_true], places[if_false] = places[splits] + 1, places[splits] + distances[splits]
    return np.argsort(places), distances


def _copies(total: TreeSum) -> np.ndarray:
    """An ONNX leaf has one output. So a tree is repeated, and copy j has its leaves' j-th."""
    return np.maximum(np.maximum.reduceat(np.diff(total.leaves.indptr), total.trees.starts[:-1]), 1)


def check_size(total: TreeSum) -> None:
    n_nodes = int(np.diff(total.trees.starts) @ _copies(total))
    if n_nodes // 2 * _SPLIT_BYTES > _MAX_BYTES:
        raise ValueError(f"The model's {n_nodes:,} nodes would not fit ONNX's 2 GiB.")


def _attributes(total: TreeSum, columns: np.ndarray) -> dict[str, Any]:
    trees, leaves = total.trees, total.leaves
    n_entries = np.diff(leaves.indptr)
    tree, entry = enumerate_runs(_copies(total))
    # A root must be a split, with two different branches. A lone leaf gets one, and a twin.
    is_lone = np.diff(trees.starts)[tree] == 1
    sizes = np.diff(trees.starts)[tree] + is_lone
    copy, place = enumerate_runs(sizes)
    order, distances = _layout(trees)
    node = order[trees.starts[tree[copy]] + place * ~is_lone[copy]]
    links = trees.links[node]
    is_leaf: Any = links < 0
    is_split = ~is_leaf | (place == 0)
    numbers = np.where(is_leaf, run_starts(is_leaf)[:-1], run_starts(is_split)[:-1])

    splits = np.flatnonzero(is_split)
    own, is_real = links[splits], ~is_leaf[splits]
    if_true, if_false = splits + is_real, splits + distances[node[splits]] + ~is_real
    is_subset, missing_left = is_real & in_extras(own), (own & MISSING_LEFT) != 0
    members = codes_apart_from_missing(total, trees, node[splits[is_subset]])
    codes = np.pad(members, ((0, 0), (0, 1)), constant_values=True).nonzero()[1]

    leaf, entry = node[is_leaf], entry[copy[is_leaf]]
    at = np.where(entry < n_entries[leaf], leaves.indptr[leaf] + entry, leaves.nnz)
    thresholds = trees.nodes[node[splits], 0].view(np.float64)
    lists = {
        "tree_roots": run_starts(is_split)[run_starts(sizes)[:-1]],
        "nodes_featureids": columns[node[splits]],
        "nodes_missing_value_tracks_true": missing_left & ~is_subset,
        "nodes_truenodeids": numbers[if_true],
        "nodes_trueleafs": is_leaf[if_true],
        "nodes_falsenodeids": numbers[if_false],
        "nodes_falseleafs": is_leaf[if_false],
        "leaf_targetids": np.append(leaves.indices, 0)[at],
    }
    attributes = {name: np.asarray(each, np.int64).tolist() for name, each in lists.items()} | {
        "n_targets": total.n_scores,
        "nodes_modes": np.where(is_subset, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": np.where(is_real & ~is_subset, thresholds, 0),
        "leaf_weights": np.append(leaves.data, 0)[at],
    }
    if len(codes):
        ends_set = codes == members.shape[1]
        attributes["membership_values"] = np.where(ends_set, np.nan, codes + _FIRST_CODE)
    return attributes
