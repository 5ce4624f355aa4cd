"""How gradient boosting is fitted and evaluated, whatever it predicts."""

import warnings
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_regressor
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from ..._engine import workload
from ..._engine.boosting.gradient import GradientRounds, GradientTask
from ..._engine.boosting.objective import Objective
from ..._engine.cache import derived
from ..._engine.data.columns import by_columns, by_rows
from ..._engine.hist_grower.records import IN_BAG, OUT_OF_BAG, VALIDATION
from ..._engine.predict import prediction
from ..._engine.tree.flat import Trees, concatenate, is_leaf
from ..._inputs.features import categorical_columns
from ...backend import Device, get_device
from ..base import Estimator
from ..fitting import draw_seeds, require_unchanged
from ..members import describe_member, tree_members
from ..progress import progress
from ..tree import DecisionTreeRegressor
from ..tree_base import evaluation_of
from ..tree_params import GROWTH_CONSTRAINTS, check_row_count, growth_limits
from .early_stopping import Patience, best_round, held_out
from .samples import Sample, joined_weights

BOOSTING_CONSTRAINTS: dict[str, list[Any]] = {
    **GROWTH_CONSTRAINTS,
    "learning_rate": [Interval(Real, 0.0, None, closed="left")],
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "subsample": [Interval(Real, 0.0, 1.0, closed="right")],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "validation_fraction": [Interval(Real, 0.0, 1.0, closed="neither")],
    "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), None],
    "tol": [Interval(Real, 0.0, None, closed="left")],
    "l2_regularization": [Interval(Real, 0.0, None, closed="left")],
    "max_bins": [Interval(Integral, 2, 255, closed="both")],
}
RETIRED_CRITERIA = [StrOptions({"deprecated", "friedman_mse", "squared_error"})]
_OPTIONAL_ATTRIBUTES = ("oob_scores_", "oob_score_", "oob_improvement_", "validation_score_")


class BoostedModel(Estimator, MetaEstimatorMixin, BaseEstimator):
    """Raw scores are a start plus the sum over `_trees`, whose leaves include the learning rate."""

    _trees: Trees
    _seeds: np.ndarray
    #: By round, then by role; row 0 is before the first round. It goes on past the rounds that
    #: early stopping keeps, and a validation loss is NaN if its round cannot be the best.
    _losses: np.ndarray
    _rates: np.ndarray
    _templates: list[Any]
    n_trees_per_iteration_: int
    n_features_in_: int
    n_estimators: int
    n_iter_no_change: int | None
    learning_rate: float
    subsample: float
    l2_regularization: float
    max_bins: int
    max_depth: int | None
    tol: float
    validation_fraction: float
    warm_start: bool
    random_state: Any
    device: str
    n_jobs: int | None

    def _resumes(self) -> bool:
        if getattr(self, "criterion", "deprecated") != "deprecated":
            warnings.warn(
                "The parameter `criterion` is deprecated. As in scikit-learn it has no effect.",
                FutureWarning,
                stacklevel=4,
            )
        if not (self.warm_start and hasattr(self, "_trees")):
            return False
        self._check_attributes()
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"estimators_.shape[0]={self.n_estimators_} when warm_start==True"
            )
        return True

    def _check_attributes(self) -> None:
        """More rounds are sized by these, so they must still describe the trees."""
        require_unchanged(self, "n_estimators_", len(self._seeds))
        require_unchanged(self, "n_trees_per_iteration_", self._trees.n_outputs)
        require_unchanged(self, "n_features_in_", self._trees.n_features)

    def _hold_out(self, n: int, resumes: bool, labels: Any = None) -> np.ndarray:
        """Whether to validate on each of `n` things. A warm start picks the same."""
        if not resumes or not hasattr(self, "_split_seed"):
            self._split_seed = int(draw_seeds(self.random_state, 1)[0])
        return held_out(n, self.validation_fraction, self._split_seed, labels)

    def _boost(
        self,
        samples: list[Sample],
        starts: list[Any],
        objective: Objective,
        resumes: bool,
        monitor: Callable[..., Any] | None = None,
    ) -> None:
        """Fit the first sample and validate on any second. `starts` are their X's first scores."""
        comm = samples[0].comm
        check_row_count(comm.allreduce_sum(sum(len(each.rows) for each in samples)))
        n_kept = self.n_estimators_ if resumes else 0
        seeds = draw_seeds(self.random_state, self.n_estimators)[n_kept:]
        if not len(seeds):
            return
        n_outputs, n_rows = self.n_trees_per_iteration_, comm.allreduce_sum(len(samples[0].rows))
        shape = n_rows, samples[0].X.shape[1]
        work = workload.of_boosting(shape, len(seeds), n_outputs, self.max_depth)
        device = get_device(self.device, self.n_jobs, work, samples[0].X)
        own_starts = []
        for sample, start in zip(samples, starts, strict=True):
            if resumes:
                X = by_rows(sample.X)
                start = device.run(prediction.predict_sums, self._trees, X, start)
            own = start[sample.rows] if np.ndim(start) == 2 else np.full((1, n_outputs), start)
            own_starts.append(own.T)
        weights, weight_scale = joined_weights(samples)
        categorical = categorical_columns(self)
        task = GradientTask(
            parts=[(by_columns(each.X), each.rows) for each in samples],
            categorical=categorical,
            y=samples[0].y if len(samples) == 1 else np.concatenate([each.y for each in samples]),
            regresses=is_regressor(self),
            weights=weights,
            starts=own_starts,
            weight_scale=weight_scale,
            objective=objective,
            limits=growth_limits(self, n_rows, categorical),
            max_bins=self.max_bins,
            learning_rate=float(self.learning_rate),
            subsample=float(self.subsample),
            l2=float(self.l2_regularization),
            comm=comm,
        )
        if not resumes:
            self._rates, self._templates = np.empty(0), []
        device.run(self._run_rounds, task, seeds, resumes, monitor)

    def _run_rounds(
        self, device: Device, task: GradientTask, seeds: np.ndarray, resumes: bool, monitor: Any
    ) -> None:
        n_kept = len(self._seeds) if resumes else 0
        trees, losses = ([self._trees], [self._losses[: n_kept + 1].copy()]) if n_kept else ([], [])
        all_seeds = np.concatenate([self._seeds, seeds]) if n_kept else seeds
        earlier = getattr(self, "validation_score_", np.full(n_kept, np.nan))[:n_kept]
        validates, patience, most = len(task.parts) > 1, None, len(seeds)
        if validates and self.n_iter_no_change:
            patience = Patience(self.n_iter_no_change, self.tol)
            most = max(self.n_iter_no_change, 16)

        def keep(only_best: bool) -> None:
            self._losses = np.concatenate(losses)
            validation = self._losses[1:, VALIDATION]
            n_rounds = best_round(validation) if only_best else len(validation)
            self._keep_rounds(concatenate(trees), all_seeds[:n_rounds], task)
            if validates:
                self.validation_score_ = np.concatenate([earlier, validation[n_kept:]])

        with progress(self, len(seeds), "round") as advance:
            for batch in GradientRounds(device, task, len(seeds)).run(
                seeds, 1 if monitor else most
            ):
                if patience and n_kept and len(losses) == 1:
                    # The data may be new, so the earlier rounds compete only as the whole model.
                    opening = batch.losses[0, VALIDATION]
                    if np.isclose(opening, earlier[-1], rtol=1e-12, atol=0):
                        patience.recall(earlier)
                    losses[0][:-1, VALIDATION], losses[0][-1, VALIDATION] = np.nan, opening
                verdicts = [
                    bool(patience and patience.is_over(x)) for x in batch.losses[1:, VALIDATION]
                ]
                n_rounds = verdicts.index(True) + 1 if any(verdicts) else len(verdicts)
                losses.append(batch.losses[bool(losses) : n_rounds + 1])
                trees.append(batch.trees.part(0, n_rounds * task.n_outputs))
                advance(n_rounds, loss=losses[-1][-1, VALIDATION if validates else IN_BAG])
                if monitor:
                    keep(only_best=False)
                    trees[:] = [self._trees]
                    verdicts.append(monitor(self.n_estimators_ - 1, self, {}))
                if any(verdicts):
                    break
        keep(only_best=patience is not None)

    def _keep_rounds(self, trees: Trees, seeds: np.ndarray, task: GradientTask) -> None:
        """As many of the first rounds as there are seeds."""
        n_rounds, n_trees = len(seeds), len(seeds) * task.n_outputs
        self._trees = trees.part(0, n_trees) if n_trees < len(trees) else trees
        self._seeds, self.n_estimators_ = seeds, n_rounds
        self.max_features_ = task.limits.n_drawn_features
        rates, templates = self._rates[:n_rounds], self._templates[:n_trees]
        self._rates = np.pad(
            rates, (0, n_rounds - len(rates)), constant_values=task.learning_rate or 1.0
        )
        template = describe_member(DecisionTreeRegressor(), self)
        self._templates = templates + [template] * (n_trees - len(templates))
        losses = self._losses[: n_rounds + 1]
        self.train_score_ = losses[1:, IN_BAG].copy()
        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if task.subsample < 1:
            self.oob_scores_ = losses[1:, OUT_OF_BAG].copy()
            self.oob_score_ = self.oob_scores_[-1]
            # Rounds that had no rows out of bag add nothing to a running sum.
            gains = -np.diff(losses[:, OUT_OF_BAG])
            self.oob_improvement_ = np.where(np.isnan(gains), 0.0, gains)

    def _start_for(self, X: Any) -> Any:
        """The raw scores before any tree."""
        return 0.0

    def _raw_predict(self, X: Any) -> np.ndarray:
        device, numbers = evaluation_of(self, X)
        return device.run(prediction.predict_sums, self._trees, numbers, self._start_for(X))

    def _staged_raw_predict(self, X: Any) -> Iterator[np.ndarray]:
        device, numbers = evaluation_of(self, X)
        raw, trees, step = self._start_for(X), self._trees, self._trees.n_outputs
        for first in range(0, len(trees), step):
            raw = device.run(prediction.predict_sums, trees.part(first, first + step), numbers, raw)
            yield raw.copy()

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree; a classifier's has a last axis for the trees of a round."""
        device, numbers = evaluation_of(self, X)
        return device.run(prediction.find_leaves, self._trees, numbers)

    @property
    def estimators_(self) -> np.ndarray:
        """The trees, before the learning rate; shape (n_estimators_, n_trees_per_iteration_)."""
        check_is_fitted(self)

        def make() -> np.ndarray:
            rates = self._rates.repeat(self._trees.n_outputs)
            values = self._trees.nodes[is_leaf(self._trees.links), 0].view(np.float64)
            trees = self._trees.with_leaves(values / rates.repeat(self._trees.n_leaves()), 0, 1)
            members = tree_members(
                self._templates, trees, self._seeds.repeat(self._trees.n_outputs)
            )
            array = np.fromiter(members, object, len(members)).reshape(len(self._seeds), -1)
            array.flags.writeable = False
            return array

        return derived(self._trees, "estimators_", make)

    @property
    def best_iteration_(self) -> int:
        """The round with the lowest validation loss, counted from 1.

        With `n_iter_no_change` the model ends at this round. Without validation there is none.

        Returns
        -------
        int
        """
        check_is_fitted(self)
        if not hasattr(self, "validation_score_"):
            raise AttributeError("best_iteration_ needs a fit with n_iter_no_change or X_val.")
        return best_round(self._losses[1:, VALIDATION])

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        gains = self._trees.gains()
        return gains / gains.sum() if gains.any() else gains

    def __len__(self) -> int:
        check_is_fitted(self)
        return len(self._seeds)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def get_metadata_routing(self) -> Any:
        """It asks for validation data by default, as `HistGradientBoosting*` does."""
        requests = super().get_metadata_routing()
        requests.fit.add_auto_request(*(x for x in requests.fit.requests if x.endswith("_val")))
        return requests

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags
