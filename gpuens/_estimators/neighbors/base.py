"""What nearest-neighbour models share, alone or bagged: their parameters, points and weights."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, is_classifier
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_consistent_length, column_or_1d

from ..._engine import workload
from ..._engine.data.columns import by_rows
from ..._engine.neighbors import Metric, Points, Views, nearest
from ..._engine.neighbors.search import OVERFLOW
from ..._engine.neighbors.space import largest_magnitude
from ..._inputs.features import read_features, read_training_features
from ..._inputs.targets import TargetSchema, encode_labels, read_targets
from ..._model.fitted import FittedModel, TrainingHistory, model_of
from ..._model.predictors import NeighborTable
from ..._sklearn_compat import Interval, KNeighborsMixin, StrOptions
from ...backend import NO_WORK, get_device
from ...backend.foreign import on_host
from ..base import Estimator, set_model
from ..fitting import DEVICE_CONSTRAINTS, all_or_nothing, store_parameters
from ..tree_params import check_row_count

_POWERS = {"euclidean": 2, "l2": 2, "manhattan": 1, "cityblock": 1, "l1": 1, "chebyshev": np.inf}


def require_finite(owner: str, X: Any) -> Any:
    if not np.isfinite(largest_magnitude(X)):
        raise ValueError(f"Input X contains NaN or infinity, which {owner} refuses.")
    return X


def metric_of(model: Any) -> Metric:
    if model.metric_params:
        raise ValueError("metric_params must be None or empty.")
    power = _POWERS.get(model.metric, model.p)
    if model.metric == "cosine" and model.algorithm.endswith("tree"):
        raise ValueError(f"Metric 'cosine' is not valid with algorithm={model.algorithm!r}.")
    return Metric(float(power), model.metric == "cosine")


def search(
    owner: Any, model: Any, points: Points, views: Views, X: Any, k: int, take: Callable[..., None]
) -> None:
    """`nearest`, by `model`'s parameters, on `owner`'s device."""
    work = workload.of_search(X.shape, views.rows.size)
    device = get_device(owner.device, owner.n_jobs, work, X, strict=False)
    device.run(nearest, points, views, X, k, model.algorithm, int(model.leaf_size), take)


def shares_of(distances: np.ndarray, weights: Any) -> np.ndarray:
    """Each neighbour's share of a query's vote; shape (n_queries, k)."""
    if callable(weights):
        given = np.asarray(weights(distances), np.float64)
    elif weights == "distance":
        # Relative to the nearest, so nothing overflows. Neighbours at distance 0 have all the say.
        ones = (distances == 0).astype(np.float64)
        given = np.divide(distances[:, :1], distances, out=ones, where=distances > 0)
    else:
        given = np.ones(distances.shape)
    totals = given.sum(axis=1, keepdims=True)
    if given.shape != distances.shape or not (np.isfinite(totals) & (totals != 0)).all():
        raise ValueError(
            "weights must give each neighbour a finite weight, and not all of them zero."
        )
    return given / totals


def class_shares(labels: np.ndarray, shares: np.ndarray, n_classes: int) -> np.ndarray:
    cells = labels + n_classes * np.arange(len(labels))[:, None]
    return np.bincount(cells.ravel(), shares.ravel(), len(labels) * n_classes).reshape(
        -1, n_classes
    )


class Neighbors(Estimator, KNeighborsMixin, MultiOutputMixin, BaseEstimator):
    _parameter_constraints: dict[str, list[Any]] = {
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "weights": [StrOptions({"uniform", "distance"}), callable, None],
        "algorithm": [StrOptions({"auto", "brute", "kd_tree", "ball_tree"})],
        "leaf_size": [Interval(Integral, 1, None, closed="left")],
        "p": [Interval(Real, 1, None, closed="both")],
        "metric": [StrOptions({"minkowski", "cosine", *_POWERS})],
        "metric_params": [None, dict],
        **DEVICE_CONSTRAINTS,
    }
    n_neighbors: int
    weights: Any
    metric: str

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: dict | None = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the training rows and their targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, which must be finite numbers.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets: class labels for a classifier, numbers for a regressor.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        get_device(self.device, work=NO_WORK)
        columns = read_targets(self, y, numeric=not is_classifier(self))
        check_row_count(len(columns))
        features, X = read_training_features(X, None, None, type(self).__name__)
        check_consistent_length(require_finite(type(self).__name__, X), columns)
        is_2d, classes = np.ndim(np.asarray(on_host(y))) == 2, None
        if is_classifier(self):
            if is_2d and columns.shape[1] == 1:
                is_2d = column_or_1d(columns, warn=True).ndim == 2
            classes, columns = encode_labels(columns)
        metric = metric_of(self)
        table = NeighborTable(Points.copy_of(on_host(X), metric), columns.copy())
        names = [name for name, power in _POWERS.items() if power == metric.power]
        name = names[0] if self.metric == "minkowski" and names else self.metric
        parameters = {"p": metric.power} if name == "minkowski" else {}
        history = TrainingHistory(
            attributes={"effective_metric_": name, "effective_metric_params_": parameters}
        )
        targets = TargetSchema(columns.shape[1], classes, is_2d)
        set_model(self, FittedModel(features, targets, table, history=history))
        return self

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        attributes = super()._attributes_of(model)
        attributes.pop("n_classes_", None)
        return attributes | {
            "outputs_2d_": model.targets.is_2d,
            "n_samples_fit_": len(model.predictor.y),
        }

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows of each query, nearest first.

        Of rows at the same distance, the earlier comes first.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} or None, default=None
            The queries, of shape (n_queries, n_features). None takes the training rows, and then no
            row is its own neighbour.
        n_neighbors : int or None, default=None
            The number of neighbours. None takes the estimator's.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            The distances to the neighbours. Only if `return_distance` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
            The neighbours' row numbers in the training data.
        """
        model, name = model_of(self), type(self).__name__
        points, n_points = model.predictor.points, len(model.predictor.y)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_scalar(k, "n_neighbors", Integral, min_val=1)
        k, is_own = int(k), X is None
        if k + is_own > n_points:
            raise ValueError(
                f"Expected n_neighbors {'<' if is_own else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_points}."
            )
        if is_own:
            X = points.values / points.scale
        else:
            X = require_finite(name, read_features(model.features, X, name))
        distances, rows = (
            np.empty((X.shape[0], k + is_own)),
            np.empty((X.shape[0], k + is_own), np.intp),
        )

        def take(members: slice, queries: slice, *found: np.ndarray) -> None:
            if (found[1] >= n_points).any():
                raise ValueError(OVERFLOW)
            (distances[queries],), (rows[queries],) = found

        whole = Views(*(np.ones((1, n), np.uint8) for n in points.values.shape))
        search(self, self, points, whole, by_rows(X), k + is_own, take)
        if is_own:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = False
            distances, rows = distances[others].reshape(-1, k), rows[others].reshape(-1, k)
        return (distances, rows) if return_distance else rows

    def _ballots(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = self.kneighbors(X)
        return rows, shares_of(distances, self.weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
