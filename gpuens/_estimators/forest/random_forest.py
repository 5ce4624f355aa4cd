"""Random forests: trees on bootstrap samples, each split the best of some features."""

from typing import Any

from ..fitting import store_parameters
from ..tree_base import warn_of_retired_criterion
from .base import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """Average the class probabilities of trees grown on bootstrap samples.

    A random forest: each node takes the best split among a random subset of the features. X may be
    sparse, and may hold missing values and categories. A node of more than 32 rows tries up to 256
    thresholds of a feature, where scikit-learn tries them all.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits lower: the Gini index or, under either other name, Shannon entropy.
    max_depth : int or None, default=None
        The greatest depth of a tree, where the root has depth 0. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows to split a node. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The smallest fraction of the total weight in a leaf, from 0 to 0.5.
    max_features : {"sqrt", "log2"}, int, float or None, default="sqrt"
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree; the best splits are made first. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least impurity decrease of a split, weighted by its node's fraction of the total weight.
    bootstrap : bool, default=True
        Whether each tree gets its own sample of the rows, drawn with replacement, or all of them.
    oob_score : bool or callable, default=False
        Whether to compute the out-of-bag accuracy, or a function `metric(y_true, y_pred)` to use in
        its place. It needs `bootstrap=True`.
    n_jobs : int or None, default=None
        The number of CPU threads. Unlike in scikit-learn, None uses every allowed core.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    verbose : int, default=0
        If positive, show a progress bar.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and adds more, up to `n_estimators`. y must have the
        columns, and any classes, of the first fit.
    class_weight : dict, list of dict, {"balanced", "balanced_subsample"} or None, default=None
        Factors on the rows' weights by class, with one dict for each column of y. "balanced" is
        inversely proportional to the classes' frequencies; "balanced_subsample" to those in each
        tree's bootstrap sample.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    max_samples : int, float or None, default=None
        The size of a bootstrap sample; None is the number of rows of positive weight. Unlike in
        scikit-learn, a float is a fraction of those rows, not of the total weight, unless the
        weights are counts (whole numbers, some of them 1). It needs `bootstrap=True`.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        Whether the second class's probability may only rise (1), only fall (-1) or do either (0)
        with each numeric feature. A dict goes by column name. It needs two classes and one output.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split by subsets of their categories, as indices, names or a mask.
        "from_dtype" takes a dataframe's categorical, enum and, unlike scikit-learn, string columns.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,) or list of ndarray
        The class labels, sorted; for several outputs, an array for each.
    n_classes_ : int or list of int
        The number of classes; for several outputs, one for each.
    estimator_ : DecisionTreeClassifier
        An unfitted tree of the members' class and `splitter`.
    estimators_ : sequence of DecisionTreeClassifier
        The fitted trees, in a read-only sequence. Assign a list of trees to choose among them or to
        merge forests.
    estimators_samples_ : list of ndarray
        The indices of the rows that each tree drew, sorted, with repeats.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of a tree's impurity decrease, averaged over the trees.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is.
    oob_score_ : float
        The accuracy, or the given metric, over the rows of positive weight that some tree did not
        draw. It is NaN if they lack a whole class. Only with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        Each training row's mean probabilities from the trees that did not draw it. Unlike in
        scikit-learn, it is NaN if all did. Only with `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gpuens import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.9
    True
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())


class RandomForestRegressor(ForestRegressor):
    """Average the predictions of regression trees grown on bootstrap samples.

    A random forest: each node takes the best split among a random subset of the features. X may be
    sparse, and may hold missing values and categories. A node of more than 32 rows tries up to 256
    thresholds of a feature, where scikit-learn tries them all.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"squared_error", "poisson"}, default="squared_error"
        The impurity that splits lower: the variance or the Poisson deviance. "friedman_mse" is a
        deprecated name of the first. Unlike in scikit-learn, "absolute_error" is refused.
    max_depth : int or None, default=None
        The greatest depth of a tree, where the root has depth 0. None sets no limit.
    min_samples_split : int or float, default=2
        The fewest rows to split a node. A float is a fraction of the rows, rounded up.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        The smallest fraction of the total weight in a leaf, from 0 to 0.5.
    max_features : {"sqrt", "log2"}, int, float or None, default=1.0
        How many features each node draws as candidates: the square root or base-2 logarithm of
        their number, a count, a fraction, or all for None.
    max_leaf_nodes : int or None, default=None
        The most leaves in a tree; the best splits are made first. None sets no limit.
    min_impurity_decrease : float, default=0.0
        The least impurity decrease of a split, weighted by its node's fraction of the total weight.
    bootstrap : bool, default=True
        Whether each tree gets its own sample of the rows, drawn with replacement, or all of them.
    oob_score : bool or callable, default=False
        Whether to compute the out-of-bag R^2, or a function `metric(y_true, y_pred)` to use in its
        place. It needs `bootstrap=True`.
    n_jobs : int or None, default=None
        The number of CPU threads. Unlike in scikit-learn, None uses every allowed core.
    random_state : int, RandomState instance or None, default=None
        Seeds all random choices. An int gives the same model on every device, though not
        scikit-learn's.
    verbose : int, default=0
        If positive, show a progress bar.
    warm_start : bool, default=False
        Whether `fit` keeps the fitted trees and adds more, up to `n_estimators`. y must have the
        columns, and any classes, of the first fit.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. 0 prunes nothing.
    max_samples : int, float or None, default=None
        The size of a bootstrap sample; None is the number of rows of positive weight. Unlike in
        scikit-learn, a float is a fraction of those rows, not of the total weight, unless the
        weights are counts (whole numbers, some of them 1). It needs `bootstrap=True`.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        Whether the prediction may only rise (1), only fall (-1) or do either (0) with each numeric
        feature. A dict goes by column name. It needs one output.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns that are split by subsets of their categories, as indices, names or a mask.
        "from_dtype" takes a dataframe's categorical, enum and, unlike scikit-learn, string columns.
    device : str, default="auto"
        Where to compute: "auto", "cpu", "cuda" or "cuda:N". "auto" takes a usable GPU if the job is
        large or X lies there. The choice does not change the model.

    Attributes
    ----------
    estimator_ : DecisionTreeRegressor
        An unfitted tree of the members' class and `splitter`.
    estimators_ : sequence of DecisionTreeRegressor
        The fitted trees, in a read-only sequence. Assign a list of trees to choose among them or to
        merge forests.
    estimators_samples_ : list of ndarray
        The indices of the rows that each tree drew, sorted, with repeats.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of a tree's impurity decrease, averaged over the trees.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names. Only if X was a dataframe whose column names are all strings.
    is_categorical_ : ndarray of bool of shape (n_features_in_,) or None
        Which features are categorical, or None if none is.
    oob_score_ : float
        The R^2, or the given metric, over the rows of positive weight that some tree did not draw.
        Only with `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Each training row's mean prediction from the trees that did not draw it. Unlike in
        scikit-learn, it is NaN if all did. Only with `oob_score`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RandomForestRegressor(random_state=0).fit(X, y).score(X, y) > 0.9
    True
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        device: str = "auto",
    ) -> None:
        store_parameters(self, locals())
        warn_of_retired_criterion(criterion)
