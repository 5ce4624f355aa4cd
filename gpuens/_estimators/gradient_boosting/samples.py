"""The rows that gradient boosting fits or validates on."""

from typing import Any, NamedTuple

import numpy as np

from ..._engine.collective import LOCAL, Communicator


class Sample(NamedTuple):
    """Some rows of X, with their targets and positive weights."""

    X: Any
    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    comm: Communicator

    def relative_weights(self) -> tuple[np.ndarray | None, float]:
        """Weights of at most 1, or None if they are equal; and what 1 stands for."""
        if self.weights is None:
            return None, 1.0
        scale = float(self.comm.allreduce_max(self.weights.max(initial=0)))
        are_equal = self.comm.allreduce_min(self.weights.min(initial=np.inf)) == scale
        return None if are_equal else self.weights / scale, scale

    def take(self, chosen: np.ndarray) -> "Sample":
        weights = None if self.weights is None else self.weights[chosen]
        return Sample(self.X, self.rows[chosen], self.y[chosen], weights, self.comm)


def live_sample(
    X: Any, y: np.ndarray, weights: np.ndarray | None, comm: Communicator = LOCAL
) -> Sample:
    whole = Sample(X, np.arange(len(y), dtype=np.int32), y, weights, comm)
    return whole if weights is None or weights.all() else whole.take(np.flatnonzero(weights))


def joined_weights(samples: list[Sample]) -> tuple[np.ndarray | None, float]:
    """End to end, with the first sample's scale."""
    given = [each.relative_weights() for each in samples]
    if all(weights is None for weights, _ in given):
        return None, given[0][1]
    spread = [
        np.ones(len(x.y)) if w is None else w for (w, _), x in zip(given, samples, strict=True)
    ]
    return np.concatenate(spread), given[0][1]
