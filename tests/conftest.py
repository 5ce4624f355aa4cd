import sys
from contextlib import nullcontext

import pytest

from gpuens.backend import get_device

from . import emulator
from .kernel_coverage import KernelCoverage


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        choices=["cpu", "emulated", "cuda"],
        help="where to run the estimators; may be repeated (default: cpu and emulated)",
    )
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption(
        "--kernel-coverage",
        action="store_true",
        help="fail unless the emulated device takes every branch of every kernel",
    )


def pytest_configure(config):
    if config.getoption("kernel_coverage"):
        config.pluginmanager.register(KernelCoverage())


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("device") or ["cpu", "emulated"]
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", chosen, indirect=True)
    if "gpu" in metafunc.fixturenames:
        gpus = [each for each in chosen if each != "cpu"]
        no_gpu = pytest.param(None, marks=pytest.mark.skip("--device names no GPU"))
        metafunc.parametrize("gpu", gpus or [no_gpu], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"cupy", "device", "gpu"} & set(item.fixturenames):
            item.add_marker("on_device")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("slow"):
        pytest.skip("slow: run with --slow")


def _require_emulator(config):
    """A device that was asked for by name is never skipped."""
    if reason := emulator.why_unavailable():
        (pytest.fail if "emulated" in (config.getoption("device") or []) else pytest.skip)(reason)


def _backend(request):
    if request.param == "emulated":
        _require_emulator(request.config)
    with emulator.installed() if request.param == "emulated" else nullcontext():
        yield get_device("cpu" if request.param == "cpu" else "cuda").name


@pytest.fixture
def device(request):
    """A value for the parameter `device`, for each backend under test."""
    yield from _backend(request)


@pytest.fixture
def gpu(request):
    """Like `device`, without the CPU."""
    yield from _backend(request)


@pytest.fixture
def emulate(request):
    """`with emulate() as costs:` makes "cuda" the emulated device."""
    _require_emulator(request.config)
    return emulator.installed


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")
