"""Single decision trees.

They derive from scikit-learn's classes so that `plot_tree` and `export_text` accept them.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.utils import Bunch

from .._engine import workload
from .._engine.forest_grower import grow_forest
from .._engine.predict.prediction import decision_paths
from .._engine.tree.flat import Trees
from .._engine.tree.pruning import pruning_path
from .._inputs.features import FeatureSchema
from .._inputs.results import follows_input
from .._inputs.targets import TargetSchema
from .._model.draws import Draws
from .._model.fitted import FittedModel, TrainingHistory
from .._model.prediction import leaves_of
from .._model.predictors import TreeEnsemble
from .._model.tree_view import TreeView
from .._sklearn_compat import StrOptions
from ..backend import get_device
from .base import Classifier, set_model
from .fitting import all_or_nothing, draw_seeds, store_parameters
from .tree_base import (
    CLASSIFIER_CRITERIA,
    REGRESSOR_CRITERIA,
    ClassifyingTreeModel,
    TreeModel,
    growth_task,
    warn_of_retired_criterion,
)
from .tree_params import GROWTH_CONSTRAINTS, n_drawn_features

_TREE_CONSTRAINTS = {**GROWTH_CONSTRAINTS, "splitter": [StrOptions({"best", "random"})]}


def single_tree_model(
    estimator: Any, features: FeatureSchema, targets: TargetSchema, tree: Trees, seed: int
) -> FittedModel[TreeEnsemble]:
    n_drawn = n_drawn_features(estimator.max_features, features.n_features)
    history = TrainingHistory(attributes={"max_features_": n_drawn})
    return FittedModel(features, targets, TreeEnsemble(tree), Draws(np.array([seed])), history)


class _DecisionTree(TreeModel):
    splitter: str
    random_state: Any

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree."""
        data = self._read_data(X, y, sample_weight)
        task = growth_task(self, data, random_cuts=self.splitter == "random")
        # An integer is the seed itself, so a forest's member can be refitted from its parameters.
        is_seed = isinstance(self.random_state, Integral)
        seeds = np.array([self.random_state]) if is_seed else draw_seeds(self.random_state, 1)
        device = get_device(self.device, self.n_jobs, workload.of_forest(task, 1), task.X)
        tree = device.run(grow_forest, task, seeds)
        features = data.features if check_input else replace(data.features, names=None)
        set_model(self, single_tree_model(self, features, data.targets, tree, int(seeds[0])))
        return self

    def _attributes_of(self, model: FittedModel[Any]) -> dict[str, Any]:
        features, classes = model.features, model.targets.classes
        n_classes = [1] * model.targets.n_targets if classes is None else list(map(len, classes))
        view = TreeView(model.predictor.trees, features.n_features, n_classes, features.categories)
        return super()._attributes_of(model) | {"tree_": view}

    @follows_input
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The class or value of each row's leaf."""
        return self._predict(X, check_input)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of each row's leaf."""
        return leaves_of(self, X, check_input)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """The nodes that each row passes through; shape (n_rows, n_nodes)."""
        leaves = leaves_of(self, X, check_input)
        return decision_paths(self.model_.predictor.trees, leaves)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the full tree shrinks, and its leaves' `impurities` at each."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(full.model_.predictor.trees)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(
    _DecisionTree, ClassifyingTreeModel, Classifier, sklearn_tree.DecisionTreeClassifier
):
    """A decision tree classifier with the parameters and attributes of scikit-learn's.

    It adds `device` ("auto", "cpu", "cuda" or "cuda:N") and `n_jobs` (None: every allowed core).

    >>> from gpuens import DecisionTreeClassifier
    >>> DecisionTreeClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "b"]).tree_.threshold[0]
    np.float64(2.5)
    """

    _parameter_constraints = {
        **_TREE_CONSTRAINTS,
        "criterion": CLASSIFIER_CRITERIA,
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())

    @follows_input
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The classes' shares of each row's leaf; a list of arrays if y had several columns."""
        return self._predict_proba(X, check_input)


class DecisionTreeRegressor(_DecisionTree, sklearn_tree.DecisionTreeRegressor):
    """A decision tree regressor with the parameters and attributes of scikit-learn's.

    It adds `device` and `n_jobs`, and refuses `criterion="absolute_error"`.

    >>> from gpuens import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [3]], [1, 2, 9]).predict([[0], [5]])
    array([1.5, 9. ])
    """

    _parameter_constraints = {**_TREE_CONSTRAINTS, "criterion": REGRESSOR_CRITERIA}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())
        warn_of_retired_criterion(criterion)

    def _compute_partial_dependence_recursion(self, grid: Any, features: Any) -> np.ndarray:
        """What `sklearn.inspection.partial_dependence` calls for a subclass of its tree."""
        if self.model_.features.categories.keys() & set(features):
            raise ValueError("Partial dependence on a categorical feature needs method='brute'.")
        view, columns = self.tree_, dict(zip(features, np.asarray(grid, float).T, strict=True))
        averages, waiting = np.zeros(len(grid)), [(0, np.ones(len(grid)))]
        while waiting:
            node, reach = waiting.pop()
            left, weight = view.children_left[node], view.weighted_n_node_samples
            if left < 0:
                averages += reach * view.value[node, 0, 0]
            elif reach.any():
                share = weight[left] / weight[node]
                if (x := columns.get(view.feature[node])) is not None:
                    missing_left = view.missing_go_to_left[node]
                    share = np.where(np.isnan(x), missing_left, x <= view.threshold[node])
                waiting += [(left, reach * share), (view.children_right[node], reach * (1 - share))]
        return averages
