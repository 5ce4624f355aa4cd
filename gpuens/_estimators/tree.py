"""Single decision trees.

They derive from scikit-learn's classes so that `plot_tree` and `export_text` accept them.
"""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import tree as sklearn_tree
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils._param_validation import StrOptions

from .._engine import workload
from .._engine.forest_grower import grow_forest
from .._engine.predict import prediction
from .._engine.tree.flat import Trees
from .._engine.tree.pruning import pruning_path
from .._inputs.results import follows_input
from .._model.tree_view import TreeView
from ..backend import get_device
from .base import Classifier
from .fitting import all_or_nothing, draw_seeds, store_parameters
from .tree_base import (
    CLASSIFIER_CRITERIA,
    REGRESSOR_CRITERIA,
    ClassifyingTreeModel,
    TreeModel,
    warn_of_retired_criterion,
)
from .tree_params import GROWTH_CONSTRAINTS, n_drawn_features

_TREE_CONSTRAINTS = {**GROWTH_CONSTRAINTS, "splitter": [StrOptions({"best", "random"})]}


class _DecisionTree(TreeModel):
    _refine_from = 0
    _codes: dict
    splitter: str
    max_features: Any
    random_state: Any

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. X may hold NaN and categories; y may have several columns.

        scikit-learn's ensembles pass `check_input=False` with data that they have validated.
        Then X's feature names are not recorded; all that keeps the kernels safe is still checked.
        """
        task = self._read_task(X, y, sample_weight, random_cuts=self.splitter == "random")
        if not check_input:
            self.__dict__.pop("feature_names_in_", None)
        # An integer is the seed itself, so a forest's member can be refitted from its parameters.
        is_seed = isinstance(self.random_state, Integral)
        seeds = np.array([self.random_state]) if is_seed else draw_seeds(self.random_state, 1)
        device = get_device(self.device, self.n_jobs, workload.of_forest(task, 1), task.X)
        self._adopt(device.run(grow_forest, task, seeds), int(seeds[0]))
        return self

    def _adopt(self, trees: Trees, seed: int) -> None:
        n_classes = getattr(self, "n_classes_", [1] * self.n_outputs_)
        self._trees, self._seed = trees, seed
        self.tree_ = TreeView(trees, self.n_features_in_, n_classes, self._codes)
        self.max_features_ = n_drawn_features(self.max_features, self.n_features_in_)

    @follows_input
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The class or value of each row's leaf. `check_input=False` skips the feature names."""
        outputs = self._mean_output(X, check_input)
        return self._to_prediction(outputs)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of each row's leaf."""
        return self._evaluate(prediction.find_leaves, X, check_input)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """The nodes that each row passes through; shape (n_rows, n_nodes)."""
        leaves = self._evaluate(prediction.find_leaves, X, check_input)
        return prediction.decision_paths(self._trees, leaves)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the full tree shrinks, and its leaves' `impurities` at each."""
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(full._trees)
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
        outputs = self._mean_output(X, check_input)
        return self._to_probabilities(outputs)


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
        if self._codes.keys() & set(features):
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
