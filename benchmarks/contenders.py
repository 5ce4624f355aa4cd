"""Who is compared with whom: each library's estimator for a family, at matched settings."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Contender:
    """Names its class without importing it, so that a fresh process loads only that library."""

    name: str
    module: str
    estimator: str
    parameters: dict[str, Any]

    @property
    def is_ours(self) -> bool:
        return self.module == "gpuens"

    def make(self, **changes: Any) -> Any:
        estimator = getattr(importlib.import_module(self.module), self.estimator)
        seed = {} if self.estimator.startswith(("KNeighbors", "Bonsai")) else {"random_state": 0}
        return estimator(**{**seed, **self.parameters, **changes})

    def fit(self, X: Any, y: Any, qid: Any = None, weights: Any = None, **changes: Any) -> Any:
        queries = {} if qid is None else {"qid": qid}
        if queries and self.module == "lightgbm":
            queries = {"group": np.unique_counts(qid).counts}
        weighted = {} if weights is None else {"sample_weight": weights}
        return self.make(**changes).fit(X, y, **queries, **weighted)


def _forests(estimator: str, settings: dict[str, Any]) -> list[Contender]:
    all_cores = {**settings, "n_jobs": -1}
    return [
        Contender("scikit-learn", "sklearn.ensemble", estimator, all_cores),
        Contender("intelex", "sklearnex.ensemble", estimator, all_cores),
        Contender("cuML", "cuml.ensemble", estimator, {"max_depth": None, **settings}),
    ]


def _boosters(kind: str, settings: dict[str, Any], device: str) -> list[Contender]:
    """Matched in rounds, rate, depth, bins, penalty and the smallest leaf."""
    depth, leaf = settings["max_depth"], settings.get("min_samples_leaf", 1)
    l2, subsample = settings["l2_regularization"], settings.get("subsample", 1.0)
    n_rounds = settings.get("n_estimators", 100)
    shared = {"n_estimators": n_rounds, "learning_rate": 0.1, "max_depth": depth, "reg_lambda": l2}
    shared |= {"min_child_weight": 0, "subsample": subsample}
    light = {**shared, "num_leaves": 2**depth, "min_child_samples": leaf, "verbose": -1}
    light |= {"min_child_weight": 1e-3, "subsample_freq": int(subsample < 1)}
    peers = [
        Contender("XGBoost", "xgboost", f"XGB{kind}", {**shared, "enable_categorical": True}),
        Contender("LightGBM", "lightgbm", f"LGBM{kind}", light),
        Contender(
            "LightGBM, quantised", "lightgbm", f"LGBM{kind}", {**light, "use_quantized_grad": True}
        ),
    ]
    if kind != "Ranker":
        peers.append(Contender("hessboost", "hessboost.sklearn", f"Hessboost{kind}", shared))
        bonsai = {
            "n_iters": n_rounds,
            "learning_rate": 0.1,
            "max_depth": depth,
            "grower": "depthwise",
        }
        tree = {"lambda_l2": l2, "min_child_hess": 0.0, "min_data_in_leaf": leaf}
        bonsai |= {"params": {f"tree.{name}": x for name, x in tree.items()}}
        bonsai |= {"subsample": subsample} if subsample < 1 else {}
        bonsai |= {"device": device} if device.startswith("cuda") else {}
        peers.append(Contender("bonsai-gbt", "bonsai", f"Bonsai{kind}", bonsai))
    if kind != "Ranker" and subsample == 1:
        own = {"max_iter": n_rounds, "max_depth": depth, "max_leaf_nodes": None}
        own |= {"l2_regularization": l2, "min_samples_leaf": leaf, "early_stopping": False}
        peers.append(
            Contender("scikit-learn", "sklearn.ensemble", f"HistGradientBoosting{kind}", own)
        )
    if device.startswith("cuda"):
        peers.insert(
            0, Contender("XGBoost, GPU", "xgboost", f"XGB{kind}", {**shared, "device": device})
        )
    return peers


def contenders(family: str, kind: str, settings: dict[str, Any], device: str) -> list[Contender]:
    """gpuens first, then the peers that are installed."""
    estimator = family + kind
    if family == "DecisionTree":
        peers = [Contender("scikit-learn", "sklearn.tree", estimator, settings)]
    elif family in ("Bagging", "KNeighbors"):
        module = "sklearn.ensemble" if family == "Bagging" else "sklearn.neighbors"
        peers = [Contender("scikit-learn", module, estimator, {**settings, "n_jobs": -1})]
    elif family == "AdaBoost":
        peers = [Contender("scikit-learn", "sklearn.ensemble", estimator, settings)]
    elif family == "GradientBoosting":
        peers = _boosters(kind, settings, device)
    else:
        peers = _forests(estimator, settings)[: 3 if family == "RandomForest" else 2]
    ours = Contender("gpuens", "gpuens", estimator, {**settings, "device": device})
    return [ours, *(each for each in peers if importlib.util.find_spec(each.module.split(".")[0]))]
