"""A GPU boosts the CPU's model on the paths that ordinary fits seldom take."""

import numpy as np
import pytest

from gpuens import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)

from ..helpers import assert_same_trees, make_data
from ..models import fit


def fit_as_on_the_cpu(gpu, model, X, y):
    ours, expected = (
        fit(model, X, y, n_estimators=2, random_state=0, device=each) for each in (gpu, "cpu")
    )
    assert_same_trees(ours, expected)
    return ours


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(loss="poisson"),
        GradientBoostingRegressor(loss="gamma"),
        GradientBoostingClassifier(loss="exponential"),
        AdaBoostRegressor(loss="square"),
    ],
    ids=str,
)
def test_the_rarer_losses(gpu, model):
    fit_as_on_the_cpu(gpu, model, *make_data(model, n_rows=80, n_features=2, n_classes=2))


def test_best_first_growth_runs_out_of_splits(gpu):
    X = np.arange(60)[:, None] % 3
    model = fit_as_on_the_cpu(gpu, GradientBoostingRegressor(max_leaf_nodes=8), X, X[:, 0])
    assert len(np.unique(model.apply(X)[:, 0])) == 3


def test_columns_that_tell_nothing_are_never_drawn(gpu):
    X, y = make_data(n_rows=80, n_features=4)
    X[:, 0], X[:, 1] = np.nan, 7
    model = GradientBoostingRegressor(max_features=2, categorical_features=[0])
    importances = fit_as_on_the_cpu(gpu, model, X, y).feature_importances_
    assert (importances > 0).tolist() == [False, False, True, True]


def test_a_leaf_sums_more_classes_than_scratch_holds(gpu):
    y = np.repeat(np.arange(260), [2] * 259 + [50])
    model = fit_as_on_the_cpu(gpu, AdaBoostClassifier(), y[:, None], y)
    assert model[0].predict([[259]]) == 259


def test_the_last_wave_of_trees_is_not_full(emulate):
    model = GradientBoostingClassifier(max_depth=1)
    X, y = make_data(model, n_rows=100, n_features=2, n_classes=5)
    with emulate(batch_bytes=120_000):
        fit_as_on_the_cpu("cuda", model, X, y)
