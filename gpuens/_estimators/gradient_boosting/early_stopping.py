"""Which rows gradient boosting validates on, when it stops, and which round was best."""

from math import ceil

import numpy as np
from sklearn.model_selection import train_test_split


def held_out(n: int, fraction: float, seed: int, labels: np.ndarray | None = None) -> np.ndarray:
    """A mask of `n` things. With `labels`, each class is divided alike, if it can spare a row."""
    is_held = np.zeros(n, bool)
    if labels is None:
        is_held[train_test_split(np.arange(n), test_size=fraction, random_state=seed)[1]] = True
        return is_held
    sizes = np.bincount(labels)
    rows = np.flatnonzero(sizes[labels] > 1)
    if len(rows):
        n_held = min(ceil(fraction * len(rows)), len(rows) - 1)
        has_room = min(n_held, len(rows) - n_held) >= np.count_nonzero(sizes > 1)
        strata = labels[rows] if has_room else None
        is_held[train_test_split(rows, test_size=n_held, random_state=seed, stratify=strata)[1]] = 1
    return is_held & np.isin(labels, labels[~is_held])


class Patience:
    """scikit-learn's rule: stop when the loss is not `tol` below one of the last few."""

    def __init__(self, n_rounds: int, tol: float) -> None:
        self.recent, self.tol = [np.inf] * n_rounds, tol

    def recall(self, losses: np.ndarray) -> None:
        """Go on from the rounds of an earlier fit."""
        self.recent = [*self.recent, *losses[~np.isnan(losses)]][-len(self.recent) :]

    def is_over(self, loss: float) -> bool:
        if not loss + self.tol < max(self.recent):
            return True
        self.recent = [*self.recent[1:], loss]
        return False


def best_round(losses: np.ndarray) -> int:
    """Counted from 1. Of equals it is the first, and NaN does not compete."""
    return int(np.argsort(losses, kind="stable")[0]) + 1
