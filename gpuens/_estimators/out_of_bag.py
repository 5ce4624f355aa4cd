"""An ensemble's predictions and score on the rows that its members did not draw."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, r2_score

from .._inputs.targets import TargetSchema
from .._model.out_of_bag import classes_left_out, why_never_out


def out_of_bag_attributes(
    targets: TargetSchema,
    y: np.ndarray,
    outputs: np.ndarray,
    weights: np.ndarray | None,
    metric: Callable[..., float] | None = None,
) -> dict[str, Any]:
    """y has shape (n_rows, n_targets). `outputs` are NaN for a row that every member drew."""
    if targets.classes is None:
        truth, estimate = targets.to_prediction(y), targets.to_prediction(outputs)
        attributes, metric = {"oob_prediction_": estimate}, metric or r2_score
    elif not targets.is_2d:
        labels = targets.labels if metric else np.arange(targets.n_classes)
        truth, estimate = labels[y[:, 0]], labels[outputs.argmax(axis=1)]
        attributes = {"oob_decision_function_": outputs}
    elif all(len(each) == 2 for each in targets.classes):
        truth, estimate = y, targets.likeliest(outputs)
        attributes = {"oob_decision_function_": np.stack(targets.by_target(outputs), axis=-1)}
    else:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates: with several "
            "columns, each must have two classes."
        )
    rows, score = _scored_rows(targets, y, outputs, weights), metric or accuracy_score
    return attributes | {"oob_score_": score(truth[rows], estimate[rows]) if rows.any() else np.nan}


def _scored_rows(targets: TargetSchema, y: np.ndarray, outputs: np.ndarray, weights: Any) -> Any:
    """Those of positive weight that have outputs; or none, if they would lack a whole class."""
    is_live = np.ones(len(outputs), bool) if weights is None else weights > 0
    is_scored = is_live & ~np.isnan(outputs[:, 0])
    if missing := classes_left_out(targets, y, is_live, is_scored):
        warnings.warn(
            "Some inputs do not have OOB scores, and oob_score_ is NaN: " + why_never_out(missing),
            stacklevel=5,
        )
        return np.zeros_like(is_scored)
    if n_missing := np.count_nonzero(is_live & ~is_scored):
        warnings.warn(
            f"Some inputs do not have OOB scores: every member drew {n_missing} of the rows. "
            "They are NaN, and left out of oob_score_. Use more estimators, or lower max_samples.",
            stacklevel=5,
        )
    return is_scored
