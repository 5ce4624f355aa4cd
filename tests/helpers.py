"""Data and comparisons that several test files use."""

import dataclasses

import numpy as np
from sklearn.base import is_classifier


def make_data(estimator=None, n_rows=240, n_features=5, n_classes=3, seed=0):
    """Features are exact in float32, so scikit-learn sees the same values. Targets are positive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32).astype(float)
    signal = X[:, 0] + X[:, 1 % n_features] * X[:, -1] + 0.3 * rng.normal(size=n_rows)
    if estimator is not None and is_classifier(estimator):
        return X, np.argsort(np.argsort(signal)) * n_classes // n_rows
    return X, signal - signal.min() + 0.1


def roughen(X, seed=0):
    """Make the first column categories from 0 to 6, and blank a tenth of all values."""
    X = X.copy()
    X[:, 0] = np.floor(3 * X[:, 0]) * 3 % 7
    X[np.random.default_rng(seed).random(X.shape) < 0.1] = np.nan
    return X


def random_weights(n_rows, seed=0):
    return np.random.default_rng(seed).lognormal(size=n_rows)


def assert_same_trees(first, second):
    for field in dataclasses.fields(first.model_.predictor.trees):
        values = (getattr(each.model_.predictor.trees, field.name) for each in (first, second))
        np.testing.assert_array_equal(*values, err_msg=field.name)


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
