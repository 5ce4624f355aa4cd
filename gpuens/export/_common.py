"""What the runtimes' formats share: their limits, and the description of X and y."""

import json
from typing import Any

import numpy as np

from .._engine.tree.flat import MISSING_LEFT, Trees, feature_of, subset_members
from .._model.fitted import model_of, unfrozen
from .._model.tree_sum import TreeSum, as_tree_sum


def predicting_sum(model: Any, target: str) -> TreeSum:
    """For a format that must give the model's predictions, not only its scores."""
    total = as_tree_sum(model)
    fitted = model_of(unfrozen(model))
    if total.link is None:
        raise ValueError(f"{target} cannot express the to_output of {fitted.predictor.loss!r}.")
    if fitted.targets.classes is not None and fitted.targets.is_2d:
        raise ValueError(f"The export to {target} takes no classifier of several columns of y.")
    return total


def checked_float_type(dtype: Any) -> Any:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    return np.dtype(dtype).type


def description(model: Any, total: TreeSum) -> dict[str, str]:
    """JSON texts, from which a service can turn its records into X, and outputs into labels."""
    names, codes = total.features.names_or_numbers(), total.features.categories
    facts: dict[str, Any] = {
        "feature_names": names,
        "categories": {names[index]: list(own.items()) for index, own in codes.items()},
    }
    if hasattr(model, "classes_"):
        facts["classes"] = model.classes_.tolist()
    return {name: json.dumps(value, default=str) for name, value in facts.items()}


def codes_apart_from_missing(total: TreeSum, trees: Trees, splits: np.ndarray) -> np.ndarray:
    """At each of these subset splits, which codes take the side that missing values do not.

    A runtime sends all that is not listed the other way, so an unknown code counts as missing.
    """
    n_codes = np.zeros(trees.n_features, np.int64)
    for index, codes in total.features.categories.items():
        n_codes[index] = max(codes.values(), default=-1) + 1
    links, goes_left = trees.links[splits, None], subset_members(trees, splits)[:, 1:]
    exists = np.arange(goes_left.shape[1]) < n_codes[feature_of(links)]
    return exists & (goes_left != ((links & MISSING_LEFT) != 0))
