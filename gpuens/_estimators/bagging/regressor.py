"""Bagging of regressors: pasting, bagging proper, random subspaces and random patches."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import get_tags

from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, read_targets
from ..._model.fitted import model_of
from .base import Bagging, unfitted_member


class BaggingRegressor(RegressorMixin, Bagging):
    """Average regressors fitted to random subsets of the rows and features.

    Decision trees and nearest neighbours, from gpuens or scikit-learn, become gpuens models and are
    fitted together on the device. Other members, and those with parameters that rule this out, are
    fitted one by one.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The regressor that each member copies. None is a `DecisionTreeRegressor`.
    n_estimators : int, default=10
        The number of members.
    max_samples : int, float or None, default=None
        How many rows each member draws; None is the number of rows of positive weight. Unlike in
        scikit-learn, a float is a fraction of those rows, not of the total weight, unless
        `bootstrap` is on and the weights are counts (whole numbers, some of them 1).
    max_features : int or float, default=1.0
        How many features each member draws: a count or a fraction.
    bootstrap : bool, default=True
        Whether rows are drawn with replacement.
    bootstrap_features : bool, default=False
        Whether features are drawn with replacement.
    oob_score : bool, default=False
        Whether to score each row with the members that did not draw it. It needs `bootstrap=True`
        and `warm_start=False`.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted members and adds more of their kind, up to `n_estimators`.
        Nearest neighbours also need the same parameters and data.
    n_jobs : int or None, default=None
        The number of CPU threads for members that are fitted together, where None uses every
        allowed core. For other members it is the number of joblib's workers.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    verbose : int, default=0
        If positive, show a progress bar.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    estimator_ : estimator
        The model that each member copies: `estimator`, or the default tree.
    estimators_ : sequence of estimators
        The fitted members, in a read-only sequence. Each takes only the columns that it drew.
    estimators_samples_ : list of ndarray
        The indices of the rows that each member drew, sorted, with repeats.
    estimators_features_ : list of ndarray
        The indices of the features that each member drew, sorted, with repeats.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is. Only if the members were fitted
        together.
    oob_score_ : float
        The R^2 over the rows of positive weight that some member did not draw. Only with
        `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Each training row's mean prediction from the members that did not draw it. Unlike in
        scikit-learn, it is NaN if all did. Only with `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import BaggingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> BaggingRegressor(n_estimators=50, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.3
    True
    """

    def _read_targets(
        self, y: Any, earlier: TargetSchema | None
    ) -> tuple[TargetSchema, np.ndarray]:
        y = read_targets(self, y, numeric=True)
        if earlier is not None and y.shape[1] != earlier.n_targets:
            raise ValueError("With warm_start, y must have the columns that it first had.")
        return TargetSchema.of(y), y

    @follows_input
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Predict the mean of the members' predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        **params : dict
            Metadata for the members, passed on by scikit-learn's metadata routing.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predictions.
        """
        return model_of(self).targets.to_prediction(self._mean_output(X, "predict", params))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(unfitted_member(self)).target_tags.multi_output
        return tags
