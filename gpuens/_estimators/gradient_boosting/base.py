"""What the gradient boosting classifier and regressor share: reading the data, and the start."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import indexable
from sklearn.utils._param_validation import HasMethods, StrOptions
from sklearn.utils.validation import check_consistent_length

from ..._engine.collective import LOCAL, Communicator, own_rows
from ..._inputs.features import read_features, read_training_features
from ..._inputs.targets import read_single_target, read_weights
from ...losses import Loss
from ..fitting import all_or_nothing
from ..members import on_device, take_rows
from .rounds import BOOSTING_CONSTRAINTS, RETIRED_CRITERIA, BoostedModel
from .samples import Sample, live_sample

SHARED_CONSTRAINTS = {
    **BOOSTING_CONSTRAINTS,
    "criterion": RETIRED_CRITERIA,
    "init": [StrOptions({"zero"}), None, HasMethods(["fit", "predict"])],
}


class GradientBoosting(BoostedModel):
    init: Any
    _loss: Loss
    _baseline: Any
    _init: Any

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
        """Add trees round by round. X may hold NaN and categories.

        The loss on `X_val` and `y_val` goes to `validation_score_`, and with `n_iter_no_change` it
        stops the fit, in place of the loss on a `validation_fraction`. `monitor(round, model, {})`
        is called after each round, and stops the fit by returning True.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val go together, and sample_weight_val needs both.")
        resumes = self._resumes()
        loss = self._resolve_loss()
        if resumes and type(loss).to_output is not type(self._loss).to_output:
            raise ValueError(
                f"With warm_start, {loss!r} cannot go on from the scores of {self._loss!r}."
            )
        self._loss = copy.copy(loss)  # a later `set_params` must not reach the fitted model
        X, comm = own_rows(X)
        y, weights = self._read_targets(y, sample_weight, not resumes, comm)
        numbers = (
            read_features(self, X)
            if resumes
            else read_training_features(self, X, weights, comm=comm)
        )
        check_consistent_length(numbers, y)
        samples, given = [live_sample(numbers, y, weights, comm)], [X]
        if X_val is not None:
            held = read_features(self, X_val), *self._read_targets(y_val, sample_weight_val, False)
            check_consistent_length(*held)
            samples, given = [*samples, live_sample(*held)], [X, X_val]
        elif self.n_iter_no_change is not None:
            samples = self._divide(samples[0], resumes)
            given *= len(samples)
        for sample in samples:
            if len(sample.y):
                self._loss._check_targets(sample.y)

        if not resumes:
            self._fit_start(X, samples[0])
        starts = [self._start_for(each) for each in given]
        objective = self._loss._objective(self.n_trees_per_iteration_)
        self._boost(samples, starts, objective, resumes, monitor)
        return self

    def _read_targets(
        self, y: Any, sample_weight: Any, learns: bool, comm: Communicator = LOCAL
    ) -> tuple[np.ndarray, Any]:
        y = read_single_target(self, y, numeric=not is_classifier(self))
        return self._encode_targets(y, read_weights(sample_weight, y, comm), learns, comm)

    def _divide(self, sample: Sample, resumes: bool) -> list[Sample]:
        comm, strata = sample.comm, None
        if is_classifier(self):
            compact = sample.y.astype(np.min_scalar_type(self.n_trees_per_iteration_))
            strata = comm.join(compact, sample.rows)
        is_held = self._hold_out(comm.allreduce_sum(len(sample.y)), resumes, strata)
        if not is_held.any():  # no class can spare a row
            return [sample]
        own = is_held[comm.places(sample.rows)] if comm.size > 1 else is_held
        return [sample.take(np.flatnonzero(chosen)) for chosen in (~own, own)]

    def _fit_start(self, X: Any, sample: Sample) -> None:
        if self.init is None:
            self._baseline, self._init = self._best_constant(sample), None
        elif isinstance(self.init, str):
            self._baseline, self._init = np.zeros(self.n_trees_per_iteration_), self.init
        else:
            weighted = {} if sample.weights is None else {"sample_weight": sample.weights}
            self._baseline, self._init = None, on_device(clone(self.init, safe=False), self.device)
            try:
                self.init_.fit(take_rows(indexable(X)[0], sample.rows), sample.y, **weighted)
            except (TypeError, ValueError) as error:
                if weighted and "sample_weight" in str(error):
                    name = type(self.init).__name__
                    raise ValueError(
                        f"The initial estimator {name} does not support sample weights."
                    ) from error
                raise

    @property
    def init_(self) -> Any:
        """The estimator of the first scores, or "zero"."""
        if self._init is None:
            return self._constant_estimator(self._loss.to_output(self._baseline))
        return self._init

    def _start_for(self, X: Any) -> Any:
        if self._baseline is not None:
            return self._baseline
        start = self._loss.from_output(self._init_output(X))
        if not np.isfinite(start).all():
            raise ValueError(f"init, a {type(self.init_).__name__}, predicts NaN or infinity.")
        return start

    def _resolve_loss(self) -> Loss:
        raise NotImplementedError

    def _encode_targets(
        self, y: np.ndarray, weights: Any, learns: bool, comm: Communicator
    ) -> tuple[np.ndarray, Any]:
        """Floats for the engine, and the rows' final weights. Only if it `learns` may y be new."""
        raise NotImplementedError

    def _best_constant(self, sample: Sample) -> np.ndarray:
        weights, _ = sample.relative_weights()
        # Only the losses that a crew can fit take one.
        comm = {"comm": sample.comm} if sample.comm.size > 1 else {}
        return np.array([self._loss.baseline(sample.y, weights, **comm)])

    def _constant_estimator(self, output: np.ndarray) -> Any:
        raise NotImplementedError

    def _init_output(self, X: Any) -> np.ndarray:
        raise NotImplementedError
