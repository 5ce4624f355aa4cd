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
    """Bagging with the parameters and attributes of scikit-learn's. It adds `device`.

    Trees and nearest neighbours, ours or scikit-learn's, are all fitted together on the device.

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
        """The mean of the members' probabilities, or their shares of the vote if they have none."""
        return self._mean_output(X, "predict_proba", params)

    @follows_input
    def predict_log_proba(self, X: Any, **params: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return links.log(self._mean_output(X, "predict_log_proba", params))

    @follows_input
    def predict(self, X: Any, **params: Any) -> np.ndarray:
        """The class with the highest mean probability."""
        return model_of(self).targets.to_prediction(self._mean_output(X, "predict", params))

    @available_if(lambda self: hasattr(unfitted_member(self), "decision_function"))
    @follows_input
    def decision_function(self, X: Any, **params: Any) -> np.ndarray:
        """The mean of the members' decision functions."""
        n_classes, routed = (
            model_of(self).targets.n_classes,
            self._route("decision_function", params),
        )
        return mean_over_members(self, X, _decision_of, n_classes, routed)
