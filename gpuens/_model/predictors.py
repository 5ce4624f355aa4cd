"""The three things that a fitted model predicts from: trees, stored rows, or other estimators."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._engine.cache import derived
from .._engine.neighbors import Points
from .._engine.tree.flat import Trees, is_leaf
from ..losses import Loss


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    trees: Trees
    #: For forests and bagging, gradient boosting, SAMME and AdaBoost.R2, in that order.
    aggregation: Literal["mean", "sum", "weighted_vote", "weighted_median"] = "mean"
    #: By tree, in AdaBoost.
    weights: np.ndarray | None = None
    #: Gradient boosting's scores before any tree; None if `init` predicts them.
    baseline: np.ndarray | None = None
    #: Gradient boosting's fitted first estimator, or "zero".
    init: Any = None
    #: It gives the link from a sum to a prediction. A ranker has none.
    loss: Loss | None = None

    def voting_trees(self) -> Trees:
        """For SAMME: each leaf gives its tree's weight to its heaviest class."""
        classes = np.arange(self.trees.n_outputs)
        return derived(
            self, "votes", lambda: as_votes(self.trees, self.weights, classes, len(classes))
        )


def as_votes(trees: Trees, weights: Any, classes: np.ndarray, n_classes: int) -> Trees:
    """`classes` gives the ensemble's number for each of the trees' own classes."""
    heaviest = trees.leaf_values()[is_leaf(trees.links)].toarray().argmax(axis=1)
    return trees.with_leaves(weights.repeat(trees.n_leaves()), classes[heaviest], n_classes)


@dataclass(frozen=True, eq=False)
class NeighborTable:
    points: Points
    #: Class indices or values, a row for each point.
    y: np.ndarray
    #: In bagging, the unfitted estimator whose parameters all members search by.
    search: Any = None


@dataclass(frozen=True, eq=False)
class MemberList:
    """Estimators that were fitted one by one."""

    members: tuple[Any, ...]
    #: For bagging, SAMME, AdaBoost.R2, a hard vote, and a soft vote or one of regressors.
    aggregation: Literal["mean", "weighted_vote", "weighted_median", "hard_vote", "weighted_mean"]
    weights: np.ndarray | None = None


type Predictor = TreeEnsemble | NeighborTable | MemberList
