"""How a forest is fitted, whichever way its trees choose their cuts."""

import copy
import warnings
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning

from ..._engine import workload
from ..._engine.data.sampling import Bootstrap
from ..._engine.forest_grower import Task, grow_forest
from ..._engine.predict.prediction import decision_paths, predict_out_of_bag
from ..._engine.tree.flat import concatenate
from ..._inputs.results import follows_input
from ..._inputs.targets import apply_class_weight, balancing_weights
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, Template, TrainingHistory, model_of
from ..._model.prediction import leaves_of
from ..._model.predictors import TreeEnsemble
from ..._sklearn_compat import Interval, RealNotInt, StrOptions
from ...backend import get_device
from ...backend.foreign import on_host
from ..base import Classifier, fitted_attributes, set_model
from ..fitting import (
    all_or_nothing,
    draw_seeds,
    n_members_kept,
    plan_bootstrap,
    warn_of_no_new_members,
)
from ..members import LazyMembers, inherit_parameters, member_template, tree_members
from ..out_of_bag import out_of_bag_attributes
from ..progress import progress
from ..tree import DecisionTreeClassifier, DecisionTreeRegressor
from ..tree_base import (
    CLASSIFIER_CRITERIA,
    REGRESSOR_CRITERIA,
    ClassifyingTreeModel,
    TrainingData,
    TreeModel,
    growth_task,
)
from ..tree_params import GROWTH_CONSTRAINTS

#: Averaging hides the width of a cell in smaller nodes, where narrowing it would cost most.
_REFINED_FROM_ROWS = 4096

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


def _draws(seeds: np.ndarray, bootstrap: Bootstrap | None, n_rows: int) -> Draws:
    return Draws(seeds, () if bootstrap is None else ((bootstrap, len(seeds)),), n_rows=n_rows)


def _outputs_of(model: FittedModel[Any] | TrainingData) -> Any:
    return model.targets.n_targets, [each.tolist() for each in model.targets.classes or ()]


def _layout_of(model: Any) -> Any:
    """What trees must share to be averaged."""
    features, targets = model.features, model.targets
    return features.n_features, features.categories, targets.n_targets, [*targets.class_starts()]


def _template_of(member: Any) -> Template:
    model, unfitted = member.model_, copy.copy(member)
    for name in fitted_attributes(member, model):
        vars(unfitted).pop(name, None)
    return Template(unfitted, model.features, model.targets)


class _Forest(TreeModel, MetaEstimatorMixin):
    _member_class: Any
    _splitter: str
    n_estimators: int
    bootstrap: bool
    oob_score: Any
    max_samples: Any
    random_state: Any

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, which may hold missing values and categories.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets: class labels for a classifier, numbers for a regressor.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights, finite and not negative. With `bootstrap=True` they set the
            probabilities of the draw. A row of zero weight has no effect.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        earlier = self._earlier_model()
        n_kept = n_members_kept(self, earlier, "len(estimators_)")
        data = self._read_forest_data(X, y, sample_weight, earlier)
        task = self._task(data)
        seeds = new_seeds = draw_seeds(self.random_state, self.n_estimators)[n_kept:]
        device = get_device(
            self.device, self.n_jobs, workload.of_forest(task, self.n_estimators), task.X
        )

        parts, history = [], TrainingHistory()
        if earlier is not None:
            parts, history = [earlier.predictor.trees], earlier.history
            seeds = np.concatenate([earlier.draws.seeds, new_seeds])
        if len(new_seeds):
            with progress(self, len(new_seeds), "tree") as advance:
                parts.append(device.run(grow_forest, task, new_seeds, advance))
            history = TrainingHistory(history.templates + (self._template(data),) * len(new_seeds))
        else:
            warn_of_no_new_members()
        trees = concatenate(parts)
        del parts  # or a warm start would hold its trees twice

        if self.oob_score and "oob_score_" not in history.attributes:
            outputs = device.run(predict_out_of_bag, trees, task.X, task.bootstrap, seeds)
            metric = self.oob_score if callable(self.oob_score) else None
            scores = out_of_bag_attributes(data.targets, data.y, outputs, data.weights, metric)
            history = replace(history, attributes=scores)
        draws = _draws(seeds, task.bootstrap, len(data.y))
        set_model(
            self, FittedModel(data.features, data.targets, TreeEnsemble(trees), draws, history)
        )
        return self

    def _read_forest_data(
        self, X: Any, y: Any, sample_weight: Any, earlier: FittedModel[Any] | None
    ) -> TrainingData:
        if sparse.issparse(y):  # in scikit-learn, only forests make this a ValueError
            raise ValueError("sparse multilabel-indicator for y is not supported.")
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_samples` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        data = self._read_data(X, y, sample_weight, earlier.features if earlier else None)
        if earlier is not None and _outputs_of(earlier) != _outputs_of(data):
            raise ValueError("With warm_start, y must have the classes and columns it first had.")
        if data.targets.n_targets == 1 and np.asarray(on_host(y)).ndim == 2:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.",
                DataConversionWarning,
                stacklevel=4,
            )
        return data

    def _task(self, data: TrainingData) -> Task:
        task, bootstrap = growth_task(self, data, random_cuts=self._splitter == "random"), None
        if self.bootstrap:
            bootstrap = plan_bootstrap(len(data.y), self.max_samples, data.weights)
        return replace(
            task,
            bootstrap=bootstrap,
            reweigh=self._reweighing(data.y),
            refine_from=_REFINED_FROM_ROWS,
            # Ordered by weak means, many categories win undeserved splits, in every tree.
            doubts_categories=True,
        )

    def _reweighing(self, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
        """From one tree's counts of draws to factors on them."""
        return None

    def _template(self, data: TrainingData) -> Template:
        """As in scikit-learn, members predict indices into the forest's classes."""
        tree, targets = self._member_class(splitter=self._splitter), data.targets
        if targets.classes is not None:
            targets = replace(
                targets, classes=[np.arange(len(x), dtype=float) for x in targets.classes]
            )
        return member_template(inherit_parameters(tree, self), data.features, targets)

    @property
    def estimator_(self) -> Any:
        """The kind of tree that the members are."""
        model_of(self)
        return self._member_class(splitter=self._splitter)

    @property
    def estimators_(self) -> LazyMembers:
        """The fitted trees. Assign a list of trees to choose among them or to merge forests."""
        model = model_of(self)
        return tree_members(model.history.templates, model.predictor.trees, model.draws.seeds)

    @estimators_.setter
    def estimators_(self, members: Iterable[Any]) -> None:
        model, members = model_of(self), list(members)
        if not members or not all(
            isinstance(member, self._member_class)
            and hasattr(member, "model_")
            and _layout_of(member.model_) == _layout_of(model)
            for member in members
        ):
            raise ValueError(
                "estimators_ takes fitted gpuens trees with this forest's features and classes."
            )
        trees = concatenate([member.model_.predictor.trees for member in members])
        seeds = np.concatenate([member.model_.draws.seeds for member in members])
        bootstrap = model.draws.row_draws[0][0] if model.draws.row_draws else None
        draws = _draws(seeds, bootstrap, model.draws.n_rows)
        history = TrainingHistory(tuple(map(_template_of, members)))
        set_model(self, replace(model, predictor=TreeEnsemble(trees), draws=draws, history=history))

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, sorted, with repeats."""
        draws = model_of(self).draws
        rows = np.arange(draws.n_rows, dtype=np.int32)
        if not draws.row_draws:
            return [rows.copy() for _ in draws.seeds]
        return [np.repeat(rows, counts) for counts in draws.row_counts()]

    @follows_input
    def predict(self, X: Any) -> np.ndarray:
        """Predict the trees' mean value, or the class of highest mean probability.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Numbers for a regressor, and labels from `classes_` for a classifier.
        """
        return self._predict(X)

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
            The leaves' node numbers, each within its own tree.
        """
        return leaves_of(self, X)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Find the nodes that each row passes through in each tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            In CSR format, with 1 where a row passes through a node.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree i has the columns from `n_nodes_ptr[i]` up to `n_nodes_ptr[i + 1]`.
        """
        trees = model_of(self).predictor.trees
        return decision_paths(trees, self.apply(X)), trees.starts.copy()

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
        """Predict the mean of the trees' class probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or list of ndarray
            A column for each of `classes_`; for several outputs, an array for each.
        """
        return self._predict_proba(X)

    def _balances_each_draw(self) -> bool:
        return self.bootstrap and self.class_weight == "balanced_subsample"

    def _weigh_classes(
        self, classes: list[np.ndarray], labels: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray | None:
        if self._balances_each_draw():
            return weights
        return apply_class_weight(self.class_weight, classes, labels, weights, balance=weights)

    def _reweighing(self, y: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
        if not self._balances_each_draw():
            return None

        def balance(counts: np.ndarray) -> np.ndarray:
            factors = balancing_weights(y, counts)
            return factors * (counts.sum() / np.sum(factors * counts))

        return balance
