"""The CPU as a device: NumPy arrays, and teams of one lane spread over threads."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from ctypes import c_size_t
from functools import cache, cached_property
from typing import Any

import numpy as np
from joblib import cpu_count

from ..._sklearn_compat import effective_n_threads
from ..device import Device, Launch, Tuning
from ..kernel import Variant
from . import threads
from .replay import TAKE_PART, Replay, fresh_state, has_finished

_SLICES_PER_THREAD = 32
_SLICE_SECONDS = 0.02
_LINE_BYTES = 64


@cache
def _compiled(variant: Variant) -> Any:
    from .loader import load  # importing LLVM takes a while

    return load(variant)


def _address_of(array: np.ndarray) -> int:
    """`array.ctypes.data` in a tenth of the time. NumPy's ABI puts it first in the object."""
    return c_size_t.from_address(id(array) + object.__basicsize__).value


class Cpu(Device):
    """The CPU, with `n_jobs` threads. None means as many as OpenMP would use."""

    name = "cpu"
    xp = np
    solo = True
    tuning = Tuning(
        subtree_rows=2**31,
        teams_per_node=8,
        rows_per_task=8192,
        block_rows=262144,
        histogram_teams=1,
        enough_tasks=8,
        predicted_rows_per_task=4096,
        batch_bytes=8 << 20,
        launch_steps=4 * 10**9,
        lone_sort_rows=2**31,
        download_parts=1,
    )

    def __init__(self, n_jobs: int | None = 1) -> None:
        self._n_jobs = n_jobs

    @cached_property
    def n_workers(self) -> int:  # type: ignore[override]
        """The number of threads. It is lazy: counting cores outlasts a small prediction."""
        if self._n_jobs is None:
            return effective_n_threads(only_physical_cores=False)
        n_jobs = int(self._n_jobs)
        return n_jobs if n_jobs > 0 else max(cpu_count() + 1 + n_jobs, 1)

    def describe(self) -> str:
        return f"cpu ({self.n_workers} thread{'s' * (self.n_workers > 1)})"

    def to_host(self, array: Any) -> np.ndarray:
        return array

    def aligned_zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        room = np.zeros(n_bytes + _LINE_BYTES, np.uint8)
        first = -_address_of(room) % _LINE_BYTES
        return room[first : first + n_bytes].view(dtype).reshape(shape)

    def share[Item](
        self, items: Sequence[Item], work: Callable[[Device, Iterator[Item]], None]
    ) -> None:
        """Run `work` on threads. Those left over by a short queue serve the workers' launches."""
        n_threads = min(self.n_workers, len(items))
        if n_threads <= 1:
            work(self, iter(items))
        else:
            worker = Cpu(self.n_workers // n_threads)
            threads.share(items, lambda queue: work(worker, queue), n_threads)

    def _holds(self, array: Any) -> bool:
        return isinstance(array, np.ndarray) and array.flags.aligned

    def _address(self, array: Any) -> int:
        return _address_of(array)

    def replay(self, launches: Sequence[Launch], times: int = 1) -> None:
        """Run the launches with no return to Python, so that each costs about a microsecond."""
        rows = [
            (_compiled(each.variant).address, each.n_tasks, _address_of(each.packed))
            for each in launches
        ]
        n_threads = min(self.n_workers, max(each.n_tasks for each in launches))
        steps, state = np.array(rows, np.int64), fresh_state(n_threads)

        def work(numbers: Iterator[int]) -> None:
            for thread in numbers:
                job = Replay(steps, state, len(rows), times, n_threads, thread)
                take_part = self.prepare(TAKE_PART, 1, job)
                self._run(take_part)
                while not has_finished(job):
                    time.sleep(0)  # the thread that all wait for may need this core
                    self._run(take_part)

        threads.share(range(n_threads), work, n_threads)

    def _run(self, launch: Launch) -> None:
        run, n_tasks = _compiled(launch.variant).run, launch.n_tasks
        address = _address_of(launch.packed)
        if n_tasks == 1 or self.n_workers == 1:
            _run_alone(run, n_tasks, address)
            return
        step = -(-n_tasks // (self.n_workers * _SLICES_PER_THREAD))

        def work(starts: Iterable[int]) -> None:
            for start in starts:
                run(start, min(start + step, n_tasks), address)

        threads.share(range(0, n_tasks, step), work, min(self.n_workers, n_tasks))


def _run_alone(run: Callable[..., None], n_tasks: int, address: int) -> None:
    """Run all tasks on this thread.

    They go in slices that keep Ctrl-C prompt, but in few, since each waits for Python's lock.
    """
    first, size = 0, -(-n_tasks // _SLICES_PER_THREAD)
    while first < n_tasks:
        threads.stop_if_abandoned()
        start = time.perf_counter()
        run(first, min(first + size, n_tasks), address)
        growth = _SLICE_SECONDS / max(time.perf_counter() - start, 1e-9)
        first, size = first + size, max(int(size * min(growth, _SLICES_PER_THREAD)), 1)
