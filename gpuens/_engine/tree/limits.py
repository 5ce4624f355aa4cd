"""The limits on a tree, which both growers obey."""

from dataclasses import dataclass

import numpy as np

MAX_ROWS = 2**30 - 1024


@dataclass(frozen=True)
class Limits:
    """scikit-learn's parameters of a tree's size and shape, with fractions of rows as counts."""

    #: `max_features`, as a count.
    n_drawn_features: int
    max_depth: int
    min_rows_split: int
    min_rows_leaf: int
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_leaves: int | None
    ccp_alpha: float
    #: -1, 0 or 1 for each feature, as int8; None if no feature is constrained.
    monotonic_cst: np.ndarray | None
