"""`tree_`: one tree, seen through the arrays that scikit-learn's `Tree` has."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import numpy as np
from sklearn.utils import check_array

from .._engine.predict import prediction
from .._engine.tree.flat import (
    MISSING_LEFT,
    Trees,
    distance_of,
    feature_of,
    in_extras,
    subset_members,
)
from ..backend.cpu.device import Cpu

_LEAF, _UNDEFINED = -1, -2


def _derived(compute: Callable[[Any], Any]) -> Any:
    """Computed on first use. Read-only, since a change would not reach the model."""

    @wraps(compute)
    def frozen(view: Any) -> np.ndarray:
        array = compute(view).view()
        array.flags.writeable = False
        return array

    return cached_property(frozen)


class TreeView:
    """Nodes are numbered in preorder. At a categorical split, see `left_categories`."""

    def __init__(self, trees: Trees, n_features: int, n_classes: Any, codes: dict) -> None:
        self.trees = trees
        self.n_features = n_features
        self.n_classes = np.array(n_classes, np.intp, ndmin=1)
        self.n_outputs = len(self.n_classes)
        self.max_n_classes = int(self.n_classes.max())
        self.node_count = self.capacity = len(trees.nodes)
        self.n_leaves = int(trees.n_leaves()[0])
        self._codes = codes

    def __reduce__(self) -> tuple[Any, ...]:
        return TreeView, (self.trees, self.n_features, self.n_classes, self._codes)

    @cached_property
    def max_depth(self) -> int:
        return sum(1 for _ in self.trees.levels()) - 1

    @_derived
    def _splits(self) -> Any:
        return self.trees.links >= 0

    @_derived
    def children_left(self) -> Any:
        return np.where(self._splits, np.arange(self.node_count) + 1, _LEAF)

    @_derived
    def children_right(self) -> Any:
        right = np.arange(self.node_count) + distance_of(self.trees.links)
        return np.where(self._splits, right, _LEAF)

    @_derived
    def feature(self) -> Any:
        return np.where(self._splits, feature_of(self.trees.links), _UNDEFINED)

    @_derived
    def threshold(self) -> Any:
        """NaN at categorical splits."""
        numeric = self.trees.nodes.view(np.float64)[:, 0]
        at_splits = np.where(in_extras(self.trees.links), np.nan, numeric)
        return np.where(self._splits, at_splits, _UNDEFINED)

    @_derived
    def missing_go_to_left(self) -> Any:
        return (self.trees.links & MISSING_LEFT).astype(np.uint8)

    @_derived
    def n_node_samples(self) -> Any:
        return self.trees.n_rows.astype(np.intp)

    @_derived
    def weighted_n_node_samples(self) -> Any:
        return self.trees.weight

    @_derived
    def impurity(self) -> Any:
        weighted = self.trees.impurity.copy()
        for nodes, left, right in self._upwards():
            weighted[nodes] += weighted[left] + weighted[right]
        return weighted / (self.trees.weight / self.trees.weight[0])

    @_derived
    def value(self) -> Any:
        """Shape (node_count, n_outputs, max_n_classes)."""
        flat = self.trees.node_means(self.trees.leaf_values().toarray())
        value = np.zeros((self.node_count, self.n_outputs, self.max_n_classes))
        value[:, np.arange(self.max_n_classes) < self.n_classes[:, None]] = flat
        return value

    def apply(self, X: Any) -> np.ndarray:
        """The leaf of each row of numbers; categories must be codes already."""
        X = check_array(X, accept_sparse="csr", ensure_all_finite=False)
        return prediction.find_leaves(Cpu(), self.trees, X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        return prediction.decision_paths(self.trees, self.apply(X)[:, None])

    def predict(self, X: Any) -> np.ndarray:
        values = self.value[self.apply(X)]
        return values[:, 0] if self.n_outputs == 1 else values

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        return self.trees.importances() if normalize else self.trees.gains()

    def left_categories(self, node: int) -> list[Any]:
        """The categories that go left at a categorical split."""
        link = self.trees.links[node]
        if link < 0 or not in_extras(link):
            raise ValueError(f"Node {node} is not a categorical split.")
        goes_left = subset_members(self.trees, [node])[0, 1:]
        return [value for value, code in self._codes[feature_of(link)].items() if goes_left[code]]

    def categories_by_side(self, node: int) -> tuple[list[Any], list[Any]]:
        """The categories that go left at a categorical split, and those that go right."""
        left = dict.fromkeys(self.left_categories(node))
        return [*left], [each for each in self._codes[self.feature[node]] if each not in left]

    def _upwards(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The splits and their children, the deepest level first."""
        splits = [level[self._splits[level]] for level in self.trees.levels()]
        return [(nodes, nodes + 1, self.children_right[nodes]) for nodes in reversed(splits)]
