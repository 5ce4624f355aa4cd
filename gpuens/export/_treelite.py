"""Trees as a Treelite model, which cuML's FIL, Triton and TL2cgen serve."""

from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._engine.numeric.runs import run_starts
from .._engine.tree.flat import Trees, in_extras
from .._extras import import_extra
from .._model.tree_sum import TreeSum
from .._model.tree_view import TreeView
from ._common import codes_apart_from_missing, description, predicting_sum

_POSTPROCESSORS = {"exp": "exponential", "logistic": "sigmoid"}
#: Treelite's numbers for the kinds of node, and for `<=`.
_NUMERIC, _CATEGORICAL, _AT_MOST = 1, 2, 3


def to_treelite(model: Any) -> Any:
    """Convert a model to a Treelite model.

    It needs the extra `treelite`.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model that is a sum of trees; see `gpuens.explain.shap_values`.

    Returns
    -------
    treelite.Model
        It takes what `to_numbers` gives, and returns `predict` or a classifier's `predict_proba`.
        Boosting with two classes gives only the second's probability.

    Raises
    ------
    ValueError
        If the model is no sum of trees, has a link function of your own, or classifies several
        outputs.

    Examples
    --------
    >>> import numpy as np
    >>> import treelite
    >>> from gpuens import DecisionTreeRegressor
    >>> from gpuens.export import to_treelite
    >>> exported = to_treelite(DecisionTreeRegressor().fit([[0], [1]], [10, 20]))
    >>> treelite.gtil.predict(exported, np.array([[0.5], [0.6]])).ravel()
    array([10., 20.])
    """
    treelite = import_extra("treelite.model_builder", "treelite")
    total = predicting_sum(model, "Treelite")
    trees, n_scores, classifies = total.trees, total.n_scores, is_classifier(model)
    # Treelite averages as forests do, and so breaks ties alike.
    averages = total.divisor == len(trees)
    leaves = total.leaves * (total.sharpness / (1 if averages else total.divisor))
    bounds = leaves.indptr[trees.starts]
    outputs = [np.unique(leaves.indices[first:last]) for first, last in pairwise(bounds)]
    has_vectors = n_scores > 1 and (averages or any(len(each) != 1 for each in outputs))
    own = [-1 if has_vectors else int(each.sum()) for each in outputs]
    width, zeros = n_scores if has_vectors else 1, [0] * len(trees)

    task, postprocessor = "kRegressor", _POSTPROCESSORS.get(str(total.link), str(total.link))
    if classifies:
        task = "kMultiClf" if n_scores > 1 else "kBinaryClf"
        postprocessor += "_multiclass" * (total.link == "identity" and n_scores > 1)
    shape = (1, [n_scores], (1, width)) if classifies else (n_scores, [1] * n_scores, (width, 1))
    builder = treelite.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=treelite.Metadata(trees.n_features, task, bool(averages), *shape),
        tree_annotation=treelite.TreeAnnotation(
            len(trees), *((zeros, own) if classifies else (own, zeros))
        ),
        postprocessor=treelite.PostProcessorFunc(postprocessor),
        base_scores=(total.baseline * total.sharpness).tolist(),
        attributes=description(model, total),
    )
    # The builder takes a call per node, so it only plants stumps, whose arrays are then replaced.
    for _ in range(len(trees)):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * width if has_vectors else 0.0)
        builder.end_node()
        builder.end_tree()
    exported = builder.commit()
    for index, (first, last) in enumerate(pairwise(trees.starts.tolist())):
        values = leaves[first:last].toarray() if has_vectors else leaves[first:last].sum(axis=1)
        accessor = exported.get_tree_accessor(index)
        for name, (dtype, field) in _fields(total, trees.tree(index), values).items():
            accessor.set_field(name, np.array(field, dtype, ndmin=1))
    return exported


def _fields(total: TreeSum, tree: Trees, values: np.ndarray) -> dict[str, tuple[Any, Any]]:
    """By their names in version 4 of Treelite's format."""
    view, splits = TreeView(tree, tree.n_features, 1, {}), tree.links >= 0
    is_subset = splits & in_extras(tree.links)
    listed = codes_apart_from_missing(total, tree, np.flatnonzero(is_subset))
    n_categories = np.zeros(len(splits), np.int64)
    n_categories[is_subset] = listed.sum(axis=1)
    has_vectors, everywhere = values.ndim == 2, np.ones(len(splits))
    lists, vectors = run_starts(n_categories), run_starts(~splits * has_vectors * values[0].size)
    return {
        "num_nodes": (np.int32, len(splits)),
        "has_categorical_split": (np.uint8, is_subset.any()),
        "node_type": (np.int8, np.where(is_subset, _CATEGORICAL, _NUMERIC * splits)),
        "cleft": (np.int32, view.children_left),
        "cright": (np.int32, view.children_right),
        "split_index": (np.int32, np.maximum(view.feature, -1)),
        "default_left": (np.uint8, view.missing_go_to_left),
        "threshold": (np.float64, np.where(splits & ~is_subset, view.threshold, 0)),
        "cmp": (np.int8, _AT_MOST * (splits & ~is_subset)),
        "leaf_value": (np.float64, 0 * everywhere if has_vectors else values),
        "leaf_vector": (np.float64, values[~splits].ravel() if has_vectors else []),
        "leaf_vector_begin": (np.uint64, vectors[:-1]),
        "leaf_vector_end": (np.uint64, vectors[1:]),
        "category_list_right_child": (np.uint8, is_subset * view.missing_go_to_left),
        "category_list": (np.uint32, listed.nonzero()[1]),
        "category_list_begin": (np.uint64, lists[:-1]),
        "category_list_end": (np.uint64, lists[1:]),
        "data_count": (np.uint64, tree.n_rows),
        "data_count_present": (np.uint8, everywhere),
        "sum_hess": (np.float64, tree.weight),
        "sum_hess_present": (np.uint8, everywhere),
    }
