"""Finds the classes that an out-of-bag score would leave out."""

import numpy as np

from .._inputs.targets import TargetSchema


def classes_left_out(
    targets: TargetSchema, y: np.ndarray, is_live: np.ndarray, is_scored: np.ndarray
) -> list[object]:
    """Those that have live rows but no scored one. y has shape (n_rows, n_targets)."""
    found = []
    for names, labels in zip(targets.classes or (), y.T, strict=False):
        n_live, n_scored = (np.bincount(labels, x, len(names)) for x in (is_live, is_scored))
        found += names[(n_live > 0) & (n_scored == 0)].tolist()
    return found


def why_never_out(classes: list[object]) -> str:
    return (
        f"every member drew every row of the classes {classes[:10]}. A row of high weight is drawn "
        "nearly always: lower max_samples, use a forest's class_weight='balanced_subsample' in "
        "place of weights, or cross-validate. Without weights, use more estimators."
    )
