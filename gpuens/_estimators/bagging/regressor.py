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
    """Bagging with the parameters and attributes of scikit-learn's. It adds `device`.

    Trees and nearest neighbours, ours or scikit-learn's, are all fitted together on the device.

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
        """The mean of the members' predictions."""
        return model_of(self).targets.to_prediction(self._mean_output(X, "predict", params))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = get_tags(unfitted_member(self)).target_tags.multi_output
        return tags
