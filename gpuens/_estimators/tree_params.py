"""From the parameters that limit a tree to the engine's `Limits`."""

from math import ceil, isqrt
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import _check_monotonic_cst

from .._engine.tree.limits import MAX_ROWS, Limits
from .fitting import DEVICE_CONSTRAINTS

GROWTH_CONSTRAINTS: dict[str, list[Any]] = {
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "min_samples_split": [
        Interval(Integral, 2, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="right"),
    ],
    "min_samples_leaf": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="neither"),
    ],
    "min_weight_fraction_leaf": [Interval(Real, 0.0, 0.5, closed="both")],
    "max_features": [
        Interval(Integral, 1, None, closed="left"),
        Interval(RealNotInt, 0.0, 1.0, closed="right"),
        StrOptions({"sqrt", "log2"}),
        None,
    ],
    "max_leaf_nodes": [Interval(Integral, 2, None, closed="left"), None],
    "min_impurity_decrease": [Interval(Real, 0.0, None, closed="left")],
    "ccp_alpha": [Interval(Real, 0.0, None, closed="left")],
    "monotonic_cst": ["array-like", dict, None],
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "random_state": ["random_state"],
    **DEVICE_CONSTRAINTS,
}


def n_drawn_features(max_features: Any, n_features: int) -> int:
    if max_features is None:
        return n_features
    if isinstance(max_features, str):
        n = int(n_features)
        return max(1, isqrt(n) if max_features == "sqrt" else n.bit_length() - 1)
    if isinstance(max_features, Integral):
        return min(int(max_features), n_features)
    return max(1, int(max_features * n_features))


def _as_count(value: Any, n_rows: int) -> int:
    return min(int(value), MAX_ROWS) if isinstance(value, Integral) else ceil(value * n_rows)


def _directions(model: Any, categorical: np.ndarray) -> np.ndarray | None:
    if model.monotonic_cst is None:
        return None
    directions = np.asarray(model.monotonic_cst)
    if isinstance(model.monotonic_cst, dict):
        directions = _check_monotonic_cst(model, model.monotonic_cst)
    if getattr(model, "n_outputs_", 1) > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if directions.shape != categorical.shape:
        raise ValueError(
            f"monotonic_cst has shape {directions.shape} but X has {len(categorical)} features."
        )
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, not {directions}."
        )
    if is_classifier(model) and model.n_classes_ > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass targets.")
    if directions[categorical].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return directions.astype(np.int8) if directions.any() else None


def growth_limits(model: Any, n_rows: int, categorical: np.ndarray) -> Limits:
    min_rows_leaf = _as_count(model.min_samples_leaf, n_rows)
    return Limits(
        n_drawn_features=n_drawn_features(model.max_features, len(categorical)),
        max_depth=min(int(model.max_depth or MAX_ROWS), MAX_ROWS),
        min_rows_split=max(_as_count(model.min_samples_split, n_rows), 2 * min_rows_leaf),
        min_rows_leaf=min_rows_leaf,
        min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
        min_impurity_decrease=float(model.min_impurity_decrease),
        max_leaves=model.max_leaf_nodes and min(int(model.max_leaf_nodes), MAX_ROWS),
        ccp_alpha=float(model.ccp_alpha),
        monotonic_cst=_directions(model, categorical),
    )


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but the limit is {MAX_ROWS:,}.")
