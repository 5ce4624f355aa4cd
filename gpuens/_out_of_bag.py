"""The score of an ensemble on the rows that its members did not draw."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

OOB_ATTRIBUTES = ("oob_score_", "oob_prediction_", "oob_decision_function_")


def drop_oob_attributes(estimator: Any) -> None:
    for name in OOB_ATTRIBUTES:
        vars(estimator).pop(name, None)


def oob_score(
    metric: Callable[..., float], truth: Any, estimate: Any, outputs: np.ndarray, weights: Any
) -> float:
    """Over the rows of positive weight that have `outputs`."""
    scored = ~np.isnan(outputs[:, 0])
    if not scored.all():
        warnings.warn(
            f"Some inputs do not have OOB scores: every member drew {np.sum(~scored)} of the rows. "
            "They are NaN, and left out of oob_score_. Use more estimators.",
            stacklevel=5,
        )
    if weights is not None:
        scored &= weights > 0
    return metric(truth[scored], estimate[scored]) if scored.any() else np.nan
