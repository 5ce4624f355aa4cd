"""One small instance of every estimator, for tests that hold for all of them."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import gpuens


def _pair(family, **parameters):
    return [getattr(gpuens, family + kind)(**parameters) for kind in ("Classifier", "Regressor")]


_FORESTS = _pair("RandomForest", n_estimators=15, random_state=0)
_BOOSTERS = _pair("GradientBoosting", n_estimators=30, learning_rate=0.5, random_state=0)
_NEIGHBORS = _pair("KNeighbors", n_neighbors=1)
MODELS = [
    *_pair("DecisionTree", random_state=0),
    *_FORESTS,
    *_pair("ExtraTrees", n_estimators=5, random_state=0),
    *_pair("AdaBoost", n_estimators=15, random_state=0),
    *_BOOSTERS,
    *_pair("Bagging", n_estimators=15, random_state=0),
    *_NEIGHBORS,
    gpuens.BaggingClassifier(_NEIGHBORS[0], 5, random_state=0),
    gpuens.BaggingRegressor(_NEIGHBORS[1], 5, random_state=0),
    gpuens.VotingClassifier([("a", _FORESTS[0]), ("b", _BOOSTERS[0])], voting="soft"),
    gpuens.VotingRegressor([("a", _FORESTS[1]), ("b", _BOOSTERS[1])]),
    gpuens.GradientBoostingRanker(n_estimators=10, random_state=0),
]


def name_of(model):
    member = getattr(model, "estimator", None)
    return type(model).__name__ + ("" if member is None else f"-{type(member).__name__}")


def has_trees(model):
    return get_tags(model).input_tags.allow_nan


def takes_weights(model):
    return has_fit_parameter(model, "sample_weight") or hasattr(model, "estimators")


def is_ranker(model):
    return isinstance(model, gpuens.GradientBoostingRanker)


def predicts_y(model):
    return not is_ranker(model)


def each_model(*conditions):
    chosen = [model for model in MODELS if all(holds(model) for holds in conditions)]
    return pytest.mark.parametrize("model", chosen, ids=name_of)


def fit(model, X, y, sample_weight=None, **parameters):
    """A fitted copy. A ranker gets one query."""
    arguments = {} if sample_weight is None else {"sample_weight": sample_weight}
    if is_ranker(model):
        arguments["qid"] = np.zeros(y.shape[0] if hasattr(y, "shape") else len(y))
    return clone(model).set_params(**parameters).fit(X, y, **arguments)


def decides(model, X):
    """For targets of 0 and 1."""
    predicted = model.predict(X)
    if is_ranker(model):
        return predicted > (predicted.min() + predicted.max()) / 2
    return predicted == 1 if is_classifier(model) else predicted > 0.5


_TREES = _pair("DecisionTree", random_state=0)
#: Models that are one sum of trees.
SUMS = [
    *_FORESTS,
    *_TREES,
    *_pair("ExtraTrees", n_estimators=5, max_depth=4, random_state=0),
    *(
        kind(tree, 6, max_features=0.7, random_state=0)
        for kind, tree in zip(
            (gpuens.BaggingClassifier, gpuens.BaggingRegressor), _pair("DecisionTree"), strict=True
        )
    ),
    *_BOOSTERS,
    gpuens.GradientBoostingClassifier(loss="exponential", n_estimators=9, random_state=0),
    gpuens.GradientBoostingRegressor(loss="poisson", n_iter_no_change=2, tol=0.01, random_state=0),
    gpuens.GradientBoostingRegressor(min_impurity_decrease=0.2, init="zero", random_state=0),
    gpuens.GradientBoostingRanker(n_estimators=10, random_state=0),
    gpuens.AdaBoostClassifier(gpuens.DecisionTreeClassifier(max_depth=2), random_state=0),
    gpuens.AdaBoostClassifier(
        gpuens.DecisionTreeClassifier(max_depth=3, splitter="random"),
        n_estimators=9,
        random_state=0,
    ),
    gpuens.VotingClassifier(
        [("a", _FORESTS[0]), ("b", _TREES[0])], voting="soft", weights=[3, 1.1]
    ),
    gpuens.VotingRegressor([("a", _FORESTS[1]), ("b", _BOOSTERS[1])], weights=[1, 2]),
]
each_sum = pytest.mark.parametrize("model", SUMS, ids=name_of)


def with_categories(model):
    """The first column becomes categorical. Bagged trees then keep all columns."""
    changes = {name: [0] for name in model.get_params() if "categorical" in name}
    changes |= {"max_features": 1.0} if hasattr(model, "bootstrap_features") else {}
    return clone(model).set_params(**changes)
