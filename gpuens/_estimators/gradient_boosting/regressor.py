"""Gradient boosting for numbers."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.dummy import DummyRegressor

from ... import losses
from ..._engine.collective import Communicator
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, check_target_range
from ..._model.prediction import raw_scores
from ..._sklearn_compat import Interval, StrOptions
from ..fitting import store_parameters
from .base import REGRESSION_LOSSES, SHARED_CONSTRAINTS, GradientBoosting


class GradientBoostingRegressor(RegressorMixin, GradientBoosting):
    """Predict with a sum of trees, each fitted to the gradient of the loss so far.

    It has the parameters of scikit-learn's class of this name, but bins the features and chooses
    splits by Newton gain, as `HistGradientBoostingRegressor` does. X may be sparse, and may hold
    missing values and categories.

    Parameters
    ----------
    loss : str or gpuens.losses.Loss, default="squared_error"
        The loss to minimize: "squared_error", "absolute_error", "huber", "quantile", or with a log
        link "poisson", "gamma" or "tweedie". A loss of your own may round differently on each
        device.
    learning_rate : float, default=0.1
        The factor on each tree's values.
    n_estimators : int, default=100
        The number of boosting rounds, unless early stopping keeps fewer.
    subsample : float, default=1.0
        The probability that a row takes part in a round. Unlike in scikit-learn, rows are drawn
        independently, so the sample's size varies.
    criterion : str, default="deprecated"
        Deprecated, and without effect. "friedman_mse" and "squared_error" give a warning.
    min_samples_split : int or float, default=2
        The fewest rows to split a node. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The smallest fraction of the total weight in a leaf, from 0 to 0.5.
    max_depth : int or None, default=3
        The greatest depth of a tree, where the root has depth 0. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least Newton gain of a split, per unit of the total weight.
    init : estimator, "zero" or None, default=None
        The source of the initial scores: a regressor, of which a clone is fitted; zeros; or for
        None the loss's `baseline`.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None. Constant columns are left out, and the
        same share of the rest drawn.
    alpha : float, default=0.9
        The quantile that "quantile" predicts, or the fraction of the errors that "huber" squares.
        It must not contradict the `alpha` of a loss object.
    verbose : int, default=0
        If positive, show a progress bar.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree; the best splits are made first. None sets no limit.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted rounds and adds more, up to `n_estimators`. The loss must
        keep its link function.
    validation_fraction : float, default=0.1
        The fraction of the rows held out for early stopping, if `fit` gets no `X_val`.
    n_iter_no_change : int or None, default=None
        Stop once the validation loss is not `tol` below one of the last this many. Unlike in
        scikit-learn, the model then ends at its best round. None turns early stopping off.
    tol : float, default=1e-4
        The least fall of the validation loss that counts for early stopping.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning, as Newton gain per unit of the total
        weight. 0 prunes nothing.
    l2_regularization : float, default=0.0
        The L2 penalty on leaf values: it is added to a leaf's sum of hessians, in units of
        `sample_weight`.
    max_bins : int, default=255
        The most bins for a numeric feature, from 2 to 255. Splits fall between bins.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split by subsets of their categories, as indices, names or a mask.
        "from_dtype" takes a dataframe's categorical, enum and, unlike scikit-learn, string columns.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        Whether the prediction may only rise (1), only fall (-1) or do either (0) with each numeric
        feature. A dict goes by column name.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    init_ : estimator or "zero"
        The source of the initial scores: the fitted clone of `init`, or for None a dummy estimator.
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
        The fitted trees, each a `DecisionTreeRegressor` with its values before the learning rate.
        The array is read-only.
    n_estimators_ : int
        The number of rounds kept.
    n_trees_per_iteration_ : int
        The number of trees in a round: always 1.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss, on scikit-learn's scale, after each round, on the rows that took part in it.
    validation_score_ : ndarray of shape (n_rounds_fitted,)
        The same on the validation data, also for rounds that early stopping dropped. Only with
        `n_iter_no_change` or `X_val`.
    best_iteration_ : int
        The round of lowest validation loss, counted from 1. Only with `n_iter_no_change` or
        `X_val`.
    oob_scores_ : ndarray of shape (n_estimators_,)
        The loss after each round on the rows left out of it. Only with `subsample < 1`.
    oob_score_ : float
        The last of `oob_scores_`. Only with `subsample < 1`.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        How far the out-of-bag loss fell in each round. Only with `subsample < 1`.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the gain of all splits.
    max_features_ : int
        `max_features` as a count.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is.

    Examples
    --------
    >>> from gpuens import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor(loss="poisson").fit([[0], [0], [1], [1]], [1, 3, 8, 12])
    >>> model.predict([[0], [1]]).round(2)
    array([ 2., 10.])
    """

    _parameter_constraints = {
        **SHARED_CONSTRAINTS,
        "loss": [StrOptions(set(REGRESSION_LOSSES)), losses.Loss],
        "alpha": [Interval(Real, 0.0, 1.0, closed="neither")],
    }
    loss: Any
    alpha: float

    def __init__(
        self,
        *,
        loss: str | losses.Loss = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        l2_regularization: float = 0.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _encode_targets(
        self, y: np.ndarray, weights: Any, known: TargetSchema | None, comm: Communicator
    ) -> tuple[TargetSchema, np.ndarray, Any]:
        check_target_range(y, weights, counts=False)
        return TargetSchema(), y, weights

    def _constant_estimator(self, output: np.ndarray) -> Any:
        return DummyRegressor().fit([[0]], output)

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the mean, median or quantile that the loss aims at.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, on the scale of y.
        """
        raw = raw_scores(self, X)
        return self._to_output(raw[:, 0])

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
        return (self._to_output(raw[:, 0]) for raw in self._staged_raw_scores(X))
