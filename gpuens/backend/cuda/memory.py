"""A GPU's memory, which comes from the allocator that the user has given CuPy."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import cupy

from ..sharing import forget_shared

#: The share of the card that may stay cached between calls, which spares small ones the driver.
_RESERVE = 0.01


class _RetryingAllocator:
    def __init__(self, make_room: Callable[[], None]) -> None:
        self.users_own, self._make_room = _users_allocator(), make_room

    def __call__(self, n_bytes: int) -> Any:
        try:
            return self.users_own(n_bytes)
        except MemoryError:
            self._make_room()
        return self.users_own(n_bytes)


def _users_allocator() -> Any:
    allocator = cupy.cuda.get_allocator()
    return allocator.users_own if isinstance(allocator, _RetryingAllocator) else allocator


def current_pool() -> Any:
    """With another library's allocator this is CuPy's default pool, which then stays empty."""
    pool = getattr(_users_allocator(), "__self__", None)
    return pool if isinstance(pool, cupy.cuda.MemoryPool) else cupy.get_default_memory_pool()


class Memory:
    """Make and use it with its GPU current."""

    def __init__(self) -> None:
        #: Copies of models, which can be made again.
        self.resident: WeakKeyDictionary[object, list[Any]] = WeakKeyDictionary()
        self._reserve = _RESERVE * cupy.cuda.runtime.memGetInfo()[1]

    def retrying(self) -> Any:
        """A context in which a failed allocation drops what can be made again, and is repeated."""
        return cupy.cuda.using_allocator(_RetryingAllocator(self._make_room))

    def _make_room(self) -> None:
        self.resident.clear()
        forget_shared()

    def available(self) -> int:
        """The bytes that the driver and the pool's limit both allow."""
        pool = current_pool()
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
