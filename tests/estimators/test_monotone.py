"""NaN has no place in a feature's order, so a monotonic constraint must leave it free."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import gpuens

from ..helpers import assert_same_trees, make_data, outputs

VALUES = np.array([[0], [1], [2], [np.nan]])
REGRESSORS = [
    gpuens.DecisionTreeRegressor(),
    gpuens.DecisionTreeRegressor(splitter="random"),
    gpuens.RandomForestRegressor(5),
    gpuens.ExtraTreesRegressor(5),
    gpuens.BaggingRegressor(gpuens.DecisionTreeRegressor()),
    gpuens.AdaBoostRegressor(gpuens.DecisionTreeRegressor(max_depth=3), n_estimators=2),
    gpuens.GradientBoostingRegressor(),
    gpuens.GradientBoostingRegressor(loss="absolute_error"),
    gpuens.GradientBoostingRegressor(loss="huber"),
    gpuens.GradientBoostingRegressor(loss="quantile", alpha=0.3),
]
CLASSIFIERS = [
    gpuens.DecisionTreeClassifier(),
    gpuens.RandomForestClassifier(5, bootstrap=False),
    gpuens.ExtraTreesClassifier(5),
    gpuens.GradientBoostingClassifier(),
]


def constrained(model, directions, **more):
    name = "monotonic_cst" if "monotonic_cst" in model.get_params() else "estimator__monotonic_cst"
    return clone(model).set_params(random_state=0, **{name: directions}, **more)


@pytest.mark.parametrize("model", REGRESSORS, ids=repr)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("missing", [-10, -1, 0.6, 1.4, 10])
def test_missing_values_get_any_target(model, sign, missing):
    y = sign * np.array([0, 1, 2, missing])
    data, allowed = (VALUES.repeat(50, axis=0), y.repeat(50)), np.full(4, 0.01)
    if getattr(model, "loss", None) in ("absolute_error", "quantile"):
        # With no noise these stall, constrained or not, once all residuals have one sign.
        allowed += np.abs(constrained(model, None).fit(*data).predict(VALUES) - y)
    errors = np.abs(constrained(model, [sign]).fit(*data).predict(VALUES) - y)
    np.testing.assert_array_less(errors, allowed)


@pytest.mark.parametrize("loss", ["absolute_error", "quantile", "huber"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("missing", [-10, 10])
def test_the_robust_losses_reach_a_noisy_target(loss, sign, missing):
    y, noise = sign * np.array([0, 1, 2, missing]), np.random.default_rng(0).normal(0, 0.1, 200)
    model = gpuens.GradientBoostingRegressor(loss=loss, n_estimators=300, monotonic_cst=[sign])
    model.fit(VALUES.repeat(50, axis=0), y.repeat(50) + noise)
    np.testing.assert_allclose(model.predict(VALUES), y, atol=0.2)


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("missing", [0.1, 0.9])
def test_missing_values_get_any_chance(model, sign, missing):
    chances = np.array([0.5 - 0.1 * sign, 0.5, 0.5 + 0.1 * sign, missing])
    y = (np.arange(50) + 0.5 < 50 * chances[:, None]).ravel()
    model = constrained(model, [sign]).fit(VALUES.repeat(50, axis=0), y)
    np.testing.assert_allclose(model.predict_proba(VALUES)[:, 1], chances, atol=0.01)


def holed(model, n_rows):
    """Where the first two features are missing, y goes against them. One column has few values."""
    X, y = make_data(n_rows=n_rows, n_features=3)
    X[:, 1] = X[:, 1].round()
    holes = np.random.default_rng(1).random(X.shape) < 0.2
    X[holes] = np.nan
    y += 3 * (holes[:, 1] * 1.0 - holes[:, 0])
    return X, y > np.median(y) if is_classifier(model) else y


@pytest.mark.parametrize("model", REGRESSORS + CLASSIFIERS, ids=repr)
def test_predictions_stay_monotone_over_numbers(model):
    X, y = holed(model, 1500)
    model, grid = constrained(model, [1, -1, 0]).fit(X, y), np.r_[-1e9, -4:4:60j, 1e9]
    for feature, sign in enumerate([1, -1]):
        probes = X[:150].repeat(len(grid), axis=0)
        probes[:, feature] = np.tile(grid, 150)
        curves = outputs(model, probes).reshape(150, len(grid), -1)[..., -1]
        assert (sign * np.diff(curves) >= -1e-12).all()


@pytest.mark.parametrize("model", [*REGRESSORS[2:4], REGRESSORS[7], CLASSIFIERS[-1]], ids=repr)
def test_a_gpu_makes_the_cpu_s_model(gpu, model):
    model, data = constrained(model, [1, -1, 0], n_estimators=2, max_depth=4), holed(model, 300)
    assert_same_trees(*(clone(model).set_params(device=x).fit(*data) for x in (gpu, "cpu")))
