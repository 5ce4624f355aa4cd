import gc
import sys
from dataclasses import replace

import pytest

from gpuens.backend import get_device
from gpuens.backend.cuda import probe

from ...emulator import SMALL_TUNING

#: A simulator of the card puts itself in the process before anything else runs.
SIMULATOR = sys.modules.get("ptx_device")
if SIMULATOR:
    SIMULATOR.card.n_devices = 2


@pytest.fixture
def cupy(request, monkeypatch):
    """Tuned so that small tables reach every path, and cross the bus in many pieces."""
    if "cuda" not in (request.config.getoption("device") or []):
        pytest.skip("needs the real CuPy: run with --device=cuda")
    import cupy

    from gpuens.backend.cuda import device as cuda
    from gpuens.backend.cuda import transfers as cuda_transfers

    small = replace(cuda.Cuda.tuning, **SMALL_TUNING, enough_tasks=2)
    monkeypatch.setattr(cuda.Cuda, "tuning", small)
    monkeypatch.setattr(cuda_transfers, "BUFFER_BYTES", 4096)
    monkeypatch.setattr(cuda_transfers, "_MIN_THREAD_BYTES", 2048)
    for module in (cuda, cuda_transfers):
        monkeypatch.setattr(module, "DIRECT_BYTES", 512)
    vars(get_device("cuda")).pop("_transfers", None)
    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    yield cupy
    cupy.get_default_memory_pool().set_limit(0)
    for device in probe._devices():
        vars(device).pop("_transfers", None)


@pytest.fixture
def simulator(cupy):
    if not SIMULATOR:
        pytest.skip("only a simulated card keeps a log of its calls")
    SIMULATOR.log.clear()
    return SIMULATOR
