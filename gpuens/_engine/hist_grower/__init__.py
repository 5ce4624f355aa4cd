"""Grows the trees of a boosting round from histograms, by a fixed sequence of launches."""

from .flatten import flatten
from .grower import HistGrower, Statistics

__all__ = ["HistGrower", "Statistics", "flatten"]
