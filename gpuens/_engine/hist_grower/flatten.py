"""Converts the stored nodes of some rounds to `Trees`, on the host."""

from typing import Any

import numpy as np

from ...backend.dialect import record_dtype
from ..numeric.links import entropy_terms
from ..numeric.runs import run_starts
from ..tree.flat import IN_EXTRAS, MISSING_LEFT, SUBSET_WORDS, Trees, leaf_link, split_link
from .records import Split, Store


def _preorder(store: Store) -> tuple[np.ndarray, Any, np.ndarray, list[np.ndarray]]:
    """Number the nodes that pruning has left, in preorder.

    Return each one's index in the store, its distance to its right child (0 for a leaf), where each
    tree starts, and the splits level by level.
    """
    n_trees, width = store.children.shape
    children, owners = store.children.ravel(), store.owners.ravel()
    roots = np.arange(n_trees) * width
    levels, level = [], roots
    while len(level):
        own = children[level]
        left = level - level % width + own
        stays = (own > 0) & (owners[left] == own)
        levels.append((level[stays], left[stays]))
        level = np.concatenate([left[stays], left[stays] + 1])
    sizes, numbers = np.ones(len(children), np.int64), np.empty(len(children), np.int64)
    for parent, left in reversed(levels):
        sizes[parent] += sizes[left] + sizes[left + 1]
    starts = run_starts(sizes[roots])
    numbers[roots] = starts[:-1]
    sources, distances = np.empty(starts[-1], np.int64), np.zeros(starts[-1], np.int64)
    sources[starts[:-1]] = roots
    for parent, left in levels:
        distances[numbers[parent]] = 1 + sizes[left]
        numbers[left], numbers[left + 1] = numbers[parent] + 1, numbers[parent] + 1 + sizes[left]
        sources[numbers[left]], sources[numbers[left + 1]] = left, left + 1
    return sources, distances, starts, [numbers[parent] for parent, _ in levels]


def flatten(
    store: Store,
    edges: np.ndarray,
    categorical: np.ndarray,
    n_outputs: int,
    *,
    rate: float = 1.0,
    origin: float = 0.0,
    weight_unit: float = 1.0,
    criterion: str | None = None,
) -> Trees:
    """The store's trees. Tree i predicts output `i % n_outputs`, as `origin + rate * value`.

    With the `criterion` of classes, leaves list the shares of `n_outputs` classes instead, and each
    tree's weights sum to 1.
    """
    sources, distances, starts, levels = _preorder(store)
    tree: Any
    tree, node = np.divmod(sources, store.children.shape[1])
    is_split = distances > 0
    splits = store.splits[tree[is_split], node[is_split]].view(record_dtype(Split))[:, 0]
    features, is_subset = splits["feature"].astype(np.int64), categorical[splits["feature"]]
    n_rows, sums = store.n_rows[tree, node], store.sums[tree, node]
    weight = (sums.sum(axis=1) if sums.size else n_rows) * weight_unit
    for parents in reversed(levels):
        weight[parents] = weight[parents + 1] + weight[parents + distances[parents]]

    nodes: Any = np.empty((len(sources), 2), np.int64)
    values, links = nodes[:, 0], nodes[:, 1]
    impurity, n_words = np.zeros(len(sources)), np.zeros(len(sources), np.int64)
    values[:] = (origin + rate * store.values[tree, node]).view(np.int64)
    links[:] = leaf_link(tree % n_outputs, 0)
    values[is_split] = edges[features, splits["cut"]].view(np.int64)
    flags = MISSING_LEFT * splits["missing_left"] | IN_EXTRAS * is_subset
    links[is_split] = split_link(distances[is_split], features, flags)
    impurity[is_split] = splits["impurity"]
    subsets = np.flatnonzero(is_split)[is_subset]
    n_words[subsets] = SUBSET_WORDS
    if criterion is not None:
        n_words[~is_split] = 2 * n_outputs
    offsets = run_starts(n_words)
    extras = np.empty(offsets[-1], np.int64)
    for word in range(SUBSET_WORDS):
        extras[offsets[subsets] + word] = splits[f"word_{word}"][is_subset]
    values[n_words > 0] = offsets[:-1][n_words > 0]

    if criterion is not None:
        leaves = np.flatnonzero(~is_split)
        shares = sums[leaves] / sums[leaves].sum(axis=1, keepdims=True)
        pairs = offsets[leaves, None] + 2 * np.arange(n_outputs)
        extras[pairs], extras[pairs + 1] = np.arange(n_outputs), shares.view(np.int64)
        links[leaves] = leaf_link(n_outputs, IN_EXTRAS)
        weight /= weight[starts[tree]]
        gini = shares * (1 - shares)
        remaining = entropy_terms(shares) if criterion == "entropy" else gini
        impurity[leaves] = weight[leaves] * remaining.sum(axis=1)
    has_subsets = bool(categorical.any())
    return Trees(
        nodes,
        impurity,
        weight,
        n_rows.astype(np.int32),
        starts,
        extras,
        offsets[starts],
        len(categorical),
        n_outputs,
        has_subsets,
    )
