import numpy as np
import pytest

import gpuens
from gpuens._engine.predict import prediction, tiling
from gpuens.backend import get_device

from ..helpers import make_data, roughen


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("categorical", [None, [0]])
@pytest.mark.parametrize("sifting_cost", [0, 0.1, 1])
@pytest.mark.parametrize(
    "model",
    [
        gpuens.GradientBoostingClassifier(n_estimators=20, max_depth=7),
        gpuens.GradientBoostingRegressor(n_estimators=60, min_impurity_decrease=0.005),
        gpuens.ExtraTreesClassifier(30, max_depth=7),
        gpuens.RandomForestRegressor(5),
        gpuens.RandomForestRegressor(5, min_impurity_decrease=99),
    ],
    ids=str,
)
def test_tiles_give_the_sums_of_the_walk(monkeypatch, model, sifting_cost, categorical, dtype):
    monkeypatch.setattr(tiling, "_SIFT", sifting_cost)
    monkeypatch.setattr(tiling, "_WALK", 1e9)
    X, y = make_data(model, n_rows=3000)
    X = roughen(X)
    X[::50, 1], X[7::50, 1] = np.inf, -np.inf
    trees = model.set_params(categorical_features=categorical).fit(X, y).model_.predictor.trees
    thresholds = trees.nodes[trees.links >= 0, 0].view(float).astype(dtype)
    near = [np.nextafter(thresholds, dtype(side)) for side in (-np.inf, np.inf)]
    awkward = np.random.default_rng(0).choice(np.concatenate([thresholds, *near, [0]]), (2001, 5))
    queries = np.concatenate([X, awkward], dtype=dtype)
    cpu = get_device("cpu")
    assert tiling.tiled_program(cpu, trees, 10**6, dtype) is not None
    sums = prediction.predict_sums(cpu, trees, queries)
    assert np.array_equal(sums, prediction.predict_sums(cpu, trees, np.asfortranarray(queries)))
    assert np.array_equal(sums[:90:3], prediction.predict_sums(cpu, trees, queries[:90:3]))
    monkeypatch.setattr(tiling, "_MIN_ROWS", np.inf)
    assert np.array_equal(sums, prediction.predict_sums(cpu, trees, queries))
