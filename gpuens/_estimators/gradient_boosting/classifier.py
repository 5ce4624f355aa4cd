"""Gradient boosting for classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from ... import losses
from ..._engine.collective import Communicator
from ..._engine.numeric import links
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, apply_class_weight, encode_shared_labels, known_labels
from ..._model.prediction import raw_scores
from ..._sklearn_compat import HasMethods, StrOptions
from ...backend.foreign import on_host
from ..base import Classifier
from ..fitting import store_parameters
from .base import CLASSIFICATION_LOSSES, SHARED_CONSTRAINTS, GradientBoosting


def _probabilities(log_odds: np.ndarray) -> np.ndarray:
    if log_odds.shape[1] == 1:
        both = np.zeros((len(log_odds), 2))
        both[:, 1:] = log_odds
        return links.softmax(both)
    return links.softmax(log_odds)


class GradientBoostingClassifier(Classifier, GradientBoosting):
    """Classify with a sum of trees, each fitted to the gradient of the loss so far.

    It has the parameters of scikit-learn's class of this name, but bins the features and chooses
    splits by Newton gain, as `HistGradientBoostingClassifier` does. X may be sparse, and may hold
    missing values and categories.

    Parameters
    ----------
    loss : {"log_loss", "exponential"} or gpuens.losses.Loss, default="log_loss"
        The loss to minimize. "exponential" needs two classes. A loss of your own may round
        differently on each device.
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
        The source of the initial scores: a classifier with `predict_proba`, of which a clone is
        fitted; zeros; or for None the class priors.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None. Constant columns are left out, and the
        same share of the rest drawn.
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
        Whether the second class's probability may only rise (1), only fall (-1) or do either (0)
        with each numeric feature. A dict goes by column name. It needs two classes.
    class_weight : dict, "balanced" or None, default=None
        Factors on the rows' weights by class. "balanced" gives all classes the same total weight.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
    init_ : estimator or "zero"
        The source of the initial scores: the fitted clone of `init`, or for None a dummy estimator.
    estimators_ : ndarray of shape (n_estimators_, n_trees_per_iteration_)
        The fitted trees, each a `DecisionTreeRegressor` with its values before the learning rate.
        The array is read-only.
    n_estimators_ : int
        The number of rounds kept.
    n_trees_per_iteration_ : int
        The number of trees in a round: 1 for two classes, else one for each class.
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
    >>> from sklearn.datasets import load_iris
    >>> from gpuens import GradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> GradientBoostingClassifier().fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _parameter_constraints = {
        **SHARED_CONSTRAINTS,
        "loss": [StrOptions(set(CLASSIFICATION_LOSSES)), losses.Loss],
        "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict_proba"])],
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }
    loss: Any
    class_weight: Any

    def __init__(
        self,
        *,
        loss: str | losses.Loss = "log_loss",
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
        class_weight: Any = None,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    def _encode_targets(
        self, y: np.ndarray, weights: Any, known: TargetSchema | None, comm: Communicator
    ) -> tuple[TargetSchema, np.ndarray, Any]:
        if known is None:
            classes, labels = encode_shared_labels(y, comm)
        else:
            classes, labels = known.labels, known_labels(y, known.labels)
        weights = apply_class_weight(
            self.class_weight, [classes], labels[:, None], weights, weights, comm
        )
        n_present = len(classes)
        if weights is not None:
            n_present = comm.allreduce_max(np.bincount(labels, weights, len(classes)) > 0).sum()
        if known is None and n_present < 2:
            raise ValueError("y has 1 class with a positive weight, but at least 2 are required.")
        return TargetSchema(1, [classes]), labels.astype(np.float64), weights

    def _constant_estimator(self, output: np.ndarray) -> Any:
        numbers = np.arange(self.model_.targets.n_classes)
        return DummyClassifier().fit(numbers[:, None], numbers, _probabilities(output[None])[0])

    def _to_classes(self, raw: np.ndarray) -> np.ndarray:
        log_odds, classes = self._to_output(raw), self.model_.targets.labels
        if len(classes) == 2:
            return classes.take(log_odds[:, 0] > 0)
        return classes[log_odds.argmax(axis=1)]

    @follows_input
    def decision_function(self, X: Any) -> np.ndarray:
        """Compute the raw scores: the initial scores plus the sum of the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score that is positive for the second; else one for each class.
        """
        raw = raw_scores(self, X)
        return raw[:, 0] if raw.shape[1] == 1 else raw

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        return self._to_classes(raw_scores(self, X))

    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        raw = raw_scores(self, X)
        return _probabilities(self._to_output(raw))

    @follows_input
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Compute the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return links.log(on_host(self.predict_proba(X)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Compute the raw scores after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples, n_trees_per_iteration_)
            The scores of the rounds so far. Unlike in `decision_function`, two classes give a
            column.
        """
        return self._staged_raw_scores(X)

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
        return (self._to_classes(raw) for raw in self._staged_raw_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Predict class probabilities after each round.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Yields
        ------
        ndarray of shape (n_samples, n_classes)
            What `predict_proba` gives with the rounds so far.
        """
        return (_probabilities(self._to_output(raw)) for raw in self._staged_raw_scores(X))

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators_, n_trees_per_iteration_)
            The leaves' node numbers, each within its own tree.
        """
        return super().apply(X).reshape(-1, len(self), self.model_.predictor.trees.n_outputs)
