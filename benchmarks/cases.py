"""The workloads that are timed."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sklearn.neighbors import KNeighborsClassifier

from . import datasets
from .datasets import Dataset

BOOSTING = {"max_depth": 6, "l2_regularization": 1.0}
PATCHES = {
    "estimator": KNeighborsClassifier(),
    "max_samples": 0.5,
    "max_features": 0.5,
    "bootstrap_features": True,
}


@dataclass(frozen=True)
class Case:
    family: str
    data: Dataset
    settings: dict[str, Any] = field(default_factory=dict)
    #: Stands for the family and the settings.
    title: str = ""

    @property
    def name(self) -> str:
        usual = BOOSTING if self.family == "GradientBoosting" else {}
        notes = [f", {name}={x}" for name, x in self.settings.items() if usual.get(name) != x]
        return (
            f"{self.title or self.family}: {self.data.name}{'' if self.title else ''.join(notes)}"
        )


def cases(n_rows: int, folder: Path | None) -> Iterator[Case]:
    """Generated sets sized around `n_rows`, then the folder's tables."""
    main = datasets.classes(n_rows)
    yield Case("RandomForest", main)
    yield Case("RandomForest", main, {"max_depth": 8})
    yield Case("ExtraTrees", main)
    yield Case("DecisionTree", main)
    yield Case("RandomForest", datasets.classes(max(n_rows // 100, 100), 10))
    yield Case("RandomForest", datasets.classes(max(n_rows // 10, 100), 500, n_classes=10))
    smaller = datasets.regression(max(n_rows // 5, 100))
    yield Case("RandomForest", smaller)
    yield Case("ExtraTrees", smaller)
    yield Case("Bagging", smaller)
    yield Case("Bagging", main)
    low = datasets.classes(2 * n_rows, 4)
    yield Case("Bagging", low, PATCHES, "Bagged neighbours")
    yield Case("KNeighbors", low)
    yield Case("KNeighbors", smaller)
    yield Case("AdaBoost", main)
    yield Case("AdaBoost", smaller)
    yield Case("GradientBoosting", main, BOOSTING)
    yield Case("GradientBoosting", main, {**BOOSTING, "subsample": 0.5})
    yield Case("GradientBoosting", main, {**BOOSTING, "max_depth": 10})
    yield Case("GradientBoosting", smaller, {**BOOSTING, "max_depth": 3})
    yield Case("GradientBoosting", datasets.queries(n_rows), BOOSTING)
    for table in datasets.tables(folder):
        if table.name in ("letter", "mnist_5k"):
            yield Case("Bagging", table.as_numbers(), PATCHES, "Bagged neighbours")
        yield Case("GradientBoosting", table.as_numbers(), BOOSTING)
        # With NaN, scikit-learn-intelex would hand the fit over to scikit-learn.
        yield Case("RandomForest", table.as_numbers(missing=-1))
