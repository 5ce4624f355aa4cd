"""The CPU's thread pool.

Numba's own `prange` will not do: OpenMP kills a forked child, and its work queue aborts when two
threads call at once.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start only on demand, so the bound costs nothing.
    return ThreadPoolExecutor(1024, thread_name_prefix="gpuens")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class _Abandoned(Exception):
    """Another thread of the same job has failed, and its exception is the one to report."""


#: The jobs that this thread works for, outermost first. Each is set when it fails.
_failures: ContextVar[tuple[threading.Event, ...]] = ContextVar("failures", default=())


def stop_if_abandoned() -> None:
    for failed in _failures.get():
        if failed.is_set():
            raise _Abandoned


def share[Item](
    items: Sequence[Item], work: Callable[[Iterator[Item]], None], n_threads: int
) -> None:
    """Run `work(queue)` on `n_threads` threads, the caller's among them.

    An exception on any thread, Ctrl-C included, stops the others at their next item or launch.
    """
    remaining, failed, errors = iter(items), threading.Event(), []
    failures = *_failures.get(), failed

    def queue() -> Iterator[Item]:
        for item in remaining:
            stop_if_abandoned()
            yield item

    def run() -> None:
        token = _failures.set(failures)
        try:
            work(queue())
        except BaseException as error:
            errors.append(error)
            failed.set()
        finally:
            _failures.reset(token)

    helpers = []
    try:
        for _ in range(n_threads - 1):
            helpers.append(_pool().submit(run))
        run()
        wait([helper for helper in helpers if not helper.cancel()])
    except BaseException:
        failed.set()
        _outlast([helper for helper in helpers if not helper.cancel()])
        raise
    if errors:
        try:
            raise next((each for each in errors if not isinstance(each, _Abandoned)), errors[0])
        finally:
            errors.clear()  # else a cycle through the traceback would keep the job's memory


def _outlast(helpers: list) -> None:
    """Helpers hold bare addresses of the caller's arrays, so not even Ctrl-C may leave early."""
    try:
        wait(helpers)
    except KeyboardInterrupt:
        _outlast(helpers)
        raise
