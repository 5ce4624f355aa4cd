"""The estimators: their parameters, their fitted attributes and each ensemble's algorithm."""
