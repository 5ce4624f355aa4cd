"""Votes of unlike models. The machinery is scikit-learn's."""

from typing import Any, Self

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.preprocessing import LabelEncoder
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._inputs.features import FeatureSchema
from .._inputs.results import follows_input
from .._inputs.targets import TargetSchema, encode_labels, known_labels, read_single_target
from .._model.fitted import FittedModel, TrainingHistory
from .._model.predictors import MemberList
from .._sklearn_compat import BaseVoting, raise_for_params
from ..backend import NO_WORK, get_device
from ..backend.foreign import on_host
from ..backend.sharing import sharing
from .base import Classifier, Estimator
from .fitting import all_or_nothing, store_parameters
from .members import on_device
from .neighbors.base import class_shares


class _Voting(Estimator, BaseVoting):
    """scikit-learn's code reads the attributes and `weights`, so the model is a view of those."""

    estimators: list[tuple[str, Any]]

    @property
    def model_(self) -> FittedModel[MemberList]:  # type: ignore[override]
        """The members as they vote now."""
        check_is_fitted(self)
        weights = np.array(self._weights_not_none or [1] * len(self.estimators_), np.float64)
        is_hard = getattr(self, "voting", None) == "hard"
        # A vote that was put together from fitted members may lack it.
        named = {name: x for name, x in vars(self).items() if name == "named_estimators_"}
        return FittedModel(
            FeatureSchema(getattr(self, "n_features_in_", 0), vars(self).get("feature_names_in_")),
            TargetSchema(1, [self.classes_] if is_classifier(self) else None),
            MemberList(
                tuple(self.estimators_), "hard_vote" if is_hard else "weighted_mean", weights
            ),
            history=TrainingHistory(attributes=named),
        )

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        attributes = {"estimators_": list(model.predictor.members), **model.history.attributes}
        if model.features.names is not None:
            attributes["feature_names_in_"] = model.features.names
        if model.targets.classes is not None:
            encoder = LabelEncoder()
            encoder.classes_ = model.targets.labels
            attributes |= {"le_": encoder, "classes_": encoder.classes_}
        return attributes

    def _fit_members(self, X: Any, y: np.ndarray, fit_params: dict[str, Any]) -> None:
        raise_for_params(fit_params, self, "fit", allow=["sample_weight"])
        get_device(self.device, work=NO_WORK)
        self._validate_estimators()
        given = self.estimators
        self.estimators = [(name, on_device(member, self.device)) for name, member in given]
        self.__dict__.pop("feature_names_in_", None)
        with sharing():
            BaseVoting.fit(self, X, y, **fit_params)
        self.estimators = given
        weights = self._weights_not_none
        if weights is not None and not (np.isfinite(weights).all() and np.sum(weights) > 0):
            raise ValueError(
                "The weights of the members that are kept need a finite, positive sum."
            )

    def _predict(self, X: Any) -> np.ndarray:
        with sharing():
            return np.column_stack(
                [self._ballot(on_host(member.predict(X))) for member in self.estimators_]
            )

    def _ballot(self, predicted: Any) -> np.ndarray:
        return np.ravel(predicted)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")


class VotingClassifier(_Voting, Classifier, ensemble.VotingClassifier):
    """Combine classifiers by a majority vote or by their mean probabilities.

    Unlike in scikit-learn, members see the original labels, so they may be fitted already.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The named members, from any library. "drop" in place of one leaves it out, and a
        `FrozenEstimator` is used as it was fitted.
    voting : {"hard", "soft"}, default="hard"
        Whether to count the members' predicted classes or to average their probabilities.
    weights : array-like of shape (n_estimators,) or None, default=None
        The weight of each member. None weights them equally.
    n_jobs : int or None, default=None
        How many members joblib fits at once. With None they take turns, and each uses its own
        `n_jobs`.
    flatten_transform : bool, default=True
        Under soft voting, whether `transform` gives the shape (n_samples, n_estimators * n_classes)
        rather than (n_estimators, n_samples, n_classes).
    verbose : bool, default=False
        Whether to print how long each member's fit took.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N", for the gpuens members that are left on "auto". On a GPU
        the tree-based ones share one copy of X, unless `n_jobs` puts them in separate processes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted, with any that only a frozen member knows.
    le_ : sklearn.preprocessing.LabelEncoder
        Maps labels to their indices in `classes_`.
    estimators_ : list of estimators
        The fitted clones of the members, without the dropped ones.
    named_estimators_ : sklearn.utils.Bunch
        The fitted members by name.
    n_features_in_ : int
        The number of features in the training data. Only if the first member reports it.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if a member reports them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from gpuens import RandomForestClassifier, VotingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> members = [("bayes", GaussianNB()), ("forest", RandomForestClassifier())]
    >>> VotingClassifier(members, voting="soft").fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _parameter_constraints = {**ensemble.VotingClassifier._parameter_constraints, "device": [str]}

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        voting: str = "hard",
        weights: Any = None,
        n_jobs: int | None = None,
        flatten_transform: bool = True,
        verbose: bool = False,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit a clone of each member to the data.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, in any form that the members take.
        y : array-like of shape (n_samples,)
            The class labels.
        **fit_params : dict
            `sample_weight`, which goes to every member. With scikit-learn's metadata routing on,
            each member gets the metadata that it requests.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        y = read_single_target(self, y, numeric=False)
        (classes,), _ = encode_labels(y[:, None])
        self._fit_members(X, y, fit_params)
        # A frozen member may know classes that y lacks.
        for member in self.estimators_:
            if not set(getattr(member, "classes_", [])) <= set(classes):
                if _are_numbers(classes) != _are_numbers(member.classes_):
                    raise ValueError(
                        f"A member has the classes {member.classes_}, but y has {classes}."
                    )
                classes = np.union1d(classes, member.classes_)
        self.le_ = LabelEncoder().fit(classes)
        self.classes_ = self.le_.classes_
        return self

    def _ballot(self, predicted: Any) -> np.ndarray:
        return known_labels(np.ravel(predicted), self.classes_)

    def _collect_probas(self, X: Any) -> np.ndarray:
        with sharing():
            given = [np.asarray(on_host(member.predict_proba(X))) for member in self.estimators_]
        aligned = np.zeros((len(given), len(given[0]), len(self.classes_)))
        for own, member, shares in zip(aligned, self.estimators_, given, strict=True):
            own[:, known_labels(getattr(member, "classes_", self.classes_), self.classes_)] = shares
        return aligned

    @available_if(ensemble.VotingClassifier._check_voting)
    @follows_input
    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the weighted mean of the members' class probabilities.

        It needs `voting="soft"`.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A column for each of `classes_`.
        """
        return super().predict_proba(X)

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the largest weighted vote or mean probability.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`. Of tied classes, the first wins.
        """
        check_is_fitted(self)
        if self.voting == "soft":
            return self.classes_[on_host(self.predict_proba(X)).argmax(axis=1)]
        ballots, weights = self._predict(X), self._weights_not_none
        weights = np.broadcast_to(1.0 if weights is None else weights, ballots.shape)
        return self.classes_[class_shares(ballots, weights, len(self.classes_)).argmax(axis=1)]


def _are_numbers(labels: Any) -> bool:
    return not isinstance(labels[0], str)


class VotingRegressor(_Voting, ensemble.VotingRegressor):
    """Average the predictions of several regressors, each fitted to all the data.

    Parameters
    ----------
    estimators : list of (str, estimator)
        The named members, from any library. "drop" in place of one leaves it out, and a
        `FrozenEstimator` is used as it was fitted.
    weights : array-like of shape (n_estimators,) or None, default=None
        The weight of each member. None weights them equally.
    n_jobs : int or None, default=None
        How many members joblib fits at once. With None they take turns, and each uses its own
        `n_jobs`.
    verbose : bool, default=False
        Whether to print how long each member's fit took.
    device : str, default="auto"
        "auto", "cpu", "cuda" or "cuda:N", for the gpuens members that are left on "auto". On a GPU
        the tree-based ones share one copy of X, unless `n_jobs` puts them in separate processes.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted clones of the members, without the dropped ones.
    named_estimators_ : sklearn.utils.Bunch
        The fitted members by name.
    n_features_in_ : int
        The number of features in the training data. Only if the first member reports it.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if a member reports them.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from gpuens import KNeighborsRegressor, VotingRegressor
    >>> members = [("line", LinearRegression()), ("nearest", KNeighborsRegressor(1))]
    >>> VotingRegressor(members).fit([[0], [1], [2]], [0, 10, 20]).predict([[4]])
    array([30.])
    """

    _parameter_constraints = {**ensemble.VotingRegressor._parameter_constraints, "device": [str]}

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        weights: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    @all_or_nothing
    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Fit a clone of each member to the data.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, in any form that the members take.
        y : array-like of shape (n_samples,)
            The targets.
        **fit_params : dict
            `sample_weight`, which goes to every member. With scikit-learn's metadata routing on,
            each member gets the metadata that it requests.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        self._fit_members(X, read_single_target(self, y, numeric=True), fit_params)
        return self

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the weighted mean of the members' predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return super().predict(X)
