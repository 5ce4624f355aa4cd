"""Single trees against scikit-learn's."""

import numpy as np
import pytest
from sklearn import tree as theirs
from sklearn.inspection import partial_dependence

import gpuens
from gpuens import DecisionTreeClassifier, DecisionTreeRegressor

from ..helpers import make_data, outputs, random_weights

RULES = [
    {"max_depth": 3},
    {"min_samples_split": 40},
    {"min_samples_split": 0.3},
    {"min_samples_leaf": 15},
    {"min_samples_leaf": 0.1},
    {"min_weight_fraction_leaf": 0.1},
    {"min_impurity_decrease": 0.015},
    {"max_leaf_nodes": 7},
    {"max_leaf_nodes": 9, "max_depth": 3},
    {"ccp_alpha": 0.015},
    {"max_depth": 3, "criterion": "logarithmic"},
    {"ccp_alpha": 0.02, "criterion": "logarithmic"},
]


def both(kind, device, X, y, weights=None, **parameters):
    if parameters.get("criterion") == "logarithmic":
        parameters["criterion"] = "entropy" if kind == "Classifier" else "poisson"
    ours = getattr(gpuens, f"DecisionTree{kind}")(device=device, random_state=0, **parameters)
    exact = getattr(theirs, f"DecisionTree{kind}")(random_state=0, **parameters)
    return ours.fit(X, y, weights), exact.fit(X, y, weights)


def coarse_data(kind, **options):
    """With so few distinct values, every cut is tried."""
    X, y = make_data(getattr(gpuens, f"DecisionTree{kind}")(), **options)
    return np.round(X * 4) / 4, y


@pytest.fixture(params=["Classifier", "Regressor"])
def kind(request):
    return request.param


@pytest.mark.parametrize("rules", RULES, ids=str)
def test_each_stopping_rule_gives_the_same_tree(device, kind, rules):
    X, y = coarse_data(kind)
    ours, exact = both(kind, device, X, y, random_weights(len(y)), **rules)
    assert (ours.get_n_leaves(), ours.get_depth()) == (exact.get_n_leaves(), exact.get_depth())
    np.testing.assert_allclose(outputs(ours, X), outputs(exact, X), atol=1e-12)


def test_the_arrays_and_methods_agree(device, kind):
    X, y = coarse_data(kind)
    ours, exact = both(kind, device, X, y, min_samples_leaf=20)
    for name in [
        *("children_left", "children_right", "feature", "threshold", "value", "impurity"),
        *("n_node_samples", "weighted_n_node_samples", "n_classes", "max_depth", "node_count"),
    ]:
        arrays = getattr(ours.tree_, name), getattr(exact.tree_, name)
        np.testing.assert_allclose(*arrays, atol=1e-6, err_msg=name)
    assert np.array_equal(ours.apply(X), exact.apply(X))
    assert (ours.decision_path(X) != exact.decision_path(X)).nnz == 0
    np.testing.assert_allclose(ours.feature_importances_, exact.feature_importances_, atol=1e-6)
    assert theirs.export_text(ours) == theirs.export_text(exact)


def test_several_targets(device, kind):
    X, y = coarse_data(kind)
    y = np.column_stack([y, X[:, 2] > 0.3]).astype(y.dtype)
    ours, exact = both(kind, device, X, y, min_samples_leaf=20)
    np.testing.assert_allclose(ours.tree_.value, exact.tree_.value, atol=1e-12)
    np.testing.assert_allclose(ours.tree_.impurity, exact.tree_.impurity, atol=1e-6)
    np.testing.assert_allclose(ours.predict(X), exact.predict(X))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.3, 1: 2.5, 2: 1}])
def test_class_weight(device, class_weight):
    X, y = coarse_data("Classifier")
    X, y = X[(y > 0) | (X[:, 2] > 0)], y[(y > 0) | (X[:, 2] > 0)]
    ours, exact = both("Classifier", device, X, y, class_weight=class_weight, min_samples_leaf=20)
    np.testing.assert_allclose(ours.predict_proba(X), exact.predict_proba(X))


def test_monotonic_constraints(device, kind):
    X, y = coarse_data(kind, n_classes=2)
    rules = {"monotonic_cst": [1, -1, 0, 0, 1], "min_samples_leaf": 10}
    ours, exact = both(kind, device, X, y, random_weights(len(y)), **rules)
    np.testing.assert_allclose(outputs(ours, X), outputs(exact, X), atol=1e-9)


def test_the_pruning_path(device):
    X, y = coarse_data("Regressor")
    models = both("Regressor", device, X, y, min_samples_leaf=10)
    ours, exact = (each.cost_complexity_pruning_path(X, y) for each in models)
    np.testing.assert_allclose(ours.ccp_alphas, exact.ccp_alphas, rtol=1e-4)
    np.testing.assert_allclose(ours.impurities, exact.impurities, rtol=1e-5)
    sizes = [models[0].set_params(ccp_alpha=a).fit(X, y).get_n_leaves() for a in ours.ccp_alphas]
    assert sizes[-1] == 1
    assert (np.diff(sizes) < 0).all()


def test_partial_dependence():
    X, y = coarse_data("Regressor")
    models = both("Regressor", "cpu", X, y, min_samples_leaf=20)
    np.testing.assert_allclose(*(partial_dependence(m, X, [0, 1]).average for m in models))


@pytest.mark.parametrize("missing_label", [0, 1, 2])
def test_missing_values_go_where_they_belong(device, missing_label):
    x = np.r_[np.arange(100.0), np.full(20, np.nan)][:, None]
    y = np.r_[np.arange(100) >= 30, np.full(20, missing_label)]
    model = DecisionTreeClassifier(device=device).fit(x, y)
    assert model.score(x, y) == 1
    assert model.get_n_leaves() == len(set(y))


@pytest.mark.parametrize("boundary", [10, 90])
def test_a_first_missing_value_follows_the_larger_child(device, boundary):
    x = np.arange(100.0)[:, None]
    model = DecisionTreeClassifier(device=device).fit(x, x[:, 0] >= boundary)
    assert model.predict([[np.nan]]) == (boundary == 10)


@pytest.mark.parametrize(
    "pair",
    [
        np.array([20260303, 20260304]),
        np.array([1.0, np.nextafter(1.0, 2)]),
        np.array([2.5e38, 3.2e38], np.float32),
        np.array([1.2e308, 1.7e308]),
        np.array([-1.7e308, 1.7e308]),
        np.array([0, 1e-45], np.float32),
        np.array([-np.inf, np.inf]),
        np.array([5, np.inf]),
    ],
    ids=str,
)
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_any_two_values_can_be_told_apart(device, pair, splitter):
    model = DecisionTreeRegressor(splitter=splitter, device=device).fit(pair[:, None], [0, 1])
    assert model.predict(pair[:, None]).tolist() == [0, 1]
    assert pair[0] <= model.tree_.threshold[0] < pair[1]


def test_a_row_on_the_threshold_goes_left(device):
    x = np.arange(1, 51)[:, None] / 10
    model = DecisionTreeRegressor(device=device).fit(x, np.arange(50))
    thresholds = np.sort(model.tree_.threshold[model.tree_.feature >= 0])[:, None]
    assert model.predict(thresholds).tolist() == list(range(49))
    assert model.predict(np.nextafter(thresholds, 9)).tolist() == list(range(1, 50))


def test_the_methods_of_the_view():
    X, y = make_data()
    X = X.astype(np.float32)
    ours, expected = (
        library.DecisionTreeRegressor(max_depth=3, min_samples_leaf=9).fit(X, y).tree_
        for library in (gpuens, theirs)
    )
    np.testing.assert_allclose(ours.predict(X), expected.predict(X))
    assert np.array_equal(ours.apply(X), expected.apply(X))
    assert (ours.decision_path(X) != expected.decision_path(X)).nnz == 0
    gains = (each.compute_feature_importances(normalize=False) for each in (ours, expected))
    np.testing.assert_allclose(*gains, 1e-5)
