"""One worker's part in a fit."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._engine.collective import Shard
from .._estimators.gradient_boosting.base import GradientBoosting
from .._estimators.progress import LISTENER
from ..backend.foreign import on_host
from . import _partitions, _transport


def take_part(estimator: Any, plan: Any, *partitions: list[Any]) -> Any:
    """On a worker: the fitted estimator. A forest has only its share of trees."""
    from distributed import get_worker, secede

    worker = get_worker()
    comm = _transport.WorkerCommunicator(worker, *plan)
    secede()  # or two fits could each hold a thread that the other waits for
    return comm.box.run_once(lambda: _fit(estimator, comm, worker.state.nthreads, partitions))


def _fit(
    estimator: Any, comm: _transport.WorkerCommunicator, n_threads: int, partitions: Any
) -> Any:
    estimator = clone(estimator)
    if estimator.n_jobs is None:
        estimator.n_jobs = n_threads
    X, *targets = map(_partitions.joined, partitions)
    boosts = isinstance(estimator, GradientBoosting)
    if comm.size > 1:
        X = Shard(X, comm)
        if not boosts:  # any tree may draw any row
            targets = [_whole(comm, each) for each in targets]
    listening = LISTENER.set(comm.box.advance)
    try:
        estimator.fit(X, *targets)
    finally:
        LISTENER.reset(listening)
    return None if boosts and comm.rank > 0 else estimator


def _whole(comm: _transport.WorkerCommunicator, column: Any) -> np.ndarray:
    if hasattr(column, "iloc") and np.any(column.isna()):
        raise ValueError("Input y or sample_weight contains NaN or other missing values.")
    return comm.join(np.asarray(on_host(column)))
