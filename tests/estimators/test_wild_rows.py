"""A few wild targets or huge weights must not spoil a boosted model for the other rows."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone

from gpuens import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRanker,
    GradientBoostingRegressor,
)
from gpuens._engine.boosting import outliers
from gpuens._engine.collective import LOCAL
from gpuens.backend import get_device

from ..engine.test_collective import assert_same_booster, fit_on_workers, on_workers
from ..helpers import assert_same_trees, roughen


def waves(n_rows=3000, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 5))
    return X, 2 * X[:, 0] + np.sin(3 * X[:, 1])


def starting_with(first, values):
    return np.concatenate([first, values[len(first) :]])


def weighing(first, n_rows=3000):
    return starting_with(first, np.ones(n_rows))


def errors_beside(model, wild, X, y):
    """The median and the 99th percentile of the errors on the other rows."""
    predicted = model.fit(X, starting_with(wild, y)).predict(X)
    return np.quantile(np.abs(predicted - y)[len(wild) :], [0.5, 0.99])


@pytest.mark.parametrize(
    ("wild", "parameters"),
    [
        ([100], {}),
        ([1e4], {}),
        ([1e6], {}),
        ([-1e6], {}),
        ([1e4, -1e6, 1e5], {}),
        ([1e4] * 10, {"max_depth": 5, "n_estimators": 40}),
        ([1e12], {"learning_rate": 0.5}),
        ([30, 100, 300, 1000, 3000], {}),
        ([-25, -90, -300], {}),
        ([40, 80, 160, 320, 640, 700], {}),
    ],
)
def test_wild_targets_cost_what_they_cost_exact_trees(wild, parameters):
    ours, exact = (
        errors_beside(kind(random_state=0, **parameters), wild, *waves())
        for kind in (GradientBoostingRegressor, ensemble.GradientBoostingRegressor)
    )
    assert (ours < 1.3 * exact).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_a_wild_target_beyond_a_long_tail(seed):
    X, y = waves(seed=seed)
    ours, exact = (
        errors_beside(kind(random_state=0), [1e4], X, np.exp(y))
        for kind in (GradientBoostingRegressor, ensemble.GradientBoostingRegressor)
    )
    assert (ours < 1.3 * exact).all()


def test_adaboost_isolates_a_wild_target():
    ours, exact = (
        errors_beside(kind(random_state=0), [1e6], *waves())
        for kind in (AdaBoostRegressor, ensemble.AdaBoostRegressor)
    )
    assert (ours < 1.3 * exact).all()


@pytest.mark.parametrize("form", [np.float32, np.asfortranarray, sparse.csr_array, roughen])
def test_a_wild_row_is_isolated_in_any_form_of_table(form):
    X, y = waves()
    X, y, weights = form(X), starting_with([0, 0, 1e6], y), weighing([0, 0])
    model = GradientBoostingRegressor(
        n_estimators=1, max_bins=32, categorical_features=[0] if form is roughen else None
    )
    leaves = model.fit(X, y, weights).apply(X)[2:]
    assert np.count_nonzero(leaves == leaves[0]) == 1


@pytest.mark.parametrize("heavy", [[1e8], [1e10], [1e12], [1e15], [1e200], [1e20, 1e10, 1e5]])
def test_light_rows_keep_their_resolution(heavy):
    (X, y), weights = waves(), weighing(heavy)
    model = GradientBoostingRegressor().fit(X, y, weights)
    assert model.score(X[3:], y[3:]) > 0.995
    squares = (model.predict(X) - y) ** 2
    assert squares[0] < 1e-12
    assert model.train_score_[-1] == pytest.approx(np.average(squares, weights=weights), 1e-3, 0)


@pytest.mark.parametrize(
    "parameters",
    [
        {"subsample": 0.5},
        {"loss": "absolute_error"},
        {"loss": "poisson"},
        {"min_samples_leaf": 5},
        {"l2_regularization": 100.0},
    ],
)
def test_a_huge_weight_does_what_a_large_one_does(parameters):
    X, y = waves()
    model, y = GradientBoostingRegressor(random_state=0, **parameters), y + 20
    large, huge = (model.fit(X, y, weighing([each])).score(X[1:], y[1:]) for each in (1e6, 1e18))
    assert huge == pytest.approx(large, abs=0.002) and huge > 0.98


def test_the_penalty_holds_back_a_heavy_row_of_its_own_size():
    X, y = waves()
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1, init="zero")
    model.set_params(l2_regularization=1e15).fit(X, y, weighing([1e15]))
    assert model.predict(X[:1])[0] == pytest.approx(y[0] / 2)


@pytest.mark.parametrize("min_samples_leaf", [1, 150])
def test_nodes_know_the_weight_of_their_light_rows(min_samples_leaf):
    (X, y), weights = waves(), weighing([1e12])
    model = GradientBoostingRegressor(
        n_estimators=1,
        max_depth=None,
        min_samples_leaf=min_samples_leaf,
        min_weight_fraction_leaf=1e-10,
    ).fit(X, y, weights)
    leaves = model.apply(X)[:, 0].astype(int)
    used = np.unique(leaves)
    sums = np.bincount(leaves, weights)[used]
    np.testing.assert_allclose(model[0][0].tree_.weighted_n_node_samples[used], sums, 0.01)
    assert len(used) > 10 and sums.min() >= max(100, min_samples_leaf)


def test_a_huge_weight_in_classifiers_and_the_ranker():
    X, y = waves()
    for labels in (y > 0, np.digitize(y, [-1, 1])):
        model = GradientBoostingClassifier().fit(X, labels, weighing([1e12]))
        assert model.score(X, labels) > 0.985
    ours, exact = (
        kind().fit(X, y > 0, weighing([1e6])).score(X, y > 0)
        for kind in (AdaBoostClassifier, ensemble.AdaBoostClassifier)
    )
    assert ours > exact - 0.015
    grades, qid = np.digitize(y, [-2, 0, 2]), np.arange(len(y)) // 20
    ranker = GradientBoostingRanker().fit(X, grades, qid=qid, sample_weight=weighing([1e15] * 20))
    assert ranker.score(X[20:], grades[20:], qid[20:]) > 0.99


@pytest.mark.parametrize("n_rows", [300, 3000, 300_000])
def test_clean_and_long_tailed_data_has_no_wild_row(n_rows):
    rng = np.random.default_rng(0)
    z, counts = rng.normal(size=n_rows), rng.poisson(0.05, n_rows)
    for y in (z, np.sort(z), np.exp(z), np.exp(2 * z), counts * 1.0, counts * np.exp(z), 0 * z):
        weights = rng.lognormal(size=n_rows)
        weights /= weights.max()
        wild = outliers.find_outliers(y, weights, weights.sum(), 63, LOCAL)
        assert not len(wild.rows) and not wild.needs_wide_sums


@pytest.mark.parametrize("scale", [1e-200, 1, 1e140])
def test_wild_rows_are_found_whoever_holds_them(scale):
    y, weights = np.random.default_rng(0).normal(size=40_000), np.full(40_000, 1e-9)
    y[[1, 20_001, 39_999]], weights[77] = [1e9, -1e4, 500], 1

    def find(comm):
        own = comm.row_numbers
        wild = outliers.find_outliers(scale * y[own], weights[own], weights.sum(), 63, comm)
        return own[wild.rows].tolist(), wild.needs_wide_sums

    assert on_workers(find, [0], [40_000]) == [([1, 77, 20_001, 39_999], True)]
    shares = on_workers(find, [0, 1, 2], [1, 30_000, 9999])
    assert shares == [([], True), ([1, 77, 20_001], True), ([39_999], True)]


def spoilt(n_rows):
    X, y = waves(n_rows)
    y, weights = y + 20, np.random.default_rng(1).lognormal(size=n_rows)
    y[[2, -1]], weights[[5, n_rows // 2]] = [1e9, 1e5], [1e18, 1e7]
    return roughen(X), y, weights


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "poisson", "subsample": 0.7, "min_samples_leaf": 3, "n_iter_no_change": 2},
        {"l2_regularization": 2.0, "min_weight_fraction_leaf": 1e-17, "max_bins": 20},
    ],
)
@pytest.mark.parametrize("n_arrays", [2, 3])
def test_workers_make_one_machine_s_model(parameters, n_arrays):
    model = GradientBoostingRegressor(n_estimators=5, random_state=0, **parameters)
    data = spoilt(3000)[:n_arrays]
    expected = clone(model).set_params(device="cpu").fit(*data)
    for ours in fit_on_workers(model, data, [0, 1, 2, 1], [2, 700, 1298, 1000]):
        assert_same_booster(ours, expected)


@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingRegressor(min_samples_leaf=2, categorical_features=[0]),
        GradientBoostingRegressor(loss="absolute_error", min_weight_fraction_leaf=1e-17),
        AdaBoostRegressor(),
    ],
)
def test_a_gpu_makes_the_cpu_s_model(gpu, model):
    model, data = clone(model).set_params(n_estimators=2, random_state=0), spoilt(700)
    assert_same_trees(*(clone(model).set_params(device=x).fit(*data) for x in (gpu, "cpu")))


def test_wild_rows_are_read_from_a_table_on_the_gpu(gpu):
    X, y, _ = spoilt(700)
    model, device = GradientBoostingRegressor(n_estimators=1, random_state=0), get_device(gpu)
    ours = clone(model).set_params(device=gpu).fit(device.to_device(X), y)
    assert_same_trees(ours, model.set_params(device="cpu").fit(X, y))
