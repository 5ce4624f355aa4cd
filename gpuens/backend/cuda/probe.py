"""Looks for GPUs, once, and says why one cannot be used. CuPy is imported only when asked for."""

import ctypes
import os
import sys
from dataclasses import dataclass
from glob import glob
from typing import Any

from ..device import Device

_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100


@dataclass
class Obstacle:
    #: The cause and the cure.
    reason: str
    has_card: bool
    was_reported: bool = False


#: The module `cuda`, or why it cannot serve. A failed probe is slow, so it is remembered.
_backend: Any = None
_opened: dict[int, Any] = {}


def _has_device_file() -> bool:
    return bool(glob("/dev/nvidia[0-9]*")) and os.getenv("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def _failure_to_start(runtime: Any, error: RuntimeError) -> Obstacle:
    """Versions are 12040 for 12.4, and 0 where there is no driver."""
    status, driver = getattr(error, "status", None), runtime.driverGetVersion()
    if status == _INSUFFICIENT_DRIVER and driver:
        cure = ", or install gpuens's cuda12 extra in place of cuda13" * (driver // 1000 == 12)
        reason = (
            f"the NVIDIA driver supports CUDA {driver // 1000}.{driver % 1000 // 10}, which is "
            f"older than CuPy's. Update the driver{cure}"
        )
    else:
        reason = f"CUDA does not start ({error}). Check the NVIDIA driver with nvidia-smi"
    return Obstacle(reason, has_card=bool(driver) and status != _NO_DEVICE)


def _probe() -> Any:
    try:
        from . import device as cuda
    except ImportError as error:
        reason = f"CuPy cannot be imported ({error}). Install gpuens's cuda12 or cuda13 extra"
        return Obstacle(reason, _has_device_file())
    try:
        cuda.current_index()
    except RuntimeError as error:
        return _failure_to_start(cuda.cupy.cuda.runtime, error)
    return cuda


def _probed() -> Any:
    global _backend
    if _backend is None:
        _backend = _probe()
    return _backend


def cuda_backend() -> Any:
    backend = _probed()
    if isinstance(backend, Obstacle):
        raise RuntimeError(f"An array on a GPU cannot be read: {backend.reason}.")
    return backend


def open_gpu(index: int | None) -> Device | Obstacle:
    """The current GPU if `index` is None."""
    backend = _probed()
    if isinstance(backend, Obstacle):
        return backend
    index = backend.current_index() if index is None else index
    if index not in _opened:
        try:
            _opened.setdefault(index, backend.Cuda(index))
        except (RuntimeError, OSError) as error:
            _opened[index] = Obstacle(str(error), has_card=True)
    return _opened[index]


def _devices() -> list[Any]:
    return [each for each in list(_opened.values()) if isinstance(each, Device)]


def is_cuda_running() -> bool:
    """Whether gpuens has run a job on a GPU, or the program has made arrays with CuPy."""
    if any(each.has_run for each in _devices()):
        return True
    if sys.modules.get("cupy") is None:
        return False
    from .memory import has_pool_started

    # Probing starts CUDA, which would then be lost to every forked child.
    if not has_pool_started() or isinstance(backend := _probed(), Obstacle):
        return False
    return backend.has_arrays()


def release_memory() -> None:
    """For a call whose arrays on a GPU outlive its last `Device.run`."""
    for device in _devices() if _opened else ():
        device.release_memory()


def forget_gpus() -> None:
    global _backend
    _backend = None
    _opened.clear()


def _leave_cuda_to_the_parent() -> None:
    """A forked child may make no CUDA call, and freeing a module, stream or array would be one."""
    global _backend
    if _backend is None or isinstance(_backend, Obstacle):
        return
    copies = [[*each.memory.resident.values()] for each in _devices() if each.has_run]
    inherited = _devices(), copies, _backend.current_pool()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))  # outlasts even the child's exit
    _opened.clear()
    _backend = Obstacle(
        "CUDA had started before this process was forked. Start workers with 'spawn' or "
        "'forkserver'",
        has_card=True,
    )


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_cuda_to_the_parent)
