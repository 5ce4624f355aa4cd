"""The losses of amounts must not collapse where most targets are zero."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance

from gpuens import GradientBoostingRegressor
from gpuens.losses import Tweedie

from ..engine.test_collective import assert_same_booster, fit_on_workers
from ..helpers import assert_same_trees, random_weights


def claims(n_rows, share, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, np.where(rng.random(n_rows) < share, rng.gamma(2, 500 * np.exp(X[:, 0] / 2)), 0)


def held_out_ratio(model, X, y, power):
    """Of the deviance on the second half, to that of the first half's mean."""
    n = len(y) // 2
    ours, constant = model.fit(X[:n], y[:n]).predict(X[n:]), np.full(n, y[:n].mean())
    return np.divide(*(mean_tweedie_deviance(y[n:], x, power=power) for x in (ours, constant)))


@pytest.mark.parametrize(
    ("n_rows", "share"),
    [(10_000, 0.02), (10_000, 0.003), (1000, 0.02), (2000, 0.2), (2000, 0.5), (2000, 0.97)],
)
@pytest.mark.parametrize("power", [1, 1.5, 1.9, 1.99, 2])
def test_no_collapse(n_rows, share, power):
    loss = {1: "poisson", 2: "gamma"}.get(power) or Tweedie(power)
    for seed in range(3):
        X, y = claims(n_rows, share, seed)
        y += 1e-6 * (loss == "gamma")
        assert held_out_ratio(GradientBoostingRegressor(loss=loss), X, y, power) < 50


@pytest.mark.parametrize("parameters", [{"n_estimators": 500}, {"max_depth": 6}])
def test_no_collapse_in_a_larger_model(parameters):
    model = GradientBoostingRegressor(loss=Tweedie(1.9), **parameters)
    assert held_out_ratio(model, *claims(10_000, 0.02), 1.9) < 30


@pytest.mark.parametrize("dispersion", [1, 30])
def test_a_true_tweedie_mean_is_learnt(dispersion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    mean = np.exp(X[:, 0] + np.sin(2 * X[:, 1]))
    counts = rng.poisson(2 * np.sqrt(mean) / dispersion)
    y = rng.gamma(counts, dispersion * np.sqrt(mean) / 2)
    best, ours, constant = (
        mean_tweedie_deviance(y[10_000:], each[10_000:], power=1.5)
        for each in (
            mean,
            GradientBoostingRegressor(loss="tweedie").fit(X[:10_000], y[:10_000]).predict(X),
            np.full(len(y), y.mean()),
        )
    )
    assert ours - best < 0.25 * (constant - best)


def test_weights_count_as_repeats_and_units_do_not_count():
    X, y = claims(200, 0.1)
    counts, model = 1 + np.arange(200) % 3, GradientBoostingRegressor(loss=Tweedie(1.8))
    model.set_params(max_depth=1, learning_rate=0.5, n_estimators=30, random_state=0)
    weighted = model.fit(X[:, :1], y, counts).predict(X[:, :1])
    model.fit(X[:, :1].repeat(counts, axis=0), 1000 * y.repeat(counts))
    np.testing.assert_allclose(model.predict(X[:, :1]), 1000 * weighted, 1e-3)


def test_a_gpu_and_workers_make_the_cpu_s_model(gpu):
    model = GradientBoostingRegressor(loss=Tweedie(1.9), n_estimators=4, learning_rate=2)
    data = *claims(600, 0.05), random_weights(600)
    expected = clone(model.set_params(random_state=0)).set_params(device="cpu").fit(*data)
    assert_same_trees(clone(model).set_params(device=gpu).fit(*data), expected)
    for ours in fit_on_workers(model, data, [0, 1, 2], [1, 399, 200]):
        assert_same_booster(ours, expected)
