"""What the gradient boosting classifier and regressor share: reading the data, and the start."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import indexable
from sklearn.utils.validation import check_consistent_length

from ... import losses
from ..._engine.collective import LOCAL, Communicator, own_rows
from ..._inputs.features import read_features, read_training_features
from ..._inputs.targets import TargetSchema, read_single_target, read_weights
from ..._model.fitted import model_of
from ..._model.prediction import start_scores
from ..._sklearn_compat import HasMethods, StrOptions
from ...losses import Loss, check_targets, objective_of
from ..fitting import all_or_nothing
from ..members import on_device, take_rows
from .early_stopping import held_out
from .history import Start, n_trees_per_round
from .rounds import BOOSTING_CONSTRAINTS, RETIRED_CRITERIA, BoostedModel
from .samples import Sample, live_sample

SHARED_CONSTRAINTS = {
    **BOOSTING_CONSTRAINTS,
    "criterion": RETIRED_CRITERIA,
    "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict"])],
}
CLASSIFICATION_LOSSES: dict[str, Any] = {
    "log_loss": losses.LogLoss,
    "exponential": losses.Exponential,
}
REGRESSION_LOSSES: dict[str, Any] = {
    "squared_error": losses.SquaredError,
    "absolute_error": losses.AbsoluteError,
    "huber": losses.Huber,
    "quantile": losses.Quantile,
    "poisson": losses.Poisson,
    "gamma": losses.Gamma,
    "tweedie": losses.Tweedie,
}


def resolve_loss(estimator: Any) -> Loss:
    loss, own, others = estimator.loss, REGRESSION_LOSSES, CLASSIFICATION_LOSSES
    if is_classifier(estimator):
        own, others = others, own
    elif estimator.alpha not in (0.9, getattr(loss, "alpha", estimator.alpha)):
        raise ValueError(f"alpha={estimator.alpha} contradicts loss={loss!r}.")
    if isinstance(loss, tuple(others.values())):
        raise ValueError(f"The loss {loss!r} is for another task. Use one of {', '.join(own)}.")
    if not isinstance(loss, str):
        return copy.copy(loss)  # a later `set_params` must not reach the fitted model
    return own[loss](estimator.alpha) if loss in ("huber", "quantile") else own[loss]()


def _best_constant(loss: Loss, targets: TargetSchema, sample: Sample) -> np.ndarray:
    weights, _ = sample.relative_weights()
    if targets.n_outputs > 2:
        priors = losses.log_priors(sample.y, weights, targets.n_classes, sample.comm)
        return priors - priors.mean()
    # Only the losses that several workers can fit take a communicator.
    comm = {"comm": sample.comm} if sample.comm.size > 1 else {}
    return np.array([loss.baseline(sample.y, weights, **comm)])


class GradientBoosting(BoostedModel):
    init: Any
    categorical_features: Any

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        monitor: Callable[..., Any] | None = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Add trees round by round, each fitted to the gradient of the loss.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, which may hold missing values and categories.
        y : array-like of shape (n_samples,)
            The targets: class labels for a classifier, numbers for a regressor.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights, finite and not negative. A row of zero weight has no effect.
        monitor : callable or None, default=None
            Called after each round as `monitor(round, model, {})`, with rounds counted from 0. A
            true result stops the fit.
        X_val : {array-like, sparse matrix, dataframe} or None, default=None
            Validation rows, whose loss goes to `validation_score_`. Early stopping uses them in
            place of a `validation_fraction`.
        y_val : array-like or None, default=None
            The targets of `X_val`.
        sample_weight_val : array-like or None, default=None
            The weights of `X_val`.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val go together, and sample_weight_val needs both.")
        earlier, loss, name = self._earlier_model(), resolve_loss(self), type(self).__name__
        if (
            earlier is not None
            and type(loss).to_output is not type(earlier.predictor.loss).to_output
        ):
            raise ValueError(
                f"With warm_start, {loss!r} cannot go on from the scores of "
                f"{earlier.predictor.loss!r}."
            )
        X, comm = own_rows(X)
        features, targets = (earlier.features, earlier.targets) if earlier else (None, None)
        targets, y, weights = self._read_targets(y, sample_weight, targets, comm)
        features, numbers = read_training_features(
            X, weights, self.categorical_features, name, features, comm
        )
        check_consistent_length(numbers, y)
        samples, given, seed = [live_sample(numbers, y, weights, comm)], [X], None
        if X_val is not None:
            held = (
                read_features(features, X_val, name),
                *self._read_targets(y_val, sample_weight_val, targets)[1:],
            )
            check_consistent_length(*held)
            samples, given = [*samples, live_sample(*held)], [X, X_val]
        elif self.n_iter_no_change is not None:
            seed = self._validation_seed(earlier)
            samples = self._hold_out(samples[0], targets, seed)
            given *= len(samples)
        for sample in samples:
            if len(sample.y):
                check_targets(loss, sample.y)

        if earlier is None:
            baseline, init = self._fit_init(loss, targets, X, samples[0])
        else:
            baseline, init = earlier.predictor.baseline, earlier.predictor.init
        start = Start(features, targets, baseline, init, loss, seed, earlier)
        first_scores = [start_scores(start, targets, each) for each in given]
        self._boost(start, samples, first_scores, objective_of(loss, start.n_outputs), monitor)
        return self

    def _read_targets(
        self, y: Any, sample_weight: Any, known: TargetSchema | None, comm: Communicator = LOCAL
    ) -> tuple[TargetSchema, np.ndarray, Any]:
        y = read_single_target(self, y, numeric=not is_classifier(self))
        return self._encode_targets(y, read_weights(sample_weight, y, comm), known, comm)

    def _hold_out(self, sample: Sample, targets: TargetSchema, seed: int) -> list[Sample]:
        comm, strata = sample.comm, None
        if targets.classes is not None:
            strata = comm.join(sample.y.astype(np.min_scalar_type(targets.n_classes)), sample.rows)
        is_held = held_out(
            comm.allreduce_sum(len(sample.y)), self.validation_fraction, seed, strata
        )
        if not is_held.any():  # no class can spare a row
            return [sample]
        own = is_held[comm.places(sample.rows)] if comm.size > 1 else is_held
        return [sample.take(np.flatnonzero(chosen)) for chosen in (~own, own)]

    def _fit_init(
        self, loss: Loss, targets: TargetSchema, X: Any, sample: Sample
    ) -> tuple[Any, Any]:
        """The `baseline` and `init` of a `TreeEnsemble`."""
        if self.init is None:
            return _best_constant(loss, targets, sample), None
        if isinstance(self.init, str):
            return np.zeros(n_trees_per_round(targets)), self.init
        weighted = {} if sample.weights is None else {"sample_weight": sample.weights}
        init = on_device(clone(self.init, safe=False), self.device)
        try:
            init.fit(take_rows(indexable(X)[0], sample.rows), sample.y, **weighted)
        except (TypeError, ValueError) as error:
            if weighted and "sample_weight" in str(error):
                raise ValueError(
                    f"The initial estimator {type(init).__name__} does not support sample weights."
                ) from error
            raise
        return None, init

    @property
    def init_(self) -> Any:
        """The estimator of the first scores, or "zero"."""
        predictor = model_of(self).predictor
        if predictor.init is None:
            return self._constant_estimator(self._to_output(predictor.baseline))
        return predictor.init

    def _to_output(self, raw: np.ndarray) -> np.ndarray:
        return self.model_.predictor.loss.to_output(raw)

    def _encode_targets(
        self, y: np.ndarray, weights: Any, known: TargetSchema | None, comm: Communicator
    ) -> tuple[TargetSchema, np.ndarray, Any]:
        """With floats for the engine, and the rows' final weights. y must suit any `known`."""
        raise NotImplementedError

    def _constant_estimator(self, output: np.ndarray) -> Any:
        raise NotImplementedError
