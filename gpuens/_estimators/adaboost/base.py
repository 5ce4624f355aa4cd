"""How AdaBoost is fitted, for classes and numbers. The weights are in `boosting.reweighting`."""

import contextlib
import copy
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.ensemble._base import _set_random_states
from sklearn.utils import get_tags, indexable
from sklearn.utils._param_validation import HasMethods, Interval
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from ..._engine import workload
from ..._engine.boosting.adaptive import AdaptiveRounds, AdaptiveTask, Batch, TreeLearner
from ..._engine.data.columns import by_columns
from ..._engine.tree.flat import Trees, concatenate
from ..._inputs.features import (
    DESCRIPTION,
    categorical_columns,
    copy_description,
    read_training_features,
)
from ..._inputs.targets import read_single_target, read_weights
from ...backend import NO_WORK, Device, get_device
from ..base import Estimator
from ..fitting import DEVICE_CONSTRAINTS, all_or_nothing, draw_seeds
from ..members import describe_member, joins, on_device, take_rows, tree_members
from ..native_members import as_our_tree
from ..tree_base import CRITERION_SYNONYMS
from ..tree_params import check_row_count, growth_limits

ADABOOST_CONSTRAINTS = {
    "estimator": [HasMethods(["fit", "predict"]), None],
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "learning_rate": [Interval(Real, 0, None, closed="neither")],
    "random_state": ["random_state"],
    **DEVICE_CONSTRAINTS,
}


def _grows_by_level(tree: Any) -> bool:
    """Other trees are fitted one by one, by the forests' engine."""
    by_class = is_classifier(tree) and not (tree.class_weight is tree.monotonic_cst is None)
    return tree.splitter == "best" and tree.criterion != "poisson" and not by_class


def _listed_numbers_as_array(X: Any) -> Any:
    """Learners may count on an array, as scikit-learn gives them. Texts and the like stay."""
    if isinstance(X, list | tuple):
        with contextlib.suppress(ValueError):  # the rows differ in length
            if (array := np.asarray(X)).dtype.kind in "biuf":
                return array
    return X


class AdaBoost(Estimator, MetaEstimatorMixin, BaseEstimator):
    """A fitted model has either `_trees` or `_learners`."""

    _trees: Trees
    _learners: list[Any]
    estimator: Any
    n_estimators: int
    learning_rate: float
    random_state: Any
    device: str
    n_jobs: int | None
    n_features_in_: int

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit learners in turn, until one is perfect or no better than chance.

        Trees take NaN and categories in X. Any other learner gets a frame as it is given.
        """
        for name in ("_trees", "_learners", "_template", *DESCRIPTION):
            self.__dict__.pop(name, None)
        y = read_single_target(self, y, numeric=not is_classifier(self))
        check_row_count(len(y))
        weights = read_weights(sample_weight, y)
        rows = np.arange(len(y), dtype=np.int32) if weights is None else np.flatnonzero(weights)
        task = self._read_task(y, weights, rows)
        self.estimator_ = self._learner()
        tree = as_our_tree(self.estimator_)
        if tree is not None and is_classifier(tree) != is_classifier(self):
            raise ValueError(f"{type(self).__name__} cannot boost a {type(tree).__name__}.")
        self._seeds = draw_seeds(self.random_state, self.n_estimators)
        if joins(tree, self.device) and _grows_by_level(tree):
            X = read_training_features(self, X, weights, tree)
            check_consistent_length(X, y)
            work = workload.of_boosting(X.shape, self.n_estimators, 1, tree.max_depth)
            device = get_device(self.device, self.n_jobs, work, X)
            device.run(self._boost_trees, task, tree, X, rows)
        else:
            X = _listed_numbers_as_array(X)
            X = X if sparse.issparse(X) and X.format == "csc" else indexable(X)[0]
            validate_data(self, X, skip_check_array=True)
            check_consistent_length(X, y)
            learner = self.estimator_ if tree is None else tree.set_params(n_jobs=self.n_jobs)
            learner = on_device(learner, self.device)
            # Beside a learner's fit, reweighing is no work.
            device = get_device(self.device, self.n_jobs, NO_WORK, X)
            device.run(self._boost_any, task, learner, take_rows(X, rows), y[rows])
        return self

    def _boost_trees(
        self, device: Device, task: AdaptiveTask, tree: Any, X: Any, rows: np.ndarray
    ) -> None:
        self._template = describe_member(tree, self, shares_parameters=False)
        if is_classifier(self):
            self._template._set_classes([self.classes_])
        categorical, named = categorical_columns(self), copy.copy(tree)
        copy_description(self, named)
        learner = TreeLearner(
            X=by_columns(X),
            rows=rows,
            categorical=categorical,
            criterion=CRITERION_SYNONYMS.get(tree.criterion, tree.criterion),
            limits=growth_limits(named, len(rows), categorical),
        )
        batches = self._judge(AdaptiveRounds(device, task, self._seeds).with_trees(learner), task)
        self._trees = concatenate([batch.trees for batch in batches]).part(0, len(self._seeds))

    def _boost_any(self, device: Device, task: AdaptiveTask, learner: Any, X: Any, y: Any) -> None:
        fitted: list[Any] = []

        def learn(offered: np.ndarray) -> np.ndarray:
            member = clone(learner)
            _set_random_states(member, int(self._seeds[len(fitted)]))
            fitted.append(member)
            return self._fit_learner(member, X, y, offered) - task.origin

        self._judge(AdaptiveRounds(device, task, self._seeds).with_any(learn), task)
        self._learners = fitted[: len(self._seeds)]

    def _judge(self, batches: Iterator[Batch], task: AdaptiveTask) -> list[Any]:
        """Run until a learner ends the fit, and cut `_seeds` down to the learners that stay."""
        chance, seen = 1 - 1 / max(task.n_classes, 2), []
        for batch in batches:
            seen.append(batch)
            if ((batch.errors == 0) | (batch.errors >= chance)).any():
                break
        errors, says = (np.concatenate(each) for each in list(zip(*seen, strict=True))[:2])
        ends = np.flatnonzero((errors == 0) | (errors >= chance))
        n_kept = len(errors)
        if len(ends):
            last = ends[0]
            if last == 0 and errors[0] > 0 and task.n_classes:
                raise ValueError(
                    "The first learner is worse than random, or as good, so AdaBoost cannot go on."
                )
            # A perfect learner stays, as does a regressor's only one.
            says[last], n_kept = 1.0, last + (errors[last] == 0 or last == 0)
        unused = 0, self.n_estimators - n_kept
        self.estimator_weights_ = np.pad(says[:n_kept], unused)
        self.estimator_errors_ = np.pad(errors[:n_kept], unused, constant_values=1)
        self._seeds = self._seeds[:n_kept]
        return seen

    def _learner(self) -> Any:
        raise NotImplementedError

    def _read_task(self, y: np.ndarray, weights: Any, rows: np.ndarray) -> AdaptiveTask:
        raise NotImplementedError

    def _fit_learner(self, member: Any, X: Any, y: np.ndarray, offered: np.ndarray) -> np.ndarray:
        """Fit it to the weights or draws on offer; return its predictions as numbers."""
        raise NotImplementedError

    def _for_learners(self, X: Any) -> Any:
        validate_data(self, X, reset=False, skip_check_array=True)
        return _listed_numbers_as_array(X)

    @property
    def _says(self) -> np.ndarray:
        return np.asarray(self.estimator_weights_[: len(self._seeds)], np.float64)

    @property
    def estimators_(self) -> Any:
        """The fitted learners."""
        check_is_fitted(self)
        if hasattr(self, "_learners"):
            return self._learners
        return tree_members([self._template] * len(self._trees), self._trees, self._seeds)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The learners' importances, averaged by their weights."""
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self._says)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_weights_")

    def __sklearn_tags__(self) -> Any:
        tags, learner = super().__sklearn_tags__(), self._learner()
        accepted = get_tags(learner).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = accepted.allow_nan, accepted.sparse
        return tags
