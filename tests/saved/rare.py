"""Models whose state comes from more than one plain fit. They use only the public API."""

import warnings

import numpy as np
from scipy import sparse
from sklearn import tree
from sklearn.frozen import FrozenEstimator

import gpuens


def rare_models(X, y, labels):
    """Pairs of a fitted model and an X for it, by name. X has the columns "a", "b" and "c"."""
    numbers, weights = X[["a", "b"]].fillna(0).to_numpy(), 1 + np.arange(len(y)) % 3 / 2
    two_labels, two_values = np.c_[labels, labels[::-1]], np.c_[y, y[::-1]]
    small = {"n_estimators": 3, "random_state": 0}

    def forest(**more):
        return gpuens.RandomForestClassifier(**small, **more)

    def boosting(**more):
        return gpuens.GradientBoostingClassifier(**small, **more)

    def resumed(model, target, **changes):
        model.fit(X, target).set_params(warm_start=True, n_estimators=5, **changes)
        return model.fit(X, target)

    merged = forest().fit(X, labels)
    lone = gpuens.DecisionTreeClassifier(max_depth=1, random_state=7).fit(X, labels)
    merged.estimators_ = [merged[2], lone]
    noted = gpuens.ExtraTreesRegressor(**small).fit(X, y)
    noted.note = {"trained on": ["a", 1]}
    frozen = FrozenEstimator(forest().fit(X, labels))
    vote = [("a", frozen), ("b", "drop"), ("c", forest(max_depth=1))]
    near = gpuens.KNeighborsClassifier(metric="cosine")
    with warnings.catch_warnings(action="ignore"):  # so few trees leave some rows in every bag
        on_frame = {
            "forest-out-of-bag": forest(oob_score=True).fit(X, labels, weights),
            "forest-two-labels": forest().fit(X, two_labels),
            "forest-resumed": resumed(forest(), labels, max_depth=1),
            "forest-merged": merged,
            "forest-noted": noted,
            "tree-two-values": gpuens.DecisionTreeRegressor(random_state=0).fit(X, two_values),
            "bagging-out-of-bag": gpuens.BaggingRegressor(oob_score=True, **small).fit(X, y),
            "bagging-two-values": gpuens.BaggingRegressor(**small).fit(X, two_values),
            "bagging-resumed": resumed(gpuens.BaggingClassifier(**small), labels, max_features=2),
            "bagging-one-by-one": gpuens.BaggingClassifier(boosting(), **small).fit(X, labels),
            "boosting-resumed": resumed(boosting(subsample=0.7), labels, learning_rate=0.5),
            "boosting-zero": boosting(init="zero", loss="exponential").fit(X, labels == "low"),
            "boosting-validated": boosting().fit(X, labels, X_val=X[:9], y_val=labels[:9]),
            "boosting-stopped": boosting(n_iter_no_change=1, tol=9).fit(X, labels),
            "adaboost-short": gpuens.AdaBoostClassifier(**small).fit(X, X["a"] > 1),
            "adaboost-one-by-one": gpuens.AdaBoostRegressor(
                tree.ExtraTreeRegressor(max_depth=2), **small
            ).fit(X, y),
            "vote-hard": gpuens.VotingClassifier(vote).fit(X, labels),
            "vote-weighted": gpuens.VotingClassifier(vote, voting="soft", weights=[1, 5, 2]).fit(
                X, labels
            ),
        }
    on_numbers = {
        "neighbors-sparse": near.fit(sparse.csr_array(numbers), two_labels),
        "neighbors-column": gpuens.KNeighborsRegressor(p=3).fit(numbers, y[:, None]),
    }
    return {name: (model, X) for name, model in on_frame.items()} | {
        name: (model, numbers) for name, model in on_numbers.items()
    }


def report(model, X):
    """All that a user can read from the model, as plain data."""

    def plain(value):
        if hasattr(value, "tree_"):
            view = value.tree_
            return [
                repr(value),
                view.feature.tolist(),
                view.threshold.round(9).astype(str).tolist(),
            ]
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items()}
        if hasattr(value, "get_params") or isinstance(value, str) or not np.iterable(value):
            return f"{value:.9g}" if isinstance(value, float) else str(value)
        return [plain(each) for each in value]

    names = [x for x in dir(model) if x.endswith("_") and x[0] != "_" and hasattr(model, x)]
    found = {name: getattr(model, name) for name in names if name not in ("model_", "tree_")}
    for method in ("predict", "predict_proba"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    return plain(found | {"repr": repr(model), "note": getattr(model, "note", None)})
