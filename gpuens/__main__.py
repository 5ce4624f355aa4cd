"""`python -m gpuens`: names the device, and fits each ensemble beside scikit-learn's."""

import argparse
import time
from typing import Any

from sklearn import ensemble
from sklearn.datasets import make_classification, make_friedman1
from sklearn.model_selection import train_test_split

import gpuens

from .backend import get_device


def _fit_and_score(model: Any, data: list[Any]) -> tuple[float, float]:
    X, X_test, y, y_test = data
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start, model.score(X_test, y_test)


def _pair(name: str, device: str) -> tuple[Any, Any]:
    if name.startswith("Voting"):
        kind = name.removeprefix("Voting")
        members = [_pair(family + kind, device) for family in ("ExtraTrees", "AdaBoost")]
        sides = zip((gpuens, ensemble), zip(*members, strict=True), strict=True)
        ours, theirs = (getattr(library, name)([("a", a), ("b", b)]) for library, (a, b) in sides)
        return ours, theirs
    theirs = getattr(ensemble, name)(random_state=0)
    if "n_jobs" in theirs.get_params():
        theirs.set_params(n_jobs=-1)
    return getattr(gpuens, name)(random_state=0, device=device), theirs


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m gpuens", description=__doc__)
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--rows", type=int, default=10_000)
    options = parser.parse_args(arguments)
    tasks = {
        "Classifier": make_classification(options.rows, 20, n_informative=10, random_state=0),
        "Regressor": make_friedman1(options.rows, 20, noise=1.0, random_state=0),
    }
    # By name, since "auto" would keep a table this small on the CPU.
    device = get_device(options.device)
    print(f"gpuens {gpuens.__version__} on {device.describe()}")
    print(f"{options.rows:,} generated rows. Scores are accuracy or R2 on a held-out quarter.")
    print("The first run also compiles the kernels, which is not timed.\n")
    print(f"{'':28}{'gpuens':>16}{'scikit-learn':>18}{'speed-up':>10}")
    for kind, task in tasks.items():
        data = train_test_split(*task, random_state=0)
        for name in gpuens.__all__:
            if name.endswith(kind) and hasattr(ensemble, name):
                ours, theirs = _pair(name, device.name)
                _fit_and_score(ours, data)
                _fit_and_score(theirs, [each[:100] for each in data])  # starts its workers
                results = [_fit_and_score(model, data) for model in (ours, theirs)]
                cells = "  ".join(f"{seconds:7.2f} s {score:6.3f}" for seconds, score in results)
                print(f"{name:28}{cells}{results[1][0] / results[0][0]:9.1f}x", flush=True)


if __name__ == "__main__":
    main()
