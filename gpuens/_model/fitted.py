"""A fitted model: all that an estimator learns, as values that nothing changes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._inputs.features import FeatureSchema
from .._inputs.targets import TargetSchema
from .draws import Draws
from .predictors import Predictor


@dataclass(frozen=True, eq=False)
class Template:
    """A tree of an ensemble without its nodes and seed, from which `estimators_` makes it."""

    #: Unfitted.
    estimator: Any
    #: Bagging leaves these out, since each of its trees has columns of its own.
    features: FeatureSchema | None = None
    targets: TargetSchema | None = None


@dataclass(frozen=True, eq=False)
class TrainingHistory:
    """For `warm_start`, `estimators_` and reports. Prediction never reads it."""

    #: By tree.
    templates: tuple[Template, ...] = ()
    #: By round of gradient boosting.
    learning_rates: np.ndarray | None = None
    #: By round, then for the training, validation and out-of-bag rows. Row 0 is before the first
    #: round. It goes on past the rounds that early stopping keeps, and a validation loss is NaN if
    #: its round cannot be the best.
    losses: np.ndarray | None = None
    validation_seed: int | None = None
    #: The other fitted attributes, such as `oob_score_`, by their public names.
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel[P: Predictor]:
    features: FeatureSchema
    targets: TargetSchema
    predictor: P
    draws: Draws = field(default_factory=Draws)
    history: TrainingHistory = field(default_factory=TrainingHistory)


class ModelOwner:
    """What code below the estimators knows of one."""

    model_: FittedModel[Any]
    device: str
    n_jobs: int | None


def model_of(estimator: Any) -> FittedModel[Any]:
    """Raises NotFittedError, or a ValueError for an estimator that is not ours."""
    if not isinstance(estimator, ModelOwner):
        kind = type(estimator)
        raise ValueError(
            f"A {kind.__name__} from {kind.__module__} is not a gpuens model. Of a search pass "
            "best_estimator_, and of a pipeline its last step."
        )
    if not hasattr(estimator, "model_"):
        check_is_fitted(estimator)
    return estimator.model_


def unfrozen(estimator: Any) -> Any:
    return unfrozen(estimator.estimator) if isinstance(estimator, FrozenEstimator) else estimator
