"""One tree as boxes and lines. It grows to the right, so that each leaf has a line of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._model.chosen_tree import ChosenTree, chosen_tree
from .._model.tree_view import TreeView

_MAX_ENDS = 256
_LINE_LETTERS = 18
_FONT_POINTS = 9
#: In inches: the width of a letter, the room beside a column's text, and the height of a row.
_LETTER, _MARGIN, _ROW = 0.075, 0.25, 0.55


def _outcome(tree: ChosenTree, node: int) -> str:
    values, targets = tree.view.value[node, 0], tree.labels
    if targets is None:
        return ", ".join(format(each, "+.4g" if tree.is_boosted else ".4g") for each in values)
    by_target = zip(targets, np.split(values, np.cumsum([*map(len, targets)])), strict=False)
    return ", ".join(f"{labels[own.argmax()]} ({own.max():.0%})" for labels, own in by_target)


def _conditions(view: TreeView, node: int) -> list[str]:
    """For the left and the right child. The side that missing values take ends in a mark."""
    threshold = view.threshold[node]
    number = f"{threshold:,.0f}" if 1e6 <= abs(threshold) < 1e15 else f"{threshold:.7g}"
    sides = [f"≤ {number}", f"> {number}"]
    if np.isnan(threshold):
        sides = [_listed(each) for each in view.categories_by_side(node)]
    elif threshold == np.inf:
        sides = ["any value", ""]
    missing = 1 - view.missing_go_to_left[node]
    sides[missing] = f"{sides[missing]} or ?" if sides[missing] else "?"
    return sides


def _listed(categories: list[Any]) -> str:
    """As many as two short lines hold."""
    lines = [""]
    for n_named, name in enumerate(map(str, categories)):
        if lines[-1] and len(lines[-1] + name) > _LINE_LETTERS:
            if len(lines) == 2:
                return "\n".join(lines) + f", +{len(categories) - n_named}"
            lines = [lines[0] + ",", ""]
        lines[-1] += ", " * bool(lines[-1]) + name
    return "\n".join(lines)


def draw_tree(model: Any, index: int, max_depth: int | None, axes_for: Callable[..., Any]) -> Any:
    """`axes_for` is given the size in inches that the drawing needs."""
    tree = chosen_tree(model, index, "x")
    view, names, depths = tree.view, tree.names, tree.view.trees.depths()
    if max_depth is not None and max_depth < 0:
        raise ValueError(f"max_depth must be at least 0, or None, not {max_depth}.")
    limit = view.max_depth if max_depth is None else max_depth
    shown = np.flatnonzero(depths <= limit)
    is_open = (view.children_left >= 0) & (depths < limit)
    ends = shown[~is_open[shown]]
    if len(ends) > _MAX_ENDS:
        raise ValueError(f"{len(ends):,} boxes in a column cannot be read. Lower max_depth.")

    rows, boxes = dict(zip(ends, range(len(ends)), strict=True)), {}
    conditions: dict[int, str] = {}
    y: dict[int, float] = {}
    for node in shown[::-1]:
        children = view.children_left[node], view.children_right[node]
        n_rows = view.n_node_samples[node]
        more = ", …" * bool(children[0] >= 0 and not is_open[node])
        title = names[view.feature[node]] if is_open[node] else _outcome(tree, node)
        boxes[node] = f"{title}\n{n_rows:,} row{'s' * int(n_rows != 1)}{more}"
        y[node] = (y[children[0]] + y[children[1]]) / 2 if is_open[node] else rows[node]
        if is_open[node]:
            conditions.update(zip(children, _conditions(view, node), strict=True))

    # Columns of conditions and of boxes alternate, each as wide as its longest text.
    widths = np.zeros((depths[shown].max() + 1, 2))
    for column, texts in enumerate((conditions, boxes)):
        for node, text in texts.items():
            width = _LETTER * max(map(len, text.splitlines())) + _MARGIN
            widths[depths[node], column] = max(widths[depths[node], column], width)
    lefts = np.cumsum(widths).reshape(widths.shape) - widths
    size = max(widths.sum(), 2), _ROW * (len(ends) + 0.7)
    ax = axes_for(size)
    room = ax.get_window_extent().size / ax.figure.dpi
    style = {"parse_math": False, "fontsize": _FONT_POINTS * min(1.0, *(1.15 * room / size))}
    for node, text in sorted(boxes.items()):
        x = lefts[depths[node], 1] + _MARGIN / 4
        box = {"boxstyle": "round", "fc": "white" if is_open[node] else "#dbe9f6", "ec": "grey"}
        ax.text(x, y[node], text, va="center", bbox=box, **style)
        for child in (view.children_left[node], view.children_right[node]) * int(is_open[node]):
            fork, end = lefts[depths[child]]
            path = [x, fork, fork, end + _MARGIN / 4], [y[node], y[node], y[child], y[child]]
            ax.plot(*path, color="grey", linewidth=1)
            ax.text(fork + _MARGIN / 4, y[child] - 0.04, conditions[child], va="bottom", **style)
    ax.text(0, len(ends) - 0.3, "? stands for missing values", color="grey", va="center", **style)
    ax.set(xlim=(0, size[0]), ylim=(len(ends), -0.7))
    ax.set_axis_off()
    return ax
