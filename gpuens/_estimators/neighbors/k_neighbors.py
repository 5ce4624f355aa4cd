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
    """Classify each row by a vote of its k nearest training rows.

    The search is exact. X may be sparse, and must be finite.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours. Of rows at the same distance, the earlier is nearer.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        The neighbours' weights: equal (also for None), the inverse of the distance, or a function
        from an array of distances to one of weights.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The search method, which does not change the result. "ball_tree" uses the k-d tree too. A
        GPU, sparse data and a `p` other than 1, 2 or infinity always use brute force.
    leaf_size : int, default=30
        The leaf size of the k-d tree. It affects only speed and memory.
    p : float, default=2
        The power of the "minkowski" metric, from 1 to infinity.
    metric : str, default="minkowski"
        "minkowski", "euclidean" ("l2"), "manhattan" ("l1", "cityblock"), "chebyshev" or "cosine".
        Unlike in scikit-learn, others are refused.
    metric_params : dict or None, default=None
        Must be None or empty.
    n_jobs : int or None, default=None
        The number of CPU threads. Unlike in scikit-learn, None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,) or list of ndarray
        The class labels, sorted; for several outputs, an array for each.
    effective_metric_ : str
        The metric in use. "minkowski" becomes "manhattan", "euclidean" or "chebyshev" if `p` is 1,
        2 or infinite.
    effective_metric_params_ : dict
        `{"p": p}` if `effective_metric_` is "minkowski", else empty.
    n_samples_fit_ : int
        The number of training rows.
    outputs_2d_ : bool
        Whether predictions have an axis for the outputs.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : None
        Always None, since no feature is categorical.

    Examples
    --------
    >>> from gpuens import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.67, 0.33]])
    """

    def _targets(self) -> Any:
        return zip(self.model_.targets.classes or (), self.model_.predictor.y.T, strict=True)

    @follows_input
    def predict_proba(self, X: Any) -> Any:
        """Predict each class's share of the neighbours' weighted vote.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features) or None
            The queries. None takes the training rows, and then no row is its own neighbour.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or list of ndarray
            A column for each of `classes_`; for several outputs, an array for each.
        """
        rows, shares = self._ballots(X)
        each = [
            class_shares(labels[rows], shares, len(classes)) for classes, labels in self._targets()
        ]
        return each if self.model_.targets.is_2d else each[0]

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the largest weighted vote of the neighbours.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features) or None
            The queries. None takes the training rows, and then no row is its own neighbour.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Labels from `classes_`. Of tied classes, the first wins.
        """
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
    """Predict the mean target of each row's k nearest training rows.

    The search is exact. X may be sparse, and must be finite.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours. Of rows at the same distance, the earlier is nearer.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        The neighbours' weights: equal (also for None), the inverse of the distance, or a function
        from an array of distances to one of weights.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        The search method, which does not change the result. "ball_tree" uses the k-d tree too. A
        GPU, sparse data and a `p` other than 1, 2 or infinity always use brute force.
    leaf_size : int, default=30
        The leaf size of the k-d tree. It affects only speed and memory.
    p : float, default=2
        The power of the "minkowski" metric, from 1 to infinity.
    metric : str, default="minkowski"
        "minkowski", "euclidean" ("l2"), "manhattan" ("l1", "cityblock"), "chebyshev" or "cosine".
        Unlike in scikit-learn, others are refused.
    metric_params : dict or None, default=None
        Must be None or empty.
    n_jobs : int or None, default=None
        The number of CPU threads. Unlike in scikit-learn, None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    effective_metric_ : str
        The metric in use. "minkowski" becomes "manhattan", "euclidean" or "chebyshev" if `p` is 1,
        2 or infinite.
    effective_metric_params_ : dict
        `{"p": p}` if `effective_metric_` is "minkowski", else empty.
    n_samples_fit_ : int
        The number of training rows.
    outputs_2d_ : bool
        Whether predictions have an axis for the outputs.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : None
        Always None, since no feature is categorical.

    Examples
    --------
    >>> from gpuens import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[0.2]])
    array([15.])
    """

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the weighted mean of the neighbours' targets.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features) or None
            The queries. None takes the training rows, and then no row is its own neighbour.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        rows, shares = self._ballots(X)
        means = np.column_stack(
            [(column[rows] * shares).sum(axis=1) for column in self.model_.predictor.y.T]
        )
        return means if self.model_.targets.is_2d else means[:, 0]
