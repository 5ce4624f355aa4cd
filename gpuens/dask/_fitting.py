"""Runs an estimator's own `fit` on every worker at once."""

import copy
import uuid
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from .. import losses
from .._engine.tree.flat import concatenate
from .._estimators.bagging.base import Bagging, choose_bag
from .._estimators.bagging.trees import TreeBag
from .._estimators.base import set_model
from .._estimators.forest.base import ForestClassifier, ForestRegressor
from .._estimators.gradient_boosting.base import GradientBoosting, resolve_loss
from .._estimators.tree_params import check_row_count
from .._extras import import_extra
from .._model.predictors import TreeEnsemble
from .._sklearn_compat import validate_params
from . import _partitions, _transport
from ._watching import load, see_through
from ._worker import take_part

#: The others need quantiles, or are the user's own code, which would see only some rows.
_LOSSES = "Exponential Gamma LogLoss Poisson SquaredError Tweedie"


def fit[Estimator](
    estimator: Estimator, X: Any, y: Any, sample_weight: Any = None, client: Any = None
) -> Estimator:
    """Fit an estimator to partitioned data on a Dask cluster.

    The model is bit for bit the one that `estimator.fit` gives on one machine. It needs the extra
    `dask`.

    Parameters
    ----------
    estimator : estimator
        A forest, bagged trees, or a gradient boosting classifier or regressor, without
        `warm_start`. Boosting takes no `init` estimator, and no absolute, Huber, quantile or custom
        loss.
    X : dask array or dataframe of shape (n_samples, n_features)
        The training rows.
    y : dask array, series or dataframe
        The targets, with the same rows in the same partitions as X.
    sample_weight : dask array, series or None, default=None
        The rows' weights, partitioned like X. None weights them equally.
    client : distributed.Client or None, default=None
        The client of the cluster. None is the current one.

    Returns
    -------
    estimator
        The given estimator, fitted in place.

    Raises
    ------
    ValueError
        If the estimator cannot be fitted on a cluster, or the partitions do not match.
    RuntimeError
        If a worker is lost. The estimator stays as it was.

    Examples
    --------
    >>> import dask.array as da
    >>> from distributed import Client
    >>> from gpuens import RandomForestRegressor
    >>> from gpuens.dask import fit
    >>> X = da.arange(1000, chunks=300)[:, None]
    >>> with Client(n_workers=2, dashboard_address="127.0.0.1:0"):
    ...     forest = fit(RandomForestRegressor(), X, X[:, 0] // 500)
    >>> forest.predict([[100], [900]])
    array([0., 1.])
    """
    distributed = import_extra("distributed", "dask")
    _refuse_what_cannot_be_shared(estimator)
    given = {"X": X, "y": y} | ({} if sample_weight is None else {"sample_weight": sample_weight})
    delayed = {name: _partitions.delayed_partitions(each, name) for name, each in given.items()}
    client = client or distributed.get_client()
    _fit_on_cluster(estimator, client, {name: client.compute(x) for name, x in delayed.items()})
    return estimator


def _refuse_what_cannot_be_shared(estimator: Any) -> None:
    if not isinstance(estimator, ForestClassifier | ForestRegressor | Bagging | GradientBoosting):
        raise ValueError(
            "gpuens.dask.fit takes gpuens's forests, bagged trees and gradient boosting, "
            f"not {type(estimator).__module__}.{type(estimator).__name__}."
        )
    validate_params(estimator)
    refused = "warm_start" * bool(estimator.warm_start)
    if isinstance(estimator, Bagging) and not isinstance(choose_bag(estimator), TreeBag):
        refused = "estimator"
    if isinstance(estimator, GradientBoosting):
        if not isinstance(estimator.init, str | None):
            refused = "init"
        if type(resolve_loss(estimator)) not in [getattr(losses, x) for x in _LOSSES.split()]:
            refused = "loss"
    if refused:
        raise ValueError(
            f"{refused}={getattr(estimator, refused)!r} cannot be fitted on a cluster."
        )


def _fit_on_cluster(estimator: Any, client: Any, parts: dict[str, list[Any]]) -> None:
    descriptions = load(client, parts)
    _partitions.check_alignment(descriptions)
    kept = [index for index, each in enumerate(descriptions["X"]) if each.n_rows]
    lengths = [descriptions["X"][index].n_rows for index in kept]
    if not kept:
        raise ValueError("X has no rows.")
    check_row_count(sum(lengths))
    parts = {name: [each[index] for index in kept] for name, each in parts.items()}

    holders, addresses = client.who_has(parts["X"]), sorted(client.nthreads())
    held_by = [holders.get(each.key, ()) for each in parts["X"]]
    owners = _partitions.choose_owners(held_by, lengths, addresses)
    boosts = isinstance(estimator, GradientBoosting)
    if boosts:
        addresses = sorted(set(owners))
    token, ranks = uuid.uuid4().hex, [addresses.index(each) for each in owners]
    # Every worker draws from a copy of one stream, as far as the user's own would have gone.
    stream = check_random_state(estimator.random_state)
    draft = clone(estimator)
    if draft.random_state is None:
        draft.random_state = copy.deepcopy(stream)

    def start(address: str) -> Any:
        own = [
            [part for part, owner in zip(each, owners, strict=True) if owner == address]
            or [client.submit(_partitions.no_rows, each[0])]
            for each in parts.values()
        ]
        comm = token, addresses, ranks, lengths
        # Whatever the user has annotated, a part belongs to its worker, and cannot start afresh.
        with import_extra("dask", "dask").annotate(retries=0, allow_other_workers=False):
            return client.submit(take_part, draft, comm, *own, workers=[address], pure=False)

    futures = []
    try:
        client.run(_transport.open_inbox, token, workers=addresses)
        futures = [start(address) for address in addresses]
        results = see_through(estimator, client, token, dict(zip(addresses, futures, strict=True)))
    finally:
        alive = [each for each in addresses if each in client.nthreads()]
        if alive:
            client.run(_transport.close_inbox, token, workers=alive, on_error="ignore")
        client.cancel(futures)

    fitted = results[0]
    if not boosts:
        trees = [each.model_.predictor.trees for each in results[: fitted.n_estimators]]
        set_model(fitted, replace(fitted.model_, predictor=TreeEnsemble(concatenate(trees))))
    if isinstance(fitted.random_state, np.random.RandomState):
        stream.set_state(fitted.random_state.get_state())
    given = estimator.get_params(deep=False)
    for tree in {each.estimator for each in fitted.model_.history.templates}:
        tree.n_jobs = given["n_jobs"] if tree.n_jobs == fitted.n_jobs else tree.n_jobs
    estimator.__dict__ = vars(fitted) | given
