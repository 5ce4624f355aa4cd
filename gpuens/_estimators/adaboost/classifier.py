"""AdaBoost for classes: SAMME."""

from collections import deque
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import has_fit_parameter

from ..._engine.boosting.adaptive import AdaptiveTask
from ..._engine.numeric import links
from ..._engine.predict.prediction import predict_sums
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, encode_labels, for_metrics, known_labels
from ..._model.fitted import model_of
from ..._model.prediction import prepare
from ..._model.predictors import TreeEnsemble
from ...backend.foreign import on_host
from ..base import Classifier
from ..fitting import store_parameters
from ..tree import DecisionTreeClassifier
from .base import ADABOOST_CONSTRAINTS, AdaBoost


def _to_margins(votes: np.ndarray) -> np.ndarray:
    """A vote counts 1 for its class, and -1 shared among the others."""
    n_classes = votes.shape[1]
    shares = votes / np.maximum(votes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return (n_classes * shares - 1) / max(n_classes - 1, 1)


def _to_decision(votes: np.ndarray) -> np.ndarray:
    margins = _to_margins(votes)
    return margins[:, 1] - margins[:, 0] if votes.shape[1] == 2 else margins


def _to_probabilities(votes: np.ndarray) -> np.ndarray:
    return links.softmax(_to_margins(votes) / max(votes.shape[1] - 1, 1))


class AdaBoostClassifier(Classifier, AdaBoost):
    """AdaBoost (SAMME) with the parameters and attributes of scikit-learn's.

    It adds `device` and `n_jobs`. Trees, ours or scikit-learn's, grow on the device.

    >>> from sklearn.datasets import load_iris
    >>> from gpuens import AdaBoostClassifier
    >>> AdaBoostClassifier().fit(*load_iris(return_X_y=True)).estimator_errors_[:2].round(3)
    array([0.333, 0.18 ])
    """

    _parameter_constraints = ADABOOST_CONSTRAINTS
    _aggregation = "weighted_vote"

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _learner(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _read_task(
        self, y: np.ndarray, weights: Any, rows: np.ndarray
    ) -> tuple[TargetSchema, AdaptiveTask]:
        if not has_fit_parameter(self._learner(), "sample_weight"):
            raise ValueError(f"{type(self.estimator).__name__} doesn't support sample_weight.")
        classes, labels = encode_labels(y[:, None])
        targets = TargetSchema(classes=classes)
        labels, live = (labels, None) if weights is None else (labels[rows], weights[rows])
        return targets, AdaptiveTask(
            labels[:, 0], 0, live, targets.n_classes, None, self.learning_rate
        )

    def _fit_learner(
        self, member: Any, offered: np.ndarray, X: Any, y: np.ndarray, targets: TargetSchema
    ) -> np.ndarray:
        member.fit(X, y, sample_weight=offered / offered.sum())
        return known_labels(member.predict(X), targets.labels)

    def _staged_votes(self, X: Any) -> Iterator[np.ndarray]:
        predictor = model_of(self).predictor
        if isinstance(predictor, TreeEnsemble):
            device, trees, X = prepare(self, X)
            voters = map(predictor.voting_trees().tree, range(len(trees)))
            return accumulate(device.run(predict_sums, tree, X) for tree in voters)
        X, labels = self._for_members(X), self.model_.targets.labels
        pairs = zip(predictor.members, predictor.weights, strict=True)
        return accumulate(weight * (each.predict(X)[:, None] == labels) for each, weight in pairs)

    def _votes(self, X: Any) -> np.ndarray:
        """Each class's total of the learners' weights; shape (n_rows, n_classes)."""
        predictor = model_of(self).predictor
        if isinstance(predictor, TreeEnsemble):
            device, _, X = prepare(self, X)
            return device.run(predict_sums, predictor.voting_trees(), X)
        return deque(self._staged_votes(X), maxlen=1)[0]

    def _to_classes(self, votes: np.ndarray) -> np.ndarray:
        return self.model_.targets.to_prediction(votes)

    @follows_input
    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's weighted votes; for two classes, the second's lead."""
        return _to_decision(self._votes(X))

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The class with the heaviest vote."""
        return self._to_classes(self._votes(X))

    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the votes, as in scikit-learn. It is not calibrated."""
        return _to_probabilities(self._votes(X))

    @follows_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return links.log(on_host(self.predict_proba(X)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """`decision_function` after each learner."""
        return map(_to_decision, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each learner."""
        return map(self._to_classes, self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each learner."""
        return map(_to_probabilities, self._staged_votes(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy after each learner."""
        y = for_metrics(y)
        return (accuracy_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))
