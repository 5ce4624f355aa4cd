"""The CPU as a device: NumPy arrays, and teams of one lane spread over threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import threads
from .device import Device, Item, Tuning
from .kernel import Variant

_SLICES_PER_THREAD = 32

_compiled: dict[Variant, Callable[[int, int, int], None]] = {}


class Cpu(Device):
    name = "cpu"
    xp = np
    solo = True
    tuning = Tuning(
        subtree_rows=2**31,
        teams_per_node=8,
        rows_per_task=8192,
        predicted_rows_per_task=4096,
        batch_bytes=8 << 20,
    )

    def __init__(self, n_threads: int = 1) -> None:
        self.n_workers = n_threads

    def describe(self) -> str:
        return f"cpu ({self.n_workers} thread{'s' * (self.n_workers > 1)})"

    def to_host(self, array: Any) -> np.ndarray:
        return array

    def share(self, items: Sequence[Item], work: Callable[[Device, Iterator[Item]], None]) -> None:
        """Threads left over by a short queue go to the workers' own launches."""
        n_threads = min(self.n_workers, len(items))
        if n_threads <= 1:
            work(self, iter(items))
        else:
            worker = Cpu(self.n_workers // n_threads)
            threads.share(items, lambda queue: work(worker, queue), n_threads)

    def _holds(self, array: Any) -> bool:
        return isinstance(array, np.ndarray) and array.flags.aligned

    def _address(self, array: Any) -> int:
        return array.ctypes.data

    def _run(self, variant: Variant, n_tasks: int, arguments: np.ndarray) -> None:
        if variant not in _compiled:
            from .cpu_compiler import compile_variant  # importing Numba takes a while

            _compiled[variant] = compile_variant(variant)
        run, address = _compiled[variant], arguments.ctypes.data
        if self.n_workers == 1 or n_tasks == 1:
            run(0, n_tasks, address)
            return
        step = -(-n_tasks // (self.n_workers * _SLICES_PER_THREAD))

        def work(starts: Iterator[int]) -> None:
            for start in starts:
                run(start, min(start + step, n_tasks), address)

        threads.share(range(0, n_tasks, step), work, min(self.n_workers, n_tasks))
