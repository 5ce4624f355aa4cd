"""One tree of a model with the user's names, for drawing and printing."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from .._engine.tree.flat import is_leaf
from .._estimators.bagging.base import Bagging
from .._estimators.gradient_boosting.rounds import BoostedModel
from .tree_view import TreeView


class ChosenTree(NamedTuple):
    #: Its one output has the values of all targets, end to end.
    view: TreeView
    #: For each column that the tree reads.
    names: list[str]
    #: The classes of each target, or None if the leaves hold numbers.
    labels: list[np.ndarray] | None
    is_boosted: bool


def chosen_tree(model: Any, index: int, prefix: str) -> ChosenTree:
    """A column that has no name gets `prefix` and its number."""
    if not hasattr(model, "_learners") and not hasattr(model, "_trees"):
        raise ValueError(f"This {type(model).__name__} has no trees of its own. Pass a member.")
    n_trees = len(model._learners if hasattr(model, "_learners") else model._trees)
    if not -n_trees <= index < n_trees:
        raise IndexError(f"There is no tree {index}: the model has {n_trees}.")
    numbered = (f"{prefix}{each}" for each in range(model.n_features_in_))
    names = list(getattr(model, "feature_names_in_", numbered))

    if hasattr(model, "_learners"):
        chosen = chosen_tree(model._learners[index], 0, prefix)
        if not isinstance(model, Bagging):
            return chosen
        # A bagged member knows only its own columns, and the classes' numbers.
        labels = chosen.labels and [model.classes_[chosen.labels[0].astype(np.intp)]]
        return chosen._replace(
            names=[names[x] for x in model._draws.features[index]], labels=labels
        )

    tree, labels = model._trees.tree(index % n_trees), None
    if isinstance(model, BoostedModel):  # a tree adds to one class's score
        tree = tree.with_leaves(tree.nodes[is_leaf(tree.links), 0].view(np.float64), 0, 1)
    elif is_classifier(model):
        labels = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    view = TreeView(tree, tree.n_features, tree.n_outputs, model._codes)
    return ChosenTree(view, names, labels, isinstance(model, BoostedModel))
