"""Threads, forks, interrupts, scarce memory and scikit-learn's tools, for every estimator."""

import gc
import multiprocessing
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuens

from ..helpers import make_data, outputs, random_weights
from ..models import MODELS, each_model, fit, name_of, predicts_y, takes_weights


@each_model()
def test_threads_give_the_serial_result(model, tmp_path):
    X, y = make_data(model, n_rows=1600)
    fitted = fit(model, X, y)
    expected = outputs(fitted, X)
    joblib.dump(fitted, tmp_path / "model")
    shared = joblib.load(tmp_path / "model", mmap_mode="r")
    with ThreadPoolExecutor(8) as pool:
        assert np.array_equal(
            np.concatenate(list(pool.map(lambda x: outputs(shared, x), np.split(X, 8)))), expected
        )
        for result in pool.map(lambda _: outputs(fit(model, X, y), X), range(3)):
            assert np.array_equal(result, expected)


def fit_all():
    return [
        outputs(fit(model, *make_data(model, n_rows=5000)), make_data()[0]) for model in MODELS[:-1]
    ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_fits_the_same_models():
    expected = fit_all()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for ours, theirs in zip(pool.apply_async(fit_all).get(120), expected, strict=True):
            assert np.array_equal(ours, theirs)


@pytest.fixture
def interruptible():
    """A shell starts background jobs with SIGINT ignored, and Python leaves it so."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(
    "model",
    [
        gpuens.RandomForestClassifier(10_000),
        gpuens.BaggingClassifier(n_estimators=10_000),
        gpuens.GradientBoostingClassifier(n_estimators=10**6),
        gpuens.AdaBoostClassifier(n_estimators=10**6, learning_rate=0.01),
    ],
    ids=name_of,
)
def test_ctrl_c_ends_a_fit_and_leaves_nothing_behind(model, n_jobs):
    X, y = make_data(model, n_rows=50_000)
    model = clone(model).set_params(device="cpu", n_jobs=n_jobs)
    clone(model).set_params(n_estimators=2).fit(X, y)  # compiles
    timer = threading.Timer(0.4, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        model.fit(X, y)
    busy = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - busy < 0.1  # no thread works on
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert model.set_params(n_estimators=2).fit(X, y).score(X, y) > 0.4


@each_model()
def test_a_failed_fit_leaves_the_model_as_it_was(model):
    X, y = make_data(model)
    fitted = fit(model, X, y)
    before = pickle.dumps(fitted)
    with pytest.raises(ValueError):
        fitted.fit(X[:-1, :2], y + 1)
    assert pickle.dumps(fitted) == before


def test_memory_levels_off():
    def resident_after(n_fits):
        for index in range(n_fits):
            model = MODELS[index % (len(MODELS) - 1)]
            X, y = make_data(model, n_rows=2000, n_features=20, seed=index)
            fitted = fit(model, X, y)
            outputs(fitted, X), list(getattr(fitted, "estimators_", []))
        gc.collect()
        return psutil.Process().memory_info().rss

    settled = resident_after(54)
    assert resident_after(200) - settled < 20e6


def test_a_gpu_forgets_a_model_with_its_owner(emulate):
    with emulate():
        for model in (MODELS[3], MODELS[13]):
            X, y = make_data(model, n_rows=50)
            fit(model, X, y).set_params(device="cuda").predict(X[:1])
        gc.collect()
        assert not gpuens.backend.get_device("cuda").memory.resident


@pytest.mark.parametrize("model", [MODELS[2], MODELS[8], MODELS[14]], ids=name_of)
def test_a_gpu_with_little_memory_gives_the_same_model(emulate, model):
    X, y = make_data(model, n_rows=150)
    expected = outputs(fit(model, X, y, n_estimators=3), X)
    with emulate(free_bytes=12_000):
        assert np.array_equal(outputs(fit(model, X, y, n_estimators=3, device="cuda"), X), expected)


@each_model(predicts_y, lambda model: "Neighbors" not in name_of(model))
def test_what_cannot_fit_says_how_much_it_needs(model):
    X = sparse.eye_array(1_000_000, format="csr")
    with pytest.raises(MemoryError, match=r"[GT]iB"):
        fit(model, X, np.arange(1_000_000) % 2)


@each_model(predicts_y)
def test_too_many_features_are_refused_at_once(model):
    with pytest.raises(ValueError, match="536,870,912"):
        fit(model, sparse.csr_array((2, 2**29 + 1)), [0, 1])


@each_model(predicts_y)
def test_scikit_learns_tools(model):
    X, y = make_data(model, n_rows=300, n_classes=2)
    pipeline = make_pipeline(StandardScaler(), clone(model))
    grid = {"standardscaler__with_mean": [True, False]}
    assert GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, y).best_score_ > 0.15
    fitted = fit(model, X, y)
    assert (
        permutation_importance(fitted, X, y, n_repeats=2, random_state=0).importances_mean.argmax()
        == 0
    )
    low, high = partial_dependence(fitted, X, [0], grid_resolution=2)["average"][0]
    assert low < high
    if is_classifier(model):
        for wrapper in (
            CalibratedClassifierCV(model, cv=2),
            StackingClassifier([("a", model)], cv=2),
        ):
            assert wrapper.fit(X, y).score(X, y) > 0.8


@each_model(predicts_y, takes_weights, lambda model: not hasattr(model, "estimators"))
def test_metadata_routing(model):
    X, y = make_data(model)
    weights = random_weights(len(y))
    expected = outputs(fit(model, X, y, weights), X)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(clone(model).set_fit_request(sample_weight="trust"))
        assert np.array_equal(outputs(pipeline.fit(X, y, trust=weights), X), expected)


def test_a_ranker_is_cross_validated_by_query():
    X, y = make_data(n_rows=600)
    qid = np.arange(600) // 20
    with config_context(enable_metadata_routing=True):
        ranker = (
            gpuens.GradientBoostingRanker().set_fit_request(qid=True).set_score_request(qid=True)
        )
        scores = cross_val_score(ranker, X, y, cv=GroupKFold(3), params={"qid": qid, "groups": qid})
    assert scores.min() > 0.7
