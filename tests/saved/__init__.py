"""Files that earlier releases wrote, which must always open. They are never written again.

`python -m tests.saved` adds a folder for the current format, if there is none.
"""

import contextlib

import numpy as np
import pandas as pd
from sklearn import neighbors, tree
from sklearn.base import clone

import gpuens

from ..models import MODELS, has_trees, name_of


def table(model):
    """Made by arithmetic, so that no release of NumPy changes it."""
    row = np.arange(48)
    X = pd.DataFrame({"a": row * 7 % 13 / 4, "b": row * 5 % 11 - 3.0})
    y = (X["a"] + X["b"] / 4).to_numpy()
    if has_trees(model):
        X = X.assign(b=X["b"].where(row % 6 > 0), c=np.array(["x", "y", "z", "$"])[row % 4])
        y = y + 2 * (row % 4 == 1)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [1.5, 3])]
    return X, labels if hasattr(model, "predict_proba") or "Classifier" in name_of(model) else y + 1


def examples():
    small = [clone(model) for model in MODELS]
    for model in small:
        model.set_params(
            **{name: 2 for name in model.get_params() if name.endswith("n_estimators")}
        )
    shared = {"n_estimators": 3, "random_state": 0}
    stump = tree.DecisionTreeClassifier(max_depth=1, class_weight={"low": 2})
    return {
        **{name_of(model): model for model in small},
        "tweedie": gpuens.GradientBoostingRegressor(
            loss=gpuens.losses.Tweedie(1.2), subsample=0.5, n_iter_no_change=2, **shared
        ),
        "init": gpuens.GradientBoostingRegressor(init=small[3], **shared),
        "one-by-one": gpuens.AdaBoostClassifier(stump, **shared),
        "patches": gpuens.BaggingRegressor(
            neighbors.KNeighborsRegressor(3), max_features=1, **shared
        ),
        "pasting": gpuens.BaggingRegressor(small[9], bootstrap=False, max_samples=0.5, **shared),
    }


def shap_values_of(folder):
    """Of the first rows of `table`, for each file under `folder` that can be explained."""
    found = {}
    for path in sorted(folder.rglob("*.gpuens")):
        model = gpuens.load(path)
        with contextlib.suppress(ValueError):  # it is no sum of trees
            why = gpuens.explain.shap_values(model, table(gpuens.RandomForestRegressor())[0][:4])
            found[path.stem] = np.append(why.values, why.base_values)
    return found
