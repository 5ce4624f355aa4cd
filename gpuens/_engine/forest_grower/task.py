"""What an estimator asks the forest grower to do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.sampling import Bootstrap
from ..tree.limits import Limits


@dataclass(frozen=True)
class Task:
    """The data and parameters of a forest, on the host."""

    X: Any  # a real array or a CSC matrix
    categorical: np.ndarray
    #: Integer class labels of shape (n_rows,), or floats of shape (n_rows, n_outputs).
    y: np.ndarray
    n_outputs: int
    #: Impurity is the mean over this many targets; a label's classes count as one.
    n_targets: int
    criterion: str  # "gini", "entropy", "squared_error" or "poisson"
    random_cuts: bool
    limits: Limits
    #: Nodes of at least this many rows narrow the winning cut down to a single rank.
    refine_from: int
    #: Many categories that explain little of the classes are left in the order of their codes.
    doubts_categories: bool
    #: Rows of zero weight take no part. With a bootstrap, that is all that these weights do.
    weights: np.ndarray | None = None
    bootstrap: Bootstrap | None = None
    #: By seed, the features that each tree may use, if not all: equally many, and maybe repeated.
    features: dict[int, np.ndarray] | None = None
    #: From one bootstrap's counts to factors for them, both by row.
    reweigh: Callable[[np.ndarray], np.ndarray] | None = None
