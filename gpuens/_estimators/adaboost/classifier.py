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
    """Take a weighted vote of classifiers fitted in turn to reweighted rows (AdaBoost SAMME).

    Decision trees, from gpuens or scikit-learn, become gpuens trees and grow on the device. Unlike
    in scikit-learn, most then split between at most 255 bins of a feature.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The classifier to boost, whose `fit` must take `sample_weight`. None is a decision tree of
        depth 1.
    n_estimators : int, default=50
        The most rounds. The fit ends sooner at a learner that is perfect or no better than chance.
    learning_rate : float, default=1.0
        The factor on each learner's weight, and so on how strongly the rows are reweighted.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
    estimator_ : estimator
        The learner that each round copies: `estimator`, or the default tree.
    estimators_ : sequence of estimators
        The fitted learners.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each learner's weight, and 0 for the rounds that were not kept.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each learner's weighted error, and 1 for the rounds that were not kept.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of the learners' importances. Only if they have any.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is. Only if the learners are binned trees.

    Examples
    --------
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
        """Compute each class's margin in the learners' weighted vote.

        A vote counts 1 for its class, and -1 shared among the others.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The weighted mean for each class; with two classes, the second's less the first's.
        """
        return _to_decision(self._votes(X))

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the largest weighted vote.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        return self._to_classes(self._votes(X))

    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict class probabilities as a softmax of the weighted votes.

        As in scikit-learn, they are not calibrated.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return _to_probabilities(self._votes(X))

    @follows_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Compute the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return links.log(on_host(self.predict_proba(X)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Compute `decision_function` after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The margins of the learners so far.
        """
        return map(_to_decision, self._staged_votes(X))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Predict after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples,)
            What `predict` gives with the rounds so far.
        """
        return map(self._to_classes, self._staged_votes(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Predict class probabilities after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            What `predict_proba` gives with the rounds so far.
        """
        return map(_to_probabilities, self._staged_votes(X))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Compute the accuracy after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        y : array-like of shape (n_samples,)
            The true targets.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights. None weights them equally.

        Yields
        ------
        float
            What `score` gives with the rounds so far.
        """
        y = for_metrics(y)
        return (accuracy_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))
