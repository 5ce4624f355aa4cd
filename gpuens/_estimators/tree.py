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
        """Grow the tree.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, which may hold missing values and categories.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets: class labels for a classifier, numbers for a regressor.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights, finite and not negative. A row of zero weight has no effect.
        check_input : bool, default=True
            False records no feature names. Unlike in scikit-learn, the data is still checked.

        Returns
        -------
        self
            The fitted estimator. If `fit` fails, the estimator stays as it was.
        """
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
        """Predict the value or the most probable class of each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        check_input : bool, default=True
            False skips the check of the feature names. Unlike in scikit-learn, all else is still
            checked.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
            Numbers for a regressor, and labels from `classes_` for a classifier.
        """
        return self._predict(X, check_input)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        check_input : bool, default=True
            False skips the check of the feature names. Unlike in scikit-learn, all else is still
            checked.

        Returns
        -------
        ndarray of shape (n_samples,)
            The leaves' node numbers in `tree_`.
        """
        return leaves_of(self, X, check_input)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> sparse.csr_matrix:
        """Find the nodes that each row passes through.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        check_input : bool, default=True
            False skips the check of the feature names. Unlike in scikit-learn, all else is still
            checked.

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
            In CSR format, with 1 where a row passes through a node.
        """
        leaves = leaves_of(self, X, check_input)
        return decision_paths(self.model_.predictor.trees, leaves)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Compute the steps of minimal cost-complexity pruning.

        It grows an unpruned clone, and leaves this estimator as it is.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The training rows, which may hold missing values and categories.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets: class labels for a classifier, numbers for a regressor.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            The rows' weights, finite and not negative. A row of zero weight has no effect.

        Returns
        -------
        sklearn.utils.Bunch
            `ccp_alphas` holds the values of `ccp_alpha` at which the tree shrinks, and `impurities`
            the total weighted impurity of its leaves at each.
        """
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(full.model_.predictor.trees)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(
    _DecisionTree, ClassifyingTreeModel, Classifier, sklearn_tree.DecisionTreeClassifier
):
    """Classify rows by the class frequencies in the leaves of a decision tree.

    X may be sparse, and may hold missing values and categories. A node of more than 32 rows tries
    up to 256 thresholds of a feature and then refines the best, where scikit-learn tries them all.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower: the Gini index or, under either other name, Shannon entropy.
    splitter : {"best", "random"}, default="best"
        Whether a node searches for each candidate feature's best threshold, or draws one at random.
    max_depth : int or None, default=None
        The greatest depth of a tree, where the root has depth 0. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows to split a node. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The smallest fraction of the total weight in a leaf, from 0 to 0.5.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree; the best splits are made first. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least impurity decrease of a split, weighted by its node's fraction of the total weight.
    class_weight : dict, list of dict, "balanced" or None, default=None
        Factors on the rows' weights by class, with one dict for each column of y. "balanced" is
        inversely proportional to the classes' frequencies.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        Whether the second class's probability may only rise (1), only fall (-1) or do either (0)
        with each numeric feature. A dict goes by column name. It needs two classes and one output.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split by subsets of their categories, as indices, names or a mask.
        "from_dtype" takes a dataframe's categorical, enum and, unlike scikit-learn, string columns.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,) or list of ndarray
        The class labels, sorted; for several outputs, an array for each.
    n_classes_ : int or list of int
        The number of classes; for several outputs, one for each.
    tree_ : object
        The read-only node arrays of scikit-learn's `Tree`, in preorder. At a categorical split
        `threshold` is NaN, and `tree_.left_categories(node)` lists the categories that go left.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity decrease over all splits.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is.

    Examples
    --------
    >>> import numpy as np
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
        """Predict the weighted class frequencies in each row's leaf.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            Rows with the features of the training data.
        check_input : bool, default=True
            False skips the check of the feature names. Unlike in scikit-learn, all else is still
            checked.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or list of ndarray
            A column for each of `classes_`; for several outputs, an array for each.
        """
        return self._predict_proba(X, check_input)


class DecisionTreeRegressor(_DecisionTree, sklearn_tree.DecisionTreeRegressor):
    """Predict the mean target in the leaves of a decision tree.

    X may be sparse, and may hold missing values and categories. A node of more than 32 rows tries
    up to 256 thresholds of a feature and then refines the best, where scikit-learn tries them all.

    Parameters
    ----------
    criterion : {"squared_error", "poisson"}, default="squared_error"
        The impurity that splits lower: the variance or the Poisson deviance. "friedman_mse" is a
        deprecated name of the first. Unlike in scikit-learn, "absolute_error" is refused.
    splitter : {"best", "random"}, default="best"
        Whether a node searches for each candidate feature's best threshold, or draws one at random.
    max_depth : int or None, default=None
        The greatest depth of a tree, where the root has depth 0. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows to split a node. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The smallest fraction of the total weight in a leaf, from 0 to 0.5.
    max_features : {"sqrt", "log2"}, int, float or None, default=None
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree; the best splits are made first. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least impurity decrease of a split, weighted by its node's fraction of the total weight.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        Whether the prediction may only rise (1), only fall (-1) or do either (0) with each numeric
        feature. A dict goes by column name. It needs one output.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split by subsets of their categories, as indices, names or a mask.
        "from_dtype" takes a dataframe's categorical, enum and, unlike scikit-learn, string columns.
    n_jobs : int or None, default=None
        The number of CPU threads. None uses every allowed core.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    tree_ : object
        The read-only node arrays of scikit-learn's `Tree`, in preorder. At a categorical split
        `threshold` is NaN, and `tree_.left_categories(node)` lists the categories that go left.
    max_features_ : int
        `max_features` as a count.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity decrease over all splits.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is.

    Examples
    --------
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
