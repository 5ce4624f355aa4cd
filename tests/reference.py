"""Slow, obvious definitions against which grown trees are checked."""

from itertools import combinations

import numpy as np
from scipy.special import xlogy


def weighted_impurity(criterion, y, weights):
    """Times the total weight. `y` has shape (n_rows, n_targets)."""
    total, result = weights.sum(), 0.0
    for column in y.T:
        if criterion in ("gini", "entropy"):
            shares = np.bincount(column, weights) / total
            entropy = -xlogy(shares, shares).sum() / np.log(2)
            result += total * (1 - shares @ shares if criterion == "gini" else entropy)
        else:
            mean = np.average(column, weights=weights)
            squared = criterion == "squared_error"
            result += weights @ ((column - mean) ** 2 if squared else xlogy(column, column / mean))
    return result / y.shape[1]


def partitions(x, categorical):
    """Every way to send rows left by one feature."""
    missing = np.isnan(x)
    values = np.unique(x[~missing])
    if categorical:
        sizes = range(len(values) + 1)
        sides = [np.isin(x, chosen) for size in sizes for chosen in combinations(values, size)]
    else:
        sides = [x <= value for value in values]
    return [left for side in sides for left in (side, side | missing) if 0 < left.sum() < len(x)]


def best_gain(criterion, X, y, weights, min_rows=1, categorical=()):
    """None if no split is allowed."""
    whole = weighted_impurity(criterion, y, weights)
    gains = [
        whole - sum(weighted_impurity(criterion, y[side], weights[side]) for side in (left, ~left))
        for feature, x in enumerate(X.T)
        for left in partitions(x, feature in categorical)
        if min_rows <= left.sum() <= len(x) - min_rows
    ]
    return max(gains, default=None)


def walk(view, row):
    """The leaf that one row of numeric features reaches."""
    node = 0
    while view.children_left[node] >= 0:
        x = row[view.feature[node]]
        left = view.missing_go_to_left[node] if np.isnan(x) else x <= view.threshold[node]
        node = (view.children_left if left else view.children_right)[node]
    return node
