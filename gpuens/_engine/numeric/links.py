"""`exp`, `log` and `softmax` of host arrays, with the same bits on every processor.

NumPy's and the C library's choose their code by the processor, and round differently in each.
"""

from typing import Any, NamedTuple

import numpy as np

from ...backend import Kernel, team
from ...backend.cpu.device import Cpu
from ...backend.dialect import Float64, Float64s, Int32, Int64, float64, int64
from .arithmetic import INFINITY_BITS, magnitude
from .arithmetic import exp as _near_exp
from .arithmetic import log as _normal_log

LN2 = float64(0.6931471805599453)

#: `arithmetic.exp` is right within this distance of zero.
_EXP_REACH = float64(600)
_SMALLEST_NORMAL = float64(2.0**-1022)
_LIFT_BITS = 64
_LIFT = float64(2.0**_LIFT_BITS)
_NAN_BITS = int64(0xFFF << 51)
_CPU = Cpu()


class Table(NamedTuple):
    """A matrix that a kernel transforms in place."""

    values: Float64s  # (n_rows, n_columns), overwritten
    n_rows: Int64
    n_columns: Int64


def _full_exp(value: Float64) -> Float64:
    """`exp` of any float. Far out it squares `exp(value / 2)`, to overflow as it should."""
    is_far = magnitude(value) > _EXP_REACH
    root = _near_exp(value / 2 if is_far else value)
    return root * root if is_far else root


def _full_log(value: Float64) -> Float64:
    """`log` of any float, with subnormals, zero, infinity and negative numbers."""
    infinity = team.from_bits(INFINITY_BITS)
    is_tiny = value < _SMALLEST_NORMAL
    result = _normal_log(value * _LIFT if is_tiny else value)
    result = result - _LIFT_BITS * LN2 if is_tiny else result
    result = result if value < infinity else value
    result = -infinity if value == 0 else result
    return team.from_bits(_NAN_BITS) if value < 0 else result


def take_exp(task: Int32, table: Table) -> None:
    """Replace each value by its exponential."""
    for i in range(int64(team.lane()), table.n_rows * table.n_columns, team.size()):
        table.values[i] = _full_exp(table.values[i])


def take_log(task: Int32, table: Table) -> None:
    """Replace each value by its logarithm."""
    for i in range(int64(team.lane()), table.n_rows * table.n_columns, team.size()):
        table.values[i] = _full_log(table.values[i])


def take_softmax(task: Int32, table: Table) -> None:
    """Replace each row by its softmax."""
    for index in range(int64(team.lane()), table.n_rows, team.size()):
        row = team.tail(table.values, index * table.n_columns)
        highest = row[0]
        for i in range(table.n_columns):
            highest = row[i] if row[i] > highest else highest
        for i in range(table.n_columns):
            # An infinite score less itself would be NaN.
            row[i] = float64(0) if row[i] == highest else row[i] - highest
    team.sync()
    # Apart from the rows, so that it is vectorised however few the columns are.
    take_exp(task, table)
    team.sync()
    for index in range(int64(team.lane()), table.n_rows, team.size()):
        row = team.tail(table.values, index * table.n_columns)
        total = float64(0)
        for i in range(table.n_columns):
            total += row[i]
        for i in range(table.n_columns):
            row[i] = row[i] / total


_take_exp, _take_log, _take_softmax = Kernel(take_exp), Kernel(take_log), Kernel(take_softmax)


def _apply(kernel: Kernel, values: Any, n_columns: int = 1) -> Any:
    result = np.array(values, np.float64, order="C")
    _CPU.launch(kernel, 1, Table(result, result.size // n_columns, n_columns))
    return result if result.ndim else result[()]


def exp(values: Any) -> Any:
    """The exponential of each value."""
    return _apply(_take_exp, values)


def exp2(values: np.ndarray) -> np.ndarray:
    """2 to the power of each finite value. It is exact for whole ones."""
    fractions, wholes = np.modf(np.clip(values, -1100, 1100))
    return np.ldexp(exp(fractions * LN2), wholes.astype(np.int32))


def log(values: Any) -> Any:
    """The logarithm of each value: minus infinity at zero, with no warning."""
    return _apply(_take_log, values)


def softmax(scores: np.ndarray) -> np.ndarray:
    """The softmax of each row of a matrix."""
    return _apply(_take_softmax, scores, scores.shape[1])


def entropy_terms(shares: np.ndarray) -> np.ndarray:
    """`-p * log2(p)`, which is 0 at zero."""
    return (0 - shares * log(np.where(shares > 0, shares, 1))) / LN2
