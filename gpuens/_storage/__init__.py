"""Models as files that hold only data. docs/saving.md describes the format."""

from .files import load, save

__all__ = ["load", "save"]
