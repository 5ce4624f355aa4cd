"""A stand-in for CuPy and a GPU, on which the real CUDA backend runs unchanged."""

import importlib.util
import shutil
import sys
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from itertools import compress
from types import SimpleNamespace
from unittest import mock

import numpy as np

from gpuens.backend.cuda import probe

from . import arrays
from .arrays import costs
from .branches import probed_source
from .build import KernelFault, build_kernel, covered, run_kernel

__all__ = ["KernelFault", "costs", "installed", "taken_branches", "why_unavailable"]

#: Low enough for a few hundred rows to reach every path.
SMALL_TUNING = {
    "subtree_rows": 100,
    "teams_per_node": 3,
    "rows_per_task": 300,
    "block_rows": 600,
    "lone_sort_rows": 300,
}


def why_unavailable():
    if sys.platform != "linux" or not shutil.which("g++"):
        return "the emulated device needs Linux and g++"
    if not importlib.util.find_spec("cupy"):
        return "the emulated device needs CuPy's translator: install the cuda12 or cuda13 extra"
    return None


_running = threading.local()


def _watched(call_of):
    """A kernel may touch only the arrays of its own launch."""

    def watched_call_of(device, launch):
        run = call_of(device, launch)

        def call():
            _running.memory = arrays.memory_of(launch.arguments)
            run()

        return call

    return watched_call_of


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


class _Stream(nullcontext):
    """Also an event. Everything here runs at once, so there is nothing to order."""

    def __init__(self, **flags):
        super().__init__()

    def synchronize(self):
        costs["waits"] += 1

    def record(self, event):
        pass

    wait_event = record


class _EmptyPool:
    def free_bytes(self):
        return 0

    get_limit = total_bytes = free_bytes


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
            Stream=_Stream,
            Event=_Stream,
            get_current_stream=_Stream,
            alloc_pinned_memory=bytearray,
            MemoryPool=_EmptyPool,
            get_allocator=lambda: None,
            using_allocator=nullcontext,
            runtime=SimpleNamespace(
                getDevice=lambda: 0,
                getDeviceCount=lambda: 1,
                getDeviceProperties=lambda index: {"name": b"emulated"},
                memGetInfo=lambda: (free_bytes, free_bytes),
            ),
        )

    def get_default_memory_pool(self):
        return _EmptyPool()

    def __getattr__(self, name):
        theirs, ours = getattr(self._real, name), getattr(np, name)
        return theirs if theirs is ours else arrays.operation(name, ours)


#: By the path of a built kernel.
_branches = {}


@cache
def _machine_code(variant, lanes, capability):
    source, branches = probed_source(variant, lanes)
    n_bytes = variant.arguments.dtype.itemsize
    path = build_kernel(variant.kernel.name, source, n_bytes, len(branches))
    _branches[path] = branches
    return path.encode()


def taken_branches():
    """By all kernels that this process has run."""
    return {
        branch
        for path, branches in _branches.items()
        for branch in compress(branches, covered(path, len(branches)))
    }


@contextmanager
def installed(free_bytes=1 << 30, **tuning):
    """Inside, `device="cuda"` is the emulated device. `tuning` overrides its `Tuning`."""
    import cupy

    from gpuens.backend.cuda import device as cuda
    from gpuens.backend.cuda import memory as cuda_memory
    from gpuens.backend.cuda import transfers as cuda_transfers

    stand_in = _Cupy(cupy, free_bytes)
    with ExitStack() as stack:
        for owner, name, value in (
            *((module, "cupy", stand_in) for module in (cuda, cuda_memory, cuda_transfers)),
            (cuda, "machine_code", _machine_code),
            (cuda.Cuda, "_call_of", _watched(cuda.Cuda._call_of)),
            (cuda.Cuda, "tuning", replace(cuda.Cuda.tuning, **{**SMALL_TUNING, **tuning})),
        ):
            stack.enter_context(mock.patch.object(owner, name, value))
        stack.callback(probe.forget_gpus)
        probe.forget_gpus()
        costs.clear()
        yield costs
