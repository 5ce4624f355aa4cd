"""Waits for the workers, and notices when one is lost."""

import asyncio
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from .._estimators.gradient_boosting.base import GradientBoosting
from .._estimators.progress import progress
from . import _partitions, _transport

#: How soon the loss of a worker is noticed, and how often a progress bar moves.
_WATCH_SECONDS = 0.25


def _gather(client: Any, futures: Any, watch: Callable[[set[str]], None]) -> Any:
    """`watch` is told who is alive. Dask itself would wait for ever for a worker that is gone."""

    async def gather() -> Any:
        return await client.gather(futures, asynchronous=True)

    results, is_over = asyncio.run_coroutine_threadsafe(gather(), client.loop.asyncio_loop), False
    while not is_over:
        is_over = bool(wait([results], _WATCH_SECONDS).done)
        watch(set(client.nthreads()))
    return results.result()


def load(client: Any, parts: dict[str, list[Any]]) -> dict[str, list[_partitions.Description]]:
    """Dask makes a lost partition again, and an adaptive cluster may start with no workers."""
    seen: set[str] = set()

    def watch(alive: set[str]) -> None:
        if seen and not alive:
            raise RuntimeError("Every worker was lost while the data was loading.")
        seen.update(alive)

    described = {name: client.map(_partitions.describe, each) for name, each in parts.items()}
    return _gather(client, described, watch)


def see_through(estimator: Any, client: Any, token: str, futures: dict[str, Any]) -> list[Any]:
    """Each worker's result."""
    boosts, n_shown = isinstance(estimator, GradientBoosting), 0

    def watch(alive: set[str]) -> None:
        nonlocal n_shown
        if lost := futures.keys() - alive:
            raise RuntimeError(f"The worker {min(lost)} was lost during the fit.")
        if estimator.verbose:
            # A worker that does not answer is reported as lost at the next look.
            answers = client.run(
                _transport.count_done, token, workers=list(futures), on_error="ignore"
            )
            counts = [0, *answers.values()]
            n_done = max(counts) if boosts else sum(counts)
            n_done = min(max(n_done, n_shown), estimator.n_estimators)
            advance(n_done - n_shown)
            n_shown = n_done

    with progress(estimator, estimator.n_estimators, "round" if boosts else "tree") as advance:
        return _gather(client, list(futures.values()), watch)
