"""Exact nearest neighbours, for one model or for many that each see some rows and features."""

from .search import nearest
from .space import Metric, Points, Views

__all__ = ["Metric", "Points", "Views", "nearest"]
