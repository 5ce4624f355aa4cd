"""Bagging in its four forms: pasting, bagging proper, random subspaces and random patches."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._engine.numeric import links
from ..._inputs.results import follows_input
from ..._inputs.targets import encode_labels, known_labels, read_single_target, read_targets
from ..base import Classifier
from ..out_of_bag import Classes, oob_score
from ..tree import DecisionTreeClassifier, DecisionTreeRegressor
from .base import Bagging


def _decision_of(member: Any, X: Any, n_classes: int, params: dict[str, Any]) -> np.ndarray:
    if len(member.classes_) != n_classes:
        raise ValueError("A member never saw some class, so it has no decision value for it.")
    return member.decision_function(X, **params)


class BaggingClassifier(Classifier, Bagging):
    """Bagging with the parameters and attributes of scikit-learn's. It adds `device`.

    Trees and nearest neighbours, ours or scikit-learn's, are all fitted together on the device.

    >>> from sklearn.datasets import load_iris
    >>> from gpuens import BaggingClassifier, KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> patches = BaggingClassifier(KNeighborsClassifier(), max_samples=0.5, max_features=0.5)
    >>> patches.set_params(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    _default_member = DecisionTreeClassifier
    classes_: np.ndarray

    def _read_targets(self, y: Any, learns: bool) -> np.ndarray:
        y = read_single_target(self, y, numeric=False)
        if not learns:
            return known_labels(y, self.classes_)
        (self.classes_,), labels = encode_labels(y[:, None])
        self.n_classes_ = len(self.classes_)
        return labels[:, 0]

    def _score_out_of_bag(self, y: np.ndarray, outputs: np.ndarray, weights: Any) -> None:
        self.oob_decision_function_ = outputs
        best, classes = outputs.argmax(axis=1), Classes([self.classes_], y[:, None])
        self.oob_score_ = oob_score(accuracy_score, y, best, outputs, weights, classes)

    @follows_input
    def predict_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' probabilities, or their shares of the vote if they have none."""
        return self._mean_output(X, "predict_proba", params)

    @follows_input
    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return links.log(self._mean_output(X, "predict_log_proba", params))

    @follows_input
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The class with the highest mean probability."""
        best = self._mean_output(X, "predict", params).argmax(axis=1)
        return self.classes_[best]

    @available_if(lambda self: hasattr(self._member(), "decision_function"))
    @follows_input
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' decision functions."""
        check_is_fitted(self)
        routed = self._route("decision_function", params)
        return self._bag.mean_of(self, X, _decision_of, self.n_classes_, routed)


class BaggingRegressor(RegressorMixin, Bagging):
    """Bagging with the parameters and attributes of scikit-learn's. It adds `device`.

    Trees and nearest neighbours, ours or scikit-learn's, are all fitted together on the device.

    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import BaggingRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> BaggingRegressor(n_estimators=50, oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.3
    True
    """

    _default_member = DecisionTreeRegressor

    def _read_targets(self, y: Any, learns: bool) -> np.ndarray:
        y = read_targets(self, y, numeric=True)
        if not learns and y.shape[1] != self._n_targets:
            raise ValueError("With warm_start, y must have the columns that it first had.")
        self._n_targets: int = y.shape[1]
        return y

    def _to_prediction(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0] if self._n_targets == 1 else outputs

    def _score_out_of_bag(self, y: np.ndarray, outputs: np.ndarray, weights: Any) -> None:
        self.oob_prediction_ = self._to_prediction(outputs)
        self.oob_score_ = oob_score(r2_score, y, outputs, outputs, weights)

    @follows_input
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' predictions."""
        return self._to_prediction(self._mean_output(X, "predict", params))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(self._member()).target_tags.multi_output
        return tags
