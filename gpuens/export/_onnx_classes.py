"""A classifier's graph. It repeats the arithmetic of `predict`, so that ties break alike.

A row's *standings* are a number for each class, of which `predict` takes the first largest.
"""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .._inputs.targets import known_labels
from .._model.fitted import FittedModel, model_of, unfrozen
from .._model.tree_sum import TreeSum, as_tree_sum
from ._onnx_graph import Graph
from ._onnx_trees import sum_of_leaves

#: Of the function that holds the trees, so that a file has them once.
DOMAIN = "gpuens"
#: ONNX Runtime shares the trees among threads, which changes the order of a sum, except in a batch
#: of 2 to 50 rows.
_ORDERLY_ROWS = 4
#: Far more than the order of a sum can change, as a share of the largest sum possible.
_CLOSE = 1e-10


def classify(graph: Graph, model: Any, total: TreeSum, X: str) -> tuple[str, list[Any]]:
    """Add "probabilities". Returns the index of each row's class, and the functions to include."""
    inner, functions = graph.inner(), []
    standings, is_exact = _standings(inner, model, X)
    if is_exact or len(model.classes_) == 1:
        graph.nodes += inner.nodes
    else:
        make = graph.onnx.helper.make_function
        functions.append(make(DOMAIN, "Standings", [X], [standings], inner.nodes, []))
        reach = len(total.trees) * abs(total.leaves).max() + abs(total.baseline).max()
        standings = _settle_close_rows(graph, X, total.trees.n_features, _CLOSE * reach)

    if total.link == "identity":
        graph("Identity", standings, name="probabilities")
    else:
        scaled = graph("Mul", standings, total.sharpness / total.divisor)
        graph("Softmax", scaled, name="probabilities")
    return graph("ArgMax", standings, axis=1, keepdims=0), functions


def _standings(graph: Graph, model: Any, X: str) -> tuple[str, bool]:
    """With whether they are the same in any order of the trees."""
    fitted = model_of(unfrozen(model))
    if fitted.predictor.aggregation == "weighted_mean":
        return _of_vote(graph, fitted, X)
    total = as_tree_sum(model)
    if fitted.predictor.aggregation == "weighted_vote":
        total = replace(total, leaves=total.trees.leaf_values())  # each class's votes, not a lead
    elif total.link != "identity":
        # Boosting starts its sums from the baseline. Each leaf has one entry.
        leaves = total.leaves.copy()
        first_round = slice(leaves.indptr[total.trees.starts[total.n_scores]])
        leaves.data[first_round] += total.baseline[leaves.indices[first_round]]
        total = replace(total, leaves=leaves)
    standings = sum_of_leaves(graph, total, X)
    if total.link == "identity":
        standings = graph("Div", standings, float(total.divisor))
    elif total.n_scores < fitted.targets.n_classes:
        standings = graph("Mul", standings, [-0.5, 0.5])
    # Two terms commute, and shares such as 1 and 1/4 add up without rounding.
    is_round = total.link == "identity" and not (total.leaves.data % 2.0**-20).any()
    return standings, len(total.trees) <= 2 or is_round


def _of_vote(graph: Graph, vote: FittedModel[Any], X: str) -> tuple[str, bool]:
    weights, classes = vote.predictor.weights, vote.targets.labels
    terms, is_exact = [], True
    for member, weight in zip(vote.predictor.members, weights, strict=True):
        shares, adds_exactly = _standings(graph, member, X)
        is_exact &= adds_exactly
        if len(member.classes_) < len(classes):
            places = np.eye(len(classes))[known_labels(member.classes_, classes)]
            shares = graph("MatMul", shares, places)
        terms.append(graph("Mul", shares, weight))
    return graph("Div", reduce(partial(graph, "Add"), terms), weights.sum()), is_exact


def _settle_close_rows(graph: Graph, X: str, n_features: int, tolerance: float) -> str:
    """The standings. Rows whose two leaders are close are summed again, in the trees' order."""
    standings = graph("Standings", X, domain=DOMAIN)
    leads = graph("MatMul", graph("TopK", standings, [2], n_outputs=2), [1.0, -1.0])
    close = graph("NonZero", graph("LessOrEqual", leads, tolerance))  # (1, n_close)
    n_close = graph("Size", close)

    step, again, kept = graph.inner(), graph.inner(), graph.inner()
    step("Standings", "batch", domain=DOMAIN)
    n_spare = again("Mod", again("Neg", n_close), _ORDERLY_ROWS)
    rows = again("Pad", close, again("Mul", n_spare, [0, 0, 0, 1]))
    batches = again("Reshape", again("Gather", X, rows), [-1, _ORDERLY_ROWS, n_features])
    results = again("Scan", batches, body=step.as_body("batch"), num_scan_inputs=1)
    results = again(
        "Slice", again("Flatten", results, axis=2), [0], again("Unsqueeze", n_close, [0])
    )
    again("ScatterND", standings, again("Transpose", close), results)
    kept("Identity", standings)
    has_close = graph("Greater", n_close, 0)
    return graph("If", has_close, then_branch=again.as_body(), else_branch=kept.as_body())
