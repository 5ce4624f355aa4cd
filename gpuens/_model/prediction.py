"""Evaluates a fitted model's trees on a user's X, on its owner's device."""

from typing import Any

import numpy as np

from .._engine import workload
from .._engine.data.columns import by_rows
from .._engine.numeric import links
from .._engine.predict.prediction import find_leaves, predict_sums
from .._engine.tree.flat import Trees
from .._inputs.features import read_features
from .._inputs.targets import TargetSchema
from ..backend import Device, get_device
from .fitted import ModelOwner, model_of

_SUREST = 1 - 2.0**-23


def prepare(owner: ModelOwner, X: Any, check_names: bool = True) -> tuple[Device, Trees, Any]:
    """The device to use, the model's trees, and X as they read it."""
    model = model_of(owner)
    trees = model.predictor.trees
    X = read_features(model.features, X, type(owner).__name__, check_names)
    work = workload.of_prediction(X.shape, trees)
    return get_device(owner.device, owner.n_jobs, work, X, strict=False), trees, by_rows(X)


def mean_of_trees(owner: ModelOwner, X: Any, check_names: bool = True) -> np.ndarray:
    """Shape (n_rows, n_outputs)."""
    device, trees, X = prepare(owner, X, check_names)
    sums = device.run(predict_sums, trees, X)
    sums /= len(trees)
    return sums


def leaves_of(owner: ModelOwner, X: Any, check_names: bool = True) -> np.ndarray:
    """Each row's leaf, numbered within its tree; shape (n_rows, n_trees)."""
    device, trees, X = prepare(owner, X, check_names)
    return device.run(find_leaves, trees, X)


def raw_scores(owner: ModelOwner, X: Any) -> np.ndarray:
    """Of gradient boosting; shape (n_rows, n_trees_per_iteration)."""
    device, trees, numbers = prepare(owner, X)
    start = start_scores(owner.model_.predictor, owner.model_.targets, X)
    return device.run(predict_sums, trees, numbers, start)


def start_scores(predictor: Any, targets: TargetSchema, X: Any) -> np.ndarray:
    """Gradient boosting's raw scores before any tree: one row for all, or one for each.

    `predictor` has the `baseline`, `init` and `loss` of a `TreeEnsemble`.
    """
    if predictor.baseline is not None:
        return predictor.baseline
    if targets.classes is None:
        output = np.asarray(predictor.init.predict(X), np.float64).reshape(-1, 1)
    else:
        output = _log_odds(predictor.init, X, targets.n_classes)
    start = predictor.loss.from_output(output)
    if not np.isfinite(start).all():
        raise ValueError(f"init, a {type(predictor.init).__name__}, predicts NaN or infinity.")
    return start


def _log_odds(classifier: Any, X: Any, n_classes: int) -> np.ndarray:
    given = np.asarray(classifier.predict_proba(X))
    shares = np.zeros((len(given), n_classes))
    known = np.asarray(getattr(classifier, "classes_", range(n_classes)), np.intp)
    if given.shape[1:] != known.shape:
        raise ValueError(f"init must give a probability for each of {len(known)} classes.")
    shares[:, known] = given
    logs = links.log(np.clip(shares, 1 - _SUREST, _SUREST))
    return np.diff(logs) if n_classes == 2 else logs - logs.mean(axis=1, keepdims=True)
