"""Moves large arrays between the host and a GPU, through a pair of pinned buffers.

The host fills or empties one buffer while the other crosses the bus, on a stream that runs beside
the kernels. CuPy's own upload pins a copy of the whole array, and keeps it.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..cpu import threads
from ..cpu.device import Cpu

BUFFER_BYTES = 8 << 20
#: The driver copies this much from pageable memory without waiting for the GPU.
DIRECT_BYTES = 64 << 10
#: One core copies memory more slowly than the bus does.
_MAX_THREADS = 4
_MIN_THREAD_BYTES = 1 << 20


class _Buffer(NamedTuple):
    memory: np.ndarray
    #: Follows the last copy that uses the memory.
    is_idle: Any

    def like(self, array: Any) -> np.ndarray:
        self.is_idle.synchronize()
        return self.memory[: array.nbytes].view(array.dtype).reshape(array.shape)


def mark() -> Any:
    """An event that follows all that has been launched on the current stream."""
    event = cupy.cuda.Event(disable_timing=True)
    cupy.cuda.get_current_stream().record(event)
    return event


def _pieces(on_gpu: Any, on_host: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """Matching views, each of which fits a buffer."""
    n_rows = BUFFER_BYTES // (on_gpu.nbytes // len(on_gpu))
    for first in range(0, len(on_gpu), max(n_rows, 1)):
        if n_rows:
            yield on_gpu[first : first + n_rows], on_host[first : first + n_rows]
        else:
            yield from _pieces(on_gpu[first], on_host[first])


class Transfers:
    """Make and use it with its GPU current. Arrays on the GPU must be C-contiguous."""

    def __init__(self) -> None:
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self._using_buffers = threading.Lock()
        self._n_threads = min(Cpu(None).n_workers, _MAX_THREADS)

    @cached_property
    def _buffers(self) -> list[_Buffer]:
        memories = (cupy.cuda.alloc_pinned_memory(BUFFER_BYTES) for _ in range(2))
        return [
            _Buffer(np.frombuffer(x, np.uint8, BUFFER_BYTES), cupy.cuda.Event(disable_timing=True))
            for x in memories
        ]

    def _next_buffer(self) -> _Buffer:
        self._buffers.reverse()
        return self._buffers[0]

    @contextmanager
    def _copying(self, after: Any) -> Iterator[None]:
        with self._using_buffers:
            self.stream.wait_event(after)
            try:
                yield
            except BaseException:
                self.stream.synchronize()  # the caller's arrays are about to be freed
                raise

    def upload(self, target: Any, source: np.ndarray, after: Any = None) -> None:
        """Convert `source`, of any layout, into `target`. Later launches wait for it.

        The copy overlaps whatever was launched since the mark `after`.
        """
        if target.nbytes <= DIRECT_BYTES:
            target.set(np.asarray(source, target.dtype, order="C"))
            return
        with self._copying(after or mark()):
            for on_gpu, on_host in _pieces(target, source):
                buffer = self._next_buffer()
                staged = buffer.like(on_gpu)
                self._copy_on_host(staged, on_host)
                on_gpu.set(staged, self.stream)
                self.stream.record(buffer.is_idle)
            cupy.cuda.get_current_stream().wait_event(buffer.is_idle)

    def download(self, target: np.ndarray, source: Any, after: Any) -> None:
        """Wait for what was launched before the mark `after`, and for nothing later."""
        if source.nbytes <= DIRECT_BYTES:
            self.stream.wait_event(after)
            source.get(self.stream, out=target)
            return
        after.synchronize()  # outside the lock, which other threads may want meanwhile
        with self._copying(after):
            arriving: list[tuple[np.ndarray, _Buffer]] = []
            for on_gpu, on_host in _pieces(source, target):
                buffer = self._next_buffer()
                on_gpu.get(self.stream, out=buffer.like(on_gpu), blocking=False)
                self.stream.record(buffer.is_idle)
                self._deliver(arriving)
                arriving = [(on_host, buffer)]
            self._deliver(arriving)

    def _deliver(self, arriving: list[tuple[np.ndarray, _Buffer]]) -> None:
        for on_host, buffer in arriving:
            self._copy_on_host(on_host, buffer.like(on_host))

    def _copy_on_host(self, target: np.ndarray, source: np.ndarray) -> None:
        n_threads = max(min(self._n_threads, target.nbytes // _MIN_THREAD_BYTES), 1)
        step = -(-len(target) // n_threads)

        def copy(starts: Iterator[int]) -> None:
            for start in starts:
                target[start : start + step] = source[start : start + step]

        threads.share(range(0, len(target), step), copy, n_threads)
