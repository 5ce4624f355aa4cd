"""One tree as indented rules."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from .._model.chosen_tree import chosen_tree
from .._model.fitted import model_of
from .._model.tree_view import TreeView


def to_text(
    model: Any,
    index: int = 0,
    *,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
) -> str:
    """Write one tree's rules as indented text, with categories and missing values.

    The layout is that of `sklearn.tree.export_text`.

    Parameters
    ----------
    model : estimator
        A fitted tree, or a forest, bagging or boosting of trees.
    index : int, default=0
        Which of an ensemble's trees. In gradient boosting of three or more classes, each round has
        a tree for each class.
    feature_names : sequence or None, default=None
        A name for each column that the tree reads. None takes the names seen in `fit`, or else
        "feature_0" and so on.
    class_names : sequence or None, default=None
        A name for each of `classes_`, in place of the labels.
    max_depth : int or None, default=10
        Splits below this depth are left out. The root has depth 0, and None sets no limit.
    spacing : int, default=3
        The width of an indent, after its bar.
    decimals : int, default=2
        The number of digits after the point.
    show_weights : bool, default=False
        Whether a classifier's leaves show the training weight of each class.

    Returns
    -------
    str
        A line for each branch and leaf. The branch that missing values and unknown categories take
        ends in "or missing". A boosted tree's values include the learning rate.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuens import DecisionTreeClassifier
    >>> from gpuens.export import to_text
    >>> X = pd.DataFrame({"soil": ["clay", "peat", "sand", None]})
    >>> tree = DecisionTreeClassifier(random_state=1).fit(X, ["wet", "wet", "dry", "dry"])
    >>> print(to_text(tree), end="")
    |--- soil in {'sand'} or missing
    |   |--- class: dry
    |--- soil in {'clay', 'peat'}
    |   |--- class: wet
    """
    fitted = model_of(model)
    check_scalar(spacing, "spacing", Integral, min_val=1)
    check_scalar(decimals, "decimals", Integral, min_val=0)
    if max_depth is not None:
        check_scalar(max_depth, "max_depth", Integral, min_val=0)
    view, known_names, own_labels, _ = chosen_tree(model, index, "feature_")
    labels: Any = own_labels
    names = _renamed(known_names, feature_names, "feature_names")
    if labels is not None and len(labels) == 1:
        known = list(fitted.targets.labels)  # of which a member may lack some
        renamed = dict(zip(known, _renamed(known, class_names, "class_names"), strict=True))
        labels = [[renamed[each] for each in labels[0]]]
    elif labels is not None and class_names is not None:
        raise ValueError("class_names cannot name the classes of several columns of y.")

    # In preorder, each node follows the condition that leads to it.
    depths, lines, conditions = view.trees.depths(), [], {0: ""}
    for node in range(view.node_count):
        if node not in conditions:
            continue
        depth, left = depths[node], view.children_left[node]
        texts = [(depth - 1, conditions.pop(node))] * bool(node)
        if left < 0:
            texts.append((depth, _leaf(view, node, labels, decimals, show_weights)))
        elif max_depth is not None and depth > max_depth:
            last = node
            while view.children_right[last] >= 0:
                last = view.children_right[last]
            height = depths[node : last + 1].max() - depth + 1
            texts.append((depth, f"truncated branch of depth {height}"))
        else:
            sides = _conditions(view, node, names[view.feature[node]], decimals)
            conditions[left], conditions[view.children_right[node]] = sides
        lines += [f"{('|' + ' ' * spacing) * n}|{'-' * spacing} {text}\n" for n, text in texts]
    return "".join(lines)


def _renamed(known: Sequence[Any], given: Sequence[Any] | None, parameter: str) -> list[str]:
    if given is not None and (isinstance(given, str) or len(given) != len(known)):
        raise ValueError(f"{parameter} must be a sequence of {len(known)} names, not {given!r}.")
    return [_one_line(each) for each in (known if given is None else given)]


def _one_line(name: Any) -> str:
    """A line break or a terminal's control code in a user's text would pass for ours."""
    return "".join(x if x.isprintable() else repr(x)[1:-1] for x in str(name))


def _conditions(view: TreeView, node: int, name: str, decimals: int) -> list[str]:
    threshold = view.threshold[node]
    if np.isnan(threshold):
        sides = [f"in {_as_set(each)}" if each else "" for each in view.categories_by_side(node)]
    elif np.isinf(threshold):
        sides = ["is not missing", ""] if threshold > 0 else ["", "is not missing"]
    else:
        sides = [f"<= {threshold:.{decimals}f}", f">  {threshold:.{decimals}f}"]
    missing = 1 - view.missing_go_to_left[node]
    sides[missing] = f"{sides[missing]} or missing" if sides[missing] else "is missing"
    return [f"{name} {side}" for side in sides]


def _as_set(categories: list[Any]) -> str:
    """Text is quoted, since it may hold a comma or look like a number."""
    return "{" + ", ".join(repr(x) if isinstance(x, str) else str(x) for x in categories) + "}"


def _leaf(view: TreeView, node: int, labels: Any, decimals: int, show_weights: bool) -> str:
    def listed(numbers: np.ndarray) -> str:
        return "[" + ", ".join(f"{each:.{decimals}f}" for each in numbers) + "]"

    values = view.value[node, 0]
    if labels is None:
        return f"value: {listed(values)}"
    shares = np.split(values, np.cumsum([*map(len, labels)])[:-1])
    winners = (_one_line(own[each.argmax()]) for own, each in zip(labels, shares, strict=True))
    weights = ", ".join(listed(each * view.weighted_n_node_samples[node]) for each in shares)
    return f"weights: {weights} " * show_weights + f"class: {', '.join(winners)}"
