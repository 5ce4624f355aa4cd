"""Sorts columns for encoding."""

from typing import Any

from ...backend import Device


def sort_rows(device: Device, values: Any) -> Any:
    """A copy of a matrix of floats with each row ascending, and NaN last.

    CuPy sorts a matrix by comparing pairs of row and value, but a lone row by radix. That goes by
    the bits, so a NaN must have no sign.
    """
    if values.shape[1] < device.tuning.lone_sort_rows:
        return device.xp.sort(values, axis=1)
    ordered = values.copy()
    for index in range(len(ordered)):
        ordered[index].sort()
    return ordered
