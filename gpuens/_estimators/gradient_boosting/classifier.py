"""Gradient boosting for classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from ... import losses
from ..._engine.collective import Communicator
from ..._engine.numeric import links
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, apply_class_weight, encode_shared_labels, known_labels
from ..._model.prediction import raw_scores
from ..._sklearn_compat import HasMethods, StrOptions
from ...backend.foreign import on_host
from ..base import Classifier
from ..fitting import store_parameters
from .base import CLASSIFICATION_LOSSES, SHARED_CONSTRAINTS, GradientBoosting


def _probabilities(log_odds: np.ndarray) -> np.ndarray:
    if log_odds.shape[1] == 1:
        both = np.zeros((len(log_odds), 2))
        both[:, 1:] = log_odds
        return links.softmax(both)
    return links.softmax(log_odds)


class GradientBoostingClassifier(Classifier, GradientBoosting):
    """Gradient boosting with the parameters and attributes of scikit-learn's.

    It adds `l2_regularization`, `max_bins`, `categorical_features`, `monotonic_cst` and
    `class_weight` as in `HistGradientBoostingClassifier`, and `n_jobs` and `device`. `loss` may be
    a `gpuens.losses.Loss`.

    >>> from sklearn.datasets import load_iris
    >>> from gpuens import GradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingClassifier().fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _parameter_constraints = {
        **SHARED_CONSTRAINTS,
        "loss": [StrOptions(set(CLASSIFICATION_LOSSES)), losses.Loss],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict_proba"])],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    loss: Any
    class_weight: Any

    def __init__(
        self,
        *,
        loss: str | losses.Loss = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _encode_targets(
        self, y: np.ndarray, weights: Any, known: TargetSchema | None, comm: Communicator
    ) -> tuple[TargetSchema, np.ndarray, Any]:
        if known is None:
            classes, labels = encode_shared_labels(y, comm)
        else:
            classes, labels = known.labels, known_labels(y, known.labels)
        weights = apply_class_weight(
            self.class_weight, [classes], labels[:, None], weights, weights, comm
        )
        n_present = len(classes)
        if weights is not None:
            n_present = comm.allreduce_max(np.bincount(labels, weights, len(classes)) > 0).sum()
        if known is None and n_present < 2:
            raise ValueError("y has 1 class with a positive weight, but at least 2 are required.")
        return TargetSchema(1, [classes]), labels.astype(np.float64), weights

    def _constant_estimator(self, output: np.ndarray) -> Any:
        numbers = np.arange(self.model_.targets.n_classes)
        return DummyClassifier().fit(numbers[:, None], numbers, _probabilities(output[None])[0])

    def _to_classes(self, raw: np.ndarray) -> np.ndarray:
        log_odds, classes = self._to_output(raw), self.model_.targets.labels
        if len(classes) == 2:
            return classes.take(log_odds[:, 0] > 0)
        return classes[log_odds.argmax(axis=1)]

    @follows_input
    def decision_function(self, X: Any) -> np.ndarray:
        """The raw scores: one per row for two classes, else one per row and class."""
        raw = raw_scores(self, X)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        return self._to_classes(raw_scores(self, X))

    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class."""
        raw = raw_scores(self, X)
        return _probabilities(self._to_output(raw))

    @follows_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return links.log(on_host(self.predict_proba(X)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """The raw scores after each round; shape (n_rows, n_trees_per_iteration_)."""
        return self._staged_raw_scores(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self._to_classes(raw) for raw in self._staged_raw_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        return (_probabilities(self._to_output(raw)) for raw in self._staged_raw_scores(X))

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree; shape (n_rows, n_estimators_, n_trees_per_iteration_)."""
        return super().apply(X).reshape(-1, len(self), self.model_.predictor.trees.n_outputs)
