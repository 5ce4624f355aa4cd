"""Brings X to the device a block of columns at a time, so that it is never copied whole."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import sparse

from ...backend import Device, Kernel, get_device, team
from ...backend.dialect import Int32, Int32s, Int64, Pointer, int64, option
from ...backend.foreign import adopt, is_on_gpu, on_host
from ...backend.sharing import is_sharing, shared_upload

_TILE = 256
_NAN_BITS = int64(0x7FF8 << 48)
#: Each block reads all of a row-major X, so many narrow blocks would be slow.
_MAX_BLOCKS_PER_WORKER = 4

VALUE = option("value")
Values = Annotated[Any, Pointer(VALUE)]


class Source(NamedTuple):
    """The chosen rows of a strided matrix on the device."""

    values: Values
    rows: Int32s
    first_column: Int64
    row_stride: Int64
    column_stride: Int64


class Block(NamedTuple):
    """Some whole columns; shape (n_columns, n_rows)."""

    values: Values
    n_rows: Int32
    n_columns: Int32
    rows_per_task: Int32


def copy_columns(task: Int32, source: Source, block: Block) -> None:
    """Copy one task's rows of some columns into a `Block`."""
    first = int64(task) * block.rows_per_task
    last = min(first + block.rows_per_task, int64(block.n_rows))
    for start in range(first, last, _TILE):
        for column in range(block.n_columns):
            values = team.tail(source.values, (source.first_column + column) * source.column_stride)
            copy = team.tail(block.values, int64(column) * block.n_rows)
            for i in range(start + team.lane(), min(start + _TILE, last), team.size()):
                value = values[source.rows[i] * source.row_stride]
                # Equal values get equal bits: -0.0 becomes 0.0, and NaN loses its sign.
                copy[i] = value + VALUE(0) if value == value else VALUE(team.from_bits(_NAN_BITS))


_copy_columns = Kernel(copy_columns, lanes=256)


@cache
def float_type(dtype: np.dtype) -> type:
    """The narrowest of float32 and float64 that holds `dtype`, or else float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def by_rows(X: Any) -> Any:
    """In a form whose rows can be sliced quickly."""
    return X.tocsr() if sparse.issparse(X) else X


def by_columns(X: Any) -> Any:
    """X in a form whose columns can be sliced quickly."""
    return X.tocsc() if sparse.issparse(X) else X


def rows_of(X: Any, rows: np.ndarray) -> Any:
    """`X[rows]`, also of an array on a GPU that is not the current one."""
    if not is_on_gpu(X):
        return X[rows]
    return get_device(X=X).run(lambda device: adopt(X)[device.to_device(rows)])


def dense_floats(X: Any) -> np.ndarray:
    """X as a C-contiguous array of its `float_type`."""
    dense = X.toarray() if sparse.issparse(X) else X
    return np.ascontiguousarray(dense, float_type(X.dtype))


def upload(device: Device, X: Any) -> Any:
    """`dense_floats(X)` on the device, where the members of a vote share one copy."""
    if device.solo or sparse.issparse(X):
        return device.to_device(dense_floats(on_host(X)))
    if is_on_gpu(X):
        return device.to_device(adopt(X), float_type(X.dtype))
    key = device.name, X.ctypes.data, X.shape, X.strides, X.dtype
    return shared_upload(key, X, lambda: device.to_device(X, float_type(X.dtype)))


def upload_in_parts(device: Device, X: Any, n_rows: int) -> Iterator[Any]:
    """`upload`, `n_rows` at a time. Each part travels beside the work on the one before."""
    if X.shape[0] > n_rows and isinstance(X, np.ndarray) and not is_sharing():
        return device.to_device_in_parts(X, float_type(X.dtype), n_rows)
    whole = upload(device, X)
    return (whole[first : first + n_rows] for first in range(0, len(whole), n_rows))


def is_readable(X: Any) -> bool:
    """Whether kernels can read X as it is, with no conversion."""
    return (
        not sparse.issparse(X)
        and X.dtype == float_type(X.dtype)
        and (X.flags.c_contiguous or X.flags.f_contiguous)
    )


def _source(device: Device, X: np.ndarray, rows: Any) -> Source:
    if X.flags.c_contiguous:
        return Source(upload(device, X), rows, 0, X.shape[1], 1)
    return Source(upload(device, X.T), rows, 0, 1, X.shape[0])


def map_columns(
    device: Device, X: Any, rows: Any, function: Callable[[Device, Block, slice], Any]
) -> list[Any]:
    """`function(worker, block, columns)` for all of `X[rows]`, a real array or CSC matrix."""
    n_features = X.shape[1]
    rows = rows if is_on_gpu(rows) else device.to_device(rows, np.int32)
    fits = is_readable(X) and (device.solo or X.nbytes <= device.batch_bytes())
    whole = _source(device, X, rows) if fits else None

    # A block is held twice, and a GPU's sort wants several times as much again.
    width = int(device.batch_bytes() // (8 * X.shape[0] * (1 if device.solo else 8)))
    share = -(-n_features // device.n_workers)
    if device.solo and whole is not None:
        width = max(width, min(-(-share // _MAX_BLOCKS_PER_WORKER), 16))
    width = max(1, min(width, share))

    def visit(worker: Device, first: int) -> Any:
        part = slice(first, min(first + width, n_features))
        if whole is None:
            source = Source(upload(worker, X[:, part]), rows, 0, part.stop - first, 1)
        else:
            source = whole._replace(first_column=first)
        shape, value = (part.stop - first, len(rows)), source.values.dtype.type
        block = Block(worker.xp.empty(shape, value), *shape[::-1], worker.tuning.rows_per_task)
        worker.launch(_copy_columns, n_parts(block), source, block, value=value)
        return function(worker, block, part)

    return device.map(visit, range(0, n_features, width))


def n_parts(block: Block) -> Int32:
    """The number of tasks that a column takes."""
    return (block.n_rows - 1) // block.rows_per_task + 1


class Part(NamedTuple):
    """The rows of one column of a `Block` that one task takes."""

    column: Int32
    first: Int64
    last: Int64


def part_at(block: Block, task: Int32) -> Part:
    first = int64(task % n_parts(block)) * block.rows_per_task
    last = min(first + block.rows_per_task, int64(block.n_rows))
    return Part(task // n_parts(block), first, last)
