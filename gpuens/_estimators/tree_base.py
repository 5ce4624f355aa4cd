"""What single trees and forests share: from data and parameters to a growth task, and back to y."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_consistent_length

from .._engine.data.columns import by_columns
from .._engine.forest_grower import Task
from .._engine.numeric import links
from .._inputs.features import FeatureSchema, read_training_features
from .._inputs.results import follows_input
from .._inputs.targets import (
    TargetSchema,
    apply_class_weight,
    check_target_range,
    encode_labels,
    read_targets,
    read_weights,
)
from .._model.fitted import FittedModel, model_of
from .._model.prediction import mean_of_trees
from .._sklearn_compat import StrOptions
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


class TrainingData(NamedTuple):
    features: FeatureSchema
    targets: TargetSchema
    X: Any
    #: Class indices or values; shape (n_rows, n_targets).
    y: np.ndarray
    weights: np.ndarray | None


def growth_task(estimator: Any, data: TrainingData, random_cuts: bool) -> Task:
    """For a lone tree, by the estimator's parameters. Its outputs are all classes, end to end."""
    features, targets, X, y, weights = data
    check_consistent_length(X, y)
    if targets.classes is None:
        check_target_range(y, weights, counts=estimator.criterion == "poisson")
    elif targets.n_targets == 1:
        y = y[:, 0]
    else:
        y = np.zeros((len(y), targets.n_outputs))
        np.put_along_axis(y, data.y + targets.class_starts()[:-1], 1.0, axis=1)
    n_live = len(y) if weights is None else int(np.count_nonzero(weights))
    return Task(
        X=by_columns(X),
        categorical=features.is_categorical(),
        y=y,
        n_outputs=targets.n_outputs,
        n_targets=targets.n_targets,
        criterion=CRITERION_SYNONYMS.get(estimator.criterion, estimator.criterion),
        random_cuts=random_cuts,
        limits=growth_limits(estimator, n_live, features, targets),
        refine_from=0,
        doubts_categories=False,
        weights=weights,
    )


class TreeModel(Estimator):
    """A mixin for estimators that predict the mean of their trees."""

    categorical_features: Any

    def _read_data(
        self, X: Any, y: Any, sample_weight: Any, earlier: FeatureSchema | None = None
    ) -> TrainingData:
        y = read_targets(self, y, numeric=not is_classifier(self))
        check_row_count(len(y))
        targets, y, weights = self._encode_targets(y, read_weights(sample_weight, y))
        name = type(self).__name__
        features, X = read_training_features(X, weights, self.categorical_features, name, earlier)
        return TrainingData(features, targets, X, y, weights)

    def _encode_targets(self, y: np.ndarray, weights: Any) -> tuple[TargetSchema, np.ndarray, Any]:
        """With the rows' final weights."""
        return TargetSchema.of(y), y, weights

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        return super()._attributes_of(model) | {"n_outputs_": model.targets.n_targets}

    def _predict(self, X: Any, check_names: bool = True) -> np.ndarray:
        return model_of(self).targets.to_prediction(mean_of_trees(self, X, check_names))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the impurity that splits remove."""
        return model_of(self).predictor.trees.importances()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = True
        return tags


class ClassifyingTreeModel(TreeModel):
    class_weight: Any

    def _weigh_classes(
        self, classes: list[np.ndarray], labels: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        live = None if weights is None else weights > 0
        return apply_class_weight(self.class_weight, classes, labels, weights, balance=live)

    def _encode_targets(self, y: np.ndarray, weights: Any) -> tuple[TargetSchema, np.ndarray, Any]:
        classes, labels = encode_labels(y)
        return TargetSchema.of(y, classes), labels, self._weigh_classes(classes, labels, weights)

    def _predict_proba(self, X: Any, check_names: bool = True) -> Any:
        return model_of(self).targets.to_probabilities(mean_of_trees(self, X, check_names))

    @follows_input
    def predict_log_proba(self, X: Any) -> Any:
        """Compute the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or list of ndarray
            A column for each of `classes_`; for several outputs, an array for each.
        """
        return model_of(self).targets.to_probabilities(links.log(mean_of_trees(self, X)))
