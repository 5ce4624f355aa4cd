"""Times SHAP values beside `shap.TreeExplainer`'s for the same trees, and times the exports."""

import argparse
from typing import Any

import numpy as np
import shap

import gpuens
from gpuens import export

from . import datasets
from .measure import timed


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.explain", description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="to fit")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)
    n, many = options.rows, datasets.classes(options.rows, n_classes=10)
    cases: list[tuple[str, Any, datasets.Dataset, int]] = [
        ("Boosting, depth 3", gpuens.GradientBoostingRegressor(), datasets.regression(n), 2000),
        (
            "Boosting, depth 6",
            gpuens.GradientBoostingClassifier(max_depth=6),
            datasets.classes(n),
            1000,
        ),
        (
            "Boosting, depth 6",
            gpuens.GradientBoostingClassifier(max_depth=6),
            datasets.classes(n),
            1,
        ),
        ("Forest", gpuens.RandomForestRegressor(), datasets.regression(n), 20),
        ("Forest", gpuens.RandomForestRegressor(), datasets.regression(n), 1),
        ("Forest", gpuens.RandomForestClassifier(), many, 50),
        ("AdaBoost", gpuens.AdaBoostClassifier(), datasets.classes(n), 2000),
    ]
    print(
        "| Model | Rows | shap, s | All cores | One thread | Difference | ONNX, s | Treelite, s |"
    )
    print("|---" + "|--:" * 7 + "|")
    for name, model, data, n_rows in cases:
        model.set_params(device=options.device, random_state=0).fit(data.X, data.y)
        X, explainer = data.X_test[:n_rows], shap.TreeExplainer(export.to_shap(model))
        runs = [timed(explainer, X) for _ in range(2)]
        theirs, ratios = min(seconds for seconds, _ in runs), []
        for n_jobs in (None, 1):
            model.set_params(n_jobs=n_jobs)
            ours = [timed(gpuens.explain.shap_values, model, X) for _ in range(3)]
            ratios.append(f"{theirs / min(seconds for seconds, _ in ours):.1f}x")
        difference = np.abs(ours[0][1].values - runs[0][1].values).max()
        exports = [
            f"{min(timed(function, model)[0] for _ in range(2)):.2f}"
            for function in (export.to_onnx, export.to_treelite)
        ]
        cells = [f"{name}: {data.name}", f"{len(X):,}", f"{theirs:.3g}", *ratios]
        print(f"| {' | '.join([*cells, f'{difference:.0e}', *exports])} |", flush=True)


if __name__ == "__main__":
    main()
