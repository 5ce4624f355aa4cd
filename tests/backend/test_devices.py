import os
import pickle
import platform
import subprocess
import sys

import numpy as np
import pytest

from gpuens import RandomForestClassifier
from gpuens.backend import get_device, selection, threads
from gpuens.backend.code_cache import cached_code
from gpuens.engine import sampling

from ..helpers import make_data


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(selection, "_gpu", lambda index: "there is no driver")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "CPU", ""])
def test_unknown_names_are_refused(name):
    with pytest.raises(ValueError, match="device must be"):
        RandomForestClassifier(device=name).fit([[0], [1]], [0, 1])


def test_without_a_gpu_fit_raises_and_predict_warns(no_gpu):
    model = RandomForestClassifier(3)
    X, y = make_data(model)
    expected = model.fit(X, y).predict(X)
    model.set_params(device="cuda")
    with pytest.raises(RuntimeError, match="there is no driver"):
        model.fit(X, y)
    with pytest.warns(UserWarning, match="Using the CPU"):
        assert np.array_equal(model.predict(X), expected)
    assert get_device("auto", work=1e9).name == "cpu"


def test_auto_takes_a_gpu_only_for_large_work(gpu):
    assert get_device("auto", work=1e9).name == gpu
    assert get_device("auto", work=100).name == "cpu"
    with pytest.raises(RuntimeError, match="there is no GPU 99"):
        get_device("cuda:99")


def test_a_pickle_serves_where_cupy_cannot_be_imported(gpu, tmp_path):
    model = RandomForestClassifier(2, device=gpu)
    X, y = make_data(model, n_rows=60)
    size = len(pickle.dumps(model.fit(X, y)))
    expected = model.predict_proba(X)
    assert len(pickle.dumps(model)) == size
    (tmp_path / "model").write_bytes(pickle.dumps((model, X, expected)))
    script = (
        "import pickle, sys; sys.modules['cupy'] = None\n"
        "model, X, expected = pickle.load(open(sys.argv[1], 'rb'))\n"
        "assert (model.predict_proba(X) == expected).all()"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "model"], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"CuPy cannot be imported" in done.stderr


def test_a_failure_on_one_thread_stops_all():
    done = []

    def work(queue):
        for item in queue:
            if item == 5:
                raise KeyError(item)
            done.append(item)

    with pytest.raises(KeyError):
        threads.share(range(10**9), work, 3)
    assert len(done) < 10**8


def test_compiled_code_is_reused_unless_it_is_damaged(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUENS_CACHE_DIR", str(tmp_path))
    variant = sampling._draw_bootstraps.variant({})
    assert cached_code(variant, "chip", lambda: b"first") == b"first"
    assert cached_code(variant, "chip", lambda: b"second") == b"first"
    (path,) = tmp_path.iterdir()
    assert cached_code(variant, "other chip", lambda: b"third") == b"third"
    path.write_bytes(path.read_bytes()[:-1])
    assert cached_code(variant, "chip", lambda: b"fourth") == b"fourth"
    monkeypatch.setenv("GPUENS_CACHE_DIR", str(path / "no folder"))
    assert cached_code(variant, "chip", lambda: b"fifth") == b"fifth"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 processor")
def test_a_processor_with_narrow_vectors_gives_the_same_model():
    code = (
        "import gpuens, joblib, numpy as np; X = np.random.default_rng(0).normal(size=(9000, 5));"
        "model = gpuens.GradientBoostingRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1]);"
        "print(joblib.hash(model.predict(X)))"
    )
    old = {"NUMBA_CPU_NAME": "nehalem", "NUMBA_CPU_FEATURES": "+sse4.2,+popcnt"}
    ours, theirs = (
        subprocess.run([sys.executable, "-c", code], env={**os.environ, **x}, capture_output=True)
        for x in ({}, old)
    )
    assert ours.stdout == theirs.stdout != b"" and b"remark" not in theirs.stderr
