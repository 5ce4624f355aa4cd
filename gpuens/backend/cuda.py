"""An NVIDIA GPU as a device: CuPy arrays, and one block of lanes per task."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import cupy
import numpy as np

from . import nvrtc
from .code_cache import cached_code
from .cuda_source import cuda_source
from .device import Device, Launch, Tuning
from .kernel import Variant


class Cuda(Device):
    solo = False
    tuning = Tuning(
        subtree_rows=2048,
        teams_per_node=8,
        rows_per_task=4096,
        block_rows=4096,
        histogram_teams=528,
        enough_tasks=4096,
        predicted_rows_per_task=128,
        batch_bytes=32 << 30,
    )

    def __init__(self, index: int) -> None:
        """Raises RuntimeError if this GPU cannot be used."""
        n_devices = cupy.cuda.runtime.getDeviceCount()
        if index >= n_devices:
            raise RuntimeError(f"there is no GPU {index}: CUDA sees {n_devices}")
        self.index = index
        self.name = f"cuda:{index}"
        self.xp = cupy
        self.capability = int(cupy.cuda.Device(index).compute_capability)
        if not nvrtc.can_target(self.capability):
            raise RuntimeError(f"NVRTC {nvrtc.version()} cannot compile for sm_{self.capability}")
        self._functions: dict[tuple[Variant, int], Any] = {}
        self._resident: WeakKeyDictionary[object, list[Any]] = WeakKeyDictionary()

    def run[Item](self, function: Callable[..., Item], *arguments: Any) -> Item:
        with cupy.cuda.Device(self.index):
            try:
                return function(self, *arguments)
            except cupy.cuda.memory.OutOfMemoryError:
                if not self._resident:
                    raise
            self._resident.clear()
            return function(self, *arguments)

    def resident(self, owner: object, arrays: Sequence[np.ndarray]) -> list[Any]:
        copies = self._resident.get(owner)
        if copies is None:
            copies = super().resident(owner, arrays)
            cupy.cuda.get_current_stream().synchronize()  # another thread's stream may read them
            self._resident[owner] = copies
        return copies

    def describe(self) -> str:
        model = cupy.cuda.runtime.getDeviceProperties(self.index)["name"].decode()
        return f"{self.name} ({model})"

    def to_host(self, array: Any) -> np.ndarray:
        return cupy.asnumpy(array)

    def batch_bytes(self) -> int:
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        return min(self.tuning.batch_bytes, free // 2)

    def _holds(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray) and (
            array.size == 0 or array.device.id == self.index
        )

    def _address(self, array: Any) -> int:
        return array.data.ptr

    def _run(self, launch: Launch) -> None:
        # An array may be freed while its kernel runs: CuPy reuses memory in stream order.
        variant, lanes = launch.variant, launch.variant.kernel.lanes
        if (variant, lanes) not in self._functions:
            module = cupy.cuda.Module()
            module.load(machine_code(variant, lanes, self.capability))
            self._functions[variant, lanes] = module.get_function(variant.kernel.name)
        self._functions[variant, lanes]((launch.n_tasks,), (lanes,), (launch.packed,))


def adopt(array: Any) -> Any:
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def current_index() -> int:
    return cupy.cuda.runtime.getDevice()


def machine_code(variant: Variant, lanes: int, capability: int) -> bytes:
    target = lanes, capability, nvrtc.version(), cupy.__version__
    return cached_code(
        variant, target, lambda: nvrtc.compile_source(cuda_source(variant, lanes), capability).image
    )
