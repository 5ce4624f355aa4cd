"""Who is compared with whom: each library's estimator for a family, at matched settings."""

import importlib
import importlib.util
from dataclasses import dataclass
from typing import Any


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
        return estimator(**{"random_state": 0, **self.parameters, **changes})


def _forests(estimator: str, settings: dict[str, Any]) -> list[Contender]:
    all_cores = {**settings, "n_jobs": -1}
    return [
        Contender("scikit-learn", "sklearn.ensemble", estimator, all_cores),
        Contender("intelex", "sklearnex.ensemble", estimator, all_cores),
        Contender("cuML", "cuml.ensemble", estimator, {"max_depth": None, **settings}),
    ]


def contenders(family: str, kind: str, settings: dict[str, Any], device: str) -> list[Contender]:
    """gpuens first, then the peers that are installed."""
    estimator = family + kind
    if family == "DecisionTree":
        peers = [Contender("scikit-learn", "sklearn.tree", estimator, settings)]
    else:
        peers = _forests(estimator, settings)[: 3 if family == "RandomForest" else 2]
    ours = Contender("gpuens", "gpuens", estimator, {**settings, "device": device})
    return [ours, *(each for each in peers if importlib.util.find_spec(each.module.split(".")[0]))]
