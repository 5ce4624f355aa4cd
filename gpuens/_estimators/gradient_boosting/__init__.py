"""Gradient boosting for classes, numbers and ranks."""
