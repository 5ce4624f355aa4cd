"""An ensemble's error as its members are added."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_consistent_length

from .._engine.predict import prediction
from .._inputs.targets import known_labels, read_single_target, read_targets
from .._model.fitted import model_of
from .._model.out_of_bag import classes_left_out, why_never_out
from .._model.prediction import prepare
from .._model.predictors import TreeEnsemble


def errors_by_round(model: Any, X: Any, y: Any) -> np.ndarray:
    """The error rate, or the mean squared error."""
    if not hasattr(model, "staged_predict") or not (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"{type(model).__name__} has no error rate or squared error by round.")
    y = read_single_target(model, y, numeric=is_regressor(model))
    check_consistent_length(X, y)
    if is_classifier(model):
        if not set(y.tolist()) & set(model.classes_.tolist()):
            raise ValueError(f"y holds none of the model's classes, which are {model.classes_}.")
        return np.array([np.mean(each != y) for each in model.staged_predict(X)])
    return np.array([np.mean((each - y) ** 2) for each in model.staged_predict(X)])


def out_of_bag_errors(model: Any, X: Any, y: Any) -> np.ndarray:
    """After each tree, over the rows that some tree so far has left out.

    It is NaN while those rows lack a whole class.
    """
    fitted, name = model_of(model), type(model).__name__
    targets, draws = fitted.targets, [draw for draw, _ in fitted.draws.row_draws]
    if not isinstance(fitted.predictor, TreeEnsemble) or not draws:
        raise ValueError(f"This {name} is no forest with bootstrap=True, and bags no trees.")
    if targets.classes is not None and targets.is_2d:
        raise ValueError("The out-of-bag curve of a classifier needs a y of one column.")
    device, trees, numbers = prepare(model, X)
    y = read_targets(model, y, numeric=is_regressor(model))
    if {numbers.shape[0], len(y), *(draw.n_rows for draw in draws)} != {len(y)}:
        raise ValueError(
            f"X and y must be the {draws[-1].n_rows:,} rows that the model was fitted to."
        )
    y = known_labels(y[:, 0], targets.labels) if is_classifier(model) else y
    is_live = np.ones(len(y), bool) if draws[-1].weights is None else draws[-1].weights > 0

    sums, n_votes, errors = np.zeros((len(y), trees.n_outputs)), np.zeros(len(y)), []
    for index, own in enumerate(fitted.draws.row_counts()):
        left_out = (own == 0) & is_live
        outputs = device.run(prediction.predict_sums, trees.tree(index), numbers)
        sums[left_out] += outputs[left_out]
        n_votes += left_out
        seen = n_votes > 0
        means = sums[seen] / n_votes[seen, None]
        wrong = means.argmax(axis=1) != y[seen] if is_classifier(model) else (means - y[seen]) ** 2
        missing = classes_left_out(targets, y[:, None], is_live, seen)
        errors.append(wrong.mean() if seen.any() and not missing else np.nan)
    if not n_votes.any():
        raise ValueError("Every tree drew every row, so none is out of bag.")
    if missing:
        raise ValueError("There is no out-of-bag error: " + why_never_out(missing))
    return np.array(errors)
