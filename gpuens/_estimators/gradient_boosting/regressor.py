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
    """Gradient boosting with the parameters and attributes of scikit-learn's.

    It adds `l2_regularization`, `max_bins`, `categorical_features` and `monotonic_cst` as in
    `HistGradientBoostingRegressor`, and `n_jobs` and `device`. `loss` may also be "poisson",
    "gamma", "tweedie" or a `gpuens.losses.Loss`.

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
        """The mean, median or quantile that the loss aims at."""
        raw = raw_scores(self, X)
        return self._to_output(raw[:, 0])

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (self._to_output(raw[:, 0]) for raw in self._staged_raw_scores(X))
