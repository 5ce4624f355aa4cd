import os
import pickle
import platform
import re
import subprocess
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from gpuens import GradientBoostingClassifier, RandomForestClassifier
from gpuens._engine.data import sampling
from gpuens.backend import Work, get_device, selection
from gpuens.backend.code_cache import cached_code
from gpuens.backend.cuda import probe

from ..helpers import make_data


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(
        probe, "open_gpu", lambda index: probe.Obstacle("there is no driver", False)
    )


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
    assert get_device("auto").name == "cpu"


def test_auto_weighs_the_work_against_starting_cuda(emulate, monkeypatch):
    monkeypatch.setattr(selection, "_forgone_seconds", 0.0)

    def chosen(*work, n_jobs=2):
        return get_device("auto", n_jobs, Work(*work)).name

    with emulate():
        assert chosen(100) == "cuda:0"
        assert chosen(0.5) == "cpu"
        get_device("cuda").run(lambda device: None)
        assert chosen(0.5) == "cuda:0"
        assert chosen(0.5, n_jobs=200) == chosen(1e-3) == "cpu"
        assert chosen(0.5, 10**6) == chosen(0.5, 1, 10**10) == "cpu"
    with emulate():
        search = [chosen(0.5) for _ in range(12)]
        assert search[:4] == ["cpu"] * 4 and search[-1] == "cuda:0"


@pytest.mark.parametrize("model", [RandomForestClassifier(), GradientBoostingClassifier()], ids=str)
def test_auto_leaves_cuda_alone_for_a_few_thousand_rows(emulate, monkeypatch, model):
    monkeypatch.setattr(selection, "_forgone_seconds", 0.0)
    X, y = make_data(model, n_rows=5000, n_features=20)
    with emulate() as costs:
        model.fit(X, y).predict(X)
        assert not costs


def test_a_gpu_that_is_not_there_is_named(gpu):
    with pytest.raises(RuntimeError, match="there is no GPU 99"):
        get_device("cuda:99")


@pytest.mark.parametrize(
    ("status", "driver", "advice"),
    [
        (35, 12040, "supports CUDA 12.4.*install gpuens's cuda12 extra"),
        (35, 11080, "supports CUDA 11.8.*Update the driver\\. "),
        (803, 13000, "nvidia-smi"),
        (35, 0, None),
        (100, 13000, None),
    ],
)
def test_an_unusable_card_gets_one_warning(emulate, monkeypatch, recwarn, status, driver, advice):
    from cupy.cuda.runtime import CUDARuntimeError

    from gpuens.backend.cuda import device as cuda

    def fail():
        raise CUDARuntimeError(status)

    with emulate():
        runtime = SimpleNamespace(getDevice=fail, driverGetVersion=lambda: driver)
        monkeypatch.setattr(cuda.cupy.cuda, "runtime", runtime)
        warnings.simplefilter("always")
        assert get_device().name == get_device().name == "cpu"
    assert len(recwarn) == (advice is not None)
    assert advice is None or re.search(advice, str(recwarn[0].message))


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


def test_code_compiled_under_other_settings_is_not_reused(tmp_path):
    code = "import gpuens; gpuens.losses.Poisson().evaluate([1.0], [0.0])"

    def compiles(**variables):
        environment = {**os.environ, "GPUENS_CACHE_DIR": str(tmp_path), **variables}
        done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return b"compiling" in done.stderr

    assert compiles(NUMBA_OPT="0") and compiles()
    assert not compiles(NUMBA_NUM_THREADS="1")


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports came with Python 3.15")
def test_lazy_imports(tmp_path):
    """Only our own imports are made lazy, since Numba does not work if its are."""
    code = (
        "import sys; sys.set_lazy_imports_filter(lambda by, *_: by.startswith('gpuens'));"
        "import gpuens; assert 'sklearn' not in sys.modules;"
        "assert gpuens.DecisionTreeRegressor().fit([[0], [1]], [3, 4]).predict([[1]]) == 4"
    )
    for flags in ([], ["-X", "lazy_imports=all"]):
        environment = {**os.environ, "GPUENS_CACHE_DIR": str(tmp_path)} if flags else None
        subprocess.run([sys.executable, *flags, "-c", code], env=environment, check=True)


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
