"""The flat form in which every tree of every ensemble is stored and evaluated.

Nodes are in preorder, so a split's left child is the next node. A node is two 64-bit words:

============  =========================  ==================================================
node          `value`                    `link`
============  =========================  ==================================================
split         threshold (float bits)     distance to right child << 32 | feature << 2 | flags
subset split  offset into `extras`       the same, with `IN_EXTRAS`
leaf          its value (float bits)     ~output << 32
listed leaf   offset into `extras`       ~n_entries << 32 | `IN_EXTRAS`
============  =========================  ==================================================

A row goes left if `x <= threshold`. A subset is 256 bits: bit `code + 1` is set for categories that
go left, and bit 0 for missing values. A listed leaf is pairs (output, value bits). Outputs that a
leaf does not name are zero, so a pure leaf costs nothing per class.

The functions on links work in kernels and on host arrays alike.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import sparse

from ...backend.dialect import Bool, Float64, Int64, Pointer, float64, int64, option
from ..numeric.runs import enumerate_runs, run_starts

HAS_SUBSETS: bool = option("has_subsets")

MISSING_LEFT = 1
IN_EXTRAS = 2
SUBSET_WORDS = 4
MAX_CATEGORIES = 64 * SUBSET_WORDS - 1
MAX_FEATURES = 1 << 29


class Node(NamedTuple):
    """A split or a leaf, as the two words that the module's docstring describes."""

    value: Int64
    link: Int64


Nodes = Annotated[Any, Pointer(Node)]


def split_link(distance: Int64, feature: Int64, flags: Int64) -> Int64:
    """The link of a split whose right child is `distance` nodes further on."""
    return (distance << 32) | (feature << 2) | flags


def leaf_link(output_or_size: Int64, flags: Int64) -> Int64:
    """The link of a leaf with this output, or with this many entries if `IN_EXTRAS`."""
    return (~output_or_size * (1 << 32)) | flags


def is_leaf(link: Int64) -> Bool:
    return link < 0


def in_extras(link: Int64) -> Bool:
    return (link & IN_EXTRAS) != 0


def feature_of(link: Int64) -> Int64:
    """A split's feature; zero for a leaf."""
    return (link & 0xFFFFFFFF) >> 2


def distance_of(link: Int64) -> Int64:
    """The number of nodes from a split to its right child."""
    return link >> 32


def output_or_size_of(link: Int64) -> Int64:
    """A leaf's output, or a listed leaf's number of entries."""
    return ~(link >> 32)


def subset_bit(x: Float64) -> Int64:
    """A value's bit in a subset. Whatever is no category's code counts as missing."""
    return int64(x if (x >= 0) & (x < MAX_CATEGORIES) else float64(-1)) + 1


@dataclass(frozen=True, eq=False)
class Trees:
    """Any number of trees, end to end, in host arrays that nothing modifies."""

    nodes: np.ndarray  # (n_nodes, 2) int64
    #: For a split the impurity that it removes, for a leaf what remains; both times the node's
    #: share of the tree's weight. So the sum over a subtree is the weighted impurity of its root.
    impurity: np.ndarray
    weight: np.ndarray
    n_rows: np.ndarray
    starts: np.ndarray  # (n_trees + 1,) into the arrays above
    extras: np.ndarray
    extra_starts: np.ndarray  # (n_trees + 1,) into `extras`
    n_features: int
    n_outputs: int
    has_subsets: bool

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def links(self) -> Any:
        return self.nodes[:, 1]

    def n_leaves(self) -> np.ndarray:
        return (np.diff(self.starts) + 1) // 2

    def parents(self) -> np.ndarray:
        """Each node's parent; -1 for roots."""
        splits = np.flatnonzero(self.links >= 0)
        parents = np.full(len(self.nodes), -1)
        parents[splits + 1] = parents[splits + distance_of(self.links[splits])] = splits
        return parents

    def levels(self) -> Iterator[np.ndarray]:
        """The nodes at depth 0, 1, and so on."""
        level = self.starts[:-1]
        while len(level):
            yield level
            splits = level[self.links[level] >= 0]
            level = np.concatenate([splits + 1, splits + distance_of(self.links[splits])])

    def depths(self) -> np.ndarray:
        depths = np.empty(len(self.nodes), np.int64)
        for depth, level in enumerate(self.levels()):
            depths[level] = depth
        return depths

    def tree(self, index: int) -> "Trees":
        return self.part(index, index + 1)

    def part(self, first: int, last: int) -> "Trees":
        """The trees from `first` up to, but without, `last`."""
        starts, extra_starts = self.starts[first : last + 1], self.extra_starts[first : last + 1]
        own, first_extra, last_extra = (
            slice(starts[0], starts[-1]),
            extra_starts[0],
            extra_starts[-1],
        )
        nodes = self.nodes[own].copy()
        _move_extras(nodes, -first_extra)
        return Trees(
            nodes,
            self.impurity[own],
            self.weight[own],
            self.n_rows[own],
            starts - starts[0],
            self.extras[first_extra:last_extra],
            extra_starts - first_extra,
            self.n_features,
            self.n_outputs,
            self.has_subsets,
        )

    def leaf_values(self) -> sparse.csr_array:
        """The leaves' values, of shape (n_nodes, n_outputs); the rows of splits are empty."""
        links, values = self.links, self.nodes[:, 0]
        listed: Any = is_leaf(links) & in_extras(links)
        sizes = np.where(listed, output_or_size_of(links), is_leaf(links))
        node, position = enumerate_runs(sizes)
        outputs, bits = np.array(output_or_size_of(links[node])), values[node]
        pairs = (bits + 2 * position)[listed[node]]
        outputs[listed[node]], bits[listed[node]] = self.extras[pairs], self.extras[pairs + 1]
        entries = bits.view(np.float64), outputs, run_starts(sizes)
        return sparse.csr_array(entries, shape=(len(links), self.n_outputs))

    def node_means(self, leaves: np.ndarray) -> np.ndarray:
        """Fill in each split's row of `leaves` with the weighted mean of its children's."""
        for level in reversed(list(self.levels())):
            nodes = level[self.links[level] >= 0]
            left, right = nodes + 1, nodes + distance_of(self.links[nodes])
            right_share = (self.weight[right] / self.weight[nodes])[:, None]
            leaves[nodes] = leaves[left] + (leaves[right] - leaves[left]) * right_share
        return leaves

    def with_leaves(self, values: np.ndarray, outputs: Any, n_outputs: int) -> "Trees":
        """The same splits, with one value per leaf; both arrays have an entry per leaf."""
        nodes, leaves = self.nodes.copy(), is_leaf(self.links)
        nodes[leaves, 0], nodes[leaves, 1] = values.view(np.int64), leaf_link(outputs, 0)
        return replace(self, nodes=nodes, n_outputs=n_outputs)

    def gains(self) -> np.ndarray:
        """The impurity that the splits on each feature remove."""
        splits = self.links >= 0
        return np.bincount(feature_of(self.links[splits]), self.impurity[splits], self.n_features)

    def importances(self) -> np.ndarray:
        """The mean over trees of each feature's share of the impurity that the tree removes."""
        total = np.zeros(self.n_features)
        for first, last in zip(self.starts, self.starts[1:], strict=False):
            links = self.links[first:last]
            gains = np.where(is_leaf(links), 0.0, self.impurity[first:last])
            if gains.any():
                total += np.bincount(feature_of(links), gains / gains.sum(), self.n_features)
        return total / total.sum() if total.any() else total


def subset_members(trees: Trees, splits: Any) -> np.ndarray:
    """The bits of these subset splits; shape (n_splits, 256)."""
    words = trees.extras[trees.nodes[splits, :1] + np.arange(SUBSET_WORDS)].astype("<i8")
    return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(bool)


def rounded_down(thresholds: np.ndarray, dtype: Any) -> np.ndarray:
    """Thresholds as `dtype`, rounded down so that `x <= threshold` holds for the same x."""
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = thresholds.astype(dtype)
        return np.where(rounded > thresholds, np.nextafter(rounded, dtype(-np.inf)), rounded)


def _move_extras(nodes: Any, shift: int) -> None:
    if shift:
        nodes[:, 0] += shift * in_extras(nodes[:, 1])


class TreesBuilder:
    """Joins trees as they arrive, so that a large forest is never held twice."""

    _ARRAYS = ("nodes", "impurity", "weight", "n_rows", "extras")

    def __init__(self, n_trees: int) -> None:
        self._n_expected = n_trees
        self._arrays: dict[str, np.ndarray] = {}
        self._starts, self._extra_starts = [0], [0]
        self._n_features, self._n_outputs, self._has_subsets = 0, 0, False

    def append(self, part: Trees, copy: Callable[[np.ndarray, Any], None] = np.copyto) -> None:
        """Add trees, whose extras may count from any offset. `copy` may fetch from a device."""
        n_nodes, n_extras = self._starts[-1], self._extra_starts[-1]
        shift = n_extras - int(part.extra_starts[0])
        self._starts += (part.starts[1:] + n_nodes).tolist()
        self._extra_starts += (part.extra_starts[1:] + shift).tolist()
        for name in self._ARRAYS:
            more = getattr(part, name)
            copy(self._room(name, n_extras if name == "extras" else n_nodes, more), more)
        if len(part.extras):
            _move_extras(self._arrays["nodes"][n_nodes : self._starts[-1]], shift)
        self._n_features = max(self._n_features, part.n_features)
        self._n_outputs = max(self._n_outputs, part.n_outputs)
        self._has_subsets |= part.has_subsets

    def _room(self, name: str, n_used: int, more: Any) -> np.ndarray:
        array, n_needed = self._arrays.get(name), n_used + len(more)
        if array is None or len(array) < n_needed:
            # Room that is never written costs no memory.
            n_rows = int(1.25 * n_needed * self._n_expected / (len(self._starts) - 1)) + 1
            self._arrays[name] = np.empty((n_rows, *more.shape[1:]), more.dtype)
            if array is not None:
                self._arrays[name][:n_used] = array[:n_used]
        return self._arrays[name][n_used:n_needed]

    def finish(self) -> Trees:
        for name, array in self._arrays.items():
            n_used = (self._extra_starts if name == "extras" else self._starts)[-1]
            array.resize((n_used, *array.shape[1:]), refcheck=False)
        return Trees(
            **self._arrays,
            starts=np.array(self._starts),
            extra_starts=np.array(self._extra_starts),
            n_features=self._n_features,
            n_outputs=self._n_outputs,
            has_subsets=self._has_subsets,
        )


def concatenate(parts: Sequence[Trees]) -> Trees:
    """All the parts' trees, in order."""
    if len(parts) == 1:
        return parts[0]
    builder = TreesBuilder(sum(map(len, parts)))
    for part in parts:
        builder.append(part)
    return builder.finish()
