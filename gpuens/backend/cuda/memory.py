"""A GPU's memory, which comes from the allocator that the user has given CuPy."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import cupy

from ..sharing import forget_upload, uploaded_bytes

#: The share of the card that may stay cached between calls, which spares small ones the driver.
_RESERVE = 0.01
#: How long an allocation waits for other threads' jobs. They may be waiting for this one.
_PATIENCE_SECONDS, _POLL_SECONDS = 5.0, 0.01


class _RetryingAllocator:
    def __init__(self, attempts: Callable[[], Iterator[None]]) -> None:
        self.users_own, self._attempts = _users_allocator(), attempts

    def __call__(self, n_bytes: int) -> Any:
        for _ in self._attempts():
            with suppress(MemoryError):
                return self.users_own(n_bytes)
        return self.users_own(n_bytes)


def _users_allocator() -> Any:
    allocator = cupy.cuda.get_allocator()
    return allocator.users_own if isinstance(allocator, _RetryingAllocator) else allocator


def current_pool() -> Any:
    """With another library's allocator this is CuPy's default pool, which then stays empty."""
    pool = getattr(_users_allocator(), "__self__", None)
    return pool if isinstance(pool, cupy.cuda.MemoryPool) else cupy.get_default_memory_pool()


def has_pool_started() -> bool:
    """Whether CuPy's pool has already started CUDA. Asking makes no call to CUDA.

    Each of a pool's methods would start it, to make a tuple of pools with one for each GPU. That
    tuple is private, but the garbage collector can see whether it exists.
    """
    return any(isinstance(each, tuple) for each in gc.get_referents(current_pool()))


class Memory:
    """Use it with its GPU current."""

    def __init__(self) -> None:
        #: Copies of models, which can be made again.
        self.resident: WeakKeyDictionary[object, list[Any]] = WeakKeyDictionary()
        #: The threads that are running a job, in the order in which they began.
        self._threads: list[int] = []

    @cached_property
    def _reserve(self) -> float:
        return _RESERVE * cupy.cuda.runtime.memGetInfo()[1]

    @contextmanager
    def job(self) -> Iterator[None]:
        """Inside, this thread has a share of the memory, and a failed allocation is repeated."""
        thread = threading.get_ident()
        if is_outermost := thread not in self._threads:
            self._threads.append(thread)
        try:
            with cupy.cuda.using_allocator(_RetryingAllocator(self._attempts)):
                yield
        finally:
            if is_outermost:
                self._threads.remove(thread)

    def _attempts(self) -> Iterator[None]:
        """Between attempts to allocate, drop what can be made again, and wait for other jobs."""
        yield
        self.resident.clear()
        forget_upload()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(self._threads) > 1 and time.monotonic() < deadline:
            yield
            time.sleep(_POLL_SECONDS)

    def share(self) -> int:
        """The bytes that this thread's job may take at once.

        Jobs that have allocated nothing yet all see the same memory. So they get 1/2, 1/6, 1/12
        and so on, which sum to less than one. A lock instead would deadlock jobs that cooperate.
        """
        thread = threading.get_ident()
        n_earlier = [*self._threads, thread].index(thread)
        return self.available() // ((n_earlier + 1) * (n_earlier + 2))

    def available(self) -> int:
        """The bytes that the driver and the pool's limit both allow."""
        pool = current_pool()
        if (n_shared := uploaded_bytes()) and _uncached(pool) + pool.free_bytes() < 4 * n_shared:
            forget_upload()  # else it would shrink the batches of a vote's later members
        if _uncached(pool) < sum(x.nbytes for each in self.resident.copy().values() for x in each):
            self.resident.clear()  # else idle models would shrink every batch
        if _uncached(pool) < 4 * pool.free_bytes():
            pool.free_all_blocks()
        # What is still cached lies in gaps between live arrays, so not all of it will serve.
        return max(_uncached(pool), pool.free_bytes() // 2)

    def release(self) -> None:
        """Give cached memory back to the driver, unless it is within the reserve."""
        pool = current_pool()
        if pool.free_bytes() > self._reserve:
            pool.free_all_blocks()


def _uncached(pool: Any) -> int:
    free, limit = cupy.cuda.runtime.memGetInfo()[0], pool.get_limit()
    return max(min(free, limit - pool.total_bytes()), 0) if limit else free
