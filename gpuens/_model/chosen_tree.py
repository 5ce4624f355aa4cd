"""One tree of a model with the user's names, for drawing and printing."""

from typing import Any, NamedTuple

import numpy as np

from .._engine.tree.flat import is_leaf
from .fitted import ModelOwner, model_of
from .predictors import MemberList, TreeEnsemble
from .tree_view import TreeView


class ChosenTree(NamedTuple):
    #: Its one output has the values of all targets, end to end.
    view: TreeView
    #: For each column that the tree reads.
    names: list[str]
    #: The classes of each target, or None if the leaves hold numbers.
    labels: list[np.ndarray] | None
    is_boosted: bool


def chosen_tree(estimator: Any, index: int, prefix: str) -> ChosenTree:
    """A column that has no name gets `prefix` and its number."""
    model = model_of(estimator)
    predictor, names = model.predictor, model.features.names_or_numbers(prefix)
    match predictor:
        case TreeEnsemble(trees):
            n_trees = len(trees)
        case MemberList(members, "mean" | "weighted_vote" | "weighted_median"):
            n_trees = len(members)
        case _:
            raise _no_trees(estimator)
    if not -n_trees <= index < n_trees:
        raise IndexError(f"There is no tree {index}: the model has {n_trees}.")

    if isinstance(predictor, MemberList):
        if not isinstance(predictor.members[index], ModelOwner):
            raise _no_trees(predictor.members[index])
        chosen = chosen_tree(predictor.members[index], 0, prefix)
        if not model.draws.features:
            return chosen
        # A bagged member knows only its own columns, and the classes' numbers.
        labels = chosen.labels and [model.targets.labels[chosen.labels[0].astype(np.intp)]]
        return chosen._replace(names=[names[x] for x in model.draws.features[index]], labels=labels)

    tree, is_boosted = predictor.trees.tree(index % n_trees), predictor.aggregation == "sum"
    if is_boosted:  # a tree adds to one class's score
        tree = tree.with_leaves(tree.nodes[is_leaf(tree.links), 0].view(np.float64), 0, 1)
    view = TreeView(tree, tree.n_features, tree.n_outputs, model.features.categories)
    return ChosenTree(view, names, None if is_boosted else model.targets.classes, is_boosted)


def _no_trees(estimator: Any) -> ValueError:
    return ValueError(f"This {type(estimator).__name__} has no trees of its own. Pass a member.")
