"""A fitted model as one sum of trees, which is what explaining and exporting work on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from .. import losses
from .._engine.cache import derived
from .._engine.tree.flat import Trees, concatenate
from .._estimators.adaboost.classifier import AdaBoostClassifier
from .._estimators.bagging.base import Bagging
from .._estimators.fitting import check_fitted_model, require_unchanged
from .._estimators.gradient_boosting.rounds import BoostedModel
from .._estimators.tree_base import TreeModel
from .._estimators.voting import VotingClassifier, VotingRegressor
from .._inputs.targets import known_labels


@dataclass(frozen=True)
class TreeSum:
    """A row's scores are `baseline` plus the sum of its leaves, over `divisor`."""

    #: The model that knows how to read X for these trees.
    reader: Any
    trees: Trees
    #: In place of the trees' own values; shape (n_nodes, n_scores).
    leaves: sparse.csr_array
    divisor: float
    baseline: np.ndarray
    #: From `sharpness` times the scores to predictions or probabilities: "identity", "exp",
    #: "logistic" or "softmax". None for a user's own link.
    link: str | None = "identity"
    sharpness: float = 1.0

    def __post_init__(self) -> None:
        # Exports declare this width to libraries that trust it.
        require_unchanged(self.reader, "n_features_in_", self.trees.n_features)

    @property
    def n_scores(self) -> int:
        return self.leaves.shape[1]

    def expected_sums(self) -> np.ndarray:
        trees = self.trees
        shares = trees.weight / trees.weight[trees.starts[:-1]].repeat(np.diff(trees.starts))
        return shares @ self.leaves


def as_tree_sum(model: Any) -> TreeSum:
    """Raises a ValueError that says why, for a model that is no such sum."""
    name = type(model).__name__
    if isinstance(model, FrozenEstimator):
        return as_tree_sum(model.estimator)
    check_fitted_model(model)
    if isinstance(model, BoostedModel):
        return _of_gradient_boosting(model)
    if isinstance(model, AdaBoostClassifier):
        return _of_adaboost(model)
    if isinstance(model, VotingClassifier | VotingRegressor):
        return _of_vote(model)
    if isinstance(model, TreeModel | Bagging) and hasattr(model, "_trees"):
        trees = model._trees
        return TreeSum(model, trees, _leaves_of(trees), len(trees), np.zeros(trees.n_outputs))
    if isinstance(model, Bagging):
        member = type(model.estimator_).__name__
        raise ValueError(f"This {name} is no sum of trees that grew together: it bags {member}.")
    raise ValueError(f"{name} is no sum of trees.")


def _leaves_of(trees: Trees) -> sparse.csr_array:
    """Remembered, since finding them takes longer than explaining a row."""
    return derived(trees, "leaves", trees.leaf_values)


def _of_gradient_boosting(model: Any) -> TreeSum:
    trees, loss = model._trees, getattr(model, "_loss", losses.SquaredError())
    baseline = getattr(model, "_baseline", np.zeros(1))
    if baseline is None:
        init = type(model.init_).__name__
        raise ValueError(f"With init, a {init}, this {type(model).__name__} is no sum of trees.")
    to_output, link, sharpness = type(loss).to_output, None, 1.0
    if to_output is losses.Loss.to_output:
        link = _chances(model) if is_classifier(model) else "identity"
    elif to_output is losses.Exponential.to_output and is_classifier(model):
        link, sharpness = _chances(model), 2.0
    elif to_output is losses.Poisson.to_output and not is_classifier(model):
        link = "exp"
    return TreeSum(model, trees, _leaves_of(trees), 1, baseline, link, sharpness)


def _chances(model: Any) -> str:
    return "logistic" if model.n_classes_ == 2 else "softmax"


def _of_adaboost(model: AdaBoostClassifier) -> TreeSum:
    """The scores are `decision_function`."""
    n_classes, total = model.n_classes_, model._says.sum()
    if hasattr(model, "_trees"):
        reader, trees = model, model._voting_trees()
    elif isinstance(reader := model._learners[0], TreeModel) and len(reader._trees) == 1:
        trees = concatenate([each._trees for each in model._learners])
        trees = model._as_votes(trees, reader.classes_)
    else:
        learner = type(reader).__name__
        raise ValueError(f"An AdaBoostClassifier of {learner} is no sum of trees.")
    votes = _leaves_of(trees)
    if n_classes == 2:
        lead = votes @ sparse.csr_array([[-1.0], [1.0]])
        return TreeSum(reader, trees, lead, total / 2, np.zeros(1), "logistic")
    others = max(n_classes - 1, 1)
    divisor, baseline = total * others / n_classes, np.full(n_classes, -1 / others)
    return TreeSum(reader, trees, votes, divisor, baseline, "softmax", 1 / others)


def _of_vote(model: Any) -> TreeSum:
    if getattr(model, "voting", "soft") == "hard":
        raise ValueError("A vote with voting='hard' is no sum of trees.")
    names = [name for name, member in model.named_estimators_.items() if member != "drop"]
    weights = np.asarray(model._weights_not_none or [1] * len(names), np.float64)
    parts: list[TreeSum] = []
    for name, member, weight in zip(names, model.estimators_, weights / weights.sum(), strict=True):
        try:
            part = as_tree_sum(member)
        except ValueError as error:
            raise ValueError(f"The vote's member {name!r}: {error}") from error
        if part.link != "identity":
            raise ValueError(
                f"The trees of the vote's member {name!r} add up to raw scores, "
                "not to the predictions or probabilities that the vote averages."
            )
        if parts and part.reader._codes != parts[0].reader._codes:
            raise ValueError(f"The vote's members {names[0]!r} and {name!r} differ in categories.")
        places = sparse.eye_array(1, format="csr")
        if is_classifier(model):
            own = known_labels(member.classes_, model.classes_)
            places = sparse.eye_array(len(model.classes_), format="csr")[own]
        leaves = part.leaves @ places * (weight / part.divisor)
        parts.append(replace(part, leaves=leaves, baseline=part.baseline @ places * weight))
    trees = replace(concatenate([each.trees for each in parts]))  # never a lone member's own
    leaves = sparse.vstack([each.leaves for each in parts], "csr")
    return TreeSum(parts[0].reader, trees, leaves, 1, np.sum([x.baseline for x in parts], axis=0))
