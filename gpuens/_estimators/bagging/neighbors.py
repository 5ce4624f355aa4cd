"""Bagged nearest neighbours: one copy of the rows, and one search for all members."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_consistent_length

from ..._engine.data.columns import by_rows
from ..._engine.neighbors import Points, Views
from ..._engine.neighbors.search import OVERFLOW
from ..._inputs.features import read_features, read_training_features
from ..._inputs.targets import TargetSchema
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, ModelOwner, Template
from ..._model.predictors import NeighborTable, Predictor
from ...backend import NO_WORK, Device, Work
from ...backend.foreign import on_host
from ..neighbors.base import class_shares, metric_of, require_finite, search, shares_of
from ..tree_base import TrainingData

#: Members are searched in waves whose lists of rows have about this many entries.
_WAVE_ROWS = 1 << 24


class NeighborBag:
    _table: NeighborTable

    def __init__(self, model: Any) -> None:
        self.template = model

    def can_extend(self, earlier: Predictor) -> bool:
        """Members are searched together, so they must share their parameters."""
        return (
            isinstance(earlier, NeighborTable)
            and earlier.search.get_params() == self.template.get_params()
        )

    def read(
        self, name: str, X: Any, y: np.ndarray, targets: TargetSchema, weights: Any, earlier: Any
    ) -> TrainingData:
        features, X = read_training_features(X, weights, None, name, earlier and earlier.features)
        check_consistent_length(X, y)
        points = Points.copy_of(on_host(require_finite(name, X)), metric_of(self.template))
        self._table = NeighborTable(points, y.copy(), self.template)
        if earlier is not None and _digest(earlier.predictor) != _digest(self._table):
            raise ValueError(
                "With warm_start, bagged neighbours need the X and y of the first fit."
            )
        return TrainingData(features, targets, X, y, weights)

    def work(self, data: TrainingData, n_members: int) -> Work:
        return NO_WORK

    def fit(
        self,
        owner: ModelOwner,
        device: Device,
        data: TrainingData,
        draws: Draws,
        earlier: Any,
        advance: Callable[..., None],
    ) -> NeighborTable:
        k, ((draw, n_members),) = self.template.n_neighbors, draws.row_draws
        if k > draw.n_draws:
            raise ValueError(f"n_neighbors is {k}, but each member draws only {draw.n_draws} rows.")
        advance(n_members)
        return self._table

    def templates(self, n_members: int) -> tuple[Template, ...]:
        return ()

    @staticmethod
    def out_of_bag(
        owner: ModelOwner, device: Device, model: FittedModel[Any], X: Any
    ) -> np.ndarray:
        return _consult(owner, model, X, skips_drawn=True)

    @staticmethod
    def mean_output(owner: ModelOwner, X: Any) -> np.ndarray:
        model, name = owner.model_, type(owner).__name__
        X = require_finite(name, read_features(model.features, X, name))
        return _consult(owner, model, X, skips_drawn=False)

    @staticmethod
    def member(model: FittedModel[NeighborTable], device: str, index: int) -> Any:
        rows, table = next(islice(model.draws.samples(), index, None)), model.predictor
        X = table.points.values[rows][:, model.draws.features[index]] / table.points.scale
        y = table.y[rows] if model.targets.is_2d else table.y[rows, 0]
        return clone(table.search).set_params(device="cpu").fit(X, y).set_params(device=device)


def _digest(table: NeighborTable) -> str:
    return joblib.hash((vars(table.points), table.y))


def _consult(
    owner: ModelOwner, model: FittedModel[NeighborTable], X: Any, skips_drawn: bool
) -> np.ndarray:
    table, X = model.predictor, by_rows(X)
    sums, n_votes = np.zeros((X.shape[0], model.targets.n_outputs)), np.zeros(X.shape[0])
    n_rows, n_features = table.points.values.shape
    pairs = zip(model.draws.row_counts(), model.draws.features, strict=True)
    while wave := list(islice(pairs, _WAVE_ROWS // n_rows + 1)):
        views = Views(
            np.stack([counts for counts, _ in wave]),
            np.stack([np.bincount(features, minlength=n_features) for _, features in wave]),
        )

        def take(members: slice, queries: slice, *found: np.ndarray, views: Views = views) -> None:
            for counts, distances, rows in zip(views.rows[members], *found, strict=True):
                votes = counts[queries] == 0 if skips_drawn else np.ones(len(rows), bool)
                sums[queries] += _member_outputs(model, counts, distances, rows) * votes[:, None]
                n_votes[queries] += votes

        search(owner, table.search, table.points, views, X, table.search.n_neighbors, take)
    with np.errstate(invalid="ignore"):
        return sums / n_votes[:, None]


def _member_outputs(
    model: FittedModel[NeighborTable], counts: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """A row that was drawn twice is a neighbour twice."""
    table, k = model.predictor, model.predictor.search.n_neighbors
    repeats = counts.take(rows, mode="clip") * (rows < len(counts))
    taken = np.diff(np.minimum(repeats.cumsum(axis=1), k), axis=1, prepend=0).ravel()
    if taken.sum() < rows.size:
        raise ValueError(OVERFLOW)
    distances, rows = (each.ravel().repeat(taken).reshape(-1, k) for each in (distances, rows))
    shares = shares_of(distances, table.search.weights)
    if model.targets.classes is not None:
        return class_shares(table.y[rows, 0], shares, model.targets.n_classes)
    return (table.y[rows] * shares[:, :, None]).sum(axis=1)
