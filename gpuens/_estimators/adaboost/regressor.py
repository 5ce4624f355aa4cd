"""AdaBoost for numbers: R2."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import gen_batches

from ..._engine.boosting.adaptive import AdaptiveTask
from ..._engine.predict.prediction import find_leaves
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, check_target_range
from ..._model.fitted import model_of
from ..._model.prediction import prepare
from ..._model.predictors import MemberList
from ..._sklearn_compat import StrOptions
from ..fitting import store_parameters
from ..members import take_rows
from ..tree import DecisionTreeRegressor
from .base import ADABOOST_CONSTRAINTS, AdaBoost

_VALUES_AT_ONCE = 1 << 20


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    # Otherwise the order of ties, and so the rounding of the sums, depends on the processor.
    order = np.argsort(values, axis=1, kind="stable")
    reached = np.cumsum(weights[order], axis=1)
    rows, middle = np.arange(len(values)), (reached >= 0.5 * reached[:, -1:]).argmax(axis=1)
    return values[rows, order[rows, middle]]


class AdaBoostRegressor(RegressorMixin, AdaBoost):
    """Take the weighted median of regressors fitted in turn to resampled rows (AdaBoost.R2).

    Decision trees, from gpuens or scikit-learn, become gpuens trees and grow on the device. Unlike
    in scikit-learn, most then split between at most 255 bins of a feature.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The regressor to boost. None is a decision tree of depth 3.
    n_estimators : int, default=50
        The most rounds. The fit ends sooner at a learner that is perfect or no better than chance.
    learning_rate : float, default=1.0
        The factor on each learner's weight, and so on how strongly the rows are reweighted.
    loss : {"linear", "square", "exponential"}, default="linear"
        How a row's absolute error, relative to the largest, becomes its loss for reweighting.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    estimator_ : estimator
        The learner that each round copies: `estimator`, or the default tree.
    estimators_ : sequence of estimators
        The fitted learners.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Each learner's weight, and 0 for the rounds that were not kept.
    estimator_errors_ : ndarray of shape (n_estimators,)
        Each learner's weighted error, and 1 for the rounds that were not kept.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of the learners' importances. Only if they have any.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is. Only if the learners are binned trees.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import AdaBoostRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> AdaBoostRegressor(random_state=0).fit(X, y).score(X, y) > 0.5
    True
    """

    _parameter_constraints = {
        **ADABOOST_CONSTRAINTS,
        "loss": [StrOptions({"linear", "square", "exponential"})],
    }
    _aggregation = "weighted_median"
    loss: str

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _learner(self) -> Any:
        return DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator

    def _read_task(
        self, y: np.ndarray, weights: Any, rows: np.ndarray
    ) -> tuple[TargetSchema, AdaptiveTask]:
        check_target_range(y, weights, counts=False)
        origin, live = float(np.median(y[rows])), None if weights is None else weights[rows]
        task = AdaptiveTask(y[rows] - origin, origin, live, 0, self.loss, self.learning_rate)
        return TargetSchema(), task

    def _fit_learner(
        self, member: Any, offered: np.ndarray, X: Any, y: np.ndarray, targets: TargetSchema
    ) -> np.ndarray:
        drawn = np.arange(len(y)).repeat(offered)
        member.fit(take_rows(X, drawn), y[drawn])
        predicted = np.asarray(member.predict(X), np.float64).reshape(len(y))
        if not np.isfinite(predicted).all():
            raise ValueError(f"The learner, a {type(member).__name__}, predicts NaN or infinity.")
        return predicted

    def _member_predictions(self, X: Any) -> Iterator[np.ndarray]:
        """For some rows at a time; shape (n_rows, n_learners)."""
        predictor = self.model_.predictor
        if isinstance(predictor, MemberList):
            X = self._for_members(X)
            yield np.column_stack([each.predict(X) for each in predictor.members])
            return
        device, trees, X = prepare(self, X)
        for rows in gen_batches(X.shape[0], _VALUES_AT_ONCE // len(trees) + 1):
            leaves = device.run(find_leaves, trees, X[rows]) + trees.starts[:-1]
            yield trees.nodes[leaves, 0].view(np.float64)

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the weighted median of the learners' predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        weights = model_of(self).predictor.weights
        return np.concatenate([_weighted_median(x, weights) for x in self._member_predictions(X)])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Predict after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples,)
            What `predict` gives with the rounds so far.
        """
        weights = model_of(self).predictor.weights
        predictions = np.concatenate(list(self._member_predictions(X)))
        return (_weighted_median(predictions[:, : n + 1], weights) for n in range(len(weights)))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Compute the R^2 after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        y : array-like of shape (n_samples,)
            The true targets.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights. None weights them equally.

        Yields
        ------
        float
            What `score` gives with the rounds so far.
        """
        return (r2_score(y, p, sample_weight=sample_weight) for p in self.staged_predict(X))
