"""How AdaBoost is fitted, for classes and numbers. The rows' weights are in the engine."""

import contextlib
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import check_consistent_length

from ..._engine import workload
from ..._engine.boosting.adaptive import AdaptiveRounds, AdaptiveTask, Batch, TreeLearner
from ..._engine.data.columns import by_columns
from ..._engine.tree.flat import Trees, concatenate
from ..._inputs.features import check_columns, describe_columns, read_training_features
from ..._inputs.targets import TargetSchema, read_single_target, read_weights
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, Template, TrainingHistory, model_of
from ..._model.predictors import MemberList, TreeEnsemble
from ..._sklearn_compat import HasMethods, Interval, set_random_states
from ...backend import NO_WORK, Device, get_device
from ..base import Estimator, set_model
from ..fitting import DEVICE_CONSTRAINTS, all_or_nothing, draw_seeds
from ..members import LazyMembers, joins, member_template, on_device, take_rows, tree_members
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


def _run_to_the_end(batches: Iterator[Batch], n_classes: int) -> tuple[list[Batch], Any, Any]:
    """Until a learner is perfect or no better than chance. With the kept errors and weights."""
    chance, seen = 1 - 1 / max(n_classes, 2), []
    for batch in batches:
        seen.append(batch)
        if ((batch.errors == 0) | (batch.errors >= chance)).any():
            break
    errors = np.concatenate([batch.errors for batch in seen])
    weights = np.concatenate([batch.estimator_weights for batch in seen])
    ends, n_kept = np.flatnonzero((errors == 0) | (errors >= chance)), len(errors)
    if len(ends):
        last = ends[0]
        if last == 0 and errors[0] > 0 and n_classes:
            raise ValueError(
                "The first learner is worse than random, or as good, so AdaBoost cannot go on."
            )
        # A perfect learner stays, as does a regressor's only one.
        weights[last], n_kept = 1.0, last + (errors[last] == 0 or last == 0)
    return seen, errors[:n_kept], weights[:n_kept]


def _boost_trees(
    device: Device, task: AdaptiveTask, seeds: np.ndarray, learner: TreeLearner
) -> tuple[Trees, Any, Any]:
    rounds = AdaptiveRounds(device, task, seeds).with_trees(learner)
    batches, errors, weights = _run_to_the_end(rounds, task.n_classes)
    trees = concatenate([batch.trees for batch in batches if batch.trees is not None])
    return trees.part(0, len(weights)), errors, weights


class AdaBoost(Estimator, MetaEstimatorMixin, BaseEstimator):
    """Trees that the histogram grower can fit become a `TreeEnsemble`; others a `MemberList`."""

    _aggregation: Any
    estimator: Any
    n_estimators: int
    learning_rate: float
    random_state: Any

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit learners in turn, giving more weight to the rows that earlier ones got wrong.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows. Trees take missing values and categories. Other learners get a
            dataframe as a dataframe.
        y : array-like of shape (n_samples,)
            The targets: class labels for a classifier, numbers for a regressor.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' initial weights, finite and not negative. A row of zero weight is left out.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
        y = read_single_target(self, y, numeric=not is_classifier(self))
        check_row_count(len(y))
        row_weights, name = read_weights(sample_weight, y), type(self).__name__
        rows = (
            np.arange(len(y), dtype=np.int32)
            if row_weights is None
            else np.flatnonzero(row_weights)
        )
        targets, task = self._read_task(y, row_weights, rows)
        learner = self._learner()
        tree = as_our_tree(learner)
        if tree is not None and is_classifier(tree) != is_classifier(self):
            raise ValueError(f"{name} cannot boost a {type(tree).__name__}.")
        seeds = draw_seeds(self.random_state, self.n_estimators)

        predictor: TreeEnsemble | MemberList
        templates: tuple[Template, ...] = ()
        if joins(tree, self.device) and _grows_by_level(tree):
            features, X = read_training_features(X, row_weights, tree.categorical_features, name)
            check_consistent_length(X, y)
            criterion = CRITERION_SYNONYMS.get(tree.criterion, tree.criterion)
            limits = growth_limits(tree, len(rows), features, targets)
            grower = TreeLearner(by_columns(X), rows, features.is_categorical(), criterion, limits)
            work = workload.of_boosting(X.shape, self.n_estimators, 1, tree.max_depth)
            device = get_device(self.device, self.n_jobs, work, X)
            trees, errors, weights = device.run(_boost_trees, task, seeds, grower)
            predictor = TreeEnsemble(trees, self._aggregation, weights)
            templates = (member_template(tree, features, targets),) * len(trees)
        else:
            X = _listed_numbers_as_array(X)
            X = X if sparse.issparse(X) and X.format == "csc" else indexable(X)[0]
            features = describe_columns(X, name)
            check_consistent_length(X, y)
            member = on_device(
                learner if tree is None else tree.set_params(n_jobs=self.n_jobs), self.device
            )
            # Beside a learner's fit, reweighing is no work.
            device = get_device(self.device, self.n_jobs, NO_WORK, X)
            data = take_rows(X, rows), y[rows], targets
            members, errors, weights = device.run(self._boost_any, task, seeds, member, data)
            predictor = MemberList(members, self._aggregation, weights)

        errors = np.pad(errors, (0, self.n_estimators - len(errors)), constant_values=1)
        attributes = {"estimator_": learner, "estimator_errors_": errors}
        history = TrainingHistory(templates, attributes=attributes)
        set_model(
            self, FittedModel(features, targets, predictor, Draws(seeds[: len(weights)]), history)
        )
        return self

    def _boost_any(
        self, device: Device, task: AdaptiveTask, seeds: np.ndarray, learner: Any, data: Any
    ) -> tuple[tuple[Any, ...], Any, Any]:
        members: list[Any] = []

        def learn(offered: np.ndarray) -> np.ndarray:
            member = clone(learner)
            set_random_states(member, int(seeds[len(members)]))
            members.append(member)
            return self._fit_learner(member, offered, *data) - task.origin

        rounds = AdaptiveRounds(device, task, seeds).with_any(learn)
        _, errors, weights = _run_to_the_end(rounds, task.n_classes)
        return tuple(members[: len(weights)]), errors, weights

    def _learner(self) -> Any:
        raise NotImplementedError

    def _read_task(
        self, y: np.ndarray, weights: Any, rows: np.ndarray
    ) -> tuple[TargetSchema, AdaptiveTask]:
        raise NotImplementedError

    def _fit_learner(
        self, member: Any, offered: np.ndarray, X: Any, y: np.ndarray, targets: TargetSchema
    ) -> np.ndarray:
        """Fit it to the weights or counts of draws on offer; return its predictions as numbers."""
        raise NotImplementedError

    def _for_members(self, X: Any) -> Any:
        check_columns(self.model_.features, X, type(self).__name__)
        return _listed_numbers_as_array(X)

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        kept = model.predictor.weights
        n_rounds = np.size(model.history.attributes.get("estimator_errors_", kept))
        weights = np.pad(kept, (0, max(n_rounds - len(kept), 0)))
        weights.flags.writeable = False  # only an assignment reaches the model
        return super()._attributes_of(model) | {"estimator_weights_": weights}

    @property
    def estimators_(self) -> Any:
        """The fitted learners."""
        model = model_of(self)
        if isinstance(model.predictor, MemberList):
            members = model.predictor.members
            return LazyMembers(model.predictor, len(members), members.__getitem__)
        return tree_members(model.history.templates, model.predictor.trees, model.draws.seeds)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The learners' importances, averaged by their weights."""
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(importances, axis=0, weights=self.model_.predictor.weights)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __sklearn_tags__(self) -> Any:
        tags, learner = super().__sklearn_tags__(), self._learner()
        accepted = get_tags(learner).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = accepted.allow_nan, accepted.sparse
        return tags
