"""Exact k-nearest neighbours."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import gen_batches

from ..._inputs.results import follows_input
from ..base import Classifier
from .base import Neighbors, class_shares

_SHARES_AT_ONCE = 1 << 20


class KNeighborsClassifier(Classifier, Neighbors):
    """A vote of the nearest rows, with the parameters and attributes of scikit-learn's.

    It adds `device`. `metric` is "minkowski", "euclidean", "manhattan", "chebyshev" or "cosine".

    >>> from gpuens import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.67, 0.33]])
    """

    def _targets(self) -> Any:
        return zip(self.model_.targets.classes or (), self.model_.predictor.y.T, strict=True)

    @follows_input
    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the vote; a list of arrays if y had several columns."""
        rows, shares = self._ballots(X)
        each = [
            class_shares(labels[rows], shares, len(classes)) for classes, labels in self._targets()
        ]
        return each if self.model_.targets.is_2d else each[0]

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The class with the largest share; of equals, the first."""
        rows, shares = self._ballots(X)
        columns = []
        for classes, labels in self._targets():
            batches = gen_batches(len(rows), _SHARES_AT_ONCE // len(classes) + 1)
            votes = (class_shares(labels[rows[own]], shares[own], len(classes)) for own in batches)
            columns.append(classes[np.concatenate([each.argmax(axis=1) for each in votes])])
        return np.column_stack(columns) if self.model_.targets.is_2d else columns[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, Neighbors):
    """The mean of the nearest rows, with the parameters and attributes of scikit-learn's.

    It adds `device`. `metric` is "minkowski", "euclidean", "manhattan", "chebyshev" or "cosine".

    >>> from gpuens import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.2]])
    array([15.])
    """

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The neighbours' weighted mean."""
        rows, shares = self._ballots(X)
        means = np.column_stack(
            [(column[rows] * shares).sum(axis=1) for column in self.model_.predictor.y.T]
        )
        return means if self.model_.targets.is_2d else means[:, 0]
