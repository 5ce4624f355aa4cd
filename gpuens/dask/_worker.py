"""One worker's part in a fit."""

from typing import Any

import numpy as np
from sklearn.base import clone

from .._engine.collective import Shard
from .._estimators.gradient_boosting.base import GradientBoosting
from .._estimators.progress import LISTENER
from ..backend.foreign import on_host
from . import _partitions, _transport


def take_part(estimator: Any, crew_plan: Any, *partitions: list[Any]) -> Any:
    """On a worker: the fitted estimator. A forest has only its share of trees."""
    from distributed import get_worker, secede

    worker = get_worker()
    crew = _transport.WorkerCrew(worker, *crew_plan)
    secede()  # or two fits could each hold a thread that the other waits for
    return crew.box.run_once(lambda: _fit(estimator, crew, worker.state.nthreads, partitions))


def _fit(estimator: Any, crew: _transport.WorkerCrew, n_threads: int, partitions: Any) -> Any:
    estimator = clone(estimator)
    if estimator.n_jobs is None:
        estimator.n_jobs = n_threads
    X, *targets = map(_partitions.joined, partitions)
    boosts = isinstance(estimator, GradientBoosting)
    if crew.size > 1:
        X = Shard(X, crew)
        if not boosts:  # any tree may draw any row
            targets = [_whole(crew, each) for each in targets]
    listening = LISTENER.set(crew.box.advance)
    try:
        estimator.fit(X, *targets)
    finally:
        LISTENER.reset(listening)
    return None if boosts and crew.rank > 0 else estimator


def _whole(crew: _transport.WorkerCrew, column: Any) -> np.ndarray:
    if hasattr(column, "iloc") and np.any(column.isna()):
        raise ValueError("Input y or sample_weight contains NaN or other missing values.")
    return crew.join(np.asarray(on_host(column)))
