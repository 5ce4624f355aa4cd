"""Reads X for an estimator: what a fit learns of its columns, and what a prediction checks."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .._engine.collective import LOCAL, Communicator, Shard
from .._engine.tree.flat import MAX_FEATURES
from .categories import (
    Codes,
    categorical_mask,
    count_categories,
    learn_codes,
)
from .tables import as_table, holds_text, is_frame, shared_numbers, values_of

#: The attributes in which an estimator describes its X.
DESCRIPTION = ("n_features_in_", "feature_names_in_", "is_categorical_", "_codes")


def read_training_features(
    estimator: Any,
    X: Any,
    weights: np.ndarray | None,
    member: Any = None,
    comm: Communicator = LOCAL,
) -> Any:
    """Set the estimator's attributes that describe X. Rows of zero weight teach no category.

    An ensemble of given trees names its `member`, whose `categorical_features` then count.
    """
    if isinstance(X, Shard):
        own = None if weights is None else weights[X.comm.row_numbers]
        return Shard(read_training_features(estimator, X.own, own, member, X.comm), X.comm)
    chosen = (estimator if member is None else member).categorical_features
    table = as_table(X, keep_text=not isinstance(chosen, str | None))
    if comm.size == 1:
        _require_rows(table)
    validate_data(estimator, X if is_frame(table) else table, skip_check_array=True)
    n_features = table.shape[1]
    if weights is not None and len(weights) != table.shape[0]:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {table.shape[0]}, {len(weights)}."
        )
    if not 0 < n_features <= MAX_FEATURES:
        raise ValueError(f"X has {n_features} features, but needs from 1 to {MAX_FEATURES:,}.")
    by_dtype = np.zeros(n_features, bool)
    if is_frame(table):
        by_dtype[:] = [holds_text(table, *each) for each in enumerate(table.schema.dtypes())]
    names = getattr(estimator, "feature_names_in_", None)
    mask = categorical_mask(chosen, comm.allreduce_max(by_dtype), names)
    estimator.is_categorical_ = mask if mask.any() else None

    def learn(index: int) -> Codes:
        values, rows = values_of(table, index)
        own = count_categories(values, np.bincount(rows if weights is None else rows[weights > 0]))
        return learn_codes(sum(comm.allgather(own), Counter()))

    estimator._codes = {index: learn(index) for index in np.flatnonzero(mask).tolist()}
    return shared_numbers(X, table, estimator._codes)


def read_features(estimator: Any, X: Any, check_names: bool = True) -> Any:
    """X as the fitted estimator knows it: a real array, or a CSR or CSC matrix."""
    X = estimator._feature_columns(X)
    table = as_table(X, keep_text=bool(estimator._codes))
    _require_rows(table)
    if check_names and not _is_plainly_alike(estimator, table):
        named = X if is_frame(table) else table
        validate_data(estimator, named, reset=False, skip_check_array=True)
    elif table.shape[1] != estimator.n_features_in_:
        raise ValueError(f"X has {table.shape[1]} features, not {estimator.n_features_in_}.")
    return shared_numbers(X, table, estimator._codes)


def _require_rows(table: Any) -> None:
    if table.shape[0] == 0:
        raise ValueError(f"Found X with 0 sample(s) (shape={table.shape}), but 1 is the minimum.")


def _is_plainly_alike(estimator: Any, table: Any) -> bool:
    """Spares a single row the general check, which costs more than predicting it."""
    if hasattr(estimator, "feature_names_in_"):
        return is_frame(table) and table.columns == estimator.feature_names_in_.tolist()
    return not is_frame(table) and table.shape[1] == estimator.n_features_in_


def copy_description(source: Any, target: Any) -> None:
    vars(target).update((name, vars(source)[name]) for name in DESCRIPTION if name in vars(source))


def feature_names(estimator: Any) -> list[str]:
    numbered = (f"x{index}" for index in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", numbered))


def categorical_columns(estimator: Any) -> np.ndarray:
    """Those that are read as codes. `is_categorical_` only reports them, and may be edited."""
    mask = np.zeros(estimator.n_features_in_, bool)
    mask[list(estimator._codes)] = True
    return mask
