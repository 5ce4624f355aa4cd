"""Runs of unequal sizes that lie end to end in one array."""

from typing import Any

import numpy as np


def run_starts(sizes: Any) -> np.ndarray:
    """Where runs of these sizes start when laid end to end, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def enumerate_runs(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each element of runs of these sizes: its run, and its position in the run."""
    run = np.repeat(np.arange(len(sizes)), sizes)
    return run, np.arange(len(run)) - run_starts(sizes)[run]
