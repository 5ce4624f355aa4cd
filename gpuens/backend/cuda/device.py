"""An NVIDIA GPU as a device: CuPy arrays, and one block of lanes per task."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np

from ..code_cache import cached_code
from ..device import Device, Launch, Tuning
from ..kernel import Variant
from . import nvrtc
from .memory import Memory, current_pool
from .source import cuda_source
from .transfers import DIRECT_BYTES, Transfers, mark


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
        launch_steps=10**10,
        lone_sort_rows=16384,
        download_parts=4,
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
        nvrtc.require_target(self.capability)
        self._functions: dict[Variant, Any] = {}
        #: Whether it has run a job, and so has paid for starting CUDA.
        self.has_run = False
        self.memory = Memory()

    @property
    def _transfers(self) -> Transfers:
        """Made on first use. Unlike `cached_property`, this gives racing threads the same one."""
        return vars(self).get("_transfers") or vars(self).setdefault("_transfers", Transfers())

    def run[Item](self, function: Callable[..., Item], *arguments: Any) -> Item:
        with cupy.cuda.Device(self.index), self.memory.job():
            self.has_run = True
            try:
                return function(self, *arguments)
            except (MemoryError, KeyboardInterrupt) as error:
                # A notebook keeps the last traceback, whose frames hold the job's arrays.
                traceback.clear_frames(error.__traceback__)
                raise
            finally:
                self.memory.release()

    def release_memory(self) -> None:
        if self.has_run:
            with cupy.cuda.Device(self.index):
                self.memory.release()

    def can_hold(self, owner: object, n_bytes: int) -> bool:
        return owner in self.memory.resident or n_bytes <= self.memory.share()

    def resident(self, owner: object, arrays: Sequence[np.ndarray]) -> list[Any]:
        copies = self.memory.resident.get(owner)
        if copies is None:
            # The pool keeps streams apart. Cut from a workspace, a copy would hold all of it back.
            with self._transfers.stream:
                copies = [cupy.empty(each.shape, each.dtype) for each in arrays]
            for copy, array in zip(copies, arrays, strict=True):
                self._transfers.upload(copy, array)
            self.wait()  # another thread's stream may read them
            self.memory.resident[owner] = copies
        return copies

    def describe(self) -> str:
        model = cupy.cuda.runtime.getDeviceProperties(self.index)["name"].decode()
        return f"{self.name} ({model})"

    def to_device(self, array: Any, dtype: Any = None) -> Any:
        """It also takes a CuPy array on any GPU, and then may return the array itself."""
        if isinstance(array, cupy.ndarray):
            return cupy.ascontiguousarray(self._from_any_gpu(array), dtype)
        copy = cupy.empty(array.shape, dtype or array.dtype.newbyteorder("="))
        self._transfers.upload(copy, array)
        return copy

    def _from_any_gpu(self, array: Any) -> Any:
        """Only contiguous memory can cross between GPUs, whose streams ignore each other."""
        if array.device.id == self.index:
            return array
        with array.device:
            packed = cupy.ascontiguousarray(array)
            self.wait()
        copy = cupy.asarray(packed)
        self.wait()  # before the other GPU can reuse the memory
        del packed
        with array.device:
            self.memory.release()
        return copy

    def to_device_in_parts(self, array: np.ndarray, dtype: Any, n_rows: int) -> Iterator[Any]:
        copy = cupy.empty(array.shape, dtype)
        allocated = mark()
        for first in range(0, len(array), n_rows):
            rows = slice(first, first + n_rows)
            self._transfers.upload(copy[rows], array[rows], allocated)
            yield copy[rows]

    def to_host(self, array: Any) -> np.ndarray:
        if array.nbytes <= DIRECT_BYTES:
            return array.get()
        array, copy = cupy.ascontiguousarray(array), np.empty(array.shape, array.dtype)
        self.downloader()(copy, array)
        return copy

    def downloader(self) -> Callable[[np.ndarray, Any], None]:
        return partial(self._transfers.download, after=mark())

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def batch_bytes(self) -> int:
        return min(self.tuning.batch_bytes, self.memory.share())

    def _holds(self, array: Any) -> bool:
        return isinstance(array, cupy.ndarray) and (
            array.size == 0 or array.device.id == self.index
        )

    def _address(self, array: Any) -> int:
        return array.data.ptr

    def replay(self, launches: Sequence[Launch], times: int = 1) -> None:
        calls = [self._call_of(each) for each in launches if each.n_tasks > 0]
        for _ in range(times):
            for call in calls:
                call()

    def _run(self, launch: Launch) -> None:
        self._call_of(launch)()

    def _call_of(self, launch: Launch) -> Callable[[], None]:
        """An array may be freed while its kernel runs: CuPy reuses memory in stream order."""
        variant, lanes = launch.variant, launch.variant.kernel.lanes
        if variant not in self._functions:
            module = cupy.cuda.Module()
            module.load(machine_code(variant, lanes, self.capability))
            self._functions.setdefault(variant, module.get_function(variant.kernel.name))
        # As bare bytes, since CuPy would inspect every field of a structure at every launch.
        arguments = launch.packed.view(f"V{launch.packed.nbytes}")
        return partial(self._functions[variant], (launch.n_tasks,), (lanes,), (arguments,))


def adopt(array: Any) -> Any:
    if isinstance(array, cupy.ndarray):
        return array
    return cupy.from_dlpack(array) if hasattr(array, "__dlpack__") else cupy.asarray(array)


def has_arrays() -> bool:
    """Whether the program has made any with CuPy on the current GPU."""
    return current_pool().total_bytes() > 0


def current_index() -> int:
    return cupy.cuda.runtime.getDevice()


def machine_code(variant: Variant, lanes: int, capability: int) -> bytes:
    target = lanes, capability, nvrtc.version(), cupy.__version__
    return cached_code(
        variant, target, lambda: nvrtc.compile_source(cuda_source(variant, lanes), capability).image
    )
