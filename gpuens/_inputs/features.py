"""Reads X: what a fit learns of its columns, and what a prediction checks.

`owner` is the name of the estimator's class, for messages.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._engine.collective import LOCAL, Communicator, Shard
from .._engine.tree.flat import MAX_FEATURES
from .categories import Codes, categorical_mask, count_categories, learn_codes
from .queries import without_queries
from .tables import as_table, holds_text, is_frame, shared_numbers, values_of


@dataclass(frozen=True, eq=False)
class FeatureSchema:
    """The columns of X that a model was fitted on."""

    #: 0 if X was no table, as for members that take a list of texts.
    n_features: int
    names: np.ndarray | None = None
    #: By the index of each categorical column.
    categories: dict[int, Codes] = field(default_factory=dict)
    #: Whether a frame may also have a column of queries, which is no feature.
    allows_queries: bool = False

    def is_categorical(self) -> np.ndarray:
        mask = np.zeros(self.n_features, bool)
        mask[list(self.categories)] = True
        return mask

    def names_or_numbers(self, prefix: str = "x") -> list[str]:
        if self.names is None:
            return [f"{prefix}{index}" for index in range(self.n_features)]
        return list(self.names)

    def of_columns(self, columns: np.ndarray) -> "FeatureSchema":
        """That of the array `X[:, columns]`."""
        known = self.categories
        return FeatureSchema(
            len(columns), None, {i: known[x] for i, x in enumerate(columns) if x in known}
        )

    def feature_columns(self, X: Any) -> Any:
        return without_queries(X, self.n_features) if self.allows_queries else X

    def attributes(self) -> dict[str, Any]:
        """As scikit-learn's estimators report them."""
        reported = {"n_features_in_": self.n_features or None, "feature_names_in_": self.names}
        return {name: value for name, value in reported.items() if value is not None}


@cache
def _stand_in_class(owner: str) -> type:
    """scikit-learn keeps the names on an estimator, and words its messages by that one's class."""
    return type(owner, (BaseEstimator,), {})


def describe_columns(X: Any, owner: str) -> FeatureSchema:
    """The number and names of X's columns, without reading them."""
    stand_in = _stand_in_class(owner)()
    validate_data(stand_in, X, skip_check_array=True)
    return FeatureSchema(
        getattr(stand_in, "n_features_in_", 0), getattr(stand_in, "feature_names_in_", None)
    )


def check_columns(schema: FeatureSchema, X: Any, owner: str) -> None:
    """Raise or warn as scikit-learn does if X's columns differ in number or name."""
    stand_in = _stand_in_class(owner)()
    vars(stand_in).update(schema.attributes())
    validate_data(stand_in, X, reset=False, skip_check_array=True)


def read_training_features(
    X: Any,
    weights: np.ndarray | None,
    categorical_features: Any,
    owner: str,
    earlier: FeatureSchema | None = None,
    comm: Communicator = LOCAL,
) -> tuple[FeatureSchema, Any]:
    """X's schema, and X as `read_features` gives it. Rows of zero weight teach no category.

    A warm start passes its `earlier` schema, which stays.
    """
    if earlier is not None:
        return earlier, read_features(earlier, X, owner)
    if isinstance(X, Shard):
        own = None if weights is None else weights[X.comm.row_numbers]
        schema, read = read_training_features(X.own, own, categorical_features, owner, None, X.comm)
        return schema, Shard(read, X.comm)
    table = as_table(X, keep_text=not isinstance(categorical_features, str | None))
    if comm.size == 1:
        _require_rows(table)
    schema, n_features = describe_columns(X if is_frame(table) else table, owner), table.shape[1]
    if weights is not None and len(weights) != table.shape[0]:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {table.shape[0]}, {len(weights)}."
        )
    if not 0 < n_features <= MAX_FEATURES:
        raise ValueError(f"X has {n_features} features, but needs from 1 to {MAX_FEATURES:,}.")
    by_dtype = np.zeros(n_features, bool)
    if is_frame(table):
        by_dtype[:] = [holds_text(table, *each) for each in enumerate(table.schema.dtypes())]
    mask = categorical_mask(categorical_features, comm.allreduce_max(by_dtype), schema.names)

    def learn(index: int) -> Codes:
        values, rows = values_of(table, index)
        own = count_categories(values, np.bincount(rows if weights is None else rows[weights > 0]))
        return learn_codes(sum(comm.allgather(own), Counter()))

    categories = {index: learn(index) for index in np.flatnonzero(mask).tolist()}
    return replace(schema, categories=categories), shared_numbers(X, table, categories)


def read_features(schema: FeatureSchema, X: Any, owner: str, check_names: bool = True) -> Any:
    """X as a real array, or a CSR or CSC matrix, with categories as codes."""
    X = schema.feature_columns(X)
    table = as_table(X, keep_text=bool(schema.categories))
    _require_rows(table)
    if check_names and not _is_plainly_alike(schema, table):
        check_columns(schema, X if is_frame(table) else table, owner)
    elif table.shape[1] != schema.n_features:
        raise ValueError(f"X has {table.shape[1]} features, not {schema.n_features}.")
    return shared_numbers(X, table, schema.categories)


def _require_rows(table: Any) -> None:
    if table.shape[0] == 0:
        raise ValueError(f"Found X with 0 sample(s) (shape={table.shape}), but 1 is the minimum.")


def _is_plainly_alike(schema: FeatureSchema, table: Any) -> bool:
    """Spares a single row the general check, which costs more than predicting it."""
    if schema.names is not None:
        return is_frame(table) and table.columns == schema.names.tolist()
    return not is_frame(table) and table.shape[1] == schema.n_features
