"""A model as an ONNX graph."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ._common import checked_float_type, description, predicting_sum
from ._onnx_classes import DOMAIN, classify
from ._onnx_graph import Graph
from ._onnx_trees import check_size, sum_of_leaves

#: The oldest versions that have `TreeEnsemble`, so that the most runtimes read the model.
_OPSETS, _IR_VERSION = {"": 21, "ai.onnx.ml": 5}, 10
_LINKS = {"exp": "Exp", "identity": "Identity"}


def to_onnx(model: Any, *, dtype: Any = np.float64) -> Any:
    """Convert a model to an ONNX graph.

    It needs the extra `onnx`.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model that is a sum of trees; see `gpuens.explain.shap_values`.
    dtype : {np.float32, np.float64}, default=np.float64
        The type of the graph's input. Thresholds and leaf values stay in float64.

    Returns
    -------
    onnx.ModelProto
        A graph from the input "X", as `to_numbers` gives it, to "prediction" and a classifier's
        "probabilities".

    Raises
    ------
    ValueError
        If the model is no sum of trees, has a link function of your own, classifies several
        outputs, has labels that are neither numbers nor text, or exceeds 2 GiB.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from gpuens import DecisionTreeClassifier
    >>> from gpuens.export import to_onnx
    >>> exported = to_onnx(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> InferenceSession(exported.SerializeToString()).run(["prediction"], {"X": [[0.5], [0.6]]})
    [array(['no', 'yes'], dtype=object)]
    """
    graph = Graph()
    dtype = checked_float_type(dtype)
    total = predicting_sum(model, "ONNX")
    check_size(total)
    helper, functions = graph.onnx.helper, list[Any]()

    X = graph("Cast", "X", to=graph.onnx.TensorProto.DOUBLE)
    if is_classifier(model):
        labels = _labels(model.classes_)
        indices, functions = classify(graph, model, total, X)
        graph("Gather", labels, indices, name="prediction")
        outputs = [
            graph.tensor("prediction", labels.dtype, "n_rows"),
            graph.tensor("probabilities", float, "n_rows", len(labels)),
        ]
    else:
        scores = graph("Div", sum_of_leaves(graph, total, X), float(total.divisor))
        predicted = graph(_LINKS[str(total.link)], graph("Add", scores, total.baseline))
        width = [total.n_scores] * (total.n_scores > 1)
        graph("Reshape", predicted, [-1, *width], name="prediction")
        outputs = [graph.tensor("prediction", float, "n_rows", *width)]

    opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
    for function in functions:
        function.opset_import.extend(opsets)
    inputs = [graph.tensor("X", dtype, "n_rows", total.trees.n_features)]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, type(model).__name__, inputs, outputs),
        opset_imports=opsets + [helper.make_opsetid(DOMAIN, 1)] * bool(functions),
        functions=functions,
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
