"""The stages of `gpu_check` that use the GPU themselves."""

import argparse
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, product
from typing import Any
from unittest import mock

import joblib
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

import gpuens
from gpuens._engine.shap.explainer import Explainer
from gpuens._estimators.gradient_boosting.rounds import BoostedModel
from gpuens._inputs.features import read_features
from gpuens._model.tree_sum import as_tree_sum
from gpuens.backend import Device, Launch, get_device

from . import datasets, report
from .measure import timed

Workload = tuple[str, Any, np.ndarray, dict[str, Any]]

#: Places in `_models`.
_FOREST, _BOOSTER, _ADABOOST = 0, 3, 6
#: For each tuning constant, a model that feels it and the factors to try.
_SWEEP = {
    "subtree_rows": (_FOREST, (1 / 4, 1, 4, 16)),
    "teams_per_node": (_FOREST, (1 / 4, 1 / 2)),
    "download_parts": (_FOREST, (1 / 4, 2)),
    "block_rows": (_BOOSTER, (1 / 4, 1 / 2, 1, 4)),
    "histogram_teams": (_BOOSTER, (1 / 4, 1 / 2, 2)),
    "rows_per_task": (_BOOSTER, (1 / 4, 4)),
    "lone_sort_rows": (_BOOSTER, (10**4,)),
    "predicted_rows_per_task": (_BOOSTER, (2, 8)),
}


def _models(n_trees: int) -> list[Any]:
    """Between them, and on clean and rough data, they reach every kernel."""
    return [
        gpuens.RandomForestClassifier(n_trees),
        gpuens.RandomForestRegressor(n_trees, max_features=0.3, max_depth=16),
        gpuens.ExtraTreesClassifier(n_trees, criterion="entropy", max_depth=16),
        gpuens.GradientBoostingClassifier(n_estimators=n_trees, max_depth=6),
        gpuens.GradientBoostingRegressor(n_estimators=n_trees, loss="huber", subsample=0.5),
        gpuens.GradientBoostingRanker(n_estimators=n_trees),
        gpuens.AdaBoostClassifier(gpuens.DecisionTreeClassifier(max_depth=1), n_estimators=n_trees),
        gpuens.AdaBoostRegressor(gpuens.DecisionTreeRegressor(max_depth=3), n_estimators=n_trees),
        gpuens.BaggingRegressor(
            gpuens.DecisionTreeRegressor(max_depth=12),
            n_trees,
            max_samples=0.5,
            max_features=0.5,
            bootstrap=False,
        ),
        gpuens.BaggingClassifier(
            gpuens.KNeighborsClassifier(), min(n_trees, 10), max_samples=0.1, max_features=0.5
        ),
    ]


def _workloads(n_rows: int, n_trees: int, rough: bool) -> Iterator[Workload]:
    """Rough data has weights, missing values, a categorical column and three classes."""
    classes = datasets.classes(n_rows, n_classes=2 + rough)
    regression = datasets.regression(n_rows)
    for model in _models(n_trees):
        data, rng = classes if is_classifier(model) else regression, np.random.default_rng(0)
        X, arguments, query = data.X, {"y": data.y}, np.arange(len(data.y)) // 50
        if isinstance(model, gpuens.GradientBoostingRanker):
            arguments = {"y": np.maximum(data.y // 5, 0), "qid": query}
        if rough:
            if not get_tags(model).input_tags.allow_nan:
                continue
            X = np.where(rng.random(X.shape) < 0.05, np.nan, X)
            X[:, 0] = np.floor(8 * X[:, 0]) % 20
            arguments["sample_weight"] = rng.lognormal(size=len(X))[query]
            model.set_params(**{name: [0] for name in model.get_params() if "categorical" in name})
        name = f"{type(model).__name__}, {data.name}{', rough' * rough}"
        yield name, model.set_params(random_state=0), X, arguments


def _queries(model: Any, X: np.ndarray) -> np.ndarray:
    """Neighbours cost far more per query than trees do."""
    return X if get_tags(model).input_tags.allow_nan else X[: len(X) // 200 + 1]


def _digest(model: Any, X: np.ndarray) -> str | None:
    predict = getattr(model, "predict_proba", model.predict)
    predictor = model.model_.predictor
    trees = vars(predictor.trees).values() if hasattr(predictor, "trees") else []
    arrays = *trees, predict(_queries(model, X))
    if isinstance(model, BoostedModel):
        total = as_tree_sum(model)
        explainer = Explainer(total.trees, total.leaves)
        rows = read_features(total.features, X[: 3 + len(X) // 20_000], type(model).__name__)
        arrays += (get_device(model.device).run(explainer.values, rows),)
    return joblib.hash([np.asarray(each).tobytes() for each in arrays])


def environment(n_rows: int, n_trees: int) -> bool:
    for name, value in report.environment("cuda").items():
        print(f"{name}: {value}")
    return True


def _verdict(n_rows: int, n_trees: int, rough: bool, index: int) -> str:
    name, model, X, arguments = next(islice(_workloads(n_rows, n_trees, rough), index, None))
    try:
        twins = (clone(model).set_params(device=each) for each in ("cuda", "cpu"))
        on_gpu, on_cpu = (_digest(each.fit(X, **arguments), X) for each in twins)
    except Exception:
        return f"FAILED: {name}\n{traceback.format_exc(limit=-3)}"
    return f"{'equal' if on_gpu == on_cpu else 'DIFFERENT'}: {name}"


def equality(n_rows: int, n_trees: int, n_jobs: int = 1) -> bool:
    """Whether the GPU gives the CPU's trees, predictions and SHAP values, bit for bit.

    Most of a first run is compiling, which only separate processes can do side by side.
    """
    jobs = [
        joblib.delayed(_verdict)(rows, n_trees, rough, index)
        for rough, rows in ((False, n_rows), (True, max(n_rows // 5, min(n_rows, 5000))))
        for index, _ in enumerate(_workloads(100, n_trees, rough))
    ]
    are_equal = True
    for verdict in joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(jobs):
        print(verdict)
        are_equal &= verdict.startswith("equal")
    return are_equal


def cores(n_rows: int, n_trees: int) -> bool:
    """Prints the CPU's warm times on 1, 4 and all cores. The forest gets a fifth of the rows."""
    n_cores = get_device("cpu").n_workers
    workloads = list(_workloads(n_rows, n_trees, rough=False))
    for index, rows in ((_FOREST, max(n_rows // 5, 100)), (_BOOSTER, n_rows), (_ADABOOST, n_rows)):
        _, model, X, arguments = workloads[index]
        X, y = X[:rows], arguments["y"][:rows]
        model.set_params(device="cpu").fit(X, y).predict(X)
        for n_jobs in sorted({1, min(4, n_cores), n_cores}):
            times = _times(model.set_params(n_jobs=n_jobs), X, y, 1)
            print(f"{len(y):,} rows on {n_jobs} cores, {times}")
    return True


def _times(model: Any, X: np.ndarray, y: np.ndarray, n_runs: int) -> str:
    runs = [(timed(model.fit, X, y)[0], timed(model.predict, X)[0]) for _ in range(n_runs)]
    return "{}: fit {:.4f} s, predict {:.4f} s".format(type(model).__name__, *np.min(runs, axis=0))


def _kernel_times(device: Device, call: Callable[[], Any]) -> None:
    """Waits around each launch, so the times add up to more than a free run takes."""
    seconds: dict[str, float] = {}
    launches: Counter[str] = Counter()
    run = device._run

    def timed_run(launch: Launch) -> None:
        device.wait()
        name = launch.variant.kernel.name
        elapsed = timed(run, launch)[0] + timed(device.wait)[0]
        seconds[name] = seconds.get(name, 0) + elapsed
        launches[name] += 1

    with mock.patch.multiple(device, _run=timed_run, replay=partial(Device.replay, device)):
        whole, _ = timed(call)
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
        print(f"  {name:24}{1e3 * seconds[name]:10.2f} ms{launches[name]:7} launches")
    print(f"  {'outside kernels':24}{1e3 * (whole - sum(seconds.values())):10.2f} ms")


def kernels(n_rows: int, n_trees: int) -> bool:
    """Prints the time per kernel of a warm fit and prediction."""
    for name, model, X, arguments in _workloads(n_rows, n_trees, rough=False):

        def call(model: Any = model, X: Any = X, arguments: Any = arguments) -> None:
            model.set_params(device="cuda").fit(X, **arguments).predict(_queries(model, X))

        call()
        print(f"{name}, {n_trees} trees: {timed(call)[0]:.3f} s")
        _kernel_times(get_device("cuda"), call)
    return True


def tuning(n_rows: int, n_trees: int) -> bool:
    """Prints warm times with each tuning constant changed in turn, and on small tables."""
    device = get_device("cuda")
    usual, workloads = device.tuning, list(_workloads(n_rows, n_trees, rough=False))

    def seconds(index: int, name: str = "cuda", rows: int = n_rows) -> str:
        _, model, X, arguments = workloads[index]
        return _times(model.set_params(device=name), X[:rows], arguments["y"][:rows], 2)

    for name, (index, factors) in _SWEEP.items():
        for factor in factors:
            value = max(int(getattr(usual, name) * factor), 1)
            with mock.patch.object(device, "tuning", replace(usual, **{name: value})):
                print(f"{name} = {value}, {seconds(index)}")
    for rows in (size for size in (100, 1000, 10_000, 100_000) if size <= n_rows):
        for index, name in product((_FOREST, _BOOSTER), ("cpu", "cuda")):
            print(f"{rows} rows on {name}, {seconds(index, name, rows)}")
    return True


def main(arguments: list[str] | None = None) -> int:
    probes: dict[str, Any] = {
        each.__name__: each for each in (environment, equality, cores, kernels, tuning)
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_probes", description=__doc__)
    parser.add_argument("probe", choices=probes)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, help="default: 8 for equality, else 100")
    parser.add_argument("--jobs", type=int, default=1, help="processes for equality")
    parser.add_argument("--no-pool", action="store_true", help="lets a sanitizer see each array")
    options = parser.parse_args(arguments)
    if options.no_pool:
        get_device("cuda").xp.cuda.set_allocator(None)
    n_trees = options.trees or (8 if options.probe == "equality" else 100)
    probes["equality"] = partial(equality, n_jobs=options.jobs)
    return 0 if probes[options.probe](options.rows, n_trees) else 1


if __name__ == "__main__":
    sys.exit(main())
