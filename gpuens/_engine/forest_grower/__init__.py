"""Grows the deep trees of a forest, many at a time, on 16-bit ranks."""

from .forest import grow_forest
from .task import Task

__all__ = ["Task", "grow_forest"]
