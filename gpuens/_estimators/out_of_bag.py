"""The score of an ensemble on the rows that its members did not draw."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

OOB_ATTRIBUTES = ("oob_score_", "oob_prediction_", "oob_decision_function_")


def drop_oob_attributes(estimator: Any) -> None:
    for name in OOB_ATTRIBUTES:
        vars(estimator).pop(name, None)


class Classes(NamedTuple):
    """Each target's classes, and the rows' indices into them; shape (n_rows, n_targets)."""

    names: list[np.ndarray]
    labels: np.ndarray

    def left_out(self, is_live: np.ndarray, is_scored: np.ndarray) -> list[Any]:
        """The classes that have live rows, but no scored one."""
        found = []
        for names, labels in zip(self.names, self.labels.T, strict=True):
            n_live, n_scored = (np.bincount(labels, x, len(names)) for x in (is_live, is_scored))
            found += names[(n_live > 0) & (n_scored == 0)].tolist()
        return found


def why_never_out(classes: list[Any]) -> str:
    return (
        f"every member drew every row of the classes {classes[:10]}. A row of high weight is drawn "
        "nearly always: lower max_samples, use a forest's class_weight='balanced_subsample' in "
        "place of weights, or cross-validate. Without weights, use more estimators."
    )


def oob_score(
    metric: Callable[..., float],
    truth: Any,
    estimate: Any,
    outputs: np.ndarray,
    weights: Any,
    classes: Classes | None = None,
) -> float:
    """Over the rows of positive weight that have `outputs`. NaN if they lack a whole class."""
    is_live = np.ones(len(outputs), bool) if weights is None else weights > 0
    scored = is_live & ~np.isnan(outputs[:, 0])
    if classes and (missing := classes.left_out(is_live, scored)):
        warnings.warn(
            "Some inputs do not have OOB scores, and oob_score_ is NaN: " + why_never_out(missing),
            stacklevel=5,
        )
        return np.nan
    if n_missing := np.count_nonzero(is_live & ~scored):
        warnings.warn(
            f"Some inputs do not have OOB scores: every member drew {n_missing} of the rows. "
            "They are NaN, and left out of oob_score_. Use more estimators, or lower max_samples.",
            stacklevel=5,
        )
    return metric(truth[scored], estimate[scored]) if scored.any() else np.nan
