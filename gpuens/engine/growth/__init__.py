"""Grows the trees of a forest, many at a time."""

from .forest import grow_forest
from .task import MAX_ROWS, Limits, Task

__all__ = ["MAX_ROWS", "Limits", "Task", "grow_forest"]
