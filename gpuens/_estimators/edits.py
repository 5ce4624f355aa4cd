"""What assigning or deleting a fitted attribute does to the model.

An attribute that makes no new model is only a report. Nothing reads it, so no edit can make a
kernel stray.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._model.fitted import FittedModel


def with_attribute(model: FittedModel[Any], name: str, value: Any) -> FittedModel[Any] | None:
    """None for a report. Labels or names that do not fit are one: a subclass sets them to refit."""
    if name in model.history.attributes:
        attributes = model.history.attributes | {name: value}
        return replace(model, history=replace(model.history, attributes=attributes))
    if name == "classes_" and model.targets.classes is not None and np.iterable(value):
        classes = [np.asarray(each) for each in (value if model.targets.is_2d else [value])]
        if [each.shape for each in classes] == [each.shape for each in model.targets.classes]:
            return replace(model, targets=replace(model.targets, classes=classes))
    if name == "feature_names_in_" and np.shape(value) == (model.features.n_features,):
        return replace(model, features=replace(model.features, names=np.array(value, object)))
    if name == "estimator_weights_" and getattr(model.predictor, "weights", None) is not None:
        weights, n_learners = np.array(value, np.float64), len(model.predictor.weights)
        if weights.ndim != 1 or len(weights) < n_learners:
            raise ValueError("estimator_weights_ must have a weight for each learner.")
        return replace(model, predictor=replace(model.predictor, weights=weights[:n_learners]))
    return None


def without_attribute(model: FittedModel[Any], name: str) -> FittedModel[Any] | None:
    """None for a report."""
    if name in model.history.attributes:
        attributes = {key: x for key, x in model.history.attributes.items() if key != name}
        return replace(model, history=replace(model.history, attributes=attributes))
    if name == "feature_names_in_" and model.features.names is not None:
        return replace(model, features=replace(model.features, names=None))
    return None
