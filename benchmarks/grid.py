"""Cases drawn at random from a wide grid, so that nothing gets tuned to a fixed list."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from . import datasets
from .cases import BOOSTING, Case
from .datasets import Dataset

_FAMILIES = [
    "RandomForest",
    "ExtraTrees",
    "GradientBoosting",
    "GradientBoosting",
    "AdaBoost",
    "Bagging",
    "KNeighbors",
]
_TRAITS = ["", "", "weights", "missing", "frame", "categories", "sparse"]
#: What a family's peers, or the family itself, cannot take.
_UNFIT = {"AdaBoost": {"missing"}, "KNeighbors": {"missing", "weights", "categories"}}
_MAX_ROWS, _MAX_FEATURES = 5_000_000, 2000
#: Rows times features, as a multiple of the main case's rows.
_VALUES_PER_ROW = 20


def _with_trait(data: Dataset, trait: str, rng: np.random.Generator) -> Dataset:
    def change(X: np.ndarray) -> object:
        if trait == "missing":
            return np.where(rng.random(X.shape) < 0.1, np.nan, X)
        if trait == "sparse":
            return sparse.csr_matrix(X * (rng.random(X.shape) < 0.1))
        if trait == "categories":
            frame = pd.DataFrame(X).add_prefix("x")
            codes = (np.floor(4 * X[:, :3]) * 7 % 20).astype(int).T
            return frame.assign(
                **{f"x{i}": pd.Categorical(each, range(20)) for i, each in enumerate(codes)}
            )
        return pd.DataFrame(X).add_prefix("x") if trait == "frame" else X

    weights = rng.lognormal(size=len(data.y)) if trait == "weights" else None
    name = f"{data.name}, {trait}" if trait else data.name
    return replace(data, name=name, X=change(data.X), X_test=change(data.X_test), weights=weights)


def sampled_cases(n_cases: int, n_rows: int, seed: int) -> Iterator[Case]:
    """`n_rows` sets how large a table may be, and so what a run costs."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> int:
        return round(np.exp(rng.uniform(np.log(low), np.log(max(low, high)))))

    for _ in range(n_cases):
        family, n_classes = str(rng.choice(_FAMILIES)), int(rng.choice([0, 2, 2, between(3, 100)]))
        is_costly = n_classes == 0 if family != "GradientBoosting" else n_classes > 2
        n_values = _VALUES_PER_ROW * n_rows / (max(n_classes, 4) if is_costly else 1)
        n_features = between(14 if n_classes > 16 else 5, min(_MAX_FEATURES, n_values / 1000))
        rows = between(1000, min(_MAX_ROWS, n_values / n_features))
        data_seed = int(rng.integers(2**31))
        if n_classes:
            data = datasets.classes(rows, n_features, n_classes, data_seed)
        else:
            data = datasets.regression(rows, n_features, data_seed)
        trait = str(rng.choice([each for each in _TRAITS if each not in _UNFIT.get(family, ())]))
        settings: dict = {}
        if family == "GradientBoosting":
            settings = {**BOOSTING, "max_depth": int(rng.choice([3, 6, 6, 9]))}
        elif family in ("RandomForest", "ExtraTrees") and rng.random() < 0.3:
            settings = {"max_depth": int(rng.choice([5, 12]))}
        yield Case(family, _with_trait(data, trait, rng), settings)
