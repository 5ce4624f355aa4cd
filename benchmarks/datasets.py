"""Generated data, and tables read from a folder of CSV files whose last column is `target`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from gpuens._engine.boosting.ranking import dcg
from gpuens._engine.numeric.runs import run_starts

#: The other tables are classified.
_REGRESSION_TABLES = {"ames", "california_housing", "car_claims"}


@dataclass(frozen=True)
class Dataset:
    name: str
    kind: str  # "Classifier", "Regressor" or "Ranker", as estimators' names end
    X: Any
    X_test: Any
    y: np.ndarray
    y_test: np.ndarray
    qid: Any = None
    qid_test: Any = None
    weights: Any = None

    def training(self, rows: Any = None) -> list[Any]:
        given = [self.X, self.y, self.qid, self.weights]
        return [
            each if each is None or rows is None else _safe_indexing(each, rows) for each in given
        ]

    def score(self, predicted: np.ndarray) -> float:
        """Accuracy, R2 or NDCG@10 on the held-out rows."""
        if self.kind == "Ranker":
            gains, starts = 2.0**self.y_test - 1, run_starts(np.unique_counts(self.qid_test).counts)
            reached, ideal = (dcg(gains, each, starts, 10) for each in (predicted, gains))
            return float(np.divide(reached, ideal, out=np.ones(len(ideal)), where=ideal > 0).mean())
        metric = accuracy_score if self.kind == "Classifier" else r2_score
        return float(metric(self.y_test, predicted))

    def as_numbers(self, missing: float = np.nan) -> "Dataset":
        """With categories as codes, which every peer accepts."""

        def convert(frame: Any) -> np.ndarray:
            if isinstance(frame, np.ndarray):
                return frame
            codes = {name: frame[name].cat.codes for name in frame.select_dtypes("category")}
            return np.ascontiguousarray(frame.assign(**codes).fillna(missing), np.float32)

        return replace(self, X=convert(self.X), X_test=convert(self.X_test))


def split(name: str, kind: str, X: Any, y: Any, seed: int = 0) -> Dataset:
    return Dataset(name, kind, *train_test_split(X, y, test_size=0.2, random_state=seed))


def _shape(n_rows: int, n_features: int) -> str:
    return f"{n_rows:,} x {n_features}"


def classes(n_rows: int, n_features: int = 28, n_classes: int = 2, seed: int = 0) -> Dataset:
    """`n_rows` counts the training rows."""
    n_informative = min(max(n_features // 2, 4), 24)
    X, y = make_classification(
        n_rows * 5 // 4,
        n_features,
        n_informative=n_informative,
        n_redundant=n_features // 7,
        n_classes=n_classes,
        n_clusters_per_class=max(min(16, 2**n_informative) // n_classes, 1),
        flip_y=0.1,
        random_state=seed,
    )
    name = f"{_shape(n_rows, n_features)}, {n_classes} classes"
    return split(name, "Classifier", X.astype(np.float32), y)


def regression(n_rows: int, n_features: int = 28, seed: int = 0) -> Dataset:
    X, y = make_friedman1(n_rows * 5 // 4, n_features, noise=1.0, random_state=seed)
    return split(f"{_shape(n_rows, n_features)}, regression", "Regressor", X.astype(np.float32), y)


def queries(n_rows: int, n_features: int = 28, seed: int = 0) -> Dataset:
    """Queries of very unequal sizes, in order, with five grades of which the high ones are rare."""
    rng = np.random.default_rng(seed)
    X, relevance = make_friedman1(2 * n_rows, n_features, noise=2.0, random_state=seed)
    sizes = np.ceil(rng.lognormal(3.3, 1.0, 2 * n_rows)).astype(int)
    qid = np.searchsorted(np.cumsum(sizes), np.arange(2 * n_rows), side="right")
    relevance += 2 * rng.normal(size=len(sizes))[qid]
    y = np.digitize(relevance, np.quantile(relevance, [0.5, 0.8, 0.93, 0.98]))
    halves = (half for each in (X.astype(np.float32), y, qid) for half in np.split(each, 2))
    return Dataset(f"{_shape(n_rows, n_features)}, queries", "Ranker", *halves)


def tables(folder: Path | None, seed: int = 0) -> list[Dataset]:
    """Frames with their categories and missing values, and labels as integers."""
    found = []
    for path in sorted(folder.glob("*.csv*")) if folder else []:
        name, frame = path.name.split(".")[0], pd.read_csv(path)
        y = frame.pop("target").to_numpy()
        frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
        if name in _REGRESSION_TABLES:
            found.append(split(name, "Regressor", frame, y.astype(float), seed))
        else:
            found.append(
                split(name, "Classifier", frame, np.unique(y, return_inverse=True)[1], seed)
            )
    return found
