"""A stand-in for CuPy and a GPU, on which the real CUDA backend runs unchanged."""

import importlib.util
import shutil
import sys
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest import mock

import numpy as np

from gpuens.backend import selection

from . import arrays
from .arrays import costs
from .build import KernelFault, build_kernel, run_kernel

__all__ = ["KernelFault", "costs", "installed", "why_unavailable"]

#: Low enough for a few hundred rows to reach every path.
SMALL_TUNING = {"subtree_rows": 100, "teams_per_node": 3, "rows_per_task": 300, "block_rows": 600}


def why_unavailable():
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the emulated device needs Linux and g++"
    if not importlib.util.find_spec("cupy"):
        return "the emulated device needs CuPy's translator: install the cuda12 or cuda13 extra"
    return None


_running = threading.local()


def _watched(run):
    """A kernel may touch only the arrays of its own launch."""

    def watched_run(device, launch):
        _running.memory = arrays.memory_of(launch.arguments)
        run(device, launch)

    return watched_run


class _Module:
    def load(self, image):
        self.path = image.decode()

    def get_function(self, name):
        def launch(grid, block, arguments):
            assert 0 < grid[0] < 2**31 and block[0] % 32 == 0 and 0 < block[0] <= 1024
            costs["launches"] += 1
            run_kernel(self.path, grid[0], block[0], *arguments, _running.memory)

        return launch


class _Device(nullcontext):
    compute_capability = "90"


class _Cupy:
    """Offers NumPy's function of the same name, if CuPy has one."""

    ndarray = arrays.ndarray
    empty = staticmethod(arrays.empty)
    asarray = staticmethod(arrays.asarray)
    from_dlpack = staticmethod(lambda array: array.__dlpack__())
    asnumpy = staticmethod(arrays.ndarray.get)

    def __init__(self, real, free_bytes):
        self._real = real
        self.cuda = SimpleNamespace(
            Device=_Device,
            Module=_Module,
            memory=real.cuda.memory,
            get_current_stream=lambda: SimpleNamespace(synchronize=lambda: costs.update(waits=1)),
            runtime=SimpleNamespace(
                getDevice=lambda: 0,
                getDeviceCount=lambda: 1,
                getDeviceProperties=lambda index: {"name": b"emulated"},
                memGetInfo=lambda: (free_bytes, free_bytes),
            ),
        )

    def get_default_memory_pool(self):
        return SimpleNamespace(free_bytes=lambda: 0)

    def __getattr__(self, name):
        theirs, ours = getattr(self._real, name), getattr(np, name)
        return theirs if theirs is ours else arrays.operation(name, ours)


@cache
def _machine_code(variant, lanes, capability):
    from gpuens.backend.cuda_source import cuda_source

    source = cuda_source(variant, lanes)
    return build_kernel(variant.kernel.name, source, variant.arguments.dtype.itemsize).encode()


@contextmanager
def installed(free_bytes=1 << 30, **tuning):
    """Inside, `device="cuda"` is the emulated device. `tuning` overrides its `Tuning`."""
    import cupy

    from gpuens.backend import cuda

    with ExitStack() as stack:
        for owner, name, value in (
            (cuda, "cupy", _Cupy(cupy, free_bytes)),
            (cuda, "machine_code", _machine_code),
            (cuda.Cuda, "_run", _watched(cuda.Cuda._run)),
            (cuda.Cuda, "tuning", replace(cuda.Cuda.tuning, **{**SMALL_TUNING, **tuning})),
        ):
            stack.enter_context(mock.patch.object(owner, name, value))
        stack.callback(selection.forget_gpus)
        selection.forget_gpus()
        costs.clear()
        yield costs
