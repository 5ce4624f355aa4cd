"""Figures. Each function draws on the matplotlib axes that it is given, and returns them."""

from ._figures import ensemble_error_curve, importances, oob_curve, training_curves, tree

__all__ = ["ensemble_error_curve", "importances", "oob_curve", "training_curves", "tree"]
