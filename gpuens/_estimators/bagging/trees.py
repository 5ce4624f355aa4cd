"""Bagged trees, which grow together as a forest does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from ..._engine import workload
from ..._engine.forest_grower import grow_forest
from ..._engine.predict import prediction
from ..._engine.tree.flat import concatenate, feature_of, is_leaf
from ..._inputs.features import copy_description
from ..._inputs.targets import apply_class_weight
from ..._model.draws import Draws
from ...backend import Device, Work
from ..fitting import require_unchanged
from ..members import describe_member
from ..tree_base import evaluation_of
from ..tree_params import n_drawn_features


class TreeBag:
    """The trees are the bagging's own `_trees`, and split on its feature numbers."""

    def __init__(self, tree: Any) -> None:
        self.template = tree

    @staticmethod
    def suits(tree: Any, has_all_features: bool) -> bool:
        """Parameters that name columns mean the member's own, which differ from tree to tree."""
        names_none = tree.monotonic_cst is None and isinstance(
            tree.categorical_features, str | None
        )
        return has_all_features or names_none

    def read(self, owner: Any, X: Any, y: np.ndarray, weights: Any, resumes: bool) -> Any:
        reader = clone(self.template)
        if is_classifier(reader):
            reader.set_params(class_weight=None)
        if resumes:
            require_unchanged(owner, "n_features_in_", owner._trees.n_features)
            copy_description(owner, reader)
        task = reader._read_task(X, y, weights, reader.splitter == "random", refit=resumes)
        copy_description(reader, owner)
        if not is_classifier(reader):
            return task
        # After a warm start y may lack some of the classes, which it is indices into.
        if task.limits.monotonic_cst is not None and len(owner.classes_) > 2:
            raise ValueError("Monotonicity constraints are not supported with multiclass targets.")
        return replace(task, n_outputs=len(owner.classes_), y=y)

    def work(self, task: Any, n_members: int) -> Work:
        return workload.of_forest(task, n_members)

    def fit(
        self, owner: Any, device: Device, task: Any, draws: Draws, advance: Callable[..., None]
    ) -> None:
        ((bootstrap, _),), features = draws.row_draws, np.stack(draws.features)
        n_drawn = n_drawn_features(self.template.max_features, features.shape[1])
        task = replace(
            task,
            bootstrap=bootstrap,
            limits=replace(task.limits, n_drawn_features=n_drawn),
            features=dict(zip(draws.seeds.tolist(), features, strict=True)),
        )
        if getattr(self.template, "class_weight", None) is not None:
            classes, labels = [np.arange(task.n_outputs)], task.y[:, None]
            factors = apply_class_weight(self.template.class_weight, classes, labels, None, None)
            task = replace(task, reweigh=partial(_weigh_classes, factors))
        grown = device.run(grow_forest, task, draws.seeds, advance)
        owner._templates = getattr(owner, "_templates", []) + [self.template] * len(grown)
        owner._trees = concatenate([owner._trees, grown]) if hasattr(owner, "_trees") else grown

    def mean_output(self, owner: Any, X: Any) -> np.ndarray:
        device, X = evaluation_of(owner, X)
        return device.run(prediction.predict_sums, owner._trees, X) / len(owner._trees)

    def out_of_bag(self, owner: Any, device: Device, task: Any) -> np.ndarray:
        X, draws = task.X, owner._draws
        return device.run(
            prediction.predict_out_of_bag, owner._trees, X, draws.row_draws[0][0], draws.seeds
        )

    def member(self, owner: Any, index: int) -> Any:
        """It takes `X[:, features]`, as scikit-learn's members do."""
        features, seed = owner._draws.features[index], int(owner._draws.seeds[index])
        tree = replace(owner._trees.tree(index), n_features=len(features))
        splits = ~is_leaf(tree.links)
        own = feature_of(tree.links[splits])
        if not np.isin(own, features).all() or (np.diff(features) < 0).any():
            raise ValueError("A bagged tree splits on features that it did not draw.")
        tree.links[splits] += (np.searchsorted(features, own) - own) * 4
        member = describe_member(clone(owner._templates[index]), owner, shares_parameters=False)
        member.random_state, member.n_features_in_ = seed, len(features)
        member._codes = {
            place: owner._codes[each] for place, each in enumerate(features) if each in owner._codes
        }
        member.is_categorical_ = owner.is_categorical_[features] if member._codes else None
        vars(member).pop("feature_names_in_", None)
        if is_classifier(member):
            member._set_classes([np.arange(owner.n_classes_)])
        member._adopt(tree, seed)
        return member


def _weigh_classes(factors: Any, counts: np.ndarray) -> np.ndarray:
    """Scaled to the number of draws, which is what the limits on weight are relative to."""
    total = np.sum(factors * counts)
    if total == 0:
        raise ValueError("A member drew only rows whose class_weight is zero.")
    return np.maximum(factors * (counts.sum() / total), 2.0**-900)
