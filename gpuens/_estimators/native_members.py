"""Recognises the members of an ensemble that the engine can fit, ours or scikit-learn's."""

from typing import Any

from sklearn import neighbors as sklearn_neighbors
from sklearn import tree as sklearn_tree

from .._sklearn_compat import validate_params
from .fitting import plain
from .neighbors.base import metric_of
from .neighbors.k_neighbors import KNeighborsClassifier, KNeighborsRegressor
from .tree import DecisionTreeClassifier, DecisionTreeRegressor

#: Subclasses are left out, since they may fit in their own way.
_TREES = {
    DecisionTreeClassifier: DecisionTreeClassifier,
    DecisionTreeRegressor: DecisionTreeRegressor,
    sklearn_tree.DecisionTreeClassifier: DecisionTreeClassifier,
    sklearn_tree.DecisionTreeRegressor: DecisionTreeRegressor,
    sklearn_tree.ExtraTreeClassifier: DecisionTreeClassifier,
    sklearn_tree.ExtraTreeRegressor: DecisionTreeRegressor,
}
_NEIGHBORS = {
    KNeighborsClassifier: KNeighborsClassifier,
    KNeighborsRegressor: KNeighborsRegressor,
    sklearn_neighbors.KNeighborsClassifier: KNeighborsClassifier,
    sklearn_neighbors.KNeighborsRegressor: KNeighborsRegressor,
}


def as_our_neighbors(estimator: Any) -> Any:
    """Like `as_our_tree`."""
    kind = _NEIGHBORS.get(type(estimator))
    if kind is None:
        return None
    try:
        model = kind(**plain(estimator.get_params()))
        validate_params(model)
        metric_of(model)
    except (TypeError, ValueError):
        return None  # its own `fit` will take the parameters, or say what is wrong
    return model


def as_our_tree(estimator: Any) -> Any:
    """A new tree of ours with the same parameters, or None if it would not honour them all."""
    kind = _TREES.get(type(estimator))
    if kind is None:
        return None
    parameters = plain(estimator.get_params())
    if kind is not type(estimator) and parameters.get("categorical_features") is None:
        parameters.pop("categorical_features", None)
    if parameters["criterion"] == "absolute_error" or not isinstance(parameters["criterion"], str):
        return None
    if not parameters.keys() <= kind().get_params().keys():
        return None
    tree = kind(**parameters)
    validate_params(tree)
    return tree
