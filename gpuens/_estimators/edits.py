"""The fitted attributes that a program may assign, each of which gives a new model.

Any other is only a report. Nothing reads it, so no edit can make a kernel stray.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.fitted import FittedModel


def _with_classes(model: FittedModel[Any], value: Any) -> FittedModel[Any]:
    known = model.targets.classes or []
    classes = [np.asarray(each) for each in (value if model.targets.is_2d else [value])]
    if [each.shape for each in classes] != [each.shape for each in known]:
        raise ValueError("classes_ must have a label for each class that was fitted.")
    return replace(model, targets=replace(model.targets, classes=classes))


def _with_names(model: FittedModel[Any], value: Any) -> FittedModel[Any]:
    names = None if value is None else np.array(value, object)
    if names is not None and names.shape != (model.features.n_features,):
        raise ValueError(f"feature_names_in_ must have {model.features.n_features} names.")
    return replace(model, features=replace(model.features, names=names))


def _with_weights(model: FittedModel[Any], value: Any) -> FittedModel[Any]:
    known, weights = getattr(model.predictor, "weights", None), np.array(value, np.float64)
    if known is None or weights.ndim != 1 or len(weights) < len(known):
        raise ValueError("estimator_weights_ must have a weight for each of AdaBoost's learners.")
    return replace(model, predictor=replace(model.predictor, weights=weights[: len(known)]))


EDITS: dict[str, Callable[[FittedModel[Any], Any], FittedModel[Any]]] = {
    "classes_": _with_classes,
    "feature_names_in_": _with_names,
    "estimator_weights_": _with_weights,
}
