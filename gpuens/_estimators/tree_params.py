"""From the parameters that limit a tree to the engine's `Limits`."""

from math import ceil, isqrt
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._engine.tree.limits import MAX_ROWS, Limits
from .._inputs.features import FeatureSchema
from .._inputs.targets import TargetSchema
from .._sklearn_compat import Interval, RealNotInt, StrOptions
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


def _by_name(given: dict[Any, Any], features: FeatureSchema) -> np.ndarray:
    if features.names is None:
        raise ValueError(
            "X has no feature names, so monotonic_cst must be an array of integers, not a dict."
        )
    if unknown := sorted(map(str, given.keys() - set(features.names))):
        raise ValueError(f"monotonic_cst contains unexpected feature names: {unknown[:5]}.")
    return np.array([given.get(name, 0) for name in features.names])


def _monotonic_cst(given: Any, features: FeatureSchema, targets: TargetSchema) -> np.ndarray | None:
    if given is None:
        return None
    signs = _by_name(given, features) if isinstance(given, dict) else np.asarray(given)
    if targets.n_targets > 1:
        raise ValueError("Monotonicity constraints are not supported with multiple outputs.")
    if signs.shape != (features.n_features,):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but X has {features.n_features} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, not {signs}.")
    if targets.n_outputs > 2:
        raise ValueError("Monotonicity constraints are not supported with multiclass targets.")
    if signs[features.is_categorical()].any():
        raise ValueError("Categorical features cannot have monotonic constraints.")
    return signs.astype(np.int8) if signs.any() else None


def growth_limits(
    estimator: Any, n_rows: int, features: FeatureSchema, targets: TargetSchema
) -> Limits:
    min_rows_leaf = _as_count(estimator.min_samples_leaf, n_rows)
    return Limits(
        n_drawn_features=n_drawn_features(estimator.max_features, features.n_features),
        max_depth=min(int(estimator.max_depth or MAX_ROWS), MAX_ROWS),
        min_rows_split=max(_as_count(estimator.min_samples_split, n_rows), 2 * min_rows_leaf),
        min_rows_leaf=min_rows_leaf,
        min_weight_fraction_leaf=float(estimator.min_weight_fraction_leaf),
        min_impurity_decrease=float(estimator.min_impurity_decrease),
        max_leaves=estimator.max_leaf_nodes and min(int(estimator.max_leaf_nodes), MAX_ROWS),
        ccp_alpha=float(estimator.ccp_alpha),
        monotonic_cst=_monotonic_cst(estimator.monotonic_cst, features, targets),
    )


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but the limit is {MAX_ROWS:,}.")
