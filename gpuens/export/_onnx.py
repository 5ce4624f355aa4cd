"""Trees as an ONNX graph around the operator `TreeEnsemble`, in double precision."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._extras import import_extra
from .._tree_sum import TreeSum
from ..engine.trees import (
    MISSING_LEFT,
    distance_of,
    enumerate_runs,
    feature_of,
    in_extras,
    run_starts,
)
from ._common import checked_float_type, codes_by_side, description, predicting_sum

#: The oldest versions that have `TreeEnsemble`, so that the most runtimes read the model.
_OPSETS, _IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
_AT_MOST, _MEMBER = 0, 6
_LINKS = {"exp": "Exp", "logistic": "Sigmoid", "softmax": "Softmax", "identity": "Identity"}
#: A protocol buffer holds 2 GiB, and a split with its leaf takes up to about this many bytes.
_MAX_BYTES, _SPLIT_BYTES = 2**31, 48


def to_onnx(model: Any, *, dtype: Any = np.float64) -> Any:
    """An `onnx.ModelProto` from "X", of this float type, to "prediction".

    A classifier also gives "probabilities". It needs the extra `onnx`.

    >>> from onnxruntime import InferenceSession
    >>> from gpuens import DecisionTreeClassifier
    >>> exported = to_onnx(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> InferenceSession(exported.SerializeToString()).run(["prediction"], {"X": [[0.5], [0.6]]})
    [array(['no', 'yes'], dtype=object)]
    """
    onnx = import_extra("onnx", "onnx")
    dtype = checked_float_type(dtype)
    total = predicting_sum(model, "ONNX")
    helper = onnx.helper
    nodes: list[Any] = []

    def apply(operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """Arrays become constants."""
        names = [x if isinstance(x, str) else apply("Constant", value=np.array(x)) for x in inputs]
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = onnx.numpy_helper.from_array(value)
        name = name or f"{operator}_{len(nodes)}"
        nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def tensor(name: str, dtype: Any, *width: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["n_rows", *width])

    X = apply("Cast", "X", to=onnx.TensorProto.DOUBLE)
    sums = apply("TreeEnsemble", X, domain="ai.onnx.ml", **_ensemble(total))
    scores = apply("Add", apply("Div", sums, float(total.divisor)), total.baseline)
    scores = apply("Mul", scores, total.sharpness)
    link = _LINKS[str(total.link)]
    if is_classifier(model):
        labels = _labels(model.classes_)
        if total.link == "logistic":
            scores = apply("Mul", scores, [-1.0, 1.0])
        apply(link, scores, name="probabilities")
        apply("Gather", labels, apply("ArgMax", scores, axis=1, keepdims=0), name="prediction")
        outputs = [tensor("prediction", labels.dtype), tensor("probabilities", float, len(labels))]
    else:
        width = [total.n_scores] * (total.n_scores > 1)
        apply("Reshape", apply(link, scores), np.array([-1, *width], np.int64), name="prediction")
        outputs = [tensor("prediction", float, *width)]

    inputs = [tensor("X", dtype, total.trees.n_features)]
    exported = helper.make_model(
        helper.make_graph(nodes, type(model).__name__, inputs, outputs),
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="gpuens",
    )
    helper.set_model_props(exported, description(model, total))
    return exported


def _labels(classes: np.ndarray) -> np.ndarray:
    labels = np.array(classes.tolist()) if classes.dtype == object else classes
    if labels.dtype.kind in "biuf":
        return labels
    if not all(isinstance(each, str) for each in classes.tolist()):
        raise ValueError(f"ONNX labels are numbers or text, not {classes[0]!r}.")
    return classes.astype(object)


def _ensemble(total: TreeSum) -> dict[str, Any]:
    """An ONNX leaf has one output. So a tree is repeated, and copy j has its leaves' j-th."""
    trees, leaves = total.trees, total.leaves
    n_entries = np.diff(leaves.indptr)
    tree, entry = enumerate_runs(np.maximum(np.maximum.reduceat(n_entries, trees.starts[:-1]), 1))
    sizes = np.diff(trees.starts)[tree]
    if sizes.sum() // 2 * _SPLIT_BYTES > _MAX_BYTES:
        raise ValueError(f"The model's {sizes.sum():,} nodes would not fit ONNX's 2 GiB.")
    copy, place = enumerate_runs(sizes)
    node = trees.starts[tree[copy]] + place
    links = trees.links[node]
    is_leaf: Any = links < 0
    # A root must be a split. A lone leaf gets one, which leads to it either way.
    is_split = ~is_leaf | (place == 0)
    numbers = np.where(is_leaf, run_starts(is_leaf)[:-1], run_starts(is_split)[:-1])

    splits = np.flatnonzero(is_split)
    own, is_real = links[splits], ~is_leaf[splits]
    sides = np.stack([splits + is_real, splits + is_real * distance_of(own)])
    is_subset = is_real & in_extras(own)
    goes_left, goes_right = codes_by_side(total, trees, node[splits[is_subset]])
    # A set may not be empty, so where only missing values go left, it lists the other side.
    is_flipped = np.zeros(len(splits), bool)
    is_flipped[is_subset] = ~goes_left.any(axis=1)
    if_true, if_false = np.where(is_flipped, sides[::-1], sides)
    members = np.where(is_flipped[is_subset, None], goes_right, goes_left)
    codes = np.pad(members, ((0, 0), (0, 1)), constant_values=True).nonzero()[1]

    leaf, entry = node[is_leaf], entry[copy[is_leaf]]
    at = np.where(entry < n_entries[leaf], leaves.indptr[leaf] + entry, leaves.nnz)
    thresholds = trees.nodes[node[splits], 0].view(np.float64)
    lists = {
        "tree_roots": run_starts(is_split)[run_starts(sizes)[:-1]],
        "nodes_featureids": feature_of(own),
        "nodes_missing_value_tracks_true": (own & MISSING_LEFT) ^ is_flipped,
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
        attributes["membership_values"] = np.where(codes == members.shape[1], np.nan, codes)
    return attributes
