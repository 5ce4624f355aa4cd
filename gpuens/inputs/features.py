"""Reads X: the one path from arrays, frames and sparse matrices to a table of numbers."""

import copy
import datetime as dt
from collections import Counter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from ..backend import Device, get_device
from ..backend.foreign import adopt, is_on_gpu, on_host
from ..backend.sharing import shared
from ..engine.columns import float_type
from ..engine.crew import ALONE, Crew, Shard
from ..engine.trees import MAX_FEATURES
from .categories import (
    Codes,
    all_canonical,
    apply_codes,
    categorical_mask,
    count_categories,
    learn_codes,
)

#: Types that the engine widens a block at a time, so that no whole copy is made.
_KEPT_DTYPES = [np.float64, np.float32, *(np.dtype(code) for code in "?bBhHiIlLqQ")]
_TEXT_DTYPES = (nw.Categorical, nw.Enum, nw.String)

#: The attributes in which an estimator describes its X.
DESCRIPTION = ("n_features_in_", "feature_names_in_", "is_categorical_", "_codes")


def read_training_features(
    estimator: Any, X: Any, weights: np.ndarray | None, member: Any = None, crew: Crew = ALONE
) -> Any:
    """Set the estimator's attributes that describe X. Rows of zero weight teach no category.

    An ensemble of given trees names its `member`, whose `categorical_features` then count.
    """
    if isinstance(X, Shard):
        own = None if weights is None else weights[X.crew.row_numbers]
        return Shard(read_training_features(estimator, X.own, own, member, X.crew), X.crew)
    chosen = (estimator if member is None else member).categorical_features
    table = _as_table(X, keep_text=not isinstance(chosen, str | None))
    if crew.size == 1:
        _require_rows(table)
    validate_data(estimator, X if _is_frame(table) else table, skip_check_array=True)
    n_features = table.shape[1]
    if weights is not None and len(weights) != table.shape[0]:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {table.shape[0]}, {len(weights)}."
        )
    if not 0 < n_features <= MAX_FEATURES:
        raise ValueError(f"X has {n_features} features, but needs from 1 to {MAX_FEATURES:,}.")
    by_dtype = np.zeros(n_features, bool)
    if _is_frame(table):
        by_dtype[:] = [_holds_text(table, *each) for each in enumerate(table.schema.dtypes())]
    names = getattr(estimator, "feature_names_in_", None)
    mask = categorical_mask(chosen, crew.most(by_dtype), names)
    estimator.is_categorical_ = mask if mask.any() else None

    def learn(index: int) -> Codes:
        values, rows = _values_of(table, index)
        own = count_categories(values, np.bincount(rows if weights is None else rows[weights > 0]))
        return learn_codes(sum(crew.gather(own), Counter()))

    estimator._codes = {index: learn(index) for index in np.flatnonzero(mask).tolist()}
    return _shared_numbers(X, table, estimator._codes)


def read_features(estimator: Any, X: Any, check_names: bool = True) -> Any:
    """X as the fitted estimator knows it: a real array, or a CSR or CSC matrix."""
    table = _as_table(X, keep_text=bool(estimator._codes))
    _require_rows(table)
    if check_names and not _is_plainly_alike(estimator, table):
        named = X if _is_frame(table) else table
        validate_data(estimator, named, reset=False, skip_check_array=True)
    elif table.shape[1] != estimator.n_features_in_:
        raise ValueError(f"X has {table.shape[1]} features, not {estimator.n_features_in_}.")
    return _shared_numbers(X, table, estimator._codes)


def _require_rows(table: Any) -> None:
    if table.shape[0] == 0:
        raise ValueError(f"Found X with 0 sample(s) (shape={table.shape}), but 1 is the minimum.")


def _is_plainly_alike(estimator: Any, table: Any) -> bool:
    """Spares a single row the general check, which costs more than predicting it."""
    if hasattr(estimator, "feature_names_in_"):
        return _is_frame(table) and table.columns == estimator.feature_names_in_.tolist()
    return not _is_frame(table) and table.shape[1] == estimator.n_features_in_


def copy_description(source: Any, target: Any) -> None:
    vars(target).update((name, vars(source)[name]) for name in DESCRIPTION if name in vars(source))


def feature_names(estimator: Any) -> list[str]:
    numbered = (f"x{index}" for index in range(estimator.n_features_in_))
    return list(getattr(estimator, "feature_names_in_", numbered))


def categorical_columns(estimator: Any) -> np.ndarray:
    mask = estimator.is_categorical_
    return np.zeros(estimator.n_features_in_, bool) if mask is None else mask


def _is_frame(table: Any) -> bool:
    return isinstance(table, nw.DataFrame)


def _holds_text(frame: Any, index: int, dtype: Any) -> bool:
    """The dtype of a column of objects is guessed from its first values alone."""
    if dtype == nw.Object:
        return any(isinstance(each, str) for each in frame[:, index].to_list())
    return dtype in _TEXT_DTYPES


def _is_ready(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _KEPT_DTYPES


def _as_table(X: Any, keep_text: bool) -> Any:
    if _is_ready(X):
        return X
    if sparse.issparse(X):
        return _checked(X, _KEPT_DTYPES)
    if isinstance(X, np.ma.MaskedArray):
        dtype = float_type(X.dtype) if X.dtype.kind in "biuf" else object
        X = np.ma.filled(X.astype(dtype), np.nan)
    X = adopt(X)
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM" and X.ndim == 2:
        return X if keep_text else _checked(_in_seconds(X), _KEPT_DTYPES)
    if is_on_gpu(X):
        if X.ndim != 2 or X.shape[1] == 0 or X.dtype.kind not in "biuf":
            raise ValueError(f"X must be a 2D table of real numbers, not {X.shape} of {X.dtype}.")
        return X
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if _is_frame(frame):
        return frame
    if keep_text and isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # else one text column turns every number into text
    return _checked(X, None if keep_text else _KEPT_DTYPES)


def _checked(X: Any, dtype: Any) -> Any:
    if _is_ready(X):
        return X
    X = check_array(
        X,
        accept_sparse=["csr", "csc"],
        dtype=dtype,
        ensure_all_finite=False,
        ensure_min_samples=0,
        input_name="X",
    )
    if sparse.issparse(X):
        # SciPy itself would read out of bounds. The check may rebind the arrays.
        copy.copy(X).check_format()
    return X


def _values_of(table: Any, index: int) -> tuple[list[Any], np.ndarray]:
    """A column as some values, and each row's place among them. Missing ones are None or NaN."""
    if sparse.issparse(table):
        raise ValueError("Categorical features need a dense X, not a sparse matrix.")
    column = table[:, index]
    if not _is_frame(table):
        column = on_host(column)
        if column.dtype.kind in "biuf":
            values, rows = np.unique(column, return_inverse=True)
            return values.tolist(), rows
        return all_canonical(list(column)), np.arange(len(column))
    if table.implementation.is_pandas():
        rows, values = column.to_native().factorize()
        return all_canonical([None, *values.tolist()]), rows + 1
    return all_canonical(column.to_list()), np.arange(len(column))


def _codes_of(table: Any, index: int, codes: Codes) -> np.ndarray:
    values, rows = _values_of(table, index)
    return apply_codes(values, codes)[rows]


def _numbers_of(table: Any, index: int) -> np.ndarray:
    column = table[:, index]
    name = column.name if _is_frame(table) else index
    try:
        if _is_frame(table):
            column = _frame_numbers(column)
        column = _in_seconds(column)
        if column.dtype.kind == "c":
            raise TypeError("complex numbers have no order")
        return np.asarray(column, float_type(column.dtype))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {name!r} of X is not categorical, but does not hold numbers: {error}"
        ) from error


def _frame_numbers(column: Any) -> np.ndarray:
    if column.dtype == nw.Datetime and column.dtype.time_zone is not None:
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    values: Any = column.to_numpy()
    if values.dtype.kind == "O":
        values = np.where(column.is_null().to_numpy(), None, values)
    return values


def _in_seconds(values: Any) -> np.ndarray:
    """Dates and durations count in seconds, whatever unit or class they are stored in."""
    if values.dtype.kind == "O":
        given = all_canonical(list(values))
        if any(isinstance(each, dt.date) for each in given):
            naive = [x.replace(tzinfo=None) if isinstance(x, dt.datetime) else x for x in given]
            values = np.array([None if x != x else x for x in naive], "datetime64[us]")
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values


def _by_column(table: Any, codes: dict[int, Codes], plain: list[int]) -> np.ndarray:
    """A frame's library hands over its `plain` columns in one piece, which is much faster."""
    columns = {index: _codes_of(table, index, own) for index, own in codes.items()}
    for index in sorted(set(range(table.shape[1])) - set(plain) - set(codes)):
        columns[index] = _numbers_of(table, index)
    blocks = [_plain_numbers(table[:, plain])] if plain else []
    dtype = np.result_type(*{float_type(each.dtype) for each in (*columns.values(), *blocks)})
    numbers = np.empty(table.shape, dtype, order="F")
    for index, column in columns.items():
        numbers[:, index] = column
    if plain:
        numbers[:, plain] = blocks[0]
    return _checked(numbers, _KEPT_DTYPES)


def _plain_numbers(frame: Any) -> np.ndarray:
    numbers = (frame.to_native() if frame.implementation.is_pandas() else frame).to_numpy()
    # Nullable columns come as objects.
    return _checked(frame.to_native() if numbers.dtype == object else numbers, _KEPT_DTYPES)


def _shared_numbers(X: Any, table: Any, codes: dict[int, Codes]) -> Any:
    """The members of a vote convert X once, if they have the same categories."""
    known, numbers = shared((id(X), *codes), X, lambda: (codes, _to_numbers(table, codes)))
    return numbers if known is codes or known == codes else _to_numbers(table, codes)


def _coded_on_gpu(device: Device, table: Any, codes: dict[int, Codes]) -> Any:
    """Only the categorical columns visit the host."""
    coded = table.astype(float_type(table.dtype))
    for index, own in codes.items():
        coded[:, index] = device.to_device(_codes_of(table, index, own))
    return coded


def _hold_numbers(frame: Any) -> list[bool]:
    if frame.implementation.is_pandas():  # whose schema is slow to translate
        return [each.kind in "fiu" for each in frame.to_native().dtypes.to_numpy()]
    return [each.is_float() or each.is_integer() for each in frame.schema.dtypes()]


def _to_numbers(table: Any, codes: dict[int, Codes]) -> Any:
    if is_on_gpu(table):
        return get_device(X=table).run(_coded_on_gpu, table, codes) if codes else table
    plain = []
    if _is_frame(table):
        plain = [
            i for i, is_plain in enumerate(_hold_numbers(table)) if is_plain and i not in codes
        ]
        if len(plain) == table.shape[1]:
            return _plain_numbers(table)
    if codes or _is_frame(table):
        return _by_column(table, codes, plain)
    if table.dtype.kind in "mM":
        table = _in_seconds(table)
    return table if table.dtype in _KEPT_DTYPES else _checked(table, _KEPT_DTYPES)
