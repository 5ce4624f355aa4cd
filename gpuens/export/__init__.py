"""Models for other runtimes, or as text. What a format cannot express is refused."""

from typing import Any

import numpy as np

from .._engine.data.columns import dense_floats
from .._inputs.features import read_features
from .._model.tree_sum import as_tree_sum
from ..backend.foreign import on_host
from ._onnx import to_onnx
from ._shap import to_shap
from ._text import to_text
from ._treelite import to_treelite

__all__ = ["to_numbers", "to_onnx", "to_shap", "to_text", "to_treelite"]


def to_numbers(model: Any, X: Any) -> np.ndarray:
    """Convert X to the table of numbers that an exported model takes.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model that is a sum of trees; see `gpuens.explain.shap_values`.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        Rows with the features of the training data.

    Returns
    -------
    ndarray of float64 of shape (n_samples, n_features)
        Categories are codes, dates and durations are seconds, and missing values and unknown
        categories are NaN.

    Examples
    --------
    >>> import pandas as pd
    >>> from gpuens import DecisionTreeRegressor
    >>> from gpuens.export import to_numbers
    >>> tree = DecisionTreeRegressor().fit(pd.DataFrame({"soil": ["clay", "sand"]}), [1, 2])
    >>> to_numbers(tree, pd.DataFrame({"soil": ["sand", "peat"]}))
    array([[ 1.],
           [nan]])
    """
    numbers = read_features(as_tree_sum(model).features, X, type(model).__name__)
    return np.array(dense_floats(on_host(numbers)), np.float64)
