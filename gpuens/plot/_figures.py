"""Figures. Each function draws on the matplotlib axes that it is given, and returns them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .._extras import import_extra
from .._model.fitted import model_of
from .._theory import ensemble_error
from ._errors import errors_by_round, out_of_bag_errors
from ._tree import draw_tree

_KEPT_LOSSES = {
    "training": "train_score_",
    "out of bag": "oob_scores_",
    "validation": "validation_score_",
}


def _axes(ax: Any, **figure: Any) -> Any:
    if ax is not None:
        return ax
    return import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained", **figure)[1]


def _error_name(model: Any) -> str:
    return "error rate" if is_classifier(model) else "mean squared error"


def _draw_curves(ax: Any, curves: Mapping[Any, np.ndarray], xlabel: str, ylabel: str) -> Any:
    ax = _axes(ax)
    for name, curve in curves.items():
        marker = "o" if len(curve) < 3 else None
        ax.plot(np.arange(1, len(curve) + 1), curve, marker=marker, label=str(name))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.locator_params("x", integer=True)
    # Given by hand, since matplotlib hides labels that start with an underscore.
    named = [line for line in ax.lines if not line.get_label().startswith("_child")]
    legend = ax.legend(named, [line.get_label() for line in named])
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ax


def ensemble_error_curve(n_classifiers: Any = 11, *, ax: Any = None) -> Any:
    """Plot the error of a majority vote against the error of its independent members.

    Parameters
    ----------
    n_classifiers : int or array-like of int, default=11
        The number of members. Each number gets a curve of `gpuens.ensemble_error`.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gpuens.plot import ensemble_error_curve
    >>> [line.get_label() for line in ensemble_error_curve([3, 11]).lines]
    ['3 voters', '11 voters', 'one member']
    """
    errors, sizes = np.linspace(0, 1, 401), np.ravel(n_classifiers)
    curves = ensemble_error(sizes[:, None], errors)
    ax = _axes(ax)
    for size, curve in zip(sizes, curves, strict=True):
        ax.plot(errors, curve, label=f"{int(size):,} voter{'s' * int(size > 1)}")
    ax.plot([0, 1], [0, 1], "--", color="grey", label="one member")
    ax.set(xlabel="Error of each member", ylabel="Error of the majority vote")
    ax.legend(loc="upper left")
    return ax


def training_curves(
    model: Any, sets: Mapping[str, tuple[Any, Any]] | None = None, *, ax: Any = None
) -> Any:
    """Plot a boosted model's loss or error after each round.

    Parameters
    ----------
    model : estimator
        A fitted gradient boosting or AdaBoost model.
    sets : mapping of str to (X, y), or None, default=None
        Named data on which to plot the error rate or mean squared error; not for a ranker. None
        plots the losses that gradient boosting kept: training, out-of-bag and validation.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import GradientBoostingRegressor
    >>> from gpuens.plot import training_curves
    >>> model = GradientBoostingRegressor(n_iter_no_change=5).fit(*load_diabetes(return_X_y=True))
    >>> [line.get_label() for line in training_curves(model).lines]
    ['training', 'validation']
    """
    model_of(model)
    if sets:
        curves = {name: errors_by_round(model, X, y) for name, (X, y) in sets.items()}
        return _draw_curves(ax, curves, "Rounds", _error_name(model).capitalize())
    curves = {name: getattr(model, x) for name, x in _KEPT_LOSSES.items() if hasattr(model, x)}
    if not curves:
        raise ValueError(
            f"{type(model).__name__} keeps no losses. For AdaBoost pass sets={{'name': (X, y)}}; "
            "for a forest use oob_curve."
        )
    return _draw_curves(ax, curves, "Rounds", "Loss")


def oob_curve(model: Any, X: Any, y: Any, *, label: str | None = None, ax: Any = None) -> Any:
    """Plot the out-of-bag error rate or mean squared error as trees are added.

    Parameters
    ----------
    model : estimator
        A fitted forest with `bootstrap=True`, or bagged trees that were fitted together.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        The training rows, in their order in `fit`.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        The training targets. A classifier's must be one column.
    label : str or None, default=None
        The curve's name in the legend. None is the name of the model's class.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from gpuens import RandomForestClassifier
    >>> from gpuens.plot import oob_curve
    >>> X, y = load_iris(return_X_y=True)
    >>> forest = RandomForestClassifier(oob_score=True).fit(X, y)
    >>> np.allclose(oob_curve(forest, X, y).lines[0].get_ydata()[-1], 1 - forest.oob_score_)
    True
    """
    curves = {label or type(model).__name__: out_of_bag_errors(model, X, y)}
    return _draw_curves(ax, curves, "Trees", f"Out-of-bag {_error_name(model)}")


def importances(model: Any, *, max_features: int | None = 20, ax: Any = None) -> Any:
    """Plot the largest feature importances as bars, with the most important on top.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model that has `feature_importances_`.
    max_features : int or None, default=20
        The most bars. None shows every feature.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import GradientBoostingRegressor
    >>> from gpuens.plot import importances
    >>> model = GradientBoostingRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> sorted(text.get_text() for text in importances(model, max_features=2).get_yticklabels())
    ['bmi', 's5']
    """
    model_of(model)
    if max_features is not None and max_features < 1:
        raise ValueError(f"max_features must be at least 1, or None, not {max_features}.")
    if not hasattr(model, "feature_importances_"):
        raise ValueError(f"This {type(model).__name__} has no feature_importances_.")
    shares, names = model.feature_importances_, model_of(model).features.names_or_numbers()
    shown = np.argsort(-shares, kind="stable")[:max_features][::-1]
    ax = _axes(ax, figsize=(6.4, 1 + 0.25 * max(len(shown), 4)))
    ax.barh(range(len(shown)), shares[shown])
    ax.set_yticks(range(len(shown)), [names[each] for each in shown], parse_math=False)
    ax.set(xlabel="Share of the impurity removed", ylim=(-0.6, len(shown) - 0.4))
    return ax


def tree(model: Any, index: int = 0, *, max_depth: int | None = 3, ax: Any = None) -> Any:
    """Draw one tree of a model, with its root on the left.

    A boosted tree's values include the learning rate.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a forest, bagging or boosting of trees.
    index : int, default=0
        Which of an ensemble's trees. In gradient boosting of three or more classes, each round has
        a tree for each class.
    max_depth : int or None, default=3
        The depth of the deepest nodes shown, where the root has depth 0. None shows all.
    ax : matplotlib.axes.Axes or None, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from gpuens import DecisionTreeClassifier
    >>> from gpuens.plot import tree
    >>> stump = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> [text.get_text().splitlines()[0] for text in tree(stump).texts if text.get_bbox_patch()]
    ['x0', 'no (100%)', 'yes (100%)']
    """
    return draw_tree(model, index, max_depth, lambda size: _axes(ax, figsize=size))
