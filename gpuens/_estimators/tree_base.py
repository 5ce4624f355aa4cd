"""What single trees and forests share: from parameters to a growth task, and from trees to y."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from .._engine import workload
from .._engine.data.columns import by_columns, by_rows
from .._engine.forest_grower import Task
from .._engine.numeric import links
from .._engine.numeric.runs import run_starts
from .._engine.predict import prediction
from .._engine.tree.flat import Trees
from .._inputs.features import categorical_columns, read_features, read_training_features
from .._inputs.results import follows_input
from .._inputs.targets import (
    apply_class_weight,
    check_target_range,
    encode_labels,
    read_targets,
    read_weights,
)
from ..backend import Device, get_device
from .base import Estimator
from .tree_params import check_row_count, growth_limits

CLASSIFIER_CRITERIA = [StrOptions({"gini", "entropy", "log_loss"})]
REGRESSOR_CRITERIA = [StrOptions({"squared_error", "friedman_mse", "poisson"})]
CRITERION_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def warn_of_retired_criterion(criterion: Any) -> None:
    """For `__init__`, which is where scikit-learn warns."""
    if isinstance(criterion, str) and criterion == "friedman_mse":
        warnings.warn(
            'criterion="friedman_mse" is deprecated, as in scikit-learn. Use "squared_error", '
            "which gives the same model.",
            FutureWarning,
            stacklevel=3,
        )


def evaluation_of(model: Any, X: Any, check_names: bool = True) -> tuple[Device, Any]:
    """The device on which to evaluate the model's `_trees`, and X as they read it."""
    if not hasattr(model, "_trees"):
        check_is_fitted(model, "_trees")
    X = read_features(model, X, check_names)
    work = workload.of_prediction(X.shape, model._trees)
    device = get_device(model.device, model.n_jobs, work, X, strict=False)
    return device, by_rows(X)


class TreeModel(Estimator):
    """A mixin for estimators whose prediction is the mean over `_trees`."""

    _trees: Trees
    _refine_from: int
    _doubts_categories = False
    criterion: str
    device: str
    n_jobs: int | None
    n_features_in_: int
    is_categorical_: np.ndarray | None

    def _encode_targets(
        self, y: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, int, np.ndarray | None]:
        """The engine's y, its number of outputs, and the rows' final weights."""
        check_target_range(y, weights, counts=self.criterion == "poisson")
        return y, y.shape[1], weights

    def _read_task(
        self, X: Any, y: Any, sample_weight: Any, random_cuts: bool, refit: bool = False
    ) -> Task:
        """Validate the data and describe it in attributes. A `refit` keeps X's description."""
        y = read_targets(self, y, numeric=not is_classifier(self))
        check_row_count(len(y))
        self.n_outputs_ = y.shape[1]
        y, n_outputs, weights = self._encode_targets(y, read_weights(sample_weight, y))
        X = read_features(self, X) if refit else read_training_features(self, X, weights)
        check_consistent_length(X, y)
        categorical = categorical_columns(self)
        n_live = len(y) if weights is None else int(np.count_nonzero(weights))
        return Task(
            X=by_columns(X),
            categorical=categorical,
            y=y,
            n_outputs=n_outputs,
            n_targets=self.n_outputs_,
            criterion=CRITERION_SYNONYMS.get(self.criterion, self.criterion),
            random_cuts=random_cuts,
            limits=growth_limits(self, n_live, categorical),
            refine_from=self._refine_from,
            doubts_categories=self._doubts_categories,
            weights=weights,
        )

    def _evaluate(self, function: Any, X: Any, check_names: bool = True) -> np.ndarray:
        device, X = evaluation_of(self, X, check_names)
        return device.run(function, self._trees, X)

    def _mean_output(self, X: Any, check_names: bool = True) -> np.ndarray:
        sums = self._evaluate(prediction.predict_sums, X, check_names)
        sums /= len(self._trees)
        return sums

    def _to_prediction(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that splits remove."""
        check_is_fitted(self)
        return self._trees.importances()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags


class ClassifyingTreeModel(TreeModel):
    """The engine's outputs are the classes of all targets, end to end."""

    class_weight: Any

    def _weigh_classes(
        self, classes: list[np.ndarray], labels: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        live = None if weights is None else weights > 0
        return apply_class_weight(self.class_weight, classes, labels, weights, balance=live)

    def _encode_targets(
        self, y: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, int, np.ndarray | None]:
        classes, labels = encode_labels(y)
        self._set_classes(classes)
        weights = self._weigh_classes(classes, labels, weights)
        if len(classes) == 1:
            return labels[:, 0], len(classes[0]), weights
        starts = self._class_starts()
        indicators = np.zeros((len(y), starts[-1]))
        np.put_along_axis(indicators, labels + starts[:-1], 1.0, axis=1)
        return indicators, int(starts[-1]), weights

    def _set_classes(self, classes: list[np.ndarray]) -> None:
        self.classes_: Any = classes[0] if len(classes) == 1 else classes
        self.n_classes_: Any = len(classes[0]) if len(classes) == 1 else list(map(len, classes))

    def _classes_by_target(self) -> list[np.ndarray]:
        return [self.classes_] if self.n_outputs_ == 1 else self.classes_

    def _class_starts(self) -> np.ndarray:
        return run_starts(np.atleast_1d(self.n_classes_))

    def _by_target(self, outputs: np.ndarray) -> list[np.ndarray]:
        return np.split(outputs, self._class_starts()[1:-1], axis=1)

    def _to_labels(self, outputs: np.ndarray) -> np.ndarray:
        """Indices into the classes; shape (n_rows, n_targets)."""
        return np.column_stack([each.argmax(axis=1) for each in self._by_target(outputs)])

    def _to_prediction(self, outputs: np.ndarray) -> np.ndarray:
        if self.n_outputs_ == 1:
            return self.classes_[outputs.argmax(axis=1)]
        labels = zip(self.classes_, self._to_labels(outputs).T, strict=True)
        return np.column_stack([classes[indices] for classes, indices in labels])

    def _to_probabilities(self, outputs: np.ndarray) -> Any:
        return outputs if self.n_outputs_ == 1 else self._by_target(outputs)

    @follows_input
    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`."""
        outputs = self._mean_output(X)
        return self._to_probabilities(links.log(outputs))
