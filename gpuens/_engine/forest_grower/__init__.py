"""Grows the trees of a forest, many at a time."""

from .forest import grow_forest
from .task import Task

__all__ = ["Task", "grow_forest"]
