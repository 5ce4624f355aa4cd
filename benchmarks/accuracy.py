"""Held-out scores beside a peer's, over several splits and seeds.

The peer is scikit-learn at default settings, or with `--matched` XGBoost at matched ones.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import metrics

from .cases import BOOSTING
from .contenders import Contender, contenders
from .datasets import Dataset, tables

FAMILIES = ["RandomForest", "ExtraTrees", "AdaBoost", "GradientBoosting"]
#: Accuracy says little where one class is rare, and R2 little about counts.
_IMBALANCED, _COUNTS = "mammography", "car_claims"


def _scores(contender: Contender, data: Dataset, seed: int) -> dict[str, float]:
    model = contender.fit(data.X, data.y, random_state=seed)
    predicted = model.predict(data.X_test)
    scores = {"accuracy" if data.kind == "Classifier" else "R2": data.score(predicted)}
    if data.name == _IMBALANCED:
        chances = model.predict_proba(data.X_test)[:, 1]
        scores["AUC"] = metrics.roc_auc_score(data.y_test, chances)
        scores["log loss"] = metrics.log_loss(data.y_test, chances)
    if data.name == _COUNTS:
        scores["Poisson deviance"] = metrics.mean_poisson_deviance(
            data.y_test, predicted.clip(1e-3)
        )
    return scores


def _pair(family: str, data: Dataset, matched: bool, device: str) -> list[Contender]:
    if not matched:
        ours = Contender("gpuens", "gpuens", family + data.kind, {"device": device})
        return [Contender("scikit-learn", "sklearn.ensemble", family + data.kind, {}), ours]
    ours, theirs, *_ = contenders(family, data.kind, BOOSTING, device)
    if data.name == _COUNTS:
        ours.parameters["loss"] = "poisson"
        theirs.parameters.update(objective="count:poisson", max_delta_step=0)
    return [theirs, ours]


def _rows(family: str, splits: list[Dataset], options: Any) -> list[str]:
    theirs, ours = _pair(family, splits[0], options.matched, options.device)
    # scikit-learn's boosters refuse NaN.
    missing = -1 if "Boost" in family and not options.matched else np.nan
    codes = [each.as_numbers(missing) for each in splits]
    entries = [(theirs, codes), (ours, codes)]
    entries += [(ours, splits)] * any(splits[0].X.dtypes == "category")
    runs = [[_scores(who, data, seed) for seed, data in enumerate(all_)] for who, all_ in entries]
    rows = []
    for metric in runs[0][0]:
        peer, *own = (np.array([each[metric] for each in run]) for run in runs)
        cells = [f"{np.mean(each - peer):+.4f} ± {np.std(each - peer, ddof=1):.4f}" for each in own]
        cells = [family, splits[0].name, metric, f"{peer.mean():.4f}", *cells, ""][:6]
        rows.append(f"| {' | '.join(cells)} |")
    return rows


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of CSV tables")
    parser.add_argument("--families", nargs="+", default=FAMILIES)
    parser.add_argument("--only", default="", help="a pattern for the names of tables")
    parser.add_argument("--matched", action="store_true", help="gradient boosting only")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)
    print("| Family | Table | Metric | Peer | gpuens less peer | With categories |")
    print("|---|---|---|--:|--:|--:|")
    by_table = list(
        zip(*(tables(options.data, seed) for seed in range(options.seeds)), strict=True)
    )
    for family in ["GradientBoosting"] if options.matched else options.families:
        for splits in by_table:
            if re.search(options.only, splits[0].name):
                print(*_rows(family, list(splits), options), sep="\n", flush=True)


if __name__ == "__main__":
    main()
