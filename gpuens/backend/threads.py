"""The CPU's thread pool.

Numba's own `prange` will not do: OpenMP kills a forked child, and its work queue aborts when two
threads call at once.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only on demand, so the bound costs nothing.
    return ThreadPoolExecutor(1024, thread_name_prefix="gpuens")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def share(items: Sequence[Item], work: Callable[[Iterator[Item]], None], n_threads: int) -> None:
    """Run `work(queue)` on `n_threads` threads, the caller's among them.

    An exception on any thread, Ctrl-C included, empties the queue for all.
    """
    remaining = iter(items)
    failed = threading.Event()

    def queue() -> Iterator[Item]:
        for item in remaining:
            if failed.is_set():
                return
            yield item

    def run() -> None:
        try:
            work(queue())
        except BaseException:
            failed.set()
            raise

    helpers = []
    try:
        helpers += [_pool().submit(run) for _ in range(n_threads - 1)]
        work(queue())
    except BaseException:
        failed.set()
        raise
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        _outlast(started)
    for helper in started:
        helper.result()


def _outlast(helpers: list) -> None:
    """Helpers hold bare addresses of the caller's arrays, so not even Ctrl-C may leave early."""
    try:
        wait(helpers)
    except KeyboardInterrupt:
        _outlast(helpers)
        raise
