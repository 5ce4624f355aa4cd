"""Bagged trees, which grow together as a forest does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..._engine import workload
from ..._engine.data.columns import by_columns
from ..._engine.forest_grower import Task, grow_forest
from ..._engine.predict.prediction import predict_out_of_bag
from ..._engine.tree.flat import concatenate, feature_of, is_leaf
from ..._inputs.features import read_training_features
from ..._inputs.targets import TargetSchema, apply_class_weight
from ..._model.draws import Draws
from ..._model.fitted import FittedModel, ModelOwner, Template
from ..._model.prediction import mean_of_trees
from ..._model.predictors import Predictor, TreeEnsemble
from ...backend import Device, Work
from ..members import tree_member
from ..tree_base import TrainingData, growth_task
from ..tree_params import n_drawn_features


class TreeBag:
    """The trees split on the bagging's own feature numbers."""

    _task: Task

    def __init__(self, tree: Any) -> None:
        self.template = tree

    @staticmethod
    def suits(tree: Any, has_all_features: bool) -> bool:
        """Parameters that name columns mean the member's own, which differ from tree to tree."""
        names_none = tree.monotonic_cst is None and isinstance(
            tree.categorical_features, str | None
        )
        return has_all_features or names_none

    def can_extend(self, earlier: Predictor) -> bool:
        return isinstance(earlier, TreeEnsemble)

    def read(
        self, name: str, X: Any, y: np.ndarray, targets: TargetSchema, weights: Any, earlier: Any
    ) -> TrainingData:
        tree, known = self.template, earlier and earlier.features
        features, X = read_training_features(X, weights, tree.categorical_features, name, known)
        data = TrainingData(features, targets, by_columns(X), y, weights)
        self._task = growth_task(tree, data, random_cuts=tree.splitter == "random")
        return data

    def work(self, data: TrainingData, n_members: int) -> Work:
        return workload.of_forest(self._task, n_members)

    def fit(
        self,
        owner: ModelOwner,
        device: Device,
        data: TrainingData,
        draws: Draws,
        earlier: Any,
        advance: Callable[..., None],
    ) -> TreeEnsemble:
        ((bootstrap, _),), features = draws.row_draws, np.stack(draws.features)
        n_drawn = n_drawn_features(self.template.max_features, features.shape[1])
        task = replace(
            self._task,
            bootstrap=bootstrap,
            limits=replace(self._task.limits, n_drawn_features=n_drawn),
            features=dict(zip(draws.seeds.tolist(), features, strict=True)),
        )
        if getattr(self.template, "class_weight", None) is not None:
            classes, labels = [np.arange(task.n_outputs)], task.y[:, None]
            factors = apply_class_weight(self.template.class_weight, classes, labels, None, None)
            task = replace(task, reweigh=partial(_weigh_classes, factors))
        grown = device.run(grow_forest, task, draws.seeds, advance)
        return TreeEnsemble(grown if earlier is None else concatenate([earlier.trees, grown]))

    def templates(self, n_members: int) -> tuple[Template, ...]:
        return (Template(self.template),) * n_members

    @staticmethod
    def out_of_bag(
        owner: ModelOwner, device: Device, model: FittedModel[Any], X: Any
    ) -> np.ndarray:
        ((bootstrap, _),) = model.draws.row_draws
        return device.run(
            predict_out_of_bag, model.predictor.trees, X, bootstrap, model.draws.seeds
        )

    mean_output = staticmethod(mean_of_trees)

    @staticmethod
    def member(model: FittedModel[TreeEnsemble], device: str, index: int) -> Any:
        """It takes `X[:, features]`, as scikit-learn's members do."""
        features, seed = model.draws.features[index], int(model.draws.seeds[index])
        tree = replace(model.predictor.trees.tree(index), n_features=len(features))
        splits = ~is_leaf(tree.links)
        own = feature_of(tree.links[splits])
        if not np.isin(own, features).all() or (np.diff(features) < 0).any():
            raise ValueError("A bagged tree splits on features that it did not draw.")
        tree.links[splits] += (np.searchsorted(features, own) - own) * 4
        targets = model.targets
        if targets.classes is not None:
            targets = replace(targets, classes=[np.arange(targets.n_classes)])
        estimator = model.history.templates[index].estimator
        return tree_member(
            Template(estimator, model.features.of_columns(features), targets), tree, seed
        )


def _weigh_classes(factors: Any, counts: np.ndarray) -> np.ndarray:
    """Scaled to the number of draws, which is what the limits on weight are relative to."""
    total = np.sum(factors * counts)
    if total == 0:
        raise ValueError("A member drew only rows whose class_weight is zero.")
    return np.maximum(factors * (counts.sum() / total), 2.0**-900)
