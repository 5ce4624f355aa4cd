"""How gradient boosting is fitted and evaluated, whatever it predicts."""

import warnings
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import train_test_split
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from ._fitting import draw_seeds
from ._limits import GROWTH_CONSTRAINTS, check_row_count, growth_limits
from ._members import describe_member, tree_members
from ._progress import progress
from ._samples import Sample, joined_weights
from ._tree_model import evaluation_of
from .backend import Device, get_device
from .engine import prediction, workload
from .engine.boosting.gradient import GradientRounds, GradientTask
from .engine.boosting.objective import Objective
from .engine.columns import by_columns, by_rows
from .engine.derived import derived
from .engine.levels.records import IN_BAG, OUT_OF_BAG, VALIDATION
from .engine.trees import Trees, concatenate, is_leaf
from .inputs.features import categorical_columns
from .tree import DecisionTreeRegressor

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


class _Patience:
    """scikit-learn's rule: stop when the loss is not `tol` below one of the last few."""

    def __init__(self, n_rounds: int, tol: float) -> None:
        self.recent, self.tol = [np.inf] * n_rounds, tol

    def is_over(self, loss: float) -> bool:
        if not loss + self.tol < max(self.recent):
            return True
        self.recent = [*self.recent[1:], loss]
        return False


class BoostedModel(MetaEstimatorMixin, BaseEstimator):
    """Raw scores are a start plus the sum over `_trees`, whose leaves include the learning rate."""

    _trees: Trees
    _seeds: np.ndarray
    #: By round, then by role; row 0 is before the first round.
    _losses: np.ndarray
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
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"estimators_.shape[0]={self.n_estimators_} when warm_start==True"
            )
        return True

    def _hold_out(self, n: int, resumes: bool, strata: Any = None) -> list[np.ndarray]:
        """Which of `n` things to fit, and which to validate on. A warm start picks the same."""
        if not resumes or not hasattr(self, "_split_seed"):
            self._split_seed = int(draw_seeds(self.random_state, 1)[0])
        halves = train_test_split(
            np.arange(n),
            test_size=self.validation_fraction,
            random_state=self._split_seed,
            stratify=strata,
        )
        return [np.sort(half) for half in halves]

    def _boost(
        self,
        samples: list[Sample],
        starts: list[Any],
        objective: Objective,
        resumes: bool,
        monitor: Callable[..., Any] | None = None,
    ) -> None:
        """Fit the first sample and validate on any second. `starts` are their X's first scores."""
        crew = samples[0].crew
        check_row_count(crew.sum(sum(len(each.rows) for each in samples)))
        n_kept = self.n_estimators_ if resumes else 0
        seeds = draw_seeds(self.random_state, self.n_estimators)[n_kept:]
        if not len(seeds):
            return
        n_outputs, n_rows = self.n_trees_per_iteration_, crew.sum(len(samples[0].rows))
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
            weights=weights,
            starts=own_starts,
            weight_scale=weight_scale,
            objective=objective,
            limits=growth_limits(self, n_rows, categorical),
            max_bins=self.max_bins,
            learning_rate=float(self.learning_rate),
            subsample=float(self.subsample),
            l2=float(self.l2_regularization),
            crew=crew,
        )
        self._rates: np.ndarray = self._rates if resumes else np.empty(0)
        self._templates: list[Any] = self._templates if resumes else []
        kept = (self._trees, self._seeds, self._losses) if resumes else None
        device.run(self._run_rounds, task, seeds, kept, monitor)

    def _run_rounds(
        self, device: Device, task: GradientTask, seeds: np.ndarray, kept: Any, monitor: Any
    ) -> None:
        trees, losses = ([kept[0]], [kept[2]]) if kept else ([], [])
        all_seeds = np.concatenate([kept[1], seeds]) if kept else seeds
        validates, patience, most = len(task.parts) > 1, None, len(seeds)
        if validates and self.n_iter_no_change:
            patience = _Patience(self.n_iter_no_change, self.tol)
            most = max(self.n_iter_no_change, 16)

        def keep() -> None:
            self._keep_rounds(concatenate(trees), all_seeds, np.concatenate(losses), task)

        with progress(self, len(seeds), "round") as advance:
            for batch in GradientRounds(device, task, len(seeds)).run(
                seeds, 1 if monitor else most
            ):
                verdicts = [
                    bool(patience and patience.is_over(x)) for x in batch.losses[1:, VALIDATION]
                ]
                n_rounds = verdicts.index(True) + 1 if any(verdicts) else len(verdicts)
                losses.append(batch.losses[bool(losses) : n_rounds + 1])
                trees.append(batch.trees.part(0, n_rounds * self.n_trees_per_iteration_))
                advance(n_rounds, loss=losses[-1][-1, VALIDATION if validates else IN_BAG])
                if monitor:
                    keep()
                    trees[:] = [self._trees]
                    verdicts.append(monitor(self.n_estimators_ - 1, self, {}))
                if any(verdicts):
                    break
        keep()

    def _keep_rounds(
        self, trees: Trees, seeds: np.ndarray, losses: np.ndarray, task: GradientTask
    ) -> None:
        self.n_estimators_: int = len(losses) - 1
        self._trees, self._seeds, self._losses = trees, seeds[: self.n_estimators_], losses
        self.max_features_ = task.limits.n_drawn_features
        rates = self._rates[: self.n_estimators_]
        self._rates = np.pad(
            rates, (0, self.n_estimators_ - len(rates)), constant_values=task.learning_rate or 1.0
        )
        template = describe_member(DecisionTreeRegressor(), self)
        self._templates = self._templates + [template] * (len(trees) - len(self._templates))
        self.train_score_ = losses[1:, IN_BAG].copy()
        for name in _OPTIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if len(task.parts) > 1:
            self.validation_score_ = losses[1:, VALIDATION].copy()
        if task.subsample < 1:
            self.oob_scores_ = losses[1:, OUT_OF_BAG].copy()
            self.oob_score_ = self.oob_scores_[-1]
            self.oob_improvement_ = -np.diff(losses[:, OUT_OF_BAG])

    def _start_for(self, X: Any) -> Any:
        """The raw scores before any tree."""
        return 0.0

    def _raw_predict(self, X: Any) -> np.ndarray:
        device, numbers = evaluation_of(self, X)
        return device.run(prediction.predict_sums, self._trees, numbers, self._start_for(X))

    def _staged_raw_predict(self, X: Any) -> Iterator[np.ndarray]:
        device, numbers = evaluation_of(self, X)
        raw, trees, step = self._start_for(X), self._trees, self.n_trees_per_iteration_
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
            rates = self._rates.repeat(self.n_trees_per_iteration_)
            values = self._trees.nodes[is_leaf(self._trees.links), 0].view(np.float64)
            trees = self._trees.with_leaves(values / rates.repeat(self._trees.n_leaves()), 0, 1)
            members = tree_members(
                self._templates, trees, self._seeds.repeat(self.n_trees_per_iteration_)
            )
            array = np.fromiter(members, object, len(members)).reshape(self.n_estimators_, -1)
            array.flags.writeable = False
            return array

        return derived(self._trees, "estimators_", make)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        gains = self._trees.gains()
        return gains / gains.sum() if gains.any() else gains

    def __len__(self) -> int:
        check_is_fitted(self)
        return self.n_estimators_

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trees")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags
