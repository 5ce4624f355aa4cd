"""Bagged nearest neighbours: one copy of the rows, and one search for all members."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils.validation import check_consistent_length

from ..._engine.data.columns import by_rows
from ..._engine.neighbors import Points, Views
from ..._engine.neighbors.search import OVERFLOW
from ..._inputs.features import read_features, read_training_features
from ..._model.draws import Draws
from ...backend import NO_WORK, Device, Work
from ...backend.foreign import on_host
from ..neighbors.base import class_shares, metric_of, require_finite, search, shares_of

#: Members are searched in waves whose lists of rows have about this many entries.
_WAVE_ROWS = 1 << 24


class NeighborBag:
    def __init__(self, model: Any) -> None:
        self.template = model

    def read(self, owner: Any, X: Any, y: np.ndarray, weights: Any, resumes: bool) -> Any:
        X = (
            read_features(owner, X)
            if resumes
            else read_training_features(owner, X, weights, self.template)
        )
        check_consistent_length(X, y)
        points = Points.copy_of(on_host(require_finite(owner, X)), metric_of(self.template))
        if resumes and joblib.hash((vars(points), y)) != joblib.hash(
            (vars(owner._points), owner._y)
        ):
            raise ValueError(
                "With warm_start, bagged neighbours need the X and y of the first fit."
            )
        owner._points, owner._y = points, y.copy()
        return X

    def work(self, data: Any, n_members: int) -> Work:
        return NO_WORK

    def fit(
        self, owner: Any, device: Device, X: Any, draws: Draws, advance: Callable[..., None]
    ) -> None:
        k, ((draw, n_members),) = self.template.n_neighbors, draws.row_draws
        if k > draw.n_draws:
            raise ValueError(f"n_neighbors is {k}, but each member draws only {draw.n_draws} rows.")
        advance(n_members)

    def _consult(self, owner: Any, X: Any, skips_drawn: bool) -> np.ndarray:
        sums = np.zeros((X.shape[0], getattr(owner, "n_classes_", None) or owner._y.shape[1]))
        n_votes, (n_rows, n_features) = np.zeros(len(sums)), owner._points.values.shape
        pairs = zip(owner._draws.row_counts(), owner._draws.features, strict=True)
        X, k = by_rows(X), self.template.n_neighbors
        while wave := list(islice(pairs, _WAVE_ROWS // n_rows + 1)):
            views = Views(
                np.stack([counts for counts, _ in wave]),
                np.stack([np.bincount(features, minlength=n_features) for _, features in wave]),
            )

            def take(
                members: slice, queries: slice, *found: np.ndarray, views: Views = views
            ) -> None:
                for counts, distances, rows in zip(views.rows[members], *found, strict=True):
                    votes = counts[queries] == 0 if skips_drawn else np.ones(len(rows), bool)
                    sums[queries] += self._outputs(owner, counts, distances, rows) * votes[:, None]
                    n_votes[queries] += votes

            search(owner, self.template, owner._points, views, X, k, take)
        with np.errstate(invalid="ignore"):
            return sums / n_votes[:, None]

    def _outputs(
        self, owner: Any, counts: np.ndarray, distances: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """A row that was drawn twice is a neighbour twice."""
        k = self.template.n_neighbors
        repeats = counts.take(rows, mode="clip") * (rows < len(counts))
        taken = np.diff(np.minimum(repeats.cumsum(axis=1), k), axis=1, prepend=0).ravel()
        if taken.sum() < rows.size:
            raise ValueError(OVERFLOW)
        distances, rows = (each.ravel().repeat(taken).reshape(-1, k) for each in (distances, rows))
        shares = shares_of(distances, self.template.weights)
        if is_classifier(owner):
            return class_shares(owner._y[rows], shares, owner.n_classes_)
        return (owner._y[rows] * shares[:, :, None]).sum(axis=1)

    def mean_output(self, owner: Any, X: Any) -> np.ndarray:
        return self._consult(owner, require_finite(owner, read_features(owner, X)), False)

    def out_of_bag(self, owner: Any, device: Device, X: Any) -> np.ndarray:
        return self._consult(owner, X, True)

    def member(self, owner: Any, index: int) -> Any:
        rows, points = next(islice(owner._draws.samples(), index, None)), owner._points
        X, y = points.values[rows][:, owner._draws.features[index]] / points.scale, owner._y[rows]
        member = (
            clone(self.template)
            .set_params(device="cpu")
            .fit(X, y[:, 0] if y.shape[1:] == (1,) else y)
        )
        return member.set_params(device=owner.device)
