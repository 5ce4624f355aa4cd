"""How a forest is fitted, whichever way its trees choose their cuts."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import check_is_fitted

from ..._engine import workload
from ..._engine.forest_grower import Task, grow_forest
from ..._engine.predict import prediction
from ..._engine.tree.flat import concatenate
from ..._inputs.results import follows_input
from ..._inputs.targets import apply_class_weight, balancing_weights
from ...backend import Device, get_device
from ...backend.foreign import on_host
from ..base import Classifier
from ..fitting import all_or_nothing, draw_seeds, plan_bootstrap, require_unchanged
from ..members import LazyMembers, describe_member, template_of, tree_members
from ..out_of_bag import Classes, drop_oob_attributes, oob_score
from ..progress import progress
from ..tree import DecisionTreeClassifier, DecisionTreeRegressor
from ..tree_base import CLASSIFIER_CRITERIA, REGRESSOR_CRITERIA, ClassifyingTreeModel, TreeModel
from ..tree_params import GROWTH_CONSTRAINTS

_FOREST_CONSTRAINTS = {
    **GROWTH_CONSTRAINTS,
    "n_estimators": [Interval(Integral, 1, None, closed="left")],
    "bootstrap": ["boolean"],
    "oob_score": ["boolean", callable],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "max_samples": [
        None,
        Interval(RealNotInt, 0.0, None, closed="neither"),
        Interval(Integral, 1, None, closed="left"),
    ],
}


class _Forest(TreeModel, MetaEstimatorMixin):
    # Averaging hides the width of a cell in small nodes, where narrowing it would cost most.
    _refine_from = 4096
    # Ordered by weak means, many categories win splits that they do not deserve, in every tree.
    _doubts_categories = True
    _member_class: Any
    _splitter: str
    _codes: dict
    _seeds: np.ndarray
    _templates: list[Any]
    n_estimators: int
    bootstrap: bool
    oob_score: Any
    max_samples: Any
    random_state: Any
    verbose: int
    warm_start: bool

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X may hold NaN and categories; y may have several columns."""
        if sparse.issparse(y):  # in scikit-learn, only forests make this a ValueError
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        kept = [self._trees] if self.warm_start and hasattr(self, "_trees") else []
        n_kept = sum(map(len, kept))
        if kept:
            require_unchanged(self, "n_features_in_", self._trees.n_features)
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_kept} when warm_start==True"
            )

        outputs_before = self._describe_outputs() if kept else None
        task = self._read_task(X, y, sample_weight, self._splitter == "random", refit=bool(kept))
        if kept and self._describe_outputs() != outputs_before:
            raise ValueError("With warm_start, y must have the classes and columns it first had.")
        if self.n_outputs_ == 1 and np.asarray(on_host(y)).ndim == 2:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.",
                DataConversionWarning,
                stacklevel=3,
            )
        self._n_rows = len(task.y)
        self._bootstrap = None
        if self.bootstrap:
            self._bootstrap = plan_bootstrap(len(task.y), self.max_samples, task.weights)
        task = replace(task, bootstrap=self._bootstrap, reweigh=self._reweighing(task))

        seeds = draw_seeds(self.random_state, self.n_estimators)[n_kept:]
        device = get_device(
            self.device, self.n_jobs, workload.of_forest(task, self.n_estimators), task.X
        )
        if len(seeds):
            with progress(self, len(seeds), "tree") as advance:
                grown = device.run(grow_forest, task, seeds, advance)
            self._trees = concatenate([*kept, grown])
            self._seeds = np.concatenate([self._seeds, seeds]) if kept else seeds
            earlier = self._templates if kept else []
            self._templates = earlier + [self._describe_members()] * len(seeds)
        else:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=3,
            )
        if len(seeds) or not hasattr(self, "oob_score_"):
            drop_oob_attributes(self)
            if self.oob_score:
                self._score_out_of_bag(device, task)
        return self

    def _describe_outputs(self) -> Any:
        return self.n_outputs_

    def _reweighing(self, task: Task) -> Callable[[np.ndarray], np.ndarray] | None:
        return None

    def _score_out_of_bag(self, device: Device, task: Task) -> None:
        outputs = device.run(
            prediction.predict_out_of_bag, self._trees, task.X, self._bootstrap, self._seeds
        )
        truth, estimate, metric = self._keep_oob_outputs(task.y, outputs)
        metric = self.oob_score if callable(self.oob_score) else metric
        self.oob_score_ = oob_score(
            metric, truth, estimate, outputs, task.weights, self._oob_classes(task.y)
        )

    def _keep_oob_outputs(self, y: np.ndarray, outputs: np.ndarray) -> tuple[Any, Any, Any]:
        """Store them; return the truth, the estimate and the default metric."""
        self.oob_prediction_ = self._to_prediction(outputs)
        return self._to_prediction(y), self.oob_prediction_, r2_score

    def _oob_classes(self, y: np.ndarray) -> Classes | None:
        return None

    def _describe_members(self) -> Any:
        return describe_member(self.estimator_, self)

    @property
    def estimator_(self) -> Any:
        """The kind of tree that the members are."""
        check_is_fitted(self)
        return self._member_class(splitter=self._splitter)

    @property
    def estimators_(self) -> LazyMembers:
        """The fitted trees. Assign a list of trees to choose among them or to merge forests."""
        check_is_fitted(self)
        return tree_members(self._templates, self._trees, self._seeds)

    @estimators_.setter
    def estimators_(self, members: Iterable[Any]) -> None:
        check_is_fitted(self)
        members = list(members)

        def layout(tree: Any) -> Any:
            return (
                tree.n_features_in_,
                tree._codes,
                np.ravel(getattr(tree, "n_classes_", 0)).tolist(),
            )

        if not members or not all(
            isinstance(member, self._member_class)
            and hasattr(member, "_trees")
            and member._trees.n_outputs == self._trees.n_outputs
            and layout(member) == layout(self._templates[0])
            for member in members
        ):
            raise ValueError(
                "estimators_ takes fitted gpuens trees with this forest's features and classes."
            )
        self._trees = concatenate([member._trees for member in members])
        self._seeds = np.array([member._seed for member in members])
        self._templates = [template_of(member) for member in members]
        drop_oob_attributes(self)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, sorted, with repeats."""
        check_is_fitted(self)
        rows = np.arange(self._n_rows, dtype=np.int32)
        if self._bootstrap is None:
            return [rows.copy() for _ in self._seeds]
        return [np.repeat(rows, counts) for counts in self._bootstrap.host_counts(self._seeds)]

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """The mean of the trees' values, or the class with the highest mean probability."""
        outputs = self._mean_output(X)
        return self._to_prediction(outputs)

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree; shape (n_rows, n_estimators)."""
        return self._evaluate(prediction.find_leaves, X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """The nodes that each row passes through, and where each tree's columns start."""
        leaves = self.apply(X)
        return prediction.decision_paths(self._trees, leaves), self._trees.starts.copy()

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)


class ForestRegressor(_Forest, RegressorMixin, BaseEstimator):
    _member_class = DecisionTreeRegressor
    _parameter_constraints = {**_FOREST_CONSTRAINTS, "criterion": REGRESSOR_CRITERIA}


class ForestClassifier(_Forest, ClassifyingTreeModel, Classifier, BaseEstimator):
    _member_class = DecisionTreeClassifier
    _parameter_constraints = {
        **_FOREST_CONSTRAINTS,
        "criterion": CLASSIFIER_CRITERIA,
        "class_weight": [dict, list, StrOptions({"balanced", "balanced_subsample"}), None],
    }

    @follows_input
    def predict_proba(self, X: Any) -> Any:
        """The mean of the trees' class shares; a list of arrays if y had several columns."""
        outputs = self._mean_output(X)
        return self._to_probabilities(outputs)

    def _describe_outputs(self) -> Any:
        return [classes.tolist() for classes in self._classes_by_target()]

    def _describe_members(self) -> Any:
        """As in scikit-learn, members predict indices into the forest's classes."""
        member = super()._describe_members()
        member._set_classes([np.arange(n, dtype=float) for n in np.atleast_1d(self.n_classes_)])
        return member

    def _balances_each_draw(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _weigh_classes(
        self, classes: list[np.ndarray], labels: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        if self._balances_each_draw():
            return weights
        return apply_class_weight(self.class_weight, classes, labels, weights, balance=weights)

    def _labels_of(self, y: np.ndarray) -> np.ndarray:
        """From the engine's y to shape (n_rows, n_targets)."""
        return y[:, None] if y.ndim == 1 else self._to_labels(y)

    def _reweighing(self, task: Task) -> Callable[[np.ndarray], np.ndarray] | None:
        if not self._balances_each_draw():
            return None
        labels = self._labels_of(task.y)

        def balance(counts: np.ndarray) -> np.ndarray:
            factors = balancing_weights(labels, counts)
            return factors * (counts.sum() / np.sum(factors * counts))

        return balance

    def _oob_classes(self, y: np.ndarray) -> Classes:
        return Classes(self._classes_by_target(), self._labels_of(y))

    def _keep_oob_outputs(self, y: np.ndarray, outputs: np.ndarray) -> tuple[Any, Any, Any]:
        truth, estimate = self._labels_of(y), self._to_labels(outputs)
        if self.n_outputs_ == 1:
            self.oob_decision_function_ = outputs
            return self.classes_[truth[:, 0]], self.classes_[estimate[:, 0]], accuracy_score
        if set(self.n_classes_) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several "
                "columns, each must have two classes."
            )
        self.oob_decision_function_ = np.stack(self._by_target(outputs), axis=-1)
        return truth, estimate, accuracy_score
