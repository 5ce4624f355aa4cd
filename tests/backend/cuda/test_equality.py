"""Every estimator gives the CPU's bits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import gpuens
from gpuens._engine.shap.explainer import Explainer
from gpuens._model.tree_sum import as_tree_sum
from gpuens.backend import get_device

from ...helpers import assert_same_trees, make_data, outputs, random_weights, roughen
from ...models import MODELS, each_model, fit, has_trees, is_ranker, name_of, with_categories


def few_members(model):
    counts = {name: 2 for name in model.get_params() if name.endswith("n_estimators")}
    return clone(model).set_params(**counts)


def assert_equal_on_both(model, X, y, weights=None):
    ours, expected = (fit(model, X, y, weights, device=each) for each in ("cuda", "cpu"))
    if hasattr(expected.model_.predictor, "trees"):
        assert_same_trees(ours, expected)
    assert np.array_equal(outputs(ours, X), outputs(expected, X))
    return ours, expected


@each_model()
def test_each_estimator(cupy, model):
    X, y = make_data(model, n_rows=700)
    weights = None
    if has_trees(model):
        model, X = with_categories(model), roughen(X)
        weights = None if is_ranker(model) else random_weights(len(y))
    assert_equal_on_both(few_members(model), X, y, weights)


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_leaves_that_are_quantiles(cupy, loss):
    model = gpuens.GradientBoostingRegressor(loss=loss, subsample=0.8, random_state=0)
    assert_equal_on_both(few_members(model), *make_data(n_rows=1300))


@pytest.mark.filterwarnings("ignore:Some inputs")
def test_a_telling_column_of_many_categories(cupy):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 40, 1500)
    X, y = np.c_[codes, rng.normal(size=1500)], rng.random(1500) < rng.random(40)[codes]
    model = gpuens.RandomForestClassifier(
        2, max_depth=4, categorical_features=[0], oob_score=True, random_state=0
    )
    ours, expected = assert_equal_on_both(model, X, y)
    assert ours.oob_score_ == expected.oob_score_
    assert np.array_equal(ours.apply(X), expected.apply(X))


def test_shap_values(cupy):
    X, y = make_data(n_rows=100)
    total = as_tree_sum(fit(few_members(MODELS[3]), X, y, device="cpu"))
    explainer = Explainer(total.trees, total.leaves)
    assert np.array_equal(*(get_device(x).run(explainer.values, X) for x in ("cuda", "cpu")))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "model",
    [
        gpuens.KNeighborsRegressor(3),
        gpuens.KNeighborsRegressor(3, metric="cosine"),
        gpuens.DecisionTreeRegressor(max_depth=3, random_state=0),
        gpuens.GradientBoostingRegressor(n_estimators=2, random_state=0),
    ],
    ids=str,
)
def test_subnormal_values(cupy, model, form):
    X, y = make_data(n_rows=150)
    X = (X * 1e-41).astype(np.float32)
    ours, expected = assert_equal_on_both(model, form(X), y)
    assert np.array_equal(ours.predict(cupy.asarray(X)), expected.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        *MODELS,
        gpuens.AdaBoostClassifier(gpuens.ExtraTreesClassifier(random_state=0), random_state=0),
    ],
    ids=name_of,
)
def test_an_array_on_another_gpu(cupy, model):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    X, y = make_data(model, n_rows=60)
    weights = None
    if has_trees(model):
        model, X = with_categories(model), roughen(X)
        weights = None if is_ranker(model) else random_weights(len(y)) * (np.arange(60) > 0)
    model = few_members(model)
    expected = outputs(fit(model, X, y, weights, device="cpu"), X)
    with cupy.cuda.Device(1):
        given = [None if each is None else cupy.asarray(each) for each in (X, y, weights)]
        given[0] = cupy.asarray(X.T.copy()).T
    for device in ("auto", "cuda:0"):
        assert np.array_equal(outputs(fit(model, *given, device=device), given[0]), expected)
    assert cupy.cuda.runtime.getDevice() == 0


@pytest.mark.parametrize("layout", ["rows", "columns", "strided"])
def test_pieces_of_an_array_on_another_gpu(cupy, monkeypatch, layout):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    X, y = make_data(n_rows=200)
    model = gpuens.RandomForestRegressor(1, max_depth=2, random_state=0)
    expected = fit(model, X, y, device="cpu").predict(X)
    with cupy.cuda.Device(1):
        given = {
            "rows": cupy.asarray(X),
            "columns": cupy.asarray(X.T.copy()).T,
            "strided": cupy.asarray(X.repeat(2, axis=1))[:, ::2],
        }[layout]
        cupy.cuda.Device().synchronize()
        stream = cupy.cuda.Stream(non_blocking=True)
    monkeypatch.setattr(type(get_device("cuda:0")), "batch_bytes", lambda _: X.nbytes // 2)
    with cupy.cuda.Device(1), stream:
        assert np.array_equal(fit(model, given, y, device="cuda:0").predict(given), expected)
