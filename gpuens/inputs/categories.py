"""Matches categories by value, and gives them the small codes that trees split on."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np

from ..engine.trees import MAX_CATEGORIES

Codes = dict[Hashable, int]


def _sort_key(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, Real) else (True, str(value))


def learn_codes(values: Iterable[Any], n_rows: np.ndarray) -> Codes:
    """Codes follow sorted values. Past `MAX_CATEGORIES`, the rarest values share the last code."""
    counts: Counter[Any] = Counter()
    for value, count in zip(values, n_rows.tolist(), strict=False):
        if count:
            counts[value] += count
    known = sorted((each for each in counts if each is not None and each == each), key=_sort_key)
    if len(known) <= MAX_CATEGORIES:
        return {value: code for code, value in enumerate(known)}
    shared = MAX_CATEGORIES - 1
    common = sorted(sorted(known, key=counts.__getitem__, reverse=True)[:shared], key=_sort_key)
    return dict.fromkeys(known, shared) | {value: code for code, value in enumerate(common)}


def apply_codes(values: Sequence[Any], codes: Codes) -> np.ndarray:
    """Missing and unseen values become NaN."""
    return np.fromiter(map(codes.get, values, repeat(np.nan)), np.float32, len(values))


def categorical_mask(
    chosen: Any, by_dtype: np.ndarray, feature_names: np.ndarray | None
) -> np.ndarray:
    """The columns that the parameter `categorical_features` picks."""
    n_features = len(by_dtype)
    if isinstance(chosen, str):
        return by_dtype
    chosen = np.asarray([] if chosen is None else chosen)
    if chosen.size == 0:
        return np.zeros(n_features, bool)
    if chosen.dtype.kind == "b" and chosen.shape == (n_features,):
        return chosen
    if chosen.dtype.kind in "iu" and chosen.min() >= 0 and chosen.max() < n_features:
        return np.isin(np.arange(n_features), chosen)
    if chosen.dtype.kind in "UO" and feature_names is not None:
        if set(chosen.flat) <= set(feature_names):
            return np.isin(feature_names, chosen)
    raise ValueError(
        f"categorical_features must be a boolean mask of length {n_features}, indices from 0 to "
        f"{n_features - 1}, or names of X's columns, not {chosen.tolist()}."
    )
