"""Grown trees against brute force."""

import numpy as np
import pytest
from scipy import stats

from gpuens import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreesRegressor

from .. import reference
from ..properties import for_all, st

CRITERIA = ["gini", "entropy", "squared_error", "poisson"]


def tree_for(criterion, **parameters):
    kind = DecisionTreeClassifier if criterion in CRITERIA[:2] else DecisionTreeRegressor
    return kind(criterion=criterion, **parameters)


def check_every_node(model, X, y, weights, categorical=()):
    view, members = model.tree_, model.decision_path(X).toarray().T.astype(bool)
    for node, rows in enumerate(members):
        impurity = reference.weighted_impurity(model.criterion, y[rows], weights[rows])
        close = {"rel": 1e-5, "abs": 1e-6 * weights[rows].sum()}
        assert view.n_node_samples[node] == rows.sum()
        assert view.weighted_n_node_samples[node] == pytest.approx(weights[rows].sum())
        assert view.impurity[node] * weights[rows].sum() == pytest.approx(impurity, **close)
        best = reference.best_gain(
            model.criterion, X[rows], y[rows], weights[rows], model.min_samples_leaf, categorical
        )
        children = [view.children_left[node], view.children_right[node]]
        if children[0] < 0:
            assert best is None or np.ptp(y[rows], axis=0).max() == 0
        else:
            remaining = view.impurity[children] @ view.weighted_n_node_samples[children]
            assert impurity - remaining == pytest.approx(best, **close)


@pytest.mark.parametrize("criterion", CRITERIA)
@for_all(
    15,
    seed=st.integers(0, 10**6),
    n_rows=st.integers(1, 130),
    n_values=st.sampled_from([2, 10, 40, 1000]),
    n_targets=st.sampled_from([1, 1, 2]),
    missing=st.sampled_from([0, 0.2]),
    weighting=st.sampled_from(["none", "counts", "real"]),
    min_rows=st.sampled_from([1, 1, 4]),
)
def test_every_split_is_the_best_one(
    device, criterion, seed, n_rows, n_values, n_targets, missing, weighting, min_rows
):
    rng = np.random.default_rng(seed)
    X = rng.integers(n_values, size=(n_rows, 2)).astype(float)
    X[rng.random(X.shape) < missing] = np.nan
    y = rng.integers(1, 4, size=(n_rows, n_targets))
    weights = {
        "none": np.ones(n_rows),
        "counts": rng.integers(1, 5, n_rows),
        "real": rng.lognormal(size=n_rows),
    }[weighting]
    model = tree_for(criterion, min_samples_leaf=min_rows, random_state=seed, device=device)
    model.fit(X, y, weights)
    if n_rows <= 32 or n_values <= 10:  # larger nodes compare cells, then zoom in on the best
        check_every_node(model, X, y, weights)
    assert model.apply(X).tolist() == [reference.walk(model.tree_, row) for row in X]
    leaves = model.tree_.children_left < 0
    assert np.array_equal(np.bincount(model.apply(X))[leaves], model.tree_.n_node_samples[leaves])


@pytest.mark.parametrize("criterion", CRITERIA)
def test_subsets_of_categories_are_the_best_ones(device, criterion):
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(150, 2)).astype(float)
    y = 1 + (rng.random(150) < (X[:, 0] * 3 % 5 + X[:, 1] % 2) / 6)[:, None]
    X[rng.random(X.shape) < 0.1] = np.nan
    model = tree_for(criterion, categorical_features=[0, 1], device=device).fit(X, y)
    check_every_node(model, X, y, np.ones(150), categorical=(0, 1))


@pytest.mark.parametrize("n_rows", [100, 1000, 5000])
def test_random_thresholds_are_uniform_in_value_not_in_rank(n_rows):
    x = np.linspace(0, 1, n_rows) ** 3
    forest = ExtraTreesRegressor(400, max_depth=1, random_state=0).fit(x[:, None], x)
    assert stats.kstest([tree.tree_.threshold[0] for tree in forest], "uniform").pvalue > 0.01


def test_no_column_is_favoured_among_equals():
    X = np.repeat(np.arange(8.0)[:, None], 5, axis=1)
    y = X[:, 0] > 3
    roots = [DecisionTreeClassifier(random_state=s).fit(X, y).tree_.feature[0] for s in range(300)]
    assert stats.chisquare(np.bincount(roots)).pvalue > 0.01


def test_features_are_drawn_until_one_is_not_constant(device):
    X = np.zeros((150, 30))
    X[:, 17] = np.arange(150)
    y = np.arange(150) // 10 % 2
    assert DecisionTreeClassifier(max_features=2, device=device).fit(X, y).score(X, y) == 1


def test_an_outlier_costs_no_precision_elsewhere(device):
    x = np.linspace(0, 1, 150)
    y = np.where(x == 1, 1e12, x > 0.5)
    model = DecisionTreeRegressor(max_depth=2, device=device).fit(x[:, None], y)
    assert np.array_equal(model.predict(x[:, None]), y)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e-10, 0), (1e140, 0), (1, 1e9)])
def test_the_scale_of_targets_does_not_matter(device, scale, offset):
    x = np.arange(120.0)[:, None]
    y = np.round(8 * np.sin(x[:, 0] / 9))
    model = DecisionTreeRegressor(device=device).fit(x, y * scale + offset)
    assert np.array_equal(model.predict(x), y * scale + offset)


def test_tiny_weights_stay_positive(device):
    x, y = np.arange(120.0)[:, None], np.arange(120) // 3 % 2
    model = DecisionTreeClassifier(device=device).fit(x, y, np.where(x[:, 0] < 60, 1, 1e-200))
    assert model.score(x, y) == 1
