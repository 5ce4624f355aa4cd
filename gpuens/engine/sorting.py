"""Sorts columns for encoding."""

from typing import Any

from ..backend import Device


def sort_rows(device: Device, values: Any) -> Any:
    """A copy of a matrix of floats with each row ascending, and NaN last."""
    return device.xp.sort(values, axis=1)
