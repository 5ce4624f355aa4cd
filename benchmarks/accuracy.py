"""Scores at defaults beside scikit-learn's, as the mean and deviation over seeds."""

import argparse
from pathlib import Path

import numpy as np

from .contenders import Contender, contenders
from .datasets import Dataset, tables


def _scores(contender: Contender, data: Dataset, n_seeds: int) -> str:
    models = (contender.make(random_state=seed).fit(data.X, data.y) for seed in range(n_seeds))
    scores = [data.score(model.predict(data.X_test)) for model in models]
    return f"{np.mean(scores):.4f} ± {np.std(scores, ddof=1):.4f}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of CSV tables")
    parser.add_argument("--families", nargs="+", default=["RandomForest", "ExtraTrees"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)
    print("| Family | Table | scikit-learn, codes | gpuens, codes | gpuens, categories |")
    print("|---|---|---|---|---|")
    for family in options.families:
        for table in tables(options.data):
            ours, theirs, *_ = contenders(family, table.kind, {}, options.device)
            cells = [_scores(each, table.as_numbers(), options.seeds) for each in (theirs, ours)]
            has_categories = any(table.X.dtypes == "category")
            cells.append(_scores(ours, table, options.seeds) if has_categories else "")
            print(f"| {family} | {table.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
