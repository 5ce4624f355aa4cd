"""The CPU's thread pool.

Numba's own `prange` will not do: OpenMP kills a forked child, and its work queue aborts when two
threads call at once. `ThreadPoolExecutor` starts a thread whenever an idle one is slow to wake, and
refuses work once the main thread has ended.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar
from itertools import islice
from queue import SimpleQueue


class _Pool:
    """Has as many threads as were ever reserved at once."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[None], Callable[[], None]]] = SimpleQueue()
        self._counting = threading.Lock()
        self._n_threads = self._n_reserved = 0

    @contextmanager
    def reserved(self, n_threads: int) -> Iterator[int]:
        """Gives the number to be had, which is less if Python can start no more."""
        with self._counting:
            with suppress(RuntimeError):
                while self._n_threads < self._n_reserved + n_threads:
                    name, serve = f"gpuens_{self._n_threads}", (self._serve,)
                    threading.Thread(None, Context().run, name, serve, daemon=True).start()
                    self._n_threads += 1
            n_threads = min(n_threads, self._n_threads - self._n_reserved)
            self._n_reserved += n_threads
        try:
            yield n_threads
        finally:
            with self._counting:
                self._n_reserved -= n_threads

    def submit(self, future: Future[None], function: Callable[[], None]) -> None:
        self._calls.put((future, function))

    def _serve(self) -> None:
        while True:
            future, function = self._calls.get()
            is_wanted = future.set_running_or_notify_cancel()
            if is_wanted:
                function()
            del function  # it holds the job's arrays
            if is_wanted:
                future.set_result(None)


_pool = _Pool()


def _replace_pool() -> None:
    global _pool
    _pool = _Pool()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_pool)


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
    remaining, taking = iter(items), threading.Lock()
    failed, errors = threading.Event(), []
    failures = *_failures.get(), failed

    def queue() -> Iterator[Item]:
        while True:
            with taking:  # without the GIL, an iterator may give two threads the same item
                taken = list(islice(remaining, 1))
            if not taken:
                return
            stop_if_abandoned()
            yield taken[0]

    def run() -> None:
        token = _failures.set(failures)
        try:
            work(queue())
        except BaseException as error:
            errors.append(error)
            failed.set()
        finally:
            _failures.reset(token)

    with _pool.reserved(n_threads - 1) as n_helpers:
        helpers: list[Future[None]] = [Future() for _ in range(n_helpers)]
        try:
            for helper in helpers:
                _pool.submit(helper, run)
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


def _outlast(helpers: list[Future[None]]) -> None:
    """Helpers hold bare addresses of the caller's arrays, so not even Ctrl-C may leave early."""
    try:
        wait(helpers)
    except KeyboardInterrupt:
        _outlast(helpers)
        raise
