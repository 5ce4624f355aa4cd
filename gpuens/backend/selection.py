"""From the `device` and `n_jobs` parameters to a device."""

import math
import re
import warnings
from typing import Any, NamedTuple

from .cpu.device import Cpu
from .cuda import probe
from .device import Device
from .foreign import adopt, is_on_gpu

#: What `"auto"` allows a GPU for starting CUDA, for any job, for a launch and for a byte copied.
#: They are cautious thresholds, not measurements.
_START_SECONDS, _JOB_SECONDS, _LAUNCH_SECONDS, _BYTE_SECONDS = 2.0, 5e-3, 2e-5, 2e-10

_NAME = re.compile(r"auto|cpu|cuda(?::([0-9]+))?")

#: What a running GPU would have saved on the jobs that were too small to start it.
_forgone_seconds = 0.0


class Work(NamedTuple):
    """The size of a job: its time on one CPU core, and what a GPU would launch and copy."""

    core_seconds: float
    n_launches: float = 0
    n_bytes: float = 0


NO_WORK, ENDLESS_WORK = Work(0), Work(math.inf)


def _repays_a_gpu(work: Work, cpu: Cpu) -> bool:
    """Many middling jobs, as in a search, start CUDA once together they would have paid for it."""
    global _forgone_seconds
    allowed = _JOB_SECONDS + work.n_launches * _LAUNCH_SECONDS + work.n_bytes * _BYTE_SECONDS
    if work.core_seconds < allowed or (saved := work.core_seconds / cpu.n_workers - allowed) < 0:
        return False
    if _forgone_seconds + saved >= _START_SECONDS or probe.is_cuda_running():
        return True
    _forgone_seconds += saved
    return False


def get_device(
    name: str = "auto",
    n_jobs: int | None = None,
    work: Work = ENDLESS_WORK,
    X: Any = None,
    strict: bool = True,
) -> Device:
    """Choose the CPU or a GPU for a job.

    Parameters
    ----------
    name : str, default="auto"
        "cpu", "cuda" for the current GPU, "cuda:N", or "auto" for a usable GPU if the job is large
        enough to gain from it.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    work : Work, default=ENDLESS_WORK
        The job's estimated size, by which "auto" decides. By default any GPU is worth using.
    X : array-like or None, default=None
        The job's data. If it lies on a GPU, "auto" and "cuda" choose that one.
    strict : bool, default=True
        Whether a requested GPU that is unusable raises an error, or gives a warning and the CPU.

    Returns
    -------
    Device
        The device, whose `run` calls a function that launches kernels on it.

    Raises
    ------
    ValueError
        If `name` has none of these forms.
    RuntimeError
        If `strict` is true and the requested GPU is unusable.

    Examples
    --------
    >>> from gpuens.backend import get_device
    >>> get_device("cpu", n_jobs=1).name
    'cpu'
    """
    match = _NAME.fullmatch(name)
    if not match:
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {name!r}.")
    if name in ("auto", "cuda") and is_on_gpu(X):
        return get_device(f"cuda:{adopt(X).device.id}", n_jobs, strict=strict)
    cpu = Cpu(n_jobs)
    if name == "cpu" or (name == "auto" and not _repays_a_gpu(work, cpu)):
        return cpu
    gpu = probe.open_gpu(None if match[1] is None else int(match[1]))
    if isinstance(gpu, Device):
        return gpu
    if name != "auto":
        problem = f"device={name!r} cannot be used: {gpu.reason}."
        if strict:
            raise RuntimeError(problem)
        warnings.warn(f"Using the CPU, since {problem}", stacklevel=2)
    elif gpu.has_card and not gpu.was_reported:
        gpu.was_reported = True
        warnings.warn(
            f"Using the CPU, though this machine has a GPU: {gpu.reason}. "
            "To choose the CPU without this warning, pass device='cpu'.",
            stacklevel=2,
        )
    return cpu
