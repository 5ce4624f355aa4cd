"""Rough costs of jobs, by which `device="auto"` chooses.

The constants are nanoseconds of one CPU core. They need only be right within a factor of three.
"""

from math import log2

from ..backend import Work
from .forest_grower import Task
from .tree.flat import Trees

_NANOSECOND = 1e-9
#: For one row, feature and level.
_FOREST_VISIT, _HISTOGRAM_VISIT = 2.0, 0.15
#: Partitioning a row and finding its gradient cost as much as this many more features.
_ROW_OVERHEAD = 15
#: For one row and level of a tree, which is far less while the tree fits in the cache.
_SMALL_TREE_STEP, _LARGE_TREE_STEP, _SMALL_TREE_NODES = 0.2, 2.0, 1024
_DISTANCE_TERM = 0.05
_SHAP_TERM = 0.1
_VALUE_BYTES = 8


def _depth(n_rows: float, max_depth: float | None = None) -> float:
    return min(log2(n_rows + 2), max_depth or n_rows + 2)


def of_forest(task: Task, n_trees: int) -> Work:
    """The cost of growing `n_trees` trees of a forest."""
    (n_rows, n_features), limits = task.X.shape, task.limits
    visits = n_rows * n_trees * _depth(n_rows, limits.max_depth) * (limits.n_drawn_features + 1)
    return Work(visits * _FOREST_VISIT * _NANOSECOND, 100, n_rows * n_features * _VALUE_BYTES)


def of_boosting(
    shape: tuple[int, int], n_rounds: int, n_outputs: int, max_depth: int | None
) -> Work:
    """The cost of `n_rounds` boosting rounds on an X of this shape."""
    (n_rows, n_features), depth = shape, _depth(shape[0], max_depth)
    visits = n_rows * n_rounds * n_outputs * depth * (n_features + _ROW_OVERHEAD)
    return Work(
        visits * _HISTOGRAM_VISIT * _NANOSECOND,
        n_rounds * (4 * depth + 8),
        n_rows * n_features * _VALUE_BYTES,
    )


def of_prediction(shape: tuple[int, int], trees: Trees) -> Work:
    """The cost of predicting an X of this shape."""
    n_nodes = len(trees.nodes) / len(trees)
    step = _SMALL_TREE_STEP if n_nodes < _SMALL_TREE_NODES else _LARGE_TREE_STEP
    seconds = shape[0] * len(trees) * log2(n_nodes + 1) * step * _NANOSECOND
    return Work(seconds, 1, shape[0] * (shape[1] + trees.n_outputs) * _VALUE_BYTES)


def of_explanation(shape: tuple[int, int], trees: Trees) -> Work:
    """The cost of SHAP values for an X of this shape."""
    path = min(log2(len(trees.nodes) / len(trees) + 1), shape[1]) + 1
    seconds = shape[0] * len(trees.nodes) * path**2 * _SHAP_TERM * _NANOSECOND
    return Work(seconds, 1, 2 * shape[0] * shape[1] * _VALUE_BYTES)


def of_search(shape: tuple[int, int], n_points: int) -> Work:
    """The cost of a neighbour search. `n_points` is summed over the ensemble's members."""
    n_values = shape[0] * shape[1]
    return Work(n_values * n_points * _DISTANCE_TERM * _NANOSECOND, 2, n_values * _VALUE_BYTES)
