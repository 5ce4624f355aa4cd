"""Kernels check no index, so whatever they will read from a file is checked as it is loaded."""

from typing import Any

import numpy as np
from scipy import sparse

from .._engine.data.sampling import Bootstrap
from .._engine.neighbors import Points
from .._engine.numeric.runs import enumerate_runs
from .._engine.tree.flat import (
    MAX_CATEGORIES,
    SUBSET_WORDS,
    Trees,
    distance_of,
    feature_of,
    in_extras,
    is_leaf,
    output_or_size_of,
)
from .._inputs.features import FeatureSchema
from .._model.fitted import FittedModel
from .._model.predictors import MemberList, NeighborTable, TreeEnsemble


def _require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(what)


def _is_array(value: Any, dtype: Any, *shape: int) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == dtype and value.shape == shape


def _are_counts(*values: Any) -> bool:
    return all(type(each) is int and 0 < each < 2**31 for each in values)


def _check_layout(trees: Trees) -> None:
    n, n_trees = len(trees.nodes), len(trees)
    shapes = [
        _is_array(trees.nodes, np.int64, n, 2),
        _is_array(trees.impurity, np.float64, n),
        _is_array(trees.weight, np.float64, n),
        _is_array(trees.n_rows, np.int32, n),
        _is_array(trees.extras, np.int64, len(trees.extras)),
        _is_array(trees.starts, np.int64, n_trees + 1),
        _is_array(trees.extra_starts, np.int64, n_trees + 1),
        _are_counts(n_trees, trees.n_outputs, trees.n_features),
        type(trees.has_subsets) is bool,
    ]
    _require(shapes, "the trees' arrays have the wrong types or shapes")
    for starts, end, least in ((trees.starts, n, 1), (trees.extra_starts, len(trees.extras), 0)):
        _require(
            [starts[0] == starts.min() == 0, starts[-1] == starts.max() == end],
            "a tree lies outside its arrays",
        )
        _require(np.diff(starts) >= least, "the trees are out of order")


def _check_trees(trees: Trees) -> None:
    _check_layout(trees)
    values, links = trees.nodes.T
    leaves: Any = is_leaf(links)
    tree, splits = enumerate_runs(np.diff(trees.starts))[0], np.flatnonzero(~leaves)
    right = splits + distance_of(links[splits])
    _require(
        (right > splits + 1) & (right < trees.starts[tree[splits] + 1]),
        "a child lies outside its tree",
    )
    n_parents = np.bincount(
        np.concatenate([trees.starts[:-1], splits + 1, right]), minlength=len(links)
    )
    _require(n_parents == 1, "the nodes do not form trees")
    _require(feature_of(links) < trees.n_features, "a split is on a feature that does not exist")

    extra: Any = in_extras(links)
    sizes: Any = output_or_size_of(links)
    _require(sizes[leaves & ~extra] < trees.n_outputs, "a leaf names an output that does not exist")
    _require(trees.has_subsets or not extra[splits].any(), "a subset is not declared")
    _require(sizes[leaves & extra] > 0, "a leaf lists nothing")
    n_words = np.where(leaves, 2 * sizes, SUBSET_WORDS)[extra]
    first, last = (trees.extra_starts[tree[extra] + step] for step in (0, 1))
    _require(
        (values[extra] >= first) & (values[extra] <= last - n_words),
        "a node's list lies outside its tree",
    )
    _require(n_words.sum() <= len(trees.extras), "the nodes' lists overlap")
    leaf, position = enumerate_runs(sizes[leaves & extra])
    outputs = trees.extras[values[leaves & extra][leaf] + 2 * position]
    _require(
        (outputs >= 0) & (outputs < trees.n_outputs), "a leaf lists an output that does not exist"
    )


def _check_bootstrap(draw: Bootstrap) -> None:
    _require(_are_counts(draw.n_rows, draw.n_draws), "a draw has no valid size")
    if draw.weights is not None:
        _require(_is_array(draw.weights, np.float64, draw.n_rows), "a draw has the wrong weights")
        is_sound = np.isfinite(draw.weights).all() and draw.weights.min() >= 0 < draw.weights.max()
        _require(is_sound, "a draw has the wrong weights")


def _check_points(points: Points) -> None:
    values = points.values
    _require(sparse.issparse(values) or isinstance(values, np.ndarray), "the points are no array")
    is_table = (
        values.ndim == 2 and min(values.shape) > 0 and values.dtype in (np.float32, np.float64)
    )
    _require(is_table, "the points are no table of floats")


def _check_features(features: FeatureSchema) -> None:
    for column, codes in features.categories.items():
        is_sound = all(type(each) is int and 0 <= each < MAX_CATEGORIES for each in codes.values())
        _require([0 <= column < features.n_features, is_sound], "a category has no valid code")


def _check_model(model: FittedModel[Any]) -> None:
    predictor = model.predictor
    _require(
        isinstance(predictor, TreeEnsemble | NeighborTable | MemberList), "it has no predictor"
    )
    if isinstance(predictor, TreeEnsemble):
        trees, weights, baseline = predictor.trees, predictor.weights, predictor.baseline
        n_outputs = model.targets.n_outputs
        fits = [
            trees.n_features == model.features.n_features,
            weights is None or _is_array(weights, np.float64, len(trees)),
            baseline is None or _is_array(baseline, np.float64, trees.n_outputs),
            trees.n_outputs
            == (1 if predictor.aggregation == "sum" and n_outputs == 2 else n_outputs),
        ]
        _require(fits, "the trees do not fit the rest of the model")


def check_part(made: Any) -> None:
    """Raises ValueError."""
    checks: dict[type, Any] = {
        Trees: _check_trees,
        Bootstrap: _check_bootstrap,
        Points: _check_points,
        FeatureSchema: _check_features,
        FittedModel: _check_model,
    }
    if type(made) in checks:
        checks[type(made)](made)
