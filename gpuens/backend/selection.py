"""From the `device` and `n_jobs` parameters to a device."""

import os
import re
import warnings
from functools import cache
from typing import Any

from .cpu import Cpu
from .device import Device
from .foreign import adopt, is_on_gpu

#: Below this many rows times trees, `"auto"` stays on the CPU. Not yet measured on a GPU.
SMALL_WORK = 100_000

_NAME = re.compile(r"auto|cpu|cuda(?::([0-9]+))?")


@cache
def _cuda_module() -> Any:
    """The CUDA backend, or why there is none. A failed probe is slow, so it is remembered."""
    try:
        from . import cuda

        cuda.current_index()
    except ImportError as error:
        return f"CuPy cannot be imported ({error}); install gpuens's cuda12 or cuda13 extra"
    except RuntimeError as error:
        return f"CUDA does not start ({error})"
    return cuda


def cuda_backend() -> Any:
    module = _cuda_module()
    if isinstance(module, str):
        raise RuntimeError(f"An array on a GPU cannot be read: {module}.")
    return module


@cache
def _open(index: int) -> Device | str:
    try:
        return _cuda_module().Cuda(index)
    except (RuntimeError, OSError) as error:
        return str(error)


def forget_gpus() -> None:
    _cuda_module.cache_clear()
    _open.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_gpus)


def _gpu(index: str | None) -> Device | str:
    module = _cuda_module()
    if isinstance(module, str):
        return module
    return _open(module.current_index() if index is None else int(index))


def get_device(
    name: str = "auto",
    n_jobs: int | None = None,
    work: float = SMALL_WORK,
    X: Any = None,
    strict: bool = True,
) -> Device:
    """The device for a job of `work` rows times trees. An X on a GPU draws the job there.

    A GPU that is named but unusable is an error if `strict`; else a warning, and the CPU serves.
    """
    match = _NAME.fullmatch(name)
    if not match:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if name in ("auto", "cuda") and is_on_gpu(X):
        return get_device(f"cuda:{adopt(X).device.id}", n_jobs, strict=strict)
    if name == "cpu" or (name == "auto" and work < SMALL_WORK):
        return Cpu(n_jobs)
    gpu = _gpu(match[1])
    if isinstance(gpu, Device):
        return gpu
    if name != "auto":
        if strict:
            raise RuntimeError(f"device={name!r} cannot be used: {gpu}.")
        warnings.warn(f"Using the CPU, since device={name!r} cannot be used: {gpu}.", stacklevel=2)
    return Cpu(n_jobs)
