"""Times fits on one and on two single-threaded Dask workers, beside `xgboost.dask`."""

import argparse
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
from distributed import Client, wait

import gpuens

from . import datasets
from .cases import BOOSTING
from .contenders import contenders
from .measure import timed


def _fits(client: Client, device: str) -> dict[tuple[str, str], Callable[..., Any]]:
    forest = gpuens.RandomForestClassifier(random_state=0, device=device)
    ours, *peers = contenders("GradientBoosting", "Classifier", BOOSTING, device)
    fits: dict[tuple[str, str], Callable[..., Any]] = {
        ("Forest", "gpuens"): partial(gpuens.dask.fit, forest, client=client),
        ("Boosting", "gpuens"): partial(gpuens.dask.fit, ours.make(), client=client),
    }
    if importlib.util.find_spec("xgboost"):
        from xgboost.dask import DaskXGBClassifier

        theirs = DaskXGBClassifier(**peers[0].parameters)
        theirs.client = client
        fits["Boosting", "xgboost.dask"] = theirs.fit
    return fits


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cluster", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="a forest gets a fifth")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args(arguments)
    tables = {
        "Forest": datasets.classes(options.rows // 5),
        "Boosting": datasets.classes(options.rows),
    }
    cells: dict[tuple[str, str], list[float]] = {}
    scores = {}
    for n_workers in (1, 2):
        with Client(n_workers=n_workers, threads_per_worker=1, dashboard_address=None) as client:
            for (family, library), fit in _fits(client, options.device).items():
                data = tables[family]
                size = -(-len(data.y) // 8)
                X, y = (da.from_array(x, (size, *x.shape[1:])) for x in (data.X, data.y))
                X, y = client.persist([X, y])
                wait([X, y])
                runs = [timed(fit, X, y) for _ in range(options.repeats)]
                cells.setdefault((family, library), []).append(min(each for each, _ in runs))
                model = runs[-1][1]
                if library == "gpuens":
                    predicted = model.predict(data.X_test)
                else:
                    predicted = model.get_booster().inplace_predict(data.X_test) > 0.5
                scores[family, library] = data.score(predicted)
    print("| Case | Library | One worker, s | Two, s | Gain | Score |\n|---|---|--:|--:|--:|--:|")
    for (family, library), (one, two) in cells.items():
        name, score = f"{family}: {tables[family].name}", scores[family, library]
        print(f"| {name} | {library} | {one:.2f} | {two:.2f} | {one / two:.2f}x | {score:.3f} |")


if __name__ == "__main__":
    main()
