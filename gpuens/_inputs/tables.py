"""From any kind of table, and the codes of its categories, to real numbers."""

import copy
import datetime as dt
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._engine.data.columns import float_type
from ..backend import Device, get_device
from ..backend.foreign import adopt, is_on_gpu, on_host
from ..backend.sharing import shared
from .categories import (
    Codes,
    all_canonical,
    apply_codes,
)

#: Types that the engine widens a block at a time, so that no whole copy is made.
_KEPT_DTYPES = [np.float64, np.float32, *(np.dtype(code) for code in "?bBhHiIlLqQ")]
_TEXT_DTYPES = (nw.Categorical, nw.Enum, nw.String)


def is_frame(table: Any) -> bool:
    return isinstance(table, nw.DataFrame)


def holds_text(frame: Any, index: int, dtype: Any) -> bool:
    """The dtype of a column of objects is guessed from its first values alone."""
    if dtype == nw.Object:
        return any(isinstance(each, str) for each in frame[:, index].to_list())
    return dtype in _TEXT_DTYPES


def _is_ready(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _KEPT_DTYPES


def as_table(X: Any, keep_text: bool) -> Any:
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
    if is_frame(frame):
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


def values_of(table: Any, index: int) -> tuple[list[Any], np.ndarray]:
    """A column as some values, and each row's place among them. Missing ones are None or NaN."""
    if sparse.issparse(table):
        raise ValueError("Categorical features need a dense X, not a sparse matrix.")
    column = table[:, index]
    if not is_frame(table):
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
    values, rows = values_of(table, index)
    return apply_codes(values, codes)[rows]


def _numbers_of(table: Any, index: int) -> np.ndarray:
    column = table[:, index]
    name = column.name if is_frame(table) else index
    try:
        if is_frame(table):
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


def shared_numbers(X: Any, table: Any, codes: dict[int, Codes]) -> Any:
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
    if is_frame(table):
        plain = [
            i for i, is_plain in enumerate(_hold_numbers(table)) if is_plain and i not in codes
        ]
        if len(plain) == table.shape[1]:
            return _plain_numbers(table)
    if codes or is_frame(table):
        return _by_column(table, codes, plain)
    if table.dtype.kind in "mM":
        table = _in_seconds(table)
    return table if table.dtype in _KEPT_DTYPES else _checked(table, _KEPT_DTYPES)
