"""Matches categories by value, and gives them the small codes that trees split on."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from enum import Enum
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np

from .._engine.tree.flat import MAX_CATEGORIES

type Codes = dict[Hashable, int]

_KEPT_TYPES = (type(None), str, bytes, int, float, Decimal, tuple, dt.date, dt.time, dt.timedelta)


def canonical(value: Any) -> Any:
    """One form for equal categories from any library, and one that a saved model can hold."""
    if isinstance(value, Enum):
        return canonical(value.value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, dt.datetime) and value.tzinfo is not None:
        value = value.astimezone(dt.UTC)
    is_finer = getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0)
    return value if isinstance(value, _KEPT_TYPES) and not is_finer else str(value)


def all_canonical(values: list[Any]) -> list[Any]:
    is_plain = set(map(type, values)) <= {str, int, float, bool, type(None)}
    return values if is_plain else list(map(canonical, values))


def _sort_key(value: Any) -> tuple[bool, Any]:
    return (False, value) if isinstance(value, Real) else (True, str(value))


def count_categories(values: Iterable[Any], n_rows: np.ndarray) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for value, count in zip(values, n_rows.tolist(), strict=False):
        if count and value is not None and value == value:
            counts[value] += count
    return counts


def learn_codes(counts: Counter[Any]) -> Codes:
    """Codes follow sorted values. Past `MAX_CATEGORIES`, the rarest values share the last code."""
    known = sorted(counts, key=_sort_key)
    if len(known) <= MAX_CATEGORIES:
        return {value: code for code, value in enumerate(known)}
    shared = MAX_CATEGORIES - 1
    common = sorted(sorted(known, key=counts.__getitem__, reverse=True)[:shared], key=_sort_key)
    return dict.fromkeys(known, shared) | {value: code for code, value in enumerate(common)}


def apply_codes(values: Sequence[Any], codes: Codes) -> np.ndarray:
    """Missing and unseen values become NaN."""
    found = np.fromiter(map(codes.get, values, repeat(np.nan)), np.float32, len(values))
    for place in np.flatnonzero(np.isnan(found)).tolist():
        found[place] = codes.get(_respelt(values[place]), np.nan)
    return found


def _respelt(value: Any) -> Any:
    """A reader of CSV files may take "7" as text in one file and as a number in the next."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", value) else None
    return str(int(value)) if type(value) in (int, float) and value % 1 == 0 else None


def categorical_mask(
    chosen: Any, by_dtype: np.ndarray, feature_names: np.ndarray | None
) -> np.ndarray:
    """The columns that the parameter `categorical_features` picks."""
    n_features = len(by_dtype)
    if isinstance(chosen, str):
        return by_dtype
    chosen = np.asarray([] if chosen is None else list(chosen))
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
