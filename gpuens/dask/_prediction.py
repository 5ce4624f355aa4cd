"""Lazy predictions, a partition at a time."""

import contextlib
import copy
import uuid
import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._extras import import_extra
from .._model.fitted import ModelOwner, unfrozen
from ._partitions import by_whole_rows, is_frame
from ._transport import Sealed

#: A larger model goes to the scheduler once, not with each graph that uses it.
_LARGE_BYTES = 1 << 22


def predict(estimator: Any, X: Any) -> Any:
    """Predict lazily for each partition of a Dask array or dataframe.

    Parameters
    ----------
    estimator : estimator
        A fitted gpuens model.
    X : dask array or dataframe of shape (n_samples, n_features)
        Rows with the features of the training data.

    Returns
    -------
    dask array, series or dataframe
        The result of `estimator.predict`. For a dataframe it has X's index, and is a series unless
        there are several outputs.

    Examples
    --------
    >>> import dask.array as da
    >>> import numpy as np
    >>> from gpuens import DecisionTreeRegressor
    >>> from gpuens.dask import predict
    >>> tree = DecisionTreeRegressor().fit([[0], [1]], [10, 20])
    >>> predict(tree, da.from_array(np.array([[1], [0], [1]]), chunks=2)).compute()
    array([20., 10., 20.])
    """
    check_is_fitted(estimator)
    classes = getattr(estimator, "classes_", np.empty(0))
    dtype = np.result_type(*classes) if isinstance(classes, list) else classes.dtype
    n_targets = _n_targets(estimator)
    return _lazily(estimator, "predict", X, dtype, [*range(n_targets)] if n_targets > 1 else None)


def predict_proba(estimator: Any, X: Any) -> Any:
    """Predict class probabilities lazily for each partition of a Dask array or dataframe.

    Parameters
    ----------
    estimator : estimator
        A fitted gpuens classifier of one output.
    X : dask array or dataframe of shape (n_samples, n_features)
        Rows with the features of the training data.

    Returns
    -------
    dask array or dataframe of shape (n_samples, n_classes)
        A column for each of `classes_`. For a dataframe it has X's index.

    Examples
    --------
    >>> import dask.array as da
    >>> from gpuens import DecisionTreeClassifier
    >>> from gpuens.dask import predict_proba
    >>> tree = DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"])
    >>> predict_proba(tree, da.ones((1, 1))).compute()
    array([[0., 1.]])
    """
    check_is_fitted(estimator)
    if not hasattr(estimator, "predict_proba") or isinstance(estimator.classes_, list):
        raise ValueError(f"This {type(estimator).__name__} has no one table of probabilities.")
    return _lazily(estimator, "predict_proba", X, np.dtype(float), estimator.classes_.tolist())


def _n_targets(estimator: Any) -> int:
    if isinstance(unfrozen(estimator), ModelOwner):
        return unfrozen(estimator).model_.targets.n_targets
    classes = getattr(estimator, "classes_", None)
    return len(classes) if isinstance(classes, list) else 1


def _in_graph(estimator: Any) -> Any:
    """The result of a task, which Dask can make again. Scattered data is lost with its worker."""
    dask, distributed = import_extra("dask", "dask"), import_extra("distributed", "dask")
    model: Any = Sealed(copy.copy(estimator))  # a later fit must not change what is pending
    with contextlib.suppress(ValueError):  # there is no client
        client = distributed.get_client()
        if len(distributed.protocol.pickle.dumps(model)) > _LARGE_BYTES:
            # Dask's advice to scatter what is large does not apply.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                model = client.submit(copy.copy, model, pure=False)
    return dask.delayed(model, name=f"model-{uuid.uuid4().hex}", traverse=False)


def _lazily(estimator: Any, method: str, X: Any, dtype: np.dtype, columns: list[Any] | None) -> Any:
    X = by_whole_rows(X, "X")
    arguments = _in_graph(estimator), method, dtype, columns
    if is_frame(X):
        meta = _predict_frame(X._meta, None, *arguments[1:])
        return X.map_partitions(_predict_frame, *arguments, meta=meta)
    width = () if columns is None else (len(columns),)
    return X.map_blocks(
        _predict_block,
        *arguments,
        meta=np.empty((0, *width), dtype),
        chunks=(X.chunks[0], *((each,) for each in width)),
        drop_axis=[] if width else [1],
    )


def _predict_block(X: Any, model: Any, method: str, dtype: Any, columns: Any) -> np.ndarray:
    if X.shape[0] == 0:
        return np.empty(0 if columns is None else (0, len(columns)), dtype)
    return getattr(model.content, method)(X)


def _predict_frame(X: Any, model: Any, method: str, dtype: Any, columns: Any) -> Any:
    values = _predict_block(X, model, method, dtype, columns)
    kind = "str" if dtype.kind == "U" else dtype
    if columns is None:
        return X._constructor_sliced(values, index=X.index, dtype=kind, name="prediction")
    return X._constructor(values, index=X.index, dtype=kind, columns=columns)
