"""gpuens shares a card with the rest of a program."""

import gc
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpuens
from gpuens._engine.shap import explainer
from gpuens.backend import get_device
from gpuens.explain import shap_values

from ...helpers import assert_same_trees, make_data, outputs, roughen
from ...models import MODELS, each_model, fit, has_trees, name_of, with_categories
from .test_equality import few_members


@pytest.mark.parametrize(
    ("model", "limit"),
    [
        (gpuens.RandomForestClassifier(30, max_depth=3, oob_score=True, random_state=0), 400_000),
        (gpuens.GradientBoostingClassifier(n_estimators=2, max_depth=5, random_state=0), 600_000),
        (MODELS[14], 100_000),
    ],
    ids=lambda each: name_of(each),
)
def test_batches_fit_the_pools_limit(cupy, model, limit):
    X, y = make_data(model, n_rows=600)
    expected, pool = outputs(fit(model, X, y, device="cpu"), X), cupy.get_default_memory_pool()
    users = cupy.arange(10_000)
    limit += pool.total_bytes()
    pool.set_limit(limit)
    assert np.array_equal(outputs(fit(model, X, y, device="cuda"), X), expected)
    assert pool.get_limit() == limit and np.array_equal(users.get(), np.arange(10_000))


@pytest.fixture
def no_reserve(cupy, monkeypatch):
    """Nor a collector of cycles, which would free arrays at some later time."""
    monkeypatch.setattr(get_device("cuda").memory, "_reserve", 0)
    gc.disable()
    yield cupy.get_default_memory_pool()
    gc.enable()


def bytes_of_models():
    copies = get_device("cuda").memory.resident.values()
    return sum(-(-array.nbytes // 512) * 512 for arrays in copies for array in arrays)


@each_model()
def test_a_call_gives_its_memory_back(cupy, no_reserve, model):
    X, y = make_data(model, n_rows=80)
    if has_trees(model):
        model, X = with_categories(model), roughen(X)
    for given in (X, cupy.asarray(X)):
        no_reserve.free_all_blocks()
        before = no_reserve.total_bytes() - bytes_of_models()
        fitted = fit(few_members(model), given, y, device="cuda")
        assert no_reserve.total_bytes() - bytes_of_models() <= before
        outputs(fitted, given)
        assert no_reserve.total_bytes() - bytes_of_models() <= before
        del fitted  # or its copy would be freed only after the next fit


def test_an_interrupted_fit_gives_its_memory_back(cupy, no_reserve):
    def interrupt(*_):
        raise KeyboardInterrupt

    before, model = no_reserve.total_bytes(), gpuens.GradientBoostingRegressor(device="cuda")
    with pytest.raises(KeyboardInterrupt) as kept:
        model.fit(*make_data(), monitor=interrupt)
    assert kept.tb and no_reserve.total_bytes() == before


def test_within_the_reserve_memory_stays_cached(cupy):
    fit(few_members(MODELS[3]), *make_data(), device="cuda")
    assert cupy.get_default_memory_pool().free_bytes() > 0


def test_a_failed_allocation_is_repeated_but_never_the_job(cupy):
    X, y = make_data()
    idle = fit(few_members(MODELS[3]), X, y, device="cuda")
    idle.predict(X)
    pool, rounds, refusals = cupy.get_default_memory_pool(), [], []

    def allocate(n_bytes):
        if len(rounds) == 2 and not refusals:
            refusals.append(n_bytes)
            raise cupy.cuda.memory.OutOfMemoryError(n_bytes, 0)
        return pool.malloc(n_bytes)

    model = gpuens.GradientBoostingRegressor(n_estimators=4, random_state=0, device="cuda")
    with cupy.cuda.using_allocator(allocate):
        model.fit(X, y, monitor=lambda number, *_: rounds.append(number))
    assert refusals and rounds == [0, 1, 2, 3] and not bytes_of_models()
    assert_same_trees(model, fit(model, X, y, device="cpu"))


def test_only_two_small_buffers_are_pinned(cupy, simulator):
    cupy.get_default_pinned_memory_pool().free_all_blocks()
    X, y = make_data(n_rows=900, n_features=20)
    fit(few_members(MODELS[3]), X, y, device="cuda", max_depth=4).predict(X)
    assert 0 < sum(simulator.log.pinned_allocations) < X.nbytes / 10


@pytest.mark.parametrize(
    "shape", [(0, 3), (5,), (3000,), (700, 7), (3, 1500), (2, 2, 900)], ids=str
)
def test_arrays_cross_the_bus_whole(cupy, shape):
    array = np.random.default_rng(0).integers(-99, 99, shape)

    def there_and_back(device, given, dtype):
        copy = device.to_device(given, dtype)
        return device.to_host(copy.T).T, device.to_host(device.to_device(0 * given))

    with cupy.cuda.Stream(non_blocking=True):
        for given in (array, np.asfortranarray(array), array[::-1], array.astype(">i2")):
            back, zeros = get_device("cuda").run(there_and_back, given, np.float32)
            assert back.dtype == np.float32 and np.array_equal(back, given) and not zeros.any()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_makes_no_cuda_call(cupy, simulator, monkeypatch):
    X, y = make_data(n_rows=60)
    model = fit(few_members(MODELS[3]), X, y, device="cuda")
    expected = model.predict(X)
    if (child := os.fork()) == 0:
        status = 1
        try:
            monkeypatch.setattr(cupy.cuda.runtime, "getDevice", None)
            with warnings.catch_warnings(record=True, action="always") as caught:
                is_right = np.array_equal(model.predict(X), expected)
            del model
            gc.collect()
            is_right &= "forked" in str(caught[0].message) and not simulator.log.module_unloads
            status = 0 if is_right else 2
        finally:
            os._exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def allow(cupy, n_bytes):
    """Let the pool take this much more."""
    pool = cupy.get_default_memory_pool()
    get_device("cuda").memory.resident.clear()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + n_bytes)


@pytest.mark.parametrize(
    ("model", "n_rows", "limit"),
    [
        (gpuens.KNeighborsRegressor(), 12_000, 300_000),
        (gpuens.KNeighborsRegressor(), 12_000, 700_000),
        (gpuens.BaggingRegressor(gpuens.KNeighborsRegressor(), 60, random_state=0), 700, 100_000),
    ],
    ids=["small slabs", "large slabs", "long lists of rows"],
)
def test_neighbours_are_searched_one_slab_at_a_time(cupy, model, n_rows, limit):
    X, y = make_data(n_rows=n_rows, n_features=8)
    fitted = fit(model, X, y, device="cpu")
    expected = fitted.predict(X[:1])
    allow(cupy, limit)
    assert np.array_equal(fitted.set_params(device="cuda").predict(X[:1]), expected)


def test_shap_values_of_a_model_larger_than_the_memory(cupy, monkeypatch):
    pytest.importorskip("shap")
    monkeypatch.setattr(explainer, "_BLOCK_NODES", 200)
    model = with_categories(gpuens.RandomForestClassifier(60, max_depth=5, random_state=0))
    X, y = make_data(model, n_rows=300)
    X = roughen(X)
    fitted = fit(model, X, y, device="cpu")
    expected = shap_values(fitted, X[:3]).values
    allow(cupy, 100_000)
    assert np.array_equal(shap_values(fitted.set_params(device="cuda"), X[:3]).values, expected)


def test_jobs_that_start_together_share_the_memory(cupy):
    n_threads = 6
    barrier = threading.Barrier(n_threads, timeout=30)

    def take_a_batch(device):
        n_bytes = device.batch_bytes()
        barrier.wait()
        batch = cupy.empty(n_bytes, np.uint8)
        barrier.wait()
        return batch.nbytes

    allow(cupy, 300_000)
    with ThreadPoolExecutor(n_threads) as threads:
        sizes = list(threads.map(get_device("cuda").run, [take_a_batch] * n_threads))
    assert min(sizes) > 5000 and max(sizes) > 100_000


def test_an_allocation_waits_for_another_job(cupy):
    is_held, was_refused = threading.Event(), threading.Event()

    def hold(device):
        held = cupy.empty(200_000, np.uint8)
        is_held.set()
        was_refused.wait(30)
        return held.nbytes

    refusals = []

    def allocate(n_bytes):
        if len(refusals) == 2:
            was_refused.set()
        refusals.append(n_bytes)
        return cupy.get_default_memory_pool().malloc(n_bytes)

    allow(cupy, 300_000)
    with ThreadPoolExecutor(1) as threads, cupy.cuda.using_allocator(allocate):
        threads.submit(get_device("cuda").run, hold)
        is_held.wait(30)
        try:
            get_device("cuda").run(lambda _: cupy.empty(200_000, np.uint8))
        finally:
            was_refused.set()


def test_threads_predict_within_the_pools_limit(cupy):
    X, y = make_data(n_rows=4000, n_features=20)
    model = fit(gpuens.RandomForestRegressor(2, max_depth=2), X, y, device="cpu")
    expected = model.predict(X)
    model.set_params(device="cuda").predict(X[:1])  # compiles
    barrier = threading.Barrier(4, timeout=30)

    def predict(_):
        barrier.wait()
        with cupy.cuda.Stream(non_blocking=True):
            return [model.predict(X) for _ in range(3)]

    allow(cupy, 300_000)
    with ThreadPoolExecutor(4) as threads:
        assert (np.array(list(threads.map(predict, range(4)))) == expected).all()


@pytest.mark.parametrize("limit", [60_000, 110_000, 170_000, 340_000, 700_000])
def test_a_vote_takes_chunks_as_large_as_its_members_would(cupy, simulator, limit):
    X, y = make_data(n_rows=2000, n_features=20)
    members = [(name, gpuens.RandomForestRegressor(2, max_depth=2)) for name in "abc"]
    vote = gpuens.VotingRegressor(members, device="cpu").fit(X, y)
    expected = vote.predict(X)
    allow(cupy, limit)
    for member in vote.estimators_:
        member.set_params(device="cuda").predict(X)
    n_apart = len(simulator.log.launches)
    simulator.log.clear()
    allow(cupy, limit)
    assert np.array_equal(vote.predict(X), expected)
    assert 0 < len(simulator.log.launches) <= 1.25 * n_apart


def test_choosing_the_cpu_leaves_cuda_unstarted(cupy):
    script = """
import cupy
from gpuens.backend import Work, get_device
from gpuens.backend.cuda import probe

def chosen():
    return get_device("auto", 1, Work(0.1)).name

runtime = cupy.cuda.runtime
get_index, runtime.getDevice = runtime.getDevice, None
assert chosen() == "cpu" and probe._backend is None
runtime.getDevice = get_index
array = cupy.empty(1)
assert chosen() == "cuda:0"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
