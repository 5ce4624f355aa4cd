"""Gradient boosting for classes and for numbers."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from ... import losses
from ..._engine.collective import Communicator
from ..._engine.numeric import links
from ..._inputs.results import follows_input
from ..._inputs.targets import (
    apply_class_weight,
    check_target_range,
    encode_shared_labels,
    known_labels,
)
from ...backend.foreign import on_host
from ..base import Classifier
from ..fitting import require_unchanged, store_parameters
from .base import SHARED_CONSTRAINTS, GradientBoosting
from .samples import Sample

_CLASSIFICATION_LOSSES = {"log_loss": losses.LogLoss, "exponential": losses.Exponential}
_REGRESSION_LOSSES: dict[str, Any] = {
    "squared_error": losses.SquaredError,
    "absolute_error": losses.AbsoluteError,
    "huber": losses.Huber,
    "quantile": losses.Quantile,
    "poisson": losses.Poisson,
    "gamma": losses.Gamma,
    "tweedie": losses.Tweedie,
}
_SUREST = 1 - 2.0**-23


def _resolve(loss: Any, own: dict[str, Any], others: dict[str, Any], *arguments: float) -> Any:
    if isinstance(loss, tuple(others.values())):
        raise ValueError(f"The loss {loss!r} is for another task. Use one of {', '.join(own)}.")
    return own[loss](*arguments) if isinstance(loss, str) else loss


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
        "loss": [StrOptions(set(_CLASSIFICATION_LOSSES)), losses.Loss],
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

    def _resolve_loss(self) -> losses.Loss:
        return _resolve(self.loss, _CLASSIFICATION_LOSSES, _REGRESSION_LOSSES)

    def _check_attributes(self) -> None:
        super()._check_attributes()
        n_classes = max(self._trees.n_outputs, 2)
        require_unchanged(self, "n_classes_", n_classes)
        if len(self.classes_) != n_classes:
            raise ValueError(f"classes_ must have the {n_classes} classes that were fitted.")

    def _encode_targets(
        self, y: np.ndarray, weights: Any, learns: bool, comm: Communicator
    ) -> tuple[np.ndarray, Any]:
        if learns:
            self.classes_, labels = encode_shared_labels(y, comm)
            self.n_classes_ = len(self.classes_)
            self.n_trees_per_iteration_ = 1 if self.n_classes_ == 2 else self.n_classes_
        else:
            labels = known_labels(y, self.classes_)
        weights = apply_class_weight(
            self.class_weight, [self.classes_], labels[:, None], weights, weights, comm
        )
        n_present = self.n_classes_
        if weights is not None:
            n_present = comm.allreduce_max(np.bincount(labels, weights, self.n_classes_) > 0).sum()
        if learns and n_present < 2:
            raise ValueError("y has 1 class with a positive weight, but at least 2 are required.")
        return labels.astype(np.float64), weights

    def _best_constant(self, sample: Sample) -> np.ndarray:
        if self.n_classes_ == 2:
            return super()._best_constant(sample)
        priors = losses.log_priors(
            sample.y, sample.relative_weights()[0], self.n_classes_, sample.comm
        )
        return priors - priors.mean()

    def _constant_estimator(self, output: np.ndarray) -> Any:
        numbers = np.arange(self.n_classes_)
        return DummyClassifier().fit(numbers[:, None], numbers, _probabilities(output[None])[0])

    def _init_output(self, X: Any) -> np.ndarray:
        given = np.asarray(self.init_.predict_proba(X))
        shares = np.zeros((len(given), self.n_classes_))
        known = np.asarray(getattr(self.init_, "classes_", range(self.n_classes_)), np.intp)
        if given.shape[1:] != known.shape:
            raise ValueError(f"init must give a probability for each of {len(known)} classes.")
        shares[:, known] = given
        logs = links.log(np.clip(shares, 1 - _SUREST, _SUREST))
        return np.diff(logs) if self.n_classes_ == 2 else logs - logs.mean(axis=1, keepdims=True)

    def _to_classes(self, raw: np.ndarray) -> np.ndarray:
        log_odds = self._loss.to_output(raw)
        if self.n_classes_ == 2:
            return self.classes_.take(log_odds[:, 0] > 0)
        return self.classes_[log_odds.argmax(axis=1)]

    @follows_input
    def decision_function(self, X: Any) -> np.ndarray:
        """The raw scores: one per row for two classes, else one per row and class."""
        raw = self._raw_predict(X)
        return raw[:, 0] if self.n_classes_ == 2 else raw

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        return self._to_classes(self._raw_predict(X))

    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class."""
        raw = self._raw_predict(X)
        return _probabilities(self._loss.to_output(raw))

    @follows_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return links.log(on_host(self.predict_proba(X)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """The raw scores after each round; shape (n_rows, n_trees_per_iteration_)."""
        return self._staged_raw_predict(X)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self._to_classes(raw) for raw in self._staged_raw_predict(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        return (_probabilities(self._loss.to_output(raw)) for raw in self._staged_raw_predict(X))

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree; shape (n_rows, n_estimators_, n_trees_per_iteration_)."""
        return super().apply(X).reshape(-1, len(self), self._trees.n_outputs)


class GradientBoostingRegressor(RegressorMixin, GradientBoosting):
    """Gradient boosting with the parameters and attributes of scikit-learn's.

    It adds `l2_regularization`, `max_bins`, `categorical_features` and `monotonic_cst` as in
    `HistGradientBoostingRegressor`, and `n_jobs` and `device`. `loss` may also be "poisson",
    "gamma", "tweedie" or a `gpuens.losses.Loss`.

    >>> from gpuens import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor(loss="poisson").fit([[0], [0], [1], [1]], [1, 3, 8, 12])
    >>> model.predict([[0], [1]]).round(2)
    array([ 2., 10.])
    """

    _parameter_constraints = {
        **SHARED_CONSTRAINTS,
        "loss": [StrOptions(set(_REGRESSION_LOSSES)), losses.Loss],
        "alpha": [Interval(Real, 0.0, 1.0, closed="neither")],
    }
    loss: Any
    alpha: float

    def __init__(
        self,
        *,
        loss: str | losses.Loss = "squared_error",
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
        alpha: float = 0.9,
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
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _resolve_loss(self) -> losses.Loss:
        if self.alpha not in (0.9, getattr(self.loss, "alpha", self.alpha)):
            raise ValueError(f"alpha={self.alpha} contradicts loss={self.loss!r}.")
        alpha = [self.alpha] if self.loss in ("huber", "quantile") else []
        return _resolve(self.loss, _REGRESSION_LOSSES, _CLASSIFICATION_LOSSES, *alpha)

    def _encode_targets(
        self, y: np.ndarray, weights: Any, learns: bool, comm: Communicator
    ) -> tuple[np.ndarray, Any]:
        check_target_range(y, weights, counts=False)
        self.n_trees_per_iteration_ = 1
        return y, weights

    def _constant_estimator(self, output: np.ndarray) -> Any:
        return DummyRegressor().fit([[0]], output)

    def _init_output(self, X: Any) -> np.ndarray:
        return np.asarray(self.init_.predict(X), np.float64).reshape(-1, 1)

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The mean, median or quantile that the loss aims at."""
        raw = self._raw_predict(X)
        return self._loss.to_output(raw[:, 0])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self._loss.to_output(raw[:, 0]) for raw in self._staged_raw_predict(X))
