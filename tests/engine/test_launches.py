"""However a GPU cuts up its work, it gives the CPU's result, in launches of bounded size."""

import numpy as np
import pytest

import gpuens
from gpuens._engine.shap.explainer import Explainer
from gpuens._model.tree_sum import as_tree_sum
from gpuens.backend import get_device

from ..helpers import make_data, random_weights
from ..models import fit


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_search_takes_several_launches(emulate, metric):
    X, y = make_data(n_rows=300)
    model = gpuens.KNeighborsRegressor(metric=metric, device="cpu").fit(X.round(), y)
    expected = model.kneighbors(X[:40].round())
    with emulate(launch_steps=100_000, enough_tasks=2) as costs:
        found = model.set_params(device="cuda").kneighbors(X[:40].round())
        assert costs["launches"] > 5
    assert np.array_equal(found, expected)


def test_one_tree_is_explained_in_several_launches(emulate):
    X, y = make_data(n_rows=60)
    total = as_tree_sum(gpuens.DecisionTreeRegressor(device="cpu").fit(X, y))
    explainer = Explainer(total.trees, total.leaves)
    expected = get_device("cpu").run(explainer.values, X)
    with emulate(launch_steps=50_000, enough_tasks=1) as costs:
        assert np.array_equal(get_device("cuda").run(explainer.values, X), expected)
        assert costs["launches"] > 5


def test_rows_and_trees_are_predicted_in_parts(emulate):
    X, y = make_data(n_rows=300)
    forest = gpuens.RandomForestRegressor(5, device="cpu").fit(X, y)
    expected = forest.predict(X)
    with emulate(launch_steps=128 * 16 * 2, enough_tasks=1) as costs:
        assert np.array_equal(
            forest.set_params(device="cuda").predict(np.asfortranarray(X)), expected
        )
        assert costs["launches"] == 3 * 3


@pytest.mark.filterwarnings("ignore:Some inputs")
def test_a_model_may_be_larger_than_the_card(emulate):
    X, y = make_data(n_rows=100)
    model = gpuens.RandomForestRegressor(7, oob_score=True, random_state=0)
    expected = fit(model, X, y, device="cpu")
    with emulate(free_bytes=10_000):
        ours = fit(model, X, y, device="cuda")
        assert np.array_equal(ours.predict(X), expected.predict(X))
        assert np.array_equal(ours.apply(X), expected.apply(X))
    assert np.array_equal(ours.oob_prediction_, expected.oob_prediction_, equal_nan=True)


@pytest.mark.parametrize("spread", [lambda y: y, np.round, lambda y: 10.0 ** (25 * y - 150)])
def test_teams_share_the_quantile_of_a_leaf(gpu, spread):
    """Targets that span hundreds of powers of ten outlast the shared passes."""
    n_rows = 3 * get_device(gpu).tuning.block_rows
    X, y = make_data(n_rows=n_rows)
    X, y, weights = X[:, :1] > 1.5, spread(y.clip(0, 11)), np.ceil(random_weights(n_rows))
    model = gpuens.GradientBoostingRegressor(
        loss="quantile", alpha=0.3, init="zero", n_estimators=1, learning_rate=1, device=gpu
    )
    y *= np.where(X[:, 0], -1, 1)
    predicted = model.fit(X, y, weights).predict([[0], [1]])
    for side, value in enumerate(predicted):
        own = X[:, 0] == side
        assert value == np.quantile(y[own], 0.3, method="inverted_cdf", weights=weights[own])


def test_a_nan_with_a_sign_sorts_last(gpu):
    X, y = make_data(n_rows=get_device(gpu).tuning.lone_sort_rows, n_features=2)
    X[::7] = -np.nan
    for model in (
        gpuens.DecisionTreeRegressor(max_depth=2),
        gpuens.GradientBoostingRegressor(n_estimators=1),
    ):
        ours, expected = (fit(model, X, y, random_state=0, device=each) for each in (gpu, "cpu"))
        assert np.array_equal(ours.predict(X), expected.predict(X))
