"""Bagging of classifiers: pasting, bagging proper, random subspaces and random patches."""

from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from ..._engine.numeric import links
from ..._inputs.results import follows_input
from ..._inputs.targets import TargetSchema, encode_labels, known_labels, read_single_target
from ..._model.fitted import model_of
from ..base import Classifier
from .base import Bagging, unfitted_member
from .generic import mean_over_members


def _decision_of(member: Any, X: Any, n_classes: int, params: dict[str, Any]) -> np.ndarray:
    if len(member.classes_) != n_classes:
        raise ValueError("A member never saw some class, so it has no decision value for it.")
    return member.decision_function(X, **params)


class BaggingClassifier(Classifier, Bagging):
    """Average classifiers fitted to random subsets of the rows and features.

    Decision trees and nearest neighbours, from gpuens or scikit-learn, become gpuens models and are
    fitted together on the device. Other members, and those with parameters that rule this out, are
    fitted one by one.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The classifier that each member copies; members see indices into `classes_` as their labels.
        None is a `DecisionTreeClassifier`.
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
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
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
        The accuracy over the rows of positive weight that some member did not draw. It is NaN if
        they lack a whole class. Only with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        Each training row's mean probabilities from the members that did not draw it. Unlike in
        scikit-learn, it is NaN if all did. Only with `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuens import BaggingClassifier, KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> patches = BaggingClassifier(KNeighborsClassifier(), max_samples=0.5, max_features=0.5)
    >>> patches.set_params(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    def _read_targets(
        self, y: Any, earlier: TargetSchema | None
    ) -> tuple[TargetSchema, np.ndarray]:
        y = read_single_target(self, y, numeric=False)
        if earlier is not None:
            return earlier, known_labels(y, earlier.labels)[:, None]
        classes, labels = encode_labels(y[:, None])
        return TargetSchema(1, classes), labels

    @follows_input
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Predict the mean of the members' class probabilities.

        If the members have no `predict_proba`, it is each class's share of their votes.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        **params : dict
            Metadata for the members, passed on by scikit-learn's metadata routing.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return self._mean_output(X, "predict_proba", params)

    @follows_input
    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """Compute the natural logarithm of `predict_proba`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        **params : dict
            Metadata for the members, passed on by scikit-learn's metadata routing.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return links.log(self._mean_output(X, "predict_log_proba", params))

    @follows_input
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """Predict the class of highest mean probability.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        **params : dict
            Metadata for the members, passed on by scikit-learn's metadata routing.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        return model_of(self).targets.to_prediction(self._mean_output(X, "predict", params))

    @available_if(lambda self: hasattr(unfitted_member(self), "decision_function"))
    @follows_input
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """Compute the mean of the members' decision functions.

        It needs members that have this method and have each seen every class.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        **params : dict
            Metadata for the members, passed on by scikit-learn's metadata routing.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The mean scores, in the shape that the members give.
        """
        n_classes, routed = (
            model_of(self).targets.n_classes,
            self._route("decision_function", params),
        )
        return mean_over_members(self, X, _decision_of, n_classes, routed)
