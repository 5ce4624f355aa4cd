"""Trees as the dictionary that `shap.TreeExplainer` reads."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._engine.tree.flat import feature_of, in_extras, rounded_down
from .._model.tree_sum import as_tree_sum
from .._model.tree_view import TreeView
from ._common import checked_float_type


def to_shap(model: Any, *, dtype: Any = np.float64) -> dict[str, Any]:
    """Convert a model to the dictionary that `shap.TreeExplainer` accepts.

    Use it for interaction and interventional values. For plain SHAP values,
    `gpuens.explain.shap_values` is faster and takes categorical splits.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model that is a sum of trees; see `gpuens.explain.shap_values`.
    dtype : {np.float32, np.float64}, default=np.float64
        The type to which shap rounds X. Pass float32 with a background set, since shap then
        compares in that type.

    Returns
    -------
    dict
        The trees and their base offset.

    Raises
    ------
    ValueError
        If the model is no sum of trees, or has a categorical split.

    Examples
    --------
    >>> import numpy as np
    >>> import shap
    >>> from gpuens import DecisionTreeRegressor
    >>> from gpuens.export import to_shap
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [10, 20])
    >>> shap.TreeExplainer(to_shap(tree)).shap_values(np.array([[1.0]]))
    array([[5.]])
    """
    total, dtype = as_tree_sum(model), checked_float_type(dtype)
    trees = total.trees
    subsets = trees.links[(trees.links >= 0) & in_extras(trees.links)]
    if len(subsets):
        name = total.features.names_or_numbers()[feature_of(subsets[0])]
        raise ValueError(
            f"shap's form cannot express the categorical splits on {name!r}. "
            "Use gpuens.explain.shap_values."
        )

    def describe(index: int, first: int, last: int) -> dict[str, np.ndarray]:
        tree = trees.tree(index)
        view = TreeView(tree, trees.n_features, 1, {})
        return {
            "children_left": view.children_left,
            "children_right": view.children_right,
            "children_default": np.where(
                view.missing_go_to_left, view.children_left, view.children_right
            ),
            "features": view.feature,
            "thresholds": rounded_down(view.threshold, dtype).astype(np.float64),
            "values": tree.node_means(total.leaves[first:last].toarray() / total.divisor),
            "node_sample_weight": tree.weight.copy(),  # shap overwrites it
        }

    described = {
        "trees": [describe(i, *ends) for i, ends in enumerate(pairwise(trees.starts.tolist()))],
        "base_offset": total.baseline.copy(),
        "input_dtype": dtype,
        "internal_dtype": np.float64,
    }
    if total.link == "identity":
        described["tree_output"] = "probability" if hasattr(model, "classes_") else "raw_value"
    elif total.link == "logistic" and total.sharpness == 1:
        described |= {"tree_output": "log_odds", "objective": "binary_crossentropy"}
    return described
