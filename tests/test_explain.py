"""SHAP values against their definition, the shap library, and the model's output."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import gpuens
from gpuens._engine.shap import explainer as explanation
from gpuens.explain import shap_values

from .extras import Required
from .helpers import make_data, outputs, random_weights, roughen
from .models import SUMS, each_sum, fit, is_ranker, with_categories

shap = Required("shap")


def weights_for(model, y):
    return None if is_ranker(model) else random_weights(len(y))


def explained(model, X):
    if hasattr(model, "decision_function") and not hasattr(model, "estimators_features_"):
        return model.decision_function(X)
    is_logarithmic = getattr(model, "loss", None) == "poisson"
    return np.log(model.predict(X)) if is_logarithmic else outputs(model, X)


@each_sum
@pytest.mark.parametrize("n_classes", [2, 3])
def test_values_add_up_to_the_output(model, n_classes):
    X, y = make_data(model, n_classes=n_classes if "exponential" not in str(model) else 2)
    X = roughen(X)
    model = fit(with_categories(model), X, y, weights_for(model, y))
    why = shap_values(model, X)
    np.testing.assert_allclose(
        why.base_values + why.values.sum(axis=1), explained(model, X), atol=1e-11
    )


@each_sum
def test_values_equal_those_of_the_shap_library(model):
    X, y = make_data(model, n_classes=2 if "exponential" in str(model) else 3)
    X = roughen(X)
    model = fit(model, X, y, weights_for(model, y))
    ours, theirs = shap_values(model, X), shap.TreeExplainer(gpuens.export.to_shap(model))(X)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-10)
    np.testing.assert_allclose(ours.base_values, theirs.base_values, atol=1e-10)


def expectation(tree, row, known, node=0):
    left, right, feature = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return tree.value[node, 0, 0]
    if feature not in known:
        weight = tree.weighted_n_node_samples
        return (
            sum(weight[x] * expectation(tree, row, known, x) for x in (left, right)) / weight[node]
        )
    if np.isnan(row[feature]):
        goes_left = tree.missing_go_to_left[node]
    elif np.isnan(tree.threshold[node]):
        goes_left = row[feature] in tree.left_categories(node)
    else:
        goes_left = row[feature] <= tree.threshold[node]
    return expectation(tree, row, known, left if goes_left else right)


def test_values_equal_their_definition(device):
    X, y = make_data(n_rows=80, n_features=4)
    X = roughen(X)
    model = gpuens.DecisionTreeRegressor(categorical_features=[0], device=device)
    tree, expected = model.fit(X, y, random_weights(80)).tree_, np.zeros((6, 4))
    for (index, row), order in itertools.product(
        enumerate(X[:6]), itertools.permutations(range(4))
    ):
        worth = [expectation(tree, row, order[:n]) for n in range(5)]
        expected[index, order] += np.diff(worth) / math.factorial(4)
    np.testing.assert_allclose(shap_values(model, X[:6]).values, expected, atol=1e-13)


def test_a_gpu_gives_the_cpus_values(gpu, monkeypatch):
    model = gpuens.RandomForestClassifier(3, max_depth=5, categorical_features=[0], device="cpu")
    X, y = make_data(model, n_rows=150)
    X = roughen(X)
    monkeypatch.setattr(explanation, "_BLOCK_NODES", 20)
    expected = shap_values(model.fit(X, y), X).values
    assert np.array_equal(shap_values(model, X[:2]).values, expected[:2])
    assert np.array_equal(shap_values(model.set_params(device=gpu), X).values, expected)


def test_a_path_of_hundreds_of_features_loses_no_precision():
    X, y = np.eye(300), np.random.default_rng(0).normal(size=300)
    model = gpuens.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == 299
    why = shap_values(model, X[:20])
    np.testing.assert_allclose(why.base_values + why.values.sum(axis=1), y[:20], atol=1e-10)


def test_shaps_plots_take_the_explanation():
    import matplotlib.pyplot as plt

    X, y = make_data(SUMS[0], n_classes=2)
    frame = pd.DataFrame(X[:, 1:], columns=list("abcd")).assign(
        soil=np.where(X[:, 0] > 0, "clay", "sand")
    )
    why = shap_values(gpuens.GradientBoostingClassifier().fit(frame, y), frame)
    assert why.feature_names == [*frame] and why[:, "soil"].values.shape == (240,)
    shap.plots.beeswarm(why, show=False)
    plt.close("all")
    ax = shap.plots.waterfall(why[0], show=False)
    labels = [text.get_text() for each in ax.figure.axes for text in each.get_yticklabels()]
    assert f"{frame.soil[0]} = soil" in labels
    plt.close("all")
    frame.loc[:9, "soil"] = None
    why = shap_values(gpuens.GradientBoostingClassifier().fit(frame, y), frame)
    assert np.isfinite(shap.plots.scatter(why[:, "soil"], show=False).get_xlim()).all()
    forest = gpuens.RandomForestClassifier(5).fit(frame, np.array(["no", "yes"])[y])
    why = shap_values(forest, frame)
    assert np.array_equal(why[:, :, "yes"].values, why.values[..., 1])


def test_shap_takes_a_background_set_in_float32():
    X, y = load_diabetes(return_X_y=True)
    X = X.astype(np.float32)
    forest = gpuens.RandomForestRegressor(20, random_state=0).fit(X, y)
    why = shap.TreeExplainer(gpuens.export.to_shap(forest, dtype=np.float32), X[:30])(X[:99])
    np.testing.assert_allclose(why.base_values + why.values.sum(1), forest.predict(X[:99]), 1e-5)


def test_a_frozen_member_may_know_other_classes():
    X, y = make_data(SUMS[0])
    frozen = FrozenEstimator(gpuens.RandomForestClassifier(3).fit(X[y > 0], y[y > 0]))
    members = [("a", frozen), ("b", "drop"), ("c", gpuens.ExtraTreesClassifier(3))]
    vote = gpuens.VotingClassifier(members, voting="soft", weights=[1, 9, 2]).fit(X, y)
    why = shap_values(vote, X)
    np.testing.assert_allclose(
        why.base_values + why.values.sum(1), vote.predict_proba(X), atol=1e-12
    )


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (gpuens.AdaBoostRegressor(), "AdaBoostRegressor is no sum"),
        (gpuens.KNeighborsRegressor(), "KNeighborsRegressor is no sum"),
        (gpuens.BaggingRegressor(LinearRegression()), "bags LinearRegression"),
        (gpuens.GradientBoostingRegressor(init=LinearRegression()), "With init"),
        (gpuens.VotingClassifier([("a", SUMS[0])]), "voting='hard'"),
        (gpuens.VotingRegressor([("line", LinearRegression())]), "'line'.*not a gpuens"),
        (
            gpuens.VotingClassifier([("b", gpuens.GradientBoostingClassifier())], voting="soft"),
            "'b' add up to raw scores",
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_models_are_refused_by_name(model, reason):
    X, y = make_data(model)
    model = clone(model).fit(X, y)
    for function in (lambda model: shap_values(model, X), gpuens.export.to_shap):
        with pytest.raises(ValueError, match=reason):
            function(model)
