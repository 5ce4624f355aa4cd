"""A fitted model as one sum of trees, which is what explaining and exporting work on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from .. import losses
from .._engine.cache import derived
from .._engine.tree.flat import Trees, concatenate
from .._inputs.features import FeatureSchema
from .._inputs.targets import known_labels
from .fitted import FittedModel, ModelOwner, model_of, unfrozen
from .predictors import MemberList, TreeEnsemble, as_votes


@dataclass(frozen=True)
class TreeSum:
    """A row's scores are `baseline` plus the sum of its leaves, over `divisor`."""

    #: How these trees read X.
    features: FeatureSchema
    trees: Trees
    #: In place of the trees' own values; shape (n_nodes, n_scores).
    leaves: sparse.csr_array
    divisor: float
    baseline: np.ndarray
    #: From `sharpness` times the scores to predictions or probabilities: "identity", "exp",
    #: "logistic" or "softmax". None for a user's own link.
    link: str | None = "identity"
    sharpness: float = 1.0

    @property
    def n_scores(self) -> int:
        return self.leaves.shape[1]

    def expected_sums(self) -> np.ndarray:
        """The mean sum of leaves over the training rows."""
        trees = self.trees
        shares = trees.weight / trees.weight[trees.starts[:-1]].repeat(np.diff(trees.starts))
        return shares @ self.leaves


def as_tree_sum(estimator: Any) -> TreeSum:
    """Raises a ValueError that says why, for a model that is no such sum."""
    estimator = unfrozen(estimator)
    model, name = model_of(estimator), type(estimator).__name__
    match model.predictor:
        case TreeEnsemble(trees, "mean"):
            baseline = np.zeros(trees.n_outputs)
            return TreeSum(model.features, trees, _leaves_of(trees), len(trees), baseline)
        case TreeEnsemble(aggregation="sum"):
            return _of_gradient_boosting(model, name)
        case TreeEnsemble(aggregation="weighted_vote") as predictor:
            return _of_adaboost(model, model.features, predictor.voting_trees())
        case MemberList(aggregation="weighted_vote"):
            return _of_adaboost(model, *_voting_members(model))
        case MemberList(aggregation="weighted_mean"):
            return _of_vote(model)
        case MemberList(aggregation="hard_vote"):
            raise ValueError("A vote with voting='hard' is no sum of trees.")
    if model.draws.features:
        member = type(model.history.attributes.get("estimator_")).__name__
        raise ValueError(f"This {name} is no sum of trees that grew together: it bags {member}.")
    raise ValueError(f"{name} is no sum of trees.")


def _leaves_of(trees: Trees) -> sparse.csr_array:
    """Remembered, since finding them takes longer than explaining a row."""
    return derived(trees, "leaves", trees.leaf_values)


def _of_gradient_boosting(model: FittedModel[TreeEnsemble], name: str) -> TreeSum:
    predictor, classifies = model.predictor, model.targets.classes is not None
    if predictor.baseline is None:
        init = type(predictor.init).__name__
        raise ValueError(f"With init, a {init}, this {name} is no sum of trees.")
    to_output = (losses.Loss if predictor.loss is None else type(predictor.loss)).to_output
    trees, link, sharpness = predictor.trees, None, 1.0
    to_probabilities = "logistic" if trees.n_outputs == 1 else "softmax"
    if to_output is losses.Loss.to_output:
        link = to_probabilities if classifies else "identity"
    elif to_output is losses.Exponential.to_output and classifies:
        link, sharpness = to_probabilities, 2.0
    elif to_output is losses.Poisson.to_output and not classifies:
        link = "exp"
    return TreeSum(model.features, trees, _leaves_of(trees), 1, predictor.baseline, link, sharpness)


def _voting_members(model: FittedModel[MemberList]) -> tuple[FeatureSchema, Trees]:
    """Of an AdaBoost whose trees were fitted one by one."""
    first, *_ = members = model.predictor.members
    own = first.model_ if isinstance(first, ModelOwner) else None
    match own and own.predictor:
        case TreeEnsemble(tree, "mean") if own and len(tree) == 1:
            trees = concatenate([each.model_.predictor.trees for each in members])
            classes = known_labels(own.targets.labels, model.targets.labels)
            votes = as_votes(trees, model.predictor.weights, classes, model.targets.n_classes)
            return own.features, votes
    raise ValueError(f"An AdaBoostClassifier of {type(first).__name__} is no sum of trees.")


def _of_adaboost(model: FittedModel[Any], features: FeatureSchema, trees: Trees) -> TreeSum:
    """The scores are `decision_function`."""
    n_classes, total, votes = (
        model.targets.n_classes,
        model.predictor.weights.sum(),
        _leaves_of(trees),
    )
    if n_classes == 2:
        lead = votes @ sparse.csr_array([[-1.0], [1.0]])
        return TreeSum(features, trees, lead, total / 2, np.zeros(1), "logistic")
    others = max(n_classes - 1, 1)
    divisor, baseline = total * others / n_classes, np.full(n_classes, -1 / others)
    return TreeSum(features, trees, votes, divisor, baseline, "softmax", 1 / others)


def _of_vote(model: FittedModel[Any]) -> TreeSum:
    named = {
        id(x): name for name, x in model.history.attributes.get("named_estimators_", {}).items()
    }
    names = [named.get(id(member), place) for place, member in enumerate(model.predictor.members)]
    shares = model.predictor.weights / model.predictor.weights.sum()
    parts: list[TreeSum] = []
    for name, member, share in zip(names, model.predictor.members, shares, strict=True):
        try:
            part = as_tree_sum(member)
        except ValueError as error:
            raise ValueError(f"The vote's member {name!r}: {error}") from error
        if part.link != "identity":
            raise ValueError(
                f"The trees of the vote's member {name!r} add up to raw scores, "
                "not to the predictions or probabilities that the vote averages."
            )
        if parts and part.features.categories != parts[0].features.categories:
            raise ValueError(f"The vote's members {names[0]!r} and {name!r} differ in categories.")
        places = sparse.eye_array(1, format="csr")
        if model.targets.classes is not None:
            own = known_labels(member.classes_, model.targets.labels)
            places = sparse.eye_array(model.targets.n_classes, format="csr")[own]
        leaves = part.leaves @ places * (share / part.divisor)
        parts.append(replace(part, leaves=leaves, baseline=part.baseline @ places * share))
    trees = replace(concatenate([each.trees for each in parts]))  # never a lone member's own
    leaves = sparse.vstack([each.leaves for each in parts], "csr")
    return TreeSum(parts[0].features, trees, leaves, 1, np.sum([x.baseline for x in parts], axis=0))
