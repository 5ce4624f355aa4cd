"""AdaBoost: SAMME for classes, R2 for numbers."""
