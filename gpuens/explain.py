"""Why a model predicts what it does. It needs the extra `explain`."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ._engine import workload
from ._engine.cache import derived
from ._engine.data.columns import by_rows, dense_floats
from ._engine.predict.prediction import check_width
from ._engine.shap.explainer import Explainer
from ._extras import import_extra
from ._inputs.features import read_features
from ._inputs.tables import is_frame
from ._inputs.targets import TargetSchema
from ._model.fitted import model_of, unfrozen
from ._model.tree_sum import as_tree_sum
from .backend import get_device
from .backend.foreign import on_host

__all__ = ["shap_values"]


def shap_values(model: Any, X: Any) -> Any:
    """Compute exact path-dependent TreeSHAP values on the model's device.

    A row's `values` and `base_values` add up to `predict` or `predict_proba` for trees, forests,
    bagging and votes, and to the raw score for boosting. It needs the extra `explain`.

    Parameters
    ----------
    model : estimator
        A fitted gpuens model that is a sum of trees: a tree, a forest, bagged trees that were
        fitted together, gradient boosting without an `init` estimator, an `AdaBoostClassifier` of
        trees, or a soft or regression vote of models whose trees add up to what it averages.
    X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
        Rows with the features of the training data.

    Returns
    -------
    shap.Explanation
        Its `values` have shape (n_samples, n_features), with a last axis if there are several
        outputs. `data` holds categories as codes, and `display_data` by name.

    Raises
    ------
    ValueError
        If the model is no sum of trees.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_diabetes
    >>> from gpuens import RandomForestRegressor
    >>> from gpuens.explain import shap_values
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> forest = RandomForestRegressor(random_state=0).fit(X, y)
    >>> why = shap_values(forest, X[:50])
    >>> np.allclose(why.base_values + why.values.sum(axis=1), forest.predict(X[:50]))
    True
    """
    shap = import_extra("shap", "explain")
    total = as_tree_sum(model)
    owners, X = _with_first_members(model), total.features.feature_columns(X)
    numbers = by_rows(read_features(total.features, X, type(owners[-1]).__name__))
    check_width(total.trees, numbers)
    work = workload.of_explanation(numbers.shape, total.trees)
    name = next((each.device for each in owners if each.device != "auto"), "auto")
    n_jobs = next((each.n_jobs for each in owners if each.n_jobs is not None), None)
    device = get_device(name, n_jobs, work, numbers, strict=False)
    explainer, expected = derived(
        total.trees, "shap", lambda: (Explainer(total.trees, total.leaves), total.expected_sums())
    )
    values = device.run(explainer.values, numbers)
    values /= total.divisor
    expected = np.tile(total.baseline + expected / total.divisor, (len(values), 1))
    data, categorical = np.array(dense_floats(on_host(numbers))), list(total.features.categories)
    # shap's scatter plot would put a tick at NaN, and draw nothing.
    data[:, categorical] = np.nan_to_num(data[:, categorical], nan=-1)
    is_single = total.n_scores == 1
    return shap.Explanation(
        values[..., 0] if is_single else values,
        expected[:, 0] if is_single else expected,
        data=data,
        display_data=_as_given(X, data, categorical),
        feature_names=total.features.names_or_numbers(),
        output_names=None if is_single else _output_names(owners[0].model_.targets),
    )


def _with_first_members(estimator: Any) -> list[Any]:
    """Members choose the device where their ensemble leaves it open."""
    estimator = unfrozen(estimator)
    members = getattr(model_of(estimator).predictor, "members", ())
    return [estimator, *(_with_first_members(members[0]) if members else ())]


def _as_given(X: Any, data: np.ndarray, categorical: list[int]) -> np.ndarray | None:
    """With categories and dates as text, for the plots that print a row."""
    frame, worded = nw.from_native(X, eager_only=True, pass_through=True), categorical
    if is_frame(frame):
        worded = [*worded, *(i for i, x in enumerate(frame.schema.dtypes()) if x.is_temporal())]
    if not worded:
        return None
    shown = data.astype(object)
    table = frame if is_frame(frame) else np.asarray(on_host(X), object)
    for index in worded:
        shown[:, index] = [str(each) for each in table[:, index]]
    return shown


def _output_names(targets: TargetSchema) -> list[str]:
    if targets.classes is None:
        return [f"y{index}" for index in range(targets.n_targets)]
    if targets.is_2d:
        return [f"y{i}={label}" for i, labels in enumerate(targets.classes) for label in labels]
    return [str(label) for label in targets.labels]
